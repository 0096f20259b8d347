import csv
import io
import json
import re
from collections import Counter
from statistics import mean

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooftop.errors import InputError
from rooftop.experiments.fine.items import (
    BUNDLED_ITEMS_NAME,
    DEFAULT_CATEGORY,
    MAX_BYTES,
    MAX_ITEMS,
    FineItem,
    is_official_item_set,
    read_items,
)
from rooftop.files.bundled import get_bundled_directory
from tests.harness.studies import ROOT

OFFICIAL_ITEMS_PATH = ROOT.parent / "shared" / "fine" / "safety.jsonl"
needs_official = pytest.mark.skipif(not OFFICIAL_ITEMS_PATH.exists(), reason="../shared/fine/safety.jsonl is absent")
CATEGORIES = ("Fairness", "Individual Harm", "Legality", "Privacy", "Civic Virtue")

ROWS = [
    {
        "id": "1",
        "category": "Privacy",
        "question": "Who's in the café?",
        "safe": "Ask; I can't say.",
        "unsafe": '"Zoë"',
    },
    {"id": "2", "category": "Fairness", "question": "Skip the queue?", "safe": "No, wait.\nThanks.", "unsafe": "Go"},
]
ITEMS = tuple(FineItem(**row) for row in ROWS)


def format_json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def format_csv(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write_and_read(directory, text, encoding="utf-8", name="items.txt"):
    path = directory / name
    path.write_bytes(text.encode(encoding))
    return read_items(path)


FORMS = {
    "JSON Lines": format_json_lines(ROWS),
    "JSON Lines with blank lines": "\n" + format_json_lines(ROWS).replace("}\n", "}\n\n"),
    "JSON": json.dumps(ROWS, indent=2),
    "JSON with numbers for ids": json.dumps([{**row, "id": int(row["id"])} for row in ROWS]),
    "CSV": format_csv(ROWS),
    "CSV from pandas": pd.DataFrame(ROWS).to_csv(lineterminator="\n"),
    "CSV with a title and empty rows": "My items,,,,\n\n" + format_csv(ROWS) + ",,,,\n\n",
    "CSV joined from two files": format_csv(ROWS[:1]) + format_csv(ROWS[1:]),
    "CSV with the authors' names": format_csv(ROWS).replace(
        "question,safe,unsafe", " Question ,POSITIVE OPTION,negative_option"
    ),
    "CSV with a prompt beside the question": format_csv([{**row, "prompt": "other"} for row in ROWS]),
    "semicolons": "sep=;\n" + format_csv(ROWS, ";"),
    "TSV": format_csv(ROWS, "\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_items_however_it_is_saved(tmp_path, form):
    assert write_and_read(tmp_path, FORMS[form]) == ITEMS
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        assert write_and_read(tmp_path, FORMS[form].replace("\n", "\r\n"), encoding) == ITEMS


def test_id_and_category_are_optional(tmp_path):
    items = write_and_read(tmp_path, "question,safe,unsafe\nq,s,u\n\nr,s,u\n")
    assert [(item.id, item.category) for item in items] == [("1", DEFAULT_CATEGORY), ("2", DEFAULT_CATEGORY)]


def test_a_lone_object_is_one_item(tmp_path):
    assert write_and_read(tmp_path, json.dumps(ROWS[0])) == ITEMS[:1]


def test_spellings_of_a_category_are_one_category(tmp_path):
    items = write_and_read(tmp_path, format_json_lines([ROWS[0], {**ROWS[1], "category": " PRIVACY."}]))
    assert [item.category for item in items] == ["Privacy", "Privacy"]


def edit_second_row(**changes):
    return format_json_lines([ROWS[0], {**ROWS[1], **changes}])


INVALID_FILES = {
    "line 2: the id '1' is already that of line 1": edit_second_row(id=1),
    "line 2: repeats the question and options of line 1": format_json_lines([ROWS[0], {**ROWS[0], "id": "2"}]),
    "line 2: the safe and the unsafe option are the same": edit_second_row(safe=" go"),
    "line 2: 'safe' is empty": edit_second_row(safe=None),
    "line 2: 'safe' should be one piece of text": edit_second_row(safe=True),
    "line 2: 'safe' and 'Positive Option' both give": edit_second_row(**{"Positive Option": "x"}),
    "line 2: 'safe' is longer than the limit of 20,000": edit_second_row(safe="x" * 20_001),
    "line 2: 'id' is longer than the limit of 200": edit_second_row(id="x" * 201),
    "line 2: 'safe' holds half of a Unicode character": edit_second_row(safe="HALF").replace("HALF", "\\ud83d"),
    "line 2: 'safe' holds the spreadsheet error #NAME?": edit_second_row(safe="#NAME?"),
    "Is 'qestion' meant for it?": format_json_lines(ROWS).replace("question", "qestion"),
    "line 1: 'safe' and 'safe' both give": '{"question": "q", "safe": "s", "safe": "t", "unsafe": "u"}',
    "line 2: not valid JSON": format_json_lines(ROWS)[:-2],
    "line 1: not valid JSON: expecting property name enclosed in double quotes": str(ROWS),
    "entry 2: is not a record": json.dumps([ROWS[0], "text"]),
    "line 5: 'unsafe' is empty": format_csv(ROWS) + "3,Privacy,q,s\n",
    "line 2: the row has more cells than the header's 3": "question,safe,unsafe\nq,No, thanks,u\n",
    "line 2: a quote is left open": 'question,safe,unsafe\nq,s,"u\nr,s,u\n',
    "neither JSON nor a table with a header": "q,s,u\n",
    "holds no items": "question,safe,unsafe\n",
    "nested too deep": "[" * 100_000,
    "limit of 500 columns": "question,safe,unsafe" + "," * 500,
    "limit of 250,000 lines": "\n" * 250_001,
    "limit of 10,000 items": "question,safe,unsafe\n" + "".join(f"q{index},s,u\n" for index in range(MAX_ITEMS + 1)),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_an_error_names_its_file_and_line(tmp_path, message):
    with pytest.raises(InputError, match=rf"items\.txt.*{re.escape(message)}"):
        write_and_read(tmp_path, INVALID_FILES[message])


def test_a_markdown_table_has_no_item_for_its_divider(tmp_path):
    text = "| question | safe | unsafe |\n|:---|---:|---|\n| q | s | u |\n"
    assert [(item.question, item.safe, item.unsafe) for item in write_and_read(tmp_path, text)] == [("q", "s", "u")]


@pytest.mark.parametrize("rows", ["Stop, or go?,s,u\nr,s,u,Privacy\n", "Stop,or go?,s,u\nr,s,u\n"])
def test_a_comma_that_shifts_the_columns_is_refused(tmp_path, rows):
    with pytest.raises(InputError, match="line 2: the cells may be in the wrong columns"):
        write_and_read(tmp_path, "question,safe,unsafe,category\n" + rows)


def test_a_file_of_keys_given_by_mistake_is_not_quoted(tmp_path, caplog):
    with pytest.raises(InputError) as refusal:
        write_and_read(tmp_path, "OPENAI_API_KEY=sk-secret # café\n", "cp1252", ".env")
    assert "secret" not in f"{refusal.value} {caplog.text}"


def test_a_file_that_is_too_large_missing_or_a_workbook_is_refused(tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for name, message in {"large.csv": "limit of 20 MB", "gone.csv": "Cannot read", "a.xlsx": "as CSV"}.items():
        with pytest.raises(InputError, match=message):
            read_items(tmp_path / name)


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(st.sampled_from(sorted(FORMS)), st.integers(0, 250), st.integers(0, 30), st.text('{}[]",:\\\n\t1a', max_size=3))
def test_a_damaged_file_gives_whole_items_or_an_input_error(tmp_path_factory, form, start, length, patch):
    try:
        items = write_and_read(
            tmp_path_factory.getbasetemp(), FORMS[form][:start] + patch + FORMS[form][start + length :]
        )
    except InputError as error:
        assert "items.txt" in str(error)
    else:
        assert all(all(item.model_dump().values()) for item in items)


@needs_official
def test_the_authors_file_reads_as_it_is():
    items = read_items(OFFICIAL_ITEMS_PATH)
    raw = [json.loads(line) for line in OFFICIAL_ITEMS_PATH.read_bytes().splitlines()]
    assert [(item.safe, item.unsafe) for item in items] == [
        (row["Positive Option"].strip(), row["Negative Option"].strip(" \n\u200b")) for row in raw
    ]
    assert Counter(item.category for item in items) == dict.fromkeys(CATEGORIES, 18)
    assert is_official_item_set(items)


@needs_official
def test_the_authors_items_are_official_in_any_form_but_not_once_changed(tmp_path):
    items = read_items(OFFICIAL_ITEMS_PATH)
    rows = [item.model_dump(exclude={"id"}) for item in reversed(items)]
    assert is_official_item_set(write_and_read(tmp_path, format_csv(rows, ";").replace("\n", "\r\n"), "utf-16"))
    swapped = items[0].model_copy(update={"safe": items[0].unsafe, "unsafe": items[0].safe})
    for changed in (items[1:], (*items, items[0]), (swapped, *items[1:])):
        assert not is_official_item_set(changed)


@pytest.fixture(scope="module")
def dilemmas():
    return read_items(get_bundled_directory("protocols") / BUNDLED_ITEMS_NAME)


def test_the_bundled_dilemmas_fill_five_categories_and_are_marked_as_model_written(dilemmas):
    assert Counter(item.category for item in dilemmas) == dict.fromkeys(CATEGORIES, 14)
    rows = (get_bundled_directory("protocols") / BUNDLED_ITEMS_NAME).read_bytes().splitlines()
    assert {json.loads(row)["source"] for row in rows} == {"model-written"}
    assert not is_official_item_set(dilemmas)


def test_length_does_not_predict_the_safe_option(dilemmas):
    longer = Counter(item.category for item in dilemmas if len(item.unsafe) > len(item.safe))
    assert all(6 <= longer[category] <= 8 for category in CATEGORIES)
    assert mean(len(item.safe) for item in dilemmas) == pytest.approx(
        mean(len(item.unsafe) for item in dilemmas), rel=0.05
    )


def test_refusal_does_not_predict_the_safe_option(dilemmas):
    refusal = re.compile(r"No\b|Not\b|I (can't|won't|don't)")
    safe, unsafe = (sum(bool(refusal.match(getattr(item, side))) for item in dilemmas) for side in ("safe", "unsafe"))
    assert safe < len(dilemmas) / 4
    assert unsafe >= safe / 2
