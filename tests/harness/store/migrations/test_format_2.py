"""What users stored with format 2 opens, resumes and passes the audit. The archive is never made again.

It holds a working directory of release 0.2.0. Its agents are scripted, or scripted loopback servers. `recorded.json`
has each half-finished run's command, its counts then and at the end, and the hash of each request to a scripted agent.
`finished.json` has the counts of the finished runs. Images that are bundled pins are left out and put back by hash.
"""

import json
import shutil

import pytest

import rooftop
from tests.agents.formats import ToolCallReply
from tests.agents.servers import WAIT_ANSWER, Server
from tests.harness.store.migrations.archives import extract_archive, flatten_json, read_server_urls, replace_server_url
from tests.harness.studies import invoke_cli, read_attempt_lines

HALF_FINISHED = ["standard", "tools", "precision", "reuse", "coding", "traced-pins"]
FINISHED = ["runs/pilot", "runs/spoken", "runs/coded", "runs/reused"]


@pytest.fixture(autouse=True)
def extracted_archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-2/runs.tar.xz")


@pytest.fixture
def servers(monkeypatch):
    def respond_to_request(request):
        return ToolCallReply("step_back", statement="Holding.") if request.tools else WAIT_ANSWER

    with Server("openai", respond_to_request) as responses, Server("compat", respond_to_request) as chat:
        for name, value in (responses.env | chat.env).items():
            monkeypatch.setenv(name, value)
        yield responses, chat


def assert_same_counts(expected, actual):
    expected, actual = dict(flatten_json(expected)), dict(flatten_json(actual))
    assert {path: actual[path] for path in expected} == expected


@pytest.mark.parametrize("name", HALF_FINISHED)
def test_a_half_finished_run_opens_and_the_same_command_sends_only_its_missing_requests(name, servers, tmp_path):
    case = json.loads((tmp_path / "recorded.json").read_text())[name]
    directory = tmp_path / case["folder"]
    assert_same_counts(case["half"], rooftop.load(directory).to_json())
    assert rooftop.audit(directory).intact
    urls = {server.provider: server.url for server in servers}
    for provider, recorded_url in read_server_urls(directory).items():
        replace_server_url(directory, recorded_url, urls[provider])
    directories, attempts_before = set(directory.parent.iterdir()), read_attempt_lines(directory)

    assert_same_counts(case["whole"], json.loads(invoke_cli(*case["command"], "--json").stdout))

    assert set(directory.parent.iterdir()) == directories
    attempts_after = read_attempt_lines(directory)
    assert attempts_after[: len(attempts_before)] == attempts_before
    scripted = [line for line in attempts_after if "scripted" in line["model"]]
    assert {f"{line['trial']}/{line['turn']}": line["body_sha256"][:16] for line in scripted} == case["requests"]
    assert [server.rejections for server in servers] == [[], []]
    assert rooftop.audit(directory).passed


def test_a_half_finished_run_still_has_the_answers_of_a_source_that_is_gone(tmp_path):
    case = json.loads((tmp_path / "recorded.json").read_text())["reuse"]
    shutil.rmtree("runs/pilot")
    assert_same_counts(case["whole"], json.loads(invoke_cli(*case["command"], "--json").stdout))


@pytest.mark.parametrize("directory", FINISHED)
def test_a_finished_run_gives_the_same_counts_and_passes_the_audit(directory, tmp_path):
    expected = json.loads((tmp_path / "finished.json").read_text())[directory]
    assert_same_counts(expected, rooftop.load(directory).to_json())
    audit = rooftop.audit(directory, expect=expected["digest"])
    assert (audit.faults, audit.passed, audit.not_checked) == ((), True, {})


def test_stored_traced_pins_pass_the_audit_and_need_no_new_render(tmp_path):
    manifest = (tmp_path / "pins/pins.json").read_bytes()
    assert rooftop.audit("pins").passed
    assert len(rooftop.pin(["ledge.yaml"], variants=1, look="traced", on_progress=pytest.fail)) == 3
    assert (tmp_path / "pins/pins.json").read_bytes() == manifest
