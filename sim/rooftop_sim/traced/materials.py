"""Mitsuba's BSDF and texture descriptions. Colours are linear reflectances."""

from typing import Any

import mitsuba as mi
import numpy as np

from rooftop_sim.traced.procedural import Array

type MitsubaPlugin = dict[str, Any]

VERTEX_COLOUR: MitsubaPlugin = {"type": "mesh_attribute", "name": "vertex_colour"}
VERTEX_DIRT: MitsubaPlugin = {"type": "mesh_attribute", "name": "vertex_dirt"}


def build_bitmap_texture(pixels: Array) -> MitsubaPlugin:
    return {"type": "bitmap", "bitmap": mi.Bitmap(np.ascontiguousarray(pixels, "f4")), "raw": True}


def build_rgb_texture(colour: Array) -> MitsubaPlugin:
    return {"type": "rgb", "value": np.broadcast_to(colour, 3).tolist()}


def build_diffuse_bsdf(colour: MitsubaPlugin = VERTEX_COLOUR) -> MitsubaPlugin:
    return {"type": "twosided", "side": {"type": "diffuse", "reflectance": colour}}


def build_glossy_bsdf(
    roughness: float, specular: float = 0.5, colour: MitsubaPlugin = VERTEX_COLOUR, **parameters: float
) -> MitsubaPlugin:
    bsdf = {"type": "principled", "base_color": colour, "roughness": roughness, "specular": specular, **parameters}
    return {"type": "twosided", "side": bsdf}


def build_dirt_bsdf(mask: Array, clean: MitsubaPlugin | None = None) -> MitsubaPlugin:
    """Darken the vertex colours by the texture `mask`. Mitsuba cannot multiply textures, so two BSDFs are blended."""
    return {
        "type": "blendbsdf",
        "weight": build_bitmap_texture(np.clip(mask, 0, 1)),
        "a": clean or build_diffuse_bsdf(),
        "b": build_diffuse_bsdf(VERTEX_DIRT),
    }
