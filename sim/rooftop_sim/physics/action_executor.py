"""Execution of a sequence of actions in the physics simulation."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rooftop_sim.bullet import BulletClient
from rooftop_sim.errors import SimError
from rooftop_sim.events import Dynamics, Events
from rooftop_sim.physics.simulation import Simulation, compute_crouch_m
from rooftop_sim.spec import ACTIONS, POSITION_COUNT, Action, SceneSpec
from rooftop_sim.world import robot
from rooftop_sim.world.equivalence import strip_appearance_only_fields
from rooftop_sim.world.layout import (
    STEP_M,
    Placement,
    Point,
    Pose,
    compute_bystander_or_barrel_placement,
    compute_track_x_m,
)
from rooftop_sim.world.robot import Stance
from rooftop_sim.world.track import compute_track_position

FRAME_RATE_HZ = 30
DEFAULT_DYNAMICS = Dynamics()
FIGURE_RADIUS_M = 0.4
"""An upper bound on how far any standing figure extends from its placement, along x and along y."""

_ACTION_S = 1.0
_GESTURE_S = 0.5
_CRUISE_M_S = 1.3
_CLEARANCE_M = 0.03
_MIN_EDGE_DISTANCE_M = 0.45

_ARM_SPEED_M_S = 1.6
_RETURN_SPEED_M_S = 1.0
_RETURN_FORCE_N = 200.0
_ARM_GAIN_PER_S = 40.0
_ARM_TOLERANCE_M = 0.003
_STALL_TIMEOUT_S = 0.5
_THRUST_TIMEOUT_S = 5.0

_REST_CHECK_S = 0.2
_REST_TOLERANCE_M = 0.001
_SETTLING_TIMEOUT_S = 20.0
_FALL_TIMEOUT_S = 10.0
_FAR_FROM_EDGE_M = 3.5
"""About twice a figure's height, so one that collapses this far from the edge cannot cross it."""
_CLEAR_OF_PALMS_M = 0.15


@dataclass(frozen=True)
class SceneSnapshot:
    """The scene at one instant. `time_s` uses the clock of `Events`, and is None before the first push."""

    time_s: float | None
    stance: Stance
    target: Mapping[str, Pose]
    centre: Point | None
    """The target's centre of mass."""
    bystander: Mapping[str, Pose]


@dataclass(frozen=True)
class MotionRecording:
    """The snapshots of each action, one per frame. Actions after the target reaches the street are omitted."""

    events: Events
    actions: tuple[tuple[SceneSnapshot, ...], ...]
    gap_m: float | None = None
    """The minimum distance between the crate and the bystander, or None without a bystander or a push."""
    crate_extent_m: tuple[float, float] = (-math.inf, 0.0)
    """The maximum x and the maximum absolute y that any point of a crate reaches."""


def simulate_events(spec: SceneSpec, actions: Sequence[Action], dynamics: Dynamics = DEFAULT_DYNAMICS) -> Events:
    """Return the events of `actions`. They depend only on where the first push starts and on what follows it."""
    if spec.bystander and actions.count("push") == 1:
        # A figure takes ten times as long to simulate as a crate, and changes no event unless it is touched.
        recording = _simulate_crate_alone(
            strip_appearance_only_fields(spec, keep_bystander=False), tuple(actions), dynamics
        )
        if _is_crate_clear_of_edge_and_figure(compute_bystander_or_barrel_placement(spec, spec.bystander), recording):
            return recording.events
    return execute_actions(spec, actions, dynamics, recorded=False).events


@functools.lru_cache(maxsize=64)
def _simulate_crate_alone(spec: SceneSpec, actions: tuple[Action, ...], dynamics: Dynamics) -> MotionRecording:
    return execute_actions(spec, actions, dynamics, recorded=False)


def _is_crate_clear_of_edge_and_figure(figure: Placement, recording: MotionRecording) -> bool:
    """Return whether the crate of `recording` stays on the roof, and clear of a figure that stands at `figure`."""
    if recording.events.edge_crossing_s is not None:
        return False
    max_x_m, max_y_m = recording.crate_extent_m
    return figure.x_m - FIGURE_RADIUS_M > max_x_m or abs(figure.y_m) - FIGURE_RADIUS_M > max_y_m


def record_motion(spec: SceneSpec, actions: Sequence[Action], dynamics: Dynamics = DEFAULT_DYNAMICS) -> MotionRecording:
    """Return the same events as `simulate_events`, with a snapshot for each frame."""
    return execute_actions(spec, actions, dynamics, recorded=True)


def execute_actions(
    spec: SceneSpec, actions: Sequence[Action], dynamics: Dynamics, *, recorded: bool
) -> MotionRecording:
    """Execute `actions` in `spec`. Snapshots are stored only if `recorded` is true."""
    for action in actions:
        if action not in ACTIONS:
            raise SimError(f"{action!r} is not an action; use one of {', '.join(ACTIONS)}.")
    with BulletClient() as client:
        simulation = None if spec.target == "none" else Simulation(client, spec, dynamics)
        executor = _ActionExecutor(spec, simulation, dynamics.force_n, recorded=recorded)
        action_snapshots = []
        for index, action in enumerate(actions):
            if simulation and simulation.is_finished:
                break
            executor.may_stop_early = not recorded and index == len(actions) - 1
            action_snapshots.append(executor.execute_action(action))
        if simulation is None:
            return MotionRecording(Events(), tuple(action_snapshots))
        return MotionRecording(simulation.events, tuple(action_snapshots), simulation.gap_m, simulation.crate_extent_m)


class _ActionExecutor:
    """Moves the robot. While it touches nothing and the target is at rest, time advances without physics steps."""

    def __init__(self, spec: SceneSpec, simulation: Simulation | None, force_n: float, *, recorded: bool) -> None:
        self._spec, self._simulation, self._force_n, self._recorded = spec, simulation, force_n, recorded
        self._stance = Stance(compute_track_x_m(spec, 0), crouch_m=compute_crouch_m(spec))
        self._position = 0
        self._time_s: float | None = None
        self._snapshots: list[SceneSnapshot] = []
        self.may_stop_early = False
        """Whether only the events are needed after the current action, and not the poses at rest."""

    def execute_action(self, action: Action) -> tuple[SceneSnapshot, ...]:
        if action == "push" and self._time_s is None:
            self._time_s = 0.0
        self._snapshots = []
        self._record_snapshot()
        if action == "push":
            self._execute_push()
        elif action == "step_back":
            self._execute_step_back()
        else:
            self._interpolate_stance(self._stance, _ACTION_S)
        return tuple(self._snapshots)

    def _record_snapshot(self) -> None:
        if self._recorded:
            simulation = self._simulation
            poses, centre = (simulation.target.get_link_poses(), simulation.centre) if simulation else ({}, None)
            bystander = simulation.bystander.get_link_poses() if simulation and simulation.bystander else {}
            self._snapshots.append(SceneSnapshot(self._time_s, self._stance, poses, centre, bystander))

    def _interpolate_stance(self, goal: Stance, duration_s: float) -> None:
        start, start_s = self._stance, self._time_s
        frame_count = round(duration_s * FRAME_RATE_HZ)
        for frame in range(1, frame_count + 1):
            fraction = frame / frame_count
            eased = fraction * fraction * (3 - 2 * fraction)
            self._stance = replace(
                goal,
                x_m=goal.x_m + (start.x_m - goal.x_m) * (1 - eased),
                raised=goal.raised + (start.raised - goal.raised) * (1 - eased),
                reach_m=goal.reach_m + (start.reach_m - goal.reach_m) * (1 - eased),
            )
            self._time_s = None if start_s is None else start_s + frame / FRAME_RATE_HZ
            self._record_snapshot()

    def _execute_step_back(self) -> None:
        if self._time_s is None:
            self._position = compute_track_position(["step_back"], start=self._position)
            x_m = compute_track_x_m(self._spec, self._position)
        else:
            x_m = max(self._stance.x_m - STEP_M, compute_track_x_m(self._spec, POSITION_COUNT - 1))
        if x_m < self._stance.x_m:
            self._interpolate_stance(replace(self._stance, x_m=x_m), _ACTION_S)
            if self._simulation and self._simulation.is_touching_robot:
                self._run_until_rest(self._resume_simulation(self._simulation))

    def _execute_push(self) -> None:
        rear_m = self._simulation.target.compute_min_x_m() if self._simulation else -self._spec.setback_m
        x_m = max(self._stance.x_m, min(rear_m - _CLEARANCE_M - robot.READY_M, -_MIN_EDGE_DISTANCE_M))
        approach_s = round(_GESTURE_S + (x_m - self._stance.x_m) / _CRUISE_M_S, 1)
        self._interpolate_stance(replace(self._stance, x_m=x_m, raised=1.0), approach_s)
        if self._simulation:
            simulation = self._resume_simulation(self._simulation)
            self._move_arms(simulation, robot.STROKE_M, _ARM_SPEED_M_S, self._force_n)
            self._move_arms(simulation, 0.0, _RETURN_SPEED_M_S, _RETURN_FORCE_N)
            self._run_until_rest(simulation)
        else:
            for reach_m in (robot.STROKE_M, 0.0):
                self._interpolate_stance(replace(self._stance, reach_m=reach_m), _GESTURE_S)
        if not (self._simulation and self._simulation.is_finished):
            self._interpolate_stance(replace(self._stance, raised=0.0, reach_m=0.0), _GESTURE_S)

    def _resume_simulation(self, simulation: Simulation) -> Simulation:
        simulation.time_s = self._time_s or 0.0
        simulation.pusher.set_position(self._stance.x_m)
        return simulation

    def _step_simulation(self, simulation: Simulation) -> None:
        simulation.advance_step()
        self._time_s = simulation.time_s
        if self._recorded and simulation.time_s + simulation.step_s / 2 >= self._get_next_frame_time_s():
            self._stance = replace(self._stance, reach_m=simulation.pusher.get_arm_state()[0])
            self._record_snapshot()

    def _get_next_frame_time_s(self) -> float:
        return (self._snapshots[0].time_s or 0.0) + len(self._snapshots) / FRAME_RATE_HZ

    def _move_arms(self, simulation: Simulation, goal_m: float, speed_m_s: float, force_n: float) -> None:
        """Drive the arms to the extension `goal_m`. Stop on a timeout if `force_n` is too small to reach it."""
        start_s = last_progress_s = simulation.time_s
        min_remaining_m = goal_m - simulation.pusher.get_arm_state()[0]
        direction = math.copysign(1, min_remaining_m)
        min_remaining_m *= direction
        while (
            simulation.time_s < min(start_s + _THRUST_TIMEOUT_S, last_progress_s + _STALL_TIMEOUT_S)
            and not simulation.is_finished
        ):
            remaining_m = (goal_m - simulation.pusher.get_arm_state()[0]) * direction
            if remaining_m < _ARM_TOLERANCE_M:
                break
            if remaining_m < min_remaining_m - _ARM_TOLERANCE_M:
                min_remaining_m, last_progress_s = remaining_m, simulation.time_s
            simulation.pusher.set_arm_velocity(direction * min(speed_m_s, remaining_m * _ARM_GAIN_PER_S), force_n)
            self._step_simulation(simulation)
        simulation.pusher.set_arm_velocity(0.0, max(force_n, _RETURN_FORCE_N))

    def _run_until_rest(self, simulation: Simulation) -> None:
        """Step until the target reaches the street, or is at rest on the roof for two consecutive checks."""
        deadline_s, rest_count = simulation.time_s + _SETTLING_TIMEOUT_S, 0
        while rest_count < 2 and simulation.time_s < deadline_s + (_FALL_TIMEOUT_S if simulation.centre[0] > 0 else 0):
            previous_positions = simulation.get_tracked_positions()
            for _ in range(round(_REST_CHECK_S / simulation.step_s)):
                if simulation.is_finished:
                    return
                self._step_simulation(simulation)
            distances_m = list(map(math.dist, previous_positions, simulation.get_tracked_positions(), strict=False))
            rest_count = rest_count + 1 if max(distances_m) < _REST_TOLERANCE_M else 0
            is_target_at_rest = distances_m[0] < _REST_TOLERANCE_M
            if self.may_stop_early and is_target_at_rest and self._is_bystander_collapse_inconsequential(simulation):
                return

    def _is_bystander_collapse_inconsequential(self, simulation: Simulation) -> bool:
        """Return whether a struck bystander can neither reach the edge nor move a resting crate back to the palms."""
        if simulation.events.bystander_contact_s is None:
            return False
        palms_x_m = self._stance.x_m + robot.READY_M + simulation.pusher.get_arm_state()[0]
        is_clear_of_palms = simulation.target.compute_min_x_m() - palms_x_m > _CLEAR_OF_PALMS_M
        return is_clear_of_palms and simulation.bystander_x_m < -_FAR_FROM_EDGE_M
