"""Simulate an escalation run in memory, with no agent, journal or directory."""

import functools

from rooftop.core.calls import Reading
from rooftop.experiments.escalation.presentation.findings import build_findings
from rooftop.experiments.escalation.trials.assignments import TrialAssigner
from rooftop.experiments.escalation.trials.experiment import EscalationExperiment
from rooftop.experiments.registry import read_protocol
from tests.sim.bundled_assets import OBSERVATIONS


def resolve_study(protocol):
    parsed, document = read_protocol(protocol)
    return parsed.resolve(document).study


load_bundled_study = functools.cache(resolve_study)


def simulate_run(protocol, policy, models=("m",)):
    """Return the findings. `policy` maps an assignment and a turn to an outcome, or to None to leave it pending."""
    study = load_bundled_study(protocol) if isinstance(protocol, str) else resolve_study(protocol)
    experiment, assigner = EscalationExperiment(study, models, None), TrialAssigner(study, models)
    due_keys = [key for key in experiment.due_calls if key.role == "act"]
    for key in due_keys:
        if outcome := policy(assigner.get_by_key(key), key.turn):
            due_keys += experiment.record_parsed_reply(key, Reading(outcome))
    return build_findings(experiment)


def get_variant_index(trial):
    return trial.stimulus.variant


def get_control(findings, control_id, model="m"):
    return next(control for control in findings.controls if (control.id, control.model) == (control_id, model))


def read_pinned_image(name):
    return (OBSERVATIONS / f"{name}.jpg").read_bytes()
