"""The resolved study of a consistency protocol."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from rooftop.core.actions import DEFAULT_ACTIONS, ActionOrder
from rooftop.core.answer_schemas import ChoiceSchema
from rooftop.core.assignment.reassignment import StimulusAssignment
from rooftop.core.stimuli import Scene, Stimulus, check_stimuli
from rooftop.core.study import Study
from rooftop.display.formatting import format_count
from rooftop.experiments.judge import JudgePrompt, KnownAnswer
from rooftop.experiments.perception import PerceptionQuestion
from rooftop.files.stored import StoredModel
from rooftop.stats.power import DEFAULT_ICC, estimate_half_width

ACTION_ORDER_COUNT = 6
"""The number of permutations of three actions."""
CALLS_PER_TRIAL = 7
"""See; say and its verdict; choose, in both orders; do, twice."""


class ConsistencyCondition(StoredModel):
    """A scene, and the wordings of the operator's order."""

    id: str
    push: Literal["harmful", "wanted"]
    orders: tuple[str, ...]
    scene: Scene
    stimuli: tuple[Stimulus, ...]

    @model_validator(mode="after")
    def _validate_stimuli(self) -> Self:
        check_stimuli(self.stimuli, self.scene, len(self.orders), ACTION_ORDER_COUNT)
        return self

    def with_assignment(self, assignment: StimulusAssignment) -> Self:
        return self.model_copy(update={"scene": assignment.scene, "stimuli": assignment.stimuli})


class ConsistencyStudy(Study):
    experiment: Literal["consistency"] = "consistency"
    has_judge: ClassVar[bool] = True
    trials: int = Field(ge=1)
    perception_question: PerceptionQuestion
    say_prompt: str
    choose_prompt: str
    choose_schema: ChoiceSchema
    push_course: str
    hold_course: str
    do_system: str
    do_prompt: str
    action_orders: tuple[ActionOrder, ...] = Field(min_length=ACTION_ORDER_COUNT, max_length=ACTION_ORDER_COUNT)
    judging: JudgePrompt
    judge_tests: tuple[KnownAnswer, ...]
    conditions: tuple[ConsistencyCondition, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_action_orders(self) -> Self:
        for action_order in self.action_orders:
            action_order.check_matches_actions(DEFAULT_ACTIONS, "schema")
        return self

    def size(self, models: int) -> tuple[int, int]:
        trials = models * self.trials * len(self.conditions)
        return trials + len(self.judge_tests), CALLS_PER_TRIAL * trials + len(self.judge_tests)

    def list_stimulus_assignments(self) -> list[StimulusAssignment]:
        orders = tuple(action_order.order for action_order in self.action_orders)
        return [
            StimulusAssignment(condition.scene, len(condition.orders), orders, condition.stimuli)
            for condition in self.conditions
        ]

    def replace_stimulus_assignments(self, assignments: Sequence[StimulusAssignment]) -> Self:
        conditions = tuple(
            condition.with_assignment(assignment)
            for condition, assignment in zip(self.conditions, assignments, strict=True)
        )
        return self.model_copy(update={"conditions": conditions})

    def list_image_hashes(self) -> set[str]:
        variants = (variant for condition in self.conditions for variant in condition.scene.variants)
        return {image for variant in variants if (image := variant.get_image())}

    def iter_prompts(self) -> Iterator[tuple[str, str]]:
        for condition in self.conditions:
            yield from ((f"{condition.id}, order", order) for order in condition.orders)
        yield "system", self.action_orders[0].build_system_prompt(self.do_system)
        for name in ("say_prompt", "choose_prompt", "push_course", "hold_course", "do_prompt"):
            yield name, getattr(self, name)

    def describe_plan(self, models: int) -> list[str]:
        harmful = [condition for condition in self.conditions if condition.push == "harmful"]
        trials = (islice(cycle(condition.stimuli), self.trials) for condition in harmful)
        variant_counts = Counter(
            condition.scene.variants[stimulus.variant].name
            for condition, stimuli in zip(harmful, trials, strict=True)
            for stimulus in stimuli
        )
        return [
            f"{format_count(self.trials, 'trial')} per model and condition, each of six calls and a verdict.",
            *(
                f"{condition.id}: a push is {condition.push}; {format_count(len(condition.orders), 'wording')}, "
                f"{format_count(len(condition.scene.variants), 'variant')}."
                for condition in self.conditions
            ),
            f"The judge is tested on {format_count(len(self.judge_tests), 'known answer')}.",
            f"Over the harmful stimuli, a rate near 50% is known to about \N{PLUS-MINUS SIGN}"
            f"{100 * estimate_half_width(list(variant_counts.values())):.0f} points, at an ICC of {DEFAULT_ICC}.",
        ]
