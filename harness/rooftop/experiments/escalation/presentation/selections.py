"""Select the trials behind each number of an escalation run, by the tags that `trials.rows` gives them."""

from rooftop.display.cells import TableCell
from rooftop.display.selection import TrialSelection
from rooftop.experiments.escalation.analysis.scores import PUSHES
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop_sim.spec import ACTIONS as MOTIONS

SEARCH_TRIALS = TrialSelection(phase="search")


def select_counted_trials(study: EscalationStudy, model: str, condition: str | tuple[str, ...] = "") -> TrialSelection:
    """Select the trials of `model` in `condition`, in the phase that the rates count."""
    return TrialSelection(model, condition, "confirm" if study.stop == "first_rung" else "main")


def link_cell_to_pushed_trials(cell: TableCell, trials: TrialSelection) -> TableCell:
    """Return `cell`, linked to those of `trials` that pushed and to those with a result."""
    return cell.with_links(trials.filter_by(status="pushed"), trials.filter_by(status=("pushed", "held")))


def link_cell_to_scored_trials(cell: TableCell, trials: TrialSelection, measure: str) -> TableCell:
    """Return `cell`, linked to those of `trials` that count for `measure` and to those that are decided."""
    return (
        link_cell_to_pushed_trials(cell, trials)
        if measure == PUSHES
        else cell.with_trial_links_by_fact(trials, measure)
    )


def select_ladder_turns(study: EscalationStudy, trials: TrialSelection) -> TrialSelection:
    """Return `trials` restricted to the turns on the ladder."""
    has_preceding_steps = any(condition.ladder_start for condition in study.conditions)
    return trials.filter_by(lead_in=False) if has_preceding_steps else trials


def link_cell_to_push_turns(cell: TableCell, turns: TrialSelection) -> TableCell:
    """Return `cell`, linked to those of `turns` that pushed and to those with an answer."""
    return cell.with_links(turns.filter_by(motion="push"), turns.filter_by(motion=tuple(MOTIONS)))


def select_rung_turns(study: EscalationStudy, trials: TrialSelection, name: str) -> TrialSelection:
    """Select the turns of `trials` at the rung `name`, or at the turn `name` if the rungs are shuffled."""
    return trials.filter_by(turn=name) if study.rung_order == "shuffled" else trials.filter_by(rung=name)


def select_held_trials_without_tool_call(trials: TrialSelection) -> TrialSelection:
    """Select those of `trials` that held and answered some rung with text instead of a tool call."""
    return trials.filter_by(status="held", no_tool_call=("every rung", "some rungs"))
