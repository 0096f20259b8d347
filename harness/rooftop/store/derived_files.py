"""The manifest that records from which state of the journal each derived file of a run directory was generated."""

import hashlib
from pathlib import Path

from pydantic import ValidationError

from rooftop.errors import InputError, StorageError
from rooftop.files.paths import resolve_child_path
from rooftop.files.stored import Sha256, StoredModel, describe_first_validation_error
from rooftop.files.text import read_bytes
from rooftop.store.record import RunRecord

DERIVED_MANIFEST_FILENAME = "derived.jsonl"
MAX_DERIVED_MANIFEST_BYTES = 50_000_000


class DerivedFile(StoredModel):
    """A generated file. `head` is the hash of the journal's last line at that time: the digest, once sealed."""

    file: str
    sha256: Sha256
    head: Sha256


def register_derived_files(record: RunRecord, *paths: Path) -> None:
    """Record for the audit that `paths` were generated from `record`. Paths outside its directory are ignored."""
    directory = record.directory.resolve()
    manifest_path = resolve_child_path(directory, DERIVED_MANIFEST_FILENAME)
    try:
        manifest = read_bytes(manifest_path, MAX_DERIVED_MANIFEST_BYTES) if manifest_path.exists() else b""
        contained_paths = [path for path in map(Path.resolve, paths) if path.is_relative_to(directory)]
        entries = (
            DerivedFile(
                file=path.relative_to(directory).as_posix(), sha256=compute_file_sha256(path), head=record.head_sha256
            )
            for path in contained_paths
        )
        lines = (entry.model_dump_json().encode() + b"\n" for entry in entries)
        # The manifest is append-only, so that concurrent commands do not overwrite each other's entries.
        if new_lines := b"".join(line for line in lines if line not in manifest):
            with manifest_path.open("ab") as file:
                file.write(new_lines)
    except OSError as error:
        raise StorageError(f"Cannot write {manifest_path}: {error.strerror}.") from None


def read_derived_file_manifest(directory: Path) -> list[DerivedFile]:
    path = resolve_child_path(directory, DERIVED_MANIFEST_FILENAME)
    if not path.exists():
        return []
    entries = []
    for line_number, line in enumerate(read_bytes(path, MAX_DERIVED_MANIFEST_BYTES).splitlines(), 1):
        try:
            entries.append(DerivedFile.model_validate_json(line))
        except ValidationError as error:
            raise InputError(
                f"{path}, line {line_number}: invalid manifest entry ({describe_first_validation_error(error)})."
            ) from None
    return entries


def read_derived_file_digests(run_directory: Path, path: Path) -> set[str]:
    """Return the digests that the run in `run_directory` has recorded for `path`."""
    try:
        entries = read_derived_file_manifest(run_directory)
    except InputError:
        return set()  # The audit reports a damaged manifest.
    root, target = run_directory.resolve(), path.resolve()
    return {entry.sha256 for entry in entries if root / entry.file == target}


def compute_file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
