"""Restrict the files that a protocol or a script can name. Those documents are untrusted."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rooftop.errors import InputError
from rooftop.files.paths import AnyPath, parse_user_path

AllowedPaths = AnyPath | Sequence[AnyPath]
"""The value of `--allow-path`: one directory or several."""


@dataclass(frozen=True)
class PathPolicy:
    """Allows a path if its real location is under one of `roots`, with no hidden component below that root."""

    roots: tuple[Path, ...]

    @classmethod
    def for_document(cls, document_path: Path, allow_path: AllowedPaths = ()) -> Self:
        """Allow the directory of `document_path`, the working directory and each path in `allow_path`."""
        allowed_paths = [parse_user_path(path) for path in list_allowed_paths(allow_path)]
        return cls(tuple(root.resolve() for root in (document_path.parent, Path(), *allowed_paths)))

    def check_path(self, path: Path) -> Path:
        """Return `path` if it is allowed, and raise InputError otherwise."""
        real_path = path.resolve()
        parts = real_path.parts
        relative_parts = [parts[len(root.parts) :] for root in self.roots if parts[: len(root.parts)] == root.parts]
        if not relative_parts:
            directory = real_path if os.path.isdir(real_path) else real_path.parent  # noqa: PTH112
            raise InputError(
                f"{real_path} is outside this file's directory and the working directory, so it is not read. "
                f"If it may be sent to a model and stored with the run, add --allow-path {directory}"
            )
        if all(any(part.startswith(".") for part in relative) for relative in relative_parts):
            raise InputError(
                f"{real_path} is hidden or in a hidden directory, so it is not read. If it may be sent to a model and "
                "stored with the run, rename it or name it with --allow-path."
            )
        return path


def list_allowed_paths(allow_path: AllowedPaths) -> list[AnyPath]:
    """Return `allow_path` as a list, also if it is a single path."""
    return [allow_path] if isinstance(allow_path, str | os.PathLike) else list(allow_path)
