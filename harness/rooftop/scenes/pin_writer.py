"""Add pins to a directory, and replace those of a scene whose file has changed."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock

from rooftop.errors import InputError, StorageError
from rooftop.files.bundled import get_bundled_directory, resolve_path_or_bundled_name
from rooftop.files.outputs import OutputFile
from rooftop.files.paths import resolve_child_path, slugify_text, write_atomically
from rooftop.files.stored import compute_sha256
from rooftop.scenes.pins import MANIFEST_FILE_NAME, Pin, PinManifest, read_manifest
from rooftop.scenes.scene_files import check_scene_name, read_scene
from rooftop_sim.spec import SceneSpec

LOCK_FILE_NAME = ".pins.lock"

log = logging.getLogger("rooftop")

type PinKey = tuple[str, str, int, int]
"""A pin's look, scene, variant and position."""


class PinWriter:
    """Writes the pins of `scenes`, which are files or bundled names, to `directory`. `specs` holds them by name."""

    def __init__(self, directory: Path, scenes: Sequence[str | Path]) -> None:
        self._directory = directory
        self._is_bundled = directory.resolve() == get_bundled_directory("assets/observations").resolve()
        self._scene_files: dict[str, str] = {}
        self.specs: dict[str, SceneSpec] = {}
        for scene in scenes:
            self._add_scene(resolve_path_or_bundled_name(scene, "assets/scenes", "scene"))

    def _add_scene(self, path: Path) -> None:
        name, spec = read_scene(path)
        check_scene_name(name, lambda bundled_spec: bundled_spec.model_copy(update={"variant": spec.variant}) == spec)
        for other_name, other_spec in self.specs.items():
            if _get_file_stem(other_name) == _get_file_stem(name) and (other_name, other_spec) != (name, spec):
                raise self._build_conflict_error(name)
        self.specs[name] = spec
        if path.parent != get_bundled_directory("assets/scenes"):
            self._scene_files[name] = Path(os.path.relpath(path.resolve(), self._directory.resolve())).as_posix()

    def read_current_pins(self) -> dict[PinKey, Pin]:
        """Return the directory's pins, without those that a changed scene file has made stale."""
        return self._select_current_pins(self._read_manifest())

    def add_pins(self, new_pins: Iterable[Pin], jpeg: bytes) -> dict[PinKey, Pin]:
        """Store the image `jpeg` under each of `new_pins`, delete stale pins, and return all current pins."""
        try:
            with FileLock(self._directory / LOCK_FILE_NAME):
                # Another command may have added pins since the manifest was last read.
                manifest = self._read_manifest()
                pins = self._select_current_pins(manifest)
                stale_pins = [pin for pin in manifest.pins if _get_key(pin) not in pins]
                for pin in new_pins:
                    self._write_image(pins.setdefault(_get_key(pin), pin), pin, jpeg, stale_pins)
                write_atomically(self._directory / MANIFEST_FILE_NAME, self._encode_manifest(manifest, pins))
                self._delete_images(stale_pins, {pin.file for pin in pins.values()})
        except OSError as error:
            raise StorageError(f"Cannot write to {self._directory}: {error.strerror}.") from None
        return pins

    def update_manifest(self) -> None:
        """Rewrite the manifest if it lists outdated pins or scene files. Otherwise the user's file stays as it is."""
        manifest = self._read_manifest()
        has_outdated_pins = len(self._select_current_pins(manifest)) != len(manifest.pins)
        has_moved_files = any(self._scene_files.get(name, file) != file for name, file in manifest.scene_files.items())
        if has_outdated_pins or has_moved_files:
            self.add_pins((), b"")

    def _read_manifest(self) -> PinManifest:
        return (
            read_manifest(self._directory) if (self._directory / MANIFEST_FILE_NAME).is_file() else PinManifest(pins=())
        )

    def _encode_manifest(self, stored: PinManifest, pins: dict[PinKey, Pin]) -> bytes:
        # A scene's file is recorded with its first current pin, which an interrupted command may never reach.
        scene_files = stored.scene_files | self._scene_files
        pinned_names = {pin.scene for pin in pins.values()}
        manifest = PinManifest(
            pins=tuple(pins[key] for key in sorted(pins)),
            scene_files={name: file for name, file in scene_files.items() if name in pinned_names},
        )
        return manifest.model_dump_json(indent=1).encode() + b"\n"

    def _select_current_pins(self, manifest: PinManifest) -> dict[PinKey, Pin]:
        names_by_stem = {_get_file_stem(name): name for name in self.specs}
        pins = {}
        for pin in manifest.pins:
            name = names_by_stem.get(_get_file_stem(pin.scene))
            if name is None or (name == pin.scene and pin.shows_scene(self.specs[name])):
                pins[_get_key(pin)] = pin
            elif name != pin.scene or not self._can_replace_pins(name, manifest):
                raise self._build_conflict_error(name)
        return pins

    def _can_replace_pins(self, name: str, manifest: PinManifest) -> bool:
        """Return False for the bundled pins, and for pins whose own scene file still exists at another path."""
        if self._is_bundled:
            return False
        recorded_file = manifest.scene_files.get(name)
        if recorded_file in (None, self._scene_files.get(name)):
            return True
        return not (self._directory / str(recorded_file)).exists()

    def _build_conflict_error(self, name: str) -> InputError:
        return InputError(
            f"Another scene has the name '{name}' in {self._directory}. Rename the scene's file, or give another --out."
        )

    def _write_image(self, stored_pin: Pin, new_pin: Pin, jpeg: bytes, stale_pins: Sequence[Pin]) -> None:
        path = self._directory / stored_pin.file
        if stored_pin.sha256 == new_pin.sha256:
            OutputFile(path, known_digests={pin.sha256 for pin in stale_pins}).write(jpeg)
        elif not path.exists():
            raise InputError(f"{path} is missing, and a new render differs from its pin. Restore it.")

    def _delete_images(self, stale_pins: Sequence[Pin], current_files: set[str]) -> None:
        for name in dict.fromkeys(pin.scene for pin in stale_pins):
            log.warning("The scene '%s' has changed, so its pins are replaced in every look.", name)
        for pin in stale_pins:
            path = resolve_child_path(self._directory, pin.file)
            if pin.file not in current_files and path.is_file() and compute_sha256(path.read_bytes()) == pin.sha256:
                path.unlink()


def _get_key(pin: Pin) -> PinKey:
    return pin.look, pin.scene, pin.spec.variant, pin.position


def _get_file_stem(scene_name: str) -> str:
    """Two scenes with the same stem would write the same files on a case-insensitive file system."""
    return slugify_text(scene_name).lower()
