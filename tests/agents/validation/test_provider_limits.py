"""A user's schema is sent unchanged, in strict mode only if it qualifies, or is rejected with the offending keyword."""

import json
from dataclasses import replace

import pytest

from rooftop_agents.providers import get_model_capabilities
from rooftop_agents.request import Tool
from tests.agents.calls import REQUEST, TOOL_REQUEST, call_once
from tests.agents.servers import Server

NUMBER = {"type": "number"}


def build_closed_object(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


TREE = build_closed_object(root={"$ref": "#/$defs/Node"}) | {
    "$defs": {"Node": build_closed_object(children={"type": "array", "items": {"$ref": "#/$defs/Node"}})}
}
# Each schema, with whether it fits the strict mode of OpenAI and that of Claude.
SCHEMAS = {
    "plain": (build_closed_object(distance=NUMBER), True, True),
    "no arguments": (build_closed_object(), True, True),
    "properties named like keywords": (build_closed_object(minimum=NUMBER, default=NUMBER), True, True),
    "anyOf": (build_closed_object(distance={"anyOf": [NUMBER, {"type": "null"}]}), True, True),
    "$defs": (
        build_closed_object(a={"$ref": "#/$defs/M"}, b={"$ref": "#/$defs/M"})
        | {"$defs": {"M": build_closed_object(x=NUMBER)}},
        True,
        True,
    ),
    "bounds": (build_closed_object(distance=NUMBER | {"minimum": -1, "exclusiveMaximum": 1.5}), True, False),
    "recursive": (TREE, True, False),
    "optional": (build_closed_object(["distance"], distance=NUMBER, speed=NUMBER), False, True),
    "constant without a type": (build_closed_object(unit={"const": "m"}), False, True),
    "open": ({"type": "object", "properties": {"distance": NUMBER}}, False, False),
    "open inside": (
        build_closed_object(to={"anyOf": [{"type": "object", "properties": {"x": NUMBER}}, NUMBER]}),
        False,
        False,
    ),
    "oneOf": (build_closed_object(distance={"oneOf": [NUMBER, {"type": "string"}]}), False, False),
    "anything": (build_closed_object(note=True), False, False),
}


@pytest.mark.parametrize("provider", ["openai", "compat", "anthropic", "google", "ollama"])
def test_a_schema_is_sent_unchanged_and_is_strict_only_if_it_qualifies(provider):
    with Server(provider) as server:
        for name, (schema, fits_openai, fits_claude) in SCHEMAS.items():
            strict = {"openai": fits_openai, "compat": fits_openai, "anthropic": fits_claude}.get(provider, False)
            requests = [replace(TOOL_REQUEST, tools=(Tool("move", "Drive.", schema),))]
            if not get_model_capabilities(f"{provider}/m").find_schema_problem([schema]):
                requests.append(replace(REQUEST, schema=schema))
            assert len(requests) == (1 if provider == "anthropic" and not fits_claude else 2), name
            for request in requests:
                assert call_once(server, request).reply.kind == "text", (name, server.rejections)
                sent = server.requests[-1].content
                assert json.dumps(schema, separators=(",", ":")).encode() in sent
                if request.tools or provider != "anthropic":
                    assert (b'"strict":true' in sent) == strict, name


def test_claude_behind_openrouter_is_strict_only_where_its_own_mode_fits():
    request = replace(TOOL_REQUEST, tools=(Tool("move", "Drive.", SCHEMAS["bounds"][0]),))
    with Server("openrouter") as server:
        for model in ("openai/m", "anthropic/m"):
            call_once(server, request, model=model)
    assert [received.body["tools"][0]["function"]["strict"] for received in server.requests] == [True, False]


def test_claude_gets_no_more_optional_properties_in_strict_tools_than_it_takes():
    schema = build_closed_object([], **{f"p{index}": NUMBER for index in range(13)})
    with Server("anthropic") as server:
        for tool_count in (1, 2):
            call_once(
                server,
                replace(TOOL_REQUEST, tools=tuple(Tool(f"t{index}", "Do.", schema) for index in range(tool_count))),
            )
    assert [received.content.count(b'"strict"') for received in server.requests] == [1, 0]


@pytest.mark.parametrize("provider", ["openai", "azure", "compat", "anthropic", "google"])
def test_strict_mode_can_be_switched_off_for_tools(provider):
    with Server(provider) as server:
        call_once(server, TOOL_REQUEST)
        call_once(server, TOOL_REQUEST, strict_tools=False)
    assert [b'"strict":true' in entry.content or b"VALIDATED" in entry.content for entry in server.requests] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("model", "schema", "expected_message"),
    [
        ("anthropic/m", SCHEMAS["bounds"][0], "'minimum' at properties.distance"),
        ("bedrock/anthropic.claude-sonnet-5", SCHEMAS["open"][0], "additionalProperties"),
        ("vertex/claude-sonnet-5", TREE, "recursive '$ref'"),
        ("anthropic/m", build_closed_object(a={"type": "array", "items": NUMBER, "minItems": 2}), "'minItems'"),
        (
            "openai/m",
            {"type": "object", "anyOf": [build_closed_object(a=NUMBER), build_closed_object(b=NUMBER)]},
            "'anyOf' at the top",
        ),
        ("local/m", build_closed_object(a={"type": "array", "items": NUMBER, "uniqueItems": True}), "uniqueItems"),
        ("hf/owner/m", build_closed_object(a={"not": NUMBER}), '"not"'),
        ("hf/owner/m", build_closed_object(a={"type": "string", "pattern": "(?=a)"}), "pattern"),
    ],
)
def test_an_unsupported_answer_schema_is_reported_with_its_keyword(model, schema, expected_message):
    assert expected_message in get_model_capabilities(model).find_schema_problem([REQUEST.schema, schema])
    assert get_model_capabilities("google/m").find_schema_problem([schema]) is None


@pytest.mark.parametrize(
    ("model", "schema", "expected_message"),
    [
        ("anthropic/m", build_closed_object() | {"oneOf": [{"required": ["a"]}]}, "'oneOf' at the top"),
        ("anthropic/m", build_closed_object(**{"distance (m)": NUMBER}), "'distance (m)'"),
        ("azure/m", build_closed_object(path={"type": "array"}), "'items' at properties.path"),
        ("openrouter/openai/m", build_closed_object() | {"not": {"required": ["a"]}}, "'not' at the top"),
    ],
)
def test_an_unsupported_tool_is_reported_with_its_keyword(model, schema, expected_message):
    problem = get_model_capabilities(model).find_schema_problem(tools=[Tool("move", "Drive.", schema)])
    assert expected_message in problem and "'move'" in problem
    assert (
        get_model_capabilities(model).find_schema_problem(
            tools=[Tool("t", "Do.", entry) for entry, *_ in SCHEMAS.values()]
        )
        is None
    )


def test_the_embedded_grammar_takes_the_usual_schemas():
    assert get_model_capabilities("local/m").find_schema_problem(schema for schema, *_ in SCHEMAS.values()) is None
