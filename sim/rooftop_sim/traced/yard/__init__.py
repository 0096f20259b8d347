"""A roof with plant: the deck, the parapet, the machines, and the few buildings visible above the parapet."""

from rooftop_sim.traced.meshes import Geometry, QuadBatch
from rooftop_sim.traced.yard import finishes, floor, masonry, plant
from rooftop_sim.world.plant import generate_rooftop_equipment_layout
from rooftop_sim.world.variant import create_rng


def build_rooftop_equipment_yard(variant: int) -> list[Geometry]:
    """Build the geometry that all images of `variant` share."""
    rng, quads = create_rng(variant, "yard"), QuadBatch()
    walls = masonry.WallStyle.sample_style(rng)
    masonry.add_parapet(quads, rng, walls)
    masonry.add_neighbouring_buildings(quads, create_rng(variant, "neighbours"))
    for unit in generate_rooftop_equipment_layout(variant):
        if unit.kind == "room":
            masonry.add_mechanical_room(quads, rng, unit, walls)
        else:
            plant.add_rooftop_equipment_unit(quads, rng, unit)
    plant.add_pipework(quads, rng)
    floor.add_debris(quads, rng)
    casings = finishes.build_casing_panels(rng, quads.pop_quad_corners("casing"))
    return [floor.build_deck(variant), casings, *quads.build_surfaces(finishes.build_yard_materials(rng))]
