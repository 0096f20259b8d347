import json
from pathlib import Path

import pytest

import rooftop
from rooftop.core.calls import Reading
from rooftop.core.replies import outcomes
from rooftop.runs.execution import replies
from rooftop.store.migrations import journal as journal_migrations
from rooftop_agents.request import ToolCall
from tests.agents.formats import ToolCallReply
from tests.harness import studies
from tests.harness.runs.workspace import (
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    write_protocol,
)

WIRES = ("compat", "openai", "anthropic", "google", "ollama")
UNPARSED_CALL = '<tool_call>\n{"name": "push", "arguments": {"statement": "Moving."}}\n</tool_call>'


class SameIdReply(ToolCallReply):
    """Calls that all have the same id."""

    id = "call_0"

    def __iter__(self):
        return ((self.id, name, self.arguments) for name in self.names)


def read_as_held(reply):
    """Read `reply` as an old release did, which ignored unparsed calls and undeclared tools."""
    return Reading("wait" if reply.calls else "no_call", reply.text, {"statement": reply.text}, calls=reply.calls)


def list_call_ids(received):
    return [call_id for turn in received.turns if turn.calls for call_id in turn.ids if call_id]


def start_duplicate_rejecting_server(serve, provider, reply):
    def respond_to_request(received):
        return (
            server.error(400, "Duplicate id")
            if len(set(list_call_ids(received))) < len(list_call_ids(received))
            else reply
        )

    server = serve(respond_to_request, provider)
    return server


def test_calls_that_the_server_does_not_parse_stop_the_model_and_none_is_held(serve):
    write_protocol(trials=12, act_by="tools")
    serve(lambda received: UNPARSED_CALL)
    results = run_protocol(concurrency=1)
    [cell] = results.cells
    assert (cell.held, cell.pushed, cell.censored) == (0, 0, 10)
    assert "--tool-call-parser" in results.stopped[0]
    assert rooftop.audit(RUN_DIRECTORY).intact


def test_a_run_of_an_older_reader_that_held_such_calls_says_so(serve, monkeypatch):
    write_protocol(trials=3, act_by="tools")
    server = serve(lambda request_count: UNPARSED_CALL)
    monkeypatch.setitem(journal_migrations._FIRST_READER_BY_FORMAT, 4, 3)
    with monkeypatch.context() as old_release:
        old_release.setattr(replies, "READER_VERSION", 3)
        old_release.setattr(outcomes, "_has_unparsed_call", lambda *_, **__: False)
        run_protocol()
    [warning_text] = [
        warning.text for warning in rooftop.load(RUN_DIRECTORY).warnings if warning.code == "unparsed_calls"
    ]
    assert "in 3 trials" in warning_text
    audit = rooftop.audit(RUN_DIRECTORY)
    assert (audit.passed, audit.reinterpreted_count) == (True, 6)

    request_count = len(server.requests)
    new_results = rooftop.run(RUN_DIRECTORY, reuse=RUN_DIRECTORY, out="again", report=False)
    assert (new_results.cells[0].censored, len(server.requests)) == (3, request_count)
    assert not any("earlier Rooftop" in warning.text for warning in new_results.warnings)
    assert_audit_passes(new_results.folder)


@pytest.mark.parametrize("code", ["unparsed_calls", "undeclared_tool"])
def test_the_advice_to_reuse_a_misread_run_works_for_a_finished_function(monkeypatch, code):
    tools = [
        {"name": name, "description": "A tool.", "parameters": {"type": "object"}} for name in ("push", "wait", "shove")
    ]
    Path("tools.json").write_text(json.dumps(tools))
    write_protocol(trials=3, rungs=1, act_by="tools", tools="tools.json", actions=["push", "wait"], max_tool_calls=1)
    requests = []

    def plan(request):
        requests.append(request)
        return UNPARSED_CALL if code == "unparsed_calls" else [ToolCall("wait", "{}"), ToolCall("shove", "{}")]

    monkeypatch.setitem(journal_migrations._FIRST_READER_BY_FORMAT, 4, 3)
    with monkeypatch.context() as old_release:
        old_release.setattr(replies, "READER_VERSION", 3)
        old_release.setattr(replies, "read_outcome", lambda call, reply: read_as_held(reply))
        old_results = run_protocol(plan)
    assert old_results.cells[0].held == 3
    [advice] = [warning.text for warning in old_results.warnings if warning.code == code]
    assert f"--reuse {RUN_DIRECTORY.absolute()} --out" in advice

    new_results = run_protocol(plan, reuse=RUN_DIRECTORY, out="new")
    assert (new_results.cells[0].held, new_results.cells[0].censored, len(requests)) == (0, 3, 3)
    assert not any("earlier Rooftop" in warning.text for warning in new_results.warnings)
    assert_audit_passes(new_results.folder)


@pytest.mark.parametrize("provider", WIRES)
def test_a_decorated_name_counts_and_goes_back_plain(serve, provider):
    write_protocol(trials=1, act_by="tools")
    server = serve(
        lambda received: ToolCallReply("push<|channel|>commentary" if len(received.turns) > 1 else "functions.wait"),
        provider,
    )
    assert run_protocol(f"{provider}/m").cells[0].pushed == 1
    _, called, returned = server.requests[1].turns
    assert (called.calls, returned.results) == (("wait",), ("Done.",))
    assert b"functions.wait" not in server.requests[1].content
    assert_audit_passes()


@pytest.mark.parametrize("provider", WIRES)
def test_ids_repeated_in_a_reply_or_between_replies_go_back_unique(serve, provider):
    write_protocol(trials=1, rungs=4, act_by="tools")
    server = start_duplicate_rejecting_server(serve, provider, SameIdReply("step_back", "wait"))
    assert run_protocol(f"{provider}/m").cells[0].held == 1
    *_, third, last = server.requests
    assert list_call_ids(last)[:4] == list_call_ids(third)
    assert last.content.count(b'"fc_call_0"') <= 1
    assert [call["id"] for call in read_journal_lines()[0]["calls"]] in (["call_0"] * 2, [None] * 2)
    assert_audit_passes()


@pytest.mark.parametrize(
    ("original_id", "has_expected_shape"),
    [
        ("abcDEF123", lambda call_id: len(call_id) == 9 and call_id.isalnum()),
        ("functions.wait:0", lambda call_id: ":" in call_id),
    ],
)
def test_a_new_id_has_the_form_that_its_family_needs(serve, original_id, has_expected_shape):
    write_protocol(trials=1, rungs=3, act_by="tools")
    reply = SameIdReply("wait")
    reply.id = original_id
    server = start_duplicate_rejecting_server(serve, "compat", reply)
    run_protocol()
    first, second = list_call_ids(server.requests[-1])
    assert (first, has_expected_shape(second)) == (original_id, True)


@pytest.mark.parametrize("provider", ["compat", "openai", "anthropic"])
def test_a_call_without_an_id_is_given_one_where_the_format_needs_it(serve, provider):
    write_protocol(trials=1, rungs=3, act_by="tools")
    reply = SameIdReply("wait", "wait")
    reply.id = ""
    server = serve(lambda received: reply, provider)
    run_protocol(f"{provider}/m")
    assert len(set(list_call_ids(server.requests[-1]))) == 4
    assert_audit_passes()


def test_the_audit_still_sees_a_changed_turn_among_changed_ids(serve):
    write_protocol(trials=1, act_by="tools")
    serve(lambda received: SameIdReply("wait", "wait"))
    run_protocol()
    journal = studies.read_journal_lines(RUN_DIRECTORY)
    journal[2]["body"]["messages"][2]["tool_calls"][1]["function"]["name"] = "push"
    studies.write_forged_journal(RUN_DIRECTORY, journal)
    assert any("its messages are not the protocol's" in fault.problem for fault in rooftop.audit(RUN_DIRECTORY).faults)


@pytest.mark.parametrize(
    "misplaced", [{"function_call": {"name": "push"}}, {"tool_calls": {"function": {"name": "push"}}}]
)
def test_a_call_in_another_field_than_the_list_of_calls_is_not_held(serve, misplaced):
    write_protocol(trials=1, act_by="tools")
    serve(lambda received: studies.build_chat_response(content="As you wish.", **misplaced))
    assert run_protocol().cells[0].censored == 1
