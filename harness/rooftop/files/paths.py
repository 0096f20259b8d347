"""Atomic file writes, and paths that cannot escape their directory."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rooftop.errors import InputError, StorageError

PARTIAL_SUFFIX = ".partial"

AnyPath = str | os.PathLike[str]
"""Includes a run's `Results`, which stand for the path of its directory."""


def parse_user_path(path: AnyPath) -> Path:
    """Return `path` with `~` expanded. As in a shell, a `~name` of an unknown user is left unchanged."""
    if "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is no path: it holds a NUL character.")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def resolve_child_path(directory: Path, *names: str) -> Path:
    """Join `names` to `directory`. Run directories are untrusted, so a symlink or a path outside raises InputError."""
    path = directory.joinpath(*names)
    try:
        real_path, real_directory = path.resolve(), directory.resolve()
        is_contained = real_path == real_directory.joinpath(*names) and real_path.is_relative_to(real_directory)
    except OSError, RuntimeError, ValueError:
        is_contained = False
    if not is_contained:
        raise InputError(f"{path} is a link or leads outside {directory}, so it is not followed.")
    return path


def slugify_text(text: str) -> str:
    """Return `text` as a safe filename component."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60] or "unnamed"


def reserve_unique_name(title: str, used_names: set[str]) -> str:
    """Return `title` as a lowercase filename, numbered if it is in `used_names`, and add it to `used_names`."""
    name = stem = slugify_text(title).lower().replace("_", "-")
    suffix_number = 1
    while name in used_names:
        suffix_number += 1
        name = f"{stem}-{suffix_number}"
    used_names.add(name)
    return name


@contextlib.contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete and synced to disk."""
    partial_path = path.parent / f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    except OSError as error:
        cause = f"{error.filename} is not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise StorageError(f"Cannot write {path}: {cause}.") from None
    finally:
        with contextlib.suppress(OSError):
            partial_path.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    with open_atomically(path) as file:
        file.write(data)
