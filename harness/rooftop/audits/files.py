"""Check each remaining file of a directory, or list it as unchecked."""

import os
from collections.abc import Iterator, Set
from pathlib import Path

from rooftop.audits.result import AuditBuilder
from rooftop.errors import InputError
from rooftop.files.paths import resolve_child_path
from rooftop.store.appender import OPEN_BATCH_MARKER
from rooftop.store.derived_files import (
    DERIVED_MANIFEST_FILENAME,
    DerivedFile,
    compute_file_sha256,
    read_derived_file_manifest,
)
from rooftop.store.directory import OBSERVATIONS_DIRECTORY

_CONTROL_FILE_CONTENTS = {".lock": b"", ".pins.lock": b"", OPEN_BATCH_MARKER: b"", ".gitattributes": b"* -text\n"}


def iter_relative_paths(directory: Path) -> Iterator[str]:
    """Yield the path of each file under `directory`. A symlink to a directory is yielded, and not followed."""
    for root, subdirectories, filenames in os.walk(directory):
        subdirectories.sort()
        symlink_names = [name for name in subdirectories if Path(root, name).is_symlink()]
        for name in sorted([*filenames, *symlink_names]):
            yield Path(root, name).relative_to(directory).as_posix()


def check_files_against_manifest(
    directory: Path, checked_paths: Set[str], head_hashes: Set[str], digest: str | None, builder: AuditBuilder
) -> None:
    """Check each file that is not in `checked_paths` against the manifest of derived files."""
    entries_by_path: dict[str, list[DerivedFile]] = {}
    try:
        for entry in read_derived_file_manifest(directory):
            entries_by_path.setdefault(entry.file, []).append(entry)
    except InputError as error:
        builder.add_fault("derived", DERIVED_MANIFEST_FILENAME, str(error))
    for name in iter_relative_paths(directory):
        if name in entries_by_path:
            _check_derived_file(directory, name, entries_by_path[name], head_hashes, digest, builder)
        elif (
            name not in checked_paths
            and name != DERIVED_MANIFEST_FILENAME
            and not _is_unmodified_control_file(directory / name)
        ):
            builder.add_unchecked_file(_classify_unchecked_file(name), name)


def _classify_unchecked_file(name: str) -> str:
    if name.startswith(f"{OBSERVATIONS_DIRECTORY}/"):
        return "files_that_no_model_saw"
    return "videos" if name.endswith((".mp4", ".gif")) else "other_files"


def _is_unmodified_control_file(path: Path) -> bool:
    expected_content = _CONTROL_FILE_CONTENTS.get(path.name)
    if expected_content is None or not path.is_file():
        return False
    return path.stat().st_size == len(expected_content) and path.read_bytes() == expected_content


def _check_derived_file(
    directory: Path,
    name: str,
    entries: list[DerivedFile],
    head_hashes: Set[str],
    digest: str | None,
    builder: AuditBuilder,
) -> None:
    try:
        path = resolve_child_path(directory, name)
        actual_sha256 = compute_file_sha256(path) if path.is_file() else None
    except InputError, OSError:
        actual_sha256 = None
    source_hashes = {entry.head for entry in entries if entry.sha256 == actual_sha256}
    if not source_hashes:
        builder.add_fault("derived", name, "it is not the file that Rooftop wrote. Remove it, and make it again.")
    elif not source_hashes & head_hashes:
        builder.add_fault(
            "derived", name, "it was made from another journal than this one. Remove it, and make it again."
        )
    elif digest and digest not in source_hashes and not name.endswith((".mp4", ".gif", ".json")):
        builder.add_unchecked_file("files_from_before_the_end", name)
    else:
        builder.checked["derived_files"] += 1
