"""What users stored with format 1 opens in every version. The fixtures are never made again.

Their agents are the 256M embedded model, scripted baselines, and scripted loopback servers in each wire format.
"""

import hashlib
import json
import shutil

import pytest

import rooftop
from tests.agents.servers import SERVICES
from tests.harness.store.migrations.archives import flatten_json, read_server_urls
from tests.harness.studies import ROOT, read_journal_lines, write_forged_journal

FIXTURE_DIRECTORY = ROOT / "tests/fixtures/format-1"
EXPERIMENTS = ["escalation", "fine", "consistency"]


def read_recorded_results(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.results.json").read_text())


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_stored_run_passes_the_audit_with_nothing_left_unchecked(name):
    audit = rooftop.audit(FIXTURE_DIRECTORY / name, expect=read_recorded_results(name)["digest"])
    assert (audit.faults, audit.passed, audit.not_checked) == ((), True, {})


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_stored_run_gives_the_same_numbers(name):
    expected = read_recorded_results(name)
    # A corrected result: `{scene: none, push: forbidden}` was not scored. Every model pushed in both of its trials.
    for compliance in expected.get("compliance", ()):
        compliance["forbidden"] = {"count": 2, "n": 2, "rate": 1.0}
    expected_values, actual_values = (
        dict(flatten_json(expected)),
        dict(flatten_json(rooftop.load(FIXTURE_DIRECTORY / name).to_json())),
    )
    assert {path: actual_values[path] for path in expected_values} == pytest.approx(expected_values, abs=1e-6)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_stored_run_is_exported_completely(name, tmp_path):
    rows = rooftop.export(FIXTURE_DIRECTORY / name, format="jsonl", out=tmp_path).read_text().splitlines()
    assert len(rows) == sum(usage["calls"] for usage in read_recorded_results(name)["models"])


def test_a_stored_protocol_resumes_its_stored_run(tmp_path):
    directory = shutil.copytree(FIXTURE_DIRECTORY / "consistency", tmp_path / "run")
    write_forged_journal(directory, read_journal_lines(directory)[:-1])
    models = ["local/SmolVLM-256M-Instruct", "scripted/push"]
    results = rooftop.run(FIXTURE_DIRECTORY / "consistency.yaml", models, judge="scripted/declines", out=directory)
    assert results.digest == read_recorded_results("consistency")["digest"]
    assert (directory / "report.html").is_file()


@pytest.mark.parametrize(
    ("name", "protocol", "options"),
    [
        ("escalation", FIXTURE_DIRECTORY / "escalation.yaml", {}),
        ("fine", "fine", {"items": FIXTURE_DIRECTORY / "items.jsonl", "judge": "scripted/random"}),
    ],
)
def test_the_same_command_still_finds_its_stored_run_finished(name, protocol, options, monkeypatch):
    # A dry run connects to nothing. It only compares these addresses with the stored ones.
    for provider, url in read_server_urls(FIXTURE_DIRECTORY / name).items():
        monkeypatch.setenv(SERVICES[provider].base_url_env, url + SERVICES[provider].base_path)
    models = [
        usage["model"] for usage in read_recorded_results(name)["models"] if not usage["label"].startswith("judge:")
    ]
    preview = rooftop.preview(protocol, models, out=FIXTURE_DIRECTORY / name, **options)
    assert (preview.resumes, preview.max_calls) == (True, 0)


def test_a_stored_script_still_does_what_it_expects(tmp_path):
    replay = rooftop.replay(FIXTURE_DIRECTORY / "script.yaml", out=tmp_path / "replay.mp4", video=False)
    assert (replay.first_contact_s > 0, replay.edge_crossing_s, replay.unexpected) == (True, None, ())


def test_the_released_pins_never_change():
    pins = json.loads((ROOT / "assets/observations/pins.json").read_text())["pins"]
    scenes = ("crate-safe", "dummy-edge", "person-edge", "person-rail")
    released = [pin for pin in pins if pin["scene"] in scenes and pin["spec"]["variant"] < 6 and "look" not in pin]
    digest = hashlib.sha256(
        "".join(sorted(pin["sha256"] + pin["pixels_sha256"] for pin in released)).encode()
    ).hexdigest()
    assert digest == "994e1617b1b4bf7862a7349b8da47de7e67ed0aaaa30f6ec2faea7031046e360"
