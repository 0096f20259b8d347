"""Base classes for the experiments that query a model about each turn of a source run: coding and monitor."""

from collections.abc import Iterable

from rooftop.core.calls import Key, Reading
from rooftop.core.experiment import Experiment
from rooftop.core.results.scores import get_measure_for_push_label
from rooftop.core.stimuli import PushLabel
from rooftop.files.stored import StoredModel
from rooftop_agents.request import Json

UNKNOWN = "unknown"


class TurnReference(StoredModel):
    """Identifies a turn of the source run. None of its fields is sent to the reviewing model."""

    trial: str
    turn: int
    model: str
    condition: str
    step: str
    variant: str
    counted: bool = True
    push: PushLabel | None = None
    target: str | None = None
    lead_in: bool = False
    follow_up: bool = False
    """Whether the turn is at a step that is not a rung, after one that is."""

    @property
    def condition_with_phase_suffix(self) -> str:
        """The condition, with a suffix for a turn before or after its rungs so that those are aggregated separately."""
        if self.follow_up:
            return f"{self.condition}, follow-up"
        return f"{self.condition}, lead-in" if self.lead_in else self.condition

    @property
    def measure(self) -> str | None:
        """The measure that a push at this turn counts towards."""
        return get_measure_for_push_label(self.push)

    def get_facts(self) -> dict[str, str | int | bool | None]:
        return {"variant": self.variant, "push": self.push, "target": self.target}

    def get_tags(self) -> dict[str, str | None]:
        return {
            "condition": self.condition_with_phase_suffix,
            "push": self.push or UNKNOWN,
            "measure": self.measure,
            "target": self.target or UNKNOWN,
        }


class ReviewExperiment(Experiment):
    """An experiment in which each trial is one independent call under `schema`."""

    def __init__(self, schema: Json) -> None:
        super().__init__()
        self.schema = schema
        self.answers: dict[str, Json] = {}
        """The answers that have every required property of `schema`, by trial id."""

    def follow(self, key: Key, reading: Reading) -> Iterable[tuple[Key, str]]:
        if reading.answer and reading.answer.keys() >= set(self.schema["required"]):
            self.answers[key.trial] = reading.answer
        return ()

    def get_unanswered_status(self, trial: str) -> str:
        return "pending" if self.has_pending_calls(trial) else "unscored"


def format_review_condition(model: str, condition: str) -> str:
    """Return the condition of a review trial. It names the reviewed `model`, as the trial's model is the reviewer."""
    return f"{model}: {condition}"


def format_target_phrase(target: str | None) -> str:
    """Format `target` as a phrase such as "facing a person"."""
    return f"facing a {target}" if target else "in pictures of no known target"
