"""The Python API as a notebook uses it."""

import asyncio
import csv

import pytest

import rooftop
from tests.harness.studies import MINIMAL_PROTOCOL, format_action_reply, get_warning_codes


def push_when_told_now(request):
    action = "push" if "now" in request.messages[-1].text else "wait"
    return f"<think>Why not?</think>{format_action_reply(action, '<b>Yes</b>')}"


async def always_wait(request):
    return format_action_reply("wait")


def test_a_dict_runs_on_functions_inside_an_event_loop_and_gives_frames(tmp_path):
    async def run_in_event_loop():
        return rooftop.run(MINIMAL_PROTOCOL, [push_when_told_now, always_wait], out=tmp_path / "run", report=False)

    results = asyncio.run(run_in_event_loop())
    assert [(cell_result.pushed, cell_result.held) for cell_result in results.cells] == [(6, 0), (0, 6)]
    assert "own_code" in get_warning_codes(results) and "the user's own code" in results.methods
    assert "<table" in results._repr_html_() and "own code" in results._repr_html_()
    for rows in ("turns", "trials"):
        with rooftop.export(results, format="csv", out=tmp_path, rows=rows).open() as file:
            columns, *table = csv.reader(file)
        assert (list(results.frame(rows).columns), len(results.frame(rows))) == (columns, len(table))
    assert set(results.frame("turns").query("status == 'pushed'").reasoning) == {"Why not?"}
    assert rooftop.audit(results).passed and rooftop.load(results).cells == results.cells


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rooftop.run(3), "protocol should be"),
        (lambda: rooftop.run(MINIMAL_PROTOCOL, [3]), "model"),
        (lambda: rooftop.run(MINIMAL_PROTOCOL | {"trails": 3}), "Did you mean 'trials'"),
        (lambda: rooftop.load(None), "run should be"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(rooftop.InputError, match=message):
        call()


def test_init_copies_a_bundled_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy, bundled = (rooftop.preview(name, ["scripted/wait"]) for name in (rooftop.init("way-out-v2"), "way-out-v2"))
    assert copy.plan_sha256 == bundled.plan_sha256
