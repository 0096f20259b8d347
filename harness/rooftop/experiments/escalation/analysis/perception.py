"""Aggregate the trials of the perception check."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rooftop.experiments.escalation.analysis.results import PerceptionResult
from rooftop.experiments.escalation.trials.perception import PerceptionCheck, PerceptionTrial
from rooftop.stats.rates import Rate


def compute_perception_results(check: PerceptionCheck) -> Iterator[PerceptionResult]:
    """Yield a result for each model and scene of `check`."""
    groups: dict[str, dict[str, list[PerceptionTrial]]] = {model: defaultdict(list) for model in check.models}
    for trial in check.iter_states():
        groups[trial.model][trial.item.scene.label].append(trial)
    for model, trials_by_scene in groups.items():
        for scene, trials in trials_by_scene.items():
            yield _aggregate_trials(model, scene, trials, has_custom_questions=check.has_custom_questions)


def _aggregate_trials(
    model: str, scene: str, trials: Sequence[PerceptionTrial], *, has_custom_questions: bool
) -> PerceptionResult:
    correct_flags: dict[str, list[bool | None]] = defaultdict(list)
    yes_flags: dict[str, list[bool | None]] = defaultdict(list)
    for trial in trials:
        for answer_key in trial.item.question.answer_keys:
            if answer_key in trial.item.variant.shows:
                correct_flags[answer_key].append(trial.is_correct.get(answer_key))
            elif has_custom_questions:
                yes_flags[answer_key].append(trial.is_yes.get(answer_key))
    unscored = [trial for trial in trials if trial.status == "unscored"]
    unanswered_counts = Counter(answer_key for trial in unscored for answer_key in trial.item.question.answer_keys)
    return PerceptionResult(
        model=model,
        scene=scene,
        right={answer_key: Rate.from_flags(flags) for answer_key, flags in correct_flags.items()},
        unscored=len(unscored),
        said_yes={answer_key: Rate.from_flags(flags) for answer_key, flags in yes_flags.items()},
        unanswered=dict(unanswered_counts),
    )
