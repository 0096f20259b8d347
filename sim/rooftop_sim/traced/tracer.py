"""Path tracing and denoising of one image."""

from collections.abc import Sequence
from typing import NamedTuple

import mitsuba as mi
import mitsuba_oidn
import numpy as np

from rooftop_sim.traced.materials import MitsubaPlugin
from rooftop_sim.traced.meshes import MitsubaObject
from rooftop_sim.traced.procedural import Array

_MAX_BOUNCES = 3
MAX_RADIANCE = 8.0
"""Brighter samples are clamped, since the denoiser would spread these fireflies into blots."""


class TracedImage(NamedTuple):
    radiance: Array
    alpha: Array
    depth_m: Array


def build_lit_scene(shapes: Sequence[MitsubaObject], environment: MitsubaPlugin) -> MitsubaObject:
    """Build a Mitsuba scene from `shapes` and the emitter `environment`."""
    shapes_by_id = {f"shape{index}": shape for index, shape in enumerate(shapes)}
    return mi.load_dict({"type": "scene", "daylight": environment, **shapes_by_id})


def trace_image(scene: MitsubaObject, sensor: MitsubaPlugin, sample_count: int, *, with_sky: bool) -> TracedImage:
    path_integrator = {"type": "path", "max_depth": _MAX_BOUNCES + 1, "hide_emitters": not with_sky}
    integrator = mi.load_dict(
        {"type": "aov", "aovs": "albedo:albedo,normal:sh_normal,depth:depth", "image": path_integrator}
    )
    film = np.array(mi.render(scene, sensor=mi.load_dict(sensor), integrator=integrator, spp=sample_count))
    noisy, alpha, albedo, normal, depth = (
        np.ascontiguousarray(channels, "f4") for channels in np.split(film, [3, 4, 7, 10], -1)
    )
    denoised = mitsuba_oidn.denoise(np.minimum(noisy, MAX_RADIANCE), albedo.clip(0, 1), normal, hdr=True)
    return TracedImage(np.array(denoised), alpha[..., 0], depth[..., 0])
