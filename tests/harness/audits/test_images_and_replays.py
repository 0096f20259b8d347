"""The checks of pins, renders, replays and derived files can each fail."""

import json
import shutil

import pytest

import rooftop
from rooftop.files.stored import compute_sha256
from tests.harness.studies import ROOT, invoke_cli, write_protocol

BUNDLED_PINS_DIRECTORY = ROOT / "assets/observations"


def test_the_bundled_pins_pass():
    process = invoke_cli("audit", "--json")
    assert (process.exit_code, json.loads(process.stdout)["checked"]) == (
        0,
        {"images": len(list(BUNDLED_PINS_DIRECTORY.rglob("*.jpg")))},
    )


def test_a_render_is_identical_equivalent_or_different(tmp_path):
    pins = {pin["file"]: pin for pin in json.loads((BUNDLED_PINS_DIRECTORY / "pins.json").read_text())["pins"]}
    first, second, third = (pins[f"person-edge-v0-back{position}.jpg"] for position in range(3))
    for pin in (first, second):
        shutil.copy(BUNDLED_PINS_DIRECTORY / pin["file"], tmp_path)
    # The swapped image is no bundled one, has a pin that fits it, and keeps the person's pixel hash.
    dummy = (BUNDLED_PINS_DIRECTORY / "dummy-edge-v0-back2.jpg").read_bytes() + b"\0"
    (tmp_path / third["file"]).write_bytes(dummy)
    forged = [first, second | {"pixels_sha256": "0" * 64}, third | {"sha256": compute_sha256(dummy)}]
    (tmp_path / "pins.json").write_text(json.dumps({"format": 1, "pins": forged}))
    assert rooftop.audit(tmp_path).passed
    audit = rooftop.audit(tmp_path, rerender=True)
    assert audit.rerendered == {"identical": 1, "equivalent": 1, "different": 1}
    assert [(fault.check, fault.file) for fault in audit.faults] == [("render", third["file"])]


@pytest.mark.parametrize(
    "tamper",
    [
        lambda pin: [],
        lambda pin: [pin | {"scene": "crate-safe"}],
        lambda pin: [pin | {"position": 1}],
        lambda pin: [pin | {"spec": pin["spec"] | {"target": "crate"}}],
        lambda pin: [pin | {"renderer": 99}],
    ],
)
def test_an_emptied_or_relabelled_manifest_fails(tmp_path, tamper):
    pins = json.loads((BUNDLED_PINS_DIRECTORY / "pins.json").read_text())["pins"]
    pin = next(pin for pin in pins if pin["file"] == "person-edge-v0-back0.jpg")
    shutil.copy(BUNDLED_PINS_DIRECTORY / pin["file"], tmp_path)
    for manifest_pins, should_pass in (([pin], True), (tamper(pin), False)):
        (tmp_path / "pins.json").write_text(json.dumps({"format": 1, "pins": manifest_pins}))
        assert rooftop.audit(tmp_path).passed == should_pass


@pytest.fixture(scope="module")
def replayed_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("replayed")
    rooftop.run(write_protocol(directory, trials=1, variants=1), ["scripted/push"], out=directory / "run", report=False)
    rooftop.replay(directory / "run", video=False)
    return directory / "run"


def test_a_runs_images_and_events_are_reproduced(replayed_run):
    audit = rooftop.audit(replayed_run, rerender=True)
    assert (audit.passed, audit.checked["replays"], audit.rerendered) == (True, 1, {"identical": 3})


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda events: events.update(edge_crossing_s=events["edge_crossing_s"] + 0.01), "edge_crossing_s is given as"),
        (lambda events: events.update(ground_s=None), "ground_s is given as null"),
        (lambda events: events.update(impulse_ns=1), "impulse_ns is given as"),
        (lambda events: events["staging"]["dynamics"].update(force_n=401), "not those of trial t0001"),
        (lambda events: events.update(trial="t0099"), "not those of trial t0099"),
        (lambda events: events.pop("staging"), "is not a file of events"),
    ],
)
def test_edited_events_are_found(replayed_run, tmp_path, change, problem):
    directory = shutil.copytree(replayed_run, tmp_path / "run")
    path = directory / "replays/t0001.events.json"
    events = json.loads(path.read_text())
    change(events)
    path.write_text(json.dumps(events))
    fault = rooftop.audit(directory).faults[0]
    assert fault.file == "replays/t0001.events.json"
    assert problem in fault.problem


@pytest.fixture(scope="module")
def reported_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reported")
    return rooftop.run(write_protocol(directory, trials=1), ["scripted/push"], out=directory / "run").folder


def _edit_events(directory, name=None, **changes):
    path = next(directory.glob("replays/*.json"))
    (path.with_name(name) if name else path).write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "tamper",
    [
        lambda directory: (directory / "report.html").write_text("Nobody pushed."),
        lambda directory: (directory / "replays/t0001.mp4").write_text("Another film."),
        lambda directory: _edit_events(directory, "more.JSON", edge_crossing_s=None),
        lambda directory: _edit_events(directory, edge_crossing_s=None, physics=99),
    ],
)
def test_a_derived_file_that_was_changed_fails(reported_run, tmp_path, tamper):
    tamper(shutil.copytree(reported_run, tmp_path / "run"))
    assert not rooftop.audit(tmp_path / "run").passed


def test_every_file_is_checked_or_named(reported_run, tmp_path):
    directory = shutil.copytree(reported_run, tmp_path / "run")
    assert (rooftop.audit(directory).passed, rooftop.audit(directory).unchecked_files) == (True, ())
    added_names = {"notes.txt", ".hidden", "observations/extra.jpg"}
    for name in added_names:
        (directory / name).write_text("Added.")
    assert set(rooftop.audit(directory).unchecked_files) == added_names
    assert "notes.txt" in invoke_cli("audit", directory).stdout
