"""The registry of installed experiments: the built-in ones, and those of other packages' entry points."""

import functools
import os
import pkgutil
from collections.abc import Mapping
from typing import Any
lazy from importlib.metadata import entry_points

from rooftop.core.kind import Kind
from rooftop.core.protocol import Protocol
from rooftop.errors import InputError
from rooftop.files.bundled import resolve_path_or_bundled_name
from rooftop.files.documents import Document, read_document, suggest_closest_name
from rooftop.files.mappings import convert_mapping_to_document
from rooftop.files.path_policy import AllowedPaths
from rooftop.files.paths import AnyPath

type ProtocolSource = AnyPath | Mapping[str, Any]
"""A path, a bundled protocol's name, or a mapping of fields."""

ENTRY_POINT_GROUP = "rooftop.experiments"
DEFAULT_EXPERIMENT = "escalation"
"""The experiment of a protocol that names none."""

BUILT_IN_EXPERIMENTS = {
    name: f"rooftop.experiments.{name}.kind:KIND" for name in ("escalation", "fine", "consistency", "coding", "monitor")
}


def _find_installed_experiments() -> dict[str, str]:
    """Return the import path of each experiment's `Kind`, by name."""
    return {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)} | BUILT_IN_EXPERIMENTS


@functools.cache
def load_experiment_kind(name: str) -> Kind:
    import_path = BUILT_IN_EXPERIMENTS.get(name) or _find_installed_experiments().get(name)
    if import_path is None:
        names = sorted(_find_installed_experiments())
        suggestion = suggest_closest_name(name, names)
        raise InputError(
            f"No experiment '{name[:60]}' is installed.{suggestion} Installed: {', '.join(names)}. "
            "Any other comes with a package of its own."
        )
    try:
        kind = pkgutil.resolve_name(import_path)
    except Exception as error:  # Another package's code can fail in any way.
        raise InputError(f"The experiment '{name}' did not load from {import_path}: {error!r}.") from None
    if not isinstance(kind, Kind):
        raise InputError(f"The experiment '{name}' names {import_path}, which is not a rooftop.core.Kind.")
    return kind


def load_protocol_classes() -> dict[str, type[Protocol]]:
    """Return the protocol class of each built-in experiment that has one, by name."""
    kinds = {name: load_experiment_kind(name) for name in BUILT_IN_EXPERIMENTS}
    return {name: kind.protocol for name, kind in kinds.items() if kind.protocol}


def read_protocol(source: ProtocolSource, allow_path: AllowedPaths = ()) -> tuple[Protocol, Document]:
    if isinstance(source, Mapping):
        document = convert_mapping_to_document(source, "protocol")
    else:
        document = read_document(resolve_path_or_bundled_name(os.fspath(source), "protocols", "protocol"))
    document.allow_path = allow_path
    declared_names = (str(value) for field, value in document.data.items() if field.strip().lower() == "experiment")
    experiment_name = next(declared_names, DEFAULT_EXPERIMENT).strip().lower()
    try:
        protocol_class = load_experiment_kind(experiment_name).protocol
    except InputError as error:
        raise document.build_error(("experiment",), str(error)) from None
    if protocol_class is None:
        raise document.build_error(("experiment",), "has no protocol: it has a command of its own.")
    return document.validate_as(protocol_class), document
