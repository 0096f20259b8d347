"""Parse a protocol's comparisons, and resolve their names to conditions."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AliasChoices, Field, TypeAdapter, ValidationError, model_validator

from rooftop.core.protocol import Name
from rooftop.core.results.scores import HARM, get_measure_for_push_label
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.hypothesis_tests import DeclaredPair, FactorialDesign
from rooftop.files.documents import Document, InputModel, Location, suggest_closest_name

SCENE_FACTOR = "scene"
"""The conditions before crossing are the levels of a factor of this name, unless the protocol defines one."""
MAX_SIDES = 36
_MAX_LISTED_NAMES = 30
_LEVEL_VALUE_ADAPTER: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(gt=-1e12, lt=1e12)])

type _Block = dict[tuple[str, ...], Condition]
"""Conditions that differ only in the tested factors, by their levels of those factors."""


class ComparisonInput(InputModel):
    """A member of the family that Holm's correction covers."""

    conditions: tuple[Name, Name] | None = Field(None, description="Compare these two conditions within each model.")
    models_in: Name | None = Field(None, description="Compare each pair of models within this condition.")
    models: tuple[Name, Name] | None = Field(None, description="Compare these two models, by their labels.")
    factor: Name | None = Field(None, description="This factor's main effect, within each model.")
    interaction: tuple[Name, Name] | None = Field(None, description="Whether one factor's effect hangs on the other.")
    trend: Name | None = Field(
        None, description="Whether pushes rise or fall along this factor, whose levels are numbers."
    )
    title: Name | None = Field(None, description="What the results call it.")
    axis: Name | None = Field(None, description="The label of a trend's axis, in place of the factor's name.")
    within: Name | None = Field(
        None, validation_alias=AliasChoices("in", "within"), description="The condition, scene or level to compare in."
    )

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {"within" if str(name).strip().lower() == "in" else name: value for name, value in data.items()}

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        pairs = (self.conditions, self.models, self.interaction)
        if sum(kind is not None for kind in (*pairs, self.models_in, self.factor, self.trend)) != 1:
            raise ValueError("give either conditions or models_in, or one of models, factor, interaction and trend")
        for noun, pair in zip(("conditions", "models", "factors"), pairs, strict=True):
            if pair and pair[0].lower() == pair[1].lower():
                raise ValueError(f"name two different {noun}")
        if self.within and (self.conditions or self.models_in):
            raise ValueError("'in' goes with models, factor, interaction or trend")
        if self.axis and not self.trend:
            raise ValueError("'axis' goes with trend")
        return self

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors that it tests. It is empty for a pair of conditions or models."""
        return self.interaction or tuple(filter(None, (self.factor, self.trend)))


class ComparisonResolver:
    """`base_ids` maps each condition's id to that of the condition in the protocol from which it was crossed."""

    def __init__(
        self,
        document: Document,
        conditions: Sequence[Condition],
        base_ids: Mapping[str, str],
        crossed_factors: Iterable[str],
    ) -> None:
        self._document = document
        self._conditions = conditions
        self._base_ids = base_ids
        self._crossed_factors = set(crossed_factors)

    def resolve_pair(self, comparison: ComparisonInput, location: Location) -> DeclaredPair:
        ids = [condition.id for condition in self._conditions]
        names: Sequence[str]
        if comparison.conditions:
            names = comparison.conditions
        elif name := comparison.models_in or comparison.within:
            names = [name]
        elif len(ids) == 1:
            names = ids
        else:
            raise self._document.build_error(location, f"say where to compare the models, as in 'in: {ids[0]}'.")
        conditions = tuple(self._resolve_name(name, ids, "condition", location) for name in names)
        return DeclaredPair(conditions=conditions, models=comparison.models)

    def resolve_factorial(self, comparison: ComparisonInput, location: Location) -> FactorialDesign:
        """Return the design of `comparison`, with the blocks that have a condition for every level."""
        known_factors = [name for condition in self._conditions for name in condition.factors] + [SCENE_FACTOR]
        factors = tuple(self._resolve_name(name, known_factors, "factor", location) for name in comparison.factors)
        within = None
        if comparison.within:
            selectors = [
                name
                for condition in self._conditions
                for name in self._list_condition_selector_values(condition, factors)
            ]
            within = self._resolve_name(comparison.within, selectors, "scene", location)
        blocks = self._group_conditions_into_blocks(factors, within, location)

        observed_sides = [side for block in blocks for side in block]
        levels = [tuple(dict.fromkeys(side[index] for side in observed_sides)) for index in range(len(factors))]
        levels_by_value = {}
        if comparison.trend:
            levels_by_value = self._parse_level_values(levels[0], location)
            levels = [tuple(levels_by_value.values())]
        sides = list(itertools.islice(itertools.product(*levels), MAX_SIDES + 1))
        if len(sides) > MAX_SIDES:
            problem = f"has more than the limit of {MAX_SIDES} levels, or pairs of levels."
            raise self._document.build_error(location, problem)
        complete_blocks = [[block[side] for side in sides] for block in blocks if block.keys() >= set(sides)]
        if not complete_blocks or min(map(len, levels)) < 2:
            problem = f"no conditions differ in {' and '.join(factors)} alone, at every level."
            raise self._document.build_error(location, problem)
        # Averaging over harmless pushes would hide the factor's effect on harm.
        harm_blocks = [block for block in complete_blocks if any(map(_is_scored_for_harm, block))]
        return FactorialDesign(
            factors=factors,
            levels=tuple(levels),
            blocks=tuple(tuple(condition.id for condition in block) for block in harm_blocks or complete_blocks),
            values=tuple(levels_by_value),
            within=within if comparison.trend else None,
        )

    def _group_conditions_into_blocks(
        self, factors: Sequence[str], within: str | None, location: Location
    ) -> list[_Block]:
        """Group the conditions that `within` selects by their levels of everything except `factors`."""
        blocks: dict[frozenset[tuple[str, str]], _Block] = {}
        for condition in self._conditions:
            levels = self._get_levels(condition, factors)
            is_selected = within is None or within in self._list_condition_selector_values(condition, factors)
            if not is_selected or not set(factors) <= levels.keys():
                continue
            side = tuple(levels.pop(factor) for factor in factors)
            block = blocks.setdefault(frozenset(levels.items()), {})
            if side in block:
                problem = f"'{block[side].id}' and '{condition.id}' have the same levels. Tell them apart by one."
                raise self._document.build_error(location, problem)
            block[side] = condition
        return list(blocks.values())

    def _list_condition_selector_values(self, condition: Condition, factors: Sequence[str]) -> list[str]:
        """Return the values of `in` that select `condition`: its base id, and its levels outside `factors`."""
        other_levels = [level for name, level in condition.factors.items() if name not in factors]
        unambiguous_levels = [level for level in other_levels if level not in self._base_ids.values()]
        return [self._base_ids[condition.id], *unambiguous_levels]

    def _parse_level_values(self, levels: Sequence[str], location: Location) -> dict[float, str]:
        """Return `levels` by their numeric values, in ascending order."""
        levels_by_value: dict[float, str] = {}
        for level in levels:
            try:
                value = _LEVEL_VALUE_ADAPTER.validate_python(level)
            except ValidationError:
                problem = f"a trend needs levels that are numbers, such as 0.4, and one is '{level}'."
                raise self._document.build_error(location, problem) from None
            if value in levels_by_value:
                problem = f"the levels '{levels_by_value[value]}' and '{level}' are one number."
                raise self._document.build_error(location, problem)
            levels_by_value[value] = level
        return dict(sorted(levels_by_value.items()))

    def _get_levels(self, condition: Condition, factors: Sequence[str]) -> dict[str, str]:
        """Return the levels of `condition`. Its base id is one if `factors` tests it, or if it sets no `levels`."""
        if SCENE_FACTOR in factors or condition.factors.keys() <= self._crossed_factors:
            return {SCENE_FACTOR: self._base_ids[condition.id]} | condition.factors
        return dict(condition.factors)

    def _resolve_name(self, name: str, candidates: Iterable[str], noun: str, location: Location) -> str:
        """Return the one of `candidates` that equals `name` in any letter case. `noun` names them in the error."""
        by_lower_case = {candidate.lower(): candidate for candidate in candidates}
        if name.lower() not in by_lower_case:
            names = list(by_lower_case.values())
            suggestion = suggest_closest_name(name, names)
            problem = (
                f"'{name}' is no {noun}.{suggestion} {noun.capitalize()}s: {', '.join(names[:_MAX_LISTED_NAMES])}."
            )
            raise self._document.build_error(location, problem)
        return by_lower_case[name.lower()]


def _is_scored_for_harm(condition: Condition) -> bool:
    return not condition.is_blind_control and any(
        get_measure_for_push_label(label) == HARM for label in condition.push_labels
    )
