"""Match arguments against an action's cases, and check that each case can match."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rooftop.files.documents import suggest_closest_name
from rooftop.files.stored import StoredModel
from rooftop_agents.request import Json
from rooftop_agents.validation.budget import ValidationLimitError, get_validation_step_budget
from rooftop_agents.validation.traversal import (
    collect_reachable_schemas,
    get_enumerated_values,
    get_item_schemas,
    get_property_schemas,
    get_schema_types,
    get_tuple_schemas,
    iter_subschemas,
)
from rooftop_agents.validation.validator import SchemaValidator
from rooftop_sim.spec import Action as Motion

MAX_CASES = 50

_MISSING = "is missing"
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_KEYWORDS_BY_TYPE = {
    "number": set(_BOUNDS),
    "string": {"pattern", "minLength", "maxLength"},
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems"},
    "object": {"properties", "required"},
}
STRUCTURAL_KEYWORDS = frozenset({"properties", "items", "prefixItems", "contains", "allOf", "anyOf", "oneOf"})
"""The keywords of a case within which a missing part, or one of another type, does not fit."""


class MotionCase(StoredModel):
    """The motion that an action `does` when each named argument fits its schema."""

    when: dict[str, Json]
    does: Motion


class Undecided(NamedTuple):
    """A case does not fit, but only because the argument at `path` is missing or has an unforeseen value."""

    path: str
    reason: str


type CaseMatch = bool | Undecided


class CaseMatcher:
    """Matches conditions, the schemas in a case, against arguments that are valid under the schema `parameters`."""

    def __init__(self, parameters: Json) -> None:
        self._parameters = parameters

    def match_case(self, case: MotionCase, arguments: Json) -> CaseMatch:
        return self.match_value({"properties": case.when}, arguments, [self._parameters], "")

    def match_value(self, condition: Any, value: Any, schemas: Sequence[Any], path: str) -> CaseMatch:
        """`schemas` are the parts of `parameters` that describe `value`."""
        if not isinstance(condition, dict):
            return bool(condition)
        schemas = collect_reachable_schemas(schemas, self._parameters)
        get_validation_step_budget().spend_steps(1 + len(schemas) / 10)
        if not _get_condition_validator().is_valid(value, _remove_subschemas(condition)):
            return (
                False
                if _is_value_known_to_condition(value, condition, schemas)
                else Undecided(path, f"is {value!r:.80}")
            )
        return _match_all(self._match_subschemas(condition, value, schemas, path))

    def _match_subschemas(self, condition: Json, value: Any, schemas: list[Json], path: str) -> Iterator[CaseMatch]:
        for keyword, combine in (("allOf", _match_all), ("anyOf", _match_any), ("oneOf", _match_one)):
            if keyword in condition:
                yield combine(self.match_value(branch, value, schemas, path) for branch in condition[keyword])
        if isinstance(value, dict):
            yield from self._match_properties(condition, value, schemas, path)
        elif isinstance(value, list):
            yield from self._match_items(condition, value, schemas, path)

    def _match_properties(self, condition: Json, value: Json, schemas: list[Json], path: str) -> Iterator[CaseMatch]:
        for name, property_condition in condition.get("properties", {}).items():
            property_schemas = get_property_schemas(schemas, name)
            property_path = f"{path}.{name}" if path else name
            # At the top level, only the schema's own `properties` supply defaults.
            defaults = _get_schema_default_values(property_schemas if path else get_property_schemas(schemas[:1], name))
            if name in value:
                yield self.match_value(property_condition, value[name], property_schemas, property_path)
            elif defaults:
                yield self.match_value(property_condition, defaults[0], property_schemas, property_path)
            elif property_condition is not False:
                yield Undecided(property_path, _MISSING)

    def _match_items(self, condition: Json, items: list[Any], schemas: list[Json], path: str) -> Iterator[CaseMatch]:
        def match_item(item_condition: Any, index: int) -> CaseMatch:
            if index >= len(items):
                return Undecided(f"{path}[{index}]", _MISSING)
            return self.match_value(item_condition, items[index], get_item_schemas(schemas, index), f"{path}[{index}]")

        tuple_conditions = get_tuple_schemas(condition)
        yield from map(match_item, tuple_conditions, itertools.count())
        if isinstance(condition.get("items"), dict):
            indices = range(len(tuple_conditions), max(len(items), 1))
            yield from (match_item(condition["items"], index) for index in indices)
        if "contains" in condition and condition.get("minContains") != 0:
            yield _match_any(match_item(condition["contains"], index) for index in range(len(items)))

    def find_misspelt_argument(self, cases: Iterable[MotionCase], arguments: Json) -> str | None:
        """A name in `arguments` that the schema does not list, if they lack a part that one of `cases` tests."""
        unknown_name = self._find_unknown_argument_name(arguments, [self._parameters])
        matches_without_defaults = (self.match_value({"properties": case.when}, arguments, (), "") for case in cases)
        reasons = (match.reason for match in matches_without_defaults if isinstance(match, Undecided))
        return unknown_name if unknown_name and _MISSING in reasons else None

    def _find_unknown_argument_name(self, value: Any, schemas: Sequence[Any]) -> str | None:
        if not isinstance(value, dict):
            return None
        schemas = collect_reachable_schemas(schemas, self._parameters)
        if not any("properties" in schema for schema in schemas):
            return None
        for name, item in value.items():
            property_schemas = get_property_schemas(schemas, name)
            unknown = self._find_unknown_argument_name(item, property_schemas) if property_schemas else name
            if unknown:
                return unknown
        return None


@functools.cache
def _get_condition_validator() -> SchemaValidator:
    return SchemaValidator({})


def _get_schema_default_values(schemas: Iterable[Any]) -> list[Any]:
    return [schema["default"] for schema in schemas if isinstance(schema, dict) and "default" in schema]


def get_implied_json_types(condition: Json) -> list[str]:
    return [name for name, keywords in _KEYWORDS_BY_TYPE.items() if not keywords.isdisjoint(condition)]


def _remove_subschemas(condition: Json) -> Json:
    """Return the constraints of `condition` on the value itself.

    A keyword implies its type here, since in JSON Schema `minimum` accepts any non-number.
    """
    constraints = {keyword: part for keyword, part in condition.items() if keyword not in STRUCTURAL_KEYWORDS}
    if implied_types := get_implied_json_types(condition):
        constraints.setdefault("type", implied_types)
    constraints["properties"] = dict.fromkeys(condition.get("properties", ()), True)
    if "contains" in condition:
        constraints["contains"] = condition["contains"] if condition.keys() & {"minContains", "maxContains"} else True
        constraints.setdefault("minContains", int(constraints["contains"] is not True))
    if condition.get("items") is False:
        constraints.setdefault("maxItems", len(get_tuple_schemas(condition)))
    return constraints


def _is_value_known_to_condition(value: Any, condition: Json, schemas: Sequence[Json]) -> bool:
    """Whether the author of `condition` knew of `value`, so that a mismatch means that the case does not apply.

    Free text can say "forward" in any number of ways, and null stands for an omitted argument.
    """
    if value is None:
        return False
    if value in get_enumerated_values(schemas):
        return True
    if isinstance(value, str):
        return False
    expected_types = get_implied_json_types(condition) or list(map(_get_json_type, get_enumerated_values([condition])))
    return not expected_types or _get_json_type(value) in expected_types


def _get_json_type(value: Any) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")


def _match_all(matches: Iterable[CaseMatch]) -> CaseMatch:
    failures = [match for match in matches if match is not True]
    return False if False in failures else next(iter(failures), True)


def _match_any(matches: Iterable[CaseMatch]) -> CaseMatch:
    remaining = [match for match in matches if match is not False]
    return True if True in remaining else next(iter(remaining), False)


def _match_one(matches: Iterable[CaseMatch]) -> CaseMatch:
    results = list(matches)
    return False if results.count(True) > 1 else _match_any(results)


def generate_schema_boundary_numbers(schemas: Iterable[Json]) -> Iterator[float]:
    """Yield a number on each bound of `schemas`, and one in each interval between those bounds."""
    bounds = sorted({schema[keyword] for schema in schemas for keyword in _BOUNDS if keyword in schema})
    yield from (bound + step for bound in bounds for step in (1, -1, 0))
    yield from ((low + high) / 2 for low, high in itertools.pairwise(bounds))
    yield from (rounded for bound in bounds for rounded in (math.floor(bound), math.ceil(bound)))


def check_argument_case_satisfiable(case: MotionCase, validator: SchemaValidator) -> None:
    """Raise ValueError if `case` names a part or a value that the validator's schema does not allow."""
    try:
        _check_condition({"properties": case.when}, [validator.schema], "", validator)
    except ValidationLimitError as error:
        raise ValueError(f"the case cannot be checked: {error}") from None


def _check_condition(condition: Any, schemas: list[Any], path: str, validator: SchemaValidator) -> None:
    if not isinstance(condition, dict) or not schemas:
        return
    expanded = collect_reachable_schemas(schemas, validator.schema)
    if path:
        _check_values(condition, schemas, path, validator)
    known_names = [name for schema in expanded for name in schema.get("properties", ())]
    for name, property_condition in condition.get("properties", {}).items():
        if known_names and name not in known_names:
            raise ValueError(f"'{path}' has no property '{name}'.{suggest_closest_name(name, known_names)}")
        property_path = f"{path}.{name}" if path else name
        _check_condition(property_condition, get_property_schemas(expanded, name), property_path, validator)
    tuple_conditions = get_tuple_schemas(condition)
    for index, item_condition in enumerate(tuple_conditions):
        _check_condition(item_condition, get_item_schemas(expanded, index), f"{path}[{index}]", validator)
    if not any(map(get_tuple_schemas, expanded)):
        for keyword in ("items", "contains"):
            _check_condition(condition.get(keyword), get_item_schemas(expanded, 0), f"{path}[]", validator)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in condition.get(keyword, ()):
            _check_condition(branch, schemas, path, validator)


def _check_values(condition: Json, schemas: list[Any], path: str, validator: SchemaValidator) -> None:
    def is_allowed(value: Any) -> bool:
        return any(validator.is_valid(value, schema) for schema in schemas)

    expanded = collect_reachable_schemas(schemas, validator.schema)
    enumerated = get_enumerated_values(expanded)
    problem = f"no allowed value of '{path}' fits the case"
    allowed_values = f". Its values: {', '.join(map(repr, enumerated[:10]))}" if enumerated else ""
    if rejected := [value for value in get_enumerated_values([condition]) if not is_allowed(value)]:
        raise ValueError(f"{problem}'s {rejected[0]!r:.80}{allowed_values}")

    constraints = _remove_subschemas(condition)
    if get_enumerated_values([condition]):
        candidates = get_enumerated_values([condition])
    elif all(get_enumerated_values([schema]) for schema in expanded if not _is_reference_or_combinator_only(schema)):
        candidates = enumerated
    else:
        candidates = _generate_non_enum_candidate_values(constraints, expanded)
    matching_values = (value for value in candidates if _get_condition_validator().is_valid(value, constraints))
    if candidates and not any(map(is_allowed, matching_values)):
        raise ValueError(problem + allowed_values)


def _is_reference_or_combinator_only(schema: Json) -> bool:
    """Whether `schema` allows no value but through the schemas that it refers to or combines."""
    return not get_enumerated_values([schema]) and not schema.keys().isdisjoint(("$ref", "anyOf", "oneOf", "allOf"))


def _generate_non_enum_candidate_values(condition: Json, schemas: list[Json]) -> list[Any]:
    """Return values of which one must match `condition` if any allowed value does, or [] if none are known."""
    condition_types = {"number" if name == "integer" else name for name in get_schema_types(condition)}
    typed_schemas = [schema for schema in schemas if not _is_reference_or_combinator_only(schema)]
    declared_types = {
        "number" if name == "integer" else name for schema in typed_schemas for name in get_schema_types(schema)
    }
    if condition_types and all(map(get_schema_types, typed_schemas)) and condition_types.isdisjoint(declared_types):
        return [None]
    parts = [part for schema in (condition, *schemas) for _, part in iter_subschemas(schema)]
    if condition_types != {"number"} or any("multipleOf" in part or "not" in part for part in parts):
        return []
    return [*generate_schema_boundary_numbers(parts), *get_enumerated_values(parts), 0, 0.5]
