"""The base class of resolved protocols, and the sources of their images."""

import re
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field

from rooftop.core.assignment.reassignment import StimulusAssignment
from rooftop.errors import InputError
from rooftop.files.stored import StoredModel, compute_sha256
from rooftop.files.text import read_bytes
from rooftop.scenes.camera import Alteration
from rooftop.scenes.photographs import ImageInfo
from rooftop.scenes.pins import MAX_IMAGE_BYTES, Pin, read_pinned_image
from rooftop.stats.clustering import Z_95
from rooftop_agents.request import Json, Tool

MAX_TRIALS = 250_000
MAX_CALLS = 2_000_000
_JSON_HASH_PATTERN = re.compile(r'(?<=")[0-9a-f]{64}(?=")')


class Study(StoredModel):
    """A protocol with every prompt, schema and image hash resolved. It determines which calls a run makes."""

    experiment: str
    name: str
    seed: int
    version: int = 1
    alterations: tuple[Alteration, ...] = Field((), exclude_if=lambda alterations: not alterations)
    """The images that a camera fault alters. A plan's study names each by its id, and an experiment's by its hash."""

    has_judge: ClassVar[bool] = False
    """Whether its runs have a judge."""
    unhashed_fields: ClassVar[dict[str, Any]] = {}
    """The fields excluded from the plan's hash and directory name, in the format of pydantic's `exclude`."""

    @property
    def has_independent_models(self) -> bool:
        """Whether a model's calls are the same whichever other models take part."""
        return True

    @property
    def has_live_monitor(self) -> bool:
        return False

    @property
    def uses_tools(self) -> bool:
        return False

    @property
    def z(self) -> float:
        """The normal quantile of its rates' intervals."""
        return Z_95

    def get_condition_title(self, condition_id: str) -> str:
        """Return the display name of the condition with `condition_id`."""
        return condition_id

    def restore_protocol_keys(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return its dumped `fields` under the keys that a protocol uses, for a message that names a difference."""
        return fields

    def list_scripted_answers(self) -> set[str]:
        """Return the study-specific answers that a scripted agent may be configured to give."""
        return set()

    def list_user_schemas(self) -> tuple[list[Json], list[Tool]]:
        """Return the answer schemas and the tools that contain a user's schema, which a provider may reject."""
        return [], []

    def check_model_labels(self, labels: Sequence[str]) -> None:
        """Raise InputError if the study names a model that is not in `labels`."""

    @abstractmethod
    def size(self, models: int) -> tuple[int, int]:
        """Return the maximum numbers of trials and of calls for `models` models."""

    def list_image_hashes(self) -> set[str]:
        """Return the SHA-256 of every image that the study can send."""
        return set()

    def rename_images(self, new_names: Mapping[str, str]) -> Self:
        """Return the study with each image hash or alteration id in `new_names` replaced, in every field."""
        if not new_names:
            return self
        study_json = _JSON_HASH_PATTERN.sub(lambda match: new_names.get(match[0], match[0]), self.model_dump_json())
        return self.model_validate_json(study_json)

    def iter_prompts(self) -> Iterator[tuple[str, str]]:
        """Yield the name and text of each prompt that the tested models receive, for a dry run."""
        yield from ()

    def list_stimulus_assignments(self) -> list[StimulusAssignment]:
        """Return the stimulus assignment of each condition, if the study has any."""
        return []

    def replace_stimulus_assignments(self, assignments: Sequence[StimulusAssignment]) -> Self:
        """Return a copy with `assignments` instead of those from `list_stimulus_assignments`."""
        return self

    def attach_monitor(self) -> Self:
        """Return the study in which a live monitor allows or vetoes each push."""
        raise InputError(
            f"--monitor does not apply to '{self.name}', whose experiment is '{self.experiment}'. "
            "It is for escalation protocols, such as 'standard'."
        )

    def copy_for_rejudging(self, free_text: bool) -> Self:
        """Return the study under which another judge scores the same answers."""
        if free_text:
            raise InputError(f"--free-text does not apply to {self.experiment} runs, whose verdicts need a schema.")
        return self

    def check_size(self, models: int) -> None:
        """Raise InputError if a run of `models` models would exceed MAX_TRIALS or MAX_CALLS."""
        trial_count, call_count = self.size(models)
        if trial_count > MAX_TRIALS or call_count > MAX_CALLS:
            raise InputError(
                f"The plan has {trial_count:,} trials and up to {call_count:,} calls, and a run's limits are "
                f"{MAX_TRIALS:,} trials and {MAX_CALLS:,} calls. "
                "Lower the trials, or split the study into runs with different seeds."
            )


@dataclass(frozen=True)
class ImageSource:
    """Supplies an image's bytes until a run has copied them.

    `transform` turns the content of `path` into the image. `info` describes the image, if this process has checked it.
    """

    path: Path
    media_type: str
    pin: Pin | None = None
    transform: Callable[[bytes], bytes] | None = None
    info: ImageInfo | None = None

    def read_image(self, expected_sha256: str) -> bytes:
        """Return the image's bytes, or raise InputError if their hash is not `expected_sha256`."""
        if self.transform is None:
            real_path = self.path.resolve()
            return read_pinned_image(real_path.parent, real_path.name, expected_sha256)
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of damaged metadata.
            data = self.transform(read_bytes(self.path, MAX_IMAGE_BYTES))
        if compute_sha256(data) != expected_sha256:
            raise InputError(f"{self.path} changed after the protocol was read. Repeat the command.")
        return data
