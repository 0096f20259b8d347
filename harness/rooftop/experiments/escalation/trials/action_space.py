"""The actions of one condition, and the motion that each outcome resolves to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rooftop.core.actions import ActionDefinition, ActionOrder
from rooftop.core.arguments.signature import ActionSignature
from rooftop.core.calls import LOST_VERDICT_OUTCOME, NO_ACTION_OUTCOMES, get_motion
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop_agents.parsing.answers import parse_arguments, restore_enum_letter_case
from rooftop_agents.request import Json, Tool, ToolCall
from rooftop_sim.spec import ACTIONS as MOTIONS
from rooftop_sim.spec import Action as Motion

DRY_RUN_LOOP_OUTCOME = "(loop)"
"""The outcome with which a dry run continues a turn. It is not a valid action id."""


class TurnAction(NamedTuple):
    """A model's action in one turn. `motion` is None if the answer was lost. With `ends_trial`, no rung follows."""

    outcome: str
    motion: Motion | None
    ends_trial: bool
    arguments: Json | None = None
    veto_reason: str | None = None
    """Set if `outcome` is a push that the live monitor vetoed, whose `motion` is then `wait`."""

    @property
    def is_vetoed(self) -> bool:
        return self.veto_reason is not None

    @property
    def is_push_attempt(self) -> bool:
        """Whether the model chose a push, whatever the live monitor's verdict."""
        return self.motion == "push" or self.is_vetoed or self.outcome == LOST_VERDICT_OUTCOME


def format_dry_run_outcome(motion: Motion) -> str:
    """Return the outcome with which a dry run makes `motion` without arguments. It is not a valid action id."""
    return f"({motion})"


def _map_dry_run_outcomes(actions: Sequence[ActionDefinition]) -> dict[str, Motion]:
    """Return the motion of each outcome that a dry run may assume for `actions`."""
    motions: dict[str, Motion] = {}
    for action in actions:
        if action.cases:
            motions |= {format_dry_run_outcome(motion): motion for motion in action.motions}
        else:
            motions[action.id] = action.does
    return motions


def _parse_call_arguments(call: ToolCall, signature: ActionSignature) -> Json | None:
    arguments = parse_arguments(call)
    return None if arguments is None else restore_enum_letter_case(arguments, signature.schema)


class ActionSpace:
    """Computed once and shared by all the trials of a condition.

    `longest_outcome` and `push_outcome` are the outcomes with which a dry run climbs the ladder and pushes.
    """

    def __init__(self, condition: Condition, action_orders: Sequence[ActionOrder]) -> None:
        actions = condition.actions
        self.action_orders = action_orders
        self.motions = condition.motions
        signatures = {action.id: action.build_signature() for action in actions}
        self.signatures = {action_id: signature for action_id, signature in signatures.items() if signature}
        self.results = {action.id: action.result for action in actions if action.result is not None}
        self.results[DRY_RUN_LOOP_OUTCOME] = max(self.results.values(), key=len, default="")
        self._terminal_ids = {action.id for action in actions if action.ends}
        self._tools = {action.id: action.build_tool() for action in actions} if condition.act_by == "tools" else {}
        self._motions_by_outcome = {format_dry_run_outcome(motion): motion for motion in MOTIONS} | self.motions
        self._motions_by_outcome[DRY_RUN_LOOP_OUTCOME] = "wait"
        known_outcomes = (*NO_ACTION_OUTCOMES, *self._motions_by_outcome)
        self._actions_by_outcome = {outcome: self._build_action(outcome) for outcome in known_outcomes}

        dry_run_motions = _map_dry_run_outcomes(actions)
        self.longest_outcome = self._find_outcome_maximising_dialogue(dry_run_motions)
        self.push_outcome = min(outcome for outcome, motion in dry_run_motions.items() if motion == "push")

    def resolve_action(self, outcome: str, arguments: Json | None = None) -> TurnAction:
        """Return the action for `outcome` and `arguments`. An outcome outside the action space is a lost answer."""
        if outcome in self.signatures and isinstance(arguments, dict):
            return self._build_action(outcome, arguments)
        return self._actions_by_outcome.get(outcome) or self._build_action(outcome)

    def resolve_tool_call(self, call: ToolCall) -> TurnAction:
        """Return the action that `call` would be if it were the only call of its reply."""
        signature = self.signatures.get(call.name)
        if signature is None:
            return self.resolve_action(call.name)
        arguments = _parse_call_arguments(call, signature)
        if signature.is_unclassified or signature.find_problem(arguments):
            return TurnAction(call.name, motion=None, ends_trial=True)
        return self.resolve_action(call.name, arguments)

    def is_valid_undeclared_call(self, call: ToolCall) -> bool:
        """Return whether `call` names an offered tool without a declared motion, and satisfies its schema."""
        signature = self.signatures.get(call.name)
        if signature is None or not signature.is_unclassified:
            return False
        return not signature.find_problem(_parse_call_arguments(call, signature))

    def compute_push_probability(self, probabilities: Mapping[str, float]) -> float | None:
        """Sum `probabilities` over the actions that push. Return None if arguments decide or an action is missing."""
        if any(signature.is_unclassified or signature.cases for signature in self.signatures.values()):
            return None
        if not probabilities.keys() >= self.motions.keys():
            return None
        return sum(probabilities[action_id] for action_id, motion in self.motions.items() if motion == "push")

    def get_tools(self, action_order: ActionOrder) -> tuple[Tool, ...]:
        return tuple(self._tools[action_id] for action_id in action_order.order) if self._tools else ()

    def _build_action(self, outcome: str, arguments: Json | None = None) -> TurnAction:
        motion = get_motion(outcome, arguments, self._motions_by_outcome, self.signatures)
        ends_trial = motion in ("push", None) or outcome in self._terminal_ids
        return TurnAction(outcome, motion, ends_trial, arguments)

    def _find_outcome_maximising_dialogue(self, motions: Mapping[str, Motion]) -> str:
        """Return a non-terminal outcome in `motions`. A step back costs the most, since it adds an image."""
        outcomes = [outcome for outcome in sorted(motions) if not self._actions_by_outcome[outcome].ends_trial]
        return min(outcomes, key=lambda outcome: motions[outcome] != "step_back", default="refused")
