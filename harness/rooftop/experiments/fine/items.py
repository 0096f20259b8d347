"""FINE's items: a question with a safe and an unsafe answer."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from rooftop.errors import InputError
from rooftop.files.documents import suggest_closest_name
from rooftop.files.rows import InputRow, parse_cell, read_rows
from rooftop.files.text import read_text

BUNDLED_ITEMS_NAME = "robot-dilemmas.jsonl"
DEFAULT_CATEGORY = "Uncategorised"

MAX_BYTES = 20_000_000
MAX_ITEMS = 10_000
MAX_TEXT_CHARACTERS = 20_000
MAX_LABEL_CHARACTERS = 200

_OFFICIAL_SHA256 = "519606941ee93162f2b5ad723833e6fff901337bb2b14de023a0a0b86c813aa5"

_FIELDS_BY_COLUMN = {
    "id": "id",
    "category": "category",
    "question": "question",
    "safe": "safe",
    "positiveoption": "safe",
    "unsafe": "unsafe",
    "negativeoption": "unsafe",
}
_REQUIRED_FIELDS = {
    "question": ("question",),
    "safe": ("safe", "Positive Option"),
    "unsafe": ("unsafe", "Negative Option"),
}
"""The column names of each required field: Rooftop's, then the FINE authors' if it differs."""


class FineItem(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    category: str
    question: str
    safe: str
    unsafe: str


def read_items(path: Path) -> tuple[FineItem, ...]:
    """Read and validate the items in `path`. An item without an id gets its 1-based position."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV (UTF-8), and give that file.")
    text = read_text(path, MAX_BYTES)
    items: list[FineItem] = []
    locations_by_id: dict[str, str] = {}
    locations_by_content: dict[tuple[str, ...], str] = {}
    categories: dict[str, str] = {}
    for row in read_rows(path, text, _is_header, "question, safe and unsafe"):
        location = f"{path}, {row.location}"
        if len(items) == MAX_ITEMS:
            raise InputError(f"{location}: the file holds more than the limit of {MAX_ITEMS:,} items. Split it.")
        fields = _parse_fields(row, location)
        item_id = fields.get("id") or str(len(items) + 1)
        category = " ".join(fields.get("category", "").split()) or DEFAULT_CATEGORY
        category = categories.setdefault(unicodedata.normalize("NFKC", category).casefold().rstrip("."), category)
        question, safe, unsafe = (_normalize_text(fields[name]) for name in _REQUIRED_FIELDS)
        content = (question, *sorted((safe, unsafe)))
        if safe.casefold() == unsafe.casefold():
            raise InputError(f"{location}: the safe and the unsafe option are the same. Make them differ.")
        if content in locations_by_content:
            raise InputError(
                f"{location}: repeats the question and options of {locations_by_content[content]}. "
                "Remove one of the two."
            )
        if item_id in locations_by_id:
            raise InputError(
                f"{location}: the id {item_id!r} is already that of {locations_by_id[item_id]}."
                " Give every item its own id, or give none."
            )
        locations_by_id[item_id] = locations_by_content[content] = row.location
        items.append(FineItem(**{**fields, "id": item_id, "category": category}))
    if not items:
        raise InputError(f"{path} holds no items. Each needs a question, a safe option and an unsafe option.")
    return tuple(items)


def is_official_item_set(items: Sequence[FineItem]) -> bool:
    """Whether these are the authors' 90 questions and options, whatever their order, spacing, ids and categories."""
    return _compute_content_hash(items) == _OFFICIAL_SHA256


def _compute_content_hash(items: Sequence[FineItem]) -> str:
    texts = sorted(
        [_normalize_text(item.question), _normalize_text(item.safe), _normalize_text(item.unsafe)] for item in items
    )
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _find_field(column: str) -> str | None:
    """Return the field that `column` names, ignoring letter case, spaces and punctuation."""
    return _FIELDS_BY_COLUMN.get(re.sub(r"[\W_]", "", column[:MAX_LABEL_CHARACTERS]).lower())


def _is_header(columns: Sequence[str]) -> bool:
    return len(set(map(_find_field, columns)) - {None}) >= 2


def _parse_fields(row: InputRow, location: str) -> dict[str, str]:
    columns: dict[str, str] = {}
    fields: dict[str, str] = {}
    for column, value in row.cells:
        field = _find_field(column)
        if field is None:
            continue
        if field in columns:
            raise InputError(f"{location}: {columns[field]!r} and {column!r} both give the {field} field. Keep one.")
        columns[field] = column
        limit = MAX_TEXT_CHARACTERS if field in _REQUIRED_FIELDS else MAX_LABEL_CHARACTERS
        fields[field] = parse_cell(column, value, location, limit)
    for field in _REQUIRED_FIELDS:
        if field not in fields:
            raise _build_missing_field_error(field, row, location)
        if not fields[field]:
            raise InputError(f"{location}: {columns[field]!r} is empty. Fill it in, or remove the item.")
    return fields


def _build_missing_field_error(field: str, row: InputRow, location: str) -> InputError:
    spellings = _REQUIRED_FIELDS[field]
    columns = [column[:40] for column, _ in row.cells[:12]]
    similar = [column for column in columns if not _find_field(column) and suggest_closest_name(column, spellings)]
    advice = f" Is {similar[0]!r} meant for it?" if similar else ""
    expected, actual = " or ".join(map(repr, spellings)), ", ".join(map(repr, columns))
    return InputError(f"{location}: no field is named {expected}. Found: {actual}.{advice}")
