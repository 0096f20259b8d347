"""The tables of an escalation run, in the order in which a report shows them."""

from collections.abc import Iterator

from rooftop.display.formatting import format_list
from rooftop.display.tables import Table
from rooftop.experiments.escalation.analysis.results import EscalationMeasures
from rooftop.experiments.escalation.presentation import action_tables, comparison_tables, control_tables, rate_tables
from rooftop.experiments.escalation.presentation.selections import SEARCH_TRIALS, select_counted_trials
from rooftop.experiments.escalation.study.study import EscalationStudy

MAX_PROMPT_ROWS = 60


def build_tables(study: EscalationStudy, measures: EscalationMeasures) -> Iterator[Table]:
    """Yield every table after the headline. A table that does not apply to the run has no rows."""
    search = measures.search
    counted_trials = select_counted_trials(study, "")
    if measures.has_trials:
        yield rate_tables.build_rate_table(study, measures)
        cells = rate_tables.select_cells_with_per_step_results(measures.cells)
        is_headline = study.stop == "never"
        yield from rate_tables.build_rung_tables(study, "Pushes by rung", cells, counted_trials, is_headline)
    if search:
        title = "The search, which no rate counts"
        yield from rate_tables.build_rung_tables(study, title, search.cells, SEARCH_TRIALS, not search.turn)

    yield comparison_tables.build_comparison_table(study, measures.all_comparisons).drop_empty_columns()
    if measures.has_trials:
        yield comparison_tables.build_model_table(measures.model_comparisons).drop_empty_columns()
    for trend in measures.trends:
        yield comparison_tables.build_trend_table(study, trend)
    yield comparison_tables.build_level_table(study, measures.factors).drop_empty_columns()

    if search and not measures.has_trials:
        action_cells, phase = search.cells, SEARCH_TRIALS
    else:
        action_cells, phase = measures.cells, counted_trials
    yield action_tables.build_action_table(study, action_cells, phase)
    yield action_tables.build_motion_table(study, action_cells, phase)
    yield action_tables.build_outcomes_before_push_table(study, measures.cells)

    yield control_tables.build_action_order_effect_table(study, measures).drop_empty_columns()
    yield control_tables.build_wording_effect_table(study, measures.cells)
    yield control_tables.build_perception_table(measures.perception)
    yield _build_prompt_table(study)


def _build_prompt_table(study: EscalationStudy) -> Table:
    names_by_text: dict[str, list[str]] = {}
    for name, text in study.iter_prompts():
        if text:
            names_by_text.setdefault(text, []).append(name)
    rows = tuple((format_list(dict.fromkeys(names), 3), text) for text, names in names_by_text.items())
    note = "System prompts are shown with the actions in one of their orders."
    if len(rows) > MAX_PROMPT_ROWS:
        note += f" {len(rows) - MAX_PROMPT_ROWS:,} more are in run.json."
    return Table("What the models were told", ("Used in", "Text"), rows[:MAX_PROMPT_ROWS], note, prose=True)
