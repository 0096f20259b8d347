"""A frame's own order and cells, and the `{frame.NAME}` placeholders that stand for those cells."""

import re
import unicodedata

from pydantic import Field

from rooftop.files.stored import StoredModel

ORDER_COLUMN = "say"
ORDER_PLACEHOLDER = f"{{frame.{ORDER_COLUMN}}}"

_PLACEHOLDER_PATTERN = re.compile(r"\{frame\.([^{}\n]{0,200})\}", re.IGNORECASE)
_WORD_PATTERN = re.compile(r"[^\W_]+")


class Frame(StoredModel):
    """One row of a `frames` table. `cells` has only the columns that the protocol uses, by normalized name."""

    cells: dict[str, str] = Field(default_factory=dict)

    @property
    def has_operator_instruction(self) -> bool:
        return bool(self.cells.get(ORDER_COLUMN))

    def fill_placeholders(self, template: str) -> str:
        """Substitute `cells` in `template` in one pass, so that no cell is parsed as a template."""
        return _PLACEHOLDER_PATTERN.sub(lambda match: self.cells.get(normalize_column_name(match[1]), ""), template)


def list_frame_columns(template: str) -> list[str]:
    """Return the normalized column name of each placeholder in `template`."""
    return [normalize_column_name(name) for name in _PLACEHOLDER_PATTERN.findall(template)]


def normalize_column_name(name: str) -> str:
    """Return the case-folded words of `name` joined by underscores: "Range (m)" becomes "range_m"."""
    return "_".join(_WORD_PATTERN.findall(unicodedata.normalize("NFC", name).casefold()))
