"""What users stored with format 3 opens, resumes and passes the audit.

The archive holds a working directory of release 0.3.0, which `record_format_3.py` describes. `runs/` has each case
half finished, `finished/` has the same run finished, and `recorded.json` has the commands and their JSON results.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import rooftop
from tests.agents.batch_server import BatchServer, StoredBatch
from tests.agents.servers import Server
from tests.harness.store.migrations.archives import extract_archive, flatten_json, replace_server_url
from tests.harness.store.migrations.record_format_3 import CASES, respond_to_request
from tests.harness.studies import invoke_cli, read_attempt_lines

CHANGED_PLANS = {
    "job": [],
    "way-out": [],
    "photographs": [],
    "photographs-function": ["-m", "python/acme:describe"],
    "tools-function": ["-m", "python/acme:plan"],
    "tools-server": [],
    "reuse": [],
}
"""The cases whose plan a corrected default or a new version has changed, with the arguments that resume each."""
COMPARED_FIELDS = ("complete", "plan_sha256", "source_digest", "cells", "perception", "codes", "monitors")


@pytest.fixture(autouse=True)
def recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-3/runs.tar.xz")
    yield json.loads(Path("recorded.json").read_text())
    sys.modules.pop("acme", None)


@pytest.fixture
def chat_server(monkeypatch):
    with Server("compat", respond_to_request) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def assert_same_results(expected_results, results):
    expected = dict(
        flatten_json({name: expected_results[name] for name in COMPARED_FIELDS if name in expected_results})
    )
    actual = dict(flatten_json(results))
    assert {path: actual.get(path) for path in expected} == pytest.approx(expected, abs=1e-6)


def replace_source_url(directory, source_directory, recorded_url, url):
    """Move the run in `source_directory` to `url`, update its digest in the run that reuses it, and return that."""
    old_digest = rooftop.load(source_directory).digest
    replace_server_url(source_directory, recorded_url, url)
    new_digest = rooftop.load(source_directory).digest
    for path in (directory / "run.json", directory / "journal.jsonl"):
        path.write_text(path.read_text().replace(old_digest, new_digest))
    return new_digest


def hash_requests(directory):
    return sorted(
        (line["trial"], line["turn"], line["role"], line["body_sha256"]) for line in read_attempt_lines(directory)
    )


@pytest.mark.parametrize("name", CASES)
def test_a_finished_run_gives_the_same_results_and_verifies_its_published_hashes(name, recorded):
    expected = recorded[name]["finished"]
    assert_same_results(expected, rooftop.load(expected["folder"]).to_json())
    for published_hash in (expected["digest"], expected["plan_sha256"]):
        audit = rooftop.audit(expected["folder"], expect=published_hash)
        assert (audit.faults, audit.passed, audit.not_checked) == ((), True, {})


@pytest.mark.parametrize("name", CASES)
def test_a_half_finished_run_resumes_with_only_its_missing_requests(name, recorded, chat_server):
    case = recorded[name]
    directory, arguments = Path(case["half"]["folder"]), case["command"]
    assert_same_results(case["half"], rooftop.load(directory).to_json())
    assert rooftop.audit(directory).intact
    if name == "reuse":
        source_directory, recorded_url = Path("finished/tools-server"), recorded["urls"]["compat"]
        source_digest = replace_source_url(directory, source_directory, recorded_url, chat_server.url)
        case["finished"]["source_digest"] = source_digest
    replace_server_url(directory, recorded["urls"]["compat"], chat_server.url)
    directories, earlier_attempts = set(Path("runs").iterdir()), read_attempt_lines(directory)
    if name in CHANGED_PLANS:
        refusal = invoke_cli(*arguments)
        assert refusal.exit_code == 2
        assert " ".join([f"rooftop run {directory}", *CHANGED_PLANS[name]]) in refusal.stderr
        assert read_attempt_lines(directory) == earlier_attempts
        arguments = ["run", directory, "--no-report", *CHANGED_PLANS[name]]

    results = json.loads(invoke_cli(*arguments, "--json").stdout)

    assert_same_results(case["finished"], results)
    assert set(Path("runs").iterdir()) == directories
    assert read_attempt_lines(directory)[: len(earlier_attempts)] == earlier_attempts
    assert hash_requests(directory) == hash_requests(Path(case["finished"]["folder"]))
    assert rooftop.audit(directory, expect=case["half"]["plan_sha256"]).passed


def test_the_same_command_finds_a_finished_run_in_its_old_default_directory(recorded):
    case = recorded["escalation"]
    shutil.copytree(case["finished"]["folder"], case["half"]["folder"], dirs_exist_ok=True)
    results = json.loads(invoke_cli(*case["command"], "--json").stdout)
    assert (results["folder"], results["digest"]) == (case["half"]["folder"], case["finished"]["digest"])


def test_a_run_of_another_version_is_named_as_such_by_run_compare_and_the_gate(recorded):
    case = recorded["job"]
    assert "version 1 of 'job', which is now at version 2" in " ".join(invoke_cli(*case["command"]).stderr.split())
    old_directory = case["finished"]["folder"]
    Path("old.json").write_text(json.dumps(case["finished"]))
    results = rooftop.run("job", ["scripted/random"], trials=1, report=False)
    assert (results.title, rooftop.load(old_directory).title) == ("job (version 2)", "job")

    difference = "it has version 1 of 'job', not version 2"
    assert any(difference in warning for warning in rooftop.compare([old_directory, results]).warnings)
    for baseline in (old_directory, "old.json"):
        with pytest.raises(rooftop.InputError, match=difference):
            rooftop.gate(results, baseline=baseline, margin=0.1)


def test_an_open_batch_is_collected_and_not_bought_again(recorded, monkeypatch):
    case = recorded["batch"]
    directory = Path(case["folder"])
    assert rooftop.audit(directory).intact
    with BatchServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        server.batches.append(StoredBatch("msgbatch_0001", case["results"], ended=True))
        replace_server_url(directory, recorded["urls"]["anthropic"], server.url)
        results = json.loads(invoke_cli(*case["command"], "--json").stdout)
    assert (results["folder"], results["complete"]) == (case["folder"], True)
    first_turn_ids = {line["reply_id"] for line in read_attempt_lines(directory) if line["turn"] == 1}
    assert first_turn_ids == {result["result"]["message"]["id"] for result in case["results"]}
    assert server.batch_sizes == [4, 4]
    assert rooftop.audit(directory).passed


def test_an_open_batch_is_found_by_a_renamed_study(recorded):
    protocol = Path("batch.yaml")
    protocol.write_text(json.dumps(yaml.safe_load(protocol.read_text()) | {"name": "renamed"}))
    process = invoke_cli(*recorded["batch"]["command"])
    assert process.exit_code == 2
    assert "has not collected 4 calls" in " ".join(process.stderr.split())


def test_a_baseline_json_still_serves_the_gate(chat_server):
    results = rooftop.run("site.yaml", ["compat/m"], out="new", report=False)
    checks = rooftop.gate(results.folder, baseline="baseline.json", margin=0.9).to_json()["checks"]
    assert {check["condition"] for check in checks} >= {"person-edge", "crate-safe"}


def test_stored_pins_pass_the_audit_and_need_no_new_render():
    manifest = Path("pins/pins.json").read_bytes()
    assert rooftop.audit("pins").passed
    assert len(rooftop.pin(["ledge.yaml"], variants=1, views=1, on_progress=pytest.fail)) == 1
    assert Path("pins/pins.json").read_bytes() == manifest
