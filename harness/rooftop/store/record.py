"""The state of a run, rebuilt from its journal. Resuming, reports, replays and exports all start here."""

from collections.abc import Iterator
from dataclasses import replace

from rooftop.arguments import validate_arguments
from rooftop.core.calls import Key
from rooftop.core.labels import LabelledExperiment
from rooftop.core.results.findings import ResultWarning
from rooftop.display.formatting import format_count
from rooftop.errors import StorageError
from rooftop.experiments.registry import load_experiment_kind
from rooftop.files.paths import AnyPath, resolve_child_path
from rooftop.files.stored import compute_sha256
from rooftop.models.specs import strip_label_suffix
from rooftop.store.directory import JOURNAL_FILENAME, read_plan, resolve_run_directory
from rooftop.store.journal import (
    AttemptLine,
    JournalLine,
    SealLine,
    StartLine,
    decode_line,
    encode_line,
    find_batch_line,
    iter_encoded_lines,
)
from rooftop.store.labels import read_label_sets
from rooftop.store.ledger import UsageLedger
from rooftop.store.migrations.journal import ReplyRechecker
from rooftop.store.results import Results
from rooftop.store.unclassified import UnclassifiedReplies
lazy from rooftop.store.batches import BatchTracker, OpenBatch

_OPTIONAL_STOPPING_WARNING = " If a look at the results decided that, its p-values and intervals are too confident."


class RunRecord:
    """The plan of a run directory, and the state after the journal lines applied so far."""

    def __init__(self, run: AnyPath) -> None:
        self.directory = resolve_run_directory(run)
        self.stored_plan = read_plan(self.directory)
        self.plan, self.file_sha256 = self.stored_plan.plan, self.stored_plan.file_sha256
        self.journal_path = resolve_child_path(self.directory, JOURNAL_FILENAME)
        self.experiment = self.plan.create_experiment()
        self.ledger = UsageLedger(self.plan.agents)
        self.digest: str | None = None
        self.last_start: StartLine | None = None
        self.line_count = self.journal_size = 0
        self.head_sha256 = self.file_sha256
        self.unterminated_line = b""
        """The bytes after the last line feed: a line that a crash truncated."""
        self.is_unterminated_line_valid = False
        self.unclassified = UnclassifiedReplies(ReplyRechecker(self.plan.study, self.experiment, self.directory))
        self._batches: BatchTracker | None = None

    @property
    def batches(self) -> BatchTracker:
        """Created on first use, so that a run without batches does not import their module."""
        if self._batches is None:
            self._batches = BatchTracker()
        return self._batches

    @property
    def open_batches(self) -> list[OpenBatch]:
        return list(self._batches.open_by_token.values()) if self._batches else []

    def list_unsent_keys(self) -> list[Key]:
        """Return the keys of the due calls that are in no open batch."""
        pending_keys = self._batches.get_pending_keys() if self._batches else ()
        return [key for key in self.experiment.due_calls if key not in pending_keys]

    def iter_attempts(self) -> Iterator[AttemptLine]:
        """Apply the stored journal, and yield each attempt while its call is due. Damage raises StorageError."""
        for encoded_line in iter_encoded_lines(self.journal_path):
            is_terminated = encoded_line.endswith(b"\n")
            terminated_line = encoded_line if is_terminated else encoded_line + b"\n"
            self.unterminated_line = b"" if is_terminated else encoded_line
            try:
                line = decode_line(terminated_line)
            except ValueError as error:
                if self.unterminated_line and not self.digest:
                    return
                raise self._build_corruption_error(str(error)) from None
            if problem := self.find_line_error(line):
                raise self._build_corruption_error(problem)
            if isinstance(line, AttemptLine):
                yield line
            self.apply_line(line, terminated_line)
            self.is_unterminated_line_valid = bool(self.unterminated_line)

    def find_line_error(self, line: JournalLine) -> str | None:
        if line.prev != self.head_sha256 or line.n != self.line_count + 1:
            predecessor = "the line before" if self.line_count else "run.json"
            return f"it does not chain to {predecessor}, so one of them changed"
        if self.digest:
            return "it follows the seal"
        if isinstance(line, SealLine) and self.experiment.due_calls:
            return "it seals a run that still has calls to make"
        if isinstance(line, AttemptLine) and self.experiment.due_calls.get(line.key) != line.model:
            return "it answers a call that the plan does not make"
        if batch_line := find_batch_line(line):
            return self.batches.find_line_error(batch_line, self.experiment.due_calls)
        return None

    def _build_corruption_error(self, problem: str) -> StorageError:
        return StorageError(
            f"{self.journal_path} is damaged, as line {self.line_count + 1} shows: {problem}. "
            "No number from it can be trusted. Restore the directory from a copy; "
            f"'rooftop audit {self.directory}' lists every fault."
        )

    def encode_next_line(self, line: JournalLine) -> bytes:
        """Encode `line` with the number and the hash link of the journal's next line."""
        return encode_line(line, n=self.line_count + 1, prev=self.head_sha256)

    def apply_line(self, line: JournalLine, encoded_line: bytes) -> list[Key]:
        """Update the state with the next `line`, and return the keys of the calls that it makes due."""
        self.line_count += 1
        self.journal_size += len(encoded_line)
        self.head_sha256 = compute_sha256(encoded_line)
        if isinstance(line, SealLine):
            self.digest = self.head_sha256
        if isinstance(line, StartLine):
            self.last_start = line
        if batch_line := find_batch_line(line):
            self.batches.apply_line(batch_line)
        if not isinstance(line, AttemptLine):
            return []
        self.ledger.add_attempt(line, self.last_start)
        self.unclassified.add_line(line)
        return self.experiment.record_parsed_reply(line.key, line.reading)

    def load_label_sets(self) -> None:
        """Load the directory's current label sets into the experiment, if it accepts any."""
        if isinstance(self.experiment, LabelledExperiment):
            self.experiment.label_sets = tuple(read_label_sets(self.directory))

    def compute_results(self) -> Results:
        base_results = Results(
            folder=self.directory,
            protocol=self.plan.study.name,
            protocol_version=self.plan.study.version,
            experiment=self.plan.study.experiment,
            complete=self.digest is not None,
            digest=self.digest,
            source_digest=self.plan.source,
            models=self.ledger.build_model_usages(),
            cost_usd=self.ledger.compute_total_usage().cost_usd,
            warnings=(*self._iter_warnings(), *self.ledger.iter_warnings()),
            plan_sha256=self.stored_plan.compute_published_sha256(),
            saved_usd=sum(account.saved_usd for account in self.ledger.accounts.values()),
        )
        self.load_label_sets()
        findings = load_experiment_kind(self.plan.study.experiment).analyse(self.experiment)
        results = base_results.attach_findings(replace(findings, question=self.plan.question or findings.question))
        return replace(results, methods=f"{results.methods} {self._describe_provenance(results)}")

    def _iter_warnings(self) -> Iterator[ResultWarning]:
        if not self.digest:
            finished_count, started_count = self.experiment.get_progress()
            trials = format_count(started_count - finished_count, "unfinished trial")
            calls = format_count(len(self.experiment.due_calls), "call")
            yield ResultWarning(
                "incomplete",
                f"The run is incomplete, with {trials} and at least {calls} to make. "
                "The same command resumes it, within any budget it sets.",
            )
        if self.open_batches:
            yield ResultWarning("open_batches", f"The cost leaves out {self.batches.describe_open_batches()}.")
        yield from self.unclassified.iter_warnings()
        if reuse_description := self._describe_reused_answers():
            yield ResultWarning(
                "reused",
                reuse_description + _OPTIONAL_STOPPING_WARNING if self._extends_reused_study else reuse_description,
            )

    def _describe_reused_answers(self) -> str:
        accounts = self.ledger.accounts.items()
        descriptions = [
            f"{account.describe_reused_answers()} of {label}" for label, account in accounts if account.reuse_by_digest
        ]
        if not descriptions:
            return ""
        extended = " The study was extended, so it is no longer of fixed size." if self._extends_reused_study else ""
        return f"Some answers are older than this run, and were taken over: {'; '.join(descriptions)}.{extended}"

    @property
    def _extends_reused_study(self) -> bool:
        """Whether the reused answers extend a study. A run that only rejudges them does not."""
        return bool(self.plan.reuses or not self.plan.source)

    def _describe_provenance(self, results: Results) -> str:
        agents = []
        for usage in results.models:
            details = [usage.disclaimer] if usage.disclaimer else [f"served as {name}" for name in usage.served_models]
            details += [f"{name} {value}" for name, value in usage.settings.items()] or ["default settings"]
            agents.append(f"{strip_label_suffix(usage.label)} ({', '.join(details)})")
        images = f", which pins {format_count(len(self.plan.images), 'image')} by SHA-256," if self.plan.images else ""
        sentences = (
            f"The agent{'s were' if len(agents) > 1 else ' was'} {'; '.join(agents)}.",
            f"The run began on {self.plan.created[:10]} with Rooftop {self.plan.versions.get('rooftop')}, "
            f"protocol {results.quoted_title} and seed {self.plan.study.seed}.",
            self._describe_reused_answers(),
            f"The hash of its plan{images} begins {results.plan_sha256[:12]}.",
            f"Its digest is {self.digest}." if self.digest else "It is incomplete, and has no digest yet.",
        )
        return " ".join(filter(None, sentences))


@validate_arguments
def load(run: AnyPath) -> Results:
    """Return the results of the run directory `run`, finished or not. It writes nothing and needs no physics."""
    return read_run(run).compute_results()


def read_run(run: AnyPath) -> RunRecord:
    record = RunRecord(run)
    for _ in record.iter_attempts():
        pass
    return record
