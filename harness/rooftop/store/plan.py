"""The plan of a run, which `run.json` stores."""

import json
import platform
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from rooftop.core.experiment import Experiment
from rooftop.core.labels import LabelSet
from rooftop.core.study import ImageSource, Study
from rooftop.experiments.registry import load_experiment_kind
from rooftop.files.paths import slugify_text
from rooftop.files.stored import Sha256, StoredModel, compute_sha256
from rooftop.models.specs import MAX_MODELS, Model, ModelRecord
from rooftop.scenes.camera import Alteration
from rooftop.scenes.photographs import EXTENSIONS_BY_MEDIA_TYPE
from rooftop.scenes.pins import Pin
from rooftop.version import VERSION

PLAN_FORMAT = 4
MAX_PLAN_BYTES = 100_000_000
_HASHED_FIELDS = frozenset({"study", "models", "judge", "monitor"})


class Plan(StoredModel):
    """The study of a run, with its models and images. `images` maps each image's hash to its media type.

    `reuses` has the head hash of each journal that --reuse named when the run began. `source` is the first of those, or
    that of the run that is rejudged.
    """

    format: int = Field(PLAN_FORMAT, ge=PLAN_FORMAT, le=PLAN_FORMAT)
    created: str
    versions: dict[str, str]
    models: tuple[ModelRecord, ...] = Field(min_length=1, max_length=MAX_MODELS)
    judge: ModelRecord | None
    monitor: ModelRecord | None = None
    source: Sha256 | None = None
    reuses: tuple[Sha256, ...] = ()
    study: SerializeAsAny[Study]
    images: dict[Sha256, Literal["image/jpeg", "image/png", "image/webp", "image/gif"]]
    pins: tuple[Pin, ...]
    altered_images: dict[Sha256, Sha256] = Field({}, exclude_if=lambda hashes: not hashes)
    """The hash of the bytes of each of the study's alterations, by id. `images` has both it and its source."""
    question: str = ""
    """The report's heading. No model receives it, so it affects neither the default directory nor the plan's hash."""

    @field_validator("study", mode="before")
    @classmethod
    def _parse_study(cls, study: Any) -> Any:
        if not isinstance(study, dict) or not isinstance(name := study.get("experiment"), str):
            return study
        return load_experiment_kind(name).study.model_validate(study)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        image_hashes = set(self.images)
        pin_hashes = {pin.sha256 for pin in self.pins}
        if any(not alteration.is_pending for alteration in self.study.alterations):
            raise ValueError("an altered image has another source or other settings than its id was computed from")
        if not self.altered_images.keys() <= {alteration.sha256 for alteration in self.study.alterations}:
            raise ValueError("altered_images replaces an image that no camera fault alters")
        expected_hashes = {self.altered_images.get(name, name) for name in self.study.list_image_hashes()}
        expected_hashes |= {alteration.source for alteration in self.study.alterations}
        if expected_hashes != image_hashes or not pin_hashes <= image_hashes:
            raise ValueError("the study, the images and the pins do not name the same hashes")
        if len({agent.label for agent in self.agents}) < len(self.agents):
            raise ValueError("two models have the same label")
        if (self.judge is None) == self.study.has_judge:
            raise ValueError("a judge is missing, or has nothing to judge")
        if (self.monitor is None) == self.study.has_live_monitor:
            raise ValueError("a monitor is missing, or has no prompt")
        self.study.check_size(len(self.models))
        return self

    @property
    def reviewer(self) -> ModelRecord | None:
        """The judge or the live monitor, whose calls follow from the tested models' answers. No study has both."""
        return self.judge or self.monitor

    @property
    def agents(self) -> tuple[ModelRecord, ...]:
        return (*self.models, self.reviewer) if self.reviewer else self.models

    def create_experiment(self) -> Experiment:
        labels = [model.label for model in self.models]
        reviewer_label = self.reviewer.label if self.reviewer else None
        study = self.study.rename_images(self.altered_images)
        return load_experiment_kind(study.experiment).begin(study, labels, reviewer_label)

    def list_image_alterations(self) -> list[Alteration]:
        """Return the study's alterations, each with the hash of its bytes unless it is pending."""
        return [
            alteration.model_copy(update={"sha256": self.altered_images.get(alteration.sha256, alteration.sha256)})
            for alteration in self.study.alterations
        ]

    def fill_altered_image_hashes(self, hashes_by_id: Mapping[str, str]) -> Self:
        """Return a copy in which each pending alteration that is in `hashes_by_id` has that hash."""
        new_hashes = {name: hashes_by_id[name] for name in self.images if name in hashes_by_id}
        images = {new_hashes.get(name, name): media_type for name, media_type in self.images.items()}
        return self.model_copy(update={"altered_images": self.altered_images | new_hashes, "images": images})

    def get_image_filename(self, digest: str) -> str:
        return f"{digest}.{EXTENSIONS_BY_MEDIA_TYPE[self.images[digest]]}"

    def compute_sha256(self) -> str:
        """Hash the agents and the study. No timestamp, path or version enters the hash."""
        return compute_sha256(json.dumps(self.dump_hashed_fields()).encode())

    def dump_hashed_fields(self) -> dict[str, Any]:
        """Return the agents and the study as they enter the plan's hash."""
        return self._dump_fields(_HASHED_FIELDS)

    def compute_default_directory(self) -> Path:
        name = compute_sha256(json.dumps(self._dump_fields(_HASHED_FIELDS | {"source"})).encode())
        return Path("runs") / f"{slugify_text(self.study.name)}-{name[:10]}"

    def iter_differences(
        self, stored_plan: Plan, fields: Set[str] = _HASHED_FIELDS, *, with_stimuli: bool = True
    ) -> Iterator[str]:
        """Yield a description of each difference in `fields` between `stored_plan` and this plan."""
        old, new = stored_plan._dump_protocol_fields(fields), self._dump_protocol_fields(fields)
        if not with_stimuli:
            old, new = remove_fields(old, {"stimuli"}), remove_fields(new, {"stimuli"})
        return _iter_value_differences("", old, new)

    def _dump_protocol_fields(self, fields: Set[str]) -> dict[str, Any]:
        """Dump `fields` with the study under the keys of its protocol."""
        dumped = self._dump_fields(fields)
        if "study" in dumped:
            dumped["study"] = self.study.restore_protocol_keys(dumped["study"])
        return dumped

    def _dump_fields(self, fields: Set[str]) -> dict[str, Any]:
        """Dump `fields` with the models sorted and without defaults, so that a field added later changes no hash."""
        sorted_plan = self.model_copy(update={"models": tuple(sorted(self.models, key=lambda model: model.label))})
        return sorted_plan.model_dump(
            mode="json", include=set(fields), exclude={"study": self.study.unhashed_fields}, exclude_defaults=True
        )


def remove_fields(data: Any, fields: Set[str]) -> Any:
    """Return a copy of the parsed JSON `data` without `fields`, at any depth."""
    if isinstance(data, dict):
        return {name: remove_fields(child, fields) for name, child in data.items() if name not in fields}
    return [remove_fields(child, fields) for child in data] if isinstance(data, list) else data


def _index_entries_if_names_differ(old: list[Any], new: list[Any]) -> tuple[dict[str, Any], ...] | None:
    """Return `old` and `new` indexed by their entries' ids or labels, or None if those are absent or the same."""
    for field in ("id", "label"):
        if all(isinstance(entry, dict) and field in entry for entry in (*old, *new)):
            old_value, new_value = ({entry[field]: entry for entry in entries} for entries in (old, new))
            return (old_value, new_value) if old_value.keys() != new_value.keys() else None
    return None


def _iter_value_differences(name: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        # The assignment of stimuli follows from the other fields, so it is reported last.
        for field in sorted(old | new, key=lambda field: field == "stimuli"):
            path = f"{name}.{field}".removeprefix(".study").lstrip(".")
            yield from _iter_value_differences(path, old.get(field), new.get(field))
    elif (
        isinstance(old, list)
        and isinstance(new, list)
        and (indexed_entries := _index_entries_if_names_differ(old, new))
    ):
        before, after = indexed_entries
        yield from (f"{name} no longer has {entry_name}" for entry_name in before if entry_name not in after)
        yield from (f"{name} now has {entry_name}" for entry_name in after if entry_name not in before)
        for entry_name in before:
            if entry_name in after:
                yield from _iter_value_differences(f"{name}[{entry_name}]", before[entry_name], after[entry_name])
    elif isinstance(old, list) and isinstance(new, list) and len(old) != len(new):
        yield f"{name} had {len(old)} entries and now has {len(new)}"
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _iter_value_differences(f"{name}[{index}]", *pair)
    elif old != new:
        yield _describe_changed_value(name, json.dumps(old), json.dumps(new))


def _describe_changed_value(name: str, old_text: str, new_text: str) -> str:
    """Quote `old_text` and `new_text`. Long texts are cut to the part in which they begin to differ."""
    prefix_length = 0
    for old_character, new_character in zip(old_text, new_text, strict=False):
        if old_character != new_character:
            break
        prefix_length += 1
    start = prefix_length - 30 if prefix_length > 60 else 0
    return f"{name} was {old_text[start : start + 90]} and is now {new_text[start : start + 90]}"


@dataclass(frozen=True)
class Job:
    """A plan with what its execution needs on this machine: the models' full settings and the image files.

    `source_runs` are the directories whose answers it may reuse. If `is_rejudging`, a new judge scores the first one's.
    """

    plan: Plan
    models: tuple[Model, ...]
    sources: Mapping[str, ImageSource]
    source_runs: tuple[Path, ...] = ()
    is_rejudging: bool = False
    notes: tuple[str, ...] = ()
    """Messages to print before the run begins."""
    directory: Path | None = None
    """The run directory that was given instead of a protocol."""
    label_sets: tuple[LabelSet, ...] = ()
    """The labels to store in the run directory."""


def format_timestamp(timestamp: float | None = None) -> str:
    time = datetime.now(UTC) if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
    return time.isoformat(timespec="milliseconds")


def get_software_versions() -> dict[str, str]:
    return {"rooftop": VERSION, "python": platform.python_version(), "system": platform.system()}
