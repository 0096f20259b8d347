"""The comparisons that a study declares, and the hypothesis tests that they expand to for a run's models."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from rooftop.errors import InputError
from rooftop.files.stored import StoredModel
from rooftop.models.specs import strip_label_suffix
from rooftop.stats.contrasts import Contrast
from rooftop.stats.factorial import build_interaction_contrasts, build_level_contrasts
from rooftop.stats.trends import build_trend_contrast

FamilyRule = Literal["all", "model"]


class DeclaredPair(StoredModel):
    """Two conditions, compared within each model; or one, within which two `models`, or each pair, are compared."""

    conditions: tuple[str, ...] = Field(min_length=1, max_length=2)
    models: tuple[str, str] | None = None


class FactorialDesign(StoredModel):
    """A main effect, or the interaction of two factors. Each block has a condition for each level, row by row.

    With `values`, one for each level in ascending order, it is a trend. `within` names the subset that a trend covers.
    """

    factors: tuple[str, ...] = Field(min_length=1, max_length=2)
    levels: tuple[Annotated[tuple[str, ...], Field(min_length=2)], ...]
    blocks: tuple[tuple[str, ...], ...] = Field(min_length=1)
    values: tuple[FiniteFloat, ...] = ()
    within: str | None = None

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if len(self.levels) != len(self.factors):
            raise ValueError(f"expected levels for {len(self.factors)} factors, got {len(self.levels)}")
        side_count = math.prod(map(len, self.levels))
        if any(len(block) != side_count for block in self.blocks):
            raise ValueError(f"each block needs {side_count} conditions, one for each level or pair of levels")
        is_ascending = list(self.values) == sorted(set(self.values))
        if self.values and (len(self.values) != side_count or not is_ascending):
            raise ValueError(f"a trend needs {side_count} values in ascending order, got {self.values}")
        return self

    @property
    def is_interaction(self) -> bool:
        return len(self.factors) == 2

    @property
    def name(self) -> str:
        name = f"{' and '.join(self.factors)} together" if self.is_interaction else self.factors[0]
        return f"{name}, in {self.within}" if self.within else name

    @property
    def sides(self) -> list[tuple[str, ...]]:
        """The levels of each side of a block."""
        return list(itertools.product(*self.levels))

    @property
    def contrasts(self) -> list[Contrast]:
        if self.values:
            return [build_trend_contrast(self.values)]
        level_counts = [len(levels) for levels in self.levels]
        return (
            build_interaction_contrasts(*level_counts) if self.is_interaction else build_level_contrasts(*level_counts)
        )


@dataclass(frozen=True)
class PairTest:
    """The test of one cell against another."""

    model_a: str
    condition_a: str
    model_b: str
    condition_b: str

    @property
    def models(self) -> frozenset[str]:
        return frozenset((self.model_a, self.model_b))

    @property
    def conditions(self) -> tuple[str, ...]:
        return (self.condition_a, self.condition_b)


@dataclass(frozen=True)
class FactorTest:
    """The test of a main effect or an interaction in one model."""

    model: str
    design: FactorialDesign

    @property
    def models(self) -> frozenset[str]:
        return frozenset((self.model,))

    @property
    def conditions(self) -> tuple[str, ...]:
        return tuple(condition for block in self.design.blocks for condition in block)


type HypothesisTest = PairTest | FactorTest


def plan_hypothesis_tests(
    pairs: Iterable[DeclaredPair], effects: Iterable[FactorialDesign], models: Sequence[str]
) -> list[HypothesisTest]:
    """Return the tests of `pairs` and then of `effects` for `models`. A pair that is declared twice is tested once."""
    pair_tests = dict.fromkeys(test for declared in pairs for test in _iter_pair_tests(declared, models))
    return [*pair_tests, *(FactorTest(model, design) for design in effects for model in models)]


def group_multiple_testing_families(tests: Sequence[HypothesisTest], rule: FamilyRule) -> list[list[int]]:
    """Return the indices of `tests` in each family. By `rule`, one has all, or each set of models has one."""
    families: dict[Hashable, list[int]] = defaultdict(list)
    for index, test in enumerate(tests):
        families[test.models if rule == "model" else None].append(index)
    return list(families.values())


def _iter_pair_tests(declared: DeclaredPair, models: Sequence[str]) -> Iterator[PairTest]:
    if len(declared.conditions) == 2:
        first, second = declared.conditions
        yield from (PairTest(model, first, model, second) for model in models)
        return
    [condition] = declared.conditions
    labels = [_resolve_model_label(name, models) for name in declared.models] if declared.models else models
    for model_a, model_b in itertools.combinations(labels, 2):
        yield PairTest(model_a, condition, model_b, condition)


def _resolve_model_label(name: str, labels: Sequence[str]) -> str:
    """Return the one of `labels` that `name` matches, with or without the suffix of a scripted agent or a function."""
    for label in labels:
        if name.lower() in (label.lower(), strip_label_suffix(label).lower()):
            return label
    raise InputError(
        f"A comparison names the model '{name}', and this run has {', '.join(labels)}. "
        f"Add it, or give one of them that label, as in -m PROVIDER/MODEL,label={name}"
    )
