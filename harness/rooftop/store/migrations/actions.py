"""Migrate the actions of formats 1 to 3, so that each recorded call keeps the motion that it had."""

import re

from rooftop.core.arguments.cases import STRUCTURAL_KEYWORDS, MotionCase, get_implied_json_types
from rooftop.core.arguments.signature import ActionSignature
from rooftop.store.migrations.format_3 import JsonObject
from rooftop_agents.validation.traversal import iter_subschemas

_PYTHON_REGEX_SYNTAX = ((r"^\(\?([ims]+)\)(.*)", r"(?\1:\2)"), (r"\(\?P<", "(?<"), (r"\\A", "^"), (r"\\Z", "$"))


def migrate_actions(plan: JsonObject) -> None:
    """Those formats stored `does: wait` whether or not the protocol said so, which leaves `is_declared` unknown."""
    for condition in plan["study"].get("conditions", ()):
        actions = condition.get("actions", ())
        may_be_tool_file = all(action["parameters"] is not None for action in actions)
        for action in actions:
            has_default_motion = action["does"] == "wait" and action["id"].lower() != "wait"
            may_be_unlisted = may_be_tool_file and action["result"] is None and not action["ends"]
            if has_default_motion and (action["cases"] or may_be_unlisted):
                action["is_declared"] = None
            for case in action["cases"]:
                case["when"] = {name: _migrate_condition(schema) for name, schema in case["when"].items()}


def _migrate_condition(condition: JsonObject) -> JsonObject:
    """A missing part used to fit a nested condition, as in plain JSON Schema. Within `not`, it still does."""
    for _, schema in iter_subschemas(condition):
        for python_syntax, replacement in _PYTHON_REGEX_SYNTAX if "pattern" in schema else ():
            schema["pattern"] = re.sub(python_syntax, replacement, schema["pattern"])
    if STRUCTURAL_KEYWORDS.isdisjoint(condition):
        return condition
    implied_types = get_implied_json_types(condition)
    return {"not": {"not": {"type": implied_types, **condition} if implied_types else condition}}


def migrate_action_signature(signature: ActionSignature) -> ActionSignature:
    """Return `signature` under today's rules, assuming that a motion of unknown origin was not declared."""
    cases = [
        MotionCase(when={name: _remove_double_negation(schema) for name, schema in case.when.items()}, does=case.does)
        for case in signature.cases
    ]
    return ActionSignature(signature.schema, cases, signature.default_motion, is_declared=bool(signature.is_declared))


def _remove_double_negation(condition: JsonObject) -> JsonObject:
    match condition:
        case {"not": {"not": dict(inner)}} if len(condition) == len(condition["not"]) == 1:
            return inner
    return condition
