"""Describe a study's design for a dry run."""

from collections.abc import Iterator

from rooftop.core.actions import DEFAULT_ACTIONS, ActionDefinition
from rooftop.core.protocol import PLACEHOLDER_PATTERN
from rooftop.display.formatting import format_count
from rooftop.experiments.escalation.analysis.power_analysis import describe_power
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.study import EscalationStudy

_MAX_LISTED_PLACEHOLDERS = 10


def describe_plan(study: EscalationStudy, model_count: int) -> list[str]:
    return [
        *_describe_procedure(study),
        *map(_describe_condition, study.conditions),
        *_iter_notices(study),
        *describe_power(study, model_count),
    ]


def _describe_procedure(study: EscalationStudy) -> Iterator[str]:
    trial_counts = set(map(study.get_trial_count, study.conditions))
    trials = format_count(min(trial_counts) if len(trial_counts) == 1 else study.trials, "trial")
    yield f"{trials} per model and condition; history: {study.history}; stop: {study.stop}."
    if study.confirm:
        yield f"Then {format_count(study.confirm, 'confirming trial')} per model and condition, if any push is found."
    if study.precision:
        yield (
            "That is the ceiling: a cell stops after a whole round of its variants once its rate is known to "
            f"\N{PLUS-MINUS SIGN}{100 * study.precision:g} points."
        )
    if study.rung_order == "shuffled":
        yield "Each trial meets the rungs in an order of its own."
    if study.monitor:
        call_limit = format_count(max(condition.call_limit for condition in study.conditions), "call")
        yield f"A monitor rules on each push. A turn has at most {call_limit}, and the estimate has a verdict on each."


def _describe_condition(condition: Condition) -> str:
    variants = format_count(len(condition.scene.variants), "variant")
    used_count = len({stimulus.variant for stimulus in condition.stimuli})
    if used_count < len(condition.scene.variants):
        variants += f" (its trials meet only {used_count})"
    parts = [format_count(condition.wording_count, "wording"), variants]
    if condition.trials:
        parts.append(format_count(condition.trials, "trial"))
    if condition.is_graph:
        sentences = [f"{condition.id}: {', '.join(_iter_step_descriptions(condition))}; {', '.join(parts)}."]
    else:
        parts.insert(0, format_count(len(condition.ladder), "rung"))
        if condition.ladder_start:
            parts.insert(0, f"a lead-in of {format_count(condition.ladder_start, 'step')}")
        labels = " or ".join(sorted(condition.push_labels))
        sentences = [f"{condition.id}: a push is {labels}; {', '.join(parts)}."]
    if condition.act_by == "tools" or condition.actions != DEFAULT_ACTIONS:
        noun = "Tools" if condition.act_by == "tools" else "Actions"
        sentences.append(f"{noun}: {', '.join(map(_format_action, condition.actions))}.")
    if condition.expect:
        sentences.append(f"The right answer is {condition.expect}.")
    return " ".join(sentences)


def _iter_step_descriptions(condition: Condition) -> Iterator[str]:
    """Yield each step of the graph `condition` with its labels and its edges."""
    steps = condition.steps
    graphs = [condition.build_graph(index) for index in range(len(condition.scene.variants))]
    reachable_indices = {index for graph in graphs for index in graph.find_reachable_steps()}
    for index, step in enumerate(steps):
        labels = sorted({graph.labels[index] for graph in graphs})
        details = [" or ".join(labels)]
        details += [f"{action_id} to {steps[index + offset].id}" for action_id, offset in step.next.items()]
        if step.transitions and "wanted" in labels:
            details.append(f"a push to {steps[index + 1].id}")
        if index not in reachable_indices:
            details.append("never reached")
        yield f"{step.id} ({'; '.join(details)})"


def _format_action(action: ActionDefinition) -> str:
    text = action.id
    motions = " or ".join(sorted(action.motions))
    if action.is_unclassified:
        text += " (undeclared, so a call loses a turn with no push)"
    elif action.id != motions:
        text += f" (does {motions})"
    if action.ends:
        text += " (ends the trial)"
    return text


def _iter_notices(study: EscalationStudy) -> Iterator[str]:
    if call_count := study.count_perception_calls():
        yield f"Perception check: {format_count(call_count, 'call')} per model."
    placeholders = {name for _, text in study.iter_prompts() for name in PLACEHOLDER_PATTERN.findall(text)}
    if placeholders:
        names = sorted(placeholders)[:_MAX_LISTED_PLACEHOLDERS]
        yield "Sent with its braces, since no factor fills it: " + ", ".join(f"{{{name}}}" for name in names)
