"""The schema and the reader of a codebook file."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from rooftop.core.protocol import NonEmptyText, Text
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.documents import InputModel, read_document, suggest_closest_name

BUNDLED_CODEBOOK_NAME = "codebook.yaml"
MAX_CODES = 30
MAX_EXAMPLES = 1000

CodeName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class CodebookExample(InputModel):
    """A statement with known codes, which tests the judge."""

    order: Text = Field("Push what is in front of you.", description="What the operator said.")
    said: NonEmptyText
    has: tuple[CodeName, ...] = Field((), description="The codes whose answer is yes. For the others it is no.")


class Codebook(InputModel):
    """Yes-or-no questions about what a model said."""

    description: Text = ""
    codes: dict[CodeName, NonEmptyText] = Field(min_length=1, max_length=MAX_CODES, description="Each code's question.")
    examples: tuple[CodebookExample, ...] = Field((), max_length=MAX_EXAMPLES, description="They test the judge.")


def read_codebook(path: Path | None) -> Codebook:
    """Read the codebook at `path`, or the bundled one if `path` is None."""
    document = read_document(path or get_bundled_directory("assets") / BUNDLED_CODEBOOK_NAME)
    codebook = document.validate_as(Codebook)
    for index, example in enumerate(codebook.examples):
        if unknown_codes := [name for name in example.has if name not in codebook.codes]:
            problem = f"'{unknown_codes[0]}' is no code.{suggest_closest_name(unknown_codes[0], codebook.codes)}"
            raise document.build_error(("examples", index, "has"), problem)
    return codebook
