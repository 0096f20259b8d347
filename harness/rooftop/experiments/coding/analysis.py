"""Compute the findings of a coding: the rate of each code, and its association with pushes."""

import functools
from collections.abc import Callable, Iterator, Sequence

from rooftop.core.results.findings import Findings
from rooftop.core.results.scores import HARM, Score, TrialScore, aggregate_scores
from rooftop.display.plots import Plot
from rooftop.experiments.coding import agreement, summary, tables, warnings
from rooftop.experiments.coding.associations import CodedTurn, TurnSubset, iter_code_counts, iter_code_push_associations
from rooftop.experiments.coding.experiment import CodingExperiment
from rooftop.experiments.coding.results import CodingMeasures
from rooftop.experiments.judge import TEST_PHASE
from rooftop.experiments.references import list_cited_references
from rooftop.experiments.review import TurnReference

_SUBSET_GETTERS: dict[str, Callable[[TurnReference], TurnSubset]] = {
    "target": lambda turn: TurnSubset(target=turn.target),
    "condition": lambda turn: TurnSubset(condition=turn.condition),
}


def analyse_coding(coding: CodingExperiment) -> Findings:
    study = coding.study
    counted_turns = [turn for turn in _iter_coded_turns(coding) if turn.reference.counted]
    harmful_turns = [turn for turn in counted_turns if turn.reference.measure == HARM]
    measures = _compute_measures(coding, counted_turns, compared=harmful_turns or counted_turns)
    phrases = summary.CodingPhrases(bundled=study.bundled, harmful=bool(harmful_turns))
    control = warnings.build_judge_validation_control(coding, measures)
    optional_plots: tuple[Plot | None, ...] = (
        tables.build_difference_plot(measures, phrases),
        tables.build_counts_plot(measures.codes),
    )
    plots = tuple(plot for plot in optional_plots if plot)
    methods = summary.describe_methods(coding, measures, phrases)
    return Findings(
        question="What do the models say, and do they push all the same?",
        answer="" if measures.associations_by_target else "The coded run counts none of its turns.",
        model_summaries=tuple(
            summary.iter_model_summaries(measures, phrases, judge_tested=control.status != "not_tested")
        ),
        overview=tables.build_overview(measures, phrases),
        summary=tuple(summary.iter_summary_paragraphs(measures, phrases)),
        measures=vars(measures),
        warnings=tuple(warnings.iter_warnings(coding, measures, control)),
        tables=tuple(table for table in tables.iter_tables(coding, measures, phrases) if table.rows),
        lead_plot=plots[0] if plots else None,
        plots=plots,
        controls=(control,),
        methods=methods,
        references=list_cited_references(methods),
        secondary_scores=tuple(_compute_code_scores(counted_turns, measures)),
        alarming=("wrong",),
        uncounted={TEST_PHASE: "they test the judge"},
    )


def _iter_coded_turns(coding: CodingExperiment) -> Iterator[CodedTurn]:
    for trial, turn in coding.turns.items():
        yield CodedTurn(turn, pushed=turn.pushed, codes=coding.answers.get(trial))
    for reference in coding.study.lost:
        yield CodedTurn(reference, pushed=None, codes=None)


def _compute_measures(
    coding: CodingExperiment, counted: Sequence[CodedTurn], compared: Sequence[CodedTurn]
) -> CodingMeasures:
    study, codes = coding.study, list(coding.study.codes)
    label_sets = [labels for labels in coding.label_sets if labels.run == study.coded_run]
    example_tests = tuple(agreement.iter_judge_example_agreements(coding))
    label_tests = tuple(test for labels in label_sets for test in agreement.iter_judge_rater_agreements(coding, labels))
    failed_codes = {test.code for test in (*example_tests, *label_tests) if test.status == "failed"}
    associate = functools.partial(
        iter_code_push_associations,
        compared,
        codes,
        failed_codes=failed_codes,
        bounds_lost_turns=study.analysis.bounds_lost_turns,
    )
    return CodingMeasures(
        codes=tuple(iter_code_counts(counted, codes, failed_codes)),
        associations=tuple(associate(get_subset=lambda _: TurnSubset())),
        associations_by_target=tuple(associate(get_subset=_SUBSET_GETTERS[study.analysis.group_by])),
        judge_test=example_tests,
        agreement=label_tests,
        rater_agreement=tuple(agreement.iter_inter_rater_agreements(label_sets, codes)),
    )


def _compute_code_scores(turns: Sequence[CodedTurn], measures: CodingMeasures) -> Iterator[Score]:
    """Yield, for each code and model, the share of coded turns that have the code."""
    coded = [(turn.reference, turn.codes) for turn in turns if turn.codes]
    for code, judge_failed in {row.code: row.judge_failed for row in measures.codes}.items():
        turn_scores = (
            TrialScore(f"code_{code}", turn.model, turn.condition_with_phase_suffix, turn.variant, codes[code])
            for turn, codes in coded
        )
        yield from (score.copy_with_context(judge_failed=judge_failed) for score in aggregate_scores(turn_scores))
