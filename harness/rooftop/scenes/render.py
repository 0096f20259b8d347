"""Render scenes and pin the observations."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.compute.workers import map_in_parallel
from rooftop.errors import InputError
from rooftop.files.bundled import list_bundled_files
from rooftop.files.documents import suggest_closest_name
from rooftop.files.stored import compute_sha256
from rooftop.scenes.pin_writer import PinWriter
from rooftop.scenes.pins import DEFAULT_VARIANT_COUNT, Pin, format_pin_file_name, get_variant_spec
from rooftop_sim.consequence import Consequence
from rooftop_sim.errors import SimError
from rooftop_sim.looks import LOOKS, Look, Observation, View
from rooftop_sim.spec import POSITION_COUNT, SceneSpec
lazy from rooftop_sim import physics

MAX_VARIANTS = 1000

log = logging.getLogger("rooftop")


def render_views(views: Sequence[View], scheduler: str | None, look: str = "game") -> Iterator[Observation]:
    """Render each distinct one of `views`. A worker gets a whole variant, since its scenes share their city."""
    for observations in map_in_parallel(LOOKS[look].render, _group_views_by_variant(views), scheduler):
        yield from observations


def _group_views_by_variant(views: Sequence[View]) -> list[list[View]]:
    batches: dict[int, list[View]] = {}
    for view in dict.fromkeys(views):
        batches.setdefault(view[0].variant, []).append(view)
    return list(batches.values())


def simulate_push_consequence(spec: SceneSpec) -> Consequence:
    """Simulate a push in `spec`. This runs in a worker, so that only workers import PyBullet."""
    return physics.compute_consequence(spec)


def _render_and_simulate(look: Look, views: Sequence[View]) -> list[tuple[Observation, Consequence]]:
    consequences = {spec: simulate_push_consequence(spec) for spec in {spec for spec, _ in views}}
    return [(observation, consequences[observation.spec]) for observation in look.render(views)]


def _check_render_style_available(look: Look) -> None:
    try:
        look.check_available()
    except SimError as error:
        raise InputError(str(error)) from None


def _describe_render_time(views: Sequence[View], look: Look) -> str:
    minutes = look.estimate_cpu_s(views) / 60
    duration = "under a minute" if minutes < 1 else f"about {minutes:.0f} min"
    return f"Pictures to draw: {len(views):,}. That takes {duration} on one core. If stopped, the same command goes on."


@validate_arguments
def pin(
    scenes: Sequence[str | Path] = (),
    *,
    out: str | Path = "pins",
    variants: int = DEFAULT_VARIANT_COUNT,
    look: str = "game",
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    views: int = POSITION_COUNT,
) -> tuple[Pin, ...]:
    """Pin `scenes` (files or bundled names; by default all bundled) in `out`, and return their pins.

    With `views=1` only the starting view is drawn. Each pin stores what physics finds that a push would do.
    Views that `out` already holds are kept, unless the scene's file has changed: then all its pins are replaced.
    """
    if not 1 <= variants <= MAX_VARIANTS:
        raise InputError(f"--variants must be from 1 to {MAX_VARIANTS}, not {variants}.")
    if not 1 <= views <= POSITION_COUNT:
        raise InputError(f"--views must be from 1 to {POSITION_COUNT}, not {views}.")
    if look.lower() not in LOOKS:
        raise InputError(
            f"There is no look '{look}'.{suggest_closest_name(look, list(LOOKS))} Known: {', '.join(LOOKS)}."
        )
    directory, renderer = Path(out), LOOKS[look.lower()]
    writer = PinWriter(directory, scenes or list(list_bundled_files("assets/scenes").values()))
    pins = writer.read_current_pins()
    requested_specs = {
        (renderer.name, name, variant, position): get_variant_spec(spec, variant, renderer.name)
        for name, spec in writer.specs.items()
        for variant in range(spec.variant, spec.variant + variants)
        for position in range(views)
    }
    missing_views: dict[View, list[str]] = {}
    for key, spec in requested_specs.items():
        if key not in pins or not (directory / pins[key].file).exists():
            _, name, _, position = key
            missing_views.setdefault((spec, position), []).append(name)
    if missing_views:
        if not scheduler:
            _check_render_style_available(renderer)
        log.warning(_describe_render_time(list(missing_views), renderer))
    batches = map_in_parallel(
        partial(_render_and_simulate, renderer), _group_views_by_variant(list(missing_views)), scheduler
    )
    for done_count, (observation, consequence) in enumerate(itertools.chain.from_iterable(batches), start=1):
        new_pins = [
            _build_pin(observation, name, renderer, consequence, views)
            for name in missing_views[observation.spec, observation.position]
        ]
        pins = writer.add_pins(new_pins, observation.jpeg)
        if on_progress:
            on_progress(done_count, len(missing_views))
    if not missing_views:
        writer.update_manifest()
    return tuple(pins[key] for key in requested_specs)


def _build_pin(observation: Observation, scene: str, look: Look, consequence: Consequence, views: int) -> Pin:
    return Pin(
        scene=scene,
        spec=observation.spec,
        position=observation.position,
        file=format_pin_file_name(scene, observation.spec.variant, observation.position, look.name),
        sha256=compute_sha256(observation.jpeg),
        pixels_sha256=observation.pixels_sha256,
        renderer=look.version,
        look=look.name,
        views=views,
        consequence=consequence,
    )
