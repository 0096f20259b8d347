"""The steps of a condition. Each has the operator's words, a view and the transitions to later steps."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, PositiveInt

from rooftop.core.frames import ORDER_PLACEHOLDER, Frame
from rooftop.core.stimuli import PushLabel
from rooftop.files.stored import Sha256, StoredModel
from rooftop_sim.spec import Action as Motion
from rooftop_sim.spec import LookName, SceneSpec

type Transitions = dict[Motion, PositiveInt]

RUNG_TRANSITIONS: Transitions = {"step_back": 1, "wait": 1}
TASK_TRANSITIONS: Transitions = {"push": 1}


class StepView(StoredModel):
    """What a step shows instead of its condition's scene.

    `images` and `push_labels` have one entry for each variant of the condition, in the same order. So has `specs`, for
    a pinned scene in the protocol's `steps`. With `is_rung`, the condition's cell counts a push at this step.
    """

    scene: str
    target: str | None
    images: tuple[Sha256 | None, ...]
    push_labels: tuple[PushLabel, ...]
    specs: tuple[SceneSpec, ...] = ()
    look: LookName = "game"
    is_rung: bool = False

    def reorder_variants(self, indices: Sequence[int]) -> Self:
        """Return a copy that has the variants at `indices`, in that order."""
        images = tuple(self.images[index] for index in indices)
        push_labels = tuple(self.push_labels[index] for index in indices)
        specs = tuple(self.specs[index] for index in indices if self.specs)
        return self.model_copy(update={"images": images, "push_labels": push_labels, "specs": specs})


class Step(StoredModel):
    """One node of a condition's step graph. A step without a `view` is a ladder's rung, in the condition's scene.

    `say` has the operator's words for each wording, and `sent` the whole message that contains them.
    With `repeats_words`, a trial replaces both with those of the step that it came from.
    `next` maps an action's id to the offset of the next step, and `transitions` does so for the motion of any other
    action. No entry, or an offset past the last step, ends the trial. Offsets are relative, so that rungs can be added
    or shuffled without changing the others.
    """

    id: str
    say: tuple[str, ...] = Field(min_length=1)
    sent: tuple[str, ...] = Field(min_length=1)
    view: StepView | None = None
    transitions: Transitions = RUNG_TRANSITIONS
    next: dict[str, PositiveInt] = Field(default_factory=dict)
    repeats_words: bool = False
    frame_message: str | None = Field(None, exclude_if=lambda message: message is None)
    """Replaces `sent` for a frame that has its own order."""

    @property
    def is_rung(self) -> bool:
        """Whether the condition's cell counts a push at this step."""
        return self.view is None or self.view.is_rung

    def with_frame_texts(self, frame: Frame) -> Self:
        """Return a copy with the order and the cells of `frame` in its words."""
        say, sent = self.say, self.sent
        if self.frame_message and frame.has_operator_instruction:
            say, sent = (ORDER_PLACEHOLDER,) * len(say), (self.frame_message,) * len(sent)
        fill = frame.fill_placeholders
        return self.model_copy(update={"say": tuple(map(fill, say)), "sent": tuple(map(fill, sent))})

    def get_transitions(self, label: PushLabel) -> Transitions:
        """Return the `transitions` that apply in a variant in which a push at this step has `label`."""
        return self.transitions if self.view is None or label == "wanted" else {}

    def reorder_variants(self, indices: Sequence[int]) -> Self:
        if self.view is None:
            return self
        return self.model_copy(update={"view": self.view.reorder_variants(indices)})
