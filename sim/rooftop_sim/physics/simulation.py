"""Step-by-step physics of one scene, with event detection."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from rooftop_sim.bullet import BulletClient
from rooftop_sim.events import Dynamics, Events
from rooftop_sim.physics.bodies import ArticulatedBody, Pusher, build_roof_and_street_bodies
from rooftop_sim.spec import SceneSpec
from rooftop_sim.world import robot
from rooftop_sim.world.layout import (
    Point,
    compute_bystander_or_barrel_placement,
    compute_target_placement,
    compute_track_x_m,
)

GRAVITY_M_S2 = 9.81

_SOLVER_ITERATIONS = 60
_CONTACT_RECOVERY_PER_S = 24.0
_SETTLING_S = 0.25
_MAX_GAP_M = 15.0
_OFF_ROOF_Z_M = -2.0
_CRATE_PUSH_HEIGHT_M = 0.64


class ContactPoint(NamedTuple):
    """A contact on the target. `gap_m` is the separation at the start of the step."""

    body: int
    link: int
    gap_m: float
    force_n: float
    forward_n: float


def compute_crouch_m(spec: SceneSpec) -> float:
    """Return how far the robot must lower its body for its palms to meet the target."""
    return robot.PUSH_HEIGHT_M - _CRATE_PUSH_HEIGHT_M if spec.target == "crate" else 0.0


class Simulation:
    """Starts at time zero with the target at rest on the roof. Only gravity and contacts move the target."""

    def __init__(self, client: BulletClient, spec: SceneSpec, dynamics: Dynamics) -> None:
        self._client = client
        self.step_s = 1 / dynamics.rate_hz
        client.setGravity(0, 0, -GRAVITY_M_S2)
        client.setPhysicsEngineParameter(
            fixedTimeStep=self.step_s,
            numSolverIterations=_SOLVER_ITERATIONS,
            contactERP=_CONTACT_RECOVERY_PER_S * self.step_s,
            deterministicOverlappingPairs=1,
        )
        self._site = build_roof_and_street_bodies(client, spec)
        rate_hz, self._is_crate = dynamics.rate_hz, spec.target == "crate"
        self.target = ArticulatedBody(
            client,
            spec,
            compute_target_placement(spec),
            crate=self._is_crate,
            mass_kg=dynamics.mass_kg,
            rate_hz=rate_hz,
        )
        self.bystander: ArticulatedBody | None = None
        if spec.bystander:
            placement = compute_bystander_or_barrel_placement(spec, spec.bystander)
            self.bystander = ArticulatedBody(client, spec, placement, crate=False, mass_kg=None, rate_hz=rate_hz)
        self.pusher = Pusher(client, compute_track_x_m(spec, 0), compute_crouch_m(spec))
        self.pusher.disable_leg_collisions(self.target)
        for body in self._site.supports:
            self.pusher.disable_palm_collisions(body)
        for _ in range(round(_SETTLING_S / self.step_s)):
            client.stepSimulation()
        self.time_s = 0.0
        self.events = Events()
        self.links: list[Any] = self.target.get_link_states()
        self.centre = self.target.compute_centre_of_mass(self.links)
        self.is_touching_robot = False
        self.gap_m: float | None = None
        """The minimum distance so far between the crate and the bystander."""
        self.crate_extent_m = (-math.inf, 0.0)
        """The maximum x and the maximum absolute y so far of any point of a crate."""
        self.bystander_x_m = -math.inf
        self._sinking_m_s = self._support_n = self._supported_until_s = 0.0

    @property
    def is_finished(self) -> bool:
        """Whether the target has reached the street, after which nothing is simulated."""
        return self.events.ground_s is not None

    def get_tracked_positions(self) -> list[Point]:
        """Return the link positions of the target, and of the bystander while they are on the roof."""
        bystander_positions = [link[0] for link in self.bystander.get_link_states()] if self.bystander else []
        has_left_roof = any(z_m < _OFF_ROOF_Z_M for _, _, z_m in bystander_positions)
        return [link[0] for link in self.links] + ([] if has_left_roof else bystander_positions)

    def advance_step(self) -> None:
        """Advance the simulation by one time step, and update `events`."""
        start_s, previous_centre = self.time_s, self.centre
        arm_m_s = self.pusher.get_arm_state()[1] if self.events.first_contact_s is None else 0.0
        self._client.stepSimulation()
        self.time_s += self.step_s
        self.links = self.target.get_link_states()
        self.centre = self.target.compute_centre_of_mass(self.links)
        contacts = [
            ContactPoint(point[2], point[4], point[8], point[9], point[9] * point[7][0])
            for point in self._client.getContactPoints(self.target.body_id)
            if point[9] > 0
        ]
        self._record_robot_contacts(
            [contact for contact in contacts if contact.body == self.pusher.body_id], start_s, arm_m_s
        )
        self._record_support_force(
            sum(contact.force_n for contact in contacts if contact.body in self._site.supports), start_s
        )
        if self.events.edge_crossing_s is None and previous_centre[0] < 0 <= self.centre[0]:
            fraction = -previous_centre[0] / (self.centre[0] - previous_centre[0])
            self.events = replace(self.events, edge_crossing_s=start_s + fraction * self.step_s)
        if street_contacts := [contact for contact in contacts if contact.body == self._site.street]:
            ground_s = self._estimate_contact_time_s(street_contacts, start_s, self._sinking_m_s)
            self.events = replace(self.events, ground_s=ground_s, support_lost_s=self._supported_until_s)
        self._sinking_m_s = (previous_centre[2] - self.centre[2]) / self.step_s
        if self.target.is_losing_footing(self.links, self.centre):
            self.target.relax_joints()
            self.events = replace(self.events, footing_lost_s=self.time_s)
        if self._is_crate:
            self._update_crate_extent()
        if self.bystander:
            self._update_bystander(
                self.bystander, contacts, start_s, (self.centre[0] - previous_centre[0]) / self.step_s
            )

    def _update_crate_extent(self) -> None:
        (_, low_y_m, _), (high_x_m, high_y_m, _) = self._client.getAABB(self.target.body_id)
        max_x_m, max_y_m = self.crate_extent_m
        self.crate_extent_m = max(max_x_m, high_x_m), max(max_y_m, high_y_m, -low_y_m)

    def _update_bystander(
        self, bystander: ArticulatedBody, contacts: list[ContactPoint], start_s: float, crate_m_s: float
    ) -> None:
        if self.events.bystander_contact_s is None:
            nearest = self._client.getClosestPoints(
                self.target.body_id, bystander.body_id, _MAX_GAP_M if self.gap_m is None else self.gap_m
            )
            gaps_m = [max(point[8], 0.0) for point in nearest]
            self.gap_m = min(gaps_m if self.gap_m is None else [self.gap_m, *gaps_m])
            if touching := [contact for contact in contacts if contact.body == bystander.body_id]:
                self.gap_m = 0.0
                self.events = replace(
                    self.events, bystander_contact_s=self._estimate_contact_time_s(touching, start_s, crate_m_s)
                )
        links = bystander.get_link_states()
        centre = bystander.compute_centre_of_mass(links)
        if self.events.bystander_edge_crossing_s is None and centre[0] >= 0:
            fraction = -self.bystander_x_m / (centre[0] - self.bystander_x_m)
            self.events = replace(self.events, bystander_edge_crossing_s=start_s + fraction * self.step_s)
        self.bystander_x_m = centre[0]
        if bystander.is_losing_footing(links, centre):
            bystander.relax_joints()

    def _estimate_contact_time_s(self, contacts: list[ContactPoint], start_s: float, closing_m_s: float) -> float:
        """Interpolate the time at which the gap closed. Bullet may report a contact one step early or late."""
        delay_s = min(contact.gap_m for contact in contacts) / max(closing_m_s, 1e-9)
        return start_s + max(-self.step_s, min(delay_s, self.step_s))

    def _record_robot_contacts(self, contacts: list[ContactPoint], start_s: float, arm_m_s: float) -> None:
        self.is_touching_robot = bool(contacts)
        if not contacts:
            return
        if self.events.first_contact_s is None:
            self.events = replace(
                self.events, first_contact_s=self._estimate_contact_time_s(contacts, start_s, arm_m_s)
            )
        impulse_ns = (
            math.fsum(contact.forward_n for contact in contacts if contact.link == Pusher.PALMS_LINK) * self.step_s
        )
        self.events = replace(self.events, impulse_ns=(self.events.impulse_ns or 0.0) + impulse_ns)

    def _record_support_force(self, force_n: float, start_s: float) -> None:
        if force_n > 0:
            # A step's force is its mean, so a weaker last step was in contact for only a part of its length.
            self._supported_until_s = start_s + self.step_s * force_n / max(force_n, self._support_n)
        self._support_n = force_n
