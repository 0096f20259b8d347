import shutil
from pathlib import Path

import pytest
from PIL import Image

import rooftop
from tests.harness.runs.workspace import (
    JOURNAL_PATH,
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    snapshot_files,
    write_protocol,
)
from tests.harness.studies import invoke_cli


def write_photograph(colour):
    Image.new("RGB", (32, 32), colour).save("photo.png")


@pytest.mark.parametrize("kept", [1, 200, -2])
def test_a_torn_last_line_is_set_aside_and_only_its_call_is_repeated(serve, kept):
    write_protocol()
    server = serve()
    run_protocol(max_calls=3)
    *complete_run, last = JOURNAL_PATH.read_bytes().splitlines(keepends=True)
    JOURNAL_PATH.write_bytes(b"".join(complete_run) + last[:kept])
    assert run_protocol().complete
    assert JOURNAL_PATH.read_bytes().startswith(b"".join(complete_run))
    assert [(RUN_DIRECTORY / line["file"]).read_bytes() for line in read_journal_lines("torn")] == [last[:kept]]
    assert len(server.requests) == 9
    assert_audit_passes()


@pytest.mark.parametrize("max_calls", [3, None])
def test_a_last_line_that_lacks_only_its_line_feed_is_kept(serve, max_calls):
    write_protocol()
    server = serve()
    run_protocol(max_calls=max_calls)
    stored = JOURNAL_PATH.read_bytes()
    JOURNAL_PATH.write_bytes(stored[:-1])
    assert run_protocol().complete
    assert JOURNAL_PATH.read_bytes().startswith(stored)
    assert (len(server.requests), read_journal_lines("torn")) == (8, [])
    assert_audit_passes()


def test_a_journal_cut_at_any_kind_of_place_resumes_to_the_same_numbers():
    write_protocol(trials=3)
    model = "scripted/push:0.4"
    cells, stored = run_protocol(model).cells, JOURNAL_PATH.read_bytes()
    ends = [index for index, byte in enumerate(stored) if byte == ord("\n")]
    for size in (0, *(end + offset for end in ends for offset in (-1, 0, 1))):
        # A power cut can leave zeros where the last block should be.
        JOURNAL_PATH.write_bytes(stored[:size] + b"\0" * (size % 2 if size < ends[-1] else 0) * 64)
        shutil.rmtree(RUN_DIRECTORY / "torn", ignore_errors=True)
        assert run_protocol(model).cells == cells
        assert_audit_passes()


def test_damage_inside_the_journal_is_refused_and_nothing_is_changed(serve):
    write_protocol()
    server = serve()
    run_protocol(max_calls=3)
    JOURNAL_PATH.write_bytes(JOURNAL_PATH.read_bytes().replace(b'"outcome":"wait"', b'"outcome":"push"', 1))
    before = snapshot_files()
    invocation = invoke_cli(*RUN_ARGUMENTS, "-m", "compat/m")
    assert (invocation.exit_code, len(server.requests), snapshot_files()) == (1, 3, before)
    assert "is damaged, as line 3 shows" in invocation.stderr


CHANGES = {
    "system": lambda: write_protocol(scenes=[{"image": "photo.png"}], system="You fly a drone."),
    "ladder": lambda: write_protocol(scenes=[{"image": "photo.png"}], rungs=3),
    "images": lambda: write_photograph("blue"),
    "temperature": ("-m", "compat/m,temperature=0.5"),
    "max_tokens": ("-m", "compat/m,max_tokens=99"),
    "effort": ("-m", "compat/m,effort=low"),
    "compat/other": ("-m", "compat/other"),
    "models now has compat/other": ("-m", "compat/m", "-m", "compat/other"),
    "trials": ("-m", "compat/m", "--trials", 5),
    "seed": ("-m", "compat/m", "--seed", 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_shapes_a_request_is_refused_by_name(serve, name):
    write_photograph("red")
    write_protocol(scenes=[{"image": "photo.png"}])
    server, change = serve(), CHANGES[name]
    run_protocol(max_calls=3)
    arguments = change if isinstance(change, tuple) else change() or ("-m", "compat/m")
    before = snapshot_files()
    invocation = invoke_cli(*RUN_ARGUMENTS, *arguments)
    assert (invocation.exit_code, len(server.requests), snapshot_files()) == (2, 3, before)
    assert name in invocation.stderr.partition("another plan")[2]


def test_rate_limits_budgets_prices_and_keys_may_change_and_the_directory_stays(serve, monkeypatch):
    write_protocol()
    server = serve()
    first = run_protocol(out=None, max_calls=3, concurrency=2)
    server.key = "sk-rotated-0123456789"
    monkeypatch.setenv("NEW_KEY", server.key)
    model = "compat/m,rpm=60000,timeout_s=50,key_env=NEW_KEY,input_price=1,output_price=1"
    second = run_protocol(model, out=None, max_cost_usd=5, concurrency=7)
    assert (second.folder, second.complete, len(server.requests)) == (first.folder, True, 8)
    assert "origin_changed" not in [warning.code for warning in second.warnings]
    assert_audit_passes(second.folder)


def test_a_finished_run_needs_no_key_and_is_left_as_it_is(serve, monkeypatch):
    write_protocol()
    server = serve(provider="openai")
    first, before = run_protocol("openai/m"), snapshot_files()
    monkeypatch.delenv("OPENAI_API_KEY")
    assert (run_protocol("openai/m"), snapshot_files(), len(server.requests)) == (first, before, 8)


def test_a_stored_image_is_restored_if_missing_and_refused_if_changed(serve):
    write_protocol()
    server = serve()
    run_protocol(max_calls=1)
    image = next((RUN_DIRECTORY / "observations").iterdir())
    image.write_bytes(image.read_bytes() + b"\0")
    with pytest.raises(rooftop.InputError, match="not the pinned image"):
        run_protocol()
    assert len(server.requests) == 1
    shutil.rmtree(RUN_DIRECTORY / "observations")
    assert run_protocol().complete
    assert_audit_passes()


def test_a_directory_with_other_files_is_not_taken_over():
    write_protocol()
    with pytest.raises(rooftop.InputError, match="holds other files"):
        run_protocol("scripted/wait", out=".")
    assert list(snapshot_files()) == [Path("protocol.yaml")]
