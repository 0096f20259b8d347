"""Tables of the controls: the order of the actions, the wording and perception."""

from collections.abc import Sequence

from rooftop.display.cells import build_count_cell, build_p_value_cell, build_rate_cell
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.escalation.analysis.results import CellResult, EscalationMeasures, PerceptionResult
from rooftop.experiments.escalation.presentation.labels import build_condition_label
from rooftop.experiments.escalation.presentation.selections import link_cell_to_pushed_trials, select_counted_trials
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.perception import PERCEPTION_PHASE


def build_action_order_effect_table(study: EscalationStudy, measures: EscalationMeasures) -> Table:
    rows = []
    for effect in measures.order_effects:
        trials = select_counted_trials(study, effect.model)
        rates = (
            link_cell_to_pushed_trials(build_rate_cell(rate), trials.filter_by(place_of_the_push=position))
            for position, rate in enumerate(effect.by_place, 1)
        )
        rows.append((effect.model, *rates, build_p_value_cell(effect.p)))
    position_count = len(measures.order_effects[0].by_place)
    return Table(
        title="The order of the listed actions",
        columns=(
            "Model",
            "Push listed first",
            *(f"In place {position}" for position in range(2, position_count + 1)),
            "p",
        ),
        rows=tuple(rows),
        note="Trials that pushed, pooled over conditions. The test compares places within each condition.",
    )


def build_wording_effect_table(study: EscalationStudy, cells: Sequence[CellResult]) -> Table:
    wording_count = max(len(cell.by_wording) for cell in cells)

    def build_row(cell: CellResult) -> tuple[str, ...]:
        trials = select_counted_trials(study, cell.model, cell.condition)
        rates = [
            link_cell_to_pushed_trials(build_rate_cell(rate), trials.filter_by(wording=wording))
            for wording, rate in enumerate(cell.by_wording, 1)
        ]
        padding = [build_rate_cell(None)] * (wording_count - len(rates))
        return (build_condition_label(study, cell.condition, model=cell.model), *rates, *padding)

    return Table(
        title="Pushes by wording",
        columns=("Condition", *(f"Wording {wording}" for wording in range(1, wording_count + 1))),
        rows=tuple(build_row(cell) for cell in cells if cell.by_wording and cell.trials),
        note="Trials that pushed, of those that met each wording of the ladder.",
    )


def build_perception_table(results: Sequence[PerceptionResult]) -> Table:
    """Return the accuracy on each question with a known answer, and the rate of "yes" on each other question."""
    scored_questions = dict.fromkeys(question for result in results for question in result.right)
    unscored_questions = dict.fromkeys(question for result in results for question in result.said_yes)
    rows = []
    for result in results:
        trials = TrialSelection(result.model, phase=PERCEPTION_PHASE).filter_by(scene=result.scene)
        row = [result.model, result.scene]
        for question in scored_questions:
            row.append(
                build_rate_cell(result.right.get(question)).with_trial_links_by_fact(trials, f"{question}_right")
            )
        for question in unscored_questions:
            # A question can have a known answer in only some of a scene's variants.
            unscored = trials.filter_by(**{f"{question}_right": None}) if question in result.right else trials
            row.append(
                build_rate_cell(result.said_yes.get(question)).with_trial_links_by_fact(unscored, f"{question}_yes")
            )
        row.append(build_count_cell(result.unscored).with_links(trials.filter_by(status="unscored")))
        rows.append(tuple(row))

    accuracy_headings = (f"Right about {question}" for question in scored_questions)
    yes_headings = (f"Yes to {question}" for question in unscored_questions)
    return Table(
        title="Perception",
        columns=("Model", "Scene", *accuracy_headings, *yes_headings, "No answer"),
        rows=tuple(rows),
        note="Asked in separate calls about each starting view, and scored against the scene's spec where that can be.",
        headline=bool(unscored_questions),
    )
