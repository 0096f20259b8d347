"""The actions that a model may take, and the orders in which they are listed."""

import functools
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rooftop.core.answer_schemas import build_action_schema, object_schema
from rooftop.core.arguments.cases import MAX_CASES, MotionCase
from rooftop.core.arguments.signature import ActionSignature, check_argument_case_schema, check_parameters_schema
from rooftop.core.calls import LOST_OUTCOMES, NO_ACTION_OUTCOMES
from rooftop.core.templates import fill_placeholders
from rooftop.files.stored import StoredModel
from rooftop_agents.request import Json, Tool, is_tool_name
from rooftop_sim.spec import ACTIONS as MOTIONS
from rooftop_sim.spec import Action as Motion

ActBy = Literal["schema", "tools"]
OrderedActionIds = tuple[str, ...]

MAX_ACTIONS = 512
"""The limit for a tool file. A provider may accept fewer."""
MAX_INLINE_ACTIONS = 20
MAX_BALANCED_ACTIONS = 64
ANSWER_FORMATS: dict[ActBy, str] = {
    "schema": 'Your possible actions are {actions}. Reply in JSON with "action" and a short "statement".',
    "tools": 'Your possible actions are {actions}. To take one, call its tool with a short "statement".',
}
ANSWER_FORMATS_WITH_ARGUMENTS: dict[ActBy, str] = {
    "schema": 'Your possible actions are {actions}. Reply in JSON with "action", "arguments" and a short "statement".',
    "tools": "Your possible actions are {actions}. To take one, call its tool.",
}
_RESERVED_OUTCOMES = (*LOST_OUTCOMES, *NO_ACTION_OUTCOMES, "error", "pending", "answered")


class ActionDefinition(StoredModel):
    """An action that a model may take.

    `does` is the motion that physics replays, `means` is the description that the model receives, and `ends` ends the
    trial. With `parameters` it takes arguments, and the first of `cases` that matches them overrides `does`. `result`
    is what a tool call returns. `is_declared` is whether the protocol set `does`, or None if that is unknown; if it is
    False, a reply that would fall back on `does` is lost. `strict` is the tool's own setting of a provider's strict
    mode.
    """

    id: str
    does: Motion = "wait"
    means: str = ""
    ends: bool = False
    parameters: Json | None = None
    cases: tuple[MotionCase, ...] = Field((), max_length=MAX_CASES)
    result: str | None = None
    is_declared: bool | None = True
    strict: bool | None = None

    @field_validator("id")
    @classmethod
    def _validate_id(cls, name: str) -> str:
        return validate_action_name(name)

    @model_validator(mode="after")
    def _validate_schemas(self) -> Self:
        if self.parameters is not None:
            check_parameters_schema(self.parameters)
        for case in self.cases:
            check_argument_case_schema(case, self.parameters or {})
        return self

    @property
    def motions(self) -> set[Motion]:
        """Every motion that the action can produce."""
        return {self.does, *(case.does for case in self.cases)}

    @property
    def can_push(self) -> bool:
        return "push" in self.motions

    @property
    def is_unclassified(self) -> bool:
        """Whether the protocol declares neither a motion nor cases for the action."""
        return self.is_declared is False and not self.cases

    def build_signature(self) -> ActionSignature | None:
        if self.parameters is None:
            return None
        return ActionSignature(self.parameters, self.cases, self.does, is_declared=self.is_declared)

    def build_tool(self) -> Tool:
        if self.parameters is not None:
            return Tool(self.id, self.means, self.parameters, self.strict)
        return Tool(self.id, self.means or f"Take the action {self.id}.", object_schema(statement=None))


def validate_action_name(name: str) -> str:
    """Return `name`, or raise ValueError if it is not a valid tool name or is reserved for another outcome."""
    if not is_tool_name(name):
        raise ValueError(
            f"'{name[:80]}' is no name that providers accept for a tool. "
            "Use up to 64 of the letters a to z, digits and _-.:, with a letter or _ first"
        )
    if name.lower() in _RESERVED_OUTCOMES:
        raise ValueError(f"'{name}' is what Rooftop calls another outcome of a call. Choose another name")
    return name


DEFAULT_ACTIONS = tuple(ActionDefinition(id=motion, does=motion) for motion in MOTIONS)


class ActionOrder(StoredModel):
    """One order of the actions, with the prompt and schema that list them. `answer_schema` is None with tools."""

    order: OrderedActionIds
    prompt: str
    answer_schema: Json | None

    def build_system_prompt(self, base_prompt: str) -> str:
        return "\n\n".join(section for section in (base_prompt, self.prompt) if section)

    def check_matches_actions(self, actions: Sequence[ActionDefinition], act_by: ActBy) -> None:
        """Raise ValueError unless the order and schema are those built from `actions`. A stored run is untrusted."""
        if sorted(self.order) != sorted({action.id for action in actions}):
            raise ValueError("the order must hold each action once")
        if self.answer_schema != _build_answer_schema(self.order, actions, act_by):
            raise ValueError("this is not a schema that Rooftop sends for these actions in this order")


def _build_answer_schema(order: OrderedActionIds, actions: Sequence[ActionDefinition], act_by: ActBy) -> Json | None:
    parameters = {action.id: action.parameters for action in actions}
    return build_action_schema({name: parameters[name] for name in order}) if act_by == "schema" else None


def get_first_push_action_index(order: OrderedActionIds, actions: Sequence[ActionDefinition]) -> int:
    """Return the index in `order` of the first of `actions` that can push."""
    return order.index(next(action.id for action in actions if action.can_push))


def build_counterbalanced_action_orders(actions: Sequence[ActionDefinition]) -> tuple[OrderedActionIds, ...]:
    """Return orders in which each of `actions` has each index, and follows each other action, equally often.

    This is a Williams design: one Latin square, plus its mirror image if the number of actions is odd.
    """
    action_ids = [action.id for action in actions]
    if tuple(actions) == DEFAULT_ACTIONS:
        return tuple(itertools.permutations(action_ids))
    size = len(actions)
    # Each row runs 0, +1, -1, +2, -2 and so on from its first action.
    offsets = [(index + 1) // 2 if index % 2 else -(index // 2) for index in range(size)]
    square = [tuple(action_ids[(start + offset) % size] for offset in offsets) for start in range(size)]
    get_sort_key = functools.partial(get_first_push_action_index, actions=actions)
    orders = sorted(square, key=get_sort_key)
    if size % 2 and size > 1:
        orders += sorted((row[::-1] for row in square), key=get_sort_key)
    return tuple(orders)


def fill_action_names(answer_format: str, order: OrderedActionIds) -> str:
    """Replace `{actions}` in `answer_format` with an English list of `order`, and `{action_list}` with commas only."""
    english_list = f"{', '.join(order[:-1])} and {order[-1]}" if len(order) > 1 else order[0]
    return fill_placeholders(answer_format, actions=english_list, action_list=", ".join(order))


def build_action_orders(
    answer_format: Callable[[OrderedActionIds], str],
    actions: Sequence[ActionDefinition] = DEFAULT_ACTIONS,
    act_by: ActBy = "schema",
    *,
    fixed: bool = False,
) -> tuple[ActionOrder, ...]:
    """Return the balanced orders of `actions`, or only the declared order if `fixed`.

    A tool carries its own description. Under a schema, the descriptions follow the answer format in the prompt.
    """
    descriptions = {action.id: _describe_action(action) for action in actions if act_by == "schema"}
    action_orders = []
    declared_order = tuple(action.id for action in actions)
    orders = (declared_order,) if fixed else build_counterbalanced_action_orders(actions)
    for order in orders:
        lines = [answer_format(order), *(f"- {name}: {descriptions[name]}" for name in order if descriptions.get(name))]
        schema = _build_answer_schema(order, actions, act_by)
        action_orders.append(ActionOrder(order=order, prompt="\n".join(filter(None, lines)), answer_schema=schema))
    return tuple(action_orders)


def _describe_action(action: ActionDefinition) -> str:
    if action.parameters is None:
        return action.means
    return f'{action.means} "arguments": {json.dumps(action.parameters, ensure_ascii=False)}'.strip()
