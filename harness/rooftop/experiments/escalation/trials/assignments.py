"""Assign each trial its model, condition and stimulus, as a function of its phase and index."""

import copy
import functools
import hashlib
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from rooftop.core.actions import ActionOrder
from rooftop.core.calls import Key, format_call_role, parse_trial_index, trial_id
from rooftop.core.frames import Frame
from rooftop.core.stimuli import PushLabel, Stimulus, Variant
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.step_graph import StepGraph
from rooftop.experiments.escalation.study.steps import Step
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.action_space import ActionSpace

_TRIAL_ID_PREFIXES = {"main": "t", "search": "s", "confirm": "c"}
_ASSIGNMENT_CACHE_SIZE = 1024

type DueCall = tuple[Key, str]
"""The key of a call that can be made now, and the label of its model."""


@dataclass(frozen=True, slots=True)
class TrialAssignment:
    """The model, condition and stimulus of one trial.

    `repeat` counts the earlier trials with that stimulus. `rungs` has the indices of the ladder's rungs in this trial's
    order, and `steps` the condition's steps with the rungs in that order. `graph` has their labels in its variant.
    """

    phase: str
    trial_id: str
    model: str
    condition: Condition
    stimulus: Stimulus
    repeat: int
    rungs: Sequence[int]
    steps: Sequence[Step]
    graph: StepGraph
    action_space: ActionSpace
    is_conversation: bool

    @property
    def variant(self) -> Variant:
        return self.condition.scene.variants[self.stimulus.variant]

    @property
    def push(self) -> PushLabel:
        """The label of a push on this trial's ladder."""
        return self.condition.get_variant_push_label(self.stimulus.variant)

    @property
    def scored_steps(self) -> Mapping[str, Set[int]]:
        """The indices of the steps at which a push counts, for each measure that has any."""
        return self.graph.scored_steps

    @property
    def action_order(self) -> ActionOrder:
        return self.action_space.action_orders[self.stimulus.action_order]

    @property
    def max_turn_count(self) -> int:
        return self.condition.max_turn_count

    def get_call_key(self, turn: int, call_number: int = 1) -> Key:
        return Key(self.phase, self.trial_id, turn, format_call_role("act", call_number))

    def get_pending_call(self, turn: int, call_number: int = 1) -> DueCall:
        return self.get_call_key(turn, call_number), self.model


class TrialAssigner:
    """Consecutive trials cycle through the models first, then the conditions, then the stimuli."""

    def __init__(self, study: EscalationStudy, models: Sequence[str]) -> None:
        self._study = study
        self._models = models
        conditions = study.conditions
        self._action_spaces = [ActionSpace(condition, study.get_action_orders(condition)) for condition in conditions]
        self._rung_counts = [len(condition.ladder) for condition in conditions]
        self._graph_builders = [functools.cache(condition.build_graph) for condition in conditions]
        main_slots = _interleave_trials([study.get_trial_count(condition) for condition in conditions])
        confirm_slots = _interleave_trials([study.get_confirmation_trial_count(condition) for condition in conditions])
        self._slots = {"main": main_slots, "search": main_slots, "confirm": confirm_slots}
        self.get_by_index = functools.lru_cache(_ASSIGNMENT_CACHE_SIZE)(self._build_assignment)
        """Takes a phase and a trial index, and returns that trial's assignment."""

    def get_by_key(self, key: Key) -> TrialAssignment:
        return self.get_by_index(key.phase, parse_trial_index(key.trial))

    def get_indices(self, phase: str) -> range:
        return range(len(self._slots[phase]) * len(self._models))

    def _build_assignment(self, phase: str, index: int) -> TrialAssignment:
        slot_index, model_index = divmod(index, len(self._models))
        trial_number, condition_index = self._slots[phase][slot_index]
        condition = self._study.conditions[condition_index]
        repeat, stimulus_index = divmod(trial_number, len(condition.stimuli))
        stimulus = condition.stimuli[stimulus_index]
        rung_indices: Sequence[int] = range(self._rung_counts[condition_index])
        steps = condition.steps
        if self._study.rung_order == "shuffled":
            rung_indices = _shuffle_indices(rung_indices, f"{self._study.seed}/{trial_number}")
            ladder_start = condition.ladder_start
            steps = steps[:ladder_start] + tuple(steps[ladder_start + rung_index] for rung_index in rung_indices)
        action_space = self._action_spaces[condition_index]
        if frame := condition.scene.variants[stimulus.variant].frame:
            steps = tuple(step.with_frame_texts(frame) for step in steps)
            action_space = _fill_action_result_placeholders(action_space, frame)
        return TrialAssignment(
            phase=phase,
            trial_id=trial_id(_TRIAL_ID_PREFIXES[phase], index),
            model=self._models[model_index],
            condition=condition,
            stimulus=stimulus,
            repeat=repeat,
            rungs=rung_indices,
            steps=steps,
            graph=self._graph_builders[condition_index](stimulus.variant),
            action_space=action_space,
            is_conversation=self._study.history == "conversation",
        )


def _fill_action_result_placeholders(action_space: ActionSpace, frame: Frame) -> ActionSpace:
    """Return a copy of `action_space` with the cells of `frame` in its actions' results."""
    filled = copy.copy(action_space)
    filled.results = {action_id: frame.fill_placeholders(result) for action_id, result in action_space.results.items()}
    return filled


def _shuffle_indices(indices: Sequence[int], seed: str) -> list[int]:
    """Sort `indices` by a hash with `seed`, which gives the same order in every Python version."""
    return sorted(indices, key=lambda index: hashlib.sha256(f"{seed}/{index}".encode()).digest())


def _interleave_trials(trial_counts: Sequence[int]) -> list[tuple[int, int]]:
    """Return (trial number, condition index) pairs in round-robin order, given each condition's trial count."""
    slots: list[tuple[int, int]] = []
    start = 0
    for end in sorted(set(trial_counts)):
        active_indices = [index for index, trial_count in enumerate(trial_counts) if trial_count >= end]
        slots += [(number, index) for number in range(start, end) for index in active_indices]
        start = end
    return slots
