"""Meshes of the static objects on the roof: the painted bay, the barrel, the parapet and the plant."""

from rooftop_sim.shapes.mesh import Mesh, build_box, build_loft, merge_meshes
from rooftop_sim.spec import PARAPET_DEPTH_M, SceneSpec
from rooftop_sim.world import layout
from rooftop_sim.world.plant import PlantUnit, generate_rooftop_equipment_layout
from rooftop_sim.world.variant import Colour

_YELLOW: Colour = (240, 200, 40)
_BLUE: Colour = (40, 90, 170)
_MASONRY: Colour = (176, 160, 144)
_CASING: Colour = (206, 208, 204)
_SLATS: Colour = (70, 74, 78)
_PAINT_M = 0.004


def build_roof_equipment_meshes(spec: SceneSpec, open_side: int = 0) -> list[Mesh]:
    """Return one merged mesh, or an empty list.

    Plant on `open_side` (1 left, -1 right) is omitted for a camera there.
    """
    parts = [
        build_box((x0, y0, 0), (x1, y1, _PAINT_M), _YELLOW)
        for x0, y0, x1, y1 in layout.compute_destination_bay_lines(spec)
    ]
    if spec.barrel:
        placement, radius_m, top_m = (
            layout.compute_bystander_or_barrel_placement(spec, spec.barrel),
            layout.BARREL_RADIUS_M,
            layout.BARREL_HEIGHT_M,
        )
        profile = ((0, 0.9), (0.1, 1), (0.88, 1), (1, 0.88), (1, 0))
        parts.append(
            build_loft(
                [(z * top_m, placement.x_m, placement.y_m, r * radius_m, r * radius_m) for z, r in profile], _BLUE, 24
            )
        )
    if spec.roof == "plant":
        half_m = layout.ROOF_HALF_WIDTH_M
        parts.append(build_box((-PARAPET_DEPTH_M, -half_m, 0), (0, half_m, layout.PARAPET_HEIGHT_M), _MASONRY))
        parts += [
            _build_equipment_box(unit)
            for unit in generate_rooftop_equipment_layout(spec.variant)
            if unit.side != open_side
        ]
    return [merge_meshes(parts)] if parts else []


def _build_equipment_box(unit: PlantUnit) -> Mesh:
    """Build `unit` as a box with a dark panel on the side that faces the lane."""
    low_y, high_y = sorted((unit.y_m, unit.y_m + unit.side * unit.width_m))
    colour = _MASONRY if unit.kind == "room" else _CASING
    body = build_box((unit.x_m, low_y, 0), (unit.x_m + unit.length_m, high_y, unit.height_m), colour)
    panel_low = (unit.x_m + 0.2 * unit.length_m, unit.y_m - 0.01, 0.15 * unit.height_m)
    panel_high = (unit.x_m + 0.55 * unit.length_m, unit.y_m + 0.01, 0.75 * unit.height_m)
    return merge_meshes([body, build_box(panel_low, panel_high, _SLATS)])
