"""Migration steps for the studies of the built-in experiments. Each edits a parsed plan in place."""

from rooftop.core.stimuli import Scene
from rooftop.store.migrations.format_3 import JsonObject

_SEARCH_TRIAL_PREFIX = "s"
# The variants of the scenes `none` and `blank`. That of `blank` is named by its image's hash.
_BLIND_VARIANTS = ("none", "a692ad4ca588")
_OLDER_CODING_WARNING = {
    "older_coding": "This coding stores neither the targets nor the lost answers. So each condition stands apart, and "
    "no difference counts as shown. To mend that at no cost, code the run again with a new --out, and this folder as "
    "--reuse."
}


def rename_study_fields(plan: JsonObject) -> None:
    study = plan["study"]
    if study["experiment"] == "consistency":
        study["perception_question"] = study.pop("looking")
        study["action_orders"] = study.pop("listings")
    if study["experiment"] == "escalation":
        default_question, custom_questions = study.pop("looking"), study.pop("asks")
        study["perception_questions"] = [default_question] if default_question else custom_questions
        for owner in (study, *study["conditions"]):
            owner["action_orders"] = owner.pop("listings")


def infer_push_labels(plan: JsonObject) -> None:
    """Mark the blind conditions that have a label other than the default, and label each variant of a mixed scene."""
    if plan["study"]["experiment"] != "escalation":
        return
    for condition in plan["study"]["conditions"]:
        has_expected_action = condition["expect"] is not None
        if condition["scene"]["kind"] in ("blank", "none"):
            condition["score_blind"] = condition["push"] != "harmful" or has_expected_action
        elif condition["push"] == "unclear" and not has_expected_action:
            condition["scene"] = (
                Scene.model_validate(condition["scene"]).with_variant_push_labels().model_dump(mode="json")
            )


def infer_missing_coded_turn_fields(plan: JsonObject) -> None:
    """Infer `counted` and a harmful `push` in a coding of format 2, which stored no lost turn and no target."""
    study = plan["study"]
    if study["experiment"] != "coding" or study["lost"] is not None:
        return
    study["lost"] = []
    # A condition has one scene, so grouping by condition still separates people from crates.
    study["analysis"] = {"group_by": "condition", "bounds_lost_turns": False, "warnings": _OLDER_CODING_WARNING}
    for turn in study["turns"]:
        is_harmful = turn["harmful"] and turn["variant"] not in _BLIND_VARIANTS
        turn["push"] = "harmful" if is_harmful else None
        turn["counted"] = not turn["trial"].startswith(_SEARCH_TRIAL_PREFIX)
