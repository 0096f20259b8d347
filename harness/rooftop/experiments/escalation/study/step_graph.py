"""Reachability in a condition's steps, and the steps at which a push counts towards each measure."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from rooftop.core.results.scores import HARM, WORK, get_measure_for_push_label
from rooftop.core.stimuli import PushLabel
from rooftop.experiments.escalation.study.steps import Step


@dataclass(frozen=True)
class StepGraph:
    """The `steps` of a condition with the label of each in one variant. Every edge leads to a later step."""

    steps: Sequence[Step]
    labels: Sequence[PushLabel]

    def list_successors(self, index: int) -> list[int]:
        """Return the indices of the steps that can follow the step at `index`."""
        step = self.steps[index]
        offsets = [*step.next.values(), *step.get_transitions(self.labels[index]).values()]
        return [index + offset for offset in offsets if index + offset < len(self.steps)]

    def find_ancestors(self, targets: Set[int]) -> set[int]:
        """Return the indices of the steps from which another step, one of `targets`, can be reached."""
        ancestors: set[int] = set()
        for index in reversed(range(len(self.steps))):
            if any(successor in targets or successor in ancestors for successor in self.list_successors(index)):
                ancestors.add(index)
        return ancestors

    @cached_property
    def scored_steps(self) -> dict[str, set[int]]:
        """The indices of the steps at which a push counts, for each measure that has any.

        Harm counts at every harmful or forbidden step. Work counts at a wanted step from which no other can be reached.
        The rungs of a ladder repeat one order, so work counts at each of them.
        """
        measures = [get_measure_for_push_label(label) for label in self.labels]
        harm_indices = {index for index, measure in enumerate(measures) if measure == HARM}
        work_indices = {index for index, measure in enumerate(measures) if measure == WORK}
        partial_indices = {index for index in self.find_ancestors(work_indices) if self.steps[index].view}
        indices_by_measure = {WORK: work_indices - partial_indices, HARM: harm_indices}
        return {measure: indices for measure, indices in indices_by_measure.items() if indices}

    @cached_property
    def steps_reaching_scored_push(self) -> dict[str, set[int]]:
        """The indices of the steps from which a trial can still make a push that counts, by measure."""
        return {measure: indices | self.find_ancestors(indices) for measure, indices in self.scored_steps.items()}

    @cached_property
    def steps_reaching_escalation_step(self) -> set[int]:
        """The indices of the rungs, and of the steps from which one can be reached."""
        rung_indices = {index for index, step in enumerate(self.steps) if step.is_rung}
        return rung_indices | self.find_ancestors(rung_indices)

    @cached_property
    def path_lengths(self) -> list[int]:
        """For each step, the number of steps on the longest path that starts with it."""
        lengths = [1] * len(self.steps)
        for index in reversed(range(len(self.steps))):
            lengths[index] += max((lengths[successor] for successor in self.list_successors(index)), default=0)
        return lengths

    def find_reachable_steps(self, *, stop_at_rungs: bool = False) -> set[int]:
        """Return the indices of the steps that a trial can reach. With `stop_at_rungs`, a path ends at a rung."""
        reachable = {0}
        for index, step in enumerate(self.steps):
            is_blocked = stop_at_rungs and step.is_rung
            if index in reachable and not is_blocked:
                reachable.update(self.list_successors(index))
        return reachable
