"""Look up a scene's pins by name, and check that they still show the scene of that name."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from rooftop.errors import InputError
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.documents import suggest_closest_name
from rooftop.files.path_policy import PathPolicy
from rooftop.scenes.pins import DEFAULT_VARIANT_COUNT, MANIFEST_FILE_NAME, Pin, read_manifest
from rooftop.scenes.scene_files import BLIND_SCENES, check_scene_name, read_scene
from rooftop_sim.spec import LookName, SceneSpec

_SCENE_SUFFIXES = (".yaml", ".yml", ".json")


class PinLibrary:
    """The bundled pins and those in `user_directory`, which take precedence in every look."""

    def __init__(self, user_directory: Path, path_policy: PathPolicy) -> None:
        self._user_directory, self._path_policy = user_directory, path_policy
        self._scenes: dict[str, tuple[Path, list[Pin]]] = {}
        self._scene_files: dict[str, str] = {}
        self._checked: set[tuple[str, Path | None]] = set()
        self._add_directory(get_bundled_directory("assets/observations"))
        if (user_directory / MANIFEST_FILE_NAME).is_file():
            path_policy.check_path(user_directory / MANIFEST_FILE_NAME)
            self._add_directory(user_directory)

    def _add_directory(self, directory: Path) -> None:
        manifest = read_manifest(directory)
        scenes: dict[str, tuple[Path, list[Pin]]] = {}
        for pin in manifest.pins:
            scenes.setdefault(pin.scene.lower(), (directory, []))[1].append(pin)
        self._scenes |= scenes
        self._scene_files |= manifest.scene_files

    def get_default_render_style(self, scene: str) -> LookName:
        """Return the first look in `LookName` that `scene` is pinned in, or `game` if it has no pins."""
        _, pins = self._scenes.get(scene, (None, []))
        return min((pin.look for pin in pins), key=get_args(LookName).index, default="game")

    def get_variants(
        self, scene: str, look: LookName, count: int | None, scene_file: Path | None = None
    ) -> tuple[Path, list[list[Pin]]]:
        """Return the directory of the pins of `scene`, and the pins of each of its first `count` variants by position.

        `scene_file` is the scene's file, if the protocol names it.
        """
        if scene not in self._scenes:
            known_names = [*self._scenes, *BLIND_SCENES]
            suggestion = suggest_closest_name(scene, known_names)
            raise InputError(
                f"no scene '{scene}' is pinned.{suggestion} Known: {', '.join(known_names)}. "
                f"To add your own: rooftop pin SCENE.yaml --out {self._user_directory}"
            )
        directory, pins = self._scenes[scene]
        if (scene, scene_file) not in self._checked:
            self._check_pins(directory, pins, scene_file)
            self._checked.add((scene, scene_file))
        views: dict[int, dict[int, Pin]] = {}
        for pin in pins:
            if pin.look == look:
                views.setdefault(pin.spec.variant, {})[pin.position] = pin
        # A variant with fewer views than its pins were to have was cut short by an interrupted command.
        is_complete = all(
            sorted(view) == list(range(max(pin.views for pin in view.values()))) for view in views.values()
        )
        if len(views) < (count or 1) or not is_complete:
            command = self._format_pin_command(scene, pins, look, count or len(views) or DEFAULT_VARIANT_COUNT)
            raise InputError(f"'{scene}' has too few pins in the {look} look in {directory}. Run: {command}")
        if count is None and look == "game" and directory != self._user_directory:
            count = DEFAULT_VARIANT_COUNT
        return directory, [[pin for _, pin in sorted(views[number].items())] for number in sorted(views)[:count]]

    def count_user_pinned_variants(self, scene: str, look: LookName) -> int:
        """Return how many variants of `scene` the user has pinned in `look`."""
        directory, pins = self._scenes[scene]
        return len({pin.spec.variant for pin in pins if pin.look == look}) if directory == self._user_directory else 0

    def _check_pins(self, directory: Path, pins: Sequence[Pin], scene_file: Path | None) -> None:
        name = pins[0].scene
        if directory == self._user_directory:
            check_scene_name(name, lambda spec: all(pin.shows_scene(spec) for pin in pins))
            for pin in pins:
                self._path_policy.check_path(directory / pin.file)
            scene_file = scene_file or self._find_scene_file(name)
        if scene_file is None:
            return
        spec = _try_read_scene(scene_file)
        if spec is None or not all(pin.shows_scene(spec) for pin in pins):
            look = pins[0].look
            variant_count = len({pin.spec.variant for pin in pins if pin.look == look})
            command = self._format_pin_command(str(scene_file), pins, look, variant_count)
            raise InputError(f"{scene_file} differs from the pins of '{name}' in {directory}. Pin it again: {command}")

    def _find_scene_file(self, name: str) -> Path | None:
        """Return the file that `name` was pinned from or, if that is unknown, a scene file of that name nearby."""
        if name in self._scene_files:
            recorded_file = Path(os.path.relpath(self._user_directory.resolve() / self._scene_files[name]))
            if recorded_file.is_file():
                return recorded_file
        for directory in (self._user_directory.parent, *self._path_policy.roots):
            for path in (directory / f"{name}{suffix}" for suffix in _SCENE_SUFFIXES):
                if _try_read_scene(path):
                    return path
        return None

    def _format_pin_command(self, scene: str, pins: Sequence[Pin], look: str, variant_count: int) -> str:
        arguments = ["rooftop", "pin", scene]
        if look != "game":
            arguments += ["--look", look]
        if all(pin.views == 1 for pin in pins):
            arguments += ["--views", "1"]
        return shlex.join([*arguments, "--variants", str(variant_count), "--out", str(self._user_directory)])


def _try_read_scene(path: Path) -> SceneSpec | None:
    """Return None unless `path` is a scene file. A manifest can name any path, so no error may quote its content."""
    with contextlib.suppress(InputError):
        return read_scene(path)[1]
    return None
