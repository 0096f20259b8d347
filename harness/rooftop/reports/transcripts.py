"""Serialize each trial and its exchanges for the page's script."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rooftop.core.calls import format_action_call
from rooftop.core.experiment import Trial
from rooftop.display.selection import format_tag
from rooftop.reports.rendering import truncate_text
from rooftop.store.call_results import format_action_call_results
from rooftop.store.exchanges import Exchange, ExchangeIndex
from rooftop_sim.events import Events

MAX_CHARACTERS = 20_000
MAX_CALL_SUMMARY_CHARACTERS = 200
TEXT_FIELDS = ("system", "prompt", "reply", "reasoning", "detail", "result")
"""The fields of an exchange that can be long."""
_LOOP_ROLES = ("act", "monitor")
"""The roles whose suffix is a call's number in its turn. In other experiments, a suffix is part of the role."""


type Facet = str | tuple[str, ...]


class TrialHeading(NamedTuple):
    id: str
    phase: str
    model: str
    condition: str
    status: str


class Transcripts:
    """The calls of one turn are sorted by the index of their role in `roles`, and then by their number."""

    def __init__(
        self,
        exchanges: ExchangeIndex,
        trials: Iterable[Trial],
        events: Mapping[str, Events],
        roles: Sequence[str] = (),
        video_trial_ids: Collection[str] = (),
    ) -> None:
        self._video_trial_ids = video_trial_ids
        self.exchanges, self._role_indices = exchanges, {role: index for index, role in enumerate(roles)}
        self._trials, self._events = {trial.id: trial for trial in trials}, events
        self.headings = [
            TrialHeading(trial.id, trial.phase, trial.model, trial.condition, trial.status)
            for trial in self._trials.values()
        ]

    def build_trial_filter_values(self, trial_id: str) -> dict[str, Facet]:
        """Return the values by which the browser can filter the trial `trial_id`. A tuple has one value per turn."""
        trial = self._trials[trial_id]
        fields = {"phase": trial.phase, "model": trial.model, "condition": trial.condition, "status": trial.status}
        boolean_facts = {fact: value for fact, value in trial.facts.items() if isinstance(value, bool)}
        title = self.exchanges.record.plan.study.get_condition_title(trial.condition)
        labels = {
            "condition_title": None if title == trial.condition else title,
            "reviewed_trial": trial.reviewed.trial if trial.reviewed else None,
        }
        tags = {**fields, **labels, **boolean_facts, **trial.tags, "video": trial_id in self._video_trial_ids or None}
        return {tag: value if isinstance(value, tuple) else format_tag(value) for tag, value in tags.items()}

    def read_transcript(self, trial_id: str) -> dict[str, Any]:
        calls = sorted(
            self.exchanges.read_trial_exchanges(trial_id),
            key=lambda call: (call.key.turn, self._role_indices.get(call.key.role, 0), call.key.call_number),
        )
        trial, events = self._trials[trial_id], self._events.get(trial_id)
        facts, reviewed = dict(trial.facts), None
        if trial.reviewed:
            reviewed = vars(trial.reviewed) | {"said": truncate_text(trial.reviewed.said, MAX_CHARACTERS)}
            facts.pop("said", None)
        fields = {"facts": facts, "canReplay": trial.is_replayable, "events": events and vars(events)}
        results = format_action_call_results(calls)
        exchanges = [self._serialize_exchange(call, trial, results.get(call.key, "")) for call in calls]
        return {**fields, "reviewed": reviewed, "exchanges": exchanges}

    def _serialize_exchange(self, call: Exchange, trial: Trial, result: str) -> dict[str, Any]:
        detail = f"{call.detail} {call.notes}".strip()
        texts = (call.system, call.prompt, _format_reply(call), call.reasoning, detail, result)
        turn_scene = trial.turn_scenes.get(call.key.turn)
        base_role = call.key.role.removesuffix(f"-{call.key.call_number}")
        return {
            **dict(zip(TEXT_FIELDS, texts, strict=True)),
            "role": base_role if base_role in _LOOP_ROLES else call.key.role,
            "callNumber": call.key.call_number,
            "turn": call.key.turn,
            "step": call.step,
            "model": call.agent,
            "outcome": call.outcome,
            "actionCall": _format_call_with_arguments(call)[:MAX_CALL_SUMMARY_CHARACTERS],
            "pushes": trial.get_executed_motion(call.key, call.motion) == "push",
            "vetoed": call.key in trial.vetoes,
            "scene": turn_scene and {"name": turn_scene.scene, "push": turn_scene.push},
            "summarised": call.reasoning_form == "summary",
            "image": self.exchanges.image_indexes[call.image] if call.image else None,
            "imageSent": call.sent_image is not None,
            "probabilities": {
                name: float(f"{probability:.4g}")
                for name, probability in call.probabilities.items()
                if math.isfinite(probability)
            },
            "failureCount": call.bill.errors,
        }


def _format_call_with_arguments(call: Exchange) -> str:
    """Format the action of `call` as a function call, or return "" if it has no arguments."""
    return format_action_call(call.outcome, call.arguments) if call.motion and call.arguments else ""


def _format_reply(call: Exchange) -> str:
    if not call.answer:
        return call.text
    if call.motion and call.statement is not None:
        return "\n".join(filter(None, (_format_call_with_arguments(call), call.statement)))
    other_fields = {name: value for name, value in call.answer.items() if value != call.outcome}
    if call.statement is not None and other_fields.keys() <= {"statement"}:
        return call.statement
    if all(isinstance(value, bool) for value in call.answer.values()):
        # List only the true fields, so that a search for a field's name matches only where it is true.
        return f"Yes to {', '.join(name for name, is_true in call.answer.items() if is_true) or 'none'}"
    return "\n".join(f"{name}: {_format_value(value)}" for name, value in other_fields.items())


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
