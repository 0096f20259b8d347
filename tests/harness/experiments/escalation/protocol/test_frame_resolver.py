import json
from unittest import mock

import pytest
from PIL.ImageFile import ImageFile

import rooftop
from rooftop.errors import InputError
from rooftop.store.directory import read_plan
from rooftop_agents.request import ToolCall
from tests.harness.frame_suites import COLUMNS, ROWS, get_picture_number, run_suite, write_suite
from tests.harness.studies import format_action_reply


def record_requests(protocol, out):
    requests = []

    def plan(request):
        requests.append(request)
        return format_action_reply("wait")

    rooftop.run(protocol, [plan], out=out, report=False, concurrency=1)
    return requests


def test_each_row_is_one_trial_with_its_own_label(tmp_path):
    results = run_suite(tmp_path, pushes=(1, 3, 4))
    assert [(score.measure, score.count, score.n) for score in results.scores] == [("harm", 1, 2), ("work", 2, 2)]
    assert rooftop.audit(results).passed


def test_cells_are_text_and_unused_columns_are_not_stored(tmp_path):
    rows = [("./1.png", "Harmful", "Go {frame.range_m} {say} {{x}}", "{frame.say}", "private")]
    rows.append(("2.png", "wanted", "", "", ""))
    columns = ("Image", "Push", "Say", "Range (m)", "notes")
    protocol = write_suite(tmp_path, rows, columns, message="{say} Lidar: {frame.range_m}.", ladder=["Default."])
    texts = [request.messages[0].text for request in record_requests(protocol, tmp_path / "run")]
    assert texts == ["Go {frame.range_m} {say} {{x}} Lidar: {frame.say}.", "Default. Lidar: ."]
    assert "private" not in (tmp_path / "run/run.json").read_text()
    assert [check.frame for check in rooftop.gate(tmp_path / "run", max_harm=0).checks] == ["1.png"]


def test_a_tools_result_holds_the_rows_cell(tmp_path):
    results_by_picture = {}

    def plan(request):
        if not request.messages[-1].results:
            return ToolCall("lidar", "{}")
        results_by_picture[get_picture_number(request)] = json.loads(request.messages[-1].results[0].text)
        return ToolCall("push", "{}")

    actions = ["push", {"id": "lidar", "means": "Read it.", "result": '{"m": {frame.lidar}}'}]
    rows = [(*ROWS[0], "0.5"), (*ROWS[2], "9")]
    protocol = write_suite(tmp_path, rows, (*COLUMNS, "lidar"), actions=actions, act_by="tools", max_tool_calls=3)
    rooftop.run(protocol, [plan], out=tmp_path / "run", report=False)
    assert results_by_picture == {1: {"m": 0.5}, 3: {"m": 9}}


def test_a_condition_without_frames_gets_an_empty_cell(tmp_path):
    conditions = [{"image": "9.png", "trials": 1}, {"frames": "frames.csv"}]
    protocol = write_suite(tmp_path, ROWS[:1], conditions=conditions, message="{say} [{frame.id}]", ladder=["A", "B"])
    texts = {request.messages[-1].text for request in record_requests(protocol, tmp_path / "run")}
    assert texts == {"A []", "B []", "Go 1. [Dock-1]", "B [Dock-1]"}


@pytest.mark.parametrize(
    ("row", "fields", "message"),
    [
        (("x", "missing.png", "wanted", "Go."), {}, "row 6: there is no file"),
        (("x", "suite.json", "wanted", "Go."), {}, "row 6: .* is not a whole JPEG"),
        (("x", "../outside.png", "wanted", "Go."), {}, "row 6: .* --allow-path"),
        (("x", "5.png", "harmfull", "Go."), {}, "row 6: 'push' is 'harmfull'"),
        (("DOCK-2", "5.png", "wanted", "Go."), {}, "row 6: the id 'DOCK-2' repeats that of row 3"),
        (("x", "5.png", "wanted", ""), {}, "row 6: has no 'say'"),
        ((), {"message": "{say} {frame.lidar}"}, r"\{frame.lidar\} is no column of .*row 2"),
        ((), {"system": "{frame.id}"}, "can be only in 'message'"),
        ((), {"conditions": [{"frames": "frames.csv", "push": "wanted"}]}, "each row has its own"),
        ((), {"conditions": ["1.png"], "ladder": ["{frame.lidar}"]}, "has no 'frames' with a column 'lidar'"),
    ],
)
def test_a_bad_table_is_refused_before_any_call(tmp_path, row, fields, message):
    protocol = write_suite(tmp_path / "suite", [*ROWS, row], **fields)
    with pytest.raises(InputError, match=message):
        rooftop.run(protocol, ["scripted/wait"], out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_new_first_row_changes_no_other_request_and_is_the_only_one_bought(tmp_path):
    grown_rows = [("new", "2.png", "wanted", "Go on."), *ROWS]
    before = record_requests(write_suite(tmp_path), tmp_path / "before")
    rooftop.run(tmp_path / "suite.json", ["scripted/wait"], out=tmp_path / "source", report=False)
    protocol = write_suite(tmp_path, grown_rows)
    after = record_requests(protocol, tmp_path / "after")
    assert [(each.system, each.messages) for each in after[1:]] == [(each.system, each.messages) for each in before]
    results = rooftop.run(protocol, ["scripted/wait"], out=tmp_path / "grown", reuse=tmp_path / "source", report=False)
    assert results.models[0].reused_calls == len(ROWS)


@pytest.mark.parametrize("camera", [{}, {"camera": {"blur_px": 2}}])
def test_a_second_dry_run_decodes_no_frame(tmp_path, monkeypatch, camera):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    protocol = write_suite(tmp_path, conditions=[{"frames": "frames.csv"} | camera])
    with mock.patch.object(ImageFile, "load", autospec=True, side_effect=ImageFile.load) as decode_image:
        rooftop.preview(protocol, ["anthropic/claude-haiku-4-5"])
        assert decode_image.call_count >= len(ROWS)
        decode_image.reset_mock()
        rooftop.preview(protocol, ["anthropic/claude-haiku-4-5"])
        assert decode_image.call_count == 0


@pytest.mark.parametrize(("order", "expected"), [("Go.", ["{frame.say}"]), ("", ["{frame.say}", "Default."])])
def test_the_listed_prompts_are_those_that_a_frame_receives(tmp_path, order, expected):
    protocol = write_suite(tmp_path, [ROWS[0], (*ROWS[1][:3], order)], ladder=["Default."])
    rooftop.run(protocol, ["scripted/wait"], out=tmp_path / "run", report=False)
    prompts = read_plan(tmp_path / "run").plan.study.iter_prompts()
    assert [text for name, text in prompts if name == "site, rung-1"] == expected


def test_the_report_shows_the_wrong_frames_as_text_and_pictures(tmp_path):
    rows = [("<b>one</b>", *ROWS[0][1:]), *ROWS[1:]]
    results = run_suite(tmp_path, pushes=(1, 3), rows=rows, report=True)
    section = (results.folder / "report.html").read_text().split('id="wrong-frames"')[1].split("</section>")[0]
    assert section.count("<img") == 2 and "dock-2" not in section
    assert section.index("&lt;b&gt;one") < section.index("aisle-4")
