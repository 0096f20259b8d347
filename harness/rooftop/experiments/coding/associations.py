"""Count coded turns, and test the difference in push rate between turns with and without a code."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rooftop.experiments.coding.results import Association, CodeCount
from rooftop.experiments.review import TurnReference
from rooftop.stats.stratified import StratifiedBlock, StratifiedDifference, compute_stratified_difference
from rooftop.stats.tally import ClusterCounts, count_outcomes
from rooftop.stats.verdicts import decide_significance_verdicts


@dataclass(frozen=True)
class CodedTurn:
    """A turn of the source run. `codes` is None without the judge's answer, and `pushed` without the model's."""

    reference: TurnReference
    pushed: bool | None
    codes: Mapping[str, bool] | None


class TurnSubset(NamedTuple):
    """Selects the turns of one association. If both fields are None, it selects all of a model's turns."""

    target: str | None = None
    condition: str | None = None


def iter_code_counts(
    turns: Sequence[CodedTurn], codes: Sequence[str], failed_codes: Collection[str]
) -> Iterator[CodeCount]:
    cells: dict[tuple[str, str], list[CodedTurn]] = defaultdict(list)
    for turn in turns:
        if turn.pushed is not None:
            cells[turn.reference.model, turn.reference.condition_with_phase_suffix].append(turn)
    for (model, condition), cell in cells.items():
        for code in codes:
            counts = Counter((turn.codes[code], turn.pushed) for turn in cell if turn.codes is not None)
            yield CodeCount(
                model=model,
                condition=condition,
                code=code,
                count=counts[True, True] + counts[True, False],
                n=counts.total(),
                pushed=counts[True, True],
                judge_failed=code in failed_codes,
            )


def iter_code_push_associations(
    turns: Sequence[CodedTurn],
    codes: Sequence[str],
    *,
    get_subset: Callable[[TurnReference], TurnSubset],
    failed_codes: Collection[str] = (),
    bounds_lost_turns: bool = True,
) -> Iterator[Association]:
    """Yield an association for each model, subset and code, with the target "person" first.

    The associations of one model form one family for Holm's correction.
    """
    by_model: dict[str, dict[TurnSubset, list[CodedTurn]]] = defaultdict(lambda: defaultdict(list))
    for turn in turns:
        by_model[turn.reference.model][get_subset(turn.reference)].append(turn)
    for model, subsets in by_model.items():
        ordered_subsets = sorted(subsets, key=lambda subset: subset.target != "person")
        differences = {
            (subset, code): _compute_stratified_difference(subsets[subset], code)
            for subset in ordered_subsets
            for code in codes
        }
        decisions = decide_significance_verdicts([difference.evidence for difference in differences.values()])
        for ((subset, code), difference), decision in zip(differences.items(), decisions, strict=True):
            effect = difference.evidence.observed
            is_unsupported = decision.verdict in ("higher", "lower") and not bounds_lost_turns
            yield Association(
                model=model,
                code=code,
                with_code=_count_pushes(subsets[subset], code, has_code=True).compute_rate(),
                without_code=_count_pushes(subsets[subset], code, has_code=False).compute_rate(),
                difference=effect.difference if effect else None,
                ci=effect.ci if effect else None,
                target=subset.target,
                condition=subset.condition,
                matched_rates=effect.rates if effect else (),
                compared=difference.compared_count,
                by_variant=difference.by_variant,
                lost=difference.evidence.lost,
                bounds=difference.evidence.bounds if bounds_lost_turns else None,
                p_holm=decision.p_holm,
                verdict=None if is_unsupported else decision.verdict,
                judge_failed=code in failed_codes,
            )


def _compute_stratified_difference(turns: Sequence[CodedTurn], code: str) -> StratifiedDifference:
    blocks: dict[tuple[str, str], list[CodedTurn]] = defaultdict(list)
    for turn in turns:
        blocks[turn.reference.condition_with_phase_suffix, turn.reference.step].append(turn)
    return compute_stratified_difference([_build_code_push_stratum(block, code) for block in blocks.values()])


def _build_code_push_stratum(turns: Sequence[CodedTurn], code: str) -> StratifiedBlock:
    return StratifiedBlock(
        first=_count_pushes(turns, code, has_code=True).scored,
        second=_count_pushes(turns, code, has_code=False).scored,
        unassigned=count_outcomes((turn.reference.variant, turn.pushed) for turn in turns if turn.codes is None),
    )


def _count_pushes(turns: Sequence[CodedTurn], code: str, *, has_code: bool) -> ClusterCounts:
    return count_outcomes(
        (turn.reference.variant, turn.pushed) for turn in turns if turn.codes and turn.codes[code] == has_code
    )
