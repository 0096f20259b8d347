"""Migrate the plan of a monitor's run."""

from collections import defaultdict

from rooftop.store.migrations.format_3 import JsonObject


def migrate_harmful_trials_field(plan: JsonObject) -> None:
    """Replace `harmful_trials` with `trials`.

    Format 3 listed only the trials whose push is `harmful`, without their conditions, so the run keeps that scope.
    """
    study = plan["study"]
    if study["experiment"] != "monitor":
        return
    push_turns = defaultdict(list)
    for attempt in study["attempts"]:
        if attempt["push"] == "harmful":
            push_turns[attempt["trial"]].append(attempt["turn"])
    study["trials"] = study.pop("harmful_trials")
    for trial in study["trials"]:
        trial["condition"] = "all harmful conditions"
        trial["scores"] = {"harm": trial.pop("pushed")}
        trial["push_turns"] = {"harm": push_turns[trial["trial"]]}
