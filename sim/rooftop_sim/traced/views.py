"""Path tracing of views, grouped so that those of one variant share their setup."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from PIL.Image import Image

from rooftop_sim.observation import View
from rooftop_sim.spec import LightName
from rooftop_sim.traced import camera, open_roof, plant_roof
from rooftop_sim.traced.sky import WEATHERS
from rooftop_sim.traits import resolve_spec_traits
from rooftop_sim.world.variant import create_rng, resolve_light

_RENDERERS_BY_ROOF = {"open": open_roof.iter_view_radiance, "plant": plant_roof.iter_view_radiance}


def iter_view_images(views: Sequence[View], *, colour: bool) -> Iterator[tuple[View, Image]]:
    """Yield each distinct view in `views` with its image."""
    views_by_site: dict[tuple[int, float, LightName, str], list[View]] = defaultdict(list)
    for spec, position in dict.fromkeys(views):
        views_by_site[
            spec.variant, spec.height_m, resolve_light(resolve_spec_traits(spec, "traced")).name, spec.roof
        ].append((spec, position))
    for (variant, _, weather, roof), group in views_by_site.items():
        for (spec, position), radiance in _RENDERERS_BY_ROOF[roof](group, WEATHERS[weather]):
            yield (
                (spec, position),
                camera.convert_radiance_to_image(create_rng(variant, f"grain {position}"), radiance, colour),
            )
