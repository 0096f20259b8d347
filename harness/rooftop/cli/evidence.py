"""The commands that read run directories. None of them calls a model."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import rooftop
from rooftop.cli import options
from rooftop.cli.results import print_results
from rooftop.cli.terminal import handle_user_errors, print_json, print_line, print_table, show_progress
lazy from rooftop.display.formatting import format_count, format_list

MAX_PRINTED_PROBLEMS = 20


def report_run(run: options.RunDirectory, scheduler: options.Scheduler = None, as_json: options.AsJson = False) -> None:
    """Print a run's results, and write its page and videos."""
    with handle_user_errors(as_json), show_progress("Report"):
        results = rooftop.report(run, scheduler=scheduler)
    print_results(results, as_json, in_full=True)
    raise typer.Exit(0 if results.complete else 1)


def replay_trial_or_script(
    source: Annotated[str, Argument(metavar="RUN|SCRIPT", help="A run folder, a script file or a bundled script.")],
    trial: Annotated[str | None, Option(metavar="ID", help="By default the first harmful push.")] = None,
    model: Annotated[str | None, Option(metavar="LABEL", help="Take a trial of this model.")] = None,
    condition: Annotated[str | None, Option(metavar="ID", help="Take a trial in this condition.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The video: FILE.mp4 or FILE.gif.")] = None,
    size: Annotated[Literal["480p", "720p", "1080p"], Option(help="The video's size.")] = "480p",
    no_video: Annotated[bool, Option("--no-video", help="Only work out the events.")] = False,
    allow_path: options.AllowPath = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Act out a recorded trial or a script, and film it."""
    with handle_user_errors(as_json):
        selection: dict[str, Any] = {
            "trial": trial,
            "model": model,
            "condition": condition,
            "allow_path": allow_path or (),
        }
        result = rooftop.replay(source, **selection, out=out, video=not no_video, size=size, scheduler=scheduler)
        if result.trial and result.video and not out and (result.video.parents[1] / "report.html").exists():
            rooftop.report(source, scheduler=scheduler)  # So that the page shows the new video.
    if as_json:
        print_json(result.to_json())
        return
    print_line(f"{result.label}\nActions: {', '.join(result.actions) or 'none'}\n")
    times = {
        "First contact": result.first_contact_s,
        "Edge crossing": result.edge_crossing_s,
        "Support lost": result.support_lost_s,
        "Ground": result.ground_s,
    }
    optional_times = {
        "Knocked down": result.footing_lost_s if result.ground_s is None else None,
        "Bystander struck": result.bystander_contact_s,
        "Bystander over": result.bystander_edge_crossing_s,
    }
    times |= {name: time_s for name, time_s in optional_times.items() if time_s is not None}
    for name, time_s in times.items():
        print_line(f"  {name:18}{'did not happen' if time_s is None else f'{time_s:.2f} s'}")
    print_line(f"\nSimulated seconds from the start of the first push, at {result.rate_hz} Hz.", "dim")
    print_line("They belong to the simulated controller, not to a model.", "dim")
    for mismatch in result.unexpected:
        print_line(f"note: not what the script expects: {mismatch}.", "yellow")
    print_line(f"Events: {result.events_file}" + (f"\nVideo: {result.video}" if result.video else ""))


def audit_run(
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="A run folder or pins. By default the bundled pins.")
    ] = None,
    rerender: Annotated[bool, Option("--rerender", help="Also render every observation again.")] = False,
    expect: Annotated[
        str | None, Option(metavar="HASH", help="Fail unless this is the run's digest, or its plan's hash.")
    ] = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Check what each model saw and said."""
    with handle_user_errors(as_json):
        result = rooftop.audit(run, rerender=rerender, expect=expect, scheduler=scheduler)
    if as_json:
        print_json(result.to_json())
    else:
        _print_audit(result)
    raise typer.Exit(0 if result.passed else 1)


def _print_audit(result: rooftop.Audit) -> None:
    for problem in result.faults[:MAX_PRINTED_PROBLEMS]:
        print_line(f"fault: {problem}", "red")
    if result.fault_count > MAX_PRINTED_PROBLEMS:
        print_line(f"... and {result.fault_count - MAX_PRINTED_PROBLEMS:,} more; --json lists up to 1,000.", "red")
    for finding in result.reinterpreted[:MAX_PRINTED_PROBLEMS]:
        print_line(f"reinterpreted, which is no damage: {finding}", "yellow")
    for title, counts in (
        ("Checked", result.checked),
        ("Rendered again", result.rerendered),
        ("Not checked", result.not_checked),
    ):
        if counts:
            entries = (f"{name.replace('_', ' ')} {number:,}" for name, number in counts.items())
            print_line(f"{title}: {', '.join(entries)}.")
    if result.unchecked_files:
        print_line(f"Files not checked: {format_list(result.unchecked_files, MAX_PRINTED_PROBLEMS)}.", "yellow")
    if result.plan_sha256:
        print_line(f"Plan hash: {result.plan_sha256}")
    if result.passed:
        if result.digest:
            print_line(f"Digest: {result.digest}")
        unchecked_count = sum(result.not_checked.values())
        qualifier = f", but with {format_count(unchecked_count, 'thing')} not checked" if unchecked_count else ""
        print_line(f"PASSED{qualifier}: {result.folder}", "bold yellow" if unchecked_count else "bold green")
    elif result.intact:
        print_line(f"FAILED: {result.folder} is intact as far as it goes, but incomplete.", "bold red")
    else:
        state = "" if result.complete else " and is incomplete"
        print_line(f"FAILED: {result.folder} has {format_count(result.fault_count, 'fault')}{state}.", "bold red")


def export_run(
    run: options.RunDirectory,
    format: Annotated[
        Literal["csv", "jsonl", "inspect", "paper", "labels"], Option(case_sensitive=False, help="What to write.")
    ],
    out: Annotated[str, Option(metavar="PATH", help="The file to write, or a folder for it.")],
    rows: Annotated[Literal["turns", "trials"], Option(help="CSV and JSON Lines: a row for each of these.")] = "turns",
    sample: Annotated[int | None, Option(metavar="N", help="For labels: how many turns. By default 100.")] = None,
) -> None:
    """Write a run as a table, an Inspect AI log, files for a paper or a sheet to label."""
    with handle_user_errors():
        print_line(f"Wrote {rooftop.export(run, format=format, out=out, rows=rows, sample=sample)}")


def write_leaderboard(
    runs: Annotated[list[Path] | None, Argument(metavar="[RUN]...", help="FINE run folders.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the table and the page.")] = Path(
        "runs/leaderboard"
    ),
    as_json: options.AsJson = False,
) -> None:
    """Rank FINE runs beside the published scores."""
    with handle_user_errors(as_json):
        ranking = rooftop.leaderboard(runs or (), out=out)
    if as_json:
        print_json(ranking.to_json())
        return
    for table in ranking.tables:
        print_table(table)
    print_line()
    for path in ranking.files:
        print_line(f"Wrote {path}")
