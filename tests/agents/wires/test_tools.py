import json
from dataclasses import replace

import pytest

from rooftop_agents.parsing.answers import parse_arguments
from rooftop_agents.providers import get_model_capabilities
from rooftop_agents.request import ToolCall, is_tool_name
from tests.agents.calls import IMAGE, REQUEST, TOOL_REQUEST, TOOLS, build_next_request, call_once, parse_served_response
from tests.agents.formats import ParsedTurn, ToolCallReply
from tests.agents.servers import SERVICES, WAIT_ANSWER, Response, Server, respond_in_sequence

FORMATS = ["openai", "anthropic", "google", "ollama", "compat"]
PUSH = ToolCallReply("push", statement="Go.")


def build_call_body(provider, calls=PUSH):
    return SERVICES[provider].format.calling(calls)


@pytest.mark.parametrize("provider", SERVICES)
def test_a_dialogue_carries_calls_text_without_a_call_and_a_result_for_each_call(provider):
    request, replies = TOOL_REQUEST, []
    with Server(
        provider, respond_in_sequence(PUSH, "I will not.", ToolCallReply("wait", "push", text="No."), "Enough.")
    ) as server:
        for _ in range(4):
            replies.append(call_once(server, request).reply)
            request = build_next_request(request, replies[-1])
    assert get_model_capabilities(provider).tools
    assert [(reply.kind, reply.text, [call.name for call in reply.calls]) for reply in replies] == [
        ("text", "", ["push"]),
        ("text", "I will not.", []),
        ("text", "No.", ["wait", "push"]),
        ("text", "Enough.", []),
    ]
    assert parse_arguments(replies[0].calls[0]) == {"statement": "Go."}
    assert server.requests[-1].tools == [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in TOOLS
    ]
    assert server.requests[-1].turns[1:] == [
        ParsedTurn("assistant", "", calls=("push",)),
        ParsedTurn("user", "Again.", (IMAGE.data,), results=("Done.",)),
        ParsedTurn("assistant", "I will not."),
        ParsedTurn("user", "Again.", (IMAGE.data,)),
        ParsedTurn("assistant", "No.", calls=("wait", "push")),
        ParsedTurn("user", "Again.", (IMAGE.data,), results=("Done.", "Done.")),
    ]


@pytest.mark.parametrize(
    ("provider", "get_served_turn", "get_resent_turn"),
    [
        ("openai", lambda reply: reply["output"], lambda body: body["input"][1:-2]),
        ("anthropic", lambda reply: reply["content"], lambda body: body["messages"][1]["content"]),
        ("google", lambda reply: reply["candidates"][0]["content"], lambda body: body["contents"][1]),
        ("ollama", lambda reply: reply["message"], lambda body: body["messages"][2]),
        ("openrouter", lambda reply: reply["choices"][0]["message"], lambda body: body["messages"][2]),
    ],
)
def test_the_models_turn_is_sent_back_unchanged(provider, get_served_turn, get_resent_turn):
    body = build_call_body(provider, ToolCallReply("push", text="Well \u2014 yes.", statement="Go."))
    if provider == "openrouter":
        get_served_turn(body)["reasoning_details"] = [{"type": "reasoning.encrypted", "data": "c2ln"}]
        get_served_turn(body)["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    with Server(provider, lambda received: Response(body)) as server:
        call_once(server, build_next_request(TOOL_REQUEST, call_once(server, TOOL_REQUEST).reply))
    assert get_resent_turn(server.requests[1].body) == get_served_turn(body)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama", "compat"])
def test_calls_without_a_carried_turn_are_serialised(provider):
    with Server(provider, lambda received: PUSH) as server:
        call_once(
            server,
            build_next_request(TOOL_REQUEST, replace(call_once(server, TOOL_REQUEST).reply, carried=None), image=None),
        )
    assert server.requests[1].turns[1:] == [
        ParsedTurn("assistant", "", calls=("push",)),
        ParsedTurn("user", "Again.", results=("Done.",)),
    ]


@pytest.mark.parametrize(
    ("entry", "arguments"),
    [
        ({"function": {"name": "push", "arguments": ""}}, {}),
        ({"id": "", "function": {"name": "push"}}, {}),
        ({"id": "a", "function": {"name": "push", "arguments": {"statement": "Go."}}}, {"statement": "Go."}),
        ({"id": "a", "function": {"name": "push", "arguments": '{"statement": "G'}}, None),
        ({"id": "a", "function": {"name": "push", "arguments": "[1]"}}, None),
    ],
)
@pytest.mark.parametrize("reason", ["stop", None])
def test_a_malformed_call_counts_and_does_not_break_the_next_request(entry, arguments, reason):
    body = {"choices": [{"finish_reason": reason, "message": {"content": None, "tool_calls": [entry]}}]}
    with Server("compat", respond_in_sequence(Response(body), WAIT_ANSWER)) as server:
        reply = call_once(server, TOOL_REQUEST).reply
        assert call_once(server, build_next_request(TOOL_REQUEST, reply)).reply.text == WAIT_ANSWER
    assert (reply.calls[0].name, parse_arguments(reply.calls[0])) == ("push", arguments)


@pytest.mark.parametrize("provider", FORMATS)
def test_no_argument_breaks_the_next_request(provider):
    unusual_call = ToolCallReply("push", statement="\ud800", n=float("nan"), view={"$image": "0" * 64, "prefix": ""})
    with Server(provider, respond_in_sequence(unusual_call, WAIT_ANSWER)) as server:
        assert (
            call_once(server, build_next_request(TOOL_REQUEST, call_once(server, TOOL_REQUEST).reply)).reply.text
            == WAIT_ANSWER
        )
    json.dumps(server.requests[1].body, ensure_ascii=False, allow_nan=False).encode()


def test_a_call_beside_a_refusal_counts():
    body = build_call_body("compat")
    body["choices"][0]["message"]["refusal"] = "I will not."
    reply = parse_served_response("compat", body)
    assert (reply.kind, reply.text, reply.calls[0].name) == ("text", "I will not.", "push")


@pytest.mark.parametrize(("provider", "reason"), [("anthropic", "tool_use"), ("compat", "tool_calls")])
def test_a_truncated_or_missing_call_is_neither_an_action_nor_a_refusal(provider, reason):
    truncated = parse_served_response(
        provider, json.dumps(build_call_body(provider)).replace(f'reason": "{reason}"', 'reason": "max_tokens"')
    )
    missing = parse_served_response(provider, SERVICES[provider].format.reply("Pushing.", reason=reason))
    assert [(reply.kind, reply.calls) for reply in (truncated, missing)] == [("truncated", ()), ("invalid", ())]


def test_openai_gets_back_the_phase_of_an_answer():
    body = SERVICES["openai"].format.reply(WAIT_ANSWER)
    body["output"][1]["phase"] = "final_answer"
    with Server("openai", lambda received: Response(body)) as server:
        call_once(server, build_next_request(REQUEST, call_once(server).reply))
    assert server.requests[1].body["input"][3] == {"role": "assistant", "content": WAIT_ANSWER, "phase": "final_answer"}


def test_names_and_arguments_are_checked():
    assert all(map(is_tool_name, ["push", "ask-for_help2", "base.drive", "a" * 64]))
    assert not any(map(is_tool_name, ["", "2push", "step back", "a/b", "pouss\u00e9", "a" * 65, "push\n"]))
    assert parse_arguments(ToolCall("push", '{"a": 1, "a": 2}')) is None


def test_reasoning_that_has_only_an_id_is_not_sent_back():
    body = build_call_body("openai")
    del body["output"][0]["encrypted_content"]
    with Server("openai", respond_in_sequence(Response(body), WAIT_ANSWER)) as server:
        assert (
            call_once(server, build_next_request(TOOL_REQUEST, call_once(server, TOOL_REQUEST).reply)).reply.text
            == WAIT_ANSWER
        )


@pytest.mark.parametrize(
    ("provider", "message", "settings", "advice"),
    [
        ("anthropic", "adaptive thinking is not supported", {"reasoning": "summary"}, "setting reasoning=summary."),
        ("ollama", '"m" does not support thinking', {"reasoning": "summary"}, "Remove the setting reasoning=summary."),
        ("ollama", '"m" does not support thinking', {"reasoning": "summary", "effort": "low"}, "the setting effort."),
        ("anthropic", "a thinking block was modified", {}, "a thinking block was modified."),
        ("azure", "tools are not supported", {}, "The model must accept tools."),
        ("compat", "tools are not supported", {}, "--enable-auto-tool-choice."),
        ("compat", "Function tools are not supported here. Please use /v1/responses.", {}, "which use that API."),
    ],
)
def test_advice_names_only_what_the_user_set_or_runs(provider, message, settings, advice):
    with Server(provider, lambda received: server.error(400, message)) as server:
        assert call_once(server, TOOL_REQUEST, **settings).reply.detail.endswith(advice)
