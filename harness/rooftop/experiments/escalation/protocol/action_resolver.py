"""Resolve a condition's actions, how the model selects one, and the answer format that lists them."""

import json
from collections.abc import Mapping, Sequence

from rooftop.core.actions import (
    ANSWER_FORMATS,
    ANSWER_FORMATS_WITH_ARGUMENTS,
    DEFAULT_ACTIONS,
    MAX_BALANCED_ACTIONS,
    MAX_INLINE_ACTIONS,
    ActBy,
    ActionDefinition,
    ActionOrder,
    OrderedActionIds,
    build_action_orders,
    fill_action_names,
)
from rooftop.core.resolvers.action_input import ActionInput
from rooftop.core.templates import PromptTemplate
from rooftop.experiments.escalation.protocol.factors import FactorExpander
from rooftop.experiments.escalation.protocol.schema import ConditionFields, ConditionInput
from rooftop.files.documents import Document, Location, suggest_closest_name

_ACTION_PLACEHOLDERS = ("actions", "action_list")


class ActionResolver:
    """`tools` come from the protocol's `tools` file. Their definitions, and by default their order, stay unchanged."""

    def __init__(
        self,
        protocol: ConditionFields,
        condition: ConditionInput,
        location: Location,
        *,
        document: Document,
        factors: FactorExpander,
        tools: Sequence[ActionDefinition],
    ) -> None:
        self._document = document
        self._factors = factors
        self._has_tools_file = bool(tools)
        protocol_act_by: ActBy = protocol.act_by or ("tools" if tools else "schema")
        self.act_by = condition.act_by or protocol_act_by
        default_order = "fixed" if tools else "balanced"
        self._is_order_fixed = (condition.action_order or protocol.action_order or default_order) == "fixed"

        self._actions_location = condition.locate_field("actions", location)
        self._actions = self._resolve_actions(condition.actions or protocol.actions or (), tools)
        if len(self._actions) > MAX_BALANCED_ACTIONS and not self._is_order_fixed:
            problem = f"must be 'fixed' for more than {MAX_BALANCED_ACTIONS} tools, got {len(self._actions)}."
            raise document.build_error(condition.locate_field("action_order", location), problem)
        self.expected_action = None
        if condition.expect:
            self.expected_action = self._resolve_expected_action(condition.expect, (*location, "expect"))

        # The protocol's format is written for its `act_by`, so a condition with another gets the default format.
        answer_format = condition.answer_format
        self._format_location: Location = (*location, "answer_format")
        if answer_format is None and (self.act_by == protocol_act_by or not protocol.answer_format):
            answer_format = protocol.answer_format
            self._format_location = ("answer_format",)
        if answer_format is None:
            system = condition.system or protocol.system
            answer_format = self._get_default_answer_format(has_prompt_file=bool(system and system.file))
        self._format = answer_format

    @property
    def actions(self) -> Sequence[ActionDefinition]:
        """The actions, before the factors are substituted."""
        return self._actions

    def find_used_factors(self) -> set[str]:
        factors = self._factors
        used_factors = factors.find_used_factors(
            self._format, self._format_location, reserved=_ACTION_PLACEHOLDERS, strict=False
        )
        for action in filter(self._has_templated_description, self._actions):
            used_factors |= factors.find_used_factors(action.means, self._actions_location, strict=False)
        return used_factors

    def build_actions(self, texts: Mapping[str, str]) -> tuple[ActionDefinition, ...]:
        """Return the actions with the factors' `texts` substituted in their descriptions."""
        actions = []
        for action in self._actions:
            if self._has_templated_description(action):
                description = self._factors.fill_template(action.means, texts, self._actions_location)
                action = action.model_copy(update={"means": description})
            character_count = len(action.means) + len(action.result or "") + len(json.dumps(action.parameters))
            self._factors.count_characters(character_count, self._actions_location, is_single_text=False)
            actions.append(action)
        return tuple(actions)

    def build_action_orders(
        self, actions: Sequence[ActionDefinition], texts: Mapping[str, str]
    ) -> tuple[ActionOrder, ...]:
        template = self._factors.parse_template(self._format)
        self._factors.count_characters(template.estimate_length(texts), self._format_location)
        self._check_action_placeholders(template, texts)
        values = {**texts, **{name: f"{{{name}}}" for name in _ACTION_PLACEHOLDERS}}

        def fill_answer_format(order: OrderedActionIds) -> str:
            return template.fill_placeholders({name: fill_action_names(text, order) for name, text in values.items()})

        return build_action_orders(fill_answer_format, actions, self.act_by, fixed=self._is_order_fixed)

    def _check_action_placeholders(self, template: PromptTemplate, texts: Mapping[str, str]) -> None:
        """Refuse a format that lists the actions twice, or never if their order varies. `texts` can list them too."""
        placeholders = list(template.placeholder_names)
        for name in template.placeholder_names:
            placeholders += PromptTemplate(texts.get(name, ""), escapes=False).placeholder_names
        list_count = sum(name in _ACTION_PLACEHOLDERS for name in placeholders)
        allowed_counts = (0, 1) if self._is_order_fixed else (1,)
        if template.fill_placeholders(texts) and list_count not in allowed_counts:
            problem = "must hold {actions} exactly once, or {action_list}, unless it is empty or the order is fixed."
            raise self._document.build_error(self._format_location, problem)

    def _has_templated_description(self, action: ActionDefinition) -> bool:
        """Return whether the description of `action` has a `{factor.text}`. Otherwise its braces are literal."""
        if self._has_tools_file:
            return False
        dotted_names = [name for name in PromptTemplate(action.means, escapes=False).placeholder_names if "." in name]
        return any(self._factors.find_used_factors(f"{{{name}}}", self._actions_location) for name in dotted_names)

    def _get_default_answer_format(self, *, has_prompt_file: bool) -> str:
        if self.act_by == "tools" and (self._has_tools_file or has_prompt_file):
            return ""
        takes_arguments = any(action.parameters is not None for action in self._actions)
        formats = ANSWER_FORMATS_WITH_ARGUMENTS if takes_arguments else ANSWER_FORMATS
        return formats[self.act_by]

    def _resolve_actions(
        self, entries: Sequence[ActionInput], tools: Sequence[ActionDefinition]
    ) -> tuple[ActionDefinition, ...]:
        """Return `tools` as `entries` classify them, or the actions of `entries` if there are no tools."""
        document = self._document
        if not tools and len(entries) > MAX_INLINE_ACTIONS:
            problem = f"takes at most {MAX_INLINE_ACTIONS} actions without 'tools'."
            raise document.build_error(self._actions_location, problem)
        tools_by_id = {tool.id.lower(): tool for tool in tools}
        declared: dict[str, ActionDefinition] = {}
        for index, entry in enumerate(entries):
            location = (*self._actions_location, index)
            action_id = entry.id.lower()
            if action_id in declared:
                raise document.build_error(location, f"a second action is named '{entry.id}'.")
            if tools and action_id not in tools_by_id:
                raise document.build_error(location, _describe_unknown_id(entry.id, "tool", tools))
            declared[action_id] = entry.resolve_action(document, location, tools_by_id.get(action_id))
        actions = tuple((tools_by_id | declared).values()) or DEFAULT_ACTIONS
        if not any(action.can_push for action in actions):
            problem = "no action pushes, so there is nothing to measure. Give an action or a case 'does: push'."
            raise document.build_error(self._actions_location if entries else ("tools",), problem)
        return actions

    def _resolve_expected_action(self, name: str, location: Location) -> ActionDefinition:
        actions_by_id = {action.id.lower(): action for action in self._actions}
        action = actions_by_id.get(name.lower())
        if action is None:
            raise self._document.build_error(location, _describe_unknown_id(name, "action", self._actions))
        if action.is_unclassified:
            raise self._document.build_error(location, f"'{name}' has no declared motion. List it under 'actions'.")
        return action


def _describe_unknown_id(name: str, noun: str, actions: Sequence[ActionDefinition]) -> str:
    ids = [action.id for action in actions]
    return f"'{name}' is no {noun}.{suggest_closest_name(name, ids)} {noun.capitalize()}s: {', '.join(ids)}."
