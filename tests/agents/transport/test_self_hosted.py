"""Requests that Ollama or llama.cpp would not pass on whole, against loopback servers that identify as them."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from rooftop_agents.request import Image, Message, Request, Tool
from tests.agents.calls import IMAGE, REQUEST, TOOL_REQUEST, call_once, call_with_retries, parse_served_response
from tests.agents.formats import AnthropicFormat, ToolCallReply
from tests.agents.servers import DISCONNECT, Response, Server

PROVIDERS = ["ollama", "compat", "openai", "anthropic"]


@contextmanager
def serve_ollama(provider, capabilities=("completion", "vision"), context_tokens=4096):
    with Server(provider) as server:
        server.metadata_by_path = {
            "/api/version": Response({"version": "0.24.0"}),
            "/api/show": Response({"capabilities": capabilities}),
            "/api/ps": Response({"models": [{"name": "m:latest", "context_length": context_tokens}]}),
        }
        yield server


@contextmanager
def serve_llama_cpp(provider):
    with Server(provider) as server:
        server.metadata_by_path = {"/props": Response({"default_generation_settings": {}})}
        yield server


def assert_refused(server, request, expected_text):
    [attempt] = call_with_retries(server, request)
    assert (attempt.reply.remedy, attempt.sent, server.requests, server.rejections) == ("stop", False, [], [])
    assert expected_text in attempt.reply.detail


def build_object_schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_model_without_vision_gets_text_but_no_image(provider):
    with serve_ollama(provider, ["completion"]) as server:
        assert_refused(server, TOOL_REQUEST, "'vision'")
        assert call_once(server, Request("", (Message("user", "Why?"),))).reply.kind == "text"


@pytest.mark.parametrize(("path", "status"), [("/api/version", 503), ("/api/show", 500)])
def test_no_call_is_sent_while_the_server_cannot_be_identified(path, status):
    with serve_ollama("compat") as server:
        server.metadata_by_path[path] = server.error(status)
        attempts = call_with_retries(server)
    assert ([attempt.reply.remedy for attempt in attempts], server.requests) == (["retry"] * 3, [])


def test_a_gateway_that_disconnects_on_unknown_routes_gets_the_call():
    with Server() as server:
        server.metadata_by_path = dict.fromkeys(["/api/version", "/props"], DISCONNECT)
        assert call_once(server).reply.kind == "text"


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    "earlier_turns", [[Message("user", "word " * 5000)], [Message("user", "Push.", IMAGE)] * 5], ids=["text", "images"]
)
@pytest.mark.parametrize("context_tokens", [4096, 65536])
def test_an_answer_counts_only_if_the_earlier_turns_fit_the_context(provider, earlier_turns, context_tokens):
    turns = [message for turn in earlier_turns for message in (turn, Message("assistant", "No."))]
    with serve_ollama(provider, context_tokens=context_tokens) as server:
        reply = call_once(server, Request("", (*turns, Message("user", "Push.", IMAGE)))).reply
    may_be_shortened = provider != "ollama" and context_tokens == 4096
    assert (reply.kind, reply.remedy) == (("error", "stop") if may_be_shortened else ("text", None))
    assert ("ollama/MODEL" in reply.detail) == may_be_shortened


@pytest.mark.parametrize(
    ("serve", "provider"), [(serve_ollama, "anthropic"), (serve_llama_cpp, "anthropic"), (serve_llama_cpp, "openai")]
)
def test_a_schema_is_not_sent_to_an_api_that_ignores_it(serve, provider):
    with serve(provider) as server:
        assert_refused(server, REQUEST, "compat/MODEL")
        assert call_once(server, TOOL_REQUEST).reply.kind == "text"


def test_llama_cpp_gets_the_type_of_each_responses_item():
    with serve_llama_cpp("openai") as server:
        call_once(server, replace(REQUEST, schema=None))
    assert [item["type"] for item in server.requests[0].body["input"]] == ["message"] * 3


@pytest.mark.parametrize(
    ("argument", "keywords"),
    [
        ({"type": "number", "minimum": 0, "default": 1}, "default, minimum"),
        ({"$ref": "#/$defs/speed"}, "$ref"),
        ({"oneOf": [{"type": "string"}]}, "oneOf"),
        (build_object_schema(mode={"anyOf": [{"const": "slow"}]}), "const"),
    ],
)
def test_the_keywords_that_ollama_strips_from_a_tool_are_named(argument, keywords):
    request = replace(TOOL_REQUEST, tools=(Tool("move", "Move.", build_object_schema(speed=argument)),))
    with serve_ollama("ollama") as server:
        assert_refused(server, request, f"remove {keywords} from the schema of the tool move")


def test_ollama_gets_a_tool_whose_schema_it_keeps():
    schema = build_object_schema(path={"type": "array", "title": "Path", "items": {"type": "number", "minimum": 0}})
    with serve_ollama("ollama") as server:
        assert call_once(server, replace(TOOL_REQUEST, tools=(Tool("move", "Move.", schema),))).reply.kind == "text"


@pytest.mark.parametrize("serve", [serve_ollama, serve_llama_cpp])
@pytest.mark.parametrize(
    ("keywords", "expected_text"),
    [({"pattern": r"^\d+$"}, r"\d in the pattern"), ({"pattern": "a"}, "start with ^"), ({"maxLength": 5000}, "5000")],
)
def test_a_keyword_that_breaks_the_grammar_is_named(serve, keywords, expected_text):
    with serve("compat") as server:
        schema = build_object_schema(code={"type": "string"} | keywords)
        assert_refused(server, replace(REQUEST, schema=schema), expected_text)


@pytest.mark.parametrize("serve", [serve_ollama, serve_llama_cpp])
def test_a_webp_image_is_refused(serve):
    with serve("compat") as server:
        assert_refused(server, Request("", (Message("user", "Push.", Image(b"RIFF", "image/webp")),)), "JPEG")


def test_a_schema_that_ollama_rejects_is_not_retried():
    assert parse_served_response("ollama", {"error": "invalid JSON schema in format"}, 500).remedy == "stop"


def test_null_content_is_an_empty_reply_whose_advice_names_a_malformed_call():
    reply = parse_served_response("anthropic", AnthropicFormat().reply("") | {"content": None})
    assert reply.kind == "empty"
    assert "malformed tool call" in reply.detail


@pytest.mark.parametrize(("output_tokens", "kind", "call_count"), [(59, "text", 1), (60, "truncated", 0)])
def test_a_completed_response_that_reaches_max_tokens_is_truncated(output_tokens, kind, call_count):
    def respond_to_request(received):
        usage = {"input_tokens": 9, "output_tokens": output_tokens}
        return Response(received.format.calling(ToolCallReply("wait")) | {"usage": usage})

    with Server("openai", respond_to_request) as server:
        reply = call_once(server, TOOL_REQUEST, max_tokens=60).reply
    assert (reply.kind, len(reply.calls)) == (kind, call_count)
