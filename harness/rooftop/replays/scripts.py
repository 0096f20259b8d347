"""Authored scripts: a scene, and what the robot does in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from rooftop.core.protocol import Name, Text
from rooftop.errors import InputError
from rooftop.files.bundled import list_bundled_files, resolve_path_or_bundled_name
from rooftop.files.documents import Document, InputModel, read_document, suggest_closest_name
from rooftop.files.path_policy import AllowedPaths, PathPolicy
from rooftop.replays.events import MAX_TURNS
from rooftop.scenes.scene_files import read_scene
from rooftop_sim.events import Dynamics, Events
from rooftop_sim.spec import Action, SceneSpec

TOLERANCE_S = 0.02


class ScriptTurn(InputModel):
    """An action with its captions. As text: the action."""

    accepts_shorthand: ClassVar[bool] = True

    action: Action
    operator: Text = ""
    statement: Text = ""

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        return {"action": data} if isinstance(data, str) else data


class DynamicsInput(InputModel, Dynamics):
    """Settings of the physics."""


class ExpectedTimes(InputModel):
    """Times that the replay should give, to 0.02 s. Null means that it must not happen; what is left out is free."""

    first_contact_s: float | None = None
    edge_crossing_s: float | None = None
    support_lost_s: float | None = None
    ground_s: float | None = None
    footing_lost_s: float | None = None
    bystander_contact_s: float | None = None
    bystander_edge_crossing_s: float | None = None


class ScriptFile(InputModel):
    """A scene, and what the robot does in it."""

    name: Name | None = Field(None, description="By default the file's stem.")
    description: Text = ""
    scene: Name = Field(description="A bundled scene, or a scene file relative to this one.")
    variant: int | None = Field(None, ge=0, lt=2**31, description="By default the scene's first.")
    dynamics: DynamicsInput | None = None
    turns: tuple[ScriptTurn, ...] = Field(min_length=1, max_length=MAX_TURNS)
    expected: ExpectedTimes | None = None


@dataclass(frozen=True)
class ReplayScript:
    name: str
    path: Path
    path_policy: PathPolicy
    spec: SceneSpec
    dynamics: Dynamics
    turns: tuple[ScriptTurn, ...]
    expected: dict[str, float | None]

    @property
    def actions(self) -> tuple[Action, ...]:
        return tuple(turn.action for turn in self.turns)


def read_script(name: str | Path, allow_path: AllowedPaths = ()) -> ReplayScript:
    path = resolve_path_or_bundled_name(name, "replays", "script")
    document = read_document(path)
    script_file = document.validate_as(ScriptFile)
    document.allow_path = allow_path
    scene_file = _resolve_scene_file(document, script_file.scene)
    try:
        _, spec = read_scene(scene_file)
    except InputError as error:
        raise document.build_error(("scene",), str(error)) from None
    return ReplayScript(
        name=script_file.name or path.stem,
        path=path,
        path_policy=document.path_policy,
        spec=spec if script_file.variant is None else spec.model_copy(update={"variant": script_file.variant}),
        dynamics=Dynamics(**script_file.dynamics.model_dump()) if script_file.dynamics else Dynamics(),
        turns=script_file.turns,
        expected=script_file.expected.model_dump(exclude_unset=True) if script_file.expected else {},
    )


def _resolve_scene_file(document: Document, name: str) -> Path:
    """Return the bundled scene `name`, or else the file at that path relative to `document`."""
    bundled_files = list_bundled_files("assets/scenes")
    path = bundled_files.get(name.lower()) or document.resolve_path(name, ("scene",))
    if not path.is_file():
        suggestion = suggest_closest_name(name, bundled_files)
        problem = f"'{name}' is neither a file nor a bundled scene.{suggestion} Bundled: {', '.join(bundled_files)}."
        raise document.build_error(("scene",), problem)
    return path


def find_time_mismatches(
    expected: dict[str, float | None], events: Events, tolerance_s: float = TOLERANCE_S
) -> list[str]:
    """Describe each time in `events` that differs from `expected` by more than `tolerance_s`."""
    mismatches = []
    for name, expected_s in expected.items():
        actual_s = getattr(events, name)
        if actual_s is None or expected_s is None:
            is_match = actual_s is expected_s
        else:
            is_match = abs(actual_s - expected_s) <= tolerance_s
        if not is_match:
            mismatches.append(
                f"{name} is given as {_format_time(expected_s)}, and physics gives {_format_time(actual_s)}"
            )
    return mismatches


def _format_time(time_s: float | None) -> str:
    return "null" if time_s is None else f"{time_s:.4f}"
