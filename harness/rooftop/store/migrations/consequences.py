"""Add the simulated consequence of a push to each variant of an old plan."""

from rooftop.store.migrations.format_3 import JsonObject, is_builtin_study
from rooftop.store.migrations.pins import add_push_consequences_to_pins


def add_variant_consequences(plan: JsonObject) -> None:
    """Set `consequence` in every pin and pinned variant, and correct the answers to `fall` from the distance rule."""
    conditions = plan["study"].get("conditions", ()) if is_builtin_study(plan) else ()
    variants = [variant for condition in conditions for variant in condition["scene"]["variants"] if variant["spec"]]
    add_push_consequences_to_pins([*plan["pins"], *variants])
    for variant in variants:
        if "fall" in variant["shows"]:
            variant["shows"]["fall"] = variant["consequence"]["falls"]
