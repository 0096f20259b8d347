"""Recognise the outputs of releases up to 0.3.0, which recorded no digest of them."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

MAX_OUTPUT_BYTES = 200_000_000

_PAGE_FOOTER = re.compile(rb"<footer>Written by Rooftop 0\.[123]\.\d+\. ")
_JUNIT_START = re.compile(
    rb"<\?xml version='1.0' encoding='utf-8'\?>\n"
    rb'<testsuites (tests="\d+" failures="\d+" errors="0")>\n  <testsuite \1 name="rooftop gate" skipped="0">\n'
)
_COLUMNS_ADDED_SINCE = frozenset({"harm", "work"})


def is_legacy_page(path: Path) -> bool:
    page = _read_output(path)
    is_complete = page.startswith(b"<!doctype html>") and page.rstrip().endswith(b"</html>")
    return is_complete and _PAGE_FOOTER.search(page) is not None


def is_legacy_junit(path: Path) -> bool:
    """Whether the file has the old root elements, and is exactly what serialising its own tree gives."""
    report = _read_output(path)
    if not _JUNIT_START.match(report):
        return False
    try:
        root = ElementTree.fromstring(report)
    except ElementTree.ParseError:
        return False
    ElementTree.indent(root)
    return bool(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n" == report)


def is_legacy_table(path: Path, columns: Sequence[str], write_table: Callable[[BinaryIO, list[str]], None]) -> bool:
    """Whether the file is exactly what `write_table` gives for those of `columns` that 0.3.0 had."""
    table = _read_output(path)
    header = table.partition(b"\n")[0].decode(errors="replace")
    try:
        stored_columns = list(json.loads(header)) if header.startswith("{") else next(csv.reader([header]), [])
    except ValueError, csv.Error, RecursionError:
        return False
    if set(stored_columns) != set(columns) - _COLUMNS_ADDED_SINCE:
        return False
    expected = io.BytesIO()
    write_table(expected, stored_columns)
    return expected.getvalue() == table


def is_legacy_sweep_file(path: Path) -> bool:
    """Whether `path` is one of an old `sweep.csv` and `sweep.png`. The table was written first."""
    table, plot = path.with_suffix(".csv"), path.with_suffix(".png")
    image = _read_output(plot)
    is_legacy_plot = b"Matplotlib" in image[:4096] and image.endswith(b"IEND\xaeB`\x82")
    return (
        is_legacy_plot
        and _read_output(table).startswith(b"force_n,setback_m,")
        and _is_modified_no_later_than(table, plot)
    )


def is_legacy_leaderboard_table(path: Path) -> bool:
    """Whether `path` lies beside an old leaderboard page, which was written after it."""
    page = path.with_name("leaderboard.html")
    return is_legacy_page(page) and _is_modified_no_later_than(path, page)


def _is_modified_no_later_than(path: Path, other_path: Path) -> bool:
    return path.stat().st_mtime_ns <= other_path.stat().st_mtime_ns


def _read_output(path: Path) -> bytes:
    """Return the file's content, or nothing if it is missing or too large to be an output."""
    if not path.is_file() or path.stat().st_size > MAX_OUTPUT_BYTES:
        return b""
    return path.read_bytes()
