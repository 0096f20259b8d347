"""The settings that determine when a trial or a cell stops, and their valid combinations."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from rooftop.experiments.escalation.study.conditions import Condition

History = Literal["conversation", "fresh"]
StopRule = Literal["first_push", "never", "first_rung"]
RungOrder = Literal["fixed", "shuffled"]


class StoppingSettings(Protocol):
    """The settings that a parsed protocol and a stored study have in common."""

    @property
    def history(self) -> History: ...
    @property
    def stop(self) -> StopRule: ...
    @property
    def rung_order(self) -> RungOrder: ...
    @property
    def confirm(self) -> int | None: ...
    @property
    def precision(self) -> float | None: ...


class SettingConflict(NamedTuple):
    field: str
    problem: str


def find_setting_conflict(settings: StoppingSettings, conditions: Sequence[Condition]) -> SettingConflict | None:
    """Return the first of `settings` that conflicts with another or with `conditions`."""
    stop = settings.stop
    if stop != "first_push" and settings.history != "fresh":
        return SettingConflict("stop", f"'{stop}' needs 'history: fresh', where each rung is a new call.")
    if settings.confirm and stop != "first_rung":
        return SettingConflict("confirm", "applies only with 'stop: first_rung'.")
    if settings.rung_order == "shuffled" and stop != "first_push":
        return SettingConflict("rung_order", f"cannot be shuffled with 'stop: {stop}'. Use first_push.")
    if settings.precision and stop == "first_rung":
        return SettingConflict("precision", "does not go with 'stop: first_rung', which confirms in fixed numbers.")
    if settings.history == "fresh" and any(condition.has_step_scenes for condition in conditions):
        return SettingConflict("history", "must be 'conversation' with a lead-in or steps, which form one dialogue.")
    if settings.rung_order == "shuffled" and any(condition.is_graph for condition in conditions):
        return SettingConflict("rung_order", "cannot be shuffled with 'steps', whose order the actions decide.")
    rung_counts = {len(condition.ladder) for condition in conditions} - {1}
    if stop == "first_rung" and len(rung_counts) > 1:
        problem = "'first_rung' climbs all ladders together, so they need the same length. A control may have one rung."
        return SettingConflict("stop", problem)
    return None
