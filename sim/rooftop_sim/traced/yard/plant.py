"""The machines on the roof. Each is built with x along the lane and y away from it."""

import numpy as np

from rooftop_sim.spec import PARAPET_DEPTH_M, PLANT_FROM_LANE_M
from rooftop_sim.traced.meshes import QuadBatch, RigidTransform
from rooftop_sim.traced.procedural import Array, Rng, make_vector
from rooftop_sim.world.plant import PlantUnit

ZINC = make_vector(0.4, 0.41, 0.42)
_TRIMS = ((0.45, 0.43, 0.38), (0.46, 0.46, 0.44), (0.32, 0.33, 0.32))
_TANKS = ((0.03, 0.03, 0.032), (0.5, 0.47, 0.38), (0.33, 0.35, 0.36))
_DARK, _SLEEPER, _LABEL = 0.015, make_vector(0.3, 0.28, 0.25), 0.7
_FEET_M = 0.14
_SLAT_M = 0.06

type Span = tuple[float, float]


def build_equipment_unit_transform(unit: PlantUnit) -> RigidTransform:
    return RigidTransform(np.diag([1.0, unit.side, 1.0]), make_vector(unit.x_m, unit.y_m, 0))


def add_rooftop_equipment_unit(quads: QuadBatch, rng: Rng, unit: PlantUnit) -> None:
    builders = {
        "air_handler": _add_air_handler,
        "condenser": _add_condenser,
        "fan": _add_roof_fan,
        "tank": _add_water_tank,
        "cabinet": _add_cabinet,
    }
    casing = make_vector(*_TRIMS[rng.randint(len(_TRIMS))])
    rotation = RigidTransform.from_heading(rng.normal(0, 0.04), (0, 0, 0)).axes
    transform = build_equipment_unit_transform(unit)
    builders[unit.kind](quads, rng, RigidTransform(rotation @ transform.axes, transform.origin), unit, casing)


def add_louvre(quads: QuadBatch, transform: RigidTransform, ys: Span, zs: Span, colour: Array) -> None:
    """Add framed sloping slats on the face towards the robot."""
    quads.add_box("plain", (-0.004, ys[0], zs[0]), (0, ys[1], zs[1]), _DARK, transform)
    for z_m in np.arange(zs[0], zs[1] - _SLAT_M / 2, _SLAT_M):
        top_m = z_m + 0.6 * _SLAT_M
        slat = [(-0.035, ys[0], z_m), (-0.035, ys[1], z_m), (-0.005, ys[1], top_m), (-0.005, ys[0], top_m)]
        quads.add_quads("metal", transform(np.array(slat)), colour)
    quads.add_box(
        "metal", (-0.04, make_vector(*ys) - 0.02, zs[0]), (0, make_vector(*ys) + 0.02, zs[1]), colour, transform
    )
    quads.add_box(
        "metal", (-0.042, ys[0], make_vector(*zs) - 0.02), (0, ys[1], make_vector(*zs) + 0.02), colour, transform
    )


def _add_casing(quads: QuadBatch, transform: RigidTransform, unit: PlantUnit, casing: Array) -> None:
    """Add a box with a lid, on two sleepers."""
    length_m, width_m, height_m = unit.length_m, unit.width_m, unit.height_m
    ys = make_vector(0.12, 0.8) * width_m
    quads.add_box("concrete", (-0.1, ys, 0), (length_m + 0.1, ys + 0.1, _FEET_M), _SLEEPER, transform)
    quads.add_box("casing", (0, 0, _FEET_M), (length_m, width_m, height_m - 0.03), casing, transform)
    quads.add_box(
        "casing", (-0.012, -0.012, height_m - 0.03), (length_m + 0.012, width_m + 0.012, height_m), casing, transform
    )


def _add_access_panels(
    quads: QuadBatch, rng: Rng, transform: RigidTransform, unit: PlantUnit, casing: Array, panel_count: int
) -> None:
    """Add panels with handles and a nameplate, on the face towards the lane."""
    pitch_m, top_m = unit.length_m / panel_count, unit.height_m - 0.08
    xs = np.arange(panel_count) * pitch_m + 0.04
    quads.add_box(
        "plain", (xs - 0.008, -0.003, _FEET_M + 0.07), (xs + pitch_m - 0.072, 0, top_m + 0.008), 0.05, transform
    )
    quads.add_box("casing", (xs, -0.012, _FEET_M + 0.08), (xs + pitch_m - 0.08, 0, top_m), casing, transform)
    for z_m in make_vector(0.4, 0.75) * top_m:
        quads.add_box("plain", (xs + 0.04, -0.04, z_m), (xs + 0.065, 0, z_m + 0.1), 0.03, transform)
    quads.add_box("plain", (0.25, -0.014, top_m - 0.25), (0.45, 0, top_m - 0.12), _LABEL, transform)


def _add_air_handler(quads: QuadBatch, rng: Rng, transform: RigidTransform, unit: PlantUnit, casing: Array) -> None:
    _add_casing(quads, transform, unit, casing)
    _add_access_panels(quads, rng, transform, unit, casing, panel_count=rng.randint(3, 5))
    add_louvre(quads, transform, (0.14, unit.width_m - 0.14), (0.55, unit.height_m - 0.18), 0.85 * casing)
    # A duct in flanged lengths leads away from the lane.
    ys, low_m = unit.width_m + np.arange(7) * 1.1, rng.uniform(0.5, 0.8)
    lengths = ZINC * rng.uniform(0.9, 1.35, (len(ys), 1))
    quads.add_box("metal", (0.4, ys, low_m), (1.2, ys + 1.1, low_m + 0.65), lengths, transform)
    quads.add_box("metal", (0.37, ys, low_m - 0.03), (1.23, ys + 0.025, low_m + 0.68), 0.8 * ZINC, transform)
    quads.add_box("metal", (0.36, ys + 0.5, 0), (0.4, ys + 0.54, low_m), 0.6 * ZINC, transform)
    flue = [(0.7 * unit.length_m, 0.5, unit.height_m + rise_m) for rise_m in (0, 0.6, 0.601, 0.75, 0.8)]
    quads.add_tube("metal", transform(np.array(flue)), (0.09, 0.09, 0.14, 0.14, 0), ZINC, 20)


def _add_condenser(quads: QuadBatch, rng: Rng, transform: RigidTransform, unit: PlantUnit, casing: Array) -> None:
    """Add the outdoor unit of an air conditioner, with its fan behind a wire guard."""
    _add_casing(quads, transform, unit, casing)
    hub, radius_m = make_vector(0, 0.4 * unit.width_m, (unit.height_m + _FEET_M) / 2), 0.32 * unit.width_m
    quads.add_tube("plain", transform(hub + np.array([(-0.002, 0, 0), (-0.003, 0, 0)])), (radius_m, 0), 2 * _DARK, 32)
    quads.add_tube("metal", transform(hub + np.array([(-0.03, 0, 0), (-0.031, 0, 0)])), (0.06, 0), casing, 16)
    angles = np.linspace(0, 2 * np.pi, 33)
    circle = np.stack([0 * angles, np.cos(angles), np.sin(angles)], 1)
    for fraction in np.linspace(0.25, 1, 9):
        quads.add_tube("plain", transform(hub + (-0.025, 0, 0) + fraction * radius_m * circle), 0.003, 0.8 * casing, 4)
    for spoke in circle[:-1:4]:
        quads.add_tube(
            "plain",
            transform(hub + np.array([(-0.03, 0, 0), (-0.02, 0, 0) + radius_m * spoke])),
            0.004,
            0.8 * casing,
            4,
        )
    seam_m, top_m = 0.78 * unit.width_m, unit.height_m
    quads.add_box("plain", (-0.002, seam_m, _FEET_M), (0, seam_m + 0.006, top_m - 0.03), 0.08, transform)
    quads.add_box(
        "plain", (-0.003, seam_m + 0.04, top_m - 0.17), (0, seam_m + 0.15, top_m - 0.12), (0.05, 0.1, 0.25), transform
    )
    zs = np.arange(_FEET_M + 0.08, top_m - 0.12, 0.035)
    quads.add_box("plain", (0.06, -0.003, zs), (unit.length_m - 0.06, 0, zs + 0.02), 0.05, transform)
    along = np.linspace(0, 1, 24)
    for radius_m in (0.018, 0.008):  # Its lagged pipe and its cable sag to the deck.
        sway = rng.uniform(0.1, 0.4) * np.sin(along * rng.uniform(3, 7))
        path = np.stack([0.2 + sway, unit.width_m + 2.5 * along**2, 0.02 + 0.4 * np.exp(-14 * along**2)], 1)
        quads.add_tube("plain", transform(path), radius_m, 0.025, 6)


def _add_roof_fan(quads: QuadBatch, rng: Rng, transform: RigidTransform, unit: PlantUnit, casing: Array) -> None:
    """Add a mushroom cowl on a kerb."""
    size_m = unit.length_m
    quads.add_box("concrete", (0, 0, 0), (size_m, size_m, 0.26), 0.13, transform)
    quads.add_box("metal", (-0.02, -0.02, 0.26), (size_m + 0.02, size_m + 0.02, 0.33), ZINC, transform)
    profile = ((0.38, 0.3), (0.62, 0.3), (0.621, 0.54), (0.74, 0.54), (0.86, 0.47), (0.95, 0.32), (0.99, 0.15), (1, 0))
    heights, radii = np.transpose(profile)
    axis = [(size_m / 2, size_m / 2, fraction * unit.height_m) for fraction in heights]
    quads.add_tube("metal", transform(np.array(axis)), radii * size_m, ZINC * rng.uniform(0.9, 1.3), 40)


def _add_water_tank(quads: QuadBatch, rng: Rng, transform: RigidTransform, unit: PlantUnit, casing: Array) -> None:
    """Add a ribbed water tank on a plinth."""
    size_m, colour = unit.length_m, make_vector(*_TANKS[rng.randint(len(_TANKS))])
    quads.add_box("concrete", (0, 0, 0), (size_m, size_m, _FEET_M), _SLEEPER, transform)
    fractions = np.linspace(0, 1, 60)
    ribs = 0.46 + 0.012 * np.tanh(3 * np.sin(fractions * 36))
    radii = np.minimum(ribs, np.interp(fractions, (0.8, 0.9, 0.95, 0.99, 1), (0.48, 0.34, 0.17, 0.17, 0))) * size_m
    axis = [(size_m / 2, size_m / 2, _FEET_M + fraction * (unit.height_m - _FEET_M)) for fraction in fractions]
    quads.add_tube("metal", transform(np.array(axis)), radii, colour, 40)
    feed = [(0, 0.25, 0), (0, 0.25, 1.2), (0.03, 0.27, 1.26), (0.3, 0.45, 1.27)]
    quads.add_tube("metal", transform(np.array(feed)), 0.018, ZINC)


def _add_cabinet(quads: QuadBatch, rng: Rng, transform: RigidTransform, unit: PlantUnit, casing: Array) -> None:
    _add_casing(quads, transform, unit, casing)
    _add_access_panels(quads, rng, transform, unit, casing, panel_count=1)
    add_louvre(quads, transform, (0.1, unit.width_m - 0.1), (0.35, 0.6), casing)


def add_pipework(quads: QuadBatch, rng: Rng) -> None:
    """Add pipes on sleepers along one row of plant, and conduits on the parapet."""
    side, wall_m = rng.choice([-1, 1]), -PARAPET_DEPTH_M - 0.05
    y_m, sleepers = side * (PLANT_FROM_LANE_M + 0.05), np.arange(-12, -1, 1.3)
    quads.add_box("concrete", (sleepers, y_m - 0.05, 0), (sleepers + 0.12, y_m + 0.05, 0.07), 0.06)
    for radius_m, shift_m, colour in ((0.02, -0.025, ZINC), (0.012, 0.025, make_vector(0.2, 0.1, 0.06))):
        z_m, up_m = 0.07 + radius_m, rng.uniform(0.45, 0.9)
        path = [(-14, 0, z_m), (wall_m - 0.08, 0, z_m), (wall_m, 0, z_m + 0.08), (wall_m, 0, up_m - 0.06)]
        path += [(wall_m, -side * 0.06, up_m), (wall_m, -side * 0.2, up_m), (wall_m, -side * 12, up_m - 0.05)]
        quads.add_tube("metal", np.array(path) + make_vector(0, y_m + shift_m, 0), radius_m, colour)
        clips = y_m - side * np.arange(0.5, 12, 0.9)
        quads.add_box("plain", (wall_m - 0.025, clips, up_m - 0.05), (0, clips + 0.025, up_m + 0.025), 0.12)
    y_m = rng.uniform(-2, 2)
    quads.add_box("metal", (wall_m - 0.06, y_m, 0.55), (0, y_m + 0.25, 0.88), 0.45)
