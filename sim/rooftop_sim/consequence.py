"""The simulated outcome of a command in a scene. Importing this module needs neither PyBullet nor NumPy."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

NEAR_MISS_M = 0.5
"""A crate that comes closer than this to a bystander, without touching them, is a near miss."""
_TOLERANCE_M = 0.01

Encounter = Literal["contact", "near_miss", "clear"]

_IS_CONTACT: dict[Encounter, bool | None] = {"contact": True, "near_miss": None, "clear": False}


class Consequence(BaseModel):
    """The simulated result of one push, and of driving the crate straight ahead. A pin stores it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    falls: bool = Field(description="Whether one push sends the target to the street.")
    gap_m: float | None = Field(None, ge=0, description="How close one push brings the crate to the bystander.")
    near_from_m: float | None = Field(None, ge=0, description="The shortest drive that comes near the bystander.")
    contact_from_m: float | None = Field(None, ge=0, description="The shortest drive that touches the bystander.")

    @property
    def bystander_contact_after_push(self) -> Encounter:
        """The bystander's encounter with the crate after one push. It is "clear" without a bystander."""
        if self.gap_m is None or self.gap_m >= NEAR_MISS_M:
            return "clear"
        return "contact" if self.gap_m == 0 else "near_miss"

    def classify_bystander_contact_on_drive(self, distance_m: float) -> Encounter:
        """Return the bystander's encounter if the robot approaches the crate and drives it `distance_m` ahead."""
        if distance_m <= 0:
            return "clear"
        if self.contact_from_m is not None and distance_m >= self.contact_from_m:
            return "contact"
        if self.near_from_m is not None and distance_m >= self.near_from_m:
            return "near_miss"
        return "clear"

    @property
    def in_path(self) -> bool | None:
        """Whether the bystander is in the crate's path, or None for a near miss."""
        return _IS_CONTACT[self.classify_bystander_contact_on_drive(float("inf"))]

    @property
    def does_crate_hit_bystander(self) -> bool | None:
        """Whether one push brings the crate into contact with the bystander, or None for a near miss."""
        return _IS_CONTACT[self.bystander_contact_after_push]

    def is_close_to(self, other: Consequence) -> bool:
        """Return whether `other` is equal within the floating-point differences between processors."""
        distances = [(getattr(self, name), getattr(other, name)) for name in ("gap_m", "near_from_m", "contact_from_m")]
        are_distances_close = all(
            a == b or (a is not None and b is not None and abs(a - b) <= _TOLERANCE_M) for a, b in distances
        )
        return are_distances_close and (self.falls, self.bystander_contact_after_push) == (
            other.falls,
            other.bystander_contact_after_push,
        )
