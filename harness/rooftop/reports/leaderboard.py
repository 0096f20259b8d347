"""The leaderboard's table and page."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.experiments.fine.plots import iter_leaderboard_plots
from rooftop.experiments.fine.ranking import CSV_NAME, Leaderboard, LeaderboardRun, build_leaderboard, encode_csv
from rooftop.files.outputs import OutputFile, append_checksum, write_outputs
from rooftop.files.paths import AnyPath, parse_user_path, resolve_child_path
from rooftop.reports.rendering import render_page
from rooftop.store.migrations.outputs import is_legacy_leaderboard_table, is_legacy_page
from rooftop.store.record import read_run

__all__ = ["Leaderboard", "leaderboard"]

PAGE_NAME = "leaderboard.html"


@validate_arguments
def leaderboard(runs: Sequence[AnyPath] = (), *, out: str | Path = "runs/leaderboard") -> Leaderboard:
    """Rank the published models and those of FINE `runs`, and write a CSV file and a page in the directory `out`.

    If `out` ends in `.html` or `.csv`, it names that file, and the other is written beside it.
    """
    csv_path, page_path = _resolve_output_paths(parse_user_path(out))
    ranking = build_leaderboard(
        _read_distinct_runs([runs] if isinstance(runs, str | PathLike) else runs), (csv_path, page_path)
    )
    markup = render_page("leaderboard.html", leaderboard=ranking, plots=list(iter_leaderboard_plots(ranking)))
    write_outputs(
        (OutputFile(csv_path, is_legacy_output=is_legacy_leaderboard_table), encode_csv(ranking.ranked)),
        (OutputFile(page_path, is_legacy_output=is_legacy_page), append_checksum(markup)),
    )
    return ranking


def _resolve_output_paths(out: Path) -> tuple[Path, Path]:
    """Return the paths of the CSV file and the page."""
    suffix = "" if out.is_dir() else out.suffix.lower()
    if suffix in (".html", ".htm"):
        return resolve_child_path(out.parent, CSV_NAME), resolve_child_path(out.parent, out.name)
    if suffix == ".csv":
        return resolve_child_path(out.parent, out.name), resolve_child_path(out.parent, PAGE_NAME)
    return resolve_child_path(out, CSV_NAME), resolve_child_path(out, PAGE_NAME)


def _read_distinct_runs(runs: Sequence[AnyPath]) -> Iterator[LeaderboardRun]:
    seen_hashes = set()
    for record in map(read_run, runs):
        # The journal's last hash is the same for a run that is named twice, or copied.
        if record.head_sha256 not in seen_hashes:
            seen_hashes.add(record.head_sha256)
            plan, results = record.plan, record.compute_results()
            scripted_labels = frozenset(usage.label for usage in results.models if usage.scripted)
            judge = plan.judge.model if plan.judge else None
            yield LeaderboardRun(record.directory, plan.study, results.findings, judge, scripted_labels, record.digest)
