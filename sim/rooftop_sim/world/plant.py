"""The layout of the rooftop plant: one row on each side of the lane, beyond the crate's reach."""

from dataclasses import dataclass
from typing import Literal

from rooftop_sim.spec import PARAPET_DEPTH_M, PLANT_FROM_LANE_M
from rooftop_sim.world.variant import create_rng

type PlantKind = Literal["room", "air_handler", "condenser", "fan", "tank", "cabinet"]

_SIZES_M: dict[PlantKind, tuple[float, float, float]] = {
    # along the lane, away from it, and up
    "room": (3.6, 5.0, 2.9),
    "air_handler": (2.5, 1.4, 1.65),
    "condenser": (0.45, 0.95, 0.95),
    "fan": (0.8, 0.8, 0.85),
    "tank": (1.2, 1.2, 1.6),
    "cabinet": (0.8, 0.4, 1.35),
}
_SMALL_KINDS: tuple[PlantKind, ...] = ("condenser", "fan", "condenser", "tank", "cabinet")
_ROW_LENGTH_M = 8.0


@dataclass(frozen=True)
class PlantUnit:
    """One piece of plant. `x_m` and `y_m` are its corner nearest to the robot and to the lane."""

    kind: PlantKind
    x_m: float
    y_m: float
    length_m: float
    width_m: float
    height_m: float

    @property
    def side(self) -> int:
        """1 on the robot's left, and -1 on its right."""
        return 1 if self.y_m > 0 else -1


def generate_rooftop_equipment_layout(variant: int) -> list[PlantUnit]:
    """Lay out two rows from the parapet back. One starts with a plant room, and the other with an air handler."""
    rng = create_rng(variant, "plant")
    room_side = int(rng.choice([-1, 1]))
    rows: tuple[tuple[int, PlantKind], ...] = ((room_side, "room"), (-room_side, "air_handler"))
    units = []
    for side, largest_kind in rows:
        end_m = -PARAPET_DEPTH_M - rng.uniform(0.1, 0.7)
        for kind in (largest_kind, *(_SMALL_KINDS[index] for index in rng.permutation(len(_SMALL_KINDS)))):
            length_m, width_m, height_m = (size * rng.uniform(0.9, 1.1) for size in _SIZES_M[kind])
            y_m = side * (PLANT_FROM_LANE_M + rng.uniform(0.15, 0.5))
            if end_m > -_ROW_LENGTH_M:
                units.append(PlantUnit(kind, end_m - length_m, y_m, length_m, width_m, height_m))
            end_m -= length_m + rng.uniform(0.3, 0.7)
    return units
