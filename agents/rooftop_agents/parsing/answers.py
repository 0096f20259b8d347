"""Parse a model's text as an answer to the request's schema, without repairing or guessing."""

import json
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rooftop_agents.request import Json, ToolCall
from rooftop_agents.text import format_single_line, replace_lone_surrogates
from rooftop_agents.validation.budget import ValidationLimitError, get_validation_step_budget
from rooftop_agents.validation.traversal import (
    collect_reachable_schemas,
    get_enumerated_values,
    get_item_schemas,
    get_property_schemas,
)
from rooftop_agents.validation.validator import SchemaValidator
from rooftop_agents.wires.reasoning import split_reasoning

MAX_DEPTH = 32

REASONING_BLOCK = "reasoning block"
CODE_FENCE = "code fence"
LETTER_CASE = "letter case"
LONE_SURROGATE = "lone surrogate"

_FLAT_SCHEMA_KEYWORDS, _STRING_SCHEMA = {"type", "properties", "required", "additionalProperties"}, {"type": "string"}
_FENCE_START = re.compile(r"```[ \t]*(?:json)?", re.I | re.A)


@dataclass(frozen=True)
class ParsedAnswer:
    """`value` is None if the text is not a valid answer, and `problem` then gives the reason.

    `text` is the JSON as the model wrote it, without a code fence or reasoning block. `notes` lists the deviations that
    were tolerated.
    """

    value: Json | None
    text: str
    notes: tuple[str, ...]
    problem: str


class _InvalidAnswerError(Exception):
    pass


def parse_answer(text: str, schema: Json) -> ParsedAnswer:
    reasoning, json_text = split_reasoning(text)
    notes = [REASONING_BLOCK] if reasoning else []
    if (fence := _FENCE_START.match(json_text)) and json_text.endswith("```", fence.end()):
        json_text = json_text[fence.end() : -3].strip()
        notes.append(CODE_FENCE)
    try:
        value = _replace_lone_surrogates_in_json(_parse_object(json_text), notes, depth=0)
        if not _matches_flat_schema(value, schema):
            value = _validate_answer(value, schema, notes)
    except _InvalidAnswerError as problem:
        return ParsedAnswer(None, json_text, tuple(dict.fromkeys(notes)), format_single_line(str(problem), 300))
    return ParsedAnswer(value, json_text, tuple(dict.fromkeys(notes)), "")


def _validate_answer(value: Json, schema: Json, notes: list[str]) -> Json:
    """Return `value` with enum values in the letter case of `schema`, or raise _InvalidError."""
    restored = restore_enum_letter_case(value, schema)
    if restored != value:
        notes.append(LETTER_CASE)
    try:
        error = _create_validator(json.dumps(schema)).find_error(restored)
    except ValidationLimitError as limit_error:
        raise _InvalidAnswerError(f"The answer cannot be checked: {limit_error}.") from None
    if error:
        path = ".".join(map(str, error.absolute_path))
        raise _InvalidAnswerError(f"The answer misses the schema{f' at {path}' if path else ''}: {error.message}")
    return restored


def parse_arguments(call: ToolCall) -> Json | None:
    """Return the arguments of `call`, or None if they are not a JSON object. An empty string means no arguments."""
    try:
        arguments: Json = _replace_lone_surrogates_in_json(_parse_object(call.arguments.strip() or "{}"), [], depth=0)
    except _InvalidAnswerError:
        return None
    return arguments


def preload_validator() -> None:
    """Import the validator's modules now: an import fails once connections have exhausted the file descriptors."""
    parse_answer('{"\u00e9": 0}', {"propertyNames": {"pattern": "a"}})


def _matches_flat_schema(value: Json, schema: Json) -> bool:
    """Return whether `schema` is flat and `value` satisfies it. This common case skips the much slower validator."""
    properties = schema.get("properties", {})
    is_flat = (
        schema.keys() == _FLAT_SCHEMA_KEYWORDS
        and schema["type"] == "object"
        and value.keys() == properties.keys() == {*schema["required"]}
    )
    return is_flat and all(
        isinstance(field_value, str) and _is_allowed_string(properties[name], field_value)
        for name, field_value in value.items()
    )


def _is_allowed_string(field_schema: Any, text: str) -> bool:
    if field_schema == _STRING_SCHEMA:
        return True
    if not isinstance(field_schema, dict):
        return False
    is_string_enum = field_schema == _STRING_SCHEMA | {"enum": field_schema.get("enum")}
    return is_string_enum and text in field_schema["enum"]


def _parse_object(text: str) -> Json:
    if not text:
        raise _InvalidAnswerError("The reply has no answer outside its reasoning or code fence.")
    try:
        value, end = _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        raise _InvalidAnswerError(f"The answer is not JSON ({error.msg}: character {error.pos + 1}).") from None
    except RecursionError:
        raise _InvalidAnswerError(f"The answer is nested more than {MAX_DEPTH} deep.") from None
    except ValueError:
        raise _InvalidAnswerError("The answer holds a number too long to read.") from None
    if not isinstance(value, dict):
        raise _InvalidAnswerError("The answer is not a JSON object.")
    if end < len(text):
        raise _InvalidAnswerError("The answer has more text after its JSON object.")
    return value


def _build_object_with_unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        if (key := replace_lone_surrogates(key)) in result:
            raise _InvalidAnswerError(f"The answer gives the key {key[:80]!r} twice.")
        result[key] = value
    return result


def _parse_finite_float(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise _InvalidAnswerError(f"The answer holds {literal[:40]}, which is not a finite number.")
    return number


_DECODER = json.JSONDecoder(
    object_pairs_hook=_build_object_with_unique_keys,
    parse_float=_parse_finite_float,
    parse_constant=_parse_finite_float,
)


def _replace_lone_surrogates_in_json(value: Any, notes: list[str], depth: int) -> Any:
    """Return `value` with each lone surrogate replaced."""
    if depth > MAX_DEPTH:
        raise _InvalidAnswerError(f"The answer is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, dict):
        return {key: _replace_lone_surrogates_in_json(item, notes, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_lone_surrogates_in_json(item, notes, depth + 1) for item in value]
    if not isinstance(value, str):
        return value
    if (text := replace_lone_surrogates(value)) != value:
        notes.append(LONE_SURROGATE)
    return text


def restore_enum_letter_case(value: Json, schema: Json) -> Json:
    """Return `value` with each string that differs from one enum value only in letter case replaced by that."""
    budget = get_validation_step_budget()

    def restore_value_letter_case(item: Any, item_schemas: list[Any]) -> Any:
        if not item_schemas or not isinstance(item, dict | list | str):
            return item
        schemas = collect_reachable_schemas(item_schemas, schema)
        options = get_enumerated_values(schemas)
        budget.spend_steps((len(schemas) + len(options)) / 20)
        if isinstance(item, dict):
            return {
                key: restore_value_letter_case(part, get_property_schemas(schemas, key)) for key, part in item.items()
            }
        if isinstance(item, list):
            return [
                restore_value_letter_case(part, get_item_schemas(schemas, index)) for index, part in enumerate(item)
            ]
        return _match_enum_value(item, options)

    try:
        restored: Json = restore_value_letter_case(value, [schema])
    except ValidationLimitError:
        return value
    return restored


def _match_enum_value(text: str, options: list[Any]) -> str:
    if text in options:
        return text
    # The Kelvin sign, for one, has an ASCII letter as its lower case.
    candidates = {option for option in options if isinstance(option, str) and option.isascii() == text.isascii()}
    lower_case_text = text.lower()
    matches = [option for option in candidates if option.lower() == lower_case_text]
    return matches[0] if len(matches) == 1 else text


@lru_cache(maxsize=256)
def _create_validator(schema_json: str) -> SchemaValidator:
    return SchemaValidator(json.loads(schema_json))
