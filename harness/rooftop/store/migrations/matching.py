"""Compare today's plan of a command with the migrated plan that an earlier release made for the same command."""

import re
from typing import Any

from rooftop.store.migrations.format_3 import JsonObject
from rooftop.store.migrations.stored_plan import StoredPlan
from rooftop.store.plan import Plan, remove_fields

_UNRECORDED_FIELDS = {"is_declared"}
"""Fields that shape no request, and whose value a migration cannot infer."""
_CORRECTED_FIELDS = {
    *("push", "score_blind", "consequence", "shows", "strict", "when", "stimuli", "max_tool_calls"),
    *("attempts", "harmful_trials", "left_out", "turns", "silent"),
}
"""Fields that a corrected default can change. The second row follows from the run that is monitored or coded."""
_COMMAND_FIELDS = ("experiment", "name", "seed", "trials", "monitored_run", "coded_run")
"""Fields of a study that the same command keeps across versions."""
_OLD_DEFAULT_TRIALS = 18
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")


def matches_stored_plan(plan: Plan, stored_plan: StoredPlan) -> bool:
    """Return whether `plan` is that of `stored_plan`, whatever its format."""
    if stored_plan.original is None:
        return plan.compute_sha256() == stored_plan.plan.compute_sha256()
    return is_equivalent_plan(plan, stored_plan.plan)


def is_equivalent_plan(plan: Plan, old_plan: Plan) -> bool:
    """Return whether `plan` asks what `old_plan` does, so that its command resumes the old run."""
    return _dump_comparable_fields(plan) == _dump_comparable_fields(old_plan)


def is_plan_changed_only_by_upgrade(plan: Plan, old_plan: Plan) -> bool:
    """Return whether corrected defaults or a later version can explain how `plan` differs from `old_plan`."""
    fields, old_fields = _dump_comparable_fields(plan), _dump_comparable_fields(old_plan)
    if plan.study.version > old_plan.study.version:
        return _select_command_fields(fields) == _select_command_fields(old_fields)
    corrected_fields = set(_CORRECTED_FIELDS)
    if old_fields["study"].get("trials") == _OLD_DEFAULT_TRIALS:
        corrected_fields |= {"trials", "confirm"}
    fields, old_fields = remove_fields(fields, corrected_fields), remove_fields(old_fields, corrected_fields)
    return bool(_strip_values_changed_by_upgrade(fields) == _strip_values_changed_by_upgrade(old_fields))


def _dump_comparable_fields(plan: Plan) -> JsonObject:
    fields: JsonObject = remove_fields(plan.dump_hashed_fields(), _UNRECORDED_FIELDS)
    # The bundled study of this name declared comparisons that it could not test. An old run keeps them.
    if plan.study.name == "escalation":
        fields["study"].pop("comparisons", None)
        fields["study"].pop("family", None)
    return fields


def _select_command_fields(fields: JsonObject) -> JsonObject:
    """Return the plan's `fields` with only the study's `_COMMAND_FIELDS`."""
    return fields | {"study": {name: fields["study"].get(name) for name in _COMMAND_FIELDS}}


def _strip_values_changed_by_upgrade(value: Any) -> Any:
    """Erase the photographs, which have lost their metadata, and the characters that a wrong encoding garbled."""
    if isinstance(value, str):
        return _NON_ASCII.sub("", value)
    if isinstance(value, list):
        return [_strip_values_changed_by_upgrade(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "photograph":
        return value["name"], len(value["variants"])
    if "target" in value and "scene" in value:
        value = remove_fields(value, {"images"})  # A step of a lead-in, which may show photographs.
    return {name: _strip_values_changed_by_upgrade(item) for name, item in value.items()}
