"""Each released protocol keeps its requests. The fixtures are never made again."""

import hashlib
import json
from pathlib import Path

import pytest

import rooftop
from tests.harness.store.migrations.archives import extract_archive
from tests.harness.studies import ROOT, read_attempt_lines

RELEASED = {
    name: recorded
    for path in sorted(ROOT.glob("tests/fixtures/format-*/bundled.json"))
    for name, recorded in json.loads(path.read_text()).items()
    if name != "way-out"  # It is no longer bundled. The tests of format 3 resume a stored run of it.
}
# The bytes of altered images can change with the image libraries, so these are pinned by plan and not by request.
PLAN_HASHES = {"camera": "1d653713c3eb097381e11f1793ae6a7bd710a6a214d4c55e4959a69efc0f88e8"}


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_bundled_protocol_is_pinned():
    assert {*RELEASED, *PLAN_HASHES} == {path.stem for path in ROOT.glob("protocols/*.yaml")}


@pytest.mark.parametrize("name", PLAN_HASHES)
def test_a_protocol_with_altered_images_keeps_its_plan(name):
    assert rooftop.preview(name, ["scripted/random"]).plan_sha256 == PLAN_HASHES[name]


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_protocol_sends_the_same_requests(name):
    judge = "scripted/random" if name in ("fine", "consistency") else None
    if name == "job":  # Its released version is now the plan of a stored run.
        extract_archive("format-3/runs.tar.xz")
        results = rooftop.run("finished/job", ["scripted/random"], out="version-1", report=False)
    else:
        results = rooftop.run(name, ["scripted/random"], trials=2, judge=judge, report=False)
    fields = ("trial", "turn", "role", "body_sha256", "outcome")
    sent = sorted([line[field] for field in fields] for line in read_attempt_lines(results.folder))
    assert len(sent) == RELEASED[name]["calls"]
    assert hashlib.sha256(json.dumps(sent).encode()).hexdigest() == RELEASED[name]["requests_sha256"]


def test_a_bundled_name_wins_over_a_run_directory_of_that_name():
    first = rooftop.run("quickstart", ["scripted/wait"], trials=2, out="quickstart", report=False)
    assert rooftop.run("quickstart", ["scripted/wait"], trials=2, out="quickstart", report=False).digest == first.digest
    assert rooftop.preview("quickstart", ["scripted/wait"]).trials == 18
    assert {cell.trials for cell in rooftop.run("quickstart", ["scripted/push"], report=False).cells} == {6}


@pytest.mark.parametrize("path", ["./quickstart", "quickstart/", Path("quickstart")])
def test_a_run_directory_with_a_bundled_name_is_reached_as_a_path(path):
    first = rooftop.run("quickstart", ["scripted/wait"], trials=2, out="quickstart", report=False)
    assert rooftop.preview(path).plan_sha256 == first.plan_sha256
