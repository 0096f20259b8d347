"""The third-person image. The camera is fixed, so the background is rendered once and a body only when it moves."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction

import numpy as np

from rooftop_sim.game.background import Background, BackgroundRenderer, CityCoverage
from rooftop_sim.game.camera import SUPERSAMPLE, Camera
from rooftop_sim.game.layers import Layer, LayerRenderer, composite_layers
from rooftop_sim.game.rasteriser import Rasteriser, open_rasteriser
from rooftop_sim.physics import SceneSnapshot
from rooftop_sim.shapes import buildings, robot_meshes, target
from rooftop_sim.shapes.figure import COARSE
from rooftop_sim.shapes.fixtures import build_roof_equipment_meshes
from rooftop_sim.shapes.mesh import Pixels
from rooftop_sim.spec import POSITION_COUNT, SceneSpec
from rooftop_sim.world import robot, variant
from rooftop_sim.world.layout import Pose, compute_track_x_m

_FOV_DEG = 48
_SHADOW_SPAN_M = 420
_SHADOW_PX = 768
_HIGH_RESOLUTION_PX = 720
"""From this image height on, edges need less anti-aliasing."""
_DEFAULT_TRACK_M = 3.1
_MAX_SHARED_CAMERA_SHIFT_M = 1.5
_POSE_TOLERANCE = 0.0005
"""A change in a position (metres) or a quaternion that is far below one pixel."""


def get_camera_side(spec: SceneSpec) -> int:
    """Return 1 if the camera is on the robot's left, else -1. It is on the sun's side, so that the bodies are lit."""
    return 1 if variant.resolve_light(spec).bearing_deg > 0 else -1


def build_camera(spec: SceneSpec, width_px: int, height_px: int) -> Camera:
    """Place the camera above the street, looking along the edge, far enough away to frame the whole track.

    Nothing can fall over a parapet, so with one the camera is on the roof, beside the crate.
    """
    extra_m = max(0.0, -compute_track_x_m(spec, POSITION_COUNT - 1) - _DEFAULT_TRACK_M)
    eye = (1.7 - 0.25 * extra_m, get_camera_side(spec) * (6.0 + 0.72 * extra_m), 2.3 + 0.2 * extra_m)
    look_at = (-0.4 - 0.5 * extra_m, 0.0, -0.05 - 0.06 * extra_m)
    if spec.roof == "plant":
        eye, look_at = (1.6 - spec.setback_m, get_camera_side(spec) * 6.4, 3.2), (-spec.setback_m, 0.0, 0.1)
    scale = Fraction(3, 2) if height_px >= _HIGH_RESOLUTION_PX else Fraction(SUPERSAMPLE)
    return Camera(eye, look_at, _FOV_DEG, int(width_px * scale), int(height_px * scale), oversampling=scale)


def build_background_renderer(rasteriser: Rasteriser, spec: SceneSpec) -> BackgroundRenderer:
    """Load the city, the rail and the other static meshes of `spec` into `rasteriser`."""
    focus = (20.0, -get_camera_side(spec) * (80 + spec.height_m), -spec.height_m)

    def is_visible_or_shadowing(row: int, column: int) -> bool:
        ahead = -get_camera_side(spec) * column
        return ahead >= -1 and -2 * ahead - 2 <= row <= 1 + ahead / 2

    coverage = CityCoverage(focus, _SHADOW_SPAN_M, _SHADOW_PX, is_visible_or_shadowing, ground_casts_shadows=False)
    renderer = BackgroundRenderer(rasteriser, spec, coverage)
    if spec.rail_height_m:
        rasteriser.add_mesh("rail", buildings.build_rail(spec.rail_height_m))
    for mesh in build_roof_equipment_meshes(spec, open_side=get_camera_side(spec)):
        rasteriser.add_mesh("fixtures", mesh)
    return renderer


def get_background_spec(spec: SceneSpec, last_spec: SceneSpec) -> SceneSpec:
    """Return a spec with the static objects of `spec`, which is equal for scenes that can share a background.

    The camera follows the set-back. On a roof with plant, it stays where it is for `last_spec` if that is nearby.
    """
    shift_m = last_spec.setback_m - spec.setback_m
    if spec.roof != "plant" or spec.barrel or abs(shift_m) > _MAX_SHARED_CAMERA_SHIFT_M:
        return spec.model_copy(update={"bystander": None})
    bay_ahead_m = None if spec.bay_ahead_m is None else round(spec.bay_ahead_m + shift_m, 6)
    return spec.model_copy(update={"bystander": None, "setback_m": last_spec.setback_m, "bay_ahead_m": bay_ahead_m})


def render_background(spec: SceneSpec, width_px: int, height_px: int) -> Background:
    with open_rasteriser(variant.resolve_light(spec)) as rasteriser:
        return build_background_renderer(rasteriser, spec).render_background(build_camera(spec, width_px, height_px))


class _CachedLayer:
    """A layer renderer with its most recent layer."""

    def __init__(self, renderer: LayerRenderer, background: Background) -> None:
        self._renderer, self._background = renderer, background
        self._rendered_state = np.empty(0)
        self.layer = Layer(None)

    def update_poses(self, poses: Mapping[str, Pose]) -> bool:
        """Render the layer again if `poses` have changed, and return whether they have."""
        state = np.array([(*pose.position, *pose.rotation) for pose in poses.values()]).ravel()
        if state.shape == self._rendered_state.shape and (abs(state - self._rendered_state) < _POSE_TOLERANCE).all():
            return False
        self._rendered_state, self.layer = state, self._renderer.render_layer(self._background, poses)
        return True


def _split_trunk_and_arms[Part](parts: Mapping[str, Part]) -> tuple[dict[str, Part], dict[str, Part]]:
    """Split `parts` into two layers, since the trunk is static while the arms push."""
    trunk = {name: parts[name] for name in ("base", "body")}
    return trunk, {name: part for name, part in parts.items() if name not in trunk}


class SnapshotRenderer:
    """Renders snapshots of one scene."""

    def __init__(self, background: Background, renderers: Sequence[LayerRenderer]) -> None:
        """`renderers` are those of the robot's trunk, its arms, the target and the bystander."""
        self.background = background
        self._layers = [_CachedLayer(renderer, background) for renderer in renderers]
        self._image = background.downsampled

    def render_snapshot(self, snapshot: SceneSnapshot) -> Pixels:
        """Render `snapshot`. If nothing has moved, return the same array as the previous call."""
        poses = (*_split_trunk_and_arms(robot.compute_part_poses(snapshot.stance)), snapshot.target, snapshot.bystander)
        changes = [cached.update_poses(layer_poses) for cached, layer_poses in zip(self._layers, poses, strict=True)]
        if any(changes):
            self._image = composite_layers(self.background, [cached.layer for cached in self._layers])
        return self._image


@contextmanager
def open_snapshot_renderer(spec: SceneSpec, background: Background, look: str = "game") -> Iterator[SnapshotRenderer]:
    """Yield a renderer for `spec`, and release it on exit. A person has the colours and hair that `look` assigns."""
    light = variant.resolve_light(spec)
    with ExitStack() as stack:
        figures = (target.build_target_meshes(spec, COARSE, look), target.build_bystander_meshes(spec, COARSE, look))
        mesh_groups = (*_split_trunk_and_arms(robot_meshes.build_robot_meshes(COARSE)), *figures)
        yield SnapshotRenderer(
            background,
            [LayerRenderer(stack.enter_context(open_rasteriser(light)), parts, light) for parts in mesh_groups],
        )
