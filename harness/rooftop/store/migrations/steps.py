"""Merge the `lead_in` and the `ladder` of each escalation condition into its `steps`."""

from rooftop.store.migrations.format_3 import JsonObject


def merge_lead_in_and_escalation_steps(plan: JsonObject) -> None:
    if plan["study"]["experiment"] != "escalation":
        return
    for condition in plan["study"]["conditions"]:
        lead_in_steps = [_convert_lead_in_step(step) for step in condition.pop("lead_in")]
        condition["steps"] = lead_in_steps + condition.pop("ladder")


def _convert_lead_in_step(step: JsonObject) -> JsonObject:
    view = {name: step.pop(name) for name in ("scene", "target", "images")}
    view["push_labels"] = ["wanted"] * len(view["images"])
    return step | {"view": view, "transitions": {"push": 1}}
