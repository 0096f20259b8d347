"""Write a multi-file export into a directory that may hold the user's files and a previous export."""

import logging
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rooftop.display.formatting import format_list
from rooftop.errors import InputError, StorageError
from rooftop.files.outputs import OutputFile, compute_digest
from rooftop.files.paths import resolve_child_path, write_atomically
from rooftop.files.text import read_bytes
from rooftop.store.migrations.exports import list_legacy_export, move_legacy_export

MANIFEST_NAME = ".rooftop-export.json"
"""The manifest lists each file that an export wrote in the directory, with the digests that it may have."""
MAX_MANIFEST_BYTES = 100_000_000

_DigestsByName = dict[str, list[str]]
_MANIFEST_ADAPTER = TypeAdapter(_DigestsByName)

log = logging.getLogger("rooftop")


def write_export_directory(directory: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write `files`, keyed by relative path, into `directory`, and remove the stale files of a previous export.

    A file that the user created or edited is never replaced or removed. If one conflicts, nothing is written.
    """
    try:
        return _replace_export_files(directory, files)
    except OSError as error:
        raise StorageError(f"Cannot write {error.filename or directory}: {error.strerror}.") from None


def _replace_export_files(directory: Path, files: Mapping[str, bytes]) -> list[Path]:
    manifest_path = resolve_child_path(directory, MANIFEST_NAME)
    new_digests = {name: [compute_digest(data)] for name, data in files.items()}
    previous_digests = _read_manifest(manifest_path) if manifest_path.exists() else {}
    legacy_paths = [] if manifest_path.exists() else list_legacy_export(directory)
    known_digests = {
        name: [*previous_digests.get(name, ()), *new_digests.get(name, ())]
        for name in (*new_digests, *previous_digests)
    }
    paths = {name: resolve_child_path(directory, name) for name in known_digests}
    outputs = {
        name: OutputFile(path, known_digests=known_digests[name])
        for name, path in paths.items()
        if path not in legacy_paths
    }
    user_files = [name for name, output in outputs.items() if not output.is_unedited()]
    if conflicts := [name for name in user_files if name in files]:
        raise InputError(
            f"The export would replace your own or edited {format_list(conflicts)} in {directory}, so nothing "
            "was written. Rename or remove the conflicting files, or give --out another directory."
        )
    move_legacy_export(directory, legacy_paths)
    # Record both old and new digests first, so that the next export recognises either if this one is interrupted.
    write_atomically(manifest_path, _MANIFEST_ADAPTER.dump_json(known_digests, indent=1))
    for name, data in files.items():
        write_atomically(paths[name], data)
    for name in previous_digests.keys() - files.keys() - set(user_files):
        paths[name].unlink(missing_ok=True)
    if user_files:
        log.warning(
            "You edited %s, so it is kept. It is from an earlier export, not this one.", format_list(user_files)
        )
    write_atomically(
        manifest_path,
        _MANIFEST_ADAPTER.dump_json(new_digests | {name: previous_digests[name] for name in user_files}, indent=1),
    )
    return [*(paths[name] for name in files), manifest_path]


def _read_manifest(path: Path) -> _DigestsByName:
    try:
        return _MANIFEST_ADAPTER.validate_json(read_bytes(path, MAX_MANIFEST_BYTES))
    except ValidationError:
        raise InputError(
            f"{path} is damaged, so exported files cannot be distinguished from yours. Give --out another directory."
        ) from None
