"""`jsonschema` with a step budget, ECMA-262 patterns and a decimal `multipleOf`."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any

lazy from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
lazy from jsonschema.protocols import Validator
lazy from referencing import Registry
lazy from referencing.exceptions import Unresolvable

from rooftop_agents.request import Json
from rooftop_agents.text import format_single_line
from rooftop_agents.validation.budget import ValidationLimitError, get_validation_step_budget, limit_validation_steps
from rooftop_agents.validation.patterns import compile_pattern
from rooftop_agents.validation.traversal import iter_subschemas

MAX_KEYWORD_DEPTH = 120

type _Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError] | None]


class SchemaValidator:
    """Its methods raise ValidationLimitError where they cannot reach a result.

    `schema` is a copy of the given one, and only parts of that copy may be passed as `subschema`.
    """

    def __init__(self, schema: Json) -> None:
        self.schema = copy.deepcopy(schema)
        # At a subschema with `$schema`, jsonschema would switch to its own, unbounded class.
        for _, subschema in iter_subschemas(self.schema):
            subschema.pop("$schema", None)
        # With an empty registry, a $ref is never fetched.
        self._validator = _create_step_limited_validator_class(get_schema_validator_class(schema))(
            self.schema, registry=Registry()
        )

    def find_error(self, instance: Any, subschema: Any = None) -> ValidationError | None:
        validator = self._validator if subschema is None else self._validator.evolve(schema=subschema)
        with limit_validation_steps():
            try:
                return next(validator.iter_errors(instance), None)
            except Unresolvable, RecursionError:
                raise ValidationLimitError("a $ref of the schema cannot be resolved") from None

    def is_valid(self, instance: Any, subschema: Any = None) -> bool:
        return self.find_error(instance, subschema) is None


def get_schema_validator_class(schema: Json) -> type[Validator]:
    """Return the validator class for `schema`. Without `$schema` it is draft 2020-12, or 7 if `items` is a list."""
    has_tuple = any(isinstance(subschema.get("items"), list) for _, subschema in iter_subschemas(schema))
    default = Draft7Validator if has_tuple else Draft202012Validator
    return validators.validator_for({"$schema": str(schema.get("$schema"))}, default)


def describe_error(error: ValidationError) -> str:
    path = ".".join(map(str, error.absolute_path))
    return format_single_line(f"{path}: {error.message}" if path else error.message, 200)


@functools.cache
def _create_step_limited_validator_class(dialect: type[Validator]) -> type[Validator]:
    original: dict[str, _Keyword] = dict(dialect.VALIDATORS)
    replacements: dict[str, _Keyword] = {
        "pattern": _apply_pattern,
        "patternProperties": _apply_pattern_properties,
        "multipleOf": _apply_multiple_of,
        "enum": functools.partial(_apply_enum, original["enum"]),
        "additionalProperties": functools.partial(_apply_additional_properties, original["additionalProperties"]),
    }
    keywords = {
        name: _wrap_keyword_with_step_budget(name, replacements.get(name, keyword))
        for name, keyword in original.items()
    }
    bounded_class: type[Validator] = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    return bounded_class


def _wrap_keyword_with_step_budget(name: str, keyword: _Keyword) -> _Keyword:
    def apply_keyword(validator: Any, value: Any, instance: Any, schema: Any) -> list[ValidationError]:
        budget = get_validation_step_budget()
        value_size, instance_size = _get_size(value), _get_size(instance)
        # jsonschema compares the items of `uniqueItems` in pairs.
        pair_count = instance_size**2 if name == "uniqueItems" else 0
        budget.spend_steps(1 + (value_size + instance_size + pair_count) / 20)
        if budget.depth >= MAX_KEYWORD_DEPTH:
            raise ValidationLimitError(f"the schema applies more than {MAX_KEYWORD_DEPTH} keywords within each other")
        budget.depth += 1
        try:
            errors = list(itertools.islice(keyword(validator, value, instance, schema) or (), 1))
        finally:
            budget.depth -= 1
        budget.spend_steps(sum(len(error.message) for error in errors) / 200)
        return errors

    return apply_keyword


def _get_size(value: Any) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _search_pattern(pattern: str, text: str) -> bool:
    return compile_pattern(pattern).search(text, get_validation_step_budget())


def _apply_pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _search_pattern(pattern, instance):
        yield ValidationError(f"{instance[:80]!r} does not match {pattern!r}")


def _apply_pattern_properties(validator: Any, patterns: Json, instance: Any, schema: Json) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    for pattern, name in itertools.product(patterns, instance):
        if _search_pattern(pattern, name):
            yield from validator.descend(instance[name], patterns[pattern], path=name)


def _apply_additional_properties(
    original: _Keyword, validator: Any, value: Any, instance: Any, schema: Json
) -> Iterable[ValidationError] | None:
    if not isinstance(instance, dict):
        return None
    patterns = schema.get("patternProperties", ())
    matching = {name for name in instance for pattern in patterns if _search_pattern(pattern, name)}
    unmatched = {name: item for name, item in instance.items() if name not in matching}
    return original(validator, value, unmatched, {"properties": schema.get("properties", {})})


def _apply_multiple_of(validator: Any, divisor: float, instance: Any, schema: Json) -> Iterator[ValidationError]:
    """Divide the numbers as they are written: in binary floating point, 0.3 is no multiple of 0.1."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(divisor)):
        yield ValidationError(f"{instance!r} is not a multiple of {divisor}")


def _apply_enum(
    original: _Keyword, validator: Any, values: list[Any], instance: Any, schema: Json
) -> Iterable[ValidationError] | None:
    """`in` is many times faster than jsonschema's comparison, from which it differs only on booleans, 0 and 1."""
    if isinstance(instance, list | dict) or instance in (0, 1):
        return original(validator, values, instance, schema)
    return None if instance in values else [ValidationError(f"{instance!r} is not one of {values[:20]!r}")]
