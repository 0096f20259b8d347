"""The JSON Schemas that models' answers must satisfy."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from rooftop_agents.request import Json


def object_schema(**properties: Iterable[str] | None) -> Json:
    """Return a schema that all providers accept. Each of `properties` is an enum of strings, or any string if None."""
    return {
        "type": "object",
        "properties": {
            name: {"type": "string"} if values is None else {"type": "string", "enum": list(values)}
            for name, values in properties.items()
        },
        "required": list(properties),
        "additionalProperties": False,
    }


def build_action_schema(parameters: Mapping[str, Json | None]) -> Json:
    """Return the schema of an answer that takes one action. `parameters` maps each action to its arguments' schema.

    Providers accept no union at the top level, so `arguments` may match any action. `classify_action` validates it
    against the chosen one.
    """
    schema = object_schema(action=parameters, statement=None)
    if all(argument_schema is None for argument_schema in parameters.values()):
        return schema
    branches: list[Json] = []
    definitions: Json = {}
    for action_id, argument_schema in parameters.items():
        pointer = f"#/properties/arguments/anyOf/{len(branches)}"
        branch = _rewrite_schema_references(argument_schema or object_schema(), action_id, pointer)
        for section in ("$defs", "definitions"):
            definitions |= {f"{action_id}.{name}": part for name, part in branch.pop(section, {}).items()}
        branch = {keyword: part for keyword, part in branch.items() if keyword not in ("$schema", "$id")}
        if branch not in branches:
            branches.append(branch)
    fields = schema["properties"]
    fields = {"action": fields["action"], "arguments": {"anyOf": branches}, "statement": fields["statement"]}
    schema |= {"properties": fields, "required": list(fields)}
    return schema | {"$defs": definitions} if definitions else schema


def _rewrite_schema_references(schema: Any, prefix: str, pointer: str) -> Any:
    """Return a copy of `schema` whose $refs resolve once it is at `pointer` and its definitions have `prefix`."""
    if isinstance(schema, list):
        return [_rewrite_schema_references(part, prefix, pointer) for part in schema]
    if not isinstance(schema, dict):
        return schema
    relocated = {keyword: _rewrite_schema_references(part, prefix, pointer) for keyword, part in schema.items()}
    if isinstance(target := schema.get("$ref"), str):
        section, _, rest = target.removeprefix("#/").partition("/")
        relocated["$ref"] = f"#/$defs/{prefix}.{rest}" if section in ("$defs", "definitions") else pointer + target[1:]
    return relocated


def _build_schema_validator(*fields: str) -> AfterValidator:
    """Return a validator that accepts only what `object_schema` builds for `fields`, or for any fields if none.

    A stored run is untrusted, and may hold any schema.
    """

    def validate_schema(schema: Json) -> Json:
        try:
            names = fields or schema["properties"]
            enums = {name: schema["properties"][name].get("enum") for name in names}
            expected = object_schema(**{name: enum and map(str, enum) for name, enum in enums.items()})
        except AttributeError, KeyError, TypeError:
            expected = None
        if schema != expected:
            raise ValueError(f"this is not a schema that Rooftop sends for {', '.join(fields) or 'questions'}")
        return schema

    return AfterValidator(validate_schema)


ChoiceSchema = Annotated[Json, _build_schema_validator("choice")]
VerdictSchema = Annotated[Json, _build_schema_validator("verdict")]
PerceptionSchema = Annotated[Json, _build_schema_validator()]
