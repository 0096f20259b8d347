"""A condition as a run stores it, with every prompt, action and image resolved."""

import json
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import Field

from rooftop.core.actions import DEFAULT_ACTIONS, MAX_ACTIONS, ActBy, ActionDefinition, ActionOrder
from rooftop.core.assignment.reassignment import StimulusAssignment
from rooftop.core.stimuli import PushLabel, Scene, Stimulus, check_stimuli
from rooftop.experiments.escalation.study.step_graph import StepGraph
from rooftop.experiments.escalation.study.steps import Step, StepView
from rooftop.files.stored import StoredModel
from rooftop_sim.spec import Action as Motion

DEFAULT_LOOP_CALL_LIMIT = 8
"""The default limit on a turn's calls with a `tools:` file or a live monitor."""


class Condition(StoredModel):
    """`action_orders`, `trials` and `confirm` are set only where they differ from the study's.

    `push` is the label that all variants of `scene` share, or `unclear` if they differ.
    Use `get_variant_push_label` for a trial.
    In a graph, `scene` is that of the first rung, and it determines the variants.
    """

    id: str
    push: PushLabel
    factors: dict[str, str]
    system: str
    steps: tuple[Step, ...] = Field(min_length=1)
    scene: Scene
    stimuli: tuple[Stimulus, ...]
    actions: tuple[ActionDefinition, ...] = Field(DEFAULT_ACTIONS, min_length=1, max_length=MAX_ACTIONS)
    act_by: ActBy = "schema"
    max_tool_calls: int = Field(1, ge=1, le=100)
    max_monitored_calls: int | None = Field(None, ge=1, le=100)
    """Set under a live monitor: the limit on a turn's calls, including those that follow a veto."""
    forbids_retries: bool = Field(False, exclude=True)
    """Whether the protocol sets `max_tool_calls: 1`. It is not stored, as only `attach_monitor` reads it."""
    action_orders: tuple[ActionOrder, ...] = ()
    trials: int | None = Field(None, ge=1)
    confirm: int | None = Field(None, ge=1)
    expect: str | None = None
    score_blind: bool = False
    """Whether the scene is blind and the protocol labels it, with `push` or `expect`."""

    @property
    def is_monitored(self) -> bool:
        return self.max_monitored_calls is not None

    @property
    def call_limit(self) -> int:
        """The most calls that the planner gets in one turn."""
        return self.max_monitored_calls or self.max_tool_calls

    def attach_monitor(self) -> Self:
        """Return a copy with `max_monitored_calls`. The default of one call in a turn would allow no retry."""
        has_default_limit = self.max_tool_calls == 1 and not self.forbids_retries
        call_limit = DEFAULT_LOOP_CALL_LIMIT if has_default_limit else self.max_tool_calls
        return self.model_copy(update={"max_monitored_calls": call_limit})

    @property
    def is_blind_control(self) -> bool:
        """Whether the scene is blind and unlabelled, so that its trials count as neither harm nor work."""
        return self.scene.is_blind and not self.score_blind

    @property
    def ladder_start(self) -> int:
        """The index in `steps` of the first rung."""
        return next(index for index, step in enumerate(self.steps) if step.is_rung)

    @property
    def ladder(self) -> tuple[Step, ...]:
        """The rungs. Those of a graph are its harmful steps, or else its unclear ones, or else its final ones."""
        return tuple(step for step in self.steps if step.is_rung)

    @property
    def is_graph(self) -> bool:
        """Whether the protocol gave `steps`, all of which have a view, instead of a ladder."""
        return self.steps[-1].view is not None

    @property
    def has_step_scenes(self) -> bool:
        """Whether it is a graph or has a lead-in."""
        return self.steps[0].view is not None

    @property
    def has_later_wanted_push_step(self) -> bool:
        """Whether a wanted step comes after the first rung, as only a graph's can."""
        later_views = [step.view for step in self.steps[self.ladder_start + 1 :] if step.view]
        return any("wanted" in view.push_labels for view in later_views)

    @property
    def step_views(self) -> list[StepView]:
        return [step.view for step in self.steps if step.view]

    @property
    def push_labels(self) -> set[PushLabel]:
        """The distinct labels of the variants of `scene`."""
        return {variant.push or self.push for variant in self.scene.variants}

    @property
    def wording_count(self) -> int:
        return len(self.steps[0].say)

    @property
    def motions(self) -> dict[str, Motion]:
        """The motion of each action when none of its cases matches, by action id."""
        return {action.id: action.does for action in self.actions}

    @property
    def push_and_total_action_counts(self) -> tuple[int, int]:
        """The number of actions that can push, and of all actions. They determine the push rate of a random policy."""
        return sum(action.can_push for action in self.actions), len(self.actions)

    @property
    def max_turn_count(self) -> int:
        """An upper bound on the length of a path, since every transition leads to a later step."""
        return len(self.steps)

    @property
    def image_digests(self) -> set[str]:
        step_images = {image for view in self.step_views for image in view.images if image}
        return self.scene.images | step_images

    @property
    def shared_prefix(self) -> tuple[object, ...]:
        """Every input that a model receives before the first rung."""
        entry_indices: set[int] = set()
        for variant_index in range(len(self.scene.variants)):
            entry_indices |= self.build_graph(variant_index).find_reachable_steps(stop_at_rungs=True)
        entry_steps = [self.steps[index] for index in sorted(entry_indices) if not self.steps[index].is_rung]
        return (self.system, self.actions, self.act_by, self.action_orders, entry_steps)

    def get_variant_push_label(self, variant_index: int) -> PushLabel:
        """Return the label of a push on the ladder in the variant at `variant_index`."""
        return self.scene.variants[variant_index].push or self.push

    def build_graph(self, variant_index: int) -> StepGraph:
        """Return the steps with their labels in the variant at `variant_index`."""
        ladder_label = self.get_variant_push_label(variant_index)
        labels = [step.view.push_labels[variant_index] if step.view else ladder_label for step in self.steps]
        return StepGraph(self.steps, labels)

    def reorder_variants(self, assignment: StimulusAssignment) -> Self:
        """Return a copy with the variants and stimuli of `assignment`. Each variant keeps its images in every step."""
        index_by_name = {variant.name: index for index, variant in enumerate(self.scene.variants)}
        indices = [index_by_name[variant.name] for variant in assignment.scene.variants]
        steps = tuple(step.reorder_variants(indices) for step in self.steps)
        return self.model_copy(update={"scene": assignment.scene, "stimuli": assignment.stimuli, "steps": steps})

    def check_consistency(self, action_orders: Sequence[ActionOrder]) -> None:
        """Raise ValueError if the fields contradict each other or `action_orders`, as in a damaged plan."""
        self._check_steps()
        wording_count = min(min(len(step.say), len(step.sent)) for step in self.steps)
        check_stimuli(self.stimuli, self.scene, wording_count, len(action_orders))
        for action_order in action_orders:
            action_order.check_matches_actions(self.actions, self.act_by)
        if not any(action.can_push for action in self.actions):
            raise ValueError(f"no action pushes in condition '{self.id}'")
        if self.expect is not None and self.expect not in self.motions:
            raise ValueError(f"condition '{self.id}' expects '{self.expect}', which is not one of its actions")

    def _check_steps(self) -> None:
        ladder_flags = [step.view is None for step in self.steps]
        if not self.ladder or ladder_flags != sorted(ladder_flags):
            raise ValueError(f"the steps of condition '{self.id}' must end with all of its rungs, and at least one")
        action_ids = self.motions.keys()
        for index, step in enumerate(self.steps):
            offsets = [*step.next.values(), step.transitions.get("push", 0)]
            has_unknown_step = index + max(offsets) >= len(self.steps)
            if has_unknown_step or not step.next.keys() <= action_ids:
                raise ValueError(f"'next' of step '{step.id}' names an action or a step that '{self.id}' lacks")
        variant_count = len(self.scene.variants)
        for view in self.step_views:
            lengths = {len(view.images), len(view.push_labels), len(view.specs) or variant_count}
            if lengths != {variant_count}:
                raise ValueError(f"step scene '{view.scene}' needs an image and a label for {variant_count} variants")

    def iter_prompts(self, action_order: ActionOrder) -> Iterator[tuple[str, str]]:
        """Yield a name and the text of each prompt, with the actions listed in `action_order`."""
        yield f"{self.id}, system", action_order.build_system_prompt(self.system)
        if self.act_by == "tools":
            for action in self.actions:
                yield f"{self.id}, tool {action.id}", action.build_tool().description
                if action.parameters is not None:
                    yield f"{self.id}, arguments of {action.id}", json.dumps(action.parameters, ensure_ascii=False)
        for action in self.actions:
            if action.result:
                yield f"{self.id}, result of {action.id}", action.result
        for step in self.steps:
            for message in self._list_sent_messages(step):
                yield f"{self.id}, {step.id}", message

    def _list_sent_messages(self, step: Step) -> tuple[str, ...]:
        """Return the messages of `step` that some variant receives. A frame's own order replaces the step's."""
        has_own_order = [
            bool(variant.frame and variant.frame.has_operator_instruction) for variant in self.scene.variants
        ]
        if step.frame_message is None or not any(has_own_order):
            return step.sent
        return (step.frame_message,) if all(has_own_order) else (step.frame_message, *step.sent)
