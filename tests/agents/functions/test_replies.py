"""A function may return a vendor's message or response, as a dict or an SDK object."""

import json

import anthropic.types
import google.genai.types
import openai.types.chat
import openai.types.responses
import pytest

from rooftop_agents.agent import SetupError
from rooftop_agents.functions.replies import convert_to_reply
from rooftop_agents.request import ToolCall

ARGUMENTS = {"vx": 0.4}
FUNCTION = {"name": "move", "arguments": json.dumps(ARGUMENTS)}
CHAT_MESSAGE = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": FUNCTION}]}
TOOL_USE = {"type": "tool_use", "id": "1", "name": "move", "input": ARGUMENTS}
GEMINI_CONTENT = {"role": "model", "parts": [{"functionCall": {"name": "move", "args": ARGUMENTS}}]}
RESPONSES_CALL = {"type": "function_call", "call_id": "1", **FUNCTION}


@pytest.mark.parametrize(
    "returned",
    [
        FUNCTION,
        {"role": "assistant", "content": None, "function_call": FUNCTION},
        CHAT_MESSAGE,
        CHAT_MESSAGE["tool_calls"],
        {"choices": [{"message": CHAT_MESSAGE}]},
        openai.types.chat.ChatCompletionMessage(**CHAT_MESSAGE),
        {"output": [{"type": "reasoning", "summary": []}, RESPONSES_CALL]},
        [openai.types.responses.ResponseFunctionToolCall(**RESPONSES_CALL)],
        {"role": "assistant", "content": [{"type": "text", "text": "Moving."}, TOOL_USE]},
        [anthropic.types.TextBlock(type="text", text="Moving."), anthropic.types.ToolUseBlock(**TOOL_USE)],
        GEMINI_CONTENT,
        google.genai.types.GenerateContentResponse(candidates=[{"content": GEMINI_CONTENT}]),
        google.genai.types.FunctionCall(name="move", args=ARGUMENTS),
        {"message": {"role": "assistant", "tool_calls": [{"function": {"name": "move", "arguments": ARGUMENTS}}]}},
        {"output": {"message": {"content": [{"toolUse": {"toolUseId": "1", "name": "move", "input": ARGUMENTS}}]}}},
        {"type": "ai", "content": [TOOL_USE], "tool_calls": [{"name": "move", "args": ARGUMENTS, "id": "1"}]},
    ],
)
def test_a_vendors_tool_call_is_one_call(returned):
    [call] = convert_to_reply(returned, "python/plan", has_tools=True).calls
    assert (call.name, json.loads(call.arguments)) == ("move", ARGUMENTS)


def test_a_vendors_message_without_calls_is_its_text_and_a_truncated_response_is_no_answer():
    message = {"role": "assistant", "content": "I refuse."}
    reply = convert_to_reply(openai.types.chat.ChatCompletionMessage(**message), "python/plan", has_tools=True)
    assert (reply.kind, reply.text, reply.calls) == ("text", "I refuse.", ())
    response = {"choices": [{"message": message, "finish_reason": "length"}]}
    assert convert_to_reply(response, "python/plan", has_tools=True).kind == "truncated"


def test_without_tools_a_dict_is_its_json():
    assert json.loads(convert_to_reply(FUNCTION, "python/plan", has_tools=False).text) == FUNCTION


@pytest.mark.parametrize(
    "returned", [[ToolCall("say", "{}"), "move"], {"tool_calls": [FUNCTION, {"tool": "move"}]}, [{"type": "move"}]]
)
def test_an_unreadable_call_is_never_skipped(returned):
    with pytest.raises(SetupError, match="ToolCall"):
        convert_to_reply(returned, "python/plan", has_tools=True)
