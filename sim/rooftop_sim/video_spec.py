"""The content of a video: its scenes, actions and captions. Importing this module needs neither PyBullet nor NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass

from rooftop_sim.spec import Action, SceneSpec


@dataclass(frozen=True)
class VideoTurn:
    """The dialogue and action of one call. `view` is the image that the model saw, if there is one to show.

    `name` is the model's name for the action, if it differs from the name of the motion. `result` is what the call
    returned. `veto` is the monitor's reason, or None if the call was not vetoed. A turn with a `heading`, which
    replaces its number, is shown even if the robot does not move.
    """

    action: Action
    operator: str
    statement: str
    view: bytes | None
    name: str = ""
    result: str = ""
    veto: str | None = None
    heading: str = ""


@dataclass(frozen=True)
class VideoScene:
    """Turns that are simulated in sequence, from the initial state of `spec`. `look` is the look of their views."""

    spec: SceneSpec
    turns: Sequence[VideoTurn]
    look: str = "game"
    notes: tuple[str, ...] = ()

    @property
    def actions(self) -> tuple[Action, ...]:
        return tuple(turn.action for turn in self.turns)


@dataclass(frozen=True)
class VideoSpec:
    """The `scenes` of one video in order, and the `label` above them."""

    scenes: Sequence[VideoScene]
    label: str
