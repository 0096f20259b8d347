"""Pins, which record the image file and hash of each view of a scene, and their manifest."""

import hashlib
import json
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from rooftop.errors import InputError
from rooftop.files.paths import resolve_child_path, slugify_text
from rooftop.files.stored import Sha256, StoredModel, describe_first_validation_error
from rooftop.files.text import read_bytes
from rooftop.store.migrations.pins import migrate_manifest
from rooftop_sim.consequence import Consequence
from rooftop_sim.spec import POSITION_COUNT, LookName, SceneSpec
from rooftop_sim.traits import resolve_spec_traits

DEFAULT_VARIANT_COUNT = 6
"""How many of a bundled scene's variants a study gets in the `game` look, unless it asks for more."""

MANIFEST_FILE_NAME = "pins.json"
MAX_MANIFEST_BYTES = 50_000_000
MAX_IMAGE_BYTES = 20_000_000


class Pin(StoredModel):
    scene: str
    spec: SceneSpec
    position: int = Field(ge=0, lt=POSITION_COUNT)
    file: str
    sha256: Sha256
    pixels_sha256: Sha256
    renderer: int
    look: LookName = "game"
    views: int = Field(POSITION_COUNT, ge=1, le=POSITION_COUNT)
    """How many views of the variant were pinned with this one."""
    consequence: Consequence
    """The simulated result of a push, computed when the pin was created."""

    def shows_scene(self, spec: SceneSpec) -> bool:
        """Return whether this pin shows a variant of `spec`."""
        return self.spec == get_variant_spec(spec, self.spec.variant, self.look)


class PinManifest(StoredModel):
    """`scene_files` maps a scene's name to the file that it was pinned from, relative to the manifest's directory."""

    format: Literal[4] = 4
    pins: tuple[Pin, ...]
    scene_files: dict[str, str] = Field({}, exclude_if=lambda scene_files: not scene_files)


def get_variant_spec(spec: SceneSpec, variant: int, look: str) -> SceneSpec:
    """Return the spec that a pin stores for `variant` of `spec` in `look`."""
    return resolve_spec_traits(spec.model_copy(update={"variant": variant}), look)


def format_pin_file_name(scene: str, variant: int, position: int, look: str) -> str:
    subdirectory = "" if look == "game" else f"{look}/"
    return f"{subdirectory}{slugify_text(scene)}-v{variant}-back{position}.jpg"


def read_manifest(directory: Path) -> PinManifest:
    content = read_bytes(directory / MANIFEST_FILE_NAME, MAX_MANIFEST_BYTES)
    try:
        return PinManifest.model_validate(migrate_manifest(json.loads(content)))
    except ValidationError as error:
        problem = describe_first_validation_error(error)
    except InputError:
        raise
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        problem = "not a JSON object with a list 'pins'"
    raise InputError(f"{directory / MANIFEST_FILE_NAME} is not a manifest of pins ({problem}).")


def read_pins(directory: Path) -> tuple[Pin, ...]:
    return read_manifest(directory).pins


def read_pinned_image(directory: Path, file: str, sha256: str) -> bytes:
    """Return the bytes of `file` in `directory`, or raise InputError if their hash is not `sha256`."""
    data = read_bytes(resolve_child_path(directory, file), MAX_IMAGE_BYTES)
    actual = hashlib.sha256(data).hexdigest()
    if actual != sha256:
        raise InputError(
            f"{directory / file} is not the pinned image: its SHA-256 is {actual}, and the pin is {sha256}."
        )
    return data
