"""The JSON Schemas that each provider accepts and enforces. A schema is sent unchanged or not at all."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rooftop_agents.request import Json, Tool
from rooftop_agents.validation.traversal import get_schema_types, iter_subschemas

type SchemaRule = Callable[[Json], str | None]
"""Returns the reason that a schema is unsupported, such as "'minimum' at properties.distance", or None."""

_TYPE_KEYWORDS = {"type", "$ref", "anyOf", "allOf", "enum", "const"}
_BASIC_KEYWORDS = {"type", "enum", "const", "anyOf", "$ref", "$defs", "definitions", "title", "description"}
_BASIC_KEYWORDS |= {"properties", "required", "additionalProperties", "items", "minItems", "pattern", "format"}
_BOUND_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_UNSUPPORTED_PATTERN_SYNTAX = re.compile(r"\(\?<?[=!]|\\[1-9bB]")
"""A look-around, a back-reference or a word boundary."""
_DEFINITION = re.compile(r"#/(\$defs|definitions)/([^/]+)")

_PORTABLE_NAME = "[A-Za-z0-9_-]+"
_OPENAI_MAX_DEPTH = 10
_CLAUDE_MAX_OPTIONAL_PROPERTIES, _CLAUDE_MAX_UNIONS, _CLAUDE_MAX_STRICT_TOOLS = 24, 16, 20


def _accept_any_schema(schema: Json) -> None:
    return None


@dataclass(frozen=True)
class SchemaLimits:
    """A model's known restrictions on answer schemas and on tools."""

    answer: SchemaRule = _accept_any_schema
    tool: SchemaRule = _accept_any_schema
    tool_name_pattern: str = ".+"
    max_tool_count: int | None = None


def find_openai_strict_problem(schema: Json) -> str | None:
    """Return why OpenAI's strict mode, which compatible servers follow, rejects `schema`, or None."""
    if problem := _find_root_schema_problem(schema, ("anyOf", "$ref")):
        return problem
    for path, subschema in iter_subschemas(schema):
        if problem := _find_unenforceable_keyword(subschema, _BASIC_KEYWORDS | _BOUND_KEYWORDS, _FORMATS):
            return _append_schema_path(problem, path)
        if "$ref" in subschema and len(subschema) > 1:
            return _append_schema_path("'$ref' beside other keywords", path)
        if not {"type", "$ref", "anyOf"} & subschema.keys():
            return _append_schema_path("a value without 'type'", path)
        if subschema.get("properties", {}).keys() != set(subschema.get("required", ())):
            return _append_schema_path("'required' that does not list just the properties", path)
        if sum(step in ("properties", "items") for step in path) >= _OPENAI_MAX_DEPTH:
            return _append_schema_path(f"nesting over {_OPENAI_MAX_DEPTH} levels", path)
    return None


def find_claude_strict_problem(schema: Json) -> str | None:
    """Return why Claude's structured outputs, its only mode for an answer schema, reject `schema`, or None."""
    for path, subschema in iter_subschemas(schema):
        if problem := _find_unenforceable_keyword(
            subschema, _BASIC_KEYWORDS | {"allOf", "default", "$schema"}, (*_FORMATS, "uri")
        ):
            return _append_schema_path(problem, path)
        if "anyOf" in subschema and "type" in subschema:
            return _append_schema_path("'anyOf' beside 'type'", path)
        if subschema.get("minItems", 0) not in (0, 1):
            return _append_schema_path("'minItems' above 1", path)
        if any(isinstance(value, dict | list) for value in [*subschema.get("enum", ()), subschema.get("const")]):
            return _append_schema_path("an object or array in 'enum' or 'const'", path)
        if "$ref" in subschema and _is_recursive_reference(schema, subschema["$ref"]):
            return _append_schema_path("a recursive '$ref'", path)
    return _find_exceeded_claude_limit([schema])


def get_claude_strict_flags(tools: Sequence[Tool]) -> list[bool]:
    """Return whether each of `tools` can be strict. Claude also limits a request's strict schemas in total."""
    strict_flags = [tool.strict is not False and find_claude_strict_problem(tool.parameters) is None for tool in tools]
    strict_schemas = [tool.parameters for tool, is_strict in zip(tools, strict_flags, strict=True) if is_strict]
    exceeds_limits = len(strict_schemas) > _CLAUDE_MAX_STRICT_TOOLS or _find_exceeded_claude_limit(strict_schemas)
    return [False] * len(tools) if exceeds_limits else strict_flags


def _find_openai_answer_problem(schema: Json) -> str | None:
    return _find_root_schema_problem(schema, ("anyOf", "oneOf", "allOf", "enum", "const", "not"))


def _find_openai_tool_problem(schema: Json) -> str | None:
    if "properties" not in schema:
        return _append_schema_path("an object without 'properties'", ())
    for path, subschema in iter_subschemas(schema):
        if "array" in get_schema_types(subschema) and "items" not in subschema:
            return _append_schema_path("an array without 'items'", path)
    return _find_openai_answer_problem(schema)


def _find_claude_tool_problem(schema: Json) -> str | None:
    invalid_names = (name for name in schema.get("properties", ()) if not re.fullmatch(r"[\w.-]{1,64}", name, re.A))
    name_problem = next((f"the name {name[:80]!r} in 'properties'" for name in invalid_names), None)
    return (
        _find_root_schema_problem(schema, ("anyOf", "oneOf", "allOf"))
        or name_problem
        or _find_older_draft_keyword(schema)
    )


def _find_older_draft_keyword(schema: Json) -> str | None:
    """Claude checks every schema against draft 2020-12, whatever its `$schema` says."""
    for path, subschema in iter_subschemas(schema):
        if isinstance(subschema.get("items"), list):
            return _append_schema_path("a draft-07 tuple (a list in 'items', now 'prefixItems')", path)
        for keyword in ("exclusiveMinimum", "exclusiveMaximum"):
            if isinstance(subschema.get(keyword), bool):
                return _append_schema_path(f"a draft-04 boolean in '{keyword}'", path)
    return None


NO_LIMITS = SchemaLimits()
OPENAI_LIMITS = SchemaLimits(
    answer=_find_openai_answer_problem,
    tool=_find_openai_tool_problem,
    tool_name_pattern=_PORTABLE_NAME,
    max_tool_count=128,
)
CLAUDE_LIMITS = SchemaLimits(
    answer=find_claude_strict_problem, tool=_find_claude_tool_problem, tool_name_pattern=_PORTABLE_NAME
)


def _find_unenforceable_keyword(subschema: Json, keywords: set[str], formats: Sequence[str]) -> str | None:
    """Return the feature of `subschema` that a strict mode with `keywords` and `formats` cannot enforce, or None."""
    if unknown_keywords := [keyword for keyword in subschema if keyword not in keywords]:
        return repr(unknown_keywords[0][:80])
    if not _TYPE_KEYWORDS & subschema.keys():
        return "a value without 'type'"
    if "object" in get_schema_types(subschema) and (
        subschema.get("additionalProperties") is not False or "properties" not in subschema
    ):
        return "an object without 'properties' and 'additionalProperties: false'"
    if "array" in get_schema_types(subschema) and "items" not in subschema:
        return "an array without 'items'"
    if isinstance(subschema.get("items"), list):
        return "a list in 'items'"
    if "format" in subschema and subschema["format"] not in formats:
        return "this 'format'"
    if _UNSUPPORTED_PATTERN_SYNTAX.search(subschema.get("pattern", "")):
        return "this 'pattern'"
    if subschema.get("$ref", "#") != "#" and not _DEFINITION.fullmatch(subschema["$ref"]):
        return "a '$ref' that does not name one of '$defs'"
    return None


def _find_root_schema_problem(schema: Json, keywords: Sequence[str]) -> str | None:
    if present_keywords := [keyword for keyword in keywords if keyword in schema]:
        return _append_schema_path(repr(present_keywords[0]), ())
    return None if schema.get("type") == "object" else _append_schema_path("anything but 'type: object'", ())


def _find_exceeded_claude_limit(schemas: Sequence[Json]) -> str | None:
    subschemas = [subschema for schema in schemas for _, subschema in iter_subschemas(schema)]
    if sum(map(_count_optional_properties, subschemas)) > _CLAUDE_MAX_OPTIONAL_PROPERTIES:
        return f"more than {_CLAUDE_MAX_OPTIONAL_PROPERTIES} properties that are not in 'required'"
    if (
        sum("anyOf" in subschema or len(get_schema_types(subschema)) > 1 for subschema in subschemas)
        > _CLAUDE_MAX_UNIONS
    ):
        return f"more than {_CLAUDE_MAX_UNIONS} values with 'anyOf' or several types"
    return None


def _is_recursive_reference(root: Json, reference: str) -> bool:
    """Return whether the target of `reference` refers back to itself or to `root`."""
    visited: set[str] = set()
    pending = [reference]
    while pending:
        definition = _DEFINITION.fullmatch(current := pending.pop())
        if not definition or (visited and current == reference):
            return True
        if current not in visited:
            visited.add(current)
            target = root.get(definition[1], {}).get(definition[2])
            pending += [subschema["$ref"] for _, subschema in iter_subschemas(target) if "$ref" in subschema]
    return False


def _count_optional_properties(subschema: Json) -> int:
    return len(subschema.get("properties", {}).keys() - set(subschema.get("required", ())))


def _append_schema_path(problem: str, path: Sequence[str]) -> str:
    return f"{problem} at {'.'.join(path)[:200] if path else 'the top'}"
