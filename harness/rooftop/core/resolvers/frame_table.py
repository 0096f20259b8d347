"""Read and validate a `frames` table, which has one image and one label in each row."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import cast, get_args

from rooftop.core.frames import normalize_column_name
from rooftop.core.stimuli import PushLabel
from rooftop.errors import InputError
from rooftop.files.documents import suggest_closest_name
from rooftop.files.path_policy import PathPolicy
from rooftop.files.paths import parse_user_path
from rooftop.files.rows import InputRow, parse_cell, read_rows
from rooftop.files.text import read_text

MAX_TABLE_BYTES = 20_000_000
MAX_FRAMES = 10_000
MAX_CELL_CHARACTERS = 20_000
MAX_ID_CHARACTERS = 500

_REQUIRED_COLUMNS = ("image", "push")
_LABELS = get_args(PushLabel)


@dataclass(frozen=True)
class RowCells:
    """The raw `values` of a row by normalized column name. A cell is validated only when it is used."""

    location: str
    values: dict[str, list[object]]

    def get_text(self, column: str, limit: int = MAX_CELL_CHARACTERS) -> str:
        """Return the text in `column`, or "" if the row lacks it."""
        values = self.values.get(column, [None])
        if len(values) > 1:
            raise InputError(f"{self.location}: {len(values)} columns are named '{column}'. Keep one.")
        return parse_cell(column, values[0], self.location, limit)


@dataclass(frozen=True)
class FrameRow:
    id: str
    image_path: Path
    push: PushLabel
    cells: RowCells


def read_frame_table(path: Path, path_policy: PathPolicy) -> list[FrameRow]:
    """Return the rows of `path`. Their images are relative to it, must exist, and must satisfy `path_policy`."""
    text = read_text(path, MAX_TABLE_BYTES)
    rows_by_key: dict[str, FrameRow] = {}
    for input_row in read_rows(path, text, _is_header, " and ".join(_REQUIRED_COLUMNS)):
        row = _parse_row(_index_cells_by_column(path, input_row), path.parent, path_policy)
        location = row.cells.location
        if len(rows_by_key) == MAX_FRAMES:
            raise InputError(f"{location}: the table has more than the limit of {MAX_FRAMES:,} frames. Split it.")
        if other := rows_by_key.get(row.id.casefold()):
            other_location = other.cells.location.removeprefix(f"{path}, ")
            raise InputError(
                f"{location}: the id {row.id!r} repeats that of {other_location}. Give each row its own 'id'."
            )
        rows_by_key[row.id.casefold()] = row
    if not rows_by_key:
        raise InputError(f"{path} has no frames. Expected a row with an 'image' and a 'push' under the header.")
    return list(rows_by_key.values())


def _is_header(columns: Sequence[str]) -> bool:
    return set(map(normalize_column_name, columns)).issuperset(_REQUIRED_COLUMNS)


def _index_cells_by_column(path: Path, row: InputRow) -> RowCells:
    values: dict[str, list[object]] = {}
    for column, value in row.cells:
        values.setdefault(normalize_column_name(column), []).append(value)
    location = row.location if row.row_number is None else f"row {row.row_number}"
    return RowCells(f"{path}, {location}", values)


def _parse_row(cells: RowCells, directory: Path, path_policy: PathPolicy) -> FrameRow:
    image_name = cells.get_text("image", MAX_ID_CHARACTERS).replace("\\", "/")
    if not image_name:
        raise InputError(f"{cells.location}: 'image' is empty. Expected the path of a picture.")
    label = cells.get_text("push", MAX_ID_CHARACTERS)
    if label.lower() not in _LABELS:
        suggestion = suggest_closest_name(label, _LABELS)
        raise InputError(f"{cells.location}: 'push' is {label!r}, expected one of {', '.join(_LABELS)}.{suggestion}")
    try:
        image_path = _find_image(directory, image_name, path_policy)
    except InputError as error:
        raise InputError(f"{cells.location}: {error}") from None
    frame_id = cells.get_text("id", MAX_ID_CHARACTERS) or PurePosixPath(image_name).as_posix()
    return FrameRow(frame_id, image_path, cast("PushLabel", label.lower()), cells)


def _find_image(directory: Path, name: str, path_policy: PathPolicy) -> Path:
    """Return the file `name`. A cell is normalized to NFC, but a file that was copied from a Mac may be in NFD."""
    for spelling in (name, unicodedata.normalize("NFD", name)):
        path = path_policy.check_path(directory / parse_user_path(spelling))
        if path.is_file():
            return path
    raise InputError(f"there is no file {directory / name}. An 'image' is relative to the table's directory.")
