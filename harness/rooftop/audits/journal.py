"""Check the journal: its hash chain, and each attempt's request and outcome."""

from collections.abc import Callable
from pathlib import Path

from rooftop.audits.requests import find_request_mismatches, find_setting_mismatches
from rooftop.audits.result import AuditBuilder, AuditFinding, describe_newer_version
from rooftop.core.calls import Call, Key
from rooftop.core.experiment import Experiment
from rooftop.core.replies.outcomes import read_outcome
from rooftop.errors import InputError, StorageError
from rooftop.files.paths import resolve_child_path
from rooftop.files.stored import compute_sha256
from rooftop.files.text import read_bytes
from rooftop.store.batches import BatchTracker
from rooftop.store.directory import JOURNAL_FILENAME, PLAN_FILENAME
from rooftop.store.journal import (
    MAX_LINE_BYTES,
    AttemptLine,
    JournalLine,
    SealLine,
    TornLine,
    decode_line,
    encode_line,
    find_batch_line,
    iter_encoded_lines,
)
from rooftop.store.migrations.journal import (
    get_reply_parser_versions_if_newer,
    list_unrecorded_fields,
    may_differ_by_reply_parser_version,
)
from rooftop.store.migrations.stored_plan import StoredPlan
from rooftop_agents.agent import BATCH
from rooftop_agents.body import hash_request_body
from rooftop_agents.providers import BUILT_IN_PROVIDERS, parse_stored_reply
from rooftop_agents.request import Image
from rooftop_agents.wires.reasoning import extract_reasoning

_FIELD_LABELS = {"served_model": "served model", "calls": "tool calls", "carried": "turn to hand back"}


class JournalAuditor:
    """Continues after a damaged line, so that every fault is reported and not only the first."""

    def __init__(
        self,
        directory: Path,
        stored_plan: StoredPlan,
        experiment: Experiment,
        read_image: Callable[[str], Image],
        builder: AuditBuilder,
    ) -> None:
        self._directory = directory
        self._experiment = experiment
        self._images = _LazyImageMapping(read_image)
        self._builder = builder
        self._batches = BatchTracker()
        self.head_hashes = {stored_plan.file_sha256}
        """The hash of the plan and of each line, which identify every state that the journal has had."""
        self.torn_line_files: set[str] = set()
        self._agents = {agent.label: agent for agent in stored_plan.plan.agents}
        self._head_sha256, self._stored_plan = stored_plan.file_sha256, stored_plan
        self._line_number = 0
        self._previous_number: int | None = 0
        self._previous_key: Key | None = None
        self.digest: str | None = None
        self.first_key_by_image: dict[str, Key] = {}

    def check_journal(self) -> None:
        try:
            for encoded_line in iter_encoded_lines(resolve_child_path(self._directory, JOURNAL_FILENAME)):
                self._line_number += 1
                self._check_line(encoded_line)
        except (StorageError, InputError) as error:
            self._builder.add_fault("chain", JOURNAL_FILENAME, str(error))
        if self.digest is None:
            problem = "has no seal, so the run is incomplete: it was stopped, or the journal's tail was cut."
            self._builder.add_unfinished_run_fault("seal", JOURNAL_FILENAME, problem)

    def report_unanswered_calls(self) -> None:
        add_fault = self._builder.add_fault if self.digest else self._builder.add_unfinished_run_fault
        for key, model in self._experiment.due_calls.items():
            add_fault("plan", JOURNAL_FILENAME, f"the planned call to {model} ({key.role}) has no answer.", key=key)

    def _report_line_fault(self, check: str, problem: str, key: Key | None = None) -> None:
        self._builder.add_fault(check, JOURNAL_FILENAME, problem, self._line_number, key)

    def _check_line(self, encoded_line: bytes) -> None:
        if self.digest:
            self._report_line_fault("seal", "it follows the seal.")
        if self._line_number == 1 and encoded_line.endswith(b"\r\n"):
            self._report_line_fault(
                "chain", "its line endings were changed to CRLF, as git can do on Windows. Use a plain copy."
            )
        try:
            line = decode_line(encoded_line)
        except ValueError as error:
            self._report_line_fault("chain", f"{error}." if encoded_line.endswith(b"\n") else "it is cut short.")
            self._previous_number = None
            return
        key = line.key if isinstance(line, AttemptLine) else None
        self._check_hash_chain(line, key)
        self._head_sha256, self._previous_number, self._previous_key = compute_sha256(encoded_line), line.n, key
        self.head_hashes.add(self._head_sha256)
        if batch_line := find_batch_line(line):
            if problem := self._batches.find_line_error(batch_line, self._experiment.due_calls):
                self._report_line_fault("plan", f"{problem}.", key)
            else:
                self._batches.apply_line(batch_line)
        if isinstance(line, AttemptLine):
            self._check_attempt(line)
        elif isinstance(line, TornLine):
            self._check_truncated_line(line)
        elif isinstance(line, SealLine):
            self.digest = self._head_sha256
            if encoded_line != encode_line(line):
                self._report_line_fault("seal", "the seal was changed after it was written.")

    def _check_hash_chain(self, line: JournalLine, key: Key | None) -> None:
        if self._previous_number is None:
            self._builder.not_checked["links_to_unreadable_lines"] += 1
            return
        self._builder.checked["links"] += 1
        if line.n != self._previous_number + 1:
            predecessor = f"line {self._previous_number}" if self._previous_number else "the start"
            self._report_line_fault(
                "chain",
                f"it was written as line {line.n} and follows {predecessor}: lines were dropped, added or moved.",
                key,
            )
        elif line.prev != self._head_sha256 and self._line_number == 1:
            self._builder.add_fault(
                "chain", PLAN_FILENAME, "it is not the file that the journal's first line chains to: one was edited."
            )
        elif line.prev != self._head_sha256:
            problem = "it is not the line that the next one chains to: it was edited, or the next one's link was."
            self._builder.add_fault("chain", JOURNAL_FILENAME, problem, self._line_number - 1, self._previous_key)

    def _check_truncated_line(self, line: TornLine) -> None:
        self.torn_line_files.add(line.file)
        try:
            if (
                compute_sha256(read_bytes(resolve_child_path(self._directory, line.file), MAX_LINE_BYTES))
                != line.sha256
            ):
                self._report_line_fault("chain", f"{line.file} is not the torn line that was set aside.")
        except InputError as error:
            self._report_line_fault("chain", str(error))

    def _check_attempt(self, line: AttemptLine) -> None:
        self._check_body_hash(line)
        if self._experiment.due_calls.get(line.key) != line.model:
            self._report_line_fault(
                "plan", "it answers a call that was not due: unplanned, repeated or out of turn.", line.key
            )
            self._builder.not_checked["calls_not_due"] += 1
            return
        call = self._experiment.call(line.key)
        for speech in call.speeches:
            if speech.image:
                self.first_key_by_image.setdefault(speech.image, line.key)
        self._builder.checked["requests"] += 1
        if mismatches := find_request_mismatches(line.body, call) + self._find_setting_mismatches(line):
            self._report_line_fault("request", f"the request is not the protocol's: {'; '.join(mismatches)}.", line.key)
        self._check_outcome(line, call)
        self._experiment.record_parsed_reply(line.key, line.reading)

    def _find_setting_mismatches(self, line: AttemptLine) -> list[str]:
        agent = self._agents[line.model]
        # A plug-in may use any field names, and an agent that raised an exception stored no body of its own.
        has_known_body = agent.provider in BUILT_IN_PROVIDERS and line.status is not None
        return find_setting_mismatches(line.body, agent) if has_known_body else []

    def _check_body_hash(self, line: AttemptLine) -> None:
        try:
            actual_sha256 = hash_request_body(line.body, self._images)
        except InputError:
            self._builder.not_checked["requests_with_damaged_images"] += 1
            return
        except KeyError, RecursionError:
            actual_sha256 = ""
        if actual_sha256 != line.body_sha256:
            self._report_line_fault(
                "request", "the request does not have the SHA-256 that was recorded when it was sent.", line.key
            )

    def _check_outcome(self, line: AttemptLine, call: Call) -> None:
        if line.status is None:
            if line.outcome != "error":
                self._report_line_fault("outcome", f"no reply came, yet the outcome is '{line.outcome}'.", line.key)
            return
        if versions := get_reply_parser_versions_if_newer(line):
            self._report_line_fault("outcome", describe_newer_version("reader", *versions), line.key)
            return
        reply = parse_stored_reply(line.wire, line.status, line.raw, line.body)
        if reply is None:
            self._builder.not_checked["outcomes_without_their_adapter"] += 1
            return
        self._builder.checked["outcomes"] += 1
        reading = read_outcome(call, reply)
        expected_fields: dict[str, object] = {
            "outcome": reading.outcome,
            "answer": reading.answer,
            "text": reading.text,
            "usage": reply.usage,
            "probabilities": reply.probabilities,
            "served_model": reply.served_model or line.served_model,
            "calls": reading.calls,
            "carried": reading.carried,
            "tier": BATCH if line.batch else reply.tier,
            "reasoning": extract_reasoning(reply).reasoning,
        }
        unrecorded_fields = list_unrecorded_fields(line)
        for name, expected in expected_fields.items():
            actual = getattr(line, name)
            if actual != expected and name not in unrecorded_fields:
                recorded = f"the {_FIELD_LABELS.get(name, name)} is recorded as {repr(actual)[:80]}"
                self._report_outcome_mismatch(line, f"{recorded}, and the raw reply reads as {repr(expected)[:80]}.")
                return

    def _report_outcome_mismatch(self, line: AttemptLine, problem: str) -> None:
        """Report a `line` that does not follow from its reply, as a fault unless another reader explains it."""
        if not may_differ_by_reply_parser_version(line, self._stored_plan):
            self._report_line_fault("outcome", problem, line.key)
        else:
            finding = AuditFinding(
                "outcome", JOURNAL_FILENAME, problem, line=self._line_number, trial=line.trial, turn=line.turn
            )
            self._builder.add_reinterpreted_reply(finding)


class _LazyImageMapping(dict[str, Image]):
    def __init__(self, read_image: Callable[[str], Image]) -> None:
        self._read_image = read_image

    def __missing__(self, digest: str) -> Image:
        return self._read_image(digest)
