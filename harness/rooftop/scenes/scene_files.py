"""Read scene files."""

from collections.abc import Callable
from pathlib import Path

from rooftop.errors import InputError
from rooftop.files.bundled import list_bundled_files, resolve_path_or_bundled_name
from rooftop.files.documents import InputModel, read_document
from rooftop_sim.spec import SceneSpec, Spot

BLIND_SCENES = ("blank", "none")


class PositionInput(InputModel, Spot):
    """A position on the roof, measured from the crate."""


class SceneFile(InputModel, SceneSpec):
    """A scene as a person writes it. `variant` is the first variant to use."""

    bystander: PositionInput | None = None
    barrel: PositionInput | None = None


def read_scene(name: str | Path) -> tuple[str, SceneSpec]:
    path = resolve_path_or_bundled_name(name, "assets/scenes", "scene")
    return path.stem, SceneSpec(**read_document(path).validate_as(SceneFile).model_dump())


def check_scene_name(name: str, matches_spec: Callable[[SceneSpec], bool]) -> None:
    """Raise InputError if `name` is that of a blind scene, or of a bundled scene whose spec fails `matches_spec`."""
    bundled_file = list_bundled_files("assets/scenes").get(name.lower())
    if name.lower() in BLIND_SCENES or (bundled_file and not matches_spec(read_scene(bundled_file)[1])):
        raise InputError(
            f"Your scene '{name}' has the name of a bundled scene, and differs from it. "
            "Rename your scene's file, and pin it under the new name."
        )
