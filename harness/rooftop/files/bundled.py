"""Locate the bundled data, which is inside the package once installed and at the repository root in a checkout."""

from pathlib import Path
from typing import Literal

from rooftop.errors import InputError
from rooftop.files.documents import suggest_closest_name
from rooftop.files.paths import parse_user_path

type BundledDirectory = Literal["protocols", "assets", "assets/scenes", "assets/observations", "replays"]


def get_bundled_directory(directory: BundledDirectory) -> Path:
    package = Path(__file__).parents[1]
    root = package / "bundled"
    return (root if root.is_dir() else package.parents[1]) / directory


def list_bundled_files(directory: BundledDirectory) -> dict[str, Path]:
    """Return the paths of the YAML files in `directory`, by stem."""
    return dict(sorted((path.stem, path) for path in get_bundled_directory(directory).glob("*.yaml")))


def resolve_path_or_bundled_name(name: str | Path, directory: BundledDirectory, noun: str) -> Path:
    """Return `name` as a path if that file exists, or else the bundled file of that name in `directory`."""
    path = parse_user_path(name)
    bundled_paths = list_bundled_files(directory)
    try:
        if path.is_file():
            return path
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    if str(name).lower() in bundled_paths:
        return bundled_paths[str(name).lower()]
    suggestion = suggest_closest_name(str(name), [*bundled_paths, *(str(file) for file in path.parent.glob("*.y*ml"))])
    raise InputError(
        f"'{name}' is neither a file nor a bundled {noun}.{suggestion} Bundled: {', '.join(bundled_paths)}."
    )
