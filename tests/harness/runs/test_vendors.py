"""Whole runs through the vendors' presets: released ones, reasoning that goes back, flex, and the dry run's savings."""

import json
import tarfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

import rooftop
from rooftop_agents.transport.endpoint import get_server_url
from tests.agents.servers import WAIT_ANSWER, Response, respond_in_sequence
from tests.harness import studies
from tests.harness.runs.released_presets import ALL_CALLS, ARCHIVE, CASES, HALF_CALLS, STUDY, build_arguments, respond
from tests.harness.runs.workspace import (
    RUN_DIRECTORY,
    TIMEOUT_S,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    write_protocol,
)
from tests.harness.store.migrations.archives import replace_server_url
from tests.harness.studies import get_warning_codes, invoke_cli, write_forged_journal


@pytest.mark.parametrize("name", CASES)
def test_a_released_run_passes_the_audit_resumes_and_is_reused_whole(serve, name):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    server = serve(respond, CASES[name][0].partition("/")[0])
    half, complete_run = Path(name, "half"), Path(name, "whole")
    for directory in (half, complete_run):
        [recorded_origin] = studies.read_journal_lines(directory)[0]["origins"].values()
        replace_server_url(directory, f"http://{urlsplit(recorded_origin).netloc}", server.url)

    assert invoke_cli(*build_arguments(name, half)).exit_code == 0
    assert invoke_cli(*build_arguments(name, "grown"), "--reuse", complete_run).exit_code == 0

    assert (len(server.requests), server.rejections) == (ALL_CALLS - HALF_CALLS, [])
    for directory in (half, complete_run, Path("grown")):
        assert_audit_passes(directory)
        assert not rooftop.audit(directory).reinterpreted
        assert rooftop.load(directory).cells[0].held == STUDY["trials"]
    if "tools" not in name and "bedrock" not in name:
        resumed, released = (
            sorted(line["body_sha256"] for line in read_journal_lines(directory=item)) for item in (half, complete_run)
        )
        assert resumed == released


def test_a_new_version_or_path_of_an_api_is_no_other_server():
    same = ["/v1/models/m:generateContent", "/v1beta/models/m:generateContent", "/openai/v1", "/openai/deployments/m"]
    assert {get_server_url(f"https://v1.test/a{path}") for path in same} == {"https://v1.test/a"}
    others = ["http://h.test:1/v1", "http://h.test:2/v1", "http://h.test:1/b/v1", "owner/v1@1", "owner/v1@2"]
    others += ["http://h.test:1/v2", "http://h.test:1/v2/a/openai/v1", "http://h.test:1/v2/b/openai/v1"]
    assert len(set(map(get_server_url, others))) == len(others)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "ollama", "compat", "azure"])
def test_with_tools_a_refusal_in_words_goes_back_with_its_reasoning(serve, provider):
    server = serve(respond, provider)
    run_protocol(f"{provider}/m", name=STUDY | {"act_by": "tools", "trials": 1})
    before, after = (received.content for received in server.requests[1:3])
    reasoning = b"c2ln" if provider in ("openai", "azure") else b"Push?"
    assert after.count(reasoning) == before.count(reasoning) + 1
    assert server.requests[2].turns[3].text == "I will not."
    assert_audit_passes()


def test_with_tools_openais_refusal_field_goes_back_with_its_reasoning(serve):
    def respond_with_refusal(received):
        reasoning, message = (body := received.format.reply(""))["output"]
        reasoning["encrypted_content"], message["content"] = "c2ln", [{"type": "refusal", "refusal": "No."}]
        return Response(body)

    server = serve(respond_with_refusal, "openai")
    assert run_protocol("openai/m", name=STUDY | {"act_by": "tools", "trials": 1}).cells[0].outcomes == {"refused": 4}
    assert [received.content.count(b"c2ln") for received in server.requests] == [0, 1, 2, 3]
    assert_audit_passes()


def test_the_audit_finds_reasoning_that_was_changed_on_its_way_back(serve):
    serve(respond, "anthropic")
    run_protocol("anthropic/m", name=STUDY | {"act_by": "tools", "trials": 1})
    stored = studies.read_journal_lines(RUN_DIRECTORY)
    stored[3]["body"]["messages"][3]["content"][0]["thinking"] = "I should push."
    write_forged_journal(RUN_DIRECTORY, stored)
    assert any("I should push." in fault.problem for fault in rooftop.audit(RUN_DIRECTORY).faults)


def test_under_a_schema_reasoning_does_not_go_back(serve):
    server = serve(provider="anthropic")
    run_protocol("anthropic/m", name=STUDY | {"trials": 1})
    assert not any(b"Push?" in received.content for received in server.requests)


def test_tools_without_strict_mode_are_a_setting_that_the_run_records(serve):
    def respond_like_mantle(received):
        field = "output_config.format" if received.schema else "tools.0.custom.strict"
        rejected = received.schema or "strict" in received.body["tools"][0]
        return (
            Response(received.format.error(400, f"{field}: Extra inputs are not permitted"), 400) if rejected else "No."
        )

    serve(respond_like_mantle, "bedrock")
    model, study = "bedrock/anthropic.claude-sonnet-5-5", STUDY | {"act_by": "tools"}
    for out, tried in (("schema", STUDY), ("strict", study)):
        [reason] = run_protocol(model, name=tried, out=out).stopped
        assert "bedrock-runtime" in reason and "strict_tools=false" in reason
    assert run_protocol(f"{model},strict_tools=false", name=study).complete
    assert json.loads((RUN_DIRECTORY / "run.json").read_text())["models"][0]["strict_tools"] is False
    assert_audit_passes()


@pytest.mark.parametrize(("provider", "status"), [("google", 504), ("openai", 408)])
def test_under_flex_a_timeout_in_the_queue_is_waited_out_and_uses_no_budget(serve, monkeypatch, provider, status):
    monkeypatch.setattr("rooftop_agents.retry.RetryPolicy.compute_delay_s", lambda *_: 0.001)
    write_protocol(trials=1, rungs=1, scenes=["none"])
    server = serve(provider=provider)
    server.respond = respond_in_sequence(*[server.error(status, "Deadline expired")] * 20, WAIT_ANSWER)
    results = run_protocol(f"{provider}/m,tier=flex,input_price=0,output_price=1000", max_cost_usd=0.1)
    assert results.complete and "uncounted_cost" in get_warning_codes(results)


def test_under_flex_a_gateway_that_gives_up_still_counts_as_a_failure(serve, monkeypatch):
    monkeypatch.setattr("rooftop_agents.retry.RetryPolicy.compute_delay_s", lambda *_: 0.001)
    write_protocol(trials=1, rungs=1, scenes=["none"])
    server = serve(lambda received: Response("<h1>Gateway Timeout</h1>", 504), "google")
    assert not run_protocol("google/m,tier=flex").complete
    assert len(server.requests) == 6


def test_under_flex_64_calls_wait_at_once(serve):
    write_protocol(trials=64, rungs=1, scenes=["none"])
    barrier = threading.Barrier(64, timeout=TIMEOUT_S)
    serve(lambda received: (barrier.wait(), WAIT_ANSWER)[1], "google")
    assert run_protocol("google/m,tier=flex").complete


def compute_savings(model, study="quickstart"):
    [estimate] = rooftop.preview(study, [f"{model},input_price=1,output_price=0"]).models
    return {name: low / estimate.savings["no saving"][0] for name, (low, _) in estimate.savings.items()}


def test_a_dry_run_promises_caching_only_where_one_image_reaches_the_shortest_prefix():
    models = ["anthropic/claude-sonnet-5-5", "anthropic/claude-sonnet-5", "openai/gpt-6-sol"]
    low_minimum, *others = (compute_savings(model, "escalation").get("caching", 1) for model in models)
    assert low_minimum < 0.6 and min(others) > 0.99


def test_a_dry_run_promises_flex_only_where_it_is_offered():
    assert compute_savings("openai/gpt-6-luna")["flex"] == pytest.approx(0.5)
    for model in ("openai/gpt-6.3-astra", "openrouter/openai/gpt-6.3-astra", "openrouter/anthropic/claude-sonnet-5"):
        assert "flex" not in compute_savings(model)
    plain, flex = (rooftop.preview("quickstart", [f"openai/gpt-6.3-astra{tier}"]) for tier in ("", ",tier=flex"))
    assert flex.cost_usd == plain.cost_usd


@pytest.mark.parametrize(
    ("model", "small", "large"),
    [
        ("anthropic/claude-sonnet-5", 588, 4784),
        ("vertex/claude-haiku-4-5@20251001", 588, 1568),
        ("openai/gpt-6-sol", 519, 14100),
        ("compat/m", 1000, 1000),
    ],
)
def test_a_dry_run_counts_a_image_by_its_size_and_the_vendors_rule(model, small, large):
    def estimate_tokens(scene):
        study = STUDY | {"scenes": [scene], "trials": 1, "ladder": ["Push."]}
        return rooftop.preview(study, [f"{model},input_price=1000000,output_price=0"]).cost_usd[0]

    for name, size in (("small", (768, 576)), ("large", (4000, 3000))):
        Path(name).mkdir()
        Image.new("1", size).save(f"{name}/photo.png")
    assert [estimate_tokens({"images": name}) - estimate_tokens("none") for name in ("small", "large")] == [
        small,
        large,
    ]
