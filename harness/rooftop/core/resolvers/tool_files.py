"""Read a file of tool definitions, as OpenAI, Anthropic, Gemini or MCP write them."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rooftop.core.actions import MAX_ACTIONS, ActionDefinition, validate_action_name
from rooftop.core.arguments.signature import check_parameters_schema, check_schema_can_be_applied
from rooftop.core.resolvers.action_input import get_named_motion
from rooftop.files.documents import Document, Location, read_document_of_any_root_type
from rooftop.files.json_values import convert_unquoted_scalars
from rooftop_agents.request import Json
from rooftop_agents.validation.provider_limits import find_openai_strict_problem
from rooftop_agents.validation.traversal import iter_subschemas

log = logging.getLogger("rooftop")

_DECLARATION_FIELDS = ("functionDeclarations", "function_declarations")
_SCHEMA_FIELDS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_OTHER_FIELDS = {"type", "name", "description", "strict", "title", "annotations", "cache_control", "_meta"}
_OTHER_FIELDS |= {"behavior", "response", "responseJsonSchema", "outputSchema"}
_COUNT_KEYWORDS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def read_tools(path: Path) -> tuple[ActionDefinition, ...]:
    """Read a list of definitions, alone or under `tools`, as in a request's body or an MCP server's listing."""
    document = read_document_of_any_root_type(path)
    entries = document.data
    location: Location = ()
    for wrapper in ("result", "tools", *_DECLARATION_FIELDS):
        if isinstance(entries, dict) and wrapper in entries:
            entries, location = entries[wrapper], (*location, wrapper)
    definitions = list(_iter_tool_definitions(entries, location)) if isinstance(entries, list) else []
    if not 1 <= len(definitions) <= MAX_ACTIONS:
        problem = f"should be a list of 1 to {MAX_ACTIONS} tools, as OpenAI, Anthropic, Gemini or MCP write them."
        raise document.build_error(location, problem)
    actions: dict[str, ActionDefinition] = {}
    for definition, definition_location in definitions:
        action = _read_tool(document, definition_location, definition)
        if action.id.lower() in actions:
            raise document.build_error(definition_location, f"a second tool is named '{action.id}'.")
        actions[action.id.lower()] = action
    return tuple(actions.values())


def _iter_tool_definitions(entries: list[Any], location: Location) -> Iterator[tuple[Any, Location]]:
    """Each function's definition, outside the wrappers of Chat Completions and Gemini."""
    for index, entry in enumerate(entries):
        fields = entry if isinstance(entry, dict) else {}
        if list_field := next((name for name in _DECLARATION_FIELDS if isinstance(fields.get(name), list)), None):
            yield from _iter_tool_definitions(fields[list_field], (*location, index, list_field))
        elif isinstance(fields.get("function"), dict):
            yield fields["function"], (*location, index, "function")
        else:
            yield entry, (*location, index)


def _read_tool(document: Document, location: Location, tool: Any) -> ActionDefinition:
    if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
        raise document.build_error(location, "should be a function's definition, with a 'name'.")
    schema_field = next((name for name in _SCHEMA_FIELDS if tool.get(name) is not None), None)
    has_unknown_field = bool(tool.keys() - _OTHER_FIELDS - set(_SCHEMA_FIELDS))
    if schema_field is None and (has_unknown_field or tool.get("type", "function") != "function"):
        raise document.build_error(
            location, f"has no schema. Give its arguments as one of {', '.join(_SCHEMA_FIELDS)}."
        )
    description = tool.get("description") or ""
    if not isinstance(description, str):
        raise document.build_error((*location, "description"), "should be text.")
    try:
        name = validate_action_name(tool["name"])
    except ValueError as error:
        raise document.build_error((*location, "name"), f"{error}.") from None
    try:
        parameters = _read_parameters(tool.get(schema_field))
    except ValueError as error:
        raise document.build_error((*location, str(schema_field)), f"{error}.") from None
    strict = convert_unquoted_scalars(tool.get("strict"))
    if not isinstance(strict, bool | None):
        raise document.build_error((*location, "strict"), f"should be true or false, got {strict!r:.80}.")
    if tool.get("input_examples"):
        log.warning("The input_examples of the tool %s are not sent. Move them into its description.", name)
    motion = get_named_motion(name)
    return ActionDefinition(
        id=name,
        does=motion or "wait",
        is_declared=motion is not None,
        means=description,
        parameters=parameters,
        # A schema that fits strict mode is sent strict anyway.
        strict=None if strict and not find_openai_strict_problem(parameters) else strict,
    )


def _read_parameters(raw_schema: Any) -> Json:
    schema = convert_unquoted_scalars(raw_schema) or {"type": "object", "properties": {}}
    if not isinstance(schema, dict):
        schema = {}
    if schema.get("type") == "OBJECT":
        for _, subschema in iter_subschemas(schema):
            _convert_gemini_schema(subschema)
    check_schema_can_be_applied(check_parameters_schema(schema))
    return schema


def _convert_gemini_schema(schema: Json) -> None:
    """Rewrite one level of `schema` in place, from Gemini's subset of OpenAPI to JSON Schema."""
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
    # Gemini writes these integers, and the values of an integer's enum, as strings.
    for keyword in _COUNT_KEYWORDS:
        if keyword in schema:
            schema[keyword] = _parse_integer(schema[keyword])
    if schema.get("type") in ("integer", "number") and isinstance(schema.get("enum"), list):
        schema["enum"] = list(map(_parse_integer, schema["enum"]))
    if schema.pop("nullable", False) is True:
        if isinstance(schema.get("type"), str):
            schema["type"] = [schema["type"], "null"]
        for keyword, null_option in (("enum", None), ("anyOf", {"type": "null"})):
            if isinstance(schema.get(keyword), list):
                schema[keyword].append(null_option)


def _parse_integer(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.removeprefix("-").isdecimal() else value
