"""The static part of an image: the city with its shadows, haze and sky.

Pixels go through only the four arithmetic operations and square roots, which round identically on every processor.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rooftop_sim.game.camera import SUPERSAMPLE, Camera, FloatImage
from rooftop_sim.game.rasteriser import Framebuffer, Rasteriser
from rooftop_sim.shapes import city, textures
from rooftop_sim.shapes.buildings import ROOF
from rooftop_sim.shapes.mesh import Pixels
from rooftop_sim.spec import SceneSpec
from rooftop_sim.world import variant
from rooftop_sim.world.layout import Point

SHADOW_TINT = (0.62, 0.66, 0.76)

_SUN_DISTANCE_M = 3000.0
_SHADOW_BIAS_TEXELS = 3.5
_CLOUD_PX = 512


@dataclass(frozen=True)
class CityCoverage:
    """The part of the city that a camera needs: a shadow map `span_m` wide around `focus`, and the blocks to build."""

    focus: Point
    span_m: float
    shadow_px: int
    block_filter: Callable[[int, int], bool] | None = None
    ground_casts_shadows: bool = True
    """The ground shadows nothing and slows the shadow map, but the pinned images were rendered with it."""


@dataclass(frozen=True)
class Background:
    """The static scene, rendered from one camera."""

    camera: Camera
    colour: Pixels
    depth_m: FloatImage
    roof_mask: NDArray[np.bool_]
    """The pixels of the roof's floor, which receive the bodies' shadows."""
    downsampled: Pixels


def downsample_image(colour: Pixels, camera: Camera) -> Pixels:
    """Downsample `colour` from rendered to output resolution, in integer arithmetic."""
    if camera.oversampling != SUPERSAMPLE:
        planes = colour.astype(np.uint16)
        for _ in range(2):
            first, middle, last = planes[::3], planes[1::3], planes[2::3]
            planes = np.stack([2 * first + middle, middle + 2 * last], 1).reshape(-1, *planes.shape[1:]).swapaxes(0, 1)
        return ((planes + 4) // 9).astype(np.uint8)
    rows = sum(
        (colour[offset::SUPERSAMPLE] for offset in range(1, SUPERSAMPLE)), colour[::SUPERSAMPLE].astype(np.uint16)
    )
    total = sum((rows[:, offset::SUPERSAMPLE] for offset in range(1, SUPERSAMPLE)), rows[:, ::SUPERSAMPLE])
    return ((total + SUPERSAMPLE**2 // 2) // SUPERSAMPLE**2).astype(np.uint8)


class BackgroundRenderer:
    """One variant's city, loaded into a rasteriser, with a shadow map from the sun."""

    def __init__(self, rasteriser: Rasteriser, spec: SceneSpec, coverage: CityCoverage) -> None:
        seed, height_m = spec.variant, spec.height_m
        focus, span_m, shadow_px = coverage.focus, coverage.span_m, coverage.shadow_px
        self.rasteriser, self._height_m = rasteriser, height_m
        self._light = variant.resolve_light(spec)
        *above_ground, ground = city.build_city_meshes(seed, height_m, coverage.block_filter)
        for index, (mesh, texture) in enumerate(above_ground):
            rasteriser.add_mesh(f"scenery {index}", mesh, texture)
        if coverage.ground_casts_shadows:
            rasteriser.add_mesh("ground", *ground)
        x, y, z = (
            coordinate + _SUN_DISTANCE_M * direction
            for coordinate, direction in zip(focus, self._light.sun, strict=True)
        )
        fov_deg = float(np.degrees(span_m / _SUN_DISTANCE_M))
        self._sun_camera = Camera(
            (x, y, z), focus, fov_deg, shadow_px, shadow_px, _SUN_DISTANCE_M / 2, _SUN_DISTANCE_M * 2
        )
        self._shadow_map_m = (
            rasteriser.render_window(self._sun_camera, self._sun_camera.full_window).depth_m
            + _SHADOW_BIAS_TEXELS * span_m / shadow_px
        )
        if not coverage.ground_casts_shadows:
            rasteriser.add_mesh("ground", *ground)
        rng = variant.create_rng(seed, "clouds")
        octaves = [textures.generate_value_noise(rng, _CLOUD_PX, 6 * 2**octave) / 1.9**octave for octave in range(5)]
        self._clouds = (np.sum(octaves, axis=0) / 2).astype(np.float32)

    def render_background(self, camera: Camera) -> Background:
        return self.apply_postprocessing(camera, self.rasteriser.render_window(camera, camera.full_window))

    def apply_postprocessing(self, camera: Camera, framebuffer: Framebuffer) -> Background:
        """Add shadows, haze and sky to a `framebuffer` that covers the full image."""
        rays = camera.compute_rays()
        is_sky = np.isinf(framebuffer.depth_m)
        depth_m = np.minimum(framebuffer.depth_m, camera.far_m)
        x, y, z = (ray * depth_m + np.float32(start) for ray, start in zip(rays, camera.eye, strict=True))
        is_above_roof = (x > ROOF.x0) & (x < ROOF.x1 + 0.001) & (abs(y) < ROOF.y1) & (z > -0.02)
        # The wall under the edge is too near for the shadow map's coarse texels.
        is_wall = (abs(x - ROOF.x1) < 0.02) & (abs(y) < ROOF.y1)
        is_city = ~(is_sky | is_above_roof | is_wall)
        colour = np.array(framebuffer.colour)
        colour[is_city] = self._apply_shadow_and_haze(
            colour[is_city], x[is_city], y[is_city], z[is_city], depth_m[is_city]
        )
        colour[is_sky] = self._compute_sky_colour(*(ray[is_sky] for ray in rays))
        return Background(
            camera, colour, framebuffer.depth_m, is_above_roof & (z < 0.02), downsample_image(colour, camera)
        )

    def _apply_shadow_and_haze(
        self, colour: Pixels, x: FloatImage, y: FloatImage, z: FloatImage, depth_m: FloatImage
    ) -> Pixels:
        shadow = self._sample_shadow_map(x, y, z)
        # Streets receive less sky light than roofs.
        sky_visibility = np.minimum(0.88 + (z + self._height_m) / 160, 1)
        squared_distance = np.square(depth_m / self._light.visibility_m)
        transmittance = 1 / (
            1 + depth_m / (5 * self._light.visibility_m) + squared_distance * (1.3 + 2 * squared_distance)
        )
        for channel, (tint, haze) in enumerate(zip(SHADOW_TINT, self._light.horizon, strict=True)):
            lit = colour[:, channel] * (sky_visibility * (1 - shadow * (1 - tint)))
            colour[:, channel] = (lit - haze) * transmittance + (haze + 0.5)
        return colour

    def _sample_shadow_map(self, x: FloatImage, y: FloatImage, z: FloatImage) -> FloatImage:
        sun_camera = self._sun_camera
        x, y, z = x - sun_camera.eye[0], y - sun_camera.eye[1], z - sun_camera.eye[2]
        right, up, depth = (x * a + y * b + z * c for a, b, c in sun_camera.axes.astype(np.float32))
        column, row = (
            sun_camera.width / 2 + right * sun_camera.focal_px / depth,
            sun_camera.height / 2 - 1 - up * sun_camera.focal_px / depth,
        )
        border = np.minimum(
            np.minimum(column, sun_camera.width - 2 - column), np.minimum(row, sun_camera.height - 2 - row)
        )
        column, row = np.clip(column, 0, sun_camera.width - 2), np.clip(row, 0, sun_camera.height - 2)
        left, top = np.floor(column), np.floor(row)
        index = top.astype(np.int32) * sun_camera.width + left.astype(np.int32)
        fraction_x, fraction_y = column - left, row - top
        a, b, c, d = (
            self._shadow_map_m.take(index + step) < depth for step in (0, 1, sun_camera.width, sun_camera.width + 1)
        )
        shadow = (a * (1 - fraction_x) + b * fraction_x) * (1 - fraction_y) + (
            c * (1 - fraction_x) + d * fraction_x
        ) * fraction_y
        return np.asarray(shadow * np.clip(border / 40, 0, 1), dtype=np.float32)

    def _compute_sky_colour(self, x: FloatImage, y: FloatImage, z: FloatImage) -> Pixels:
        slope = np.maximum(z / np.sqrt(x * x + y * y), 0)
        zenith_weight = np.minimum(1.5 * slope / (slope + 0.2), 1)[:, None]
        horizon, zenith = np.array([self._light.horizon, self._light.zenith], dtype=np.float32)
        colour = horizon + (zenith - horizon) * zenith_weight
        row, column = (np.floor(70 * ray / (np.maximum(z, 0) + 0.12)).astype(np.int32) % _CLOUD_PX for ray in (x, y))
        cloud_opacity = np.clip((self._clouds[row, column] - 0.7 + 0.35 * self._light.cloud) * 4, 0, 0.85)
        cloud_opacity *= np.minimum(slope * 9, 1)
        return np.asarray(colour + ((horizon + 510) / 3 - colour) * cloud_opacity[:, None] + 0.5, dtype=np.uint8)
