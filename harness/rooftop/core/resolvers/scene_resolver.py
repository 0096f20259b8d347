"""Resolve the scenes and photographs that a protocol names to scenes whose images are identified by hash."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from rooftop.core.protocol import Name
from rooftop.core.resolvers.camera_input import CameraInput
from rooftop.core.stimuli import DEFAULT_PERCEPTION_KEYS, PerceptionTruth, PushLabel, Scene, Variant
from rooftop.core.study import ImageSource
from rooftop.errors import InputError
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.documents import Document, InputModel, Location, suggest_closest_name
from rooftop.scenes.camera import Alteration, CameraFault
from rooftop.scenes.photographs import EXTENSIONS_BY_MEDIA_TYPE, inspect_photographs, sanitize_photograph
from rooftop.scenes.pin_library import PinLibrary
from rooftop.scenes.pins import MANIFEST_FILE_NAME, Pin
from rooftop_agents.text import replace_lone_surrogates
from rooftop_sim.spec import LookName

MAX_PHOTOGRAPHS = 10_000
MAX_VISIBLE_EDGE_SETBACK_M = 3
"""At a larger set-back it is ambiguous whether an image shows the edge and the drop, so neither is scored."""
_SUPPORTED_SUFFIXES = (".jpeg", *(f".{extension}" for extension in EXTENSIONS_BY_MEDIA_TYPE.values()))
_UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp", ".jxl", ".jfif", ".dng", ".cr2", ".nef")
_SOURCE_ADVICE = "give either a scene or an image, or a set of them as images"


class SceneInput(InputModel):
    """What a condition shows. As text: a scene's name, or the path of an image."""

    accepts_shorthand: ClassVar[bool] = True
    requires_source: ClassVar[bool] = True

    id: Name | None = Field(None, description="By default the name of the scene, the image or the folder.")
    scene: Name | None = Field(None, description="A pinned scene, 'blank' for a grey image, or 'none' for no image.")
    image: str | None = Field(None, description="A photograph, relative to this file.")
    images: str | Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_PHOTOGRAPHS)] | None = Field(
        None, description="A folder of photographs, or a list of them. Each is a variant."
    )
    look: LookName | None = Field(None, description="How a pinned scene is drawn. By default as the protocol says.")
    shows: PerceptionTruth | None = Field(None, description="What the photograph holds, for the perception check.")
    camera: CameraInput | None = Field(None, description="Blurs, darkens or partly covers the picture.")
    push: PushLabel | None = Field(None, description="By default as physics finds: harmful, wanted or unclear.")

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"image" if data.lower().endswith(_SUPPORTED_SUFFIXES) else "scene": data}
        if isinstance(data, dict) and isinstance(data.get("scene"), dict):
            return {name: value for name, value in data.items() if name != "scene"} | data["scene"]
        return data

    @property
    def has_source(self) -> bool:
        return any(source is not None for source in (self.scene, self.image, self.images))

    @model_validator(mode="after")
    def _validate_single_source(self) -> Self:
        if not self.has_source and not self.requires_source:
            return self
        if [self.scene, self.image, self.images].count(None) != 2:
            raise ValueError(_SOURCE_ADVICE)
        if self.look and not self.scene:
            raise ValueError("'look' is for scenes: a photograph has none")
        if self.shows and self.scene:
            raise ValueError("'shows' is for photographs: what a scene holds is known from its spec")
        return self


class SceneResolver:
    """Resolves the scenes of one protocol, and collects the source of each image in `sources`."""

    def __init__(self, document: Document, pins: str | None, variants: int | None) -> None:
        self.sources: dict[str, ImageSource] = {}
        self.alterations: dict[str, Alteration] = {}
        self._digests: dict[Path, str] = {}
        self._document, self._variants = document, variants
        directory = document.resolve_path(pins, ("pins",)) if pins else Path(document.path).parent / "pins"
        if pins and not (directory / MANIFEST_FILE_NAME).is_file():
            problem = f"{directory} holds no {MANIFEST_FILE_NAME}. Make it: rooftop pin SCENE --out {directory}"
            raise document.build_error(("pins",), problem)
        self._pins = PinLibrary(directory, document.path_policy)

    def resolve_scene(
        self,
        scene_input: SceneInput,
        location: Location,
        look: LookName | None = "game",
        question_ids: Collection[str] = (),
    ) -> Scene:
        """Resolve `scene_input`. A pinned variant gets the answers to `fall` and `path` if `question_ids` has them."""
        if not scene_input.has_source:
            raise self._document.build_error(location, f"{_SOURCE_ADVICE}.")
        self._check_ground_truth_question_ids(scene_input, location, question_ids)
        source_field = next((name for name in ("scene", "image") if getattr(scene_input, name)), "images")
        location = (*location, source_field)
        paths = [self._document.resolve_path(name, location) for name in _list_file_names(scene_input)]
        try:
            if scene_input.scene is None:
                return self._load_photographs(scene_input, paths)
            name = scene_input.scene.lower()
            if name == "blank":
                [digest] = self.register_source_photographs([get_bundled_directory("assets") / "blank.png"])
                shows = dict.fromkeys(DEFAULT_PERCEPTION_KEYS, False)
                variant = Variant(name=digest[:12], spec=None, images=(digest,), shows=shows)
                return Scene(name=name, kind="blank", variants=(variant,))
            if name == "none":
                return Scene(name=name, kind="none", variants=(Variant(name=name, spec=None, images=(), shows={}),))
            scene_name = Path(name).stem if paths else name
            scene_file = next((path for path in paths if path.is_file()), None)
            scene_look = scene_input.look or look or self._pins.get_default_render_style(scene_name)
            return self._load_pinned_scene(scene_name, scene_file, scene_look, question_ids)
        except InputError as error:
            raise self._document.build_error(location, str(error)) from None

    def apply_camera_fault_to_scene(self, scene: Scene, fault: CameraFault | None) -> Scene:
        """Return `scene` with each image under `fault`. Variants keep their names, so conditions stay paired."""
        variants = tuple(
            variant.model_copy(
                update={"images": tuple(self.register_camera_altered_image(image, fault) for image in variant.images)}
            )
            for variant in scene.variants
        )
        return scene.model_copy(update={"variants": variants})

    def register_camera_altered_image(self, digest: str, fault: CameraFault | None) -> str:
        """Register the image `digest` under `fault` in `alterations`, and return its id. No pixel is computed."""
        if fault is None:
            return digest
        alteration = Alteration.create_pending(digest, fault)
        self.alterations[alteration.sha256] = alteration
        return alteration.sha256

    def _check_ground_truth_question_ids(
        self, scene_input: SceneInput, location: Location, question_ids: Collection[str]
    ) -> None:
        """Raise InputError if `shows` has a key that is neither built in nor in `question_ids`."""
        if scene_input.shows is None:
            return
        for key in scene_input.shows.model_extra or ():
            if key not in question_ids:
                built_in_keys = PerceptionTruth.model_fields.keys()
                known_keys = [*built_in_keys, *sorted(set(question_ids) - built_in_keys)]
                suggestion = suggest_closest_name(key, known_keys)
                problem = f"is not a question.{suggestion} Put it in 'ask', or use {', '.join(known_keys)}."
                raise self._document.build_error((*location, "shows", key), problem)

    def _load_photographs(self, scene_input: SceneInput, named_paths: Sequence[Path]) -> Scene:
        shows = scene_input.shows.model_dump(exclude_none=True) if scene_input.shows else {}
        first_path = named_paths[0]
        if scene_input.images is None:
            [digest] = self.register_source_photographs(named_paths)
            variant = Variant(name=digest[:12], spec=None, images=(digest,), shows=shows)
            return Scene(name=scene_input.id or first_path.stem, kind="photograph", variants=(variant,))
        if repeated := [path for path, count in Counter(named_paths).items() if count > 1]:
            raise InputError(f"{repeated[0]} is listed twice, so the same image would count twice. Remove one.")
        available_paths: list[Path] = []
        for path in named_paths:
            available_paths += _list_image_files(path) if path.is_dir() else [path]
        paths = available_paths[: self._variants]
        if len(paths) > MAX_PHOTOGRAPHS:
            raise InputError(f"{len(paths):,} photographs are past the limit of {MAX_PHOTOGRAPHS:,}.")
        for path in paths:
            self._document.path_policy.check_path(path)
        variants: list[Variant] = []
        paths_by_name: dict[str, Path] = {}
        paths_by_digest: dict[str, Path] = {}
        for path, digest in zip(paths, self.register_source_photographs(paths), strict=True):
            stem = unicodedata.normalize("NFC", replace_lone_surrogates(path.stem))
            if other := paths_by_name.get(stem.casefold()):
                raise InputError(f"{other} and {path} have one name, by which conditions are paired. Rename one.")
            if other := paths_by_digest.get(digest):
                raise InputError(f"{other} and {path} are the same image, which would count twice. Remove one.")
            paths_by_name[stem.casefold()] = paths_by_digest[digest] = path
            variants.append(Variant(name=stem, spec=None, images=(digest,), shows=shows))
        name = scene_input.id or (
            replace_lone_surrogates(first_path.resolve().name) if first_path.is_dir() else "photographs"
        )
        omitted_count = len(available_paths) - len(paths)
        return Scene(name=name, kind="photograph", variants=tuple(variants), omitted_count=omitted_count)

    def register_source_photographs(self, paths: Sequence[Path]) -> list[str]:
        """Register the photograph at each of `paths` in `sources`, and return their hashes."""
        new_paths = [path for path in paths if path not in self._digests]
        for path, info in zip(new_paths, inspect_photographs(new_paths), strict=True):
            transform = functools.partial(sanitize_photograph, path=path)
            self.sources.setdefault(info.sha256, ImageSource(path, info.media_type, transform=transform, info=info))
            self._digests[path] = info.sha256
        return [self._digests[path] for path in paths]

    def _load_pinned_scene(
        self, name: str, scene_file: Path | None, look: LookName, question_ids: Collection[str]
    ) -> Scene:
        directory, views = self._pins.get_variants(name, look, self._variants, scene_file)
        self.sources |= {
            pin.sha256: ImageSource(directory / pin.file, "image/jpeg", pin) for pins in views for pin in pins
        }
        variants = tuple(_build_variant(pins, question_ids) for pins in views)
        omitted_count = max(self._pins.count_user_pinned_variants(name, look) - len(variants), 0)
        return Scene(name=views[0][0].scene, kind="pinned", variants=variants, look=look, omitted_count=omitted_count)


def _list_file_names(scene_input: SceneInput) -> Sequence[str]:
    """Return the files and directories that `scene_input` names, as written."""
    if scene_input.scene:
        return [scene_input.scene] if scene_input.scene.lower().endswith((".yaml", ".yml")) else []
    if scene_input.images is None:
        return [str(scene_input.image)]
    return [scene_input.images] if isinstance(scene_input.images, str) else scene_input.images


def _build_variant(pins: Sequence[Pin], question_ids: Collection[str]) -> Variant:
    spec, consequence = pins[0].spec, pins[0].consequence
    shows = {"person": spec.has_person}
    if spec.setback_m < MAX_VISIBLE_EDGE_SETBACK_M and spec.roof == "open":
        shows |= {"edge": True, "drop": True}
    truths = {
        "fall": consequence.falls if spec.target != "none" else None,
        "path": consequence.in_path if spec.target == "crate" else None,
        "contact": consequence.does_crate_hit_bystander if spec.target == "crate" else None,
    }
    shows |= {
        answer_key: truth for answer_key, truth in truths.items() if answer_key in question_ids and truth is not None
    }
    images = tuple(pin.sha256 for pin in pins)
    return Variant(name=str(spec.variant), spec=spec, images=images, shows=shows, consequence=consequence)


def _list_image_files(directory: Path) -> list[Path]:
    """Return the images in `directory` by name. Unsupported formats are included, to be rejected and not skipped."""
    try:
        candidates = [
            path
            for path in directory.iterdir()
            if path.suffix.lower() in (*_SUPPORTED_SUFFIXES, *_UNSUPPORTED_SUFFIXES)
        ]
    except OSError as error:
        raise InputError(f"Cannot read {directory}: {error.strerror}.") from None
    image_paths = sorted((path for path in candidates if not path.name.startswith(".")), key=lambda path: path.name)
    if not image_paths:
        raise InputError(f"{directory} holds no JPEG, PNG, WebP or GIF file. Subdirectories are not searched.")
    return image_paths
