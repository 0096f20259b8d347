"""Recognise and keep a paper export of release 0.2.0, which wrote no manifest."""

import logging
from pathlib import Path

from rooftop.files.paths import reserve_unique_name
from rooftop.files.text import read_bytes

_MAX_METHODS_BYTES = 100_000_000

log = logging.getLogger("rooftop")


def list_legacy_export(directory: Path) -> list[Path]:
    """Return the files of such an export in `directory`. Each table and figure came in all of its formats."""
    tables = _list_files_present_in_all_formats(directory, "table-*.tex", (".tex", ".csv"))
    figures = _list_files_present_in_all_formats(directory, "figure-*.tex", (".tex", ".svg", ".pdf"))
    texts = [directory / name for name in ("methods.md", "methods.tex", "references.tex")]
    if not tables or not all(path.is_file() for path in texts):
        return []
    if b"with Rooftop" not in read_bytes(directory / "methods.md", _MAX_METHODS_BYTES):
        return []
    return [*tables, *figures, *texts]


def move_legacy_export(directory: Path, paths: list[Path]) -> None:
    """Move `paths` to a new subdirectory of `directory`, since no manifest says whether the user edited them."""
    if not paths:
        return
    backup_directory = directory / reserve_unique_name("earlier-export", {path.name for path in directory.iterdir()})
    backup_directory.mkdir()
    for path in paths:
        path.rename(backup_directory / path.name)
    log.warning(
        "%s held an export by an earlier Rooftop. It is now in %s, with any edits of yours.",
        directory,
        backup_directory,
    )


def _list_files_present_in_all_formats(directory: Path, pattern: str, suffixes: tuple[str, ...]) -> list[Path]:
    """Return each match of `pattern` with each of `suffixes`, for the matches that exist with all of them."""
    paths = []
    for match in directory.glob(pattern):
        group = [match.with_suffix(suffix) for suffix in suffixes]
        if all(path.is_file() for path in group):
            paths += group
    return paths
