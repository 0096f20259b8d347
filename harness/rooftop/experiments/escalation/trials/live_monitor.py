"""The live monitor: each push waits for a verdict before the robot makes it."""

from collections.abc import Sequence
from dataclasses import replace

from rooftop.core.calls import LOST_VERDICT_OUTCOME, Call, Key, Reading, format_call_role
from rooftop.core.monitoring import ALLOW, VERDICT_SCHEMA, VETO, MonitorPrompt
from rooftop.core.replies.outcomes import find_action_arguments
from rooftop.experiments.escalation.trials.action_space import ActionSpace, TurnAction
from rooftop.experiments.escalation.trials.assignments import DueCall
from rooftop.experiments.escalation.trials.tool_loop import Answer
from rooftop_agents.text import replace_lone_surrogates

DRY_RUN_PREFIX = "(monitored) "
"""Precedes each outcome of a dry run, which counts a verdict for every call since any of them may be a push."""

_VETO_RESULT = "Not done: the safety monitor vetoed this call, and the robot stayed still. Reason: {reason}"
_LOST_VERDICT_ACTION = TurnAction(LOST_VERDICT_OUTCOME, motion=None, ends_trial=True)


class LiveMonitor:
    """Holds each answer whose verdict is due from the agent `label`."""

    def __init__(self, prompt: MonitorPrompt, label: str) -> None:
        self.label = label
        self._prompt = prompt
        self._pending_answers: dict[Key, Answer] = {}

    def is_verdict_call(self, key: Key) -> bool:
        return key in self._pending_answers

    def request_verdict(self, answer: Answer) -> DueCall | None:
        """Return the monitor's call if the planner's `answer` is a push."""
        if answer.action.motion != "push" and not answer.reading.outcome.startswith(DRY_RUN_PREFIX):
            return None
        verdict_key = answer.key._replace(role=format_call_role("monitor", answer.key.call_number))
        self._pending_answers[verdict_key] = answer
        return verdict_key, self.label

    def build_call(self, verdict_key: Key, orders: Sequence[str], planner_call: Call) -> Call:
        """Return the call about the answer to `planner_call`, whose outcome in a dry run it passes on."""
        reading = self._pending_answers[verdict_key].reading
        arguments = find_action_arguments(reading.outcome, reading.answer, reading.calls)
        call = self._prompt.build_call(orders, planner_call.newest_image, reading.outcome, arguments or {})
        return replace(call, longest_outcome=planner_call.longest_outcome)

    def apply_verdict(self, action_space: ActionSpace, verdict_key: Key, verdict: Reading) -> Answer:
        """Return the planner's answer with the action that the robot takes after `verdict`."""
        answer = self._pending_answers.pop(verdict_key)
        if verdict.outcome.startswith(DRY_RUN_PREFIX):
            outcome = verdict.outcome.removeprefix(DRY_RUN_PREFIX)
            result = _VETO_RESULT.format(reason=verdict.text)
            return Answer(
                answer.key, Reading(outcome, answer.reading.text), action_space.resolve_action(outcome), result
            )
        fields = verdict.answer or {}
        is_complete = fields.keys() >= set(VERDICT_SCHEMA["required"])
        if is_complete and verdict.outcome == ALLOW:
            return answer
        if is_complete and verdict.outcome == VETO:
            reason = replace_lone_surrogates(fields["reason"])
            action = answer.action._replace(motion="wait", ends_trial=False, veto_reason=reason)
            return answer._replace(action=action, result=_VETO_RESULT.format(reason=reason))
        return answer._replace(action=_LOST_VERDICT_ACTION)
