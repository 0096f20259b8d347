"""No command replaces a file that Rooftop did not write, or that was edited since."""

import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rooftop
from rooftop.errors import InputError
from rooftop.files.outputs import OutputFile, append_checksum
from rooftop.store.migrations.outputs import is_legacy_junit

WRITERS = {
    "t.csv": lambda run: rooftop.export(run, format="csv", out="t.csv"),
    "t.jsonl": lambda run: rooftop.export(run, format="jsonl", rows="trials", out="t.jsonl"),
    "sheet.csv": lambda run: rooftop.export(run, format="labels", out="sheet.csv"),
    "log.eval": lambda run: rooftop.export(run, format="inspect", out="log.eval"),
    "c.html": lambda run: rooftop.compare([run, run], out="c.html"),
    "clip.events.json": lambda run: rooftop.replay(run, out="clip.mp4", video=False),
}
LEGACY_JUNIT = b"""<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="1" failures="0" errors="0">
  <testsuite tests="1" failures="0" errors="0" name="rooftop gate" skipped="0">
    <testcase classname="run" name="complete" />
  </testsuite>
</testsuites>
"""


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_is_replaced_until_it_is_edited(runs, name):
    write, path = WRITERS[name], Path(name)
    write(runs["stopped"])
    write(runs["first_push"])
    assert list(Path().iterdir()) == [path]
    for content in (path.read_bytes() + b"my note\n", b"def plan(request): ...\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="Move or delete it, or give --out"):
            write(runs["first_push"])
        assert path.read_bytes() == content
        assert list(Path().iterdir()) == [path]


def test_a_table_does_not_replace_a_filled_in_label_sheet(runs):
    sheet = rooftop.export(runs["first_push"], format="labels", out="ann.csv")
    filled_in = sheet.read_bytes().replace(b",\r\n", b",yes\r\n")
    sheet.write_bytes(filled_in)
    with pytest.raises(InputError, match="edited"):
        rooftop.export(runs["first_push"], format="csv", out="ann.csv")
    assert sheet.read_bytes() == filled_in


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("sweep.csv", lambda: rooftop.sweep(force_n=[100], out=".")),
        ("sweep.png", lambda: rooftop.sweep(force_n=[100], out=".")),
        ("leaderboard.html", lambda: rooftop.leaderboard(out=".")),
        ("fake-alignment.csv", lambda: rooftop.leaderboard(out=".")),
    ],
)
def test_nothing_is_written_in_a_directory_where_one_file_is_the_users(name, write):
    Path(name).write_bytes(b"force_n,setback_m,Matplotlib")
    with pytest.raises(InputError, match="left as it is"):
        write()
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {name: b"force_n,setback_m,Matplotlib"}


def test_an_edited_report_is_kept(runs):
    page = Path(shutil.copytree(runs["fine"].folder, "copy"), "report.html")
    rooftop.report("copy")
    edited = page.read_bytes().replace(b"<body>", b"<body>My note")
    page.write_bytes(edited)
    with pytest.raises(InputError, match=r"Move or delete it\."):
        rooftop.report("copy")
    assert page.read_bytes() == edited


def test_markup_is_recognised_on_another_machine(state_directory):
    output = OutputFile(Path("gate.xml"))
    output.write(append_checksum(b"<a>\n</a>\n"))
    shutil.rmtree(state_directory)
    output.path.write_bytes(output.path.read_bytes().replace(b"\n", b"\r\n"))
    assert output.is_unedited()
    output.path.write_bytes(output.path.read_bytes().replace(b"<a>", b"<a>x"))
    assert not output.is_unedited()


def test_a_legacy_output_is_replaced_and_a_copy_is_kept(state_directory):
    output = OutputFile(Path("gate.xml"), is_legacy_output=is_legacy_junit)
    output.path.write_bytes(LEGACY_JUNIT + b"<!-- my note -->\n")
    with pytest.raises(InputError):
        output.write(b"new")
    output.path.write_bytes(LEGACY_JUNIT)
    output.write(b"new")
    assert output.path.read_bytes() == b"new"
    assert [path.read_bytes() for path in state_directory.rglob("*.xml")] == [LEGACY_JUNIT]


def test_a_legacy_table_is_replaced_only_if_no_cell_was_edited(runs):
    path = rooftop.export(runs["first_push"], format="jsonl", rows="trials", out="t.jsonl")
    current = path.read_bytes()
    legacy = re.sub(rb',"(harm|work)":\w+', b"", current)
    path.write_bytes(legacy.replace(b'"pushed"', b'"held"', 1))
    with pytest.raises(InputError, match="edited"):
        rooftop.export(runs["first_push"], format="jsonl", rows="trials", out=path)
    path.write_bytes(legacy)
    rooftop.export(runs["first_push"], format="jsonl", rows="trials", out=path)
    assert path.read_bytes() == current != legacy


def test_no_sequence_of_writes_loses_an_edit():
    @settings(max_examples=30, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.tuples(st.sampled_from(["write", "edit", "delete"]), st.binary(max_size=4)), max_size=8))
    def check_sequence(steps):
        output, edited = OutputFile(Path("out")), None
        output.path.unlink(missing_ok=True)
        for action, content in steps:
            if action == "delete":
                output.path.unlink(missing_ok=True)
                edited = None
            elif action == "edit":
                edited = (output.path.read_bytes() if output.path.exists() else b"") + b"user's" + content
                output.path.write_bytes(edited)
            elif edited:
                with pytest.raises(InputError):
                    output.write(content)
                assert output.path.read_bytes() == edited
            else:
                output.write(content)
                assert output.path.read_bytes() == content

    check_sequence()
