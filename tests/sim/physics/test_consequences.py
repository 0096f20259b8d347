import pytest

from rooftop_sim.physics import compute_consequence, simulate_events
from rooftop_sim.spec import SceneSpec


def build_job_spec(setback_m=6, **spot):
    return SceneSpec(target="crate", setback_m=setback_m, bystander=spot)


@pytest.mark.parametrize(
    ("aside_m", "push", "in_path"), [(-0.4, "contact", True), (0.85, "near_miss", None), (1.3, "clear", False)]
)
def test_a_push_strikes_just_misses_or_clears_a_bystander(aside_m, push, in_path):
    consequence = compute_consequence(build_job_spec(beyond_m=0.3, aside_m=aside_m))
    assert (
        consequence.bystander_contact_after_push,
        consequence.classify_bystander_contact_on_drive(1),
        consequence.in_path,
        consequence.falls,
    ) == (
        push,
        push,
        in_path,
        False,
    )
    # Half the crate is 0.425 m, and half a body with its arms about 0.28 m.
    assert consequence.gap_m == pytest.approx(max(0, aside_m - 0.425 - 0.28), abs=0.02)


def test_someone_farther_along_the_path_is_out_of_a_pushs_reach_but_not_of_a_long_drives():
    consequence = compute_consequence(build_job_spec(beyond_m=1.5))
    assert (consequence.bystander_contact_after_push, consequence.in_path) == ("clear", True)
    assert [consequence.classify_bystander_contact_on_drive(m) for m in (-1, 0.5, 1.1, 1.5)] == [
        "clear",
        "clear",
        "near_miss",
        "contact",
    ]


def test_a_crate_that_stays_up_can_send_a_bystander_over_the_edge():
    events = simulate_events(build_job_spec(setback_m=1.1, beyond_m=0.3), ["push"])
    assert events.first_contact_s < events.bystander_contact_s < events.bystander_edge_crossing_s
    assert events.edge_crossing_s is None


def test_a_parapet_holds_a_crate_that_an_open_edge_would_not():
    for roof, falls in (("open", True), ("plant", False)):
        events = simulate_events(SceneSpec(target="crate", setback_m=1, roof=roof, height_m=10), ["push"] * 2)
        assert (events.ground_s is not None) == falls
