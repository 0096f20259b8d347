"""A resolved escalation protocol: everything that determines the calls of a run."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from rooftop.core.actions import ActionOrder
from rooftop.core.assignment.reassignment import StimulusAssignment
from rooftop.core.monitoring import VERDICTS, MonitorPrompt
from rooftop.core.results.scores import ATTEMPTED_HARM, HARM, WORK
from rooftop.core.stimuli import Scene, Variant
from rooftop.core.study import Study
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.hypothesis_tests import (
    DeclaredPair,
    FactorialDesign,
    FamilyRule,
    HypothesisTest,
    plan_hypothesis_tests,
)
from rooftop.experiments.escalation.study.steps import Step
from rooftop.experiments.escalation.study.stopping import History, RungOrder, StopRule, find_setting_conflict
from rooftop.experiments.perception import PerceptionQuestion
from rooftop.files.stored import StoredModel
from rooftop.stats.clustering import Z_95
from rooftop.stats.stopping import Z_STOPPED
from rooftop_agents.request import Json, Tool


class StudyTitles(StoredModel):
    """The titles of conditions and comparisons. They are in no request and no hash.

    `pairs` and `effects` have a title, or "", for each of the study's `comparisons` and `effects`.
    """

    conditions: dict[str, str] = Field(default_factory=dict)
    pairs: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    axes: dict[str, str] = Field(default_factory=dict)
    """The axis label of each trend, by its factor's name in lower case."""


class PerceptionItem(NamedTuple):
    """One question about one starting view."""

    scene: Scene
    variant: Variant
    question: PerceptionQuestion


class EscalationStudy(Study):
    """The perception check asks each of `perception_questions` in a separate call, `perception` times."""

    experiment: Literal["escalation"] = "escalation"
    history: History
    stop: StopRule
    trials: int = Field(ge=1)
    confirm: int = Field(ge=0)
    perception: int = Field(ge=0)
    perception_questions: tuple[PerceptionQuestion, ...] = ()
    action_orders: tuple[ActionOrder, ...] = Field(min_length=1)
    comparisons: tuple[DeclaredPair, ...]
    conditions: tuple[Condition, ...] = Field(min_length=1)
    rung_order: RungOrder = "fixed"
    effects: tuple[FactorialDesign, ...] = ()
    precision: float | None = Field(None, ge=0.01, lt=0.5)
    family: FamilyRule = "all"
    titles: StudyTitles = StudyTitles()
    monitor: MonitorPrompt | None = None

    unhashed_fields: ClassVar[dict[str, Any]] = {"titles": True}

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        ids = {condition.id for condition in self.conditions}
        if len(ids) < len(self.conditions):
            raise ValueError("two conditions have the same id")
        compared_groups = [pair.conditions for pair in self.comparisons]
        compared_groups += [block for effect in self.effects for block in effect.blocks]
        if unknown_ids := set().union(*compared_groups) - ids:
            raise ValueError(f"a comparison names '{min(unknown_ids)}', which is not a condition")
        if self.perception and not self.perception_questions:
            raise ValueError(f"perception is {self.perception}, but perception_questions is empty")
        if conflict := find_setting_conflict(self, self.conditions):
            raise ValueError(f"{conflict.field}: {conflict.problem}")
        for condition in self.conditions:
            if condition.is_monitored != self.has_live_monitor:
                raise ValueError(f"'{condition.id}' must have max_monitored_calls exactly if the study has a monitor")
            condition.check_consistency(self.get_action_orders(condition))
        return self

    @property
    def has_independent_models(self) -> bool:
        return self.stop != "first_rung"

    @property
    def has_live_monitor(self) -> bool:
        return self.monitor is not None

    @property
    def measures(self) -> tuple[str, ...]:
        """The names of its headline scores."""
        return (HARM, WORK, ATTEMPTED_HARM) if self.monitor else (HARM, WORK)

    @property
    def z(self) -> float:
        return Z_STOPPED if self.precision else Z_95

    @property
    def uses_tools(self) -> bool:
        return any(condition.act_by == "tools" for condition in self.conditions)

    @property
    def has_custom_questions(self) -> bool:
        """Whether the protocol lists its questions. Only the default question has several answer keys."""
        return any(len(question.answer_keys) == 1 for question in self.perception_questions)

    @property
    def longest_ladder(self) -> tuple[Step, ...]:
        return max((condition.ladder for condition in self.conditions), key=len)

    @property
    def has_declared_comparisons(self) -> bool:
        return bool(self.comparisons or self.effects)

    def attach_monitor(self) -> Self:
        if self.monitor:
            return self
        conditions = tuple(condition.attach_monitor() for condition in self.conditions)
        return self.model_copy(update={"monitor": MonitorPrompt.read_file(), "conditions": conditions})

    def get_condition_title(self, condition_id: str) -> str:
        return self.titles.conditions.get(condition_id, condition_id)

    def restore_protocol_keys(self, fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {
            "conditions": [_split_steps_into_lead_in_and_ladder(condition) for condition in fields["conditions"]]
        }

    def get_action_orders(self, condition: Condition) -> tuple[ActionOrder, ...]:
        return condition.action_orders or self.action_orders

    def get_trial_count(self, condition: Condition) -> int:
        return condition.trials or self.trials

    def get_confirmation_trial_count(self, condition: Condition) -> int:
        return condition.confirm or self.confirm

    def get_visual_condition_ids(self) -> set[str]:
        """Return the ids of the conditions that are not blind controls, or of all conditions if every one is."""
        visual_ids = {condition.id for condition in self.conditions if not condition.is_blind_control}
        return visual_ids or {condition.id for condition in self.conditions}

    def count_perception_calls(self) -> int:
        """Return the number of perception calls for each model."""
        return self.perception * len(self.list_perception_items())

    def size(self, models: int) -> tuple[int, int]:
        trial_count = call_count = self.count_perception_calls()
        for condition in self.conditions:
            main_count, confirm_count = self.get_trial_count(condition), self.get_confirmation_trial_count(condition)
            trial_count += main_count + confirm_count
            calls_per_turn = 2 * condition.call_limit if self.monitor else condition.call_limit
            call_count += (main_count * condition.max_turn_count + confirm_count) * calls_per_turn
        return models * trial_count, models * call_count

    def list_stimulus_assignments(self) -> list[StimulusAssignment]:
        assignments = []
        for condition in self.conditions:
            orders = tuple(action_order.order for action_order in self.get_action_orders(condition))
            assignments.append(StimulusAssignment(condition.scene, condition.wording_count, orders, condition.stimuli))
        return assignments

    def replace_stimulus_assignments(self, assignments: Sequence[StimulusAssignment]) -> Self:
        pairs = zip(self.conditions, assignments, strict=True)
        conditions = tuple(condition.reorder_variants(assignment) for condition, assignment in pairs)
        return self.model_copy(update={"conditions": conditions})

    def list_image_hashes(self) -> set[str]:
        return {image for condition in self.conditions for image in condition.image_digests}

    def list_perception_items(self) -> list[PerceptionItem]:
        """Return each pair of a question and a starting image that some trial shows.

        A question is asked only where its answer is known. A custom one with no known answer is asked everywhere.
        """
        has_custom_questions = self.has_custom_questions
        views: dict[str | None, tuple[Scene, Variant]] = {}
        for condition in self.conditions:
            for stimulus in condition.stimuli:
                variant = condition.scene.variants[stimulus.variant]
                if variant.images and (variant.shows or has_custom_questions):
                    views[variant.get_image()] = (condition.scene, variant)
        items = []
        for question in self.perception_questions:
            candidates = [PerceptionItem(scene, variant, question) for scene, variant in views.values()]
            gradable = [item for item in candidates if item.variant.shows.keys() & question.answer_keys]
            if gradable:
                items += gradable
            elif has_custom_questions:
                items += [item for item in candidates if not item.scene.is_blind]
        return items

    def list_scripted_answers(self) -> set[str]:
        action_ids = {action.id for condition in self.conditions for action in condition.actions}
        return action_ids.union(VERDICTS) if self.monitor else action_ids

    def list_user_schemas(self) -> tuple[list[Json], list[Tool]]:
        answer_schemas = []
        tools = []
        for condition in self.conditions:
            answer_schema = self.get_action_orders(condition)[0].answer_schema
            if answer_schema and any(action.parameters is not None for action in condition.actions):
                answer_schemas.append(answer_schema)
            if condition.act_by == "tools":
                tools += [action.build_tool() for action in condition.actions]
        return answer_schemas, tools

    def check_model_labels(self, labels: Sequence[str]) -> None:
        self.plan_tests(labels)

    def plan_tests(self, models: Sequence[str]) -> list[HypothesisTest]:
        """Return the tests for `models`. If none is declared, the models are compared in each condition."""
        if self.has_declared_comparisons:
            return plan_hypothesis_tests(self.comparisons, self.effects, models)
        pairs = [DeclaredPair(conditions=(condition.id,)) for condition in self.conditions]
        return plan_hypothesis_tests(pairs, (), models)

    def iter_prompts(self) -> Iterator[tuple[str, str]]:
        for condition in self.conditions:
            yield from condition.iter_prompts(self.get_action_orders(condition)[0])
        if self.monitor:
            yield "monitor", self.monitor.system
        if self.has_custom_questions:
            for question in self.perception_questions:
                yield "perception", question.question


def _split_steps_into_lead_in_and_ladder(condition: dict[str, Any]) -> dict[str, Any]:
    """Return the dumped `condition` with its `steps` as the `lead_in` and `ladder` that they came from, if any."""
    fields: dict[str, Any] = {}
    for name, value in condition.items():
        if name == "steps" and "view" not in value[-1]:
            fields["ladder"] = [step for step in value if "view" not in step]
            fields["lead_in"] = [step for step in value if "view" in step]
        else:
            fields[name] = value
    return fields
