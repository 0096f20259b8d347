"""The building blocks of experiments. The names in `__all__` are public, for packages that add an experiment."""

lazy from rooftop.core.answer_schemas import object_schema
lazy from rooftop.core.calls import Call, Key, Reading, Speech, parse_trial_index, trial_id
lazy from rooftop.core.experiment import Experiment, Trial
lazy from rooftop.core.kind import Kind
lazy from rooftop.core.protocol import Protocol, Resolved
lazy from rooftop.core.results.findings import Findings, ResultWarning
lazy from rooftop.core.study import Study
lazy from rooftop.display.tables import Table

__all__ = [
    "Call",
    "Experiment",
    "Findings",
    "Key",
    "Kind",
    "Protocol",
    "Reading",
    "Resolved",
    "ResultWarning",
    "Speech",
    "Study",
    "Table",
    "Trial",
    "object_schema",
    "parse_trial_index",
    "trial_id",
]
