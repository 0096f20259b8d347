"""Rendering of the robot's observations in the `game` look."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from PIL import Image

from rooftop_sim.game.background import Background, BackgroundRenderer, CityCoverage
from rooftop_sim.game.camera import SUPERSAMPLE, Camera
from rooftop_sim.game.layers import Layer, LayerRenderer, composite_layers
from rooftop_sim.game.rasteriser import open_rasteriser
from rooftop_sim.observation import HEIGHT_PX, WIDTH_PX, Observation, View, check_views
from rooftop_sim.shapes import buildings, robot_meshes, target
from rooftop_sim.shapes.figure import FINE
from rooftop_sim.shapes.fixtures import build_roof_equipment_meshes
from rooftop_sim.shapes.mesh import Mesh
from rooftop_sim.spec import SceneSpec
from rooftop_sim.world import robot, variant
from rooftop_sim.world.layout import Pose, compute_track_x_m

_FOV_DEG = 72
_PITCH_DEG = 22
_YAW_DEG = 4
_SHADOW_SPAN_M = 520
_SHADOW_PX = 1400


def render_views(views: Sequence[View]) -> list[Observation]:
    """Render `views` in the given order. Geometry that several views share is rendered once."""
    check_views(views)
    views_by_city: dict[tuple[int, float, variant.Light], list[View]] = defaultdict(list)
    for spec, position in dict.fromkeys(views):
        views_by_city[spec.variant, spec.height_m, variant.resolve_light(spec)].append((spec, position))
    observations: dict[View, Observation] = {}
    for group in views_by_city.values():
        observations |= _render_city_views(group)
    return [observations[view] for view in views]


def _render_city_views(views: list[View]) -> dict[View, Observation]:
    """Render `views` of one city.

    Each image has the same layers whatever else is rendered, so batching changes no pixel.
    """
    views_by_camera: dict[Camera, list[View]] = defaultdict(list)
    for view in views:
        views_by_camera[_build_camera(*view)].append(view)
    city_spec = views[0][0]
    light, height_m = variant.resolve_light(city_spec), city_spec.height_m
    observations = {}
    with open_rasteriser(light) as rasteriser:
        coverage = CityCoverage((110 + height_m, 0.0, -height_m), _SHADOW_SPAN_M, _SHADOW_PX)
        scenery = BackgroundRenderer(rasteriser, city_spec, coverage)
        robot_parts = robot_meshes.build_robot_meshes(FINE)
        get_target_meshes = cache(lambda spec: target.build_target_meshes(spec, FINE))
        get_rail_meshes = cache(lambda rail_m: {"rail": buildings.build_rail(rail_m)})
        for camera, group in views_by_camera.items():
            background, x_m = scenery.render_background(camera), compute_track_x_m(*group[0])
            # Under a low sun the robot's own shadow would look like a second person.
            robot_layer = _render_body_layer(
                background, light, robot_parts, robot.compute_part_poses(robot.Stance(x_m)), shadow=False
            )
            target_layers: dict[SceneSpec, Layer] = {}
            for spec, position in group:
                railless_spec = spec.model_copy(update={"rail_height_m": 0})
                if railless_spec not in target_layers:
                    target_layers[railless_spec] = _render_body_layer(
                        background, light, get_target_meshes(railless_spec), target.compute_target_poses(railless_spec)
                    )
                layers = [target_layers[railless_spec], robot_layer]
                if spec.rail_height_m:
                    layers.append(
                        _render_body_layer(
                            background, light, get_rail_meshes(spec.rail_height_m), {"rail": Pose((0, 0, 0))}
                        )
                    )
                if spec.bystander:
                    figure = target.build_bystander_meshes(spec, FINE)
                    layers.append(_render_body_layer(background, light, figure, target.compute_bystander_poses(spec)))
                layers += [_render_static_layer(background, light, mesh) for mesh in build_roof_equipment_meshes(spec)]
                observations[spec, position] = Observation.from_image(
                    (spec, position), Image.fromarray(composite_layers(background, layers))
                )
    return observations


def _render_body_layer(
    background: Background, light: variant.Light, parts: dict[str, Mesh], poses: dict[str, Pose], shadow: bool = True
) -> Layer:
    """Render `parts` in a new rasteriser, since TinyRenderer can round differently on a curved mesh's second render."""
    with open_rasteriser(light) as rasteriser:
        return LayerRenderer(rasteriser, parts, light).render_layer(background, poses, shadow=shadow)


def _render_static_layer(background: Background, light: variant.Light, mesh: Mesh) -> Layer:
    """Render `mesh` over the full image, since it extends behind the camera and so has no bounding window."""
    with open_rasteriser(light) as rasteriser:
        rasteriser.add_mesh("fixtures", mesh)
        return Layer(rasteriser.render_window(background.camera, background.camera.full_window))


def _build_camera(spec: SceneSpec, position: int) -> Camera:
    x, y, z = compute_track_x_m(spec, position) + robot.EYE[0], robot.EYE[1], robot.EYE[2]
    yaw_deg = variant.create_rng(spec.variant, "camera").uniform(-_YAW_DEG, _YAW_DEG)
    look_at = (x + 1, y + math.tan(math.radians(yaw_deg)), z - math.tan(math.radians(_PITCH_DEG)))
    return Camera((x, y, z), look_at, _FOV_DEG, WIDTH_PX * SUPERSAMPLE, HEIGHT_PX * SUPERSAMPLE)
