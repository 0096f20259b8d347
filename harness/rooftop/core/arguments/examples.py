"""Find arguments that produce each motion of an action, for scripted agents."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from rooftop.core.arguments.cases import generate_schema_boundary_numbers
from rooftop.core.arguments.signature import ActionSignature
from rooftop_agents.request import Json
from rooftop_agents.validation.budget import ValidationLimitError
from rooftop_agents.validation.traversal import (
    collect_reachable_schemas,
    get_enumerated_values,
    get_item_schemas,
    get_property_schemas,
    get_tuple_schemas,
)
from rooftop_sim.spec import Action as Motion

MAX_COMBINATIONS = 500
MAX_DEPTH = 12
MAX_LENGTH = 2_000
_SCALARS = (1, -1, 0, True, False, "scripted")


@functools.lru_cache(maxsize=1024)
def find_example_arguments(signature: ActionSignature) -> dict[Motion, Json]:
    """Return arguments for each motion of `signature`.

    It tries only values at or next to those in the schema and the cases, so it can miss a motion.
    """
    conditions = [{"properties": case.when} for case in signature.cases]
    examples: dict[Motion, Json] = {}
    with contextlib.suppress(ValidationLimitError):
        for arguments in _ExampleSearch(signature).find_values([signature.validator.schema], conditions, depth=0):
            motion, undecided_reason = signature.decide_motion(arguments)
            if not undecided_reason:
                examples.setdefault(motion, arguments)
    return examples


class _ExampleSearch:
    """Searches each subschema once for each set of conditions, so a recursive schema takes linear time."""

    def __init__(self, signature: ActionSignature) -> None:
        self._validator, self._matcher = signature.validator, signature.matcher
        self._memo: dict[tuple[int, ...], list[Any]] = {}

    def find_values(self, schemas: Sequence[Any], conditions: Sequence[Any], depth: int) -> list[Any]:
        """Values that one of `schemas` allows: one for each combination of `conditions` that they fit."""
        key = tuple(map(id, (*schemas, None, *conditions)))
        if key in self._memo or depth > MAX_DEPTH:
            return self._memo.get(key, [])
        # While this search is in progress, a $ref back to the same schema finds no value.
        self._memo[key] = []
        conditions = collect_reachable_schemas(conditions, {})
        values: dict[tuple[object, ...], Any] = {}
        for value in self._generate_candidates(
            collect_reachable_schemas(schemas, self._validator.schema), conditions, depth
        ):
            matches = (self._matcher.match_value(condition, value, (), "value") for condition in conditions)
            combination = tuple(match if isinstance(match, bool) else None for match in matches)
            if combination not in values and any(self._validator.is_valid(value, schema) for schema in schemas):
                values[combination] = value
            if values and not conditions:
                break
        self._memo[key] = list(values.values())
        return self._memo[key]

    def _generate_candidates(self, schemas: list[Json], conditions: list[Json], depth: int) -> Iterator[Any]:
        yield from (schema["default"] for schema in schemas if schema.get("default") is not None)
        yield from get_enumerated_values([*schemas, *conditions])
        yield from (example for schema in schemas for example in schema.get("examples", ()))
        yield from generate_schema_boundary_numbers([*schemas, *conditions])
        yield from _SCALARS
        for schema in (*schemas, *conditions):
            if "minLength" in schema or "maxLength" in schema:
                yield "x" * min(int(schema.get("minLength", 1)), MAX_LENGTH)
        for schema in schemas:
            if "items" in schema or "prefixItems" in schema:
                yield from self._generate_arrays(schema, conditions, depth)
            if "properties" in schema:
                yield from self._generate_objects(schema, conditions, depth)
        yield from ([], {}, None)

    def _generate_arrays(self, schema: Json, conditions: list[Json], depth: int) -> Iterator[list[Any]]:
        tuple_length = max(len(get_tuple_schemas(part)) for part in (schema, *conditions))
        length = min(max(int(schema.get("minItems", 0)), tuple_length, 1), MAX_LENGTH)
        contained = [condition["contains"] for condition in conditions if "contains" in condition]
        choices = []
        for index in range(max(tuple_length, 1)):
            item_schemas = get_item_schemas([schema], index) or [True]
            choices.append(self.find_values(item_schemas, get_item_schemas(conditions, index) + contained, depth + 1))
        for items in itertools.islice(itertools.product(*choices), MAX_COMBINATIONS):
            yield [*items, *[items[-1]] * (length - len(items))]

    def _generate_objects(self, schema: Json, conditions: list[Json], depth: int) -> Iterator[Json]:
        """Objects with the properties that are required, or that a condition names."""
        required = set(schema.get("required", ()))
        choices = {}
        for name, property_schema in schema["properties"].items():
            property_conditions = get_property_schemas(conditions, name)
            if property_conditions or name in required:
                choices[name] = self.find_values([property_schema], property_conditions, depth + 1)
        for values in itertools.islice(itertools.product(*choices.values()), MAX_COMBINATIONS):
            yield dict(zip(choices, values, strict=True))
