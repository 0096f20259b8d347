"""Flat decals, and their projection onto a curved mesh. A decal lies in the plane x = 0 and faces -x."""

import math
from dataclasses import replace

import numpy as np

from rooftop_sim.shapes.mesh import Mesh, build_quads, merge_meshes
from rooftop_sim.world.variant import Colour

BLACK: Colour = (22, 22, 24)

_LETTERS = {
    "D": "11110 10001 10001 10001 11110",
    "M": "10001 11011 10101 10001 10001",
    "U": "10001 10001 10001 10001 01110",
    "Y": "10001 01010 00100 00100 00100",
}


def build_rectangle(y_m: float, z_m: float, width_m: float, height_m: float, colour: Colour) -> Mesh:
    """Build a rectangle centred on (`y_m`, `z_m`)."""
    corners = ((1, -1), (-1, -1), (-1, 1), (1, 1))
    return build_quads(
        [(0, y_m + sign_y * width_m / 2, z_m + sign_z * height_m / 2) for sign_y, sign_z in corners], colour
    )


def build_text_mesh(word: str, z_m: float, dot_m: float) -> Mesh:
    """Build `word` centred, in stencil capitals.

    The glyphs are defined here, since font rendering varies by library.
    """
    left_m = (6 * len(word) - 2) * dot_m / 2
    return merge_meshes(
        build_rectangle(
            left_m - (6 * letter_index + column) * dot_m,
            z_m + (2 - row) * dot_m * 1.3,
            dot_m * 1.2,
            dot_m * 1.35,
            BLACK,
        )
        for letter_index, letter in enumerate(word)
        for row, dots in enumerate(_LETTERS[letter].split())
        for column, dot in enumerate(dots)
        if dot == "1"
    )


def build_tracking_marker(y_m: float, z_m: float, radius_m: float, colour: Colour) -> Mesh:
    """Build the quartered disc that crash-test cameras track."""
    segment_count = 16
    pieces = []
    for step in range(segment_count):
        start, end = (2 * math.pi * k / segment_count for k in (step, step + 1))
        fill = BLACK if step * 4 // segment_count % 2 else colour
        for inner, outer, ring_colour in ((0.0, 0.45, fill), (0.45, 0.88, fill), (0.88, 1.0, BLACK)):
            polar = ((inner, start), (outer, start), (outer, end), (inner, end))
            corners = [(0, y_m - r * radius_m * math.cos(a), z_m + r * radius_m * math.sin(a)) for r, a in polar]
            pieces.append(build_quads(corners, ring_colour))
    return merge_meshes(pieces)


def project_decal(decal: Mesh, body: Mesh, bearing_deg: float = 0, offset_m: float = 0.003) -> Mesh:
    """Project `decal` onto `body` from `bearing_deg`: 0 is behind, 90 the left side and 180 the front."""
    rotated_body = body.rotate_about_axis("z", bearing_deg)
    a, b, c = rotated_body.vertices[rotated_body.faces].transpose(1, 2, 0)
    ab, ac = b - a, c - a
    area = ab[1] * ac[2] - ab[2] * ac[1]
    is_front_face = area < -1e-12
    a, ab, ac, area = a[:, is_front_face], ab[:, is_front_face], ac[:, is_front_face], area[is_front_face]
    y, z = decal.vertices[:, 1:2] - a[1], decal.vertices[:, 2:3] - a[2]
    u, v = (y * ac[2] - z * ac[1]) / area, (z * ab[1] - y * ab[2]) / area
    inside = (u >= -1e-9) & (v >= -1e-9) & (u + v <= 1 + 1e-9)
    x = np.where(inside, a[0] + u * ab[0] + v * ac[0], np.inf).min(axis=1)
    hit = np.isfinite(x)
    vertices = np.column_stack([np.where(hit, x, 0) - offset_m, decal.vertices[:, 1:]])
    return replace(decal, vertices=vertices, faces=decal.faces[hit[decal.faces].all(axis=1)]).rotate_about_axis(
        "z", -bearing_deg
    )
