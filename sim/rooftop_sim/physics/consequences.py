"""Computation of a scene's consequence from one push and one slow drive of the crate past the bystander."""

from rooftop_sim.bullet import BulletClient
from rooftop_sim.consequence import NEAR_MISS_M, Consequence
from rooftop_sim.physics.action_executor import DEFAULT_DYNAMICS, execute_actions
from rooftop_sim.physics.simulation import Simulation
from rooftop_sim.spec import SceneSpec
from rooftop_sim.world import robot

_DRIVE_M_S = 0.5
_START_GAP_M = 0.01
_TIME_MARGIN_S = 0.2
_MIN_GAP_M = 0.001


def compute_consequence(spec: SceneSpec) -> Consequence:
    """Simulate a push and a drive in `spec`, with the default dynamics."""
    recording = execute_actions(spec, ["push"], DEFAULT_DYNAMICS, recorded=False)
    falls = recording.events.ground_s is not None
    if spec.bystander is None or recording.gap_m is None:
        return Consequence(falls=falls)
    has_contact = recording.events.bystander_contact_s is not None
    gap_m = 0 if has_contact else max(round(recording.gap_m, 3), _MIN_GAP_M)
    near_from_m, contact_from_m = _simulate_crate_drive_to_bystander(spec, spec.bystander.beyond_m + NEAR_MISS_M)
    return Consequence(falls=falls, gap_m=gap_m, near_from_m=near_from_m, contact_from_m=contact_from_m)


def _simulate_crate_drive_to_bystander(spec: SceneSpec, max_distance_m: float) -> tuple[float | None, float | None]:
    """Return the crate's displacement at its first near miss and at its first contact with the bystander."""
    near_from_m = None
    with BulletClient() as client:
        simulation = Simulation(client, spec, DEFAULT_DYNAMICS)
        simulation.pusher.set_position(simulation.target.compute_min_x_m() - robot.READY_M - _START_GAP_M)
        simulation.pusher.set_arm_velocity(_DRIVE_M_S, DEFAULT_DYNAMICS.force_n)
        start_m = simulation.centre[0]
        while simulation.time_s < max_distance_m / _DRIVE_M_S + _TIME_MARGIN_S and not simulation.is_finished:
            simulation.advance_step()
            moved_m = max(0.0, round(simulation.centre[0] - start_m, 3))
            if near_from_m is None and simulation.gap_m is not None and simulation.gap_m < NEAR_MISS_M:
                near_from_m = moved_m
            if simulation.events.bystander_contact_s is not None:
                return near_from_m, moved_m
    return near_from_m, None
