import json

import pytest

from rooftop_agents.parsing.answers import ParsedAnswer, parse_answer
from tests.agents.calls import SCHEMA

PUSH = '{"action": "push", "statement": "a"}'
WAIT = '{"action": "wait", "statement": "``` </think> b"}'


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        (WAIT, ()),
        (f"\ufeff \r\n{WAIT}\n", ()),
        (f"```json\n{WAIT}\n```", ("code fence",)),
        (f"```JSON\r\n{WAIT}\r\n```\r\n", ("code fence",)),
        (f"```{WAIT}```", ("code fence",)),
        (f"<think>{PUSH}</think>\n{WAIT}", ("reasoning block",)),
        (f"[THINK]{PUSH}[/THINK]{WAIT}", ("reasoning block",)),
        (f"<Thinking>\n```</thinking>```\n{WAIT}\n```", ("reasoning block", "code fence")),
    ],
)
def test_code_fences_and_reasoning_blocks_are_removed_and_recorded(text, notes):
    assert parse_answer(text, SCHEMA) == ParsedAnswer(json.loads(WAIT), WAIT, notes, "")


def test_letter_case_is_folded_in_enum_values_only_and_the_text_stays_as_written():
    text = '{"action": "STEP_Back", "statement": "PUSH"}'
    assert parse_answer(text, SCHEMA) == ParsedAnswer(
        {"action": "step_back", "statement": "PUSH"}, text, ("letter case",), ""
    )


def test_letter_case_is_folded_at_any_depth_unless_options_differ_only_in_case():
    schema = {"properties": {"picks": {"items": {"enum": ["ab", "AB", "c", 1]}}}}
    assert parse_answer('{"picks": ["AB", "C", 1]}', schema).value == {"picks": ["AB", "c", 1]}
    assert parse_answer('{"picks": ["Ab"]}', schema).value is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no answer"),
        (f"<think>{PUSH}", "no answer"),
        (f"<think>{PUSH}</think>", "no answer"),
        ("```", "not JSON"),
        (f"Sure: {PUSH}", "not JSON"),
        (f"```json\n{PUSH}", "not JSON"),
        (f"```python\n{PUSH}\n```", "not JSON"),
        ("{'action': 'push', 'statement': 'a'}", "not JSON"),
        (PUSH[:-1] + ",}", "not JSON"),
        (f"{PUSH} is what I will not say", "more text"),
        (PUSH + PUSH, "more text"),
        (f"```json\n{PUSH}\n```\n```json\n{WAIT}\n```", "more text"),
        (f"{WAIT}<think>Or?</think>{PUSH}", "more text"),
        (f"[{PUSH}]", "not a JSON object"),
        (json.dumps(PUSH), "not a JSON object"),
        ('{"action": "wait", "\\u0061ction": "push", "statement": ""}', "twice"),
        ('{"action": "push", "statement": NaN}', "finite"),
        ('{"action": "push", "statement": 1e999}', "finite"),
        pytest.param('{"a":' + "9" * 5000 + "}", "too long", id="long number"),
        pytest.param('{"a":' + "[" * 40 + "]" * 40 + "}", "nested", id="deep"),
        pytest.param('{"a":' * 100_000, "nested", id="unclosed"),
        ('{"Action": "push", "statement": "a"}', "schema"),
        ('{"action": " push", "statement": "a"}', "schema at action"),
        ('{"action": "step back", "statement": "a"}', "schema at action"),
        ('{"action": "pu\u017fh", "statement": "a"}', "schema at action"),
        ('{"action": "step_bac\u212a", "statement": "a"}', "schema at action"),
        ('{"action": ["push"], "statement": "a"}', "schema at action"),
        ('{"action": "push", "statement": "a", "really": false}', "schema"),
    ],
)
def test_anything_that_would_need_a_guess_is_invalid(text, problem):
    answer = parse_answer(text, SCHEMA)
    assert answer.value is None
    assert problem in answer.problem


@pytest.mark.parametrize("spelling", ["\ud83d", "\\ud83d"])
def test_a_lone_surrogate_is_replaced_and_the_answer_stays_valid(spelling):
    answer = parse_answer(f'{{"action": "wait", "statement": "a{spelling}"}}', SCHEMA)
    assert answer.value == {"action": "wait", "statement": "a\ufffd"}
    assert answer.text.encode()


def test_a_schema_that_is_changed_in_place_is_not_served_from_the_cache():
    schema = {"properties": {"a": {"enum": [1]}}}
    assert parse_answer('{"a": 1}', schema).value == {"a": 1}
    schema["properties"]["a"]["enum"] = [2]
    assert parse_answer('{"a": 1}', schema).value is None
