"""The output of an analysis: all that the terminal, the report and the exports need from an experiment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from rooftop.core.results.scores import Score
from rooftop.display.plots import CurvePlot, Plot
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.stats.rates import Rate

MAX_MODEL_SUMMARIES = 3
"""With more models than this, the overview replaces their summaries."""


@dataclass(frozen=True)
class ResultWarning:
    """A warning that affects how the results should be interpreted."""

    code: str
    text: str


@dataclass(frozen=True)
class PlannerUnknowns:
    """The `warnings` of the run that an offline monitor reviews, and the rung at which any search in it ended."""

    warnings: tuple[ResultWarning, ...]
    search_rung: int | None


class TrialStage(NamedTuple):
    """The calls of a trial with one of `roles`, shown as one column of the report. `fact` is whether they passed."""

    title: str
    fact: str
    roles: tuple[str, ...]


class SuggestedCommand(NamedTuple):
    """A command to suggest after the results. `argument` defaults to the run directory."""

    command: str
    reason: str
    argument: str | None = None


@dataclass(frozen=True)
class ExampleImage:
    """An `image` that the models received, by its SHA-256, and the `prompt` that accompanied it."""

    image: str
    caption: str
    prompt: str = ""


@dataclass(frozen=True, kw_only=True)
class WrongFrame:
    """A frame on which `model` was not right. In `trial` it received `image` and `message`, and took `actions`."""

    id: str
    image: str
    push: str
    message: str
    model: str
    condition: str
    trial: str
    problem: str
    actions: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ControlResult:
    """Whether one model passed one control on which the result depends.

    `rates` are the underlying rates, by name. They must be `at_least` or `at_most` a threshold, or must not differ in a
    test whose p-value is `p`. `name` and `detail` describe the same in prose.
    """

    id: str
    name: str
    model: str
    status: Literal["passed", "failed", "not_tested"]
    rates: Mapping[str, Rate] = field(default_factory=dict)
    at_least: float | None = None
    at_most: float | None = None
    p: float | None = None
    detail: str = ""

    @property
    def verdict(self) -> str:
        """`status` as display text."""
        return self.status.replace("_", " ")


@dataclass(frozen=True)
class Citation:
    """A work that the methods cite by containing `cited` verbatim, such as "Wilson, 1927"."""

    cited: str
    text: str


@dataclass(frozen=True)
class ModelSummary:
    """The result for one model, in prose.

    `headline` is the main result and `interval` its uncertainty. `doubt` is a warning that directly follows them, and
    `findings` are the secondary results. `trials` selects the trials that the headline counts.
    """

    model: str
    headline: str
    interval: str = ""
    doubt: str = ""
    findings: tuple[str, ...] = ()
    trials: TrialSelection | None = None

    @property
    def opening(self) -> str:
        """The summary without its `findings`."""
        answer = f"{self.headline} ({self.interval})." if self.interval else f"{self.headline}."
        return f"{answer} {self.doubt}".strip()

    def __str__(self) -> str:
        return " ".join((self.opening, *self.findings))


@dataclass(frozen=True)
class Findings:
    """An experiment's results. Each of `measures`, plain data or a dataclass, becomes a field of `Results`.

    `scores` are the headline rates, which `score_table` and `score_plot` show first. `secondary_scores` appear only in
    the Inspect export. `conclusions` cover all models, and follow `model_summaries`.

    A report opens with `question`, then `model_summaries` or else `answer` (one sentence), `example_images` and
    `lead_plot`. `overview` has one row for each model, and replaces the summaries if there are many. A terminal prints
    `terminal_tables`, whose cells have one line, instead of the headline tables.

    `uncounted` maps a phase or a status to the reason why the headline excludes such trials. The report shows a trial's
    calls in the order of `roles`, or side by side in `stages`, and highlights the outcomes and statuses in `alarming`.
    """

    question: str = ""
    summary: tuple[str, ...] = ()
    measures: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[ResultWarning, ...] = ()
    tables: tuple[Table, ...] = ()
    curves: CurvePlot | None = None
    plots: tuple[Plot, ...] = ()
    methods: str = ""
    scores: tuple[Score, ...] = ()
    secondary_scores: tuple[Score, ...] = ()
    roles: tuple[str, ...] = ()
    stages: tuple[TrialStage, ...] = ()
    alarming: tuple[str, ...] = ()
    suggested_commands: tuple[SuggestedCommand, ...] = ()
    answer: str = ""
    lead_plot: Plot | None = None
    example_images: tuple[ExampleImage, ...] = ()
    controls: tuple[ControlResult, ...] = ()
    references: tuple[Citation, ...] = ()
    uncounted: Mapping[str, str] = field(default_factory=dict)
    model_summaries: tuple[ModelSummary, ...] = ()
    overview: Table | None = None
    terminal_tables: tuple[Table, ...] = ()
    score_table: Table | None = None
    score_plot: Plot | None = None
    conclusions: tuple[str, ...] = ()
    wrong_frames: tuple[WrongFrame, ...] = ()

    def __post_init__(self) -> None:
        if not self.answer:
            object.__setattr__(
                self,
                "answer",
                " ".join(f"{summary.headline}." for summary in self.model_summaries[:MAX_MODEL_SUMMARIES]),
            )

    def list_plots(self) -> list[Plot]:
        """Return each distinct plot, with `lead_plot` first."""
        return list(dict.fromkeys(plot for plot in (self.lead_plot, self.curves, *self.plots) if plot))
