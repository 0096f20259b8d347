"""Hair, generated as strands on the scalp that cluster around guide strands."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import cKDTree

from rooftop_sim.spec import Gender
from rooftop_sim.traced.figure.body import PosedBody, get_group_mask, sum_bone_weights
from rooftop_sim.traced.figure.topology import Collider
from rooftop_sim.traced.materials import build_glossy_bsdf, build_rgb_texture
from rooftop_sim.traced.meshes import Geometry, HairStrands, SurfaceMesh
from rooftop_sim.traced.procedural import Array, Rng, make_vector, normalise_vectors, smoothstep
from rooftop_sim.world.colours import HAIR_STRAND_COUNT, WOMENS_HAIRSTYLES

_SHADES = (1.0, 1.7, 2.8)
"""Brightness factors that vary between clusters, as in real hair."""
_GUIDE_COUNT = 700
_DOWN = make_vector(0, 0, -1)

type GrowthField = Callable[[Array, float], Array]
"""Maps points and a fraction of the strand's length to growth directions."""


def build_hair(
    rng: Rng,
    body: PosedBody,
    gender: Gender,
    base_colour: Array,
    exposed_skin: SurfaceMesh,
    scalp: Array,
    clothes: Sequence[SurfaceMesh],
) -> list[Geometry]:
    head = _HairBuilder(rng, body, exposed_skin, scalp)
    style = rng.randint(len(WOMENS_HAIRSTYLES))
    if gender == "man":
        strands = [head.build_short_hair(length_m=(0.025, 0.045, 0.06)[style])]
    elif WOMENS_HAIRSTYLES[style] == "long":
        strands = [head.build_long_hair([Collider(garment.points, garment.faces) for garment in clothes[:1]])]
    else:
        strands = head.build_tied_hair(in_bun=WOMENS_HAIRSTYLES[style] == "bun")
    shade = rng.choice(len(_SHADES), _GUIDE_COUNT, p=(0.5, 0.35, 0.15))[head.guide_indices]
    return [
        HairStrands(
            points[shade == index], 0.00034, build_glossy_bsdf(0.42, 0.2, build_rgb_texture(base_colour * factor))
        )
        for points in strands
        for index, factor in enumerate(_SHADES)
    ]


class _HairBuilder:
    """The first strands are guides, which are integrated. Each other strand follows its nearest guide."""

    def __init__(self, rng: Rng, body: PosedBody, exposed_skin: SurfaceMesh, scalp: Array) -> None:
        corners = exposed_skin.points[exposed_skin.faces]
        area = np.linalg.norm(np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]), axis=1)
        weights = area * scalp[exposed_skin.faces].mean(1) ** 2
        strand_count = HAIR_STRAND_COUNT
        root_faces = corners[rng.choice(len(corners), strand_count, p=weights / weights.sum())]
        self._roots = (root_faces * rng.dirichlet(np.ones(4), strand_count)[..., None]).sum(1)
        self._guides = self._roots[:_GUIDE_COUNT]
        self.guide_indices = cKDTree(self._guides).query(self._roots)[1]
        self._rng, self._axes = rng, body.head_axes
        self._skull = body.build_collider(sum_bone_weights("head", "neck") > 0.3)
        self._centre = (
            body.points[get_group_mask("helper-l-eye") | get_group_mask("helper-r-eye")].mean(0)
            + (-0.07, 0, 0.015) @ self._axes
        )

    def _transform_to_head_frame(self, points: Array) -> Array:
        return (points - self._centre) @ self._axes.T

    def build_short_hair(self, length_m: float) -> Array:
        whorl = self._centre + (-0.06, self._rng.normal(0, 0.015), 0.075) @ self._axes
        sway = self._rng.normal(0, 0.28, (_GUIDE_COUNT, 3)) + make_vector(0, self._rng.normal(0, 0.4), -0.3)
        ahead, _, above = self._transform_to_head_frame(self._guides).T
        lengths_m = (0.008 + length_m * smoothstep(-0.03, 0.07, above)) * (1 - 0.5 * smoothstep(0.03, 0.07, ahead))
        lift_m = lengths_m * self._rng.uniform(0.08, 0.36, _GUIDE_COUNT)
        return self._interpolate_strands(
            self._generate_guide_strands(
                lambda positions, _: normalise_vectors(positions - whorl) + sway, lengths_m, lift_m, 5
            ),
            0.45,
            0.0012,
        )

    def build_long_hair(self, shoulders: Sequence[Collider]) -> Array:
        """Build hair that is parted on top, swept back from the face, and falls onto `shoulders`."""
        ahead, aside, above = self._transform_to_head_frame(self._guides).T
        side = np.sign(aside - self._rng.normal(0, 0.012))[:, None]
        wave = self._rng.normal(0, 0.07, (_GUIDE_COUNT, 3))

        def compute_direction(positions: Array, fraction: float) -> Array:
            ahead, _, above = self._transform_to_head_frame(positions).T
            outward = side * self._axes[1] * (smoothstep(0.03, 0.09, above) * smoothstep(-0.09, -0.03, ahead))[:, None]
            return (
                _DOWN
                + 2 * outward
                - 1.3 * self._axes[0] * smoothstep(-0.02, 0.05, ahead)[:, None]
                + wave * np.sin(9 * fraction)
            )

        lengths_m = (0.23 + above + 0.4 * ahead.clip(0)) * self._rng.uniform(0.85, 1.1, _GUIDE_COUNT)
        lift_m = 0.003 + 0.011 * smoothstep(-0.05, 0.09, above) * self._rng.uniform(0.5, 1.2, _GUIDE_COUNT)
        return self._interpolate_strands(
            self._generate_guide_strands(compute_direction, lengths_m, lift_m, 18, shoulders), 0.35, 0.0018
        )

    def build_tied_hair(self, in_bun: bool) -> list[Array]:
        """Build hair that is pulled back to a band, and ends in a bun if `in_bun` or else in a ponytail."""
        rng, band = self._rng, self._centre + (-0.112, 0, 0.035 if in_bun else 0.01) @ self._axes
        lengths_m = 1.17 * np.linalg.norm(self._guides - band, axis=1)
        drawn_back = self._generate_guide_strands(
            lambda positions, _: normalise_vectors(band - positions),
            lengths_m,
            rng.uniform(0.002, 0.008, _GUIDE_COUNT),
            10,
        )
        fraction, spread = np.linspace(0, 1, 12)[None, :, None], rng.normal(size=(_GUIDE_COUNT, 1, 3))
        if in_bun:
            angle = rng.uniform(0, 2 * np.pi, (_GUIDE_COUNT, 1, 1)) + 3.5 * fraction
            coil = np.concatenate([-0.6 - 0.5 * np.sin(angle + spread[..., :1]), np.cos(angle), np.sin(angle)], -1)
            gathered = band + (coil * rng.uniform(0.01, 0.033, (_GUIDE_COUNT, 1, 1)) + 0.004 * spread) @ self._axes
        else:
            fallen = fraction * rng.uniform(0.6, 1, (_GUIDE_COUNT, 1, 1))
            arc = -0.045 * (1 - np.exp(-7 * fallen)) * self._axes[0] + 0.26 * fallen**1.4 * _DOWN
            gathered = band + arc + spread * (0.005 + 0.009 * np.sin(np.pi * fallen**0.7))
        tail = gathered[self.guide_indices] + rng.normal(0, 0.002, (len(self.guide_indices), 1, 3))
        return [self._interpolate_strands(drawn_back, 0.7, 0.0006), tail]

    def _generate_guide_strands(
        self,
        growth_field: GrowthField,
        lengths_m: Array,
        lift_m: Array,
        step_count: int,
        obstacles: Sequence[Collider] = (),
    ) -> Array:
        """Integrate the guides along the skull. With `obstacles` to land on, they leave it where it curves under."""
        points = [self._guides]
        for step in range(1, step_count + 1):
            positions, gap_m = points[-1], lift_m * min(1, 2.5 * step / step_count)
            outward = self._skull.normals[self._skull.find_nearest_vertices(positions)]
            is_on_skull = (self._transform_to_head_frame(positions)[:, 2] > 0) | (not obstacles)
            heading = growth_field(positions, step / step_count)
            heading = normalise_vectors(heading - outward * ((heading * outward).sum(1) * is_on_skull)[:, None])
            positions = positions + heading * lengths_m[:, None] / step_count
            nearest = self._skull.find_nearest_vertices(positions)
            rise_m = gap_m - self._skull.compute_signed_distance_m(positions, nearest)
            positions = (
                positions + self._skull.normals[nearest] * np.where(is_on_skull, rise_m, rise_m.clip(0, 0.01))[:, None]
            )
            for collider in obstacles:
                touching = (
                    np.linalg.norm(positions - collider.points[collider.find_nearest_vertices(positions)], axis=1)
                    < 0.04
                )
                positions = np.where(
                    touching[:, None], collider.resolve_penetration(positions, 0.006 + gap_m), positions
                )
            points.append(positions)
        return np.stack(points, 1)

    def _interpolate_strands(self, guides: Array, clumping: float, frizz_m: float) -> Array:
        fraction = np.linspace(0, 1, guides.shape[1])[None, :, None]
        root_offsets = (self._roots - self._guides[self.guide_indices])[:, None] * (1 - clumping * fraction)
        frizz = self._rng.standard_t(4, (len(self.guide_indices), 1, 3)).clip(-7, 7) * frizz_m * fraction
        return guides[self.guide_indices] + root_offsets + frizz
