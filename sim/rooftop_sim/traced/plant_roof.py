"""Path tracing of the views of a roof with plant.

A view is first traced with only the crate. A bystander or barrel is then traced only in the pixels that it or its
shadow can affect, and composited. This costs a fraction of an image, and changes no other pixel.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import mitsuba as mi
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from rooftop_sim.observation import HEIGHT_PX, WIDTH_PX, View
from rooftop_sim.spec import SceneSpec
from rooftop_sim.traced import camera, props
from rooftop_sim.traced.body_cache import BodyCache
from rooftop_sim.traced.dynamic_scene import DynamicScene
from rooftop_sim.traced.materials import MitsubaPlugin
from rooftop_sim.traced.meshes import Geometry
from rooftop_sim.traced.pixel_sampling import denoise_samples, trace_masked_pixels
from rooftop_sim.traced.procedural import Array, blend_colours, make_vector
from rooftop_sim.traced.sky import Weather, build_environment_map, sample_sun_direction
from rooftop_sim.traced.yard import build_rooftop_equipment_yard
from rooftop_sim.traits import get_traits
from rooftop_sim.world import robot
from rooftop_sim.world.layout import compute_destination_bay_lines, compute_track_x_m, resolve_lateral_offset_sign
from rooftop_sim.world.variant import create_rng

_SKY_ROWS = 512
_SUN_FROM_AHEAD_DEG = (100, 150)
_PITCH_DEG = 26
_MARGIN_PX = 16
_OCCLUSION_RADIUS_M = 0.8
"""The radius within which a body occludes enough of the sky to darken the deck."""
_OUTLINE_STRIDE = 41
"""The vertex stride that is sufficient for a convex hull."""


def iter_view_radiance(views: Sequence[View], weather: Weather) -> Iterator[tuple[View, Array]]:
    """Yield each of `views` with the radiance at the camera. All must have the same variant and weather."""
    variant = views[0][0].variant
    rng, body_cache = create_rng(variant, "sky"), BodyCache()
    sun = sample_sun_direction(rng, weather, _SUN_FROM_AHEAD_DEG)
    environment, site = (
        mi.load_dict(build_environment_map(rng, weather, sun, _SKY_ROWS)),
        build_rooftop_equipment_yard(variant),
    )
    views_by_scene: dict[Hashable, list[View]] = defaultdict(list)
    for spec, position in views:
        views_by_scene[tuple(compute_destination_bay_lines(spec)), *get_traits(spec, "traced").values()].append(
            (spec, position)
        )
    for group in views_by_scene.values():
        bodies = {name: parts for spec, _ in group for name, parts in body_cache.get_bodies(spec).items()}
        dynamic_scene = DynamicScene([*site, *props.build_destination_bay_markings(group[0][0])], bodies, environment)
        for view, radiance in _trace_scene_views(
            dynamic_scene, body_cache, group, sun if any(weather.sunlight) else None
        ):
            yield view, weather.exposure * radiance


def _trace_scene_views(
    dynamic_scene: DynamicScene, body_cache: BodyCache, views: Sequence[View], sun: Array | None
) -> Iterator[tuple[View, Array]]:
    specs_by_base_view: dict[View, list[SceneSpec]] = defaultdict(list)
    for spec, position in views:
        specs_by_base_view[spec.model_copy(update={"bystander": None, "barrel": None}), position].append(spec)
    for (base_spec, position), specs in specs_by_base_view.items():
        sensor = _build_robot_mast_camera(base_spec, position)
        loaded_sensor = mi.load_dict(sensor)
        dynamic_scene.update_bodies(body_cache.get_bodies(base_spec))
        samples = trace_masked_pixels(dynamic_scene.scene, loaded_sensor, np.ones((HEIGHT_PX, WIDTH_PX), bool))
        base_image = denoise_samples(samples)
        for spec in specs:
            if spec == base_spec:
                yield (spec, position), base_image
                continue
            bodies = body_cache.get_bodies(spec)
            dynamic_scene.update_bodies(bodies)
            affected_mask = _compute_affected_mask(
                sensor, [part for name in bodies if name != "target" for part in bodies[name]], sun
            )
            resampled = np.where(
                affected_mask[..., None],
                trace_masked_pixels(dynamic_scene.scene, loaded_sensor, affected_mask),
                samples,
            )
            yield (spec, position), _composite_masked_region(base_image, resampled, affected_mask)


def _build_robot_mast_camera(spec: SceneSpec, position: int) -> MitsubaPlugin:
    """Build a sensor on the side of positive `aside_m`, where the gap between the crate and a bystander is visible."""
    rng, sign = create_rng(spec.variant, "mount"), 1 if resolve_lateral_offset_sign(spec) == "left" else -1
    eye = make_vector(compute_track_x_m(spec, position), 0, 0) + make_vector(*robot.MAST) * (1, sign, 1)
    yaw_deg, roll = sign * rng.uniform(1, 5), rng.uniform(-0.018, 0.018)
    return camera.build_sensor(eye, yaw_deg=yaw_deg, pitch_deg=_PITCH_DEG, roll=roll, oversampling=1)


def _compute_affected_mask(sensor: MitsubaPlugin, parts: Sequence[Geometry], sun: Array | None) -> Array:
    """Return the mask of the pixels that `parts` can change: their own, the deck around them, and their shadow."""
    points = np.concatenate([part.points.reshape(-1, 3)[::_OUTLINE_STRIDE] for part in parts])
    angles = np.linspace(0, 2 * np.pi, 24)
    occlusion_ring = points.mean(0) * (1, 1, 0) + _OCCLUSION_RADIUS_M * np.stack(
        [np.cos(angles), np.sin(angles), 0 * angles], 1
    )
    volumes = [
        occlusion_ring,
        points if sun is None else np.concatenate([points, points - np.outer(points[:, 2] / sun[2], sun)]),
    ]
    mask = Image.new("1", (WIDTH_PX, HEIGHT_PX))
    for volume in volumes:
        pixels = _project_points(sensor, volume)
        ImageDraw.Draw(mask).polygon(pixels[ConvexHull(pixels).vertices].ravel().tolist(), fill=1)
    return ndimage.maximum_filter(np.asarray(mask), 2 * _MARGIN_PX + 1)


def _project_points(sensor: MitsubaPlugin, points: Array) -> Array:
    """Return the column and row of each of `points` in the image of `sensor`."""
    to_camera = np.array(sensor["to_world"].inverse().matrix)
    local = points @ to_camera[:3, :3].T + to_camera[:3, 3]
    focal_px = HEIGHT_PX / 2 / np.tan(np.radians(sensor["fov"]) / 2)
    return make_vector(WIDTH_PX, HEIGHT_PX) / 2 - focal_px * local[:, :2] / np.maximum(local[:, 2:], 0.1)


def _composite_masked_region(base_image: Array, samples: Array, affected_mask: Array) -> Array:
    """Denoise `samples` within `affected_mask`, and blend them into `base_image` across the margin."""
    composite = base_image.copy()
    for window in ndimage.find_objects(affected_mask.astype(int)):
        inside = ndimage.minimum_filter(affected_mask, _MARGIN_PX + 1, mode="nearest")
        fraction = ndimage.uniform_filter(inside.astype(float), _MARGIN_PX + 1, mode="nearest") * affected_mask
        composite[window] = blend_colours(base_image[window], denoise_samples(samples[window]), fraction[window])
    return composite
