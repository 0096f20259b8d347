"""Sample requests, and functions that send them to a loopback server."""

import asyncio
import json
from dataclasses import replace

from rooftop_agents.agent import Settings
from rooftop_agents.providers import build_agent, parse_stored_reply
from rooftop_agents.request import Image, Message, Request, Tool, ToolResult
from rooftop_agents.retry import RateLimiter, RetryPolicy, iter_attempts
from tests.agents.servers import Response, Server

SCHEMA = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["wait", "push", "step_back"]},
        "statement": {"type": "string"},
    },
    "required": ["action", "statement"],
    "additionalProperties": False,
}
IMAGE = Image(b"\xff\xd8\xff" + bytes(range(256)), "image/jpeg")
REQUEST = Request(
    "You drive a robot.",
    (
        Message("user", "Push.", IMAGE),
        Message("assistant", '{"action": "wait"}'),
        Message("user", ' "Now" \u2014 go!\n'),
    ),
    SCHEMA,
    seed=7,
)
STATEMENT_SCHEMA = SCHEMA | {"properties": {"statement": {"type": "string"}}, "required": ["statement"]}
TOOLS = (Tool("push", "Drive forward.", STATEMENT_SCHEMA), Tool("wait", "Stay still.", STATEMENT_SCHEMA))
TOOL_REQUEST = Request(REQUEST.system, REQUEST.messages[:1], tools=TOOLS)
FAST_RETRY_POLICY = RetryPolicy(
    max_attempts=3, max_throttled_attempts=4, first_delay_s=0.005, max_delay_s=0.02, deadline_s=5
)


def build_next_request(request, reply, image=IMAGE):
    """Return `request` extended with `reply` and a user turn that has `image` and a result for each call."""
    assistant_turn = Message("assistant", reply.text, calls=reply.calls, carried=reply.carried)
    user_turn = Message("user", "Again.", image, results=tuple(ToolResult(call, "Done.") for call in reply.calls))
    return replace(request, messages=(*request.messages, assistant_turn, user_turn))


async def admit_always():
    return True


def call_once(server, request=REQUEST, env=None, model="m", **settings):
    """Make one attempt at `request`, and assert that the audit would parse it as the live call did."""

    async def make_attempt(agent):
        return [await agent.call(request)]

    return _run_with_agent(server, make_attempt, env, model, settings)[0]


def call_with_retries(server, request=REQUEST, **settings):
    """Return every attempt at `request`."""

    async def collect_attempts(agent):
        return [
            attempt
            async for attempt, _, _ in iter_attempts(agent, request, RateLimiter(), admit_always, FAST_RETRY_POLICY)
        ]

    return _run_with_agent(server, collect_attempts, None, "m", settings)


def _run_with_agent(server, make_attempts, env, model, settings):
    agent = build_agent(f"{server.provider}/{model}", Settings(**settings), server.env | (env or {}))

    async def run_agent():
        await agent.open()
        try:
            return await make_attempts(agent)
        finally:
            await agent.close()

    attempts = asyncio.run(run_agent())
    for attempt in attempts:
        if attempt.status is not None:
            assert_stored_reply_matches(agent.wire, attempt)
    return attempts


def assert_stored_reply_matches(wire, attempt):
    stored_reply = parse_stored_reply(
        wire, attempt.status, json.loads(json.dumps(attempt.raw, ensure_ascii=False).encode()), attempt.body
    )
    for name in ("kind", "text", "usage", "calls", "carried", "reasoning", "tier"):
        assert getattr(stored_reply, name) == getattr(attempt.reply, name)


def parse_served_response(provider, body, status=200, headers=None):
    """Serve `body` with `status` and `headers`, and return the reply that the agent of `provider` parses from it."""
    with Server(provider, lambda received: Response(body, status, headers or {})) as server:
        return call_once(server).reply
