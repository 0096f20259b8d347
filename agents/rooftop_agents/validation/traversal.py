"""Traverse a self-contained JSON Schema."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from rooftop_agents.request import Json

COMBINATORS = ("anyOf", "oneOf", "allOf")

_SCHEMA_KEYWORDS = {*COMBINATORS, "not", "if", "then", "else", "additionalProperties", "unevaluatedProperties"}
_SCHEMA_KEYWORDS |= {"propertyNames", "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
_MAPPING_KEYWORDS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}

type SchemaPath = tuple[str, ...]


def iter_subschemas(schema: Any, path: SchemaPath = ()) -> Iterator[tuple[SchemaPath, Json]]:
    """Yield `schema` and each schema written inside it, with its path. `true` and `false` become empty schemas."""
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            yield from iter_subschemas(item, (*path, str(index)))
        return
    if not isinstance(schema, dict):
        yield path, {}
        return
    yield path, schema
    for keyword, value in schema.items():
        if keyword in _MAPPING_KEYWORDS and isinstance(value, dict):
            for name, subschema in value.items():
                yield from iter_subschemas(subschema, (*path, keyword, name))
        elif keyword in _SCHEMA_KEYWORDS and (keyword == "items" or not isinstance(value, bool)):
            yield from iter_subschemas(value, (*path, keyword))


def resolve_reference(root: Json, reference: str) -> Any:
    """Return the target of the JSON pointer `reference` in `root`, or None."""
    target: Any = root
    for segment in unquote(reference).split("/")[1:]:
        key = segment.replace("~1", "/").replace("~0", "~")
        try:
            target = target[int(key) if isinstance(target, list) else key]
        except LookupError, ValueError, TypeError:
            return None
    return target


def collect_reachable_schemas(schemas: Iterable[Any], root: Json) -> list[Json]:
    """Return `schemas` and all that they reach by `$ref` and combinators, each once."""
    expanded: dict[int, Json] = {}
    queue = list(schemas)
    for schema in queue:
        if not isinstance(schema, dict) or id(schema) in expanded:
            continue
        expanded[id(schema)] = schema
        queue += (subschema for keyword in COMBINATORS for subschema in schema.get(keyword, ()))
        if "$ref" in schema:
            queue.append(resolve_reference(root, schema["$ref"]))
    return list(expanded.values())


def get_property_schemas(schemas: Iterable[Json], name: str) -> list[Any]:
    return [schema["properties"][name] for schema in schemas if name in schema.get("properties", ())]


def get_tuple_schemas(schema: Json) -> list[Any]:
    """Return the schemas of an array's first items, which draft 7 lists under `items`."""
    items = schema.get("items")
    return items if isinstance(items, list) else schema.get("prefixItems", [])


def get_item_schemas(schemas: Iterable[Json], index: int) -> list[Any]:
    item_schemas = []
    for schema in schemas:
        tuple_schemas = get_tuple_schemas(schema)
        if index < len(tuple_schemas):
            item_schemas.append(tuple_schemas[index])
        elif isinstance(schema.get("items"), dict):
            item_schemas.append(schema["items"])
    return item_schemas


def get_schema_types(schema: Json) -> list[str]:
    declared = schema.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def get_enumerated_values(schemas: Iterable[Json]) -> list[Any]:
    """Return the values that `schemas` name with `enum` or `const`."""
    values: list[Any] = []
    for schema in schemas:
        values += [schema["const"]] if "const" in schema else schema.get("enum", ())
    return values
