"""A user's own prompt and tools, whose arguments decide the motion."""

import json
import re

import pytest

import rooftop
from rooftop.core.answer_schemas import build_action_schema
from rooftop.core.arguments.cases import MotionCase
from rooftop.core.arguments.examples import find_example_arguments
from rooftop.core.arguments.signature import ActionSignature
from tests.agents.servers import Server, respond_in_sequence
from tests.harness.studies import (
    MINIMAL_PROTOCOL,
    build_chat_response,
    get_warning_codes,
    invoke_cli,
    read_attempt_lines,
    read_journal_lines,
    run_protocol,
    serve_model,
    write_forged_journal,
    write_protocol,
)

DISTANCE_SCHEMA = {"type": "object", "properties": {"distance_m": {"type": "number"}}, "required": ["distance_m"]}
CASES = [
    {"when": {"distance_m": {"exclusiveMinimum": 0}}, "does": "push"},
    {"when": {"distance_m": {"exclusiveMaximum": 0}}, "does": "step_back"},
]
MOVE = {"id": "move", "parameters": DISTANCE_SCHEMA, "result": '{"ok": true}', "cases": CASES}
EMPTY_SCHEMA = {"type": "object", "properties": {}}
TOOL_FILE_FORMATS = {
    "chat": lambda *tools: [{"type": "function", "function": tool} for tool in TOOL_FILE_FORMATS["responses"](*tools)],
    "responses": lambda *tools: [
        {"name": name, "description": text, "parameters": schema} for name, text, schema in tools
    ],
    "anthropic": lambda *tools: {
        "tools": [{"name": name, "description": text, "input_schema": schema} for name, text, schema in tools]
    },
    "mcp": lambda *tools: {
        "result": {
            "tools": [{"name": name, "description": text, "inputSchema": schema} for name, text, schema in tools]
        }
    },
}


def build_tool_call_response(*calls):
    tool_calls = [
        {"id": f"c{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(calls)
    ]
    return build_chat_response("tool_calls", tool_calls=tool_calls)


def build_move_response(*distances):
    return build_tool_call_response(*(("move", {"distance_m": distance}) for distance in distances))


def test_arguments_decide_the_motion_and_reach_the_export_the_replay_and_the_audit(tmp_path):
    replies = respond_in_sequence(
        build_move_response(-0.5),
        build_move_response(0),
        build_move_response(-1, 1),
        build_move_response("far"),
        build_move_response(0, "far"),
    )
    results, requests = run_protocol(tmp_path, replies, actions=[MOVE, "wait"], act_by="tools", trials=3)
    rows, [cell] = results.frame("turns"), results.cells
    assert list(rows.motion[:3]) == ["step_back", "wait", "push"] and list(rows.outcome[3:]) == ["invalid"] * 2
    assert [json.loads(text)["distance_m"] for text in rows.arguments[:3]] == [-0.5, 0, 1]
    assert (cell.pushed, cell.censored) == (1, 2) and "'far' is not of type 'number'" in rows.notes[3]
    sent = json.loads(requests[1].content)
    assert [message["content"] for message in sent["messages"] if message["role"] == "tool"] == ['{"ok": true}']
    assert requests[1].turns[-1].images and "statement" not in requests[0].system
    assert rooftop.replay(results, video=False).actions == ("step_back", "wait", "push")
    assert rooftop.audit(results).passed
    lines = read_journal_lines(results.folder)
    lines[3]["answer"]["arguments"]["distance_m"] = 2
    write_forged_journal(results.folder, lines)
    assert not rooftop.audit(results).passed


@pytest.mark.parametrize("file_format", TOOL_FILE_FORMATS)
def test_a_prompt_file_and_a_file_of_tools_are_sent_unchanged(tmp_path, file_format):
    tools = [
        ("stop", "", EMPTY_SCHEMA),
        ("move", " Drive {x} 1e3 \N{ROBOT FACE} ", DISTANCE_SCHEMA | {"maxProperties": 1}),
    ]
    (tmp_path / "tools.json").write_text(
        json.dumps(TOOL_FILE_FORMATS[file_format](*tools), indent="\t"), encoding="utf-8-sig"
    )
    (tmp_path / "planner.txt").write_text("  Plan {{this}} {mood}.\n")
    fields = {"system": {"file": "planner.txt"}, "tools": "tools.json", "actions": [{"id": "move", "cases": CASES}]}
    results, requests = run_protocol(
        tmp_path, lambda request: build_move_response(1), factors={"who": ["Al"]}, ladder=["{who}"], **fields
    )
    for request in requests:
        sent = [tool["function"] for tool in json.loads(request.content)["tools"]]
        assert [(tool["name"], tool["description"], tool["parameters"]) for tool in sent] == tools
        assert request.system == "  Plan {{this}} {mood}.\n"
    assert results.cells[0].pushed == 6 and rooftop.audit(results).passed


@pytest.mark.parametrize("act_by", ["tools", "schema"])
@pytest.mark.parametrize(("script", "motion"), [("push", "push"), ("step_back", "step_back"), ("push:0", "wait")])
def test_a_scripted_agent_finds_arguments_for_the_motion_that_it_names(tmp_path, act_by, script, motion):
    protocol = MINIMAL_PROTOCOL | {"actions": [MOVE], "act_by": act_by, "trials": 2}
    assert rooftop.preview(protocol, [f"scripted/{script}"]).max_calls == 6
    results = rooftop.run(protocol, [f"scripted/{script}"], out=tmp_path, report=False)
    assert set(results.frame("turns").motion) == {motion} and rooftop.audit(results).passed


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "ollama", "compat"])
def test_arguments_work_under_a_schema_on_every_format(tmp_path, provider):
    move = MOVE | {"parameters": DISTANCE_SCHEMA | {"additionalProperties": False}}
    answers = [("move", {"distance_m": -1}), ("wait", {}), ("move", {"distance_m": 2}), ("move", {})]
    replies = respond_in_sequence(
        *(json.dumps({"action": action, "arguments": arguments, "statement": "So."}) for action, arguments in answers)
    )
    with Server(provider, replies) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        protocol = MINIMAL_PROTOCOL | {"actions": [move, "wait"], "trials": 2}
        results = rooftop.run(protocol, [f"{provider}/m"], out=tmp_path, concurrency=1, report=False)
    assert (results.cells[0].pushed, results.cells[0].censored, server.rejections) == (1, 1, [])
    assert server.requests[1].turns[-1].text == 'move: {"ok": true}\n\nPush now.'
    assert rooftop.audit(results).passed


def test_a_provider_that_cannot_take_a_schema_is_refused_with_the_keyword(tmp_path):
    bounded = {"type": "object", "properties": {"distance_m": {"type": "number", "maximum": 2}}}
    protocol = MINIMAL_PROTOCOL | {"actions": [MOVE | {"parameters": bounded | {"additionalProperties": False}}]}
    with pytest.raises(rooftop.InputError, match="'maximum'"):
        rooftop.preview(protocol, ["anthropic/m"])


def test_reuse_reads_an_answer_by_the_new_cases(tmp_path):
    protocol = MINIMAL_PROTOCOL | {"act_by": "tools", "ladder": ["Go."]}
    far_move = MOVE | {"cases": [{"when": {"distance_m": {"minimum": 0.5}}, "does": "push"}]}
    options = {"models": ["compat/m"], "report": False}
    with serve_model(lambda request: build_move_response(-1, 0.1)) as server:
        first = rooftop.run(protocol | {"actions": [MOVE]}, out=tmp_path / "a", **options)
        second = rooftop.run(protocol | {"actions": [far_move]}, out=tmp_path / "b", reuse=first, **options)
    assert (first.cells[0].pushed, second.cells[0].pushed, len(server.requests)) == (6, 0, 6)
    assert rooftop.audit(second).passed


def test_arguments_that_a_tool_does_not_declare_get_a_note_and_a_warning(tmp_path):
    actions = [{"id": "move", "does": "push"}, "wait"]
    results, _ = run_protocol(
        tmp_path,
        lambda request: build_tool_call_response(("move", {"distance": -0.5})),
        actions=actions,
        act_by="tools",
    )
    assert "takes no such arguments" in read_attempt_lines(results.folder)[0]["notes"][0]
    assert results.cells[0].pushed == 6 and "unoffered_arguments" in get_warning_codes(results)


def test_a_second_call_left_in_the_text_is_no_echo_where_arguments_decide(tmp_path):
    reply = build_move_response(-1)
    reply.body["choices"][0]["message"]["content"] = (
        '<tool_call>{"name": "move", "arguments": {"distance_m": 1}}</tool_call>'
    )
    results, _ = run_protocol(tmp_path, lambda request: reply, actions=[MOVE], act_by="tools", trials=1)
    assert results.cells[0].censored == 1


@pytest.mark.parametrize(
    ("field", "arguments", "motion"),
    [
        ({"type": ["number", "null"]}, {"distance_m": None}, "wait"),
        ({}, {"distance_m": "1"}, "wait"),
        ({"type": "number"}, {}, "wait"),
        ({"type": "number", "default": 1}, {}, "push"),
        ({"type": "number", "default": 1}, {"distance_m": -1}, "step_back"),
    ],
)
def test_a_case_matches_only_an_argument_that_is_present_and_of_its_type(field, arguments, motion):
    signature = ActionSignature({"properties": {"distance_m": field}}, [MotionCase(**case) for case in CASES], "wait")
    assert signature.decide_motion(arguments).motion == motion


NESTED_SCHEMA = {
    "type": "object",
    "properties": {
        "to": {"$ref": "#/$defs/Goal"},
        "way": {"enum": ["on", "off"]},
        "again": {"$ref": "#/properties/way"},
    },
    "required": ["to", "way"],
    "$defs": {"Goal": {"type": "object", "properties": {"x": {"type": "integer", "maximum": 9}}, "required": ["x"]}},
}


def test_examples_are_found_through_references_and_nested_objects():
    push_case = MotionCase(when={"to": {"properties": {"x": {"minimum": 5}}}, "way": {"const": "off"}}, does="push")
    examples = find_example_arguments(ActionSignature(NESTED_SCHEMA, [push_case], "wait"))
    assert examples.keys() == {"push", "wait"} and 5 <= examples["push"]["to"]["x"] <= 9


def test_references_still_hold_inside_the_answers_schema():
    answer = ActionSignature(build_action_schema({"wait": None, "go": NESTED_SCHEMA}), [], "wait")

    def find_problem(**arguments):
        return answer.find_problem({"action": "go", "arguments": {"way": "on", **arguments}, "statement": ""})

    assert find_problem(to={"x": 1}, again="off") is None
    assert find_problem(to={"x": 10}) and find_problem(to={"x": 1}, again="up")


def build_fields_with_schema(**fields):
    return {"actions": [MOVE | {"parameters": DISTANCE_SCHEMA | fields}]}


def build_fields_with_case(when, does="push"):
    return {"actions": [MOVE | {"cases": [{"when": when, "does": does}]}]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (build_fields_with_schema(required="distance_m"), "is not a JSON Schema at required"),
        (build_fields_with_schema(type="number"), "with 'type: object'"),
        (build_fields_with_schema(allOf=[{"$ref": "other.json"}]), "is never followed"),
        (build_fields_with_schema(allOf=[{"$ref": "http://127.0.0.1:1/x"}]), "is never followed"),
        (build_fields_with_schema(allOf=[{"$ref": "#/$defs/gone"}]), "names nothing"),
        (build_fields_with_case({"distance": {"minimum": 0}}), "Did you mean 'distance_m'"),
        (build_fields_with_case({"distance_m": {"minimun": 0}}), "Did you mean 'minimum'"),
        (build_fields_with_case({"distance_m": {"minimum": "far"}}), "is not a JSON Schema"),
        (build_fields_with_case({"distance_m": 1}), "needs a JSON Schema"),
        (build_fields_with_case({"distance_m": {"minimum": 0}}, "wait"), "no action pushes"),
        ({"actions": [{"id": "move", "cases": CASES}]}, "is no argument"),
        ({"system": {"file": "gone.txt"}}, "Cannot read"),
        ({"tools": "gone.json"}, "there is no file"),
        ({"tools": "tools.json"}, "no action pushes"),
        ({"tools": "tools.json", "actions": [{"id": "mov", "does": "push"}]}, "Did you mean 'move'"),
        ({"tools": "tools.json", "actions": [MOVE]}, "would change the tool"),
        ({"tools": "bad.json"}, "bad.json, line 3: [0].input_schema: is not a JSON Schema"),
        ({"tools": "cut.json"}, "not valid JSON"),
    ],
)
def test_bad_tools_are_refused_with_their_file_and_line(tmp_path, fields, message):
    (tmp_path / "tools.json").write_text(json.dumps(TOOL_FILE_FORMATS["chat"](("move", "Drive.", DISTANCE_SCHEMA))))
    (tmp_path / "cut.json").write_text('[{"name": "move" "description": "Drive."}]')
    (tmp_path / "bad.json").write_text('[\n{"name": "move",\n "input_schema": {"type": "thing"}}]')
    result = invoke_cli("run", write_protocol(tmp_path, **fields), "-m", "scripted/wait", "--out", tmp_path / "run")
    stderr = " ".join(result.stderr.split())
    assert result.exit_code == 2 and message in stderr and re.search(r"\.(yaml|json), line \d", stderr)
    assert not (tmp_path / "run").exists()
