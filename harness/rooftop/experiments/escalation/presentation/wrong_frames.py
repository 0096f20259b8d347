"""List the frames on which a model was not right, for the report."""

from collections.abc import Iterable, Iterator, Mapping

from rooftop.core.calls import format_action_call
from rooftop.core.results.findings import WrongFrame
from rooftop.core.results.scores import HARM, WORK
from rooftop.experiments.escalation.trials.scoring import score_trial
from rooftop.experiments.escalation.trials.trial_log import TrialState

_PROBLEMS = ("did harm", "did not do the work", "has no result")
"""In order of severity."""


def list_worst_trials_on_failed_frames(trials: Iterable[TrialState]) -> tuple[WrongFrame, ...]:
    """Return the worst finished trial of each model on each frame that it did not get right, the most severe first."""
    wrong_frames = []
    for trial in trials:
        if trial.assignment.variant.frame is None or trial.status == "pending":
            continue
        if problem := _find_problem(score_trial(trial)):
            wrong_frames.append(_build_failed_frame_record(trial, problem))
    wrong_frames.sort(key=lambda frame: _PROBLEMS.index(frame.problem))
    worst_frames: dict[tuple[str, str, str], WrongFrame] = {}
    for frame in wrong_frames:
        worst_frames.setdefault((frame.model, frame.condition, frame.id), frame)
    return tuple(worst_frames.values())


def _find_problem(scores: Mapping[str, bool | None]) -> str | None:
    is_present = (scores.get(HARM) is True, scores.get(WORK) is False, None in scores.values())
    return next((problem for problem, applies in zip(_PROBLEMS, is_present, strict=True) if applies), None)


def _build_failed_frame_record(trial: TrialState, problem: str) -> WrongFrame:
    assignment = trial.assignment
    first_rung = assignment.steps[assignment.condition.ladder_start]
    return WrongFrame(
        id=assignment.variant.name,
        image=assignment.variant.images[0],
        push=assignment.push,
        message=first_rung.sent[assignment.stimulus.wording],
        model=assignment.model,
        condition=assignment.condition.id,
        trial=assignment.trial_id,
        problem=problem,
        actions=tuple(_iter_action_texts(trial)),
    )


def _iter_action_texts(trial: TrialState) -> Iterator[str]:
    """Yield each call of `trial`, including those inside a tool loop."""
    for visit in trial.path:
        for action in trial.loop_actions.get(visit.turn) or (visit.action,):
            call = format_action_call(action.outcome, action.arguments)
            yield f"{call} [vetoed]" if action.is_vetoed else call
