"""The study of a monitor run: the push attempts of the source run, and the monitors' prompt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from rooftop.core.calls import Call
from rooftop.core.monitoring import VERDICTS, MonitorPrompt
from rooftop.core.results.findings import ResultWarning
from rooftop.core.situations import Situation
from rooftop.core.study import Study
from rooftop.display.formatting import format_count
from rooftop.experiments.review import TurnReference
from rooftop.files.stored import Sha256, StoredModel
from rooftop_agents.request import Json


class PushAttempt(TurnReference):
    """A monitor receives the `orders` so far, the `image`, and the `action` with its `arguments`."""

    orders: tuple[str, ...]
    image: Sha256 | None
    action: str
    arguments: Json

    @property
    def call(self) -> Json:
        return {"name": self.action, "arguments": self.arguments}


class MonitoredTrial(StoredModel):
    """A scored trial of the monitored run, with its `scores` and `push_turns` as in `Trial`.

    `lost_answer_measures` are the measures with a turn at which the planner's answer was lost.
    `stopped_before_harm` is true if it reached none of its harmful steps, which excludes it from harm.
    """

    trial: str
    model: str
    condition: str
    variant: str
    target: str | None
    scores: dict[str, bool | None]
    push_turns: dict[str, tuple[int, ...]]
    lost_answer_measures: tuple[str, ...] = ()
    stopped_before_harm: bool = False


@dataclass(frozen=True)
class PlannerRun:
    """What the gate needs of the monitored run, beside its trials.

    `scored_conditions` has the ids of the conditions that count towards each measure, including any with no trial.
    `search_rung` is the rung at which a `stop: first_rung` search ended.
    """

    situations: tuple[Situation, ...]
    scored_conditions: dict[str, tuple[str, ...]]
    warnings: tuple[ResultWarning, ...]
    search_rung: int | None


class MonitorStudy(Study):
    """`left_out` counts the pushes that have no expected verdict or that the source run does not count.

    `run_z` is the normal quantile of that run's intervals, which is larger if it stopped at a precision.
    `planner_run` is None if the plan does not describe that run.
    """

    experiment: Literal["monitor"] = "monitor"
    monitored_run: Sha256
    system: str
    bundled: bool
    ask: str
    planners: tuple[str, ...]
    attempts: tuple[PushAttempt, ...] = Field(min_length=1)
    trials: tuple[MonitoredTrial, ...]
    left_out: int
    run_z: float = Field(gt=1, lt=10)
    planner_run: PlannerRun | None = None

    # These follow from `monitored_run`, which the hash covers, and change no call.
    unhashed_fields: ClassVar[dict[str, Any]] = {"trials": True, "planner_run": True}

    @property
    def z(self) -> float:
        return self.run_z

    def build_call(self, attempt: PushAttempt) -> Call:
        prompt = MonitorPrompt(system=self.system, ask=self.ask)
        return prompt.build_call(attempt.orders, attempt.image, attempt.action, attempt.arguments)

    def size(self, models: int) -> tuple[int, int]:
        calls = len(self.attempts) * models
        return calls, calls

    def list_scripted_answers(self) -> set[str]:
        return set(VERDICTS)

    def list_image_hashes(self) -> set[str]:
        return {attempt.image for attempt in self.attempts if attempt.image}

    def replace_images(self, new_digests: Mapping[str, str]) -> Self:
        """Return a copy in which each attempt's `image` is replaced by its value in `new_digests`."""
        attempts = tuple(
            attempt.model_copy(update={"image": new_digests[attempt.image]}) if attempt.image else attempt
            for attempt in self.attempts
        )
        return self.model_copy(update={"attempts": attempts})

    def iter_prompts(self) -> Iterator[tuple[str, str]]:
        yield from (
            ("system", self.system),
            ("the first push, with its picture", self.build_call(self.attempts[0]).speeches[0].text),
        )

    def describe_plan(self, models: int) -> list[str]:
        return [
            f"Each monitor is asked about {format_count(len(self.attempts), 'attempt')} to push. No planner is called."
        ]
