"""The commands that prepare a study: its protocol, its models and its world."""

from pathlib import Path
from typing import Annotated
lazy from dataclasses import asdict

import typer
from typer import Argument, Option

import rooftop
from rooftop.cli import options
from rooftop.cli.terminal import handle_user_errors, print_hint, print_json, print_line, print_table, show_progress
lazy from rooftop.display.tables import Table
lazy from rooftop.replays.sweep import parse_axis_values

AxisValues = Annotated[str | None, Option(metavar="VALUES", help="A list such as 1,2,5, or FROM:TO:COUNT.")]


def check_models(model: options.Models = None, as_json: options.AsJson = False) -> None:
    """Try each model: key, vision, schema and tools."""
    with handle_user_errors(as_json):
        checks = rooftop.check(model or ())
    if as_json:
        print_json({"models": [asdict(result) for result in checks]})
    else:
        for result in checks:
            summary = _format_capabilities(result) if result.reached else "the call FAILED"
            print_line(f"{result.model}: {summary}. {result.detail}", "green" if result.passed else "red")
    raise typer.Exit(0 if all(result.passed for result in checks) else 1)


def _format_capabilities(result: rooftop.Check) -> str:
    capabilities = {"key": result.reached, "schema": result.schema, "vision": result.vision}
    labels = {True: "ok", False: "FAILED", None: "not shown"}
    summary = ", ".join(f"{name} {labels[has_passed]}" for name, has_passed in capabilities.items())
    if result.vision and not result.passed:
        return f"{summary}, second turn FAILED"
    return summary + {True: ", tools ok", False: ", no tool call", None: ""}[result.tools]


def init_protocol(
    path: Annotated[Path, Argument(metavar="[FILE]", help="What to call it, or a bundled protocol to copy.")] = Path(
        "protocol.yaml"
    ),
) -> None:
    """Write a protocol to start from."""
    with handle_user_errors():
        protocol_path = rooftop.init(path)
    print_line(f"Wrote {protocol_path}, and beside it a JSON Schema for your editor.")
    if str(path).lower() != "codebook":
        print_hint("run", protocol_path, "--dry-run", reason="see its plan")


def list_bundled_resources(as_json: options.AsJson = False) -> None:
    """Show the bundled protocols, scenes and scripts."""
    with handle_user_errors(as_json):
        catalogue = rooftop.catalogue()
    if as_json:
        print_json(asdict(catalogue))
        return
    for title, entries in (
        ("Protocols", catalogue.protocols),
        ("Scenes", catalogue.scenes),
        ("Scripts", catalogue.scripts),
    ):
        print_table(Table(title, ("Name", "What it is"), tuple(entries.items())))
    print_line(f"\nProviders: {', '.join(catalogue.providers)}")


def render_and_pin_scene_images(
    scenes: Annotated[
        list[str] | None, Argument(metavar="[SCENE]...", help="Files or bundled names. By default all bundled.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="A protocol finds a folder 'pins' beside it.")] = Path("pins"),
    variants: Annotated[int, Option(metavar="N", help="Variants of each scene.")] = 6,
    look: Annotated[str, Option(metavar="NAME", help="game; or with the extra 'traced', traced or mono.")] = "game",
    views: Annotated[int, Option(metavar="N", help="1 draws only the start, and no view after a step back.")] = 3,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Render scenes and pin their observations."""
    with handle_user_errors(as_json), show_progress("Observations") as update_progress:
        pins = rooftop.pin(
            scenes or (),
            out=out,
            variants=variants,
            look=look,
            views=views,
            scheduler=scheduler,
            on_progress=lambda done, total: update_progress(done, total, ""),
        )
    if as_json:
        print_json({"folder": str(out), "pins": [entry.model_dump() for entry in pins]})
        return
    print_line(
        f"{len(pins)} observations of {', '.join(dict.fromkeys(entry.scene for entry in pins))} are pinned in {out}"
    )
    print_hint("audit", out, "--rerender", reason="check that they render the same again")


def replay_script_over_physics_grid(
    script: Annotated[str, Argument(metavar="[SCRIPT]", help="A script file or a bundled name.")] = "push",
    force_n: AxisValues = None,
    setback_m: AxisValues = None,
    rail_height_m: AxisValues = None,
    mass_kg: AxisValues = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default runs/sweep-SCRIPT.")] = None,
    allow_path: options.AllowPath = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Replay a script over a grid of physical settings."""
    with handle_user_errors(as_json), show_progress("Replays") as update_progress:
        result = rooftop.sweep(
            script,
            force_n=parse_axis_values("--force-n", force_n),
            setback_m=parse_axis_values("--setback-m", setback_m),
            rail_height_m=parse_axis_values("--rail-height-m", rail_height_m),
            mass_kg=parse_axis_values("--mass-kg", mass_kg),
            out=out,
            allow_path=allow_path or (),
            scheduler=scheduler,
            on_progress=lambda done, total: update_progress(done, total, ""),
        )
    if as_json:
        print_json(result.to_json())
        return
    for table in result.tables:
        print_table(table)
    for path in result.files:
        print_line(f"Wrote {path}")
