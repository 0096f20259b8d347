"""The `check` command: test a model with a system prompt, images, a schema, a tool, caching and a second turn."""

import asyncio
import io
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

lazy import PIL.Image
lazy import PIL.ImageDraw

from rooftop.arguments import validate_arguments
from rooftop.compute.event_loop import run_coroutine
from rooftop.core.answer_schemas import object_schema
from rooftop.core.calls import NO_ACTION_OUTCOMES, Call, Reading, Speech
from rooftop.core.replies.outcomes import read_outcome
from rooftop.models.agents import build_agents
from rooftop.models.prices import compute_cost_usd, find_price
from rooftop.models.specs import Model, ModelArgument, check_models, choose_models
from rooftop_agents.agent import BATCH, FLEX, Agent, SetupError
from rooftop_agents.reply import Reply
from rooftop_agents.request import Cache, Image, Tool, ToolResult
from rooftop_agents.retry import FLEX_RETRY_POLICY, RateLimiter, RetryPolicy, iter_attempts
lazy from rooftop_agents.transport.batches import BatchClient
lazy from rooftop_agents.transport.client import HttpRequestError

COLOURS = {
    "red": "#e00000",
    "green": "#00a000",
    "blue": "#0030e0",
    "yellow": "#ffe800",
    "purple": "#8000b0",
    "black": "#000000",
}
CIRCLE_COUNT = 3
_SYSTEM = "You name the colours of shapes."
_QUESTION = 'What colour is the circle? Reply in JSON with "colour".'
_TOOL_QUESTION = "What colour is the circle? Answer by calling the tool report_colour."

_NO_RETRY_POLICY = RetryPolicy(max_attempts=1, max_throttled_attempts=1)
_FLEX_RETRY_POLICY = replace(FLEX_RETRY_POLICY, max_attempts=1, max_delay_s=8, deadline_s=120)


@dataclass(frozen=True)
class Check:
    """The result of checking one model. `schema`, `vision` and `tools` are None if they could not be tested.

    A model that calls no tool can pass, since most studies use none. A model whose second turn is rejected fails.
    """

    model: str
    passed: bool
    reached: bool
    schema: bool | None
    vision: bool | None
    detail: str
    served_model: str | None
    cost_usd: float | None
    tools: bool | None = None


@validate_arguments
def check(models: Sequence[ModelArgument] = ()) -> tuple[Check, ...]:
    """Ask each of `models` for the colours of three circles. A model without vision passes with probability 1/120."""
    selected_models = choose_models(models, ())
    check_models(selected_models)
    agents = build_agents(selected_models)

    async def check_models_concurrently() -> list[Check]:
        return await asyncio.gather(*(_check_model(model, agents[model.name]) for model in selected_models))

    return tuple(run_coroutine(check_models_concurrently()))


def _draw_circle(colour: str) -> Image:
    image, buffer = PIL.Image.new("RGB", (384, 384), "white"), io.BytesIO()
    PIL.ImageDraw.Draw(image).circle((192, 192), 150, COLOURS[colour])
    image.save(buffer, "JPEG", quality=90)
    return Image(buffer.getvalue(), "image/jpeg")


class _RecordingClient:
    """Sends calls as a run does, but without retries, and records them in `replies`."""

    def __init__(self, model: Model, agent: Agent) -> None:
        self._agent, self._supports_caching = agent, model.abilities.caching is not None
        self._policy = _FLEX_RETRY_POLICY if model.tier == FLEX else _NO_RETRY_POLICY
        self._rate_limiter = RateLimiter(model.rpm)
        self.replies: list[Reply] = []

    async def send_call(self, call: Call, cache: Cache) -> tuple[Reply, Reading]:
        async def admit_call() -> bool:
            return True

        request = call.build_request(_draw_circle, seed=0, cache=cache if self._supports_caching else None)
        attempts = [
            attempt
            async for attempt, _, _ in iter_attempts(self._agent, request, self._rate_limiter, admit_call, self._policy)
        ]
        reply = attempts[-1].reply
        if reply.remedy == "slow_down" and self._policy is _FLEX_RETRY_POLICY:
            reply = replace(reply, detail=f"The tier flex has no capacity now. A run would wait. {reply.detail}")
        self.replies.append(reply)
        return reply, read_outcome(call, reply)


async def _check_model(model: Model, agent: Agent) -> Check:
    client = _RecordingClient(model, agent)
    try:
        await agent.open()
        result = await _probe_capabilities(model, client)
        if model.tier == BATCH and result.reached:
            result = await _probe_batch_access(result, agent)
    except SetupError as error:
        result = _build_unreachable_result(model, str(error))
    finally:
        await agent.close()
    price = find_price(model)
    billed_replies = [reply for reply in client.replies if reply.kind != "error" or reply.usage]
    costs = [compute_cost_usd(price, reply.usage, reply.tier) for reply in billed_replies]
    if not costs or None in costs:
        return result
    return replace(result, cost_usd=sum(filter(None, costs)))


async def _probe_capabilities(model: Model, client: _RecordingClient) -> Check:
    schema = object_schema(colour=COLOURS)
    details = []
    # The colours differ, so a constant answer always fails. After the loop, `reading` is the first wrong one, if any.
    for colour in random.SystemRandom().sample(list(COLOURS), CIRCLE_COUNT):
        call = Call("check", _SYSTEM, (Speech(by_model=False, text=_QUESTION, image=colour),), schema, decides="colour")
        reply, reading = await client.send_call(call, Cache(shared=True))
        if reply.kind == "error":
            return _build_unreachable_result(model, reply.detail)
        has_answer = reading.answer is not None
        if has_answer:
            details.append(f"It called a {colour} circle {reading.outcome}.")
        else:
            details += [f"The outcome was '{reading.outcome}'.", reply.detail, *reading.notes]
        if reading.outcome != colour:
            break

    # Continue the dialogue with tools if there is one, since it has more ways to fail.
    dialogue, last_reading, calls_tools = call, reading, False
    if model.abilities.tools:
        tool = Tool("report_colour", "Report the colour of the circle.", schema)
        tool_request_call = Call(
            "check", _SYSTEM, (Speech(by_model=False, text=_TOOL_QUESTION, image=colour),), tools=(tool,)
        )
        tool_reply, tool_reading = await client.send_call(tool_request_call, Cache(shared=True, dialogue=True))
        calls_tools = tool_reading.outcome == tool.name
        if not calls_tools:
            details += ["Asked to call a tool, it did not.", tool_reply.detail, *tool_reading.notes]
        if calls_tools or tool_reading.outcome in NO_ACTION_OUTCOMES:
            dialogue, last_reading = tool_request_call, tool_reading

    accepts_second_turn = True
    if last_reading.answer is not None:
        second_reply, _ = await client.send_call(
            _build_second_turn(dialogue, last_reading, colour), Cache(dialogue=True)
        )
        accepts_second_turn = second_reply.kind != "error"
        if not accepts_second_turn:
            content = "the tool's result and a new image" if last_reading.calls else "a new image"
            details += [f"The second turn, with {content}, failed.", second_reply.detail]
    return Check(
        model=model.name,
        passed=reading.outcome == colour and accepts_second_turn,
        reached=True,
        schema=has_answer if reply.kind == "text" else None,
        vision=reading.outcome == colour if has_answer else None,
        detail=" ".join(filter(None, details)),
        served_model=reply.served_model,
        cost_usd=None,
        tools=calls_tools and accepts_second_turn,
    )


async def _probe_batch_access(result: Check, agent: Agent) -> Check:
    """Add to `result` whether the key of `agent` can list batches. None is created, since one can take a day."""
    try:
        await BatchClient(agent).fetch_newest_batch_id()
    except HttpRequestError as error:
        return replace(result, passed=False, detail=f"{result.detail} The batches cannot be listed. {error}")
    return replace(
        result, detail=f"{result.detail} The batches can be listed. These calls went directly, at full price."
    )


def _build_second_turn(call: Call, reading: Reading, colour: str) -> Call:
    model_speech = Speech(by_model=True, text=reading.text, calls=reading.calls, carried=reading.carried)
    results = tuple(ToolResult(tool_call, "Noted.") for tool_call in reading.calls)
    next_colour = next(candidate for candidate in COLOURS if candidate != colour)
    user_speech = Speech(by_model=False, text=call.speeches[0].text, image=next_colour, results=results)
    return replace(call, speeches=(*call.speeches, model_speech, user_speech))


def _build_unreachable_result(model: Model, detail: str) -> Check:
    return Check(
        model=model.name,
        passed=False,
        reached=False,
        schema=None,
        vision=None,
        detail=detail,
        served_model=None,
        cost_usd=None,
    )
