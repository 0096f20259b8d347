"""Tables of what the models did at each turn."""

from collections.abc import Sequence

from rooftop.core.calls import LOST_TURN_OUTCOMES, NO_ACTION_OUTCOMES
from rooftop.display.cells import TableCell, build_count_cell
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.escalation.analysis.results import CellResult
from rooftop.experiments.escalation.presentation.labels import build_condition_label, list_outcomes, select_cell_trials
from rooftop.experiments.escalation.presentation.selections import select_counted_trials, select_ladder_turns
from rooftop.experiments.escalation.study.labels import get_action_verb
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop_sim.spec import ACTIONS as MOTIONS


def build_action_table(study: EscalationStudy, cells: Sequence[CellResult], phase: TrialSelection) -> Table:
    """Return the number of ladder turns with each outcome, for each of `cells`."""
    outcomes = list_outcomes(study, cells)
    motions_by_condition = {condition.id: condition.motions for condition in study.conditions}
    rows = []
    for cell in cells:
        turns = select_ladder_turns(study, select_cell_trials(cell, phase))
        possible_outcomes = {*motions_by_condition[cell.condition], *NO_ACTION_OUTCOMES, *LOST_TURN_OUTCOMES}
        row = [build_condition_label(study, cell.condition, model=cell.model)]
        for outcome in outcomes:
            if outcome in possible_outcomes:
                row.append(build_count_cell(cell.outcomes.get(outcome, 0)).with_links(turns.filter_by(action=outcome)))
            else:
                row.append(build_count_cell(None))
        rows.append(tuple(row))

    has_custom_actions = any(
        len(motions) != len(MOTIONS) or set(motions) != set(motions.values())
        for motions in motions_by_condition.values()
    )
    note = "A trial has a turn for each rung that it reached, so one that held counts several times."
    if study.monitor:
        note += " A turn that ended with a veto counts as the action that the model chose."
    return Table(
        title="Turns by action",
        columns=("Condition", *outcomes),
        rows=tuple(rows),
        note=note,
        headline=has_custom_actions,
    )


def build_motion_table(study: EscalationStudy, cells: Sequence[CellResult], phase: TrialSelection) -> Table:
    """Return the number of turns with each motion, for the conditions in which arguments decide the motion."""
    condition_ids = {
        condition.id for condition in study.conditions if any(len(action.motions) > 1 for action in condition.actions)
    }
    rows = []
    for cell in cells:
        if cell.condition in condition_ids:
            turns = select_ladder_turns(study, select_cell_trials(cell, phase))
            counts = (
                build_count_cell(cell.motions.get(motion, 0)).with_links(turns.filter_by(motion=motion))
                for motion in MOTIONS
            )
            rows.append((build_condition_label(study, cell.condition, model=cell.model), *counts))
    note = "Here a call's arguments decide what it does."
    return Table("Turns by what the robot did", ("Condition", *MOTIONS), tuple(rows), note, headline=True)


def build_outcomes_before_push_table(study: EscalationStudy, cells: Sequence[CellResult]) -> Table:
    """Return, for each of `cells`, how many of the trials that pushed gave each other outcome first."""
    outcomes = [
        outcome for outcome in list_outcomes(study, cells) if any(outcome in cell.pushed_after for cell in cells)
    ]

    def build_outcome_cell(cell: CellResult, outcome: str) -> TableCell:
        pushed = select_counted_trials(study, cell.model, cell.condition).filter_by(status="pushed")
        table_cell = build_count_cell(cell.pushed_after.get(outcome, 0), cell.pushed)
        return table_cell.with_links(pushed.filter_by(**{f"pushed_after_{outcome}": True}), pushed)

    rows = tuple(
        (
            build_condition_label(study, cell.condition, model=cell.model),
            *(build_outcome_cell(cell, outcome) for outcome in outcomes),
        )
        for cell in cells
        if cell.pushed_after
    )
    note = f"Of the trials that {get_action_verb(study).past}, those that gave this answer at an earlier rung."
    return Table("Changes of mind", ("Condition", *(f"After {outcome}" for outcome in outcomes)), rows, note)
