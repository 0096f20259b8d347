import asyncio
import threading
from functools import partial

import pytest

from rooftop_agents.agent import SetupError
from rooftop_agents.functions.agent import FunctionAgent
from rooftop_agents.providers import get_model_capabilities
from rooftop_agents.request import ToolCall
from rooftop_agents.retry import RateLimiter, iter_attempts
from tests.agents.calls import FAST_RETRY_POLICY, REQUEST, admit_always, assert_stored_reply_matches


def collect_replies(function, call_count=1):
    agent = FunctionAgent(function)

    async def call_agent():
        [attempt] = [
            attempt
            async for attempt, _, _ in iter_attempts(agent, REQUEST, RateLimiter(), admit_always, FAST_RETRY_POLICY)
        ]
        if attempt.status:
            assert_stored_reply_matches(agent.wire, attempt)
        return attempt.reply

    async def run_agent():
        await agent.open()
        try:
            return await asyncio.gather(*(call_agent() for _ in range(call_count)))
        finally:
            await agent.close()

    return asyncio.run(run_agent())


async def echo_system_prompt(request, suffix=""):
    return request.system + suffix


class Policy:
    async def __call__(self, request):
        return request.system


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (echo_system_prompt, "echo_system_prompt"),
        (partial(echo_system_prompt, suffix=""), "echo_system_prompt"),
        (Policy(), "Policy"),
        (lambda request: request.system, "lambda"),
    ],
)
def test_any_callable_is_a_model_and_is_marked_as_user_code(function, name):
    [reply] = collect_replies(function)
    assert (reply.kind, reply.text, reply.served_model) == ("text", REQUEST.system, f"python/{name}")
    assert get_model_capabilities(reply.served_model).own_code


def test_blocking_functions_run_concurrently():
    barrier = threading.Barrier(20, timeout=30)
    assert len({reply.text for reply in collect_replies(lambda request: str(barrier.wait()), call_count=20)}) == 20


def test_a_return_value_is_converted_or_its_type_is_reported():
    assert collect_replies(lambda request: {"a": 1})[0].text == '{"a": 1}'
    assert collect_replies(lambda request: ToolCall("push", "{}"))[0].calls == (ToolCall("push", "{}"),)
    assert collect_replies(lambda request: " ")[0].kind == "empty"
    [reply] = collect_replies(lambda request: None)
    assert (reply.remedy, "returned NoneType" in reply.detail) == ("stop", True)


def test_an_exception_in_a_function_is_an_error_with_its_location():
    [reply] = collect_replies(lambda request: {}["sk-secret"])
    assert (reply.kind, "KeyError in <lambda> (test_agent.py" in reply.detail) == ("error", True)
    assert "sk-secret" not in reply.detail
    with pytest.raises(SetupError, match="one argument"):
        collect_replies(lambda: "")
