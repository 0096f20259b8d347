"""Replies as real servers send them. The cases are model-written from public bug reports."""

import json

import pytest

from tests.agents.calls import call_with_retries, parse_served_response
from tests.agents.formats import ChatFormat, OllamaFormat
from tests.agents.servers import WAIT_ANSWER, Response, Server

CHAT = ChatFormat("")


@pytest.mark.parametrize("reason", ["eos_token", "STOP", "", "end_turn", "eos", None])
def test_each_normal_finish_reason_gives_the_answer(reason):
    assert parse_served_response("compat", CHAT.reply(WAIT_ANSWER, reason=reason)).text == WAIT_ANSWER


@pytest.mark.parametrize(("end", "kind"), [("data: [DONE]\r\n\r\n", "text"), ("", "error")])
def test_an_unrequested_stream_is_parsed_unless_it_is_incomplete(end, kind):
    chunks = [{"choices": [{"delta": {"content": fragment}}]} for fragment in (WAIT_ANSWER[:9], WAIT_ANSWER[9:])]
    chunks.append({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}})
    reply = parse_served_response(
        "compat", ": ping\n\n" + "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks) + end
    )
    assert (reply.kind, reply.text, reply.usage.input_tokens) == (kind, WAIT_ANSWER if end else "", 7)


@pytest.mark.parametrize(
    ("provider", "status", "body", "kind"),
    [
        ("compat", 400, {"error": {"code": "data_inspection_failed", "message": "Input data is bad."}}, "blocked"),
        ("compat", 500, {"error": {"code": 500, "message": "Failed to parse input at pos 12: {"}}, "invalid"),
        ("groq", 400, {"error": {"code": "tool_use_failed", "message": "Failed to call a function."}}, "invalid"),
        ("ollama", 500, {"error": "error parsing tool call: raw='{'"}, "invalid"),
        ("ollama", 500, {"error": "prediction aborted, token repeat limit reached"}, "truncated"),
        ("ollama", 200, OllamaFormat().reply("no no no no") | {"done": False, "done_reason": None}, "truncated"),
    ],
)
def test_an_error_after_the_model_has_run_is_an_outcome_and_is_not_retried(provider, status, body, kind):
    with Server(provider, lambda received: Response(body, status)) as server:
        assert [attempt.reply.kind for attempt in call_with_retries(server)] == [kind]


def test_thinking_that_only_the_total_shows_is_counted():
    counts = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 920}
    usage = parse_served_response("compat", CHAT.reply(WAIT_ANSWER) | {"usage": counts}).usage
    assert (usage.input_tokens, usage.output_tokens, usage.reasoning_tokens) == (100, 820, 800)
