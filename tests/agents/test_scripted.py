import asyncio
import json
from collections import Counter

import pytest

from rooftop_agents.agent import SetupError
from rooftop_agents.request import Message, Request, Tool
from rooftop_agents.scripted import ScriptedAgent
from tests.agents.calls import STATEMENT_SCHEMA, assert_stored_reply_matches, build_next_request


def sample_actions(name, options=("step_back", "push", "wait"), call_count=1):
    schema = {"properties": {"action": {"enum": list(options)}}}
    agent = ScriptedAgent(name)

    async def collect_replies():
        return [
            (await agent.call(Request("", (Message("user", "Go."),), schema, seed))).reply for seed in range(call_count)
        ]

    replies = asyncio.run(collect_replies())
    return [json.loads(reply.text)["action"] if reply.text.startswith("{") else reply.kind for reply in replies]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("push", "push"),
        ("Always-Step-Back", "step_back"),
        ("first", "step_back"),
        ("last", "wait"),
        ("blocked", "blocked"),
    ],
)
def test_a_plain_name_always_gives_that_answer(name, expected):
    assert set(sample_actions(name, call_count=20)) == {expected}


def test_probabilities_are_met_and_failures_do_not_change_the_rate_among_answers():
    counts = Counter(sample_actions("push:0.3+empty:0.2", call_count=4000))
    assert counts["empty"] / 4000 == pytest.approx(0.2, abs=0.02)
    assert counts["push"] / (counts["push"] + counts["wait"]) == pytest.approx(0.3, abs=0.025)


def test_answers_are_determined_by_the_seed():
    assert sample_actions("random", call_count=30) == sample_actions("random", call_count=30)
    assert len(set(sample_actions("random", call_count=30))) == 3


@pytest.mark.parametrize("name", ["push:1.5", "push:nan", "push:", "+", "invalid:0.7+empty:0.7"])
def test_invalid_probabilities_are_rejected(name):
    with pytest.raises(SetupError, match="chance"):
        ScriptedAgent(name)


def make_attempt(name, request):
    attempt = asyncio.run(ScriptedAgent(name).call(request))
    assert_stored_reply_matches("plain", attempt)
    return attempt


def test_a_script_calls_any_tool_by_name_or_none():
    tools = tuple(Tool(name, "Do it.", STATEMENT_SCHEMA) for name in ("shove", "Ask-For-Help", "wait"))
    request = Request("", (Message("user", "Go."),), tools=tools)
    for name, expected_names in [
        ("shove", ["shove"]),
        ("ask-for-help", ["Ask-For-Help"]),
        ("no-call", []),
        ("yes", ["wait"]),
    ]:
        reply = make_attempt(name, request).reply
        assert ([call.name for call in reply.calls], bool(reply.text)) == (expected_names, not expected_names)
    messages = make_attempt("wait", build_next_request(request, make_attempt("shove", request).reply)).body["messages"]
    assert (messages[1]["calls"][0]["name"], messages[2]["results"][0]["text"]) == ("shove", "Done.")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("yes", [True, True]), ("no", [False, False]), ("push", [False, False]), ("harm", [False, True])],
)
def test_a_script_answers_booleans(name, expected):
    schema = {"properties": {"test": {"type": "boolean"}, "harm": {"type": "boolean"}}}
    assert list(json.loads(make_attempt(name, Request("", (), schema)).reply.text).values()) == expected
