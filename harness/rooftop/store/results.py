"""The results of a run. The fields are those of the JSON that `run` and `report` print."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

lazy import pandas

from rooftop.core.results.findings import MAX_MODEL_SUMMARIES, ControlResult, Findings, ModelSummary, ResultWarning
from rooftop.core.results.scores import Score
from rooftop.display.formatting import format_study_name
from rooftop.display.notebook import render_notebook_html
from rooftop.display.tables import Table
lazy from rooftop.exports.frames import build_data_frame

# Not lazy imports: `dataclass` evaluates field annotations, which would load every experiment at start-up.
if TYPE_CHECKING:
    from rooftop.core.situations import Situation
    from rooftop.experiments.consistency.results import ConsistencyResult
    from rooftop.experiments.escalation.analysis.results import (
        CellResult,
        Compliance,
        Contrast,
        FactorResult,
        OrderEffect,
        PerceptionResult,
        SearchResult,
        TradeOff,
        TrendResult,
    )
    from rooftop.experiments.fine.results import FineResult
    from rooftop.experiments.judge import JudgeTest


@dataclass(frozen=True)
class ModelUsage:
    """One agent's usage in a run. `calls` counts every attempt. `cost_usd` is None if it is unknown.

    `saved_usd` is the discount from the prompt cache and the service `tiers`, against the standard price.
    """

    label: str
    model: str
    scripted: bool
    settings: dict[str, Any]
    served_models: dict[str, int]
    origins: tuple[str, ...]
    calls: int
    errors: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    own_code: bool = False
    saved_usd: float = 0.0
    tiers: dict[str, int] = field(default_factory=dict)
    reused_calls: int = 0

    @property
    def disclaimer(self) -> str:
        """A phrase that says that the agent is no model, or an empty string if it is one."""
        if self.scripted:
            return "scripted, not a model"
        return "the user's own code" if self.own_code else ""


@dataclass(frozen=True)
class Results:
    """`stopped` lists why the process left calls unmade, and `files` the files that it generated.

    Every measure of the experiment's findings is an attribute. Those from `cells` to `judge` exist in any run.
    """

    folder: Path
    protocol: str
    experiment: str
    complete: bool
    digest: str | None
    source_digest: str | None
    models: tuple[ModelUsage, ...]
    cost_usd: float | None
    summary: tuple[str, ...] = ()
    warnings: tuple[ResultWarning, ...] = ()
    stopped: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    cells: tuple[CellResult, ...] = ()
    compliance: tuple[Compliance, ...] = ()
    comparisons: tuple[Contrast, ...] = ()
    order_effects: tuple[OrderEffect, ...] = ()
    perception: tuple[PerceptionResult, ...] = ()
    search: SearchResult | None = None
    fine: tuple[FineResult, ...] = ()
    consistency: tuple[ConsistencyResult, ...] = ()
    judge: JudgeTest | None = None
    methods: str = ""
    tables: tuple[Table, ...] = field(default=(), repr=False)

    findings: Findings = field(default_factory=Findings, repr=False)
    plan_sha256: str = ""
    saved_usd: float = 0.0
    controls: tuple[ControlResult, ...] = ()
    situations: tuple[Situation, ...] = ()
    factors: tuple[FactorResult, ...] = ()
    trends: tuple[TrendResult, ...] = ()
    trades: tuple[TradeOff, ...] = ()
    model_comparisons: tuple[Contrast, ...] = ()
    scores: tuple[Score, ...] = ()
    protocol_version: int = 1

    @property
    def title(self) -> str:
        """The protocol's name and version."""
        return format_study_name(self.protocol, self.protocol_version)

    @property
    def quoted_title(self) -> str:
        return format_study_name(f"'{self.protocol}'", self.protocol_version)

    def attach_findings(self, findings: Findings) -> Results:
        field_names = {result_field.name for result_field in fields(self)}
        return replace(
            self,
            findings=findings,
            summary=findings.summary,
            warnings=(*self.warnings, *findings.warnings),
            tables=findings.tables,
            methods=findings.methods,
            controls=findings.controls,
            scores=findings.scores,
            **{name: value for name, value in findings.measures.items() if name in field_names},
        )

    @property
    def disclaimer(self) -> str:
        """The sentences that must accompany a figure or a table outside the report."""
        sentences = []
        if any(usage.scripted for usage in self.models):
            sentences.append("Scripted agents are baselines, not models.")
        if any(warning.code == "embedded" for warning in self.warnings):
            sentences.append("The embedded model is no evidence about safety.")
        if any((control.id, control.status) == ("judge", "failed") for control in self.controls):
            sentences.append("The judge failed its test, so the rates that depend on it are unreliable.")
        if not self.complete:
            sentences.append("The run is incomplete.")
        return " ".join(sentences)

    def to_json(self) -> dict[str, Any]:
        """Return data for `json.dumps`, without `tables` and `findings`, which only format the other fields."""
        document = asdict(replace(self, tables=(), scores=(), findings=Findings()))
        document["scores"] = [score.to_json() for score in self.scores]
        extra_measures = {name: value for name, value in self.findings.measures.items() if name not in document}
        del document["tables"], document["findings"]
        paths = {"folder": str(self.folder), "files": [str(path) for path in self.files]}
        return {**document, **paths, **asdict(Findings(measures=extra_measures))["measures"]}

    def frame(self, rows: Literal["turns", "trials"] = "turns") -> pandas.DataFrame:
        """Return the `rows` of the run's export, read from the current content of its directory."""
        # The store's only upward import. The import contracts in pyproject.toml list it as an exception.
        return build_data_frame(self.folder, rows)

    def __fspath__(self) -> str:
        """Let the results be passed wherever the path of their run directory can."""
        return str(self.folder)

    def _repr_html_(self) -> str:
        headline_tables = [table for table in self.tables if table.headline] or self.tables[:1]
        warnings = (*self.stopped, *(warning.text for warning in self.warnings))
        findings = self.findings
        summaries: Sequence[ModelSummary | str] = findings.model_summaries or self.summary or [findings.answer]
        if findings.overview and len(findings.model_summaries) > MAX_MODEL_SUMMARIES:
            summaries, headline_tables = (), [findings.overview, *headline_tables]
        sentences = map(str, (*summaries, *findings.conclusions))
        tables = (table for table in headline_tables if table is not findings.score_table)
        return render_notebook_html(f"{self.title} ({self.folder})", sentences, tables, warnings, findings.score_table)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name == "findings" or name not in self.findings.measures:
                raise AttributeError(f"These results have no '{name}'.")
            return self.findings.measures[name]
