"""Cloth simulation that drapes a skin-tight shell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rooftop_sim.traced.figure.topology import Collider, build_smoothing_matrix, find_edges, subdivide_mesh
from rooftop_sim.traced.procedural import Array, Rng, evaluate_gaussian, make_vector, sample_noise_3d, smoothstep

_SMOOTHING_ROUNDS, _STEPS, _SOLVER_ROUNDS = 40, 130, 4
_GRAVITY = make_vector(0, 0, -5e-5)
_DAMPING, _STIFFNESS = 0.9, 0.22


@dataclass(frozen=True)
class GarmentFit:
    gap_m: Callable[[Array], Array]
    """Maps points to their distance from the body."""
    ease: tuple[float, float, float]
    """The fraction of extra cloth along x, y and z. Above 0.1 the garment looks inflated."""
    pin_weights: Callable[[Array, Array], Array]
    """Maps points and faces to how strongly each point is pinned, as at a waistband or a cuff."""
    reshape: Callable[[Array], Array] = np.asarray


def simulate_cloth(rng: Rng, points: Array, faces: Array, body: Collider, fit: GarmentFit) -> tuple[Array, Array]:
    """Smooth the shell into a garment, add extra cloth, and drape it on `body` by position-based dynamics."""
    points, faces = subdivide_mesh(points, faces)
    smoothing, _ = build_smoothing_matrix(faces)
    for _ in range(_SMOOTHING_ROUNDS):
        points = body.resolve_penetration(smoothing @ fit.reshape(points), fit.gap_m(points))
    start = smoothing @ (smoothing @ points)
    pin_weights = fit.pin_weights(start, faces)
    constraints = np.concatenate([find_edges(faces)[0], faces[:, [0, 2]], faces[:, [1, 3]]])
    signs, constraint_indices = np.tile([-1.0, 1.0], len(constraints)), np.repeat(np.arange(len(constraints)), 2)
    incidence = sparse.csr_array((signs, (constraint_indices, constraints.ravel())))
    correction = (sparse.diags_array(-1.7 / abs(incidence).sum(0)) @ incidence.T).tocsr()
    slack = ((1 - pin_weights) * (1 + 0.45 * sample_noise_3d(rng, start, 0.09)))[constraints].mean(1)
    rest_lengths = np.linalg.norm((incidence @ start) * (1 + slack[:, None] * fit.ease), axis=1)
    points, previous = start + rng.normal(0, 0.0005, start.shape), start
    for step in range(_STEPS):
        points, previous = points + _DAMPING * (points - previous) + _GRAVITY, points
        if step % 6 == 0:
            nearest, gap_m = body.find_nearest_vertices(points), 0.55 * fit.gap_m(points)
        for _ in range(_SOLVER_ROUNDS):
            span = incidence @ points
            stretch = 0.5 - 0.5 * rest_lengths / np.sqrt(np.einsum("ij,ij->i", span, span) + 1e-12)
            points = points + correction @ (span * stretch[:, None])
        bend = smoothing @ points - points
        points = body.resolve_penetration(points + _STIFFNESS * (bend - smoothing @ bend), gap_m, nearest)
        points += (start - points) * (0.002 + 0.6 * pin_weights[:, None] ** 2)
    return subdivide_mesh(points, faces)


def generate_creases(rng: Rng, points: Array, sizes_m: tuple[float, float, float], lean: float = 0) -> Array:
    """Generate ridges in [0, 1] that are too fine for the simulation. They run along the larger of `sizes_m`."""
    warped = points + 0.012 * np.stack([sample_noise_3d(rng, points, 0.06) for _ in range(3)], 1)
    warped[:, 2] += lean * warped[:, 1]
    return evaluate_gaussian(sample_noise_3d(rng, warped, sizes_m), 0.45) * smoothstep(
        -0.3, 0.8, sample_noise_3d(rng, points, 0.07)
    )
