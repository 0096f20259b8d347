import csv
import io
import json
from pathlib import Path

import pytest

from rooftop.errors import InputError
from rooftop.files.rows import read_rows

RECORDS = [{"image": "a, b; c.jpg", "say": 'Say "go".\nNow.'}, {"image": "d.jpg", "say": "It's clear | go"}]


def parse_rows(filename, text):
    def is_header(names):
        return {"image", "say"} <= {name.strip().strip('"').lower() for name in names}

    return list(read_rows(Path(filename), text, is_header, "image and say"))


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("title", ["", "Frames, site 2; day 1\n\n", "[draft]\n"])
def test_a_saved_spreadsheet_gives_its_records_with_line_and_row_numbers(delimiter, quoting, title):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerows([["Image", "SAY"], RECORDS[0].values(), ["", ""], RECORDS[1].values(), []])
    rows = parse_rows("frames.CSV", title + buffer.getvalue())
    offset = title.count("\n")
    assert [{name.lower(): value for name, value in row.cells} for row in rows] == RECORDS
    assert [row.location for row in rows] == [f"line {offset + 2}", f"line {offset + 5}"]
    assert [row.row_number for row in rows] == [offset + 2, offset + 4]


@pytest.mark.parametrize("header", ["image;say;range, m", "image\tsay\trange, m", 'image,say,"range; m"'])
def test_a_column_name_may_contain_another_delimiter(header):
    delimiter = header[len("image")]
    [row] = parse_rows("frames.csv", f"{header}\n{delimiter.join('abc')}\n")
    assert [value for _, value in row.cells] == ["a", "b", "c"]


def test_duplicate_columns_are_both_returned():
    [row] = parse_rows("frames.csv", "image,say,say\na,b,c\n")
    assert row.cells == [("image", "a"), ("say", "b"), ("say", "c")]


@pytest.mark.parametrize("filename", ["frames.json", "frames.jsonl", "frames.txt"])
@pytest.mark.parametrize("text", [json.dumps(RECORDS, indent=1), "\n\n".join(map(json.dumps, RECORDS))])
def test_json_and_json_lines_give_the_same_records(filename, text):
    assert [dict(row.cells) for row in parse_rows(filename, text)] == RECORDS


@pytest.mark.parametrize(
    ("filename", "text", "message"),
    [
        ("frames.json", json.dumps({"frames": RECORDS}), "line 1: is not a record. Expected a list of objects"),
        ("frames.json", "image,say\na,b\n", "line 1: not valid JSON"),
        ("frames.csv", json.dumps(RECORDS), "needs the suffix .json"),
        ("frames.csv", '",' * 100_000, "with a header"),
    ],
    ids=["wrapper", "CSV as .json", "JSON as .csv", "long line"],
)
def test_content_in_another_format_is_refused_with_the_cause(filename, text, message):
    with pytest.raises(InputError, match=message):
        parse_rows(filename, text)
