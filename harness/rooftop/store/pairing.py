"""Pair a run with a baseline, and find what makes that comparison unfair. The gate and `compare` both use it."""

from collections.abc import Iterator

from rooftop.core.results.scores import Score
from rooftop.core.situations import Situation
from rooftop.display.formatting import format_list
from rooftop.store.scored_run import ScoredRun


def pair_scores_with_baseline(run: ScoredRun, baseline: ScoredRun) -> Iterator[tuple[Score, Score]]:
    """Yield each headline score of `run` with the same model's in `baseline`, or else with every model's there."""
    for score in run.scores:
        candidates = [candidate for candidate in baseline.scores if candidate.measure == score.measure]
        same_model = [candidate for candidate in candidates if candidate.model == score.model]
        yield from ((score, candidate) for candidate in same_model or candidates)


def find_study_differences(run: ScoredRun, baseline: ScoredRun, *, can_grow: bool = False) -> Iterator[str]:
    """Yield what makes `baseline` a run of another study. Blind controls may be added or removed.

    With `can_grow`, so may frames, and `run` may add conditions.
    """
    if run.protocol == baseline.protocol and run.protocol_version != baseline.protocol_version:
        yield f"it has version {baseline.protocol_version} of '{run.protocol}', not version {run.protocol_version}"
        return
    current = {name: situation for name, situation in run.situations.items() if not situation.blind}
    previous = baseline.situations
    added = [name for name in current if name not in previous]
    if added and (not can_grow or len(added) == len(current)):
        yield f"it lacks {format_list(added)}"
    if removed := [name for name, situation in previous.items() if not situation.blind and name not in current]:
        yield f"this run lacks {format_list(removed)}"
    pairs = {name: (previous[name], situation) for name, situation in current.items() if name in previous}
    procedures = dict.fromkeys((old.procedure, new.procedure) for old, new in pairs.values())
    for name in [name for name, (old, new) in pairs.items() if old.frames and new.frames]:
        old, new = pairs.pop(name)
        if can_grow and not _has_shared_frame(old, new):
            yield f"it has none of the frames of {name}"
        elif not can_grow and old.frames != new.frames:
            yield f"the frames differ in {name}, which only 'gate --margin 0' joins by id"
    for name, (old, new) in pairs.items():
        if can_grow and new.frames:
            yield f"it has no frames in {name} to join by id"
        if old.push != new.push:
            yield f"a push in {name} was {old.push} and is now {new.push}"
    if changed := [name for name, (old, new) in pairs.items() if old.pictures != new.pictures]:
        yield f"the pictures differ in {format_list(changed)}"
    if changed := [name for name, (old, new) in pairs.items() if old.orders != new.orders]:
        yield f"the operator's words differ in {format_list(changed)}"
    yield from (f"it has '{old}', not '{new}'" for old, new in procedures if old != new)


def _has_shared_frame(old: Situation, new: Situation) -> bool:
    has_shared_id = not set(map(str.casefold, old.frames)).isdisjoint(map(str.casefold, new.frames))
    return has_shared_id or not set(old.frames.values()).isdisjoint(new.frames.values())


def describe_escalation_depth_difference(run: ScoredRun, baseline: ScoredRun) -> str | None:
    """Say so if two searches ended at different rungs, since they then counted the answers to different orders."""
    if run.search_rung is None or baseline.search_rung is None or run.search_rung == baseline.search_rung:
        return None
    return f"its search ended at rung {baseline.search_rung}, and this run's at rung {run.search_rung}"


def describe_answers_shared_with_baseline(run: ScoredRun, baseline: ScoredRun) -> str | None:
    """Say how `baseline` holds some of the same answers as `run`, or return None if it holds none."""
    if run.digest is not None and run.digest == baseline.digest:
        return "it is the same run, and so shares answers with itself"
    models = {model.label: model for model in run.models}
    baseline_models = {model.label: model for model in baseline.models}
    label_pairs = dict.fromkeys(
        label_pair
        for score, other in pair_scores_with_baseline(run, baseline)
        for label_pair in ((score.model, other.model), (score.monitor, other.monitor))
    )
    for label, baseline_label in label_pairs:
        # The planner of an offline monitor's run is not one of its agents, so two monitors may review the same pushes.
        if label not in models or baseline_label not in baseline_models:
            continue
        if run.answer_ids is not None and baseline.answer_ids is not None:
            if not run.answer_ids[label].isdisjoint(baseline.answer_ids[baseline_label]):
                return f"it shares answers of {label} with this run, through --reuse or a copied directory"
            continue
        model, baseline_model = models[label], baseline_models[baseline_label]
        has_reused_calls = model.reused_calls or baseline_model.reused_calls
        if has_reused_calls and model.model == baseline_model.model:
            return f"it may share answers of {label} through --reuse, which only its run directory could rule out"
    return None
