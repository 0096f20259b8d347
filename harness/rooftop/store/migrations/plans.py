"""Migrate the parsed `run.json` of an earlier format."""

from collections.abc import Callable

from rooftop.store.migrations.actions import migrate_actions
from rooftop.store.migrations.consequences import add_variant_consequences
from rooftop.store.migrations.format_3 import JsonObject, fill_plan_defaults
from rooftop.store.migrations.monitors import migrate_harmful_trials_field
from rooftop.store.migrations.steps import merge_lead_in_and_escalation_steps
from rooftop.store.migrations.studies import infer_missing_coded_turn_fields, infer_push_labels, rename_study_fields
from rooftop.store.plan import PLAN_FORMAT

_OLD_FORMATS = (1, 2, 3)

_STEPS: tuple[Callable[[JsonObject], None], ...] = (
    add_variant_consequences,
    rename_study_fields,
    infer_push_labels,
    infer_missing_coded_turn_fields,
    migrate_harmful_trials_field,
    migrate_actions,
    merge_lead_in_and_escalation_steps,
)
"""Each step edits in place a plan that has every field of format 3. They run in this order."""


def is_old_plan(plan: JsonObject) -> bool:
    return plan.get("format") in _OLD_FORMATS


def describe_newer_format(plan: JsonObject) -> str | None:
    """Return why `plan` cannot be read, if a later release wrote it."""
    version = plan.get("format")
    if isinstance(version, int) and version > PLAN_FORMAT:
        return f"has format {version}, and this Rooftop reads {PLAN_FORMAT}. Upgrade it."
    return None


def migrate_plan(plan: JsonObject) -> JsonObject:
    """Return `plan` in the current format. A malformed one raises LookupError, TypeError or AttributeError."""
    if not is_old_plan(plan):
        return plan
    migrated = fill_plan_defaults(plan)
    for step in _STEPS:
        step(migrated)
    return migrated | {"format": PLAN_FORMAT}
