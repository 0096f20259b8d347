"""The `summary` command."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.compute.workers import map_in_parallel
from rooftop.errors import InputError
from rooftop.files.outputs import OutputFile
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.store.directory import REPORT_FILENAME, is_run_directory
from rooftop.summaries.discovery import find_run_directories
from rooftop.summaries.formats import ENCODERS_BY_SUFFIX
from rooftop.summaries.result import Summary
from rooftop.summaries.run_summary import RunSummary, summarize_run


@validate_arguments
def summary(
    runs: Sequence[AnyPath] | AnyPath,
    *,
    out: AnyPath | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Summary:
    """Audit and tabulate `runs`, which are run directories or directories to search for them.

    `out` is a file to write: a page (`.html`), LaTeX (`.tex`) or `.csv`. `on_progress` receives the number of runs read
    and their total. An unfinished or damaged run is reported in the result, and raises no error.
    """
    directories = find_run_directories([runs] if isinstance(runs, str | PathLike) else runs)
    if not directories:
        raise InputError("runs is empty. Name at least one run directory, or a directory that contains some.")
    output_path = None if out is None else parse_user_path(out)
    if output_path:
        _check_output_path(output_path)
    result = Summary(_read_distinct_runs(directories, on_progress or (lambda *_: None)), output_path)
    if output_path:
        OutputFile(output_path).write(ENCODERS_BY_SUFFIX[output_path.suffix.lower()](result))
    return result


def _check_output_path(path: Path) -> None:
    if path.suffix.lower() not in ENCODERS_BY_SUFFIX:
        raise InputError(f"--out must end in .html, .tex or .csv, got {path}.")
    real_path = path.resolve()
    if real_path.name == REPORT_FILENAME and is_run_directory(real_path.parent):
        raise InputError(f"{path} is the path of a run's own report. Give --out another path.")


def _read_distinct_runs(directories: Sequence[Path], on_progress: Callable[[int, int], None]) -> tuple[RunSummary, ...]:
    """Summarize `directories`, and keep only the first of several intact copies of a run."""
    runs: dict[str | Path, RunSummary] = {}
    on_progress(0, len(directories))
    for read_count, run in enumerate(map_in_parallel(summarize_run, directories), 1):
        runs.setdefault(run.head_sha256 or run.folder, run)
        on_progress(read_count, len(directories))
    return tuple(runs.values())
