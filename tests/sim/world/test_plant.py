from collections import Counter

from rooftop_sim.spec import PLANT_FROM_LANE_M, SceneSpec
from rooftop_sim.traits import get_traits
from rooftop_sim.world.layout import resolve_lateral_offset_sign
from rooftop_sim.world.plant import generate_rooftop_equipment_layout


def test_plant_stays_out_of_the_lane_since_physics_does_not_know_it():
    assert (
        min(abs(unit.y_m) for variant in range(32) for unit in generate_rooftop_equipment_layout(variant))
        > PLANT_FROM_LANE_M
    )


def test_over_32_variants_every_level_of_a_trait_is_as_often_on_the_left_as_on_the_right():
    counts = {"left": Counter(), "right": Counter()}
    for spec in (SceneSpec(variant=variant) for variant in range(32)):
        counts[resolve_lateral_offset_sign(spec)].update(get_traits(spec, "traced").items())
    assert counts["left"] == counts["right"]
