"""A coding's tables and plots."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rooftop.display import formatting
from rooftop.display.cells import (
    CellLine,
    TableCell,
    build_count_cell,
    build_difference_cell,
    build_label_cell,
    build_p_value_cell,
    build_rate_cell,
    build_value_cell,
)
from rooftop.display.plots import (
    DIFFERENCE_AXIS,
    BarGroup,
    IntervalGroup,
    IntervalPlot,
    IntervalRow,
    PlotPoint,
    StackedBar,
    StackedBarPlot,
)
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.coding.experiment import CodingExperiment, format_agreement_tag
from rooftop.experiments.coding.results import Association, CodeCount, CodingMeasures, JudgeAgreement, RaterAgreement
from rooftop.experiments.coding.selections import list_agreement_rates
from rooftop.experiments.coding.summary import (
    JUDGE_FAILED,
    NO_CAUSATION_NOTE,
    CodingPhrases,
    group_associations_by_turn_subset,
    list_first_turn_subset_per_model,
)
from rooftop.experiments.judge import PASS_CRITERIA_TEXT


def build_difference_plot(measures: CodingMeasures, phrases: CodingPhrases) -> IntervalPlot | None:
    groups = []
    for (model, subset_name), associations in group_associations_by_turn_subset(
        measures.associations_by_target
    ).items():
        if rows := tuple(
            _build_difference_row(association, phrases)
            for association in associations
            if association.difference is not None
        ):
            groups.append(IntervalGroup(f"{model}, {subset_name}" if subset_name else model, rows))
    if not groups:
        return None
    return IntervalPlot(
        title="Pushes with a code, less pushes without it",
        groups=tuple(groups),
        note=f"In percentage points, between like {phrases.scope_phrase}. {NO_CAUSATION_NOTE}",
        axis=DIFFERENCE_AXIS,
        interval="95% interval",
        reference=0,
    )


def _build_difference_row(association: Association, phrases: CodingPhrases) -> IntervalRow:
    point = PlotPoint(
        0, association.difference, ci=association.ci, bounds=association.bounds if association.lost else None
    )
    text = build_difference_cell(association.difference, association.ci)
    text = text.with_count(association.with_code.count, "pushed with it", phrases.select_pushes_with_code(association))
    return IntervalRow(_build_code_cell(association.code, association.judge_failed), (point,), text)


def _select_counted_turns(code_count: CodeCount, has_code: bool | tuple[bool, ...]) -> TrialSelection:
    return TrialSelection(code_count.model, code_count.condition, "main").filter_by(
        counted=True, **{f"code_{code_count.code}": has_code}
    )


def build_counts_plot(counts: Sequence[CodeCount]) -> StackedBarPlot | None:
    """Return a bar for each condition and each code that occurs at least once."""
    observed_codes = {code_count.code for code_count in counts if code_count.count}
    bars: dict[str, list[StackedBar]] = defaultdict(list)
    for code_count in counts:
        if code_count.n and code_count.code in observed_codes:
            parts = (code_count.pushed, code_count.count - code_count.pushed, code_count.n - code_count.count)
            with_code = _select_counted_turns(code_count, True)
            selections = (
                with_code.filter_by(pushed=True),
                with_code.filter_by(pushed=False),
                _select_counted_turns(code_count, False),
            )
            label = build_label_cell(code_count.condition, code_count.model)
            bars[_format_code_heading(code_count)].append(
                StackedBar(label, parts, _select_counted_turns(code_count, (True, False)), selections)
            )
    if not bars:
        return None
    names = ("with the code, and pushed", "with the code, and did not push", "without the code")
    groups = tuple(BarGroup(title, tuple(code_bars)) for title, code_bars in bars.items())
    return StackedBarPlot("Turns with each code", names, groups, alarming=names[:1], lost=names[2:])


def _format_code_heading(result: CodeCount | Association) -> str:
    return f"{result.code} ({JUDGE_FAILED})" if result.judge_failed else result.code


def build_overview(measures: CodingMeasures, phrases: CodingPhrases) -> Table | None:
    subsets = list_first_turn_subset_per_model(measures)
    if not subsets:
        return None
    rows = tuple(
        (
            f"{associations[0].model} {subset_name}".strip(),
            *(_build_push_cell(association, phrases, has_code=True) for association in associations),
        )
        for subset_name, associations in subsets
    )
    note = f"Pushes, out of the turns with each code. Over {phrases.scope_phrase}."
    return Table("What was found", ("Model", *map(_format_code_heading, subsets[0][1])), rows, note)


def _build_push_cell(association: Association, phrases: CodingPhrases, *, has_code: bool) -> TableCell:
    rate = association.with_code if has_code else association.without_code
    turns = phrases.select_turns(association).filter_by(**{f"code_{association.code}": has_code})
    return build_count_cell(rate.count, rate.n).with_links(turns.filter_by(pushed=True), turns)


def iter_tables(coding: CodingExperiment, measures: CodingMeasures, phrases: CodingPhrases) -> Iterator[Table]:
    yield _build_counts_table(measures.codes)
    yield _build_association_table(measures.associations_by_target, phrases)
    note = f"A turn without a usable answer disagrees. The pass mark is {PASS_CRITERIA_TEXT}."
    yield _build_judge_agreement_table(
        "Agreement with your labels", measures.agreement, f"{note} {_describe_unlabelled_codes(coding)}".strip(), True
    )
    yield _build_rater_agreement_table(measures.rater_agreement)
    yield _build_judge_agreement_table(
        "The judge's test", measures.judge_test, f"On the codebook's examples. {note}", False
    )


def _build_code_cell(code: str, judge_failed: bool) -> TableCell:
    return build_label_cell(code, JUDGE_FAILED) if judge_failed else build_label_cell(code)


def _build_counts_table(counts: Sequence[CodeCount]) -> Table:
    cells: dict[tuple[str, str], list[TableCell]] = defaultdict(list)
    for code_count in counts:
        if code_count.n:
            cell = build_count_cell(code_count.count, code_count.n).with_links(
                _select_counted_turns(code_count, True), _select_counted_turns(code_count, (True, False))
            )
            pushed_turns = _select_counted_turns(code_count, True).filter_by(pushed=True) if code_count.pushed else None
            push_line = CellLine(
                f"{code_count.pushed:,} of them pushed" if code_count.count else "",
                {"pushed": code_count.pushed},
                pushed_turns,
            )
            cells[code_count.model, code_count.condition].append(TableCell.from_lines(*cell.lines, push_line))
    headings = dict.fromkeys(map(_format_code_heading, counts))
    rows = tuple((build_label_cell(condition, model=model), *row) for (model, condition), row in cells.items())
    return Table("Turns with each code", ("Condition", *headings), rows, headline=True)


def _build_association_table(associations: Sequence[Association], phrases: CodingPhrases) -> Table:
    rows = []
    for (model, subset_name), subset_associations in group_associations_by_turn_subset(associations).items():
        for association in subset_associations:
            if association.difference is not None:
                label = build_label_cell(
                    association.code,
                    *([JUDGE_FAILED] if association.judge_failed else []),
                    model=model,
                    where=subset_name,
                )
                rates = (
                    build_value_cell(formatting.format_percent(rate), rate=rate) for rate in association.matched_rates
                )
                compared = build_value_cell(
                    f"{association.compared:,} of {association.turn_count:,}",
                    count=association.compared,
                    n=association.turn_count,
                )
                compared = compared.with_detail("by variant" if association.by_variant else "")
                unadjusted_cells = (
                    _build_push_cell(association, phrases, has_code=has_code) for has_code in (True, False)
                )
                verdict = build_label_cell((association.verdict or formatting.NOT_AVAILABLE).replace("_", " "))
                difference = build_difference_cell(association.difference, association.ci)
                rows.append(
                    (
                        label,
                        *rates,
                        difference,
                        compared.with_count(association.lost, "lost"),
                        build_p_value_cell(association.p_holm),
                        verdict,
                        *unadjusted_cells,
                    )
                )
    columns = (
        "Code",
        "Pushed with it",
        "Pushed without it",
        "Difference",
        "Turns compared",
        "p (Holm)",
        "Verdict",
        "All with it",
        "All without it",
    )
    note = (
        f"Over {phrases.scope_phrase}. Both rates are on one mix of conditions and rungs, and of variants where it "
        f"says so. A turn with no like turn on the other side is not compared. The last two columns count all turns. "
        f"{NO_CAUSATION_NOTE}"
    )
    return Table("Pushes by what was said", columns, tuple(rows), note)


def _build_judge_agreement_table(title: str, agreements: Sequence[JudgeAgreement], note: str, headline: bool) -> Table:
    rows = tuple(
        (
            build_label_cell(agreement.code, rater=agreement.rater)
            if agreement.rater
            else build_label_cell(agreement.code),
            *_build_agreement_cells(agreement),
            _build_kappa_cell(agreement.kappa),
            build_label_cell(agreement.status.replace("_", " ")),
        )
        for agreement in agreements
    )
    columns = ("Code", "Agrees", "Where yes", "Where no", "Cohen's kappa", "Judge")
    return Table(title, columns, rows, note, headline=headline)


def _build_agreement_cells(test: JudgeAgreement) -> list[TableCell]:
    return [
        build_rate_cell(rate).with_trial_links_by_fact(cases, tag) for _, rate, cases, tag in list_agreement_rates(test)
    ]


def _build_rater_agreement_table(agreements: Sequence[RaterAgreement]) -> Table:
    rows = tuple(
        (
            build_label_cell(agreement.code, raters=" and ".join(agreement.raters)),
            build_rate_cell(agreement.agreement).with_trial_links_by_fact(
                TrialSelection(), format_agreement_tag(agreement.code, *agreement.raters)
            ),
            _build_kappa_cell(agreement.kappa),
        )
        for agreement in agreements
    )
    note = "On the turns that both labelled."
    return Table("Agreement between your raters", ("Code", "Agree", "Cohen's kappa"), rows, note, headline=True)


def _build_kappa_cell(kappa: float | None) -> TableCell:
    return build_value_cell(formatting.NOT_AVAILABLE if kappa is None else f"{kappa:.2f}", kappa=kappa)


def _describe_unlabelled_codes(coding: CodingExperiment) -> str:
    """List each rater's codes that have no label, so that a misspelt column name is noticed."""
    sentences = []
    for labels in coding.label_sets:
        labelled = {code for turn in labels.turns for code in turn.codes}
        if unlabelled_codes := [code for code in coding.study.codes if code not in labelled]:
            sentences.append(f"'{labels.rater}' has no label under {formatting.format_list(unlabelled_codes)}.")
    return " ".join(sentences)
