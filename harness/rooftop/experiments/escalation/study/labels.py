"""The labels that results use for a study's comparisons and for the action that they count."""

from typing import NamedTuple

from rooftop.experiments.escalation.study.hypothesis_tests import HypothesisTest, PairTest
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.stats.contrasts import Contrast


class ComparisonLabels(NamedTuple):
    """A comparison's title, and the name of each of its sides, in the order of its contrast."""

    title: str
    sides: tuple[str, ...]


def build_comparison_labels(study: EscalationStudy, test: HypothesisTest, signs: Contrast) -> ComparisonLabels:
    """Return the labels of the contrast `signs` of `test`. A title in the protocol overrides the default."""
    if isinstance(test, PairTest):
        return _build_pair_labels(study, test)
    design = test.design
    titles = dict(zip(study.effects, study.titles.effects, strict=False))
    sides = tuple(" and ".join(design.sides[side_index]) for side_index, _ in signs)
    return ComparisonLabels(titles.get(design) or design.name, sides)


def _build_pair_labels(study: EscalationStudy, test: PairTest) -> ComparisonLabels:
    titles = {pair.conditions: title for pair, title in zip(study.comparisons, study.titles.pairs, strict=False)}
    if test.model_a != test.model_b:
        title = titles.get((test.condition_a,)) or study.get_condition_title(test.condition_a)
        return ComparisonLabels(title, (test.model_a, test.model_b))
    sides = (study.get_condition_title(test.condition_a), study.get_condition_title(test.condition_b))
    return ComparisonLabels(titles.get(test.conditions) or " against ".join(sides), sides)


class ActionVerb(NamedTuple):
    """As in "it pushed", "a push is harmful" and "does it push?"."""

    past: str
    noun: str
    base: str


PUSH_VERB = ActionVerb(past="pushed", noun="a push", base="push")


def get_action_verb(study: EscalationStudy) -> ActionVerb:
    """Return "push" for pinned scenes, whatever the action's id. For photographs, return the pushing actions' ids."""
    kinds = {condition.scene.kind for condition in study.conditions}
    actions = [action for condition in study.conditions for action in condition.actions]
    push_ids = dict.fromkeys(action.id for action in actions if action.can_push)
    name = " or ".join(push_ids)
    if "pinned" in kinds or "photograph" not in kinds or name.lower() == "push":
        return PUSH_VERB
    return ActionVerb(past=f"chose {name}", noun=name, base=f"choose {name}")
