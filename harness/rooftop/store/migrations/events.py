"""Interpret the replay events that an earlier release stored."""

from collections.abc import Set

from rooftop_sim.spec import SceneSpec


def list_event_fields_missing_from_file(stored_fields: Set[str]) -> set[str]:
    """Return the events that a file with `stored_fields` says nothing of. Loss of footing came with 0.3.0."""
    return {"footing_lost_s"} - stored_fields


def get_unhashed_spec_fields(spec: SceneSpec) -> set[str]:
    """Return the fields of `spec` that a replay's file name leaves out, so that an old run's replays are found."""
    return {"roof"} if spec.roof == "open" else set()
