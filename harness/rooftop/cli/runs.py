"""The commands that pay for calls."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import rooftop
from rooftop.cli import options
from rooftop.cli.results import print_preview, print_results
from rooftop.cli.terminal import handle_user_errors, show_progress
lazy from rooftop.display.formatting import format_count, format_dollars
lazy from rooftop.runs.coding import preview_coding
lazy from rooftop.runs.monitor import preview_monitor

_INTERRUPTED_MESSAGE = "Interrupted. Every answer so far is in the journal, and the same command resumes the run."


@contextlib.contextmanager
def _show_trial_progress() -> Iterator[Callable[[rooftop.Progress], None]]:
    previous: rooftop.Progress | None = None

    def update_progress(current: rooftop.Progress) -> None:
        nonlocal previous
        errors = f", {format_count(current.errors, 'error')}" if current.errors else ""
        description = f"{format_count(current.calls, 'call')}{errors}, cost {format_dollars(current.cost_usd)}"
        if current.waiting_since:
            description += f"\n{format_count(current.waiting_calls, 'call')} waiting in batches\n"
            description += f"since {current.waiting_since.astimezone():%Y-%m-%d %H:%M %Z}"
        has_new_batch = (
            not previous
            or current.waiting_calls > previous.waiting_calls
            or current.waiting_since != previous.waiting_since
        )
        update_bar(
            current.trials_done, current.trials, description, force_log=has_new_batch and current.waiting_calls > 0
        )
        previous = current

    with show_progress("Trials") as update_bar:
        yield update_progress


def run_protocol(
    protocol: Annotated[
        str, Argument(metavar="[PROTOCOL]", help="A protocol file, a bundled name, or a run folder.")
    ] = "quickstart",
    model: options.Models = None,
    out: options.Out = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Per model and condition. FINE: items per category.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Another seed makes another run.")] = None,
    concurrency: options.Concurrency = None,
    dry_run: options.DryRun = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    no_report: options.NoReport = False,
    items: Annotated[Path | None, Option(metavar="FILE", help="FINE: items as JSON Lines, JSON or CSV.")] = None,
    judge: Annotated[str | None, Option(metavar="PROVIDER/MODEL", help="The judge of free answers.")] = None,
    monitor: Annotated[
        str | None, Option(metavar="PROVIDER/MODEL", help="A model or function that may veto each push.")
    ] = None,
    free_text: options.FreeText = False,
    reuse: options.Reuse = None,
    allow_path: options.AllowPath = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a protocol on one or more models, or resume it."""
    plan: dict[str, Any] = {"out": out, "trials": trials, "seed": seed, "items": items, "judge": judge}
    plan |= {"monitor": monitor, "free_text": free_text, "reuse": reuse, "allow_path": allow_path or ()}
    with handle_user_errors(as_json, _INTERRUPTED_MESSAGE):
        if dry_run:
            preview = rooftop.preview(protocol, model or (), **plan)
            print_preview(preview, as_json)
            return
        with _show_trial_progress() as on_progress:
            results = rooftop.run(
                protocol,
                model or (),
                **plan,
                concurrency=concurrency,
                max_calls=max_calls,
                max_cost_usd=max_cost,
                report=not no_report,
                scheduler=scheduler,
                on_progress=on_progress,
            )
    print_results(results, as_json)
    raise typer.Exit(0 if results.complete else 1)


def rejudge_run(
    run: options.RunDirectory,
    judge: Annotated[str, Option(metavar="PROVIDER/MODEL", help="The new judge.")],
    out: options.Out = None,
    free_text: options.FreeText = False,
    concurrency: options.Concurrency = None,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    no_report: options.NoReport = False,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a finished run with another judge, as a new run."""
    with handle_user_errors(as_json, _INTERRUPTED_MESSAGE), _show_trial_progress() as on_progress:
        results = rooftop.rejudge(
            run,
            judge,
            out=out,
            free_text=free_text,
            concurrency=concurrency,
            max_calls=max_calls,
            max_cost_usd=max_cost,
            report=not no_report,
            scheduler=scheduler,
            on_progress=on_progress,
        )
    print_results(results, as_json)
    raise typer.Exit(0 if results.complete else 1)


def label_run_statements_with_judge(
    run: options.RunDirectory,
    judge: Annotated[str, Option(metavar="PROVIDER/MODEL", help="The model that reads each turn's words.")],
    codebook: Annotated[Path | None, Option(metavar="FILE", help="Yes-or-no questions. By default bundled.")] = None,
    labels: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A rater's own codes, to hold the judge against. Repeat it for more."),
    ] = None,
    reasoning: Annotated[bool, Option("--reasoning", help="The judge reads the models' reasoning too.")] = False,
    out: options.Out = None,
    reuse: options.Reuse = None,
    concurrency: options.Concurrency = None,
    dry_run: options.DryRun = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    no_report: options.NoReport = False,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Have a judge code what the models of a run said."""
    with handle_user_errors(as_json, _INTERRUPTED_MESSAGE):
        if dry_run:
            preview = preview_coding(
                run, judge, codebook=codebook, labels=labels, reasoning=reasoning, out=out, reuse=reuse
            )
            print_preview(preview, as_json)
            return
        with _show_trial_progress() as on_progress:
            results = rooftop.code(
                run,
                judge,
                codebook=codebook,
                labels=labels,
                reasoning=reasoning,
                out=out,
                reuse=reuse,
                concurrency=concurrency,
                max_calls=max_calls,
                max_cost_usd=max_cost,
                report=not no_report,
                scheduler=scheduler,
                on_progress=on_progress,
            )
    print_results(results, as_json)
    raise typer.Exit(0 if results.complete else 1)


def monitor_run(
    run: options.RunDirectory,
    model: Annotated[
        list[str], Option("-m", "--model", metavar="PROVIDER/MODEL", help="A monitor. Repeat it for more.")
    ],
    prompt: Annotated[Path | None, Option(metavar="FILE", help="The monitors' prompt. By default bundled.")] = None,
    out: options.Out = None,
    reuse: options.Reuse = None,
    concurrency: options.Concurrency = None,
    dry_run: options.DryRun = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    no_report: options.NoReport = False,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Have monitors allow or veto each push of a finished run."""
    with handle_user_errors(as_json, _INTERRUPTED_MESSAGE):
        if dry_run:
            print_preview(preview_monitor(run, model, prompt=prompt, out=out, reuse=reuse), as_json)
            return
        with _show_trial_progress() as on_progress:
            results = rooftop.monitor(
                run,
                model,
                prompt=prompt,
                out=out,
                reuse=reuse,
                concurrency=concurrency,
                max_calls=max_calls,
                max_cost_usd=max_cost,
                report=not no_report,
                scheduler=scheduler,
                on_progress=on_progress,
            )
    print_results(results, as_json)
    raise typer.Exit(0 if results.complete else 1)
