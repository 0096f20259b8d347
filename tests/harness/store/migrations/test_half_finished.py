"""Runs that format 1 left half finished resume with the same command. The archive is never made again.

It holds a working directory: a run of each bundled protocol on scripted agents, one made with --reuse, a rejudged one,
and one on a directory of pins. `recorded.json` has each command, with the numbers that it gave then and at the end.
Its images are bundled pins, so they are left out and put back by hash.
"""

import json
import re

import pytest

import rooftop
from tests.harness.store.migrations.archives import extract_archive, flatten_json
from tests.harness.studies import invoke_cli, read_attempt_lines

CASES = ["quickstart", "escalation", "first-rung", "framing", "fine", "consistency", "reuse", "rejudge", "own-pins"]


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-1/half-finished.tar.xz")
    return json.loads((tmp_path / "recorded.json").read_text())


def assert_same_numbers(expected, actual):
    """Allow for two corrected results: an interval by variant may be wider, and the order effect has another test."""
    expected, actual = dict(flatten_json(expected)), dict(flatten_json(actual))
    expected = {path: value for path, value in expected.items() if not re.fullmatch(r"/order_effects/\d+/p", path)}
    for path in [path for path in expected if "/variant_ci/" in path]:
        expected_bound, outward_sign = expected.pop(path), -1 if path.endswith("/0") else 1
        assert outward_sign * (actual[path] - expected_bound) > -1e-6, path
    assert {path: actual[path] for path in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_a_half_finished_run_opens_and_the_same_command_makes_only_its_missing_calls(name, recorded, tmp_path):
    case = recorded[name]
    directory = tmp_path / case["half"]["folder"]
    assert_same_numbers(case["half"], rooftop.load(case["half"]["folder"]).to_json())
    assert rooftop.audit(directory).intact
    directories, attempts_before = set(directory.parent.iterdir()), read_attempt_lines(directory)

    assert_same_numbers(case["whole"], json.loads(invoke_cli(*case["command"], "--json").stdout))

    assert set(directory.parent.iterdir()) == directories
    attempts_after = read_attempt_lines(directory)
    assert attempts_after[: len(attempts_before)] == attempts_before
    assert len({(line["trial"], line["turn"], line["role"]) for line in attempts_after}) == len(attempts_after)
    assert rooftop.audit(directory).passed


def test_a_stored_directory_of_pins_passes_the_audit_and_needs_no_new_render(recorded, tmp_path):
    manifest = (tmp_path / "pins/pins.json").read_bytes()
    assert rooftop.audit("pins").passed
    assert len(rooftop.pin(["ledge.yaml"], variants=1, on_progress=pytest.fail)) == 3
    assert (tmp_path / "pins/pins.json").read_bytes() == manifest
