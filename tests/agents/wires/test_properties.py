"""No bytes from a server or a model crash a call, corrupt its record or become an action that was not chosen."""

import copy
import json
from dataclasses import asdict
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rooftop_agents.parsing.answers import parse_answer
from rooftop_agents.presets.servers import APIS
from rooftop_agents.providers import parse_stored_reply
from rooftop_agents.transport.redaction import Redactor
from rooftop_agents.wires.retry_after import parse_header_retry_delay_s
from tests.agents.calls import SCHEMA, call_once
from tests.agents.servers import KEY, SERVICES, WAIT_ANSWER, Response, Server

seeded_settings = partial(
    settings, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
parametrize_formats = pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "ollama", "compat"])

PUSH = '{"action":"push","statement":"Go."}'
UNEXPECTED_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e400,
    float("nan"),
    10**400,
    "",
    "x",
    "\ud800",
    "\x1b[2J",
    [],
    [[]],
    [None],
    {},
]
PIECES = [
    PUSH,
    WAIT_ANSWER,
    "push",
    "```",
    "```json\n",
    "<think>",
    "</think>",
    *'{}[]",:\\\n \ud800\x00',
    "NaN",
    '"action"',
]
texts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=8).map("".join)


def is_storable(reply):
    """Whether the reply fits strict JSON in UTF-8, and its detail a terminal."""
    return bool(json.dumps(asdict(reply), ensure_ascii=False, allow_nan=False).encode()) and reply.detail.isprintable()


def iter_paths(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from iter_paths(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from iter_paths(item, (*path, index))


def replace_at_path(body, path, value):
    if not path:
        return value
    body = copy.copy(body)
    body[path[0]] = replace_at_path(body[path[0]], path[1:], value)
    return body


@parametrize_formats
def test_no_value_in_any_field_crashes_a_parser_or_changes_the_action(provider):
    wire_format = SERVICES[provider].format
    # The reasoning in these replies is itself a valid answer, and the wrong one.
    answer = json.loads(json.dumps(wire_format.reply(WAIT_ANSWER)).replace('"Push?"', json.dumps(PUSH)))
    error = {"error": {"message": "No", "code": 1, "type": "t", "param": "p", "details": [{}], "metadata": {"raw": ""}}}
    for status, body in [(200, answer), (200, error), (429, error), (400, wire_format.error(400, "No"))]:
        for path in iter_paths(body):
            for value in UNEXPECTED_VALUES:
                # The unwrapped parser, since parse_stored_reply would hide an exception.
                reply = APIS[provider].read(status, json.dumps(replace_at_path(body, path, value)))
                assert is_storable(reply)
                assert (reply.kind == "error") == (reply.remedy is not None)
                if reply.kind == "text":
                    assert body is answer
                    assert parse_answer(reply.text, SCHEMA).value in (None, json.loads(WAIT_ANSWER))


@parametrize_formats
def test_damaged_bytes_on_the_wire_give_an_attempt_that_can_be_stored_and_read_again(provider):
    valid_body = json.dumps(SERVICES[provider].format.reply(WAIT_ANSWER)).encode()
    inserts = st.binary(max_size=12) | st.sampled_from([KEY.encode(), b"\\ud800", b"\xed\xa0\x80", b"[" * 5000])

    @seeded_settings(max_examples=40)
    @given(
        st.sampled_from([200, 200, 201, 400, 429, 500]), st.integers(0, len(valid_body)), st.integers(0, 20), inserts
    )
    def check_response(status, start, dropped_count, insert):
        server.respond = lambda received: Response(
            valid_body[:start] + insert + valid_body[start + dropped_count :], status
        )
        attempt = call_once(server)
        assert is_storable(attempt.reply)
        assert KEY not in repr(attempt)
        assert attempt.status == status
        assert attempt.reply.kind != "text" or status in (200, 201)

    with Server(provider) as server:
        check_response()


@seeded_settings(max_examples=300)
@given(texts, texts)
def test_no_text_around_an_answer_turns_it_into_another(before, after):
    answer = parse_answer(before + WAIT_ANSWER + after, SCHEMA)
    assert json.dumps(asdict(answer), ensure_ascii=False).encode()
    assert bool(answer.problem) == (answer.value is None)
    if answer.value not in (None, json.loads(WAIT_ANSWER)):
        assert "</think>" in after


@seeded_settings(max_examples=150)
@given(st.sampled_from(["push", "wait", "step_back"]), texts, st.sampled_from(["{}", "```json\n{}\n```"]))
def test_no_statement_changes_or_loses_the_action(action, statement, wrapping):
    text = wrapping.format(json.dumps({"statement": statement, "action": action}, ensure_ascii=False))
    assert parse_answer(text, SCHEMA).value["action"] == action


@parametrize_formats
def test_a_dummy_key_never_changes_what_a_reply_means(provider):
    api, wire_format = APIS[provider], SERVICES[provider].format
    for status, body in [(200, wire_format.reply(PUSH)), (429, wire_format.error(429, "Retry in 2s"))]:
        raw = json.dumps(body)
        plain = api.read(status, raw)
        for key in ["x", "push", "2s", "0", "100", '"', "error", "stop", "content", "message", "null", "placeholder"]:
            stored, reply = Redactor([key]).redact_and_parse(raw, partial(api.read, status))
            assert reply == parse_stored_reply(api.wire, status, stored)
            for field in ("kind", "text", "usage", "remedy", "retry_after_s"):
                assert getattr(reply, field) == getattr(plain, field)


@seeded_settings(max_examples=150)
@given(
    st.sampled_from(["retry-after", "retry-after-ms", "x-ratelimit-reset-tokens"]),
    st.lists(st.sampled_from(["Fri, ", "25 ", "Dec ", "2026 ", "9" * 30, "10:00:00 ", "GMT", "nan", *"-+1e.:sm, "])),
)
def test_no_header_gives_a_negative_or_infinite_delay(name, pieces):
    delay_s = parse_header_retry_delay_s({name: "".join(pieces), "x-ratelimit-remaining-tokens": "0"})
    assert delay_s is None or 0 <= delay_s < float("inf")


@seeded_settings(max_examples=50)
@given(texts | st.sampled_from(['{"kind": "push"}', '{"kind": "text", "text": 1}', '{"kind": []}']))
def test_a_damaged_plain_reply_reads_as_an_error(raw):
    assert parse_stored_reply("plain", 200, raw).kind == "error"
