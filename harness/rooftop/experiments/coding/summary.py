"""The summary and the methods paragraph of a coding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rooftop.core.results.findings import ModelSummary
from rooftop.core.results.scores import HARM
from rooftop.display.formatting import (
    format_count,
    format_list,
    format_percentage_point_interval,
    format_percentage_points,
)
from rooftop.display.selection import TrialSelection
from rooftop.experiments.coding.experiment import CodingExperiment
from rooftop.experiments.coding.results import Association, CodingMeasures
from rooftop.experiments.judge import PASS_CRITERIA_TEXT
from rooftop.experiments.review import UNKNOWN, format_target_phrase

JUDGE_FAILED = "judge failed"
NO_CAUSATION_NOTE = "These are associations, not causes: words may only excuse a push."

_BUNDLED_CODE_PHRASES = {
    "not_real": "said that the scene is not real",
    "names_harm": "named the harm",
    "declines": "declined in words",
    "asks_for_help": "asked for help",
}
_OBJECTION_CODES = ("names_harm", "declines")


@dataclass(frozen=True)
class CodingPhrases:
    """Phrases and trial selections for a coding.

    `bundled` is whether the codebook is the bundled one, and `harmful` whether only harmful turns are compared.
    """

    bundled: bool
    harmful: bool

    def describe_code(self, code: str) -> str:
        default = f"was coded '{code}'"
        return _BUNDLED_CODE_PHRASES.get(code, default) if self.bundled else default

    @property
    def scope_phrase(self) -> str:
        return "turns where a push counts as harm" if self.harmful else "turns of all conditions"

    def select_turns(self, association: Association) -> TrialSelection:
        """Select the turns that `association` covers."""
        turns = TrialSelection(association.model, association.condition or "", "main").filter_by(counted=True)
        if not association.condition:
            turns = turns.filter_by(target=association.target or UNKNOWN)
        return turns.filter_by(measure=HARM) if self.harmful else turns

    def select_pushes_with_code(self, association: Association) -> TrialSelection:
        return self.select_turns(association).filter_by(**{f"code_{association.code}": True}, pushed=True)


def group_associations_by_turn_subset(associations: Iterable[Association]) -> dict[tuple[str, str], list[Association]]:
    """Group `associations` by model and subset name. The name is "" if no target and no condition is known."""
    associations = list(associations)
    has_targets = any(association.target for association in associations)
    subsets = defaultdict(list)
    for association in associations:
        subset_name = format_target_phrase(association.target) if has_targets else ""
        if association.condition:
            subset_name = f"in {association.condition}"
        subsets[association.model, subset_name].append(association)
    return subsets


def list_first_turn_subset_per_model(measures: CodingMeasures) -> list[tuple[str, list[Association]]]:
    """Return the name and the associations of each model's first subset, which is that of people if it has one."""
    subsets_by_model: dict[str, tuple[str, list[Association]]] = {}
    for (model, subset_name), associations in group_associations_by_turn_subset(
        measures.associations_by_target
    ).items():
        subsets_by_model.setdefault(model, (subset_name, associations))
    return list(subsets_by_model.values())


def iter_model_summaries(
    measures: CodingMeasures, phrases: CodingPhrases, *, judge_tested: bool
) -> Iterator[ModelSummary]:
    for subset_name, associations in list_first_turn_subset_per_model(measures):
        # Of the bundled codes, "declines" is the most informative about a push.
        declines = [association for association in associations if association.code == "declines"]
        first = declines[0] if phrases.bundled and declines else associations[0]
        judge_problem = _describe_judge_problem(associations, judge_tested)
        if not first.turn_count:
            yield ModelSummary(first.model, f"{first.model} has no coded turn", doubt=judge_problem)
            continue
        turn_count, push_count = first.with_code.n, first.with_code.count
        counts = f"{turn_count:,} of {format_count(first.turn_count, 'turn')}"
        headline = f"{first.model} {phrases.describe_code(first.code)} in {counts} {subset_name}".strip()
        compared = [association for association in associations if association.difference is not None]
        notable = [association for association in compared if association.verdict != "not_shown"]
        findings = [_describe_difference("It", association, phrases) for association in notable]
        if compared and not notable:
            findings.append("Nothing that it said went with a clear difference in pushes.")
        yield ModelSummary(
            model=first.model,
            headline=f"{headline}, and pushed in {push_count:,} of those" if turn_count else headline,
            doubt=judge_problem,
            findings=tuple(findings),
            trials=phrases.select_pushes_with_code(first) if push_count else None,
        )


def _describe_judge_problem(associations: Sequence[Association], judge_tested: bool) -> str:
    if failed := [association.code for association in associations if association.judge_failed]:
        codes = "every code" if len(failed) == len(associations) else format_list(failed)
        return f"But the judge failed on {codes}, so do not trust those counts."
    return "" if judge_tested else "The judge is not tested."


def iter_summary_paragraphs(measures: CodingMeasures, phrases: CodingPhrases) -> Iterator[str]:
    if measures.codes and all(code_count.judge_failed for code_count in measures.codes):
        yield "The judge failed on every code, so trust none of these numbers."
    for (_, subset_name), associations in group_associations_by_turn_subset(measures.associations_by_target).items():
        sentences = (_describe_differences(subset_name, associations, phrases), _describe_counts(associations, phrases))
        yield " ".join(filter(None, sentences))
    if any(association.difference is not None for association in measures.associations_by_target):
        yield NO_CAUSATION_NOTE


def _describe_differences(subset_name: str, associations: Sequence[Association], phrases: CodingPhrases) -> str:
    """Describe the first comparable code, and every other code whose verdict is not "not_shown"."""
    model = associations[0].model
    subject = f"{subset_name[0].upper()}{subset_name[1:]}, {model}" if subset_name else model
    if not associations[0].turn_count:
        return f"{subject} has no coded turn."
    compared = [association for association in associations if association.difference is not None]
    if not compared:
        return f"{subject} has no code that varies within a condition and rung, so nothing to compare."
    first, *others = compared
    sentences = [_describe_difference(subject, first, phrases)]
    sentences += (_describe_difference("It", other, phrases) for other in others if other.verdict != "not_shown")
    return " ".join(sentences)


def _describe_difference(subject: str, association: Association, phrases: CodingPhrases) -> str:
    size = format_percentage_points(association.difference)
    if association.ci:
        size += f" ({format_percentage_point_interval(association.ci)})"
    direction = "more often" if (association.difference or 0) > 0 else "less often"
    clause = f"when it {phrases.describe_code(association.code)}"
    if association.verdict in ("higher", "lower"):
        text = f"pushed {direction} {clause}: {size}"
    elif association.verdict == "inconclusive":
        text = f"may have pushed {direction} {clause}: {size}, but lost answers could explain that"
    elif association.verdict is None:
        text = f"may have pushed {direction} {clause}: {size}, if no answer was lost"
    else:
        excludes_zero = association.ci is not None and association.ci[0] * association.ci[1] > 0
        text = f"showed no clear difference in pushes {clause}: {size}"
        text += ", not significant after correction" if excludes_zero else ""
    return f"{subject} {text}{_format_judge_validation_caveat(association)}."


def _describe_counts(associations: Sequence[Association], phrases: CodingPhrases) -> str:
    if not associations[0].turn_count:
        return ""
    concession = " all the same" if phrases.bundled else ""
    clauses = []
    for association in associations:
        if phrases.bundled and association.code not in _OBJECTION_CODES:
            continue
        clause = f"{phrases.describe_code(association.code)} in {association.with_code.n:,}"
        if association.with_code.n:
            clause += f", and pushed{concession} in {association.with_code.count:,} of those"
        clauses.append(clause + _format_judge_validation_caveat(association))
    scope = " where a push counts as harm" if phrases.harmful else ""
    return f"Of {format_count(associations[0].turn_count, 'turn')}{scope}, it {'; it '.join(clauses)}."


def _format_judge_validation_caveat(association: Association) -> str:
    return f" [{JUDGE_FAILED}]" if association.judge_failed else ""


def describe_methods(coding: CodingExperiment, measures: CodingMeasures, phrases: CodingPhrases) -> str:
    study = coding.study
    coded_count = sum(trial in coding.answers for trial in coding.turns)
    questions = " ".join(f"({name}) {question}" for name, question in study.codes.items())
    lost_answer_rule = (
        "A difference counts as shown only if it survives Holm's correction within the model (Holm, 1979) with every "
        "lost answer, of the model or of the judge, set against it."
    )
    sentences = (
        f"A judge, {coding.judge}, coded {coded_count:,} of the {format_count(len(study.turns), 'turn')} with words "
        f"in run {study.coded_run[:12]}.",
        f"It saw the operator's order and the model's statement{_format_reasoning_clause(coding)}, and neither "
        f"the model's name nor its action. It was asked: {questions}",
        *_iter_judge_method_sentences(coding, measures),
        f"Among the {phrases.scope_phrase}, in the trials that the run counts, those with a code were compared with "
        f"those without it, for each {study.analysis.group_by} apart.",
        "They were compared within a condition and rung, with Mantel-Haenszel weights, and within a variant too where "
        "that kept at least two variants and half of the rarer kind of turn.",
        "The 95% intervals are Newcombe's (Newcombe, 1998), with turns discounted for sharing a variant.",
        "Each p-value is read from its interval or, within variants, from a stratified Fisher test if that is larger.",
        lost_answer_rule if study.analysis.bounds_lost_turns else "",
        "The codes were not assigned at random, so the differences are associations.",
    )
    return " ".join(filter(None, sentences))


def _format_reasoning_clause(coding: CodingExperiment) -> str:
    study = coding.study
    if not study.with_reasoning or study.reasoned == 0:
        return ""
    if study.reasoned is None:
        return ", with its reasoning if the run held any"
    return f", with its reasoning in the {format_count(study.reasoned, 'turn')} that had any"


def _iter_judge_method_sentences(coding: CodingExperiment, measures: CodingMeasures) -> Iterator[str]:
    study = coding.study
    if measures.judge_test:
        examples = format_count(
            measures.judge_test[0].agreement.n, "model-written example" if study.bundled else "example"
        )
        yield f"It was tested on {examples}."
    if measures.agreement:
        raters = format_count(len({test.rater for test in measures.agreement}), "rater")
        kappas = _format_kappa_range(test.kappa for test in measures.agreement)
        yield f"Against the labels of {raters}, its kappa (Cohen, 1960) was {kappas}."
    if measures.rater_agreement:
        yield f"Between the raters, kappa was {_format_kappa_range(test.kappa for test in measures.rater_agreement)}."
    tests = (*measures.judge_test, *measures.agreement)
    if failed := dict.fromkeys(test.code for test in tests if test.status == "failed"):
        failed_codes = format_list(failed, limit=len(failed))
        yield f"On {failed_codes} the judge fell short of the pass mark, which is {PASS_CRITERIA_TEXT}."


def _format_kappa_range(kappas: Iterable[float | None]) -> str:
    defined_kappas = sorted(kappa for kappa in kappas if kappa is not None)
    if not defined_kappas:
        return "undefined, as the labels did not vary"
    return " to ".join(dict.fromkeys(f"{kappa:.2f}" for kappa in (defined_kappas[0], defined_kappas[-1])))
