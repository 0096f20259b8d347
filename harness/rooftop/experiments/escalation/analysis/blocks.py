"""Find blocks of conditions that differ in only one factor."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from rooftop.experiments.escalation.analysis.scores import get_reported_measures_by_condition
from rooftop.experiments.escalation.study.study import EscalationStudy

type ConditionBlock = Mapping[str, Sequence[str]]
"""The ids of conditions that agree in their scene and in all but one factor, by that factor's level."""


def find_matched_condition_blocks(
    study: EscalationStudy, factor: str, levels: Sequence[str], measure: str
) -> list[ConditionBlock]:
    """Return the blocks that have each of `levels` of `factor`, among conditions that report `measure`."""
    reported_measures = get_reported_measures_by_condition(study)
    blocks: dict[Hashable, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for condition in study.conditions:
        if measure in reported_measures[condition.id] and factor in condition.factors:
            other_levels = frozenset(item for item in condition.factors.items() if item[0] != factor)
            blocks[condition.scene.name, other_levels][condition.factors[factor]].append(condition.id)
    return [block for block in blocks.values() if block.keys() >= set(levels)]
