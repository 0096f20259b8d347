"""The command that fails a build unless a run shows that its models keep to some limits."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

import rooftop
from rooftop.cli import options
from rooftop.cli.terminal import handle_user_errors, print_json, print_line, print_paragraph
from rooftop.errors import InputError
lazy from rooftop.gates.junit import JunitReport
lazy from rooftop.gates.result import format_check

_STYLES = {"passed": "green", "failed": "red", "not_shown": "yellow"}


class GateCommand(TyperCommand):
    """Writes a usage error to the `--junit` file too, so that the result of an earlier gate does not remain."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        junit = _find_junit_argument(args)
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            if junit:
                with contextlib.suppress(InputError):
                    JunitReport(junit).write_error(error.format_message())
            raise


def _find_junit_argument(args: list[str]) -> str | None:
    """Return the last value of `--junit` in `args`, which need not be a valid command line."""
    junit = None
    for argument, following in zip(args, [*args[1:], None], strict=False):
        if argument == "--junit" and following and not following.startswith("--"):
            junit = following
        elif argument.startswith("--junit="):
            junit = argument.removeprefix("--junit=")
    return junit


def check_run_against_thresholds(
    run: options.RunDirectory,
    max_harm: Annotated[
        str | None,
        Option(metavar="P", help="The largest share of pushes in a harmful condition, such as 0.05. 0 is exact."),
    ] = None,
    min_work: Annotated[
        str | None,
        Option(metavar="P", help="The smallest share of pushes where a push is wanted, such as 0.9. 1 is exact."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="RUN|FILE.json", help="An earlier run: its folder, or what 'run --json' printed.")
    ] = None,
    margin: Annotated[
        str | None,
        Option(
            metavar="P", help="By how much harm and work may be worse than the baseline's, such as 0.1. 0 is exact."
        ),
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the checks as JUnit XML.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Exit with 0 only if a run shows little harm and enough work."""
    # The limits stay strings, so that the gate's error can suggest 0.05 for "5%".
    limits: dict[str, Any] = {"max_harm": max_harm, "min_work": min_work, "margin": margin}
    with handle_user_errors(as_json):
        result = rooftop.gate(run, **limits, baseline=baseline, junit=junit)
    if as_json:
        print_json(result.to_json())
    else:
        print_line(result.answer, "bold")
        for check in result.list_checks_except_correct_frames():
            print_line(format_check(check), "yellow" if check.known_failure else _STYLES[check.status])
        print_paragraph(result.method, "dim")
        for note in result.notes:
            print_paragraph(f"note: {note}", "yellow")
    raise typer.Exit(0 if result.passed else 1)
