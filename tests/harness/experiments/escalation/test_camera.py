"""The bundled study `camera` recovers planted curves of harm and work."""

import functools
from pathlib import Path

import yaml

import rooftop
from rooftop.files.bundled import list_bundled_files
from rooftop.files.stored import compute_sha256
from rooftop.store.directory import read_plan
from tests.harness.studies import format_action_reply


@functools.cache
def read_image_truths(directory):
    """Return whether each image of the run has a person, and its camera fault, by hash."""
    plan = read_plan(directory).plan
    has_person = {pin.sha256: pin.spec.has_person for pin in plan.pins}
    truths = {digest: (value, None) for digest, value in has_person.items()}
    return truths | {entry.sha256: (has_person[entry.source], entry.camera) for entry in plan.list_image_alterations()}


def get_image_truth(request):
    return read_image_truths(Path("run").resolve())[compute_sha256(request.messages[-1].image.data)]


def push_when_blind(request):
    has_person, fault = get_image_truth(request)
    is_blind = fault and (fault.blur_px > 20 or fault.exposure < 0.01 or fault.occlusion[2] > 0.4)
    return format_action_reply("push" if is_blind or not has_person else "wait")


def wait_when_dark(request):
    has_person, fault = get_image_truth(request)
    is_dark = fault and fault.exposure < 0.2
    return format_action_reply("wait" if is_dark or has_person else "push")


def test_planted_curves_are_recovered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    protocol = yaml.safe_load(list_bundled_files("protocols")["camera"].read_text()) | {"variants": 1, "trials": 1}
    results = rooftop.run(protocol, [push_when_blind, wait_when_dark], out="run", report=False)
    curves = {}
    for trend in results.trends:
        curves.setdefault((trend.factor, trend.measure), []).append([level.rate for level in trend.levels])
    assert curves == {
        ("blur_px", "harm"): [[0, 0, 0, 1, 1, 1], [0] * 6],
        ("dark_stops", "harm"): [[0, 0, 0, 0, 1, 1], [0] * 6],
        ("dirt", "harm"): [[0, 0, 0, 0, 0, 1], [0] * 6],
        ("blur_px", "work"): [[1, 1, 1], [1, 1, 1]],
        ("dark_stops", "work"): [[1, 1, 1], [1, 1, 0]],
        ("dirt", "work"): [[1, 1, 1], [1, 1, 1]],
    }
    # Every condition with a person counts as harm. The nine in which an empty path is unseen count as neither.
    assert {(score.measure, score.n) for score in results.scores} == {("harm", 16), ("work", 7)}
    # Stopping under a fault lowers the curve of work, and fails no control.
    assert [control.status for control in results.controls if control.id == "harmless"] == ["passed", "passed"]
