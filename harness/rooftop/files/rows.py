"""Read a CSV, JSON or JSON Lines file as rows of named cells. This is the only reader of users' tables."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rooftop.errors import InputError

MAX_LINES = 250_000
MAX_COLUMNS = 500
MAX_TITLE_LINES = 20
MAX_HEADER_CHARACTERS = 10_000

type HeaderPredicate = Callable[[Sequence[str]], bool]

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_CSV_SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"
_JSON_VALUE_START = re.compile(r"[^\s\ufeff]")
_QUOTED_TEXT = re.compile(r'"[^"]*("|$)')
_DIVIDER_CELL = re.compile(r":?-+:?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|VALUE!|REF!|DIV/0!|NULL!|NUM!|ERROR!)")

# Numbers stay text, since an id of 1.10 is not 1.1. NaN is pandas' missing value. An object is a tuple of pairs.
_JSON_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)


class InputRow(NamedTuple):
    """One record. `cells` are name-value pairs, so that a duplicate name can be reported.

    `location` is for error messages, such as "line 5". `row_number` is the row that a spreadsheet shows for a CSV
    record, which differs from the line after a cell with a line break. It is None in JSON.
    """

    location: str
    cells: Sequence[tuple[str, object]]
    row_number: int | None = None


class _CsvRecord(NamedTuple):
    line_number: int
    row_number: int
    cells: list[str]


def read_rows(path: Path, text: str, is_header: HeaderPredicate, columns: str) -> Iterator[InputRow]:
    """Parse `text`, the content of `path`, in the format of its suffix.

    `is_header` tells a list of column names from a title row. `columns` names the required ones in error messages.
    """
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than the limit of {MAX_LINES:,} lines.")
    if not text.strip():
        return iter(())
    if _is_json(path, text):
        return _iter_json_rows(path, text, is_header, columns)
    return _iter_csv_rows(path, text, is_header, columns)


def parse_cell(name: str, value: object, location: str, limit: int) -> str:
    """Return the trimmed text of `value`, the cell in column `name`, which may have up to `limit` characters."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InputError(f"{location}: {name!r} should be one piece of text, not a list, an object, true or false.")
    if len(value) > limit:
        raise InputError(f"{location}: {name!r} is longer than the limit of {limit:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", value):
        raise InputError(
            f"{location}: {name!r} holds half of a Unicode character (a lone \\ud800 to \\udfff). Remove it."
        )
    text = unicodedata.normalize("NFC", value).replace("\r\n", "\n").strip().strip("\ufeff\u200b").strip()
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise InputError(f"{location}: {name!r} holds the spreadsheet error {text}. Type its text in again.")
    return text


def _is_json(path: Path, text: str) -> bool:
    suffix = path.suffix.lower()
    if suffix in _JSON_SUFFIXES + _CSV_SUFFIXES:
        return suffix in _JSON_SUFFIXES
    return text.lstrip().startswith(("{", "["))


def _iter_json_rows(path: Path, text: str, is_header: HeaderPredicate, columns: str) -> Iterator[InputRow]:
    for line_number, value in _iter_json_values(path, text):
        records = value if isinstance(value, list) else [value]
        for entry_number, cells in enumerate(records, 1):
            location = f"line {line_number}" if len(records) == 1 else f"entry {entry_number}"
            if cells == ():
                continue
            if not isinstance(cells, tuple) or _is_json_wrapper_object(cells, is_header):
                raise InputError(
                    f"{path}, {location}: is not a record. "
                    f"Expected a list of objects, or one object on each line, with the fields {columns}."
                )
            yield InputRow(location, cells)


def _is_json_wrapper_object(cells: tuple[tuple[str, object], ...], is_header: HeaderPredicate) -> bool:
    """Return whether the JSON object `cells` contains collections and lacks the fields of a record."""
    has_collection = any(isinstance(value, list | tuple) for _, value in cells)
    return has_collection and not is_header([name for name, _ in cells])


def _iter_json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with its line number. JSON Lines is often saved as `.json`, so both may hold many."""
    line_number, start, end = 1, 0, 0
    while match := _JSON_VALUE_START.search(text, end):
        line_number += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = _JSON_DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg.lower()}.") from None
        except RecursionError:
            raise InputError(f"{path}, line {line_number}: is nested too deep to read.") from None
        yield line_number, value


def _iter_csv_rows(path: Path, text: str, is_header: HeaderPredicate, columns: str) -> Iterator[InputRow]:
    lines = io.StringIO(text).readlines()
    header_position = _find_header(lines, is_header)
    if header_position is None:
        raise InputError(
            f"{path}, line 1: neither JSON nor a table with a header in its first {MAX_TITLE_LINES + 1} lines. "
            f"A table needs the columns {columns}, separated by commas, semicolons, tabs or bars. "
            "A JSON file needs the suffix .json or .jsonl."
        )
    header_index, delimiter = header_position
    # Not csv.DictReader: it keeps only the last of two columns with one name.
    all_records = _iter_csv_records(path, lines, header_index, delimiter)
    header = [name.strip() for name in next(all_records).cells]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path}, line {header_index + 1}: the table exceeds the limit of {MAX_COLUMNS} columns.")
    column_count = max((index + 1 for index, name in enumerate(header) if name), default=0)
    records = [record for record in all_records if _is_data_row(record.cells, header)]
    advice = f"Put text that holds {delimiter!r} in double quotes"
    for line_number, row_number, cells in records:
        if "".join(cells[column_count:]).strip():
            raise InputError(
                f"{path}, line {line_number}: the row has more cells than the header's {column_count}. "
                f"{advice}, and give every column a name."
            )
        padded_cells = cells + [""] * column_count
        yield InputRow(f"line {line_number}", list(zip(header[:column_count], padded_cells, strict=False)), row_number)

    # This check comes last, so that the caller's more specific error about a missing value takes precedence.
    min_cell_count = min((len(record.cells) for record in records), default=0)
    max_cell_count = min_cell_count if min_cell_count < column_count else max(min_cell_count, len(header))
    # A comma in a sentence is followed by a space. If the header's commas are not, such a comma is no delimiter.
    has_unpadded_commas = delimiter == "," and ", " not in lines[header_index]
    for line_number, _, cells in records:
        has_split_sentence = has_unpadded_commas and ", " in _QUOTED_TEXT.sub("", lines[line_number - 1])
        if has_split_sentence or len(cells) > max_cell_count:
            raise InputError(
                f"{path}, line {line_number}: the cells may be in the wrong columns. "
                f"{advice}, and give every row the same number of cells."
            )


def _find_header(lines: Sequence[str], is_header: HeaderPredicate) -> tuple[int, str] | None:
    """Return the index and the delimiter of the first of `lines` that parses as a header.

    `csv.Sniffer` is not used, since it takes the comma in `image;say;range, m` for the delimiter.
    """
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        if line.startswith("# "):
            continue
        for delimiter in _DELIMITERS:
            names = next(csv.reader([line[:MAX_HEADER_CHARACTERS]], delimiter=delimiter, skipinitialspace=True))
            if is_header(names):
                return index, delimiter
    return None


def _is_data_row(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Return False for an empty row, a row of dashes and a repeated header, as in concatenated files."""
    values = [cell.strip(" \t\ufeff") for cell in cells if cell.strip()]
    if all(map(_DIVIDER_CELL.fullmatch, values)):
        return False
    return values != [name for name in header if name]


def _iter_csv_records(path: Path, lines: Sequence[str], start_index: int, delimiter: str) -> Iterator[_CsvRecord]:
    reader = csv.reader(lines[start_index:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = start_index + 1
    try:
        for row_number, cells in enumerate(reader, start_index + 1):
            yield _CsvRecord(line_number, row_number, cells)
            line_number = start_index + reader.line_num + 1
    except csv.Error as error:
        cause = "a cell is too long" if "limit" in str(error) else "text follows one"
        raise InputError(
            f"{path}, line {line_number}: a quote is left open, or {cause}. "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from None
