"""Find the run directories among, or under, the paths that a user gives."""

from collections.abc import Iterable
from pathlib import Path

from rooftop.errors import InputError
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.store.directory import OBSERVATIONS_DIRECTORY, PLAN_FILENAME, is_run_directory, resolve_run_directory


def find_run_directories(paths: Iterable[AnyPath]) -> list[Path]:
    """Return each distinct run directory that `paths` name or contain. Raise InputError for a path with none."""
    directories_by_real_path: dict[Path, Path] = {}
    for path in map(parse_user_path, paths):
        needs_search = path.is_dir() and not is_run_directory(path)
        directories = _search_directory(path) if needs_search else [resolve_run_directory(path)]
        if not directories:
            raise InputError(f"{path} contains no run directory: there is no {PLAN_FILENAME} under it.")
        for directory in directories:
            directories_by_real_path.setdefault(directory.resolve(), directory)
    return list(directories_by_real_path.values())


def _search_directory(root: Path) -> list[Path]:
    """Return the run directories under `root`, and the subdirectories that cannot be listed and so may hide one.

    Hidden subdirectories are skipped. A symlink to a run is included, and no other symlink is followed.
    """
    directories: list[Path] = []
    for parent, subdirectories, filenames in root.walk(on_error=lambda error: directories.append(Path(error.filename))):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        if is_run_directory(parent):
            directories.append(parent)
            subdirectories[:] = [name for name in subdirectories if name != OBSERVATIONS_DIRECTORY]
        else:
            # `Path.walk` lists a symlink to a directory among the filenames.
            directories.extend(filter(is_run_directory, (parent / name for name in filenames)))
    return sorted(directories)
