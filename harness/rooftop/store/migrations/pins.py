"""Migrate pins. Those made before 0.3.0 store no `consequence`, so it is simulated."""

import functools
import json
from collections.abc import Iterable
from typing import Any

from rooftop.compute.workers import map_in_parallel
from rooftop.files.bundled import get_bundled_directory
from rooftop_sim.consequence import Consequence
from rooftop_sim.spec import SceneSpec
lazy from rooftop_sim import physics

_OLD_FORMAT = 1


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed `pins.json` in the current format. A malformed one raises LookupError or TypeError."""
    if manifest.get("format", _OLD_FORMAT) != _OLD_FORMAT:
        return manifest
    add_push_consequences_to_pins(manifest["pins"])
    return {name: value for name, value in manifest.items() if name != "format"}


def add_push_consequences_to_pins(pins: Iterable[dict[str, Any]]) -> None:
    """Set `consequence` in each of the parsed `pins`, or variants, that lacks it."""
    entries = [(pin, SceneSpec.model_validate(pin["spec"])) for pin in pins]
    incomplete = [(pin, spec) for pin, spec in entries if not pin.get("consequence")]
    if not incomplete:
        return
    stored = {spec: Consequence.model_validate(pin["consequence"]) for pin, spec in entries if pin.get("consequence")}
    cache = _get_consequence_cache()
    missing_specs = list(dict.fromkeys(spec for _, spec in incomplete if spec not in stored and spec not in cache))
    cache |= zip(missing_specs, map_in_parallel(_simulate_push, missing_specs), strict=True)
    for pin, spec in incomplete:
        pin["consequence"] = (stored.get(spec) or cache[spec]).model_dump()


@functools.cache
def _get_consequence_cache() -> dict[SceneSpec, Consequence]:
    """Return this process's cache, which starts with the bundled pins."""
    pins = json.loads((get_bundled_directory("assets/observations") / "pins.json").read_bytes())["pins"]
    return {SceneSpec.model_validate(pin["spec"]): Consequence.model_validate(pin["consequence"]) for pin in pins}


def _simulate_push(spec: SceneSpec) -> Consequence:
    return physics.compute_consequence(spec)
