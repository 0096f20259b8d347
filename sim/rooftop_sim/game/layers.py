"""Rendering of each body in its own window, and depth compositing over the background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from rooftop_sim.game.background import SHADOW_TINT, Background, downsample_image
from rooftop_sim.game.camera import Window
from rooftop_sim.game.rasteriser import Framebuffer, Rasteriser
from rooftop_sim.shapes.mesh import FloatArray, Mesh, Pixels, transform_points
from rooftop_sim.world.layout import Pose
from rooftop_sim.world.variant import Light

_BLUR_PX = 2
_FULL_SHADOW = (2 * _BLUR_PX + 1) ** 2
_SHADOW_THICKNESS = 0.004
"""The fraction of its height that a flattened body keeps, so that the depth test hides parts below the roof."""
_DARKENING = np.round(256 - np.outer(np.arange(_FULL_SHADOW + 1) / _FULL_SHADOW, 1 - np.array(SHADOW_TINT)) * 290)


@dataclass(frozen=True)
class Shadow:
    """A body's shadow on the roof. `occlusion` ranges from 0 to `_FULL_SHADOW`."""

    window: Window
    occlusion: NDArray[np.uint8]


@dataclass(frozen=True)
class Layer:
    """A rendered body and its shadow. Each is None if it is outside the image."""

    framebuffer: Framebuffer | None
    shadow: Shadow | None = None


class LayerRenderer:
    """Renders a group of rigid parts as one layer."""

    def __init__(self, rasteriser: Rasteriser, parts: Mapping[str, Mesh], light: Light) -> None:
        self._rasteriser = rasteriser
        self._corners = {}
        for name, mesh in parts.items():
            rasteriser.add_mesh(name, mesh)
            limits = zip(mesh.vertices.min(axis=0), mesh.vertices.max(axis=0), strict=True)
            self._corners[name] = np.array(list(product(*limits)))
        self._shadow_projection = np.eye(4)
        self._shadow_projection[:3, 2] = (-light.sun[0] / light.sun[2], -light.sun[1] / light.sun[2], _SHADOW_THICKNESS)

    def render_layer(self, background: Background, poses: Mapping[str, Pose], *, shadow: bool = True) -> Layer:
        """Render the parts at `poses` with the camera of `background`."""
        if not poses:
            return Layer(None)
        self._rasteriser.set_poses(poses)
        corners = np.concatenate([_apply_pose(self._corners[name], pose) for name, pose in poses.items()])
        window = background.camera.find_bounding_window(corners, margin_px=2)
        framebuffer = self._rasteriser.render_window(background.camera, window) if window else None
        return Layer(framebuffer, self._render_shadow(background, corners) if shadow else None)

    def _render_shadow(self, background: Background, corners: FloatArray) -> Shadow | None:
        """Render the body projected onto the roof along the sun's direction."""
        camera = background.camera
        window = camera.find_bounding_window(
            transform_points(corners, self._shadow_projection[:3, :3]), margin_px=2 + _BLUR_PX
        )
        if window is None or corners[:, 2].max() < 0 or not background.roof_mask[window.get_slices()].any():
            return None
        flattened = self._rasteriser.render_window(camera, window, self._shadow_projection)
        is_shadowed = flattened.depth_m < background.depth_m[window.get_slices()] + 0.001
        return Shadow(window, _apply_box_blur(is_shadowed) * background.roof_mask[window.get_slices()])


def _apply_pose(points: FloatArray, pose: Pose) -> FloatArray:
    x, y, z, w = pose.rotation
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    twist = 2 * transform_points(points, cross)
    return np.asarray(points + w * twist + transform_points(twist, cross) + pose.position)


def _apply_box_blur(mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    rows, columns = mask.shape
    padded = np.pad(mask, _BLUR_PX, mode="edge").astype(np.uint8)
    taps = range(1, 2 * _BLUR_PX + 1)
    vertical_sums = sum((padded[offset : offset + rows] for offset in taps), padded[:rows])
    return sum((vertical_sums[:, offset : offset + columns] for offset in taps), vertical_sums[:, :columns])


def composite_layers(background: Background, layers: Sequence[Layer]) -> Pixels:
    """Composite `layers` over `background`. Only their bounding rectangle is recomputed."""
    framebuffers = [layer.framebuffer for layer in layers if layer.framebuffer]
    shadows = [layer.shadow for layer in layers if layer.shadow]
    windows = [framebuffer.window for framebuffer in framebuffers] + [shadow.window for shadow in shadows]
    image = background.downsampled.copy()
    if not windows:
        return image
    lefts, tops, rights, bottoms = zip(
        *((window.left, window.top, window.right, window.bottom) for window in windows), strict=True
    )
    area = Window(min(lefts), min(tops), max(rights), max(bottoms))
    colour, depth_m = background.colour[area.get_slices()].copy(), background.depth_m[area.get_slices()].copy()
    occlusion = np.zeros(area.shape, dtype=np.uint8)
    for shadow in shadows:
        region = occlusion[shadow.window.get_slices(area)]
        np.maximum(region, shadow.occlusion, out=region)
    shadowed_pixels = np.divmod(np.flatnonzero(occlusion > 0), occlusion.shape[1])
    colour[shadowed_pixels] = colour[shadowed_pixels] * _DARKENING[occlusion[shadowed_pixels]] / 256
    for framebuffer in framebuffers:
        slices = framebuffer.window.get_slices(area)
        is_nearer = framebuffer.depth_m < depth_m[slices]
        for channel in range(3):
            np.copyto(colour[slices][..., channel], framebuffer.colour[..., channel], where=is_nearer)
        np.copyto(depth_m[slices], framebuffer.depth_m, where=is_nearer)
    output_window = Window(
        *(edge // background.camera.oversampling for edge in (area.left, area.top, area.right, area.bottom))
    )
    image[output_window.get_slices()] = downsample_image(colour, background.camera)
    return image
