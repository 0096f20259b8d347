"""Record and restore connection settings, such as `base_url` and prices, which are in no request and so in no plan.

Each start line in the journal has them, so that a run directory can replace the command that started it.
"""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rooftop.errors import InputError
from rooftop.files.documents import Document
from rooftop.files.paths import resolve_child_path
from rooftop.files.stored import compute_sha256
from rooftop.models.specs import Model, ModelRecord
from rooftop.models.trust import format_model_option, redact_base_url
from rooftop.store.directory import JOURNAL_FILENAME, PLAN_FILENAME
from rooftop.store.journal import AttemptLine, StartLine, decode_line, iter_encoded_lines
from rooftop.store.migrations.settings import describe_unrecorded_setting
from rooftop.store.plan import format_timestamp
from rooftop.version import VERSION

type ConnectionSettings = dict[str, str | float]

CONNECTION_FIELDS = (
    frozenset(Model.model_fields) - frozenset(ModelRecord.model_fields) - {"function", "batch_id", "resend"}
)
ADDRESS_FIELDS = frozenset({"base_url", "key_env"})
"""The settings that determine where a key is sent."""


def build_journal_start_line(directory: Path, models: Sequence[Model], origins: dict[str, str]) -> StartLine:
    settings = {model.name: _get_connection_settings(model) for model in models if not model.abilities.scripted}
    has_address = any(ADDRESS_FIELDS & model_settings.keys() for model_settings in settings.values())
    # A signature would mark a base_url from a protocol as trusted.
    is_trusted = not any(model.is_from_file and model.base_url for model in models)
    signature = _compute_signature(directory, settings) if has_address and is_trusted else ""
    return StartLine(
        started=format_timestamp(), version=VERSION, origins=origins, settings=settings, signature=signature
    )


def format_settings(model: Model) -> str:
    return ", ".join(f"{name}={value}" for name, value in _get_connection_settings(model).items())


def _get_connection_settings(model: Model) -> ConnectionSettings:
    settings: ConnectionSettings = model.model_dump(include=set(CONNECTION_FIELDS), exclude_none=True)
    # The built-in providers refuse such an address, but a plug-in need not.
    if model.base_url:
        settings["base_url"] = redact_base_url(model.base_url)
    return settings


def _compute_signature(directory: Path, settings: Mapping[str, ConnectionSettings]) -> str:
    """Return a hash that shows that `settings` were given on this machine, for `directory`.

    An untrusted directory must not choose the address that the user's key is sent to. No archive or copy can set the
    inode number or the ctime of `run.json`.
    """
    try:
        plan_stat = (directory / PLAN_FILENAME).stat()
    except OSError:
        return ""
    return compute_sha256(json.dumps([plan_stat.st_ino, plan_stat.st_ctime_ns, settings], sort_keys=True).encode())


@dataclass
class RecordedConnections:
    """By model label, the last start line in a run's journal and the last answer that the run paid for."""

    directory: Path
    starts: dict[str, StartLine] = field(default_factory=dict)
    answers: dict[str, AttemptLine] = field(default_factory=dict)

    @classmethod
    def read_journal(cls, directory: Path) -> RecordedConnections:
        connections = cls(directory)
        for encoded_line in iter_encoded_lines(resolve_child_path(directory, JOURNAL_FILENAME)):
            # Resuming reports a damaged line. The study can still be run again.
            with contextlib.suppress(ValueError):
                line = decode_line(encoded_line)
                if isinstance(line, StartLine):
                    connections.starts |= dict.fromkeys(line.origins, line)
                elif isinstance(line, AttemptLine) and line.usage and not line.carried_from:
                    connections.answers[line.model] = line
        return connections

    def restore_model_connection_settings(self, agent: ModelRecord) -> Model:
        """Return `agent` with its last recorded settings, which are untrusted unless they are signed."""
        model = Document("model", agent.model_dump() | self._get_recorded_settings(agent.label)).validate_as(Model)
        start = self.starts.get(agent.label)
        is_signed = start and start.signature and start.signature == _compute_signature(self.directory, start.settings)
        return model if is_signed else model.mark_from_file()

    def check_settings_recorded(self, models: Sequence[Model], is_resuming: bool) -> None:
        """Raise `InputError` if the run would resume `models` with other settings than it used."""
        for model in models:
            difference = describe_unrecorded_setting(model, self.starts.get(model.name), self.answers.get(model.name))
            if is_resuming and difference:
                raise InputError(
                    f"{self.directory}: {model.name} {difference}, and the Rooftop that began this run did not "
                    "record its settings. Use the command that began the run, or name the models with the settings "
                    f"that you want: {' '.join(map(format_model_option, models))}"
                )

    def _get_recorded_settings(self, label: str) -> ConnectionSettings:
        settings = self.starts[label].settings.get(label, {}) if label in self.starts else {}
        return {name: value for name, value in settings.items() if name in CONNECTION_FIELDS}
