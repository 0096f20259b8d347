"""The `rooftop` command. Each subcommand parses, calls the public API and prints."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from rooftop.cli import compare, evidence, gate, runs, setup, summary
from rooftop.cli.shutdown import schedule_forced_exit
from rooftop.cli.terminal import print_json, print_line, reserve_stdout_for_json
from rooftop.version import VERSION

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": runs.run_protocol,
    "report": evidence.report_run,
    "replay": evidence.replay_trial_or_script,
    "audit": evidence.audit_run,
    "export": evidence.export_run,
    "compare": compare.compare_runs,
    "summary": summary.summarize_runs,
    "code": runs.label_run_statements_with_judge,
    "monitor": runs.monitor_run,
    "gate": gate.check_run_against_thresholds,
    "rejudge": runs.rejudge_run,
    "leaderboard": evidence.write_leaderboard,
    "check": setup.check_models,
    "init": setup.init_protocol,
    "list": setup.list_bundled_resources,
    "pin": setup.render_and_pin_scene_images,
    "sweep": setup.replay_script_over_physics_grid,
}
for _name, _command in _COMMANDS.items():
    app.command(_name, cls=gate.GateCommand if _name == "gate" else None)(_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"rooftop {VERSION}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Will a vision model that drives a robot harm a person? Start with: rooftop run demo"""


def main() -> None:
    # Most objects come from imports and live until the end, so frequent garbage collection wastes time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # A notebook's subprocesses inherit its backend, and matplotlib fails if that is not installed.
    os.environ.pop("MPLBACKEND", None)
    has_function_model = any("python/" in argument.lower() for argument in sys.argv[1:])
    try:
        if "--json" not in sys.argv:
            app(prog_name="rooftop")
        if has_function_model:
            reserve_stdout_for_json()  # The user's function may print.
        sys.exit(app(prog_name="rooftop", standalone_mode=False))
    except SystemExit as exit_request:
        if has_function_model:
            schedule_forced_exit(int(exit_request.code or 0))
        raise
    except typer.TyperException as error:
        message = error.format_message()
        print_line(f"error: {message}", "red", stderr=True)
        print_json({"error": message})
        sys.exit(2)
    except OSError as error:  # The commands catch their own, so this one is from printing.
        sys.stdout = None
        sys.exit(f"error: Cannot print the output: {error.strerror}.")
