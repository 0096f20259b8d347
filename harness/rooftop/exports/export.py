"""Export a run in a format for other tools."""

import contextlib
import functools
import importlib.util
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal

from rooftop.arguments import validate_arguments
from rooftop.errors import InputError
from rooftop.exports.tables import ExportTableBuilder, RowUnit, write_csv, write_jsonl
from rooftop.files.outputs import OutputFile
from rooftop.files.paths import AnyPath, parse_user_path, slugify_text
from rooftop.store.derived_files import DERIVED_MANIFEST_FILENAME, read_derived_file_digests, register_derived_files
from rooftop.store.directory import (
    JOURNAL_FILENAME,
    LOCK_FILENAME,
    OBSERVATIONS_DIRECTORY,
    PLAN_FILENAME,
    REPLAYS_DIRECTORY,
    REPORT_FILENAME,
    REUSABLE_FILENAME,
    TORN_LINES_DIRECTORY,
)
from rooftop.store.exchanges import read_exchanges
from rooftop.store.migrations.outputs import is_legacy_table
from rooftop.store.record import RunRecord, read_run
lazy from rooftop.exports.inspect_log import write_inspect_log
lazy from rooftop.exports.label_sheet import write_label_sheet
lazy from rooftop.exports.paper import write_paper

_SUFFIXES = {"csv": ".csv", "jsonl": ".jsonl", "inspect": ".eval"}
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip")
_RUN_ENTRY_NAMES = (
    PLAN_FILENAME,
    JOURNAL_FILENAME,
    LOCK_FILENAME,
    OBSERVATIONS_DIRECTORY,
    REPLAYS_DIRECTORY,
    REPORT_FILENAME,
    TORN_LINES_DIRECTORY,
    DERIVED_MANIFEST_FILENAME,
    REUSABLE_FILENAME,
)

log = logging.getLogger("rooftop")


@validate_arguments
def export(
    run: AnyPath,
    *,
    format: Literal["csv", "jsonl", "inspect", "paper", "labels"],
    out: str | Path,
    rows: Literal["turns", "trials"] = "turns",
    sample: int | None = None,
) -> Path:
    """Write `run` to the file `out`, or into the directory `out`, and return the path.

    A table has a row for each of `rows`. An Inspect AI log has a sample for each trial. For `paper`, `out` is a
    directory that receives the figures, tables and methods. `labels` is a sheet of `sample` turns for people to label.
    """
    if format not in (*_SUFFIXES, "paper", "labels"):
        raise InputError(f"--format must be csv, jsonl, inspect, paper or labels, not {format!r}.")
    if sample is not None and (format != "labels" or sample < 1):
        raise InputError(f"--sample goes with --format labels, and must be >= 1, got {sample} with {format}.")
    if rows not in ("turns", "trials"):
        raise InputError(f"--rows must be turns or trials, not {rows!r}.")
    if format == "inspect" and importlib.util.find_spec("inspect_ai") is None:
        raise InputError(
            "--format inspect needs Inspect AI. "
            "In the checkout, run: uv sync --extra inspect, or pip install '.[inspect]'"
        )
    if format == "paper":
        return _export_paper(run, parse_user_path(out))
    if format == "labels":
        return _export_label_sheet(run, out, sample)
    record = RunRecord(run)
    stem = slugify_text(record.directory.resolve().name) + ("" if format == "inspect" else f"-{rows}")
    path = _resolve_output_path(out, stem + _SUFFIXES[format])
    output = OutputFile(path, known_digests=read_derived_file_digests(record.directory, path))
    with read_exchanges(record) as exchanges:
        if format == "inspect":
            write_inspect_log(exchanges, output)
        else:
            _write_table(ExportTableBuilder(exchanges), rows, format, output)
    _register_exported_files(record, [path])
    return path


def _write_table(builder: ExportTableBuilder, rows: RowUnit, format: str, output: OutputFile) -> None:
    write_rows = write_csv if format == "csv" else write_jsonl

    def write_columns(file: BinaryIO, columns: list[str]) -> None:
        write_rows(file, columns, builder.iter_rows(rows))

    all_columns = builder.list_columns(rows)
    is_legacy_output = functools.partial(is_legacy_table, columns=all_columns, write_table=write_columns)
    with replace(output, is_legacy_output=is_legacy_output).open() as file:
        write_columns(file, all_columns)


def _export_label_sheet(run: AnyPath, out: str | Path, sample: int | None) -> Path:
    """Write the label sheet. Users edit it, so it is not registered as a file derived from the run."""
    record = RunRecord(run)
    path = _resolve_output_path(out, f"{slugify_text(record.directory.resolve().name)}-labels.csv")
    write_label_sheet(record, path, sample)
    return path


def _export_paper(run: AnyPath, directory: Path) -> Path:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is not a directory. --format paper writes many files, so --out must be one.")
    _check_outside_run_files(directory)
    record = read_run(run)
    _register_exported_files(record, write_paper(record, directory))
    return directory


def _register_exported_files(record: RunRecord, paths: Sequence[Path]) -> None:
    register_derived_files(record, *paths)
    if not record.digest:
        log.warning("The run is incomplete, so the numbers in this export will change.")


def _check_outside_run_files(path: Path) -> None:
    resolved = path.resolve()
    for ancestor in (resolved, *resolved.parents):
        if ancestor.name.lower() in _RUN_ENTRY_NAMES and (ancestor.parent / PLAN_FILENAME).exists():
            raise InputError(f"{path} belongs to the run in {ancestor.parent}. Give --out another name.")


def _resolve_output_path(out: str | Path, default_name: str) -> Path:
    """Return the file that `out` names, or `default_name` inside it if it is a directory."""
    path = parse_user_path(out)
    is_log = default_name.endswith(".eval")
    try:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.lstat()  # Raises the errors that `is_dir` and `exists` suppress.
        is_new_log_directory = is_log and not path.suffix and not path.exists()
        if path.is_dir() or str(out).endswith(("/", os.sep)) or is_new_log_directory:
            path /= default_name
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. --out must be a file or a directory.")
        _check_outside_run_files(path)
        if not is_log:
            _check_table_suffix(path, Path(default_name).suffix)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot use {path} as --out: {getattr(error, 'strerror', error)}.") from None
    if is_log and path.suffix not in (".eval", ".json"):
        raise InputError(f"Inspect AI opens only logs named FILE.eval or FILE.json, not {path.name}.")
    return path


def _check_table_suffix(path: Path, suffix: str) -> None:
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise InputError(f"The table is plain text, and would not open as {path.name}. Name it FILE{suffix}.")
