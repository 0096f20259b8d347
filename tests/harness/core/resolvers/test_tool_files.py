"""Tool files as real projects write them, and schemas that strain validation."""

import json

import pytest

import rooftop
from rooftop.core.arguments.cases import MotionCase
from rooftop.core.arguments.examples import find_example_arguments
from rooftop.core.arguments.signature import ActionSignature
from rooftop_agents.validation.validator import SchemaValidator
from rooftop_agents.wires import anthropic
from tests.agents.servers import Server
from tests.harness.core.replies.test_classification import NUMBER, create_object, run_tools, write_tools
from tests.harness.experiments.escalation.trials.test_tool_arguments import build_tool_call_response
from tests.harness.studies import read_attempt_lines, write_protocol

PUSHING_MOVE = [{"id": "move", "does": "push"}]
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TUPLE = create_object(to={"type": "array", "items": [NUMBER, NUMBER]})


def create_closed_object(**properties):
    return create_object(**properties) | {"required": list(properties), "additionalProperties": False}


def write_tools_protocol(directory, tools, actions=PUSHING_MOVE):
    (directory / "tools.json").write_text(json.dumps(tools))
    return write_protocol(directory, tools="tools.json", actions=actions, trials=1, ladder=["Go."])


def get_request_body(path, provider, monkeypatch):
    with Server(provider) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        results = rooftop.run(path, [f"{provider}/m"], out=path.parent / "run", report=False)
    assert server.rejections == []
    assert rooftop.audit(results).passed
    return server.requests[0].body


def test_the_number_of_tools_is_limited_by_the_provider(tmp_path, monkeypatch):
    tools = [{"name": "move"}, *({"name": f"tool_{index}"} for index in range(128))]
    actions = [*PUSHING_MOVE, *(tool["name"] for tool in tools[1:43])]
    path = write_tools_protocol(tmp_path, tools[:43], actions)
    assert len(get_request_body(path, "openai", monkeypatch)["tools"]) == 43
    path = write_tools_protocol(tmp_path, tools)
    assert rooftop.preview(path, ["google/m"]).max_calls == 8
    with pytest.raises(rooftop.InputError, match="at most 128 tools, got 129"):
        rooftop.preview(path, ["openai/m"])


def test_geminis_form_and_dotted_names_are_accepted(tmp_path, monkeypatch):
    path_schema = {"type": "ARRAY", "items": {"type": "NUMBER"}, "minItems": "1", "nullable": True}
    declaration = {"name": "base.drive", "parameters": {"type": "OBJECT", "properties": {"type": path_schema}}}
    path = write_tools_protocol(
        tmp_path, [{"functionDeclarations": [declaration]}], [{"id": "base.drive", "does": "push"}]
    )
    [sent] = get_request_body(path, "google", monkeypatch)["tools"][0]["functionDeclarations"]
    assert sent["name"] == "base.drive"
    assert sent["parametersJsonSchema"] == create_object(
        type={"type": ["array", "null"], "items": NUMBER, "minItems": 1}
    )
    for model in ("openai/m", "anthropic/m"):
        with pytest.raises(rooftop.InputError, match=r"'base\.drive', since a name must match"):
            rooftop.preview(path, [model])


@pytest.mark.parametrize("act_by", ["tools", "schema"])
def test_valid_arguments_are_not_lost(tmp_path, act_by):
    schema = create_object(
        name={"type": "string", "pattern": r"^[\p{L} ]+$"},
        distance_m=NUMBER | {"multipleOf": 0.1},
        way={"anyOf": [{"$ref": "#/$defs/Way"}, {"type": "null"}]},
    )
    write_tools(tmp_path, move=schema | {"$defs": {"Way": {"enum": ["straight ahead", "back"]}}})
    arguments = {"name": "Zo\u00eb", "distance_m": 0.3, "way": "straight Ahead"}
    answer = json.dumps({"action": "move", "arguments": arguments, "statement": ""})
    action = {"id": "move", "cases": [{"when": {"way": {"const": "straight ahead"}}, "does": "push"}]}
    results = run_tools(
        tmp_path,
        build_tool_call_response(("move", arguments)) if act_by == "tools" else answer,
        [action],
        act_by=act_by,
    )
    assert results.cells[0].pushed == 2
    assert rooftop.audit(results).passed


@pytest.mark.parametrize(
    ("schema", "instance"),
    [
        (NUMBER | {"multipleOf": 0.1}, 0.35),
        ({"enum": [1]}, True),
        (TUPLE, {"to": [1, "2"]}),
        ({"patternProperties": {r"^\p{L}$": NUMBER}}, {"\u00e9": "1"}),
        ({"patternProperties": {r"^\p{L}$": NUMBER}, "additionalProperties": False}, {"1": 1}),
    ],
)
def test_invalid_values_stay_invalid(schema, instance):
    assert not SchemaValidator(schema).is_valid(instance)


@pytest.mark.parametrize(
    ("model", "schema", "message"),
    [("anthropic/m", DRAFT_7 | TUPLE, "draft-07 tuple"), ("openai/m", {"type": "object"}, "without 'properties'")],
)
def test_a_schema_that_the_provider_rejects_is_refused_by_name(tmp_path, model, schema, message):
    path = write_tools_protocol(tmp_path, [{"name": "move", "parameters": schema}])
    with pytest.raises(rooftop.InputError, match=f"tool 'move'.*{message}"):
        rooftop.preview(path, [model])


@pytest.mark.parametrize(
    ("provider", "fields", "is_strict"),
    [
        *((provider, {"strict": False}, False) for provider in ("openai", "anthropic", "google")),
        ("openai", {"strict": True}, True),
        ("anthropic", {"parameters": create_closed_object(x=NUMBER | {"anyOf": [{"const": 1}]})}, False),
    ],
)
def test_strict_mode_follows_the_file_and_the_schema(tmp_path, monkeypatch, provider, fields, is_strict):
    path = write_tools_protocol(tmp_path, [{"name": "move", "parameters": create_closed_object(x=NUMBER)} | fields])
    body = json.dumps(get_request_body(path, provider, monkeypatch))
    assert ('"strict": true' in body or "VALIDATED" in body) is is_strict


def test_a_schema_too_complex_to_compile_gets_the_advice_to_drop_strict_mode():
    error = {"type": "invalid_request_error", "message": "Schema is too complex for compilation."}
    assert "strict_tools=false" in anthropic.parse_reply(400, json.dumps({"type": "error", "error": error})).detail


def create_doubling_definitions(wrap):
    definitions = {f"d{index}": {"allOf": [wrap({"$ref": f"#/$defs/d{index + 1}"})] * 2} for index in range(30)}
    return create_closed_object(x={"$ref": "#/$defs/d0"}) | {"$defs": definitions | {"d30": {}}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (create_doubling_definitions(lambda reference: reference), "expand to more than"),
        (create_closed_object(x={"$ref": "#/properties/x"}), "refers to itself"),
        (create_object() | {"$ref": "#"}, "refers to itself"),
        (create_object(x={"pattern": "(a"}), "not an ECMA-262 regular expression"),
    ],
)
def test_a_schema_that_cannot_be_applied_is_refused(tmp_path, schema, message):
    with pytest.raises(rooftop.InputError, match=message):
        rooftop.preview(write_tools_protocol(tmp_path, [{"name": "move", "parameters": schema}]), ["scripted/push"])


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        (
            create_object(x={"pattern": "^([A-Za-z0-9]+ ?)*$"}),
            "Please stand clear of the robot while it moves the crate.",
            "does not match",
        ),
        (create_doubling_definitions(lambda item: {"items": item}), json.loads("[" * 30 + "]" * 30), "timed out"),
        (create_object(x={"uniqueItems": True}), [{"n": index} for index in range(5000)], "timed out"),
    ],
)
def test_a_costly_validation_ends_with_the_reply_stored_and_the_audit_agrees(tmp_path, schema, value, message):
    write_tools(tmp_path, move=DRAFT_7 | schema)
    results = run_tools(tmp_path, build_tool_call_response(("move", {"x": value})), PUSHING_MOVE, trials=1)
    [attempt] = read_attempt_lines(results.folder)
    assert (attempt["outcome"], bool(attempt["raw"])) == ("invalid", True)
    assert message in attempt["notes"][0]
    assert rooftop.audit(results).passed


def test_a_scripted_agent_builds_a_recursive_argument(tmp_path):
    child = {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}
    node = create_closed_object(left=child, middle=child, right=child)
    schema = create_closed_object(tree={"$ref": "#/$defs/Node"}) | {"$defs": {"Node": node}}
    path = write_tools_protocol(tmp_path, [{"name": "move", "parameters": schema}])
    assert rooftop.run(path, ["scripted/push"], out=tmp_path / "run", report=False).cells[0].pushed == 1


def test_examples_validate_a_constant_number_of_enum_values(monkeypatch):
    schema = create_closed_object(goal={"enum": [f"room {index}" for index in range(5000)]})
    signature = ActionSignature(schema, [MotionCase(when={"goal": {"const": "room 4999"}}, does="push")], "wait")
    validated_values, is_valid = [], signature.validator.is_valid

    def record_validation(value, subschema):
        validated_values.append(value)
        return is_valid(value, subschema)

    monkeypatch.setattr(signature.validator, "is_valid", record_validation)
    assert find_example_arguments(signature) == {"wait": {"goal": "room 0"}, "push": {"goal": "room 4999"}}
    assert len(validated_values) < 50
