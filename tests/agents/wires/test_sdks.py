"""The vendors' SDKs as oracles for the requests that Rooftop builds, and for the loopback servers' responses."""

import json

import pytest
lazy import anthropic
lazy import ollama
lazy import openai
lazy from anthropic.types import (
    ErrorResponse,
    ImageBlockParam,
    Message,
    OutputConfigParam,
    ToolParam,
    ToolResultBlockParam,
)
lazy from google import genai
lazy from google.genai import types
lazy from openai.types.chat import ChatCompletion, ChatCompletionMessageParam, ChatCompletionToolParam
lazy from openai.types.responses import EasyInputMessageParam, FunctionToolParam, Response, ResponseTextConfigParam
lazy from openai.types.shared_params import ResponseFormatJSONSchema
lazy from pydantic import TypeAdapter

from tests.agents.calls import IMAGE, REQUEST, SCHEMA, TOOL_REQUEST, build_next_request, call_once
from tests.agents.formats import ToolCallReply
from tests.agents.servers import KEY, SERVICES, WAIT_ANSWER, Server

BASE64 = IMAGE.base64.decode()
DATA_URL = f"data:image/jpeg;base64,{BASE64}"
FIRST, ANSWER, SECOND = (message.text for message in REQUEST.messages)
LATER_MESSAGES = [{"role": "assistant", "content": ANSWER}, {"role": "user", "content": SECOND}]
FOLLOW_UP_MESSAGE = {"role": "user", "content": "Again."}
AUTH_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key", "anthropic-version", "openai-project")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def create_gemini_client(server):
    options = {"base_url": server.base_url, "api_version": "v1beta", "timeout": 600_000}
    return genai.Client(api_key=KEY, http_options=options)


def get_comparable_bodies(server, header_names=AUTH_HEADERS):
    """Assert that both requests to `server` have the same path, `header_names` and dialogue. Return their bodies."""
    assert server.rejections == []
    actual, expected = server.requests
    assert actual.path == expected.path
    assert [actual.headers.get(name) for name in header_names] == [expected.headers.get(name) for name in header_names]
    assert (actual.system, actual.turns, actual.schema) == (expected.system, expected.turns, expected.schema)
    return actual.body, expected.body


def build_chat_arguments():
    content = [{"type": "image_url", "image_url": {"url": DATA_URL}}, {"type": "text", "text": FIRST}]
    return {
        "model": "m",
        "messages": [
            {"role": "system", "content": REQUEST.system},
            {"role": "user", "content": content},
            *LATER_MESSAGES,
        ],
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": SCHEMA}},
        "reasoning_effort": "low",
    }


def matches_sdk_type(body, params_type):
    """Return whether `body` validates as `params_type`. The SDKs themselves send dictionaries unchecked."""

    def materialise_iterables(value):
        # Pydantic checks a field that is declared Iterable only as it is iterated.
        if isinstance(value, dict):
            return {key: materialise_iterables(item) for key, item in value.items()}
        return value if isinstance(value, str | int | float | None) else [materialise_iterables(item) for item in value]

    adapter = TypeAdapter(params_type)
    return materialise_iterables(adapter.validate_python(body)) == body


def test_a_responses_request_is_the_one_that_openai_builds():
    content = [{"type": "input_image", "image_url": DATA_URL, "detail": "auto"}, {"type": "input_text", "text": FIRST}]
    with Server("openai") as server, openai.OpenAI(api_key=KEY, base_url=server.base_url, project="p1") as client:
        call_once(server, env={"OPENAI_PROJECT_ID": "p1"}, effort="none", max_tokens=99, temperature=0.5)
        response = client.responses.create(
            model="m",
            store=False,
            instructions=REQUEST.system,
            input=[{"role": "user", "content": content}, *LATER_MESSAGES],
            text={"format": {"type": "json_schema", "name": "answer", "strict": True, "schema": SCHEMA}},
            reasoning={"effort": "none"},
            max_output_tokens=99,
            temperature=0.5,
        )
    actual, expected = get_comparable_bodies(server)
    assert actual == expected
    assert matches_sdk_type(actual["input"], list[EasyInputMessageParam])
    assert matches_sdk_type(actual["text"], ResponseTextConfigParam)
    assert (
        response.output_text
        == Response.model_validate(SERVICES["openai"].format.reply(WAIT_ANSWER)).output_text
        == WAIT_ANSWER
    )


def test_a_chat_request_is_the_one_that_openai_builds():
    with Server("compat") as server, openai.OpenAI(api_key=KEY, base_url=server.base_url) as client:
        call_once(server, effort="low", max_tokens=99, temperature=0.5)
        client.chat.completions.create(**build_chat_arguments(), max_tokens=99, temperature=0.5)
    actual, expected = get_comparable_bodies(server)
    assert actual == expected
    assert matches_sdk_type(actual["messages"], list[ChatCompletionMessageParam])
    assert matches_sdk_type(actual["response_format"], ResponseFormatJSONSchema)
    assert (
        ChatCompletion.model_validate(SERVICES["compat"].format.reply(WAIT_ANSWER)).choices[0].message.content
        == WAIT_ANSWER
    )


def test_an_azure_request_is_the_one_that_openai_builds():
    with Server("azure") as server:
        call_once(server, env={"OPENAI_API_VERSION": "2026-06-01"}, effort="low", max_tokens=99)
        with openai.AzureOpenAI(api_key=KEY, azure_endpoint=server.url, api_version="2026-06-01") as client:
            client.chat.completions.create(**build_chat_arguments(), max_completion_tokens=99)
    actual, expected = get_comparable_bodies(server, ["api-key"])
    assert actual == expected


def test_a_messages_request_is_the_one_that_anthropic_builds():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": BASE64}}
    with Server("anthropic") as server, anthropic.Anthropic(api_key=KEY, base_url=server.base_url) as client:
        call_once(server, effort="low", max_tokens=99)
        client.messages.create(
            model="m",
            max_tokens=99,
            system=REQUEST.system,
            messages=[{"role": "user", "content": [image, {"type": "text", "text": FIRST}]}, *LATER_MESSAGES],
            output_config={"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
        )
    actual, expected = get_comparable_bodies(server)
    assert actual == expected
    assert matches_sdk_type(actual["messages"][0]["content"][0], ImageBlockParam)
    assert matches_sdk_type(actual["output_config"], OutputConfigParam)
    assert Message.model_validate(server.service.format.reply(WAIT_ANSWER)).content[-1].text == WAIT_ANSWER
    for status in (400, 401, 404, 429, 500, 529):
        assert ErrorResponse.model_validate(server.error(status, "No").body).error.message == "No"


def test_a_gemini_request_is_the_one_that_google_builds():
    with Server("google") as server, create_gemini_client(server) as client:
        call_once(server, effort="low", max_tokens=99, temperature=0.5)
        response = client.models.generate_content(
            model="m",
            contents=[
                types.UserContent([types.Part.from_bytes(data=IMAGE.data, mime_type="image/jpeg"), FIRST]),
                types.ModelContent(ANSWER),
                types.UserContent(SECOND),
            ],
            config=types.GenerateContentConfig(
                system_instruction=REQUEST.system,
                response_mime_type="application/json",
                response_json_schema=SCHEMA,
                thinking_config=types.ThinkingConfig(thinking_level="LOW"),
                max_output_tokens=99,
                temperature=0.5,
            ),
        )
    actual, expected = get_comparable_bodies(server, [*AUTH_HEADERS, "x-server-timeout"])
    # The SDK mixes two spellings of names, uses the other base64 alphabet and gives the system prompt a role.
    normalised = json.dumps(expected).replace("mime_type", "mimeType").replace("thinking_level", "thinkingLevel")
    expected = json.loads(normalised.replace(BASE64.replace("+", "-").replace("/", "_"), BASE64))
    expected["systemInstruction"].pop("role", None)
    assert actual == expected
    canned_response = types.GenerateContentResponse.model_validate(server.service.format.reply(WAIT_ANSWER))
    assert response.text == canned_response.text == WAIT_ANSWER


def test_an_ollama_request_is_the_one_that_ollama_builds_and_disables_truncation():
    with Server("ollama") as server:
        call_once(server, effort="none", max_tokens=99, temperature=0.5, context_tokens=4096)
        ollama.Client(server.base_url, headers={"authorization": f"Bearer {KEY}"}).chat(
            "m",
            [
                {"role": "system", "content": REQUEST.system},
                {"role": "user", "content": FIRST, "images": [IMAGE.data]},
                *LATER_MESSAGES,
            ],
            format=SCHEMA,
            think=False,
            options=ollama.Options(num_ctx=4096, num_predict=99, temperature=0.5),
        )
    actual, expected = get_comparable_bodies(server)
    expected.pop("tools", None)
    assert actual == expected | {"truncate": False, "shift": False}
    assert ollama.ChatResponse.model_validate(server.service.format.reply(WAIT_ANSWER)).message.content == WAIT_ANSWER


def run_tool_dialogue(server):
    """Send two requests of a dialogue in which the model calls a tool, and return the second body."""
    server.respond = lambda received: ToolCallReply("wait", text="No.", statement="Holding.")
    call_once(server, build_next_request(TOOL_REQUEST, call_once(server, TOOL_REQUEST).reply, image=None))
    return server.requests[1].body


def test_openai_reads_our_servers_tool_call_and_builds_the_same_next_requests():
    with Server("openai") as server, openai.OpenAI(api_key=KEY, base_url=server.base_url) as client:
        actual = run_tool_dialogue(server)
        output = client.responses.create(**server.requests[0].body).output
        result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": "Done."}
        client.responses.create(**actual | {"input": [actual["input"][0], *output, result, FOLLOW_UP_MESSAGE]})
    assert server.requests[-1].body == actual and matches_sdk_type(actual["tools"], list[FunctionToolParam])
    with Server("compat") as server, openai.OpenAI(api_key=KEY, base_url=server.base_url) as client:
        actual = run_tool_dialogue(server)
        assistant_turn = client.chat.completions.create(**server.requests[0].body).choices[0].message
        result = {"role": "tool", "tool_call_id": assistant_turn.tool_calls[0].id, "content": "Done."}
        client.chat.completions.create(
            **actual | {"messages": [*actual["messages"][:2], assistant_turn, result, FOLLOW_UP_MESSAGE]}
        )
    assert server.requests[-1].body == actual and matches_sdk_type(actual["tools"], list[ChatCompletionToolParam])


def test_anthropic_reads_our_servers_tool_call_and_builds_the_same_next_request():
    with Server("anthropic") as server, anthropic.Anthropic(api_key=KEY, base_url=server.base_url) as client:
        actual = run_tool_dialogue(server)
        assistant_turn = {"role": "assistant", "content": client.messages.create(**server.requests[0].body).content}
        client.messages.create(**actual | {"messages": [actual["messages"][0], assistant_turn, actual["messages"][2]]})
    assert server.requests[-1].body == actual and matches_sdk_type(actual["tools"], list[ToolParam])
    assert matches_sdk_type(actual["messages"][2]["content"][0], ToolResultBlockParam)


def test_google_and_ollama_read_our_servers_tool_call_and_build_the_same_next_turns():
    with Server("google") as server, create_gemini_client(server) as client:
        actual = run_tool_dialogue(server)
        config = types.GenerateContentConfig(tools=actual["tools"], tool_config=actual["toolConfig"])
        first = [types.UserContent([types.Part.from_bytes(data=IMAGE.data, mime_type="image/jpeg"), FIRST])]
        assistant_turn = client.models.generate_content(model="m", contents=first, config=config)
        [call] = assistant_turn.function_calls
        result = types.Part(function_response={"id": call.id, "name": call.name, "response": {"output": "Done."}})
        later = [assistant_turn.candidates[0].content, types.UserContent([result]), types.UserContent("Again.")]
        client.models.generate_content(model="m", contents=first + later, config=config)
    assert server.requests[-1].body["contents"][1:] == actual["contents"][1:]
    assert server.requests[-1].tools == server.requests[1].tools
    with Server("ollama") as server:
        actual, client = (
            run_tool_dialogue(server),
            ollama.Client(server.base_url, headers={"authorization": f"Bearer {KEY}"}),
        )
        assistant_turn = client.chat("m", actual["messages"][:2], tools=actual["tools"]).message
        result = ollama.Message(role="tool", tool_name=assistant_turn.tool_calls[0].function.name, content="Done.")
        client.chat("m", [*actual["messages"][:2], assistant_turn, result, FOLLOW_UP_MESSAGE], tools=actual["tools"])
    assert server.requests[-1].body["messages"] == actual["messages"]
