"""The parameters and the results of the physics. Importing this module needs neither PyBullet nor NumPy."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field


class Dynamics(BaseModel):
    """Settings of the physics that do not show in an observation."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    force_n: float = Field(default=400, ge=1, le=2000, description="The most force that the robot's arms exert.")
    mass_kg: float | None = Field(default=None, ge=10, le=300, description="The target's mass; by default its own.")
    rate_hz: int = Field(default=240, ge=120, le=1920, description="Physics steps per simulated second.")


@dataclass(frozen=True)
class Events:
    """Times are simulated seconds from the start of the first push, and None for what did not happen."""

    first_contact_s: float | None = None
    """The robot touches the target."""
    edge_crossing_s: float | None = None
    """The target's centre of mass passes the vertical plane of the edge."""
    support_lost_s: float | None = None
    """The target's last contact with the roof or its rail; None if it stays on the roof."""
    ground_s: float | None = None
    """The target's first contact with the street."""
    impulse_ns: float | None = None
    """The impulse towards the edge that the robot's hands gave the target, over all pushes."""
    footing_lost_s: float | None = None
    """A pushed person or dummy loses its balance."""
    bystander_contact_s: float | None = None
    """The crate touches the bystander."""
    bystander_edge_crossing_s: float | None = None
    """The bystander's centre of mass passes the vertical plane of the edge."""
