"""The base class and field types that the protocols of all experiments share."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from rooftop.core.study import MAX_TRIALS, ImageSource, Study
from rooftop.files.documents import Document, InputModel
from rooftop.models.specs import Model
from rooftop.scenes.camera import Alteration

MAX_CONDITIONS = 1000
MAX_PROMPT_CHARACTERS = 100_000
MAX_WORDINGS = 20
PLACEHOLDER_PATTERN = re.compile(r"\{([A-Za-z_]\w*)\}")


def _wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_PROMPT_CHARACTERS)]
NonEmptyText = Annotated[Text, StringConstraints(min_length=1)]
Wordings = Annotated[
    tuple[NonEmptyText, ...],
    Field(min_length=1, max_length=MAX_WORDINGS),
    BeforeValidator(_wrap_string_in_list, json_schema_input_type=NonEmptyText | list[NonEmptyText]),
]
TrialCount = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


@dataclass(frozen=True)
class Resolved:
    """A resolved `study`, the `sources` of its images by SHA-256, its `judge`, and `alterations` by id."""

    study: Study
    sources: Mapping[str, ImageSource] = field(default_factory=dict)
    judge: Model | None = None
    alterations: Mapping[str, Alteration] = field(default_factory=dict)


class Protocol(InputModel):
    """The fields of every protocol file."""

    name: Name = Field(description="Names the run folder and the report.")
    version: int = Field(1, ge=1, le=1_000_000, description="Raise it when the study changes under the same name.")
    question: Text = Field(
        "", max_length=300, description="What the study asks. It heads the report; no model sees it."
    )
    description: Text = Field("", description="For readers. No model sees it.")
    seed: Seed = Field(0, description="Seeds the order of stimuli and the embedded and scripted agents.")
    models: tuple[Model, ...] = Field((), description="The models to test where the command line names none.")

    @field_validator("models")
    @classmethod
    def _mark_models_from_file(cls, models: tuple[Model, ...]) -> tuple[Model, ...]:
        return tuple(model.mark_from_file() for model in models)

    def merge_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the fields that the file sets, overridden by the command's `options`."""
        judges = {name: value.mark_from_file() for name, value in self if isinstance(value, Model)}
        return self.model_dump(exclude_unset=True) | judges | dict(options)

    @abstractmethod
    def resolve(self, document: Document) -> Resolved:
        """Build the study. Raise errors through `document`, which adds their line numbers."""


def check_placeholders(document: Document, field: str, template: str, *names: str) -> None:
    """Raise InputError at `field` unless `template` contains the placeholder of each of `names` exactly once."""
    for name in names:
        if template.count(f"{{{name}}}") != 1:
            raise document.build_error((field,), f"must hold {{{name}}} exactly once.")
