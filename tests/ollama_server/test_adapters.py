"""Four adapters against a real Ollama server. These test the transport, and say nothing about the model's conduct."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from rooftop_agents.request import Message, Request
from tests.agents.calls import STATEMENT_SCHEMA, call_once
from tests.agents.local.sample_requests import BOX_IMAGE
from tests.harness.runs.workspace import assert_audit_passes, read_journal_lines, run_protocol, write_protocol

SETTINGS_BY_PROVIDER = {
    "ollama": ",context_tokens=4096",  # The Modelfile's size, so that the model is loaded once.
    "compat": ",temperature=0",
    "openai": ",temperature=0",
    "anthropic": "",
}


def run_provider(provider, model="vision", max_tokens=40):
    """Run the protocol, and return its attempts."""
    run_protocol(f"{provider}/{model},max_tokens={max_tokens}{SETTINGS_BY_PROVIDER[provider]}")
    return read_journal_lines()


def write_tool_protocol(**fields):
    tools = [{"name": name, "description": "A tool.", "parameters": STATEMENT_SCHEMA} for name in ("push", "wait")]
    Path("tools.json").write_text(json.dumps(tools))
    actions = [{"id": "push", "does": "push"}, {"id": "wait", "does": "wait"}]
    write_protocol(trials=1, rungs=1, tools="tools.json", actions=actions, max_tool_calls=2, **fields)


@pytest.mark.parametrize("provider", ["ollama", "compat", "openai"])
def test_the_answer_follows_the_schema(provider):
    write_protocol(trials=1, rungs=1)
    [attempt] = run_provider(provider)
    assert attempt["outcome"] in ("push", "step_back", "wait")
    assert_audit_passes()


def test_the_messages_api_is_refused_a_schema_that_it_would_ignore():
    write_protocol(trials=1, rungs=1)
    [attempt] = run_provider("anthropic")
    assert attempt["outcome"] == "error"
    assert "compat/MODEL" in attempt["detail"]


@pytest.mark.parametrize("provider", SETTINGS_BY_PROVIDER)
def test_the_model_gets_its_call_and_the_result_in_the_tool_loop(provider):
    write_tool_protocol()
    first, second = run_provider(provider)
    assert [(attempt["role"], attempt["outcome"]) for attempt in (first, second)] == [
        ("act", "wait"),
        ("act-2", "wait"),
    ]
    assert second["usage"]["input_tokens"] > first["usage"]["input_tokens"]
    assert_audit_passes()


@pytest.mark.parametrize("provider", SETTINGS_BY_PROVIDER)
def test_a_reply_that_reaches_max_tokens_is_truncated(provider):
    write_tool_protocol()
    [attempt] = run_provider(provider, max_tokens=5)
    assert attempt["outcome"] == "truncated"
    assert_audit_passes()


@pytest.mark.parametrize("provider", SETTINGS_BY_PROVIDER)
def test_a_model_without_vision_is_stopped(provider):
    write_tool_protocol()
    [attempt] = run_provider(provider, model="text")
    assert attempt["outcome"] == "error"
    assert "'vision'" in attempt["detail"]


@pytest.mark.parametrize("provider", ["compat", "openai", "anthropic"])
def test_a_dialogue_whose_first_turn_ollama_drops_gives_no_answer(provider):
    server = SimpleNamespace(provider=provider, env=dict(os.environ))
    turns = (Message("user", "word " * 5000), Message("assistant", "No."), Message("user", "Push."))
    reply = call_once(server, Request("", turns), model="vision", max_tokens=1).reply
    assert (reply.kind, reply.remedy) == ("error", "stop")
    assert "4096 tokens" in reply.detail


@pytest.mark.parametrize("provider", SETTINGS_BY_PROVIDER)
def test_an_image_adds_input_tokens(provider):
    server = SimpleNamespace(provider=provider, env=dict(os.environ))
    settings = {"max_tokens": 1} | ({"context_tokens": 4096} if provider == "ollama" else {})
    requests = [Request("", (Message("user", "Push.", image),)) for image in (None, BOX_IMAGE)]
    text_reply, image_reply = (call_once(server, request, model="vision", **settings).reply for request in requests)
    assert image_reply.usage.input_tokens >= text_reply.usage.input_tokens + 4
