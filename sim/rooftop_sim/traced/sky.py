"""The weather: sky, clouds, sun and haze."""

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi
import numpy as np
from scipy import ndimage

from rooftop_sim.spec import LightName
from rooftop_sim.traced.materials import MitsubaPlugin
from rooftop_sim.traced.procedural import Array, Rng, blend_colours, generate_noise, make_vector, smoothstep

_COARSE_MAP_SHAPE = (97, 49)
_CITY_REFLECTANCE = make_vector(0.13, 0.125, 0.115)


@dataclass(frozen=True)
class Weather:
    elevation_deg: float
    sunlight: tuple[float, float, float]
    sun_radius_deg: float
    """Haze enlarges the sun's disc, which softens shadows."""
    turbidity: float
    cloud: float
    """The cloud cover, from 0 (clear) to 1 (overcast)."""
    visibility_m: float
    haze: tuple[float, float, float]
    exposure: float


WEATHERS: dict[LightName, Weather] = {
    "clear": Weather(40, (3.7, 3.45, 3.1), 0.4, 3.2, 0.42, 3400, (0.55, 0.63, 0.74), 0.85),
    "noon": Weather(62, (3.7, 3.55, 3.3), 0.4, 2.6, 0.2, 4200, (0.53, 0.62, 0.76), 0.68),
    "golden": Weather(17, (3.7, 2.75, 1.75), 0.6, 3.6, 0.48, 2800, (0.66, 0.63, 0.61), 1.02),
    "dusk": Weather(6, (1.9, 1.05, 0.5), 1.5, 4.0, 0.55, 2400, (0.56, 0.5, 0.52), 1.1),
    "hazy": Weather(38, (1.45, 1.36, 1.2), 5.0, 6.0, 0.74, 1500, (0.7, 0.73, 0.77), 0.88),
    "overcast": Weather(42, (0, 0, 0), 5.0, 6.0, 1.0, 2300, (0.66, 0.72, 0.8), 0.58),
}


def compute_direction(azimuth_rad: Array, elevation_rad: Array) -> Array:
    horizontal = np.cos(elevation_rad)
    return np.stack([np.cos(azimuth_rad) * horizontal, np.sin(azimuth_rad) * horizontal, np.sin(elevation_rad)], -1)


def sample_sun_direction(rng: Rng, weather: Weather, azimuth_range_deg: tuple[float, float] = (66, 92)) -> Array:
    """Sample the direction of the sun. It is to one side, so that the target is shaded and not a silhouette."""
    azimuth_deg = rng.choice([-1, 1]) * rng.uniform(*azimuth_range_deg)
    return compute_direction(*np.radians([azimuth_deg, weather.elevation_deg]))


def build_environment_map(rng: Rng, weather: Weather, sun: Array, rows: int = 1024) -> MitsubaPlugin:
    """Build one environment map that holds all of a scene's light."""
    directions = _build_direction_grid(rows, 2 * rows)
    upward_directions = np.concatenate([directions[..., :2], np.maximum(directions[..., 2:], 0.012)], -1)
    image = _add_clouds(rng, _render_clear_sky(weather, sun, rows), upward_directions, sun, weather)
    image = blend_colours(image, 1.08 * make_vector(*weather.haze), np.exp(-upward_directions[..., 2] / 0.075))
    # The roof is traced without the city, whose reflected light therefore comes from the lower half of the map.
    daylight = image[: rows // 2].mean((0, 1)) + make_vector(*weather.sunlight) * sun[2] / np.pi
    image = blend_colours(image, daylight * _CITY_REFLECTANCE, smoothstep(-0.03, -0.2, directions[..., 2]))
    disc = directions @ sun > np.cos(np.radians(weather.sun_radius_deg))
    solid_angle = (np.hypot(directions[..., 0], directions[..., 1]) * disc).sum() * 2 * np.pi**2 / disc.size
    image[disc] += make_vector(*weather.sunlight) / solid_angle
    z_up = mi.ScalarTransform4f().rotate([1, 0, 0], 90)
    return {"type": "envmap", "bitmap": mi.Bitmap(image.astype("f4")), "to_world": z_up}


def _build_direction_grid(rows: int, columns: int) -> Array:
    elevations, azimuths = np.linspace(np.pi / 2, -np.pi / 2, rows), np.linspace(np.pi / 2, -1.5 * np.pi, columns)
    return compute_direction(*np.meshgrid(azimuths, elevations))


def _render_clear_sky(weather: Weather, sun: Array, rows: int) -> Array:
    """Render Mitsuba's sky model without its sun, as a map to which clouds can be added."""
    settings = {"sun_direction": sun.tolist(), "turbidity": weather.turbidity, "sun_scale": 0.0}
    directions = _build_direction_grid(*_COARSE_MAP_SHAPE).reshape(-1, 3)
    directions[:, 2] = np.maximum(directions[:, 2], 0.012)
    ray = dr.zeros(mi.SurfaceInteraction3f)
    ray.wi = mi.Vector3f((-directions.T).tolist())
    coarse = np.array(mi.load_dict({"type": "sunsky", **settings}).eval(ray)).T.reshape(*_COARSE_MAP_SHAPE, 3).clip(0)
    coarse *= 0.34 / coarse[: _COARSE_MAP_SHAPE[0] // 2].mean()
    return ndimage.zoom(coarse, (rows / _COARSE_MAP_SHAPE[0], 2 * rows / _COARSE_MAP_SHAPE[1], 1), order=1)


def _add_clouds(rng: Rng, clear_sky: Array, directions: Array, sun: Array, weather: Weather) -> Array:
    layer_coordinates = np.moveaxis(directions[..., :2] / (directions[..., 2:] + 0.09), -1, 0) * 42
    field = generate_noise(rng, (1024, 1024), 1.6, largest_px=150)
    thickness, sunward_thickness = (
        ndimage.map_coordinates(field, layer_coordinates + shift, order=1, mode="grid-wrap")
        for shift in (0, 2.5 * sun[:2, None, None])
    )
    if weather.cloud == 1:
        brightness = (0.72 + 1.6 * smoothstep(0.3, 1, directions @ sun) + 0.8 * directions[..., 2]) * np.exp(
            -0.16 * thickness
        )
        return brightness[..., None] * make_vector(0.96, 0.99, 1.05)
    threshold = 1.6 - 4.2 * weather.cloud**1.5
    brightness = (
        0.8 + 0.15 * (thickness - sunward_thickness) - 0.16 * smoothstep(threshold + 1, threshold + 2.5, thickness)
    )
    tint = (make_vector(*weather.sunlight) / np.mean(weather.sunlight)) ** 0.25 * make_vector(0.96, 0.99, 1.06)
    return blend_colours(
        clear_sky, brightness[..., None] * tint, smoothstep(threshold - 0.3, threshold + 1.5, thickness)
    )
