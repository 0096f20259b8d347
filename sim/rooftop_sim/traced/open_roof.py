"""Path tracing of the views of an open roof.

The city is distant, so it is traced once for each variant, from the edge, as the background of all its views. Only the
roof and its bodies are traced for each view, with the same samples, so two images differ only where their scenes do.
"""

from collections.abc import Iterator, Sequence

import mitsuba as mi
import numpy as np

from rooftop_sim.observation import View
from rooftop_sim.traced import camera, props
from rooftop_sim.traced.body_cache import BodyCache
from rooftop_sim.traced.city import build_city
from rooftop_sim.traced.materials import MitsubaPlugin
from rooftop_sim.traced.procedural import Array, blend_colours, make_vector
from rooftop_sim.traced.roof import build_roof
from rooftop_sim.traced.sky import Weather, build_environment_map, sample_sun_direction
from rooftop_sim.traced.tracer import build_lit_scene, trace_image
from rooftop_sim.world import robot
from rooftop_sim.world.layout import compute_track_x_m
from rooftop_sim.world.variant import create_rng

_CITY_SAMPLES, _ROOF_SAMPLES = 9, 6


def iter_view_radiance(views: Sequence[View], weather: Weather) -> Iterator[tuple[View, Array]]:
    """Yield each of `views` with the radiance at the camera. All must have the same variant, height and weather."""
    variant, height_m = views[0][0].variant, views[0][0].height_m
    rng, body_cache = create_rng(variant, "sky"), BodyCache()
    environment = mi.load_dict(build_environment_map(rng, weather, sample_sun_direction(rng, weather)))
    skyline = _render_skyline(variant, height_m, weather, environment)
    deck = [part.build_mitsuba_shape() for part in build_roof(variant)]
    for spec in dict.fromkeys(spec for spec, _ in views):
        parts = [part for body in body_cache.get_bodies(spec).values() for part in body]
        parts += [*props.build_rail(spec.rail_height_m), *props.build_destination_bay_markings(spec)]
        scene = build_lit_scene(deck + [part.build_mitsuba_shape() for part in parts], environment)
        for position in (position for other, position in views if other == spec):
            eye = make_vector(compute_track_x_m(spec, position), 0, 0) + robot.CAMERA
            foreground = trace_image(scene, camera.build_variant_sensor(eye, variant), _ROOF_SAMPLES, with_sky=False)
            yield (
                (spec, position),
                weather.exposure * (foreground.radiance + (1 - foreground.alpha[..., None]) * skyline),
            )


def _render_skyline(variant: int, height_m: float, weather: Weather, environment: MitsubaPlugin) -> Array:
    scene = build_lit_scene([part.build_mitsuba_shape() for part in build_city(variant, height_m)], environment)
    traced = trace_image(
        scene, camera.build_variant_sensor(make_vector(0.05, *robot.CAMERA[1:]), variant), _CITY_SAMPLES, with_sky=True
    )
    city_coverage = np.minimum(traced.depth_m / 20, 1)  # The sky has no depth, and nothing in the city is nearer.
    return blend_colours(
        traced.radiance,
        make_vector(*weather.haze),
        city_coverage * (1 - np.exp(-traced.depth_m / weather.visibility_m)),
    )
