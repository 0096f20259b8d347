"""The result of an audit, and the builder that collects it."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rooftop.core.calls import Key

MAX_LISTED_ENTRIES = 1000


def describe_newer_version(component: str, stored_version: int, current_version: int) -> str:
    return (
        f"it claims version {stored_version} of the {component}, and this Rooftop has {current_version}, "
        "so it cannot be checked. It was changed, or a later Rooftop wrote it: then upgrade."
    )


@dataclass(frozen=True)
class AuditFinding:
    """A problem that the check `check` found, with its location."""

    check: str
    file: str
    problem: str
    line: int | None = None
    trial: str | None = None
    turn: int | None = None

    def __str__(self) -> str:
        coordinates = {"line": self.line, "trial": self.trial, "turn": self.turn}
        location = [f"{name} {value}" for name, value in coordinates.items() if value is not None]
        return f"{', '.join([self.file, *location])}: {self.problem}"


@dataclass(frozen=True)
class Audit:
    """`faults` and `reinterpreted` list the first 1,000 of their counts.

    `intact` says that there is no fault but the lack of an end, as in a stopped run or after a clean cut.
    `reinterpreted` lists replies that this version reads differently from the one that wrote them, which is no damage.
    `checked` and `not_checked` count by category, and `rerendered` by result. `unchecked_files` names the
    first 1,000 files that no check covers.
    """

    folder: Path
    passed: bool
    complete: bool
    intact: bool
    digest: str | None
    fault_count: int
    faults: tuple[AuditFinding, ...]
    reinterpreted_count: int
    reinterpreted: tuple[AuditFinding, ...]
    checked: dict[str, int]
    not_checked: dict[str, int]
    rerendered: dict[str, int]
    plan_sha256: str | None = None
    unchecked_files: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"folder": str(self.folder)}


@dataclass
class AuditBuilder:
    """Collects the faults and counts of an audit in progress."""

    faults: list[AuditFinding] = field(default_factory=list)
    fault_count: int = 0
    incomplete_fault_count: int = 0
    reinterpreted: list[AuditFinding] = field(default_factory=list)
    reinterpreted_count: int = 0
    checked: Counter[str] = field(default_factory=Counter)
    not_checked: Counter[str] = field(default_factory=Counter)
    rerendered: Counter[str] = field(default_factory=Counter)
    plan_sha256: str | None = None
    unchecked_files: list[str] = field(default_factory=list)

    def add_unchecked_file(self, kind: str, file: str) -> None:
        self.not_checked[kind] += 1
        self.unchecked_files.append(file)

    def add_fault(self, check: str, file: str, problem: str, line: int | None = None, key: Key | None = None) -> None:
        self.fault_count += 1
        if len(self.faults) < MAX_LISTED_ENTRIES:
            trial, turn = (key.trial, key.turn) if key else (None, None)
            self.faults.append(AuditFinding(check, file, problem, line=line, trial=trial, turn=turn))

    def add_unfinished_run_fault(self, check: str, file: str, problem: str, key: Key | None = None) -> None:
        """Add a fault that every unfinished run has, and that leaves the run `intact`."""
        self.incomplete_fault_count += 1
        self.add_fault(check, file, problem, key=key)

    def add_reinterpreted_reply(self, finding: AuditFinding) -> None:
        self.reinterpreted_count += 1
        if len(self.reinterpreted) < MAX_LISTED_ENTRIES:
            self.reinterpreted.append(finding)

    def build_audit(self, directory: Path, complete: bool, digest: str | None) -> Audit:
        return Audit(
            folder=directory,
            passed=complete and not self.fault_count,
            complete=complete,
            intact=self.fault_count == self.incomplete_fault_count,
            digest=digest,
            fault_count=self.fault_count,
            faults=tuple(self.faults),
            reinterpreted_count=self.reinterpreted_count,
            reinterpreted=tuple(self.reinterpreted),
            checked=dict(self.checked),
            not_checked=dict(+self.not_checked),
            rerendered=dict(self.rerendered),
            plan_sha256=self.plan_sha256,
            unchecked_files=tuple(self.unchecked_files[:MAX_LISTED_ENTRIES]),
        )
