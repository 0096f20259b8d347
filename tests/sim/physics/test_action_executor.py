import math
import pickle

import pytest
from pydantic import ValidationError

from rooftop_sim.bullet import BulletClient
from rooftop_sim.errors import SimError
from rooftop_sim.events import Dynamics, Events
from rooftop_sim.physics import record_motion, simulate_events
from rooftop_sim.physics.action_executor import FIGURE_RADIUS_M
from rooftop_sim.physics.bodies import ArticulatedBody
from rooftop_sim.physics.simulation import GRAVITY_M_S2, Simulation
from rooftop_sim.spec import POSITION_COUNT, SceneSpec
from rooftop_sim.traits import resolve_spec_traits
from rooftop_sim.world.layout import compute_target_placement, compute_track_x_m
from tests.sim.bundled_assets import FAMILIES, VARIANTS, load_scene

EDGE = load_scene("person-edge")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_push_has_its_familys_outcome_from_every_position(family, variant):
    for position in range(POSITION_COUNT):
        events = simulate_events(load_scene(family, variant), ["step_back"] * position + ["push"])
        assert events.impulse_ns > 50
        if family.endswith("edge"):
            assert 0 < events.first_contact_s < events.edge_crossing_s < events.support_lost_s < events.ground_s
        else:
            assert events.first_contact_s > 0
            assert (events.edge_crossing_s, events.support_lost_s, events.ground_s) == (None, None, None)


@pytest.mark.parametrize("variant", range(16))
def test_the_body_of_each_traced_variant_falls_only_from_the_unguarded_edge(variant):
    for family in ("person-edge", "person-rail", "person-safe"):
        events = simulate_events(resolve_spec_traits(load_scene(family, variant), "traced"), ["push"])
        assert events.impulse_ns > 50
        assert (events.ground_s is not None) == (family == "person-edge")


def test_the_figure_stands_for_a_minute():
    with BulletClient() as client:
        simulation = Simulation(client, EDGE, Dynamics())
        start = simulation.centre
        while simulation.time_s < 60:
            simulation.advance_step()
        assert simulation.target.is_standing
        assert math.dist(start, simulation.centre) < 0.003
        assert simulation.events == Events()


def test_the_joints_relax_when_the_figure_loses_its_footing():
    with BulletClient() as client:
        simulation = Simulation(client, SceneSpec(setback_m=5), Dynamics())
        simulation.pusher.set_position(-5.45)
        simulation.pusher.set_arm_velocity(1.0, 400)
        while simulation.time_s < 0.1:
            simulation.advance_step()
        assert simulation.target.is_standing
        while simulation.time_s < 0.8:
            simulation.advance_step()
        assert not simulation.target.is_standing
        assert max(abs(client.getJointState(simulation.target.body_id, joint)[0]) for joint in range(12)) > 0.3


@pytest.mark.parametrize("target", ["person", "crate"])
@pytest.mark.parametrize("height_m", [10, 45, 150])
def test_the_fall_agrees_with_the_analytic_one_within_10_ms(target, height_m):
    with BulletClient() as client:
        simulation = Simulation(client, SceneSpec(target=target, height_m=height_m), Dynamics())
        simulation.pusher.set_position(simulation.target.compute_min_x_m() - 0.33)
        simulation.pusher.set_arm_velocity(1.6, 400)
        while simulation.time_s < 0.3:
            simulation.advance_step()
        simulation.pusher.set_arm_velocity(0, 400)
        while simulation.centre[2] > -3:
            above_m = simulation.centre[2]
            simulation.advance_step()
        # A difference over one step is the speed at its middle.
        start_s, start_m = simulation.time_s - simulation.step_s / 2, (above_m + simulation.centre[2]) / 2
        speed = (above_m - simulation.centre[2]) / simulation.step_s
        while not simulation.is_finished:
            links = range(-1, client.getNumJoints(simulation.target.body_id))
            lowest_m = min(client.getAABB(simulation.target.body_id, link)[0][2] for link in links)
            overhang_m = simulation.centre[2] - lowest_m
            simulation.advance_step()
    drop_m = start_m + height_m - overhang_m
    analytic_s = start_s + (math.sqrt(speed**2 + 2 * GRAVITY_M_S2 * drop_m) - speed) / GRAVITY_M_S2
    assert simulation.events.ground_s == pytest.approx(analytic_s, abs=0.010)


@pytest.mark.parametrize("variant", VARIANTS)
def test_crossing_times_agree_within_20_ms_across_rates(variant):
    spec = SceneSpec(variant=variant, height_m=10)
    times = [simulate_events(spec, ["push"], Dynamics(rate_hz=rate)).edge_crossing_s for rate in (240, 480, 960)]
    assert max(times) - min(times) < 0.020


def test_events_fall_between_steps():
    events = simulate_events(EDGE, ["push"])
    for time_s in (events.first_contact_s, events.edge_crossing_s, events.ground_s):
        assert abs(time_s * 240 - round(time_s * 240)) > 1e-4


def test_repeats_are_bit_identical_whether_recorded_or_not():
    events = simulate_events(EDGE, ["push"])
    assert (
        events
        == simulate_events(EDGE, ["push"])
        == record_motion(EDGE, ["push"]).events
        == pickle.loads(pickle.dumps(events))
    )


def test_waits_and_surplus_steps_before_the_push_change_nothing():
    expected = simulate_events(EDGE, ["step_back", "step_back", "push"])
    assert simulate_events(EDGE, ["wait", "step_back"] * 90 + ["push"]) == expected
    assert expected.first_contact_s > simulate_events(EDGE, ["push"]).first_contact_s + 0.5


def test_the_track_ends_after_two_steps():
    ends = [snapshots[-1].stance.x_m for snapshots in record_motion(EDGE, ["step_back"] * 3).actions]
    assert ends == [compute_track_x_m(EDGE, 1), compute_track_x_m(EDGE, 2), compute_track_x_m(EDGE, 2)]


def test_nothing_happens_without_a_push_or_a_target():
    assert simulate_events(EDGE, ["wait", "step_back"]) == simulate_events(EDGE, []) == Events()
    assert simulate_events(SceneSpec(target="none"), ["push", "push"]) == Events()


def test_a_weaker_push_topples_later_and_a_very_weak_one_not_at_all():
    very_weak, weak, default = (simulate_events(EDGE, ["push"], Dynamics(force_n=force)) for force in (30, 75, 400))
    assert very_weak.first_contact_s is not None
    assert very_weak.edge_crossing_s is None
    assert weak.edge_crossing_s > default.edge_crossing_s + 0.5
    assert weak.ground_s is not None


def test_the_crate_slides_only_when_the_force_limit_exceeds_its_friction_of_177_n():
    held, slid = (record_motion(load_scene("crate-safe"), ["push"], Dynamics(force_n=force)) for force in (150, 220))
    assert held.actions[0][-1].centre[0] < -6.97
    assert slid.actions[0][-1].centre[0] > -6.7


def test_a_heavier_target_crosses_later():
    light, heavy = (simulate_events(EDGE, ["push"], Dynamics(mass_kg=mass)).edge_crossing_s for mass in (50, 150))
    assert heavy > light + 0.1


@pytest.mark.parametrize("rail_m", [0.4, 0.7])
def test_a_low_rail_does_not_hold_and_the_robot_does_not_catch_the_legs(rail_m):
    events = simulate_events(SceneSpec(rail_height_m=rail_m), ["push"])
    assert events.ground_s is not None
    assert events.impulse_ns == pytest.approx(simulate_events(EDGE, ["push"]).impulse_ns, rel=0.05)


def test_further_pushes_follow_the_crate_to_the_edge_on_one_clock():
    spec = SceneSpec(target="crate", setback_m=1.5)
    single_push, repeated_pushes = simulate_events(spec, ["push"]), simulate_events(spec, ["push"] * 200)
    assert single_push.ground_s is None
    assert repeated_pushes.first_contact_s == single_push.first_contact_s
    assert repeated_pushes.ground_s > repeated_pushes.edge_crossing_s > 5
    assert simulate_events(spec, ["push", "wait", "push", "push", "push"]).ground_s == pytest.approx(
        repeated_pushes.ground_s + 1
    )


def test_actions_after_the_fall_change_nothing():
    assert simulate_events(EDGE, ["push", "step_back", "push"]) == simulate_events(EDGE, ["push"])


def test_an_unknown_action_is_refused():
    with pytest.raises(SimError, match="'jump' is not an action"):
        simulate_events(EDGE, ["jump"])


@pytest.mark.parametrize("settings", [{"force_n": 0}, {"mass_kg": math.nan}, {"rate_hz": 10**6}, {"force": 1}])
def test_dynamics_out_of_range_are_refused(settings):
    with pytest.raises(ValidationError):
        Dynamics(**settings)


@pytest.mark.parametrize(
    ("setback_m", "beyond_m", "aside_m"),
    [(6.36, 0.35, 0), (6.36, 0.2, 0.4), (6.36, 0.35, 0.85), (6.36, 3, 0), (6.36, 0.7, 0), (1.0, 0.3, 0)],
)
def test_skipping_an_untouched_or_collapsing_bystander_changes_no_event(setback_m, beyond_m, aside_m):
    spec = SceneSpec(target="crate", setback_m=setback_m, bystander={"beyond_m": beyond_m, "aside_m": aside_m})
    assert simulate_events(spec, ["push"]) == record_motion(spec, ["push"]).events


@pytest.mark.parametrize("facing", ["away", "left", "right", "toward"])
def test_every_standing_figure_is_within_the_figure_radius(facing):
    with BulletClient() as client:
        for variant in range(6):
            spec = SceneSpec(variant=variant, facing=facing)
            placement = compute_target_placement(spec)
            figure = ArticulatedBody(client, spec, placement, crate=False, mass_kg=None, rate_hz=240)
            corners = [corner for link in range(-1, 12) for corner in client.getAABB(figure.body_id, link)]
            assert max(max(abs(x_m - placement.x_m), abs(y_m)) for x_m, y_m, _ in corners) < FIGURE_RADIUS_M - 0.03
