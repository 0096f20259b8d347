import hashlib
import json
from dataclasses import replace

import httpx
import pytest

from rooftop_agents.body import encode_request_body
from rooftop_agents.reply import Usage
from tests.agents.calls import IMAGE, REQUEST, SCHEMA, call_once
from tests.agents.formats import ParsedTurn
from tests.agents.servers import KEY, SERVICES, WAIT_ANSWER, Server

parametrize_providers = pytest.mark.parametrize("provider", SERVICES)


def collect_leaves(value):
    """Return every scalar and schema in `value`, in order."""
    if value == SCHEMA or not isinstance(value, dict | list):
        return [value]
    return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in collect_leaves(item)]


@parametrize_providers
def test_the_server_gets_the_dialogue_the_image_and_the_schema(provider):
    with Server(provider) as server:
        attempt = call_once(server, model="org/name:8b")
    [received] = server.requests
    assert (received.model, received.system) == ("org/name:8b", REQUEST.system)
    assert received.turns == [
        ParsedTurn(message.role, message.text, (IMAGE.data,) if message.image else ()) for message in REQUEST.messages
    ]
    assert json.dumps(received.schema) == json.dumps(SCHEMA)
    reply = attempt.reply
    assert (reply.kind, reply.text, reply.usage, reply.served_model) == (
        "text",
        WAIT_ANSWER,
        Usage(100, 20),
        "org/name:8b",
    )
    assert encode_request_body(attempt.body, REQUEST.images) == received.content
    assert attempt.body_sha256 == hashlib.sha256(received.content).hexdigest()
    assert KEY not in repr(attempt)


@parametrize_providers
def test_the_body_holds_each_text_whole_and_in_order_and_no_other_prose(provider):
    with Server(provider) as server:
        leaves = collect_leaves(call_once(server).body)
    prose = [leaf for leaf in leaves if isinstance(leaf, str) and (" " in leaf or leaf.endswith("."))]
    assert prose == [REQUEST.system, *(message.text for message in REQUEST.messages)]
    assert leaves.count(SCHEMA) == 1


@parametrize_providers
def test_free_text_sends_no_schema_and_an_empty_system_prompt_is_left_out(provider):
    with Server(provider, lambda received: "I would not.") as server:
        attempt = call_once(server, replace(REQUEST, system="", schema=None))
    assert (server.requests[0].schema, attempt.reply.text) == (None, "I would not.")
    assert not any(word in json.dumps(attempt.body) for word in ("system", "instructions", "json", "format"))


@parametrize_providers
def test_an_unset_setting_is_not_sent_unless_the_format_needs_it(provider):
    with Server(provider) as server:
        body = call_once(server).body
    numbers = [leaf for leaf in collect_leaves(body) if type(leaf) in (int, float)]
    assert numbers == {"anthropic": [8192], "ollama": [16384]}.get(provider, [])
    assert not any(word in json.dumps(body) for word in ("effort", "think", "seed"))


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("compat", {"max_tokens": 99, "reasoning_effort": "low"}),
        ("mistral", {"max_tokens": 99, "reasoning_effort": "low"}),
        ("together", {"max_tokens": 99, "reasoning_effort": "low"}),
        ("xai", {"max_completion_tokens": 99, "reasoning_effort": "low"}),
        ("groq", {"max_completion_tokens": 99, "reasoning_effort": "low"}),
        ("azure", {"max_completion_tokens": 99, "reasoning_effort": "low"}),
        ("openrouter", {"max_tokens": 99, "reasoning": {"effort": "low"}, "provider": {"require_parameters": True}}),
    ],
)
def test_each_preset_names_the_settings_as_its_server_does(provider, expected):
    with Server(provider) as server:
        call_once(server, effort="low", max_tokens=99, temperature=0.0)
    assert server.requests[0].body.items() >= {**expected, "temperature": 0.0}.items()


@pytest.mark.parametrize(
    ("provider", "settings", "expected_message"),
    [
        ("openai", {"temperature": 0.5}, "setting temperature"),
        ("openai", {"max_tokens": 3}, "setting max_tokens"),
        *[
            (provider, {"effort": "heroic"}, "setting effort")
            for provider in ("openai", "anthropic", "google", "ollama")
        ],
    ],
)
def test_a_setting_that_the_server_rejects_stops_the_model_and_is_named(provider, settings, expected_message):
    with Server(provider) as server:
        reply = call_once(server, **settings).reply
    assert (reply.kind, reply.remedy) == ("error", "stop")
    assert expected_message in reply.detail


@parametrize_providers
def test_a_wrong_key_stops_the_model_and_is_not_repeated(provider):
    with Server(provider) as server:
        attempt = call_once(server, env={server.service.key_env: "sk-wrong-0123456789"})
    assert attempt.reply.remedy == "stop"
    assert "Check the API key" in attempt.reply.detail
    assert "sk-wrong" not in repr(attempt)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "ollama", "compat"])
def test_the_loopback_servers_reject_a_damaged_request(provider):
    with Server(provider) as server, httpx.Client(trust_env=False, verify=False) as client:
        call_once(server)
        [received] = server.requests
        headers = {name: value for name, value in received.headers.items() if name != "content-length"}
        damaged = [
            b'{"surprise":1,' + received.content[1:],
            received.content.replace(b"/9j/", b"AAAA"),
            received.content.replace(b'"role":"user"', b'"role":"human"'),
            received.content.replace(b"Push.", b"\\ud800"),
        ]
        statuses = [
            client.post(server.url + received.path, content=body, headers=headers).status_code for body in damaged
        ]
        assert statuses == [400] * len(damaged)
        assert client.post(server.url + "/elsewhere", content=received.content, headers=headers).status_code == 404
