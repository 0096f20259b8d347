"""Constrain generation to the token sequences that satisfy a JSON Schema."""

import json
from dataclasses import dataclass
from typing import Any, Protocol

from llguidance import LLMatcher, LLTokenizer

from rooftop_agents.local.job import UnsupportedRequestError
from rooftop_agents.request import Json
from rooftop_agents.text import format_single_line

MAX_STRING_CHARACTERS = 160

_LAYOUT = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "coerce_one_of": False}
_STRING_BOUND_KEYWORDS = {"maxLength", "enum", "const", "pattern", "format", "$ref", "allOf", "anyOf", "oneOf"}
_SUBSCHEMA_KEYWORDS = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf"}
_SCHEMA_MAPPING_KEYWORDS = {"properties", "patternProperties", "$defs", "definitions"}


class TokenVocabulary(Protocol):
    """An answer starts with `answer_prefix` and ends with any of `end_tokens`. `free_text_mask` excludes control
    tokens.
    """

    tokenizer: LLTokenizer
    answer_prefix: str
    end_tokens: tuple[int, ...]
    free_text_mask: Any

    def encode(self, text: str) -> list[int]: ...

    def decode(self, tokens: list[int]) -> str: ...


@dataclass(frozen=True)
class EnumChoice:
    """The tokenisations of an answer's first field, an enum: `prefix_tokens`, then one of `suffixes` for a value."""

    values: list[str]
    prefix_tokens: list[int]
    suffixes: list[tuple[str, list[int]]]


def create_grammar_matcher(schema: Json, vocabulary: TokenVocabulary) -> LLMatcher:
    matcher = LLMatcher(vocabulary.tokenizer, _build_grammar(schema, vocabulary.answer_prefix), log_level=0)
    check_grammar_matcher_error(matcher)
    return matcher


def find_grammar_problem(schema: Json) -> str | None:
    """Return why `schema` cannot be compiled to a grammar, or None. No model is needed."""
    error = LLMatcher.validate_grammar(_build_grammar(schema, answer_prefix=""))
    cause = error.strip().partition("\n")[0].rpartition("JSON schema: ")[2]
    if cause.startswith("regex parse error"):
        return "a 'pattern' that its grammar cannot express"
    return f"what its grammar cannot express ({format_single_line(cause)})" if error else None


def _build_grammar(schema: Json, answer_prefix: str) -> str:
    try:
        schema_json = json.dumps({**_limit_string_lengths(schema), "x-guidance": _LAYOUT}, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise UnsupportedRequestError(f"The schema is not a JSON Schema: {error}") from None
    return f"start: {json.dumps(answer_prefix) if answer_prefix else ''} answer\nanswer: %json {schema_json}"


def check_grammar_matcher_error(matcher: LLMatcher) -> None:
    if matcher.is_error():
        cause = matcher.get_error().strip().partition("\n")[0]
        raise UnsupportedRequestError(f"The model cannot follow this schema: {cause}")


def tokenize_first_enum_property(schema: Json, matcher: LLMatcher, vocabulary: TokenVocabulary) -> EnumChoice | None:
    """If the first property is a required enum, tokenise each of its values, including the following comma or brace."""
    root = _resolve_definition(schema, schema)
    name, field = next(iter(root.get("properties", {}).items()), ("", {}))
    if name not in root.get("required", ()):
        return None
    texts_by_value = {
        value if isinstance(value, str) else json.dumps(value): json.dumps({name: value}, ensure_ascii=False)[:-1]
        for value in _resolve_definition(field, schema).get("enum", ())
    }
    tokenisations = [
        (value, vocabulary.encode(f"{vocabulary.answer_prefix}{text}{closer}"))
        for value, text in texts_by_value.items()
        for closer in ",}"
    ]
    valid_tokenisations = [
        (value, tokens) for value, tokens in tokenisations if matcher.validate_tokens(tokens) == len(tokens)
    ]
    if not valid_tokenisations:
        return None
    columns = list(zip(*(tokens for _, tokens in valid_tokenisations), strict=False))
    prefix_length = next((index for index, column in enumerate(columns) if len(set(column)) > 1), len(columns) - 1)
    return EnumChoice(
        list(texts_by_value),
        valid_tokenisations[0][1][:prefix_length],
        [(value, tokens[prefix_length:]) for value, tokens in valid_tokenisations],
    )


def _resolve_definition(schema: Any, root: Json) -> Json:
    """Resolve a `$ref` to a definition in `root`, which is how Pydantic writes an enum."""
    if not isinstance(schema, dict):
        return {}
    match str(schema.get("$ref")).split("/"):
        case ["#", "$defs" | "definitions" as section, name] if isinstance(root.get(section, {}).get(name), dict):
            return {**root[section][name], **schema}
    return schema


def _limit_string_lengths(schema: Any) -> Any:
    """Return a copy of `schema` with a `maxLength` for each otherwise unbounded string."""
    if isinstance(schema, list):
        return [_limit_string_lengths(option) for option in schema]
    if not isinstance(schema, dict):
        return schema
    limited = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SUBSCHEMA_KEYWORDS:
            limited[keyword] = _limit_string_lengths(value)
        elif keyword in _SCHEMA_MAPPING_KEYWORDS and isinstance(value, dict):
            limited[keyword] = {name: _limit_string_lengths(member) for name, member in value.items()}
    if "string" in schema.get("type", ()) and not _STRING_BOUND_KEYWORDS & schema.keys():
        limited["maxLength"] = schema.get("minLength", 0) + MAX_STRING_CHARACTERS
    return limited
