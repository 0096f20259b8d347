"""Path tracing of selected pixels. A pixel's random numbers do not depend on which other pixels are traced."""

import drjit as dr
import mitsuba as mi
import mitsuba_oidn
import numpy as np

from rooftop_sim.traced.meshes import MitsubaObject
from rooftop_sim.traced.procedural import Array
from rooftop_sim.traced.tracer import MAX_RADIANCE

_SAMPLES_PER_PIXEL, _MAX_BOUNCES = 4, 2


def trace_masked_pixels(scene: MitsubaObject, sensor: MitsubaObject, mask: Array) -> Array:
    """Return noisy radiance, albedo and normal as nine channels. Pixels outside `mask` are undefined."""
    rows, columns = mask.shape
    sample_count = mask.size * _SAMPLES_PER_PIXEL
    sampler = mi.load_dict({"type": "multijitter", "sample_count": _SAMPLES_PER_PIXEL})
    sampler.set_samples_per_wavefront(_SAMPLES_PER_PIXEL)
    sampler.seed(0, sample_count)
    pixel = dr.arange(mi.UInt32, sample_count) // _SAMPLES_PER_PIXEL
    active = dr.gather(mi.Bool, mi.Bool(mask.ravel()), pixel)
    film_position = (mi.Point2f(pixel % columns, pixel // columns) + sampler.next_2d()) / (columns, rows)
    ray, _ = sensor.sample_ray_differential(0, 0, film_position, mi.Point2f(0.5), active)
    hit = scene.ray_intersect(ray, active)
    albedo = hit.bsdf().eval_diffuse_reflectance(hit, hit.is_valid())
    normal = dr.select(hit.is_valid(), hit.sh_frame.n, 0)
    radiance, *_ = mi.load_dict({"type": "path", "max_depth": _MAX_BOUNCES + 1}).sample(
        scene, sampler, ray, None, active
    )
    means = [dr.minimum(radiance, MAX_RADIANCE), albedo, normal]
    dr.eval(means)
    channels = np.concatenate([np.array(dr.block_sum(part, _SAMPLES_PER_PIXEL)) for part in means]) / _SAMPLES_PER_PIXEL
    return channels.T.reshape(rows, columns, -1)


def denoise_samples(samples: Array) -> Array:
    radiance, albedo, normal = (np.ascontiguousarray(part, "f4") for part in np.split(samples, 3, -1))
    return np.array(mitsuba_oidn.denoise(radiance, albedo.clip(0, 1), normal, hdr=True))
