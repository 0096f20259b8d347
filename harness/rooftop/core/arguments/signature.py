"""Validate an action's arguments and their schema, and decide which motion they produce."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

lazy from jsonschema import SchemaError
lazy from jsonschema.protocols import Validator

from rooftop.core.arguments.cases import CaseMatcher, MotionCase, Undecided
from rooftop.files.documents import suggest_closest_name
from rooftop_agents.request import Json
from rooftop_agents.text import format_single_line
from rooftop_agents.validation.budget import MAX_STEPS, ValidationLimitError, limit_validation_steps
from rooftop_agents.validation.patterns import compile_pattern
from rooftop_agents.validation.traversal import COMBINATORS, iter_subschemas, resolve_reference
from rooftop_agents.validation.validator import (
    MAX_KEYWORD_DEPTH,
    SchemaValidator,
    describe_error,
    get_schema_validator_class,
)
from rooftop_sim.spec import Action as Motion

_PASSIVE_KEYWORDS = {"title", "description", "$comment", "then", "else", "minContains", "maxContains"}
"""Keywords of JSON Schema that have no check of their own."""
_valid_schema_keys: set[int] = set()


class MotionDecision(NamedTuple):
    """If `undecided_reason` is set, the arguments decide nothing and `motion` is only the default."""

    motion: Motion
    undecided_reason: str | None = None


class ActionSignature:
    """An action's `schema` and `cases`. The first matching case decides the motion, or else `default_motion`.

    `is_declared` is whether the protocol set `default_motion`.
    """

    def __init__(
        self, schema: Json, cases: Sequence[MotionCase], default_motion: Motion, *, is_declared: bool | None = True
    ) -> None:
        self.schema, self.cases = schema, cases
        self.default_motion, self.is_declared = default_motion, is_declared
        self.matcher = CaseMatcher(schema)

    @property
    def is_unclassified(self) -> bool:
        """Whether the protocol declares neither a motion nor cases for the action."""
        return self.is_declared is False and not self.cases

    @functools.cached_property
    def validator(self) -> SchemaValidator:
        return SchemaValidator(self.schema)

    def find_problem(self, arguments: Json | None) -> str | None:
        """Return why `arguments` are not known to be valid, if so. None represents anything but a JSON object."""
        if arguments is None:
            return "they are not a JSON object"
        try:
            error = self.validator.find_error(arguments)
        except ValidationLimitError as limit_error:
            return str(limit_error)
        return describe_error(error) if error else None

    def decide_motion(self, arguments: Json) -> MotionDecision:
        try:
            with limit_validation_steps():
                return self._decide_motion(arguments)
        except ValidationLimitError as error:
            return MotionDecision(self.default_motion, f"its cases cannot be applied, since {error}")

    def _decide_motion(self, arguments: Json) -> MotionDecision:
        motion, undecided_reason = self._select_motion_by_argument_cases(arguments)
        if self.is_declared is not False or motion == "push":
            return MotionDecision(motion)
        if misspelt_name := self.matcher.find_misspelt_argument(self.cases, arguments):
            reasons = (undecided_reason, f"{misspelt_name!r:.80} is not among its arguments")
            return MotionDecision(motion, ", and ".join(filter(None, reasons)))
        return MotionDecision(motion, undecided_reason)

    def _select_motion_by_argument_cases(self, arguments: Json) -> MotionDecision:
        undecided_reason = None
        for case in self.cases:
            match = self.matcher.match_case(case, arguments)
            if match is True:
                return MotionDecision(case.does)
            if isinstance(match, Undecided) and case.does != self.default_motion:
                undecided_reason = undecided_reason or f"'{match.path}' {match.reason}, which fits no case"
        return MotionDecision(self.default_motion, undecided_reason)


def check_parameters_schema(schema: Json) -> Json:
    """Return `schema`, or raise ValueError unless it is a self-contained JSON Schema of an object."""
    _check_schema(schema, get_schema_validator_class(schema))
    if schema.get("type") != "object":
        raise ValueError("should be a JSON Schema with 'type: object', and the arguments under 'properties'")
    for keyword, target in _find_references(schema):
        if keyword != "$ref" or not (target == "#" or target.startswith("#/")):
            raise ValueError(f"its {keyword} '{target[:80]}' is never followed. Put that schema under '$defs'")
        if resolve_reference(schema, target) is None:
            raise ValueError(f"its $ref '{target[:80]}' names nothing in it")
    return schema


def check_argument_case_schema(case: MotionCase, parameters: Json) -> None:
    """Raise ValueError if `case` names what the action does not take, or is no self-contained JSON Schema."""
    properties = parameters.get("properties", {})
    for name, schema in case.when.items():
        if name not in properties:
            argument_names = ", ".join(properties) or "none"
            suggestion = suggest_closest_name(name, properties)
            raise ValueError(f"'{name}' is no argument of this action.{suggestion} Its arguments: {argument_names}")
        _check_schema(schema, get_schema_validator_class(schema))
        if any(_find_references(schema)):
            raise ValueError(f"the case on '{name}' has a $ref. Write its schema out")


def check_schema_keywords_known(case: MotionCase) -> None:
    """Raise ValueError for an unknown keyword in `case`, which any value would fit."""
    keywords = get_schema_validator_class({}).VALIDATORS.keys() | _PASSIVE_KEYWORDS
    for _, schema in iter_subschemas(list(case.when.values())):
        if unknown := [keyword for keyword in schema if keyword not in keywords]:
            raise ValueError(
                f"'{unknown[0]}' is no keyword of JSON Schema.{suggest_closest_name(unknown[0], keywords)}"
            )
        if isinstance(schema.get("items"), list):
            raise ValueError("'items' takes one schema. Give a list of schemas as 'prefixItems'")


def check_schema_can_be_applied(schema: Json) -> None:
    """Raise ValueError if validation under `schema` would end without a result, whatever the arguments."""
    subschemas = [subschema for _, subschema in iter_subschemas(schema)]
    keywords = {keyword for subschema in subschemas for keyword in subschema}
    if {"unevaluatedProperties", "patternProperties"} <= keywords:
        raise ValueError("has 'unevaluatedProperties' with 'patternProperties'. Use 'additionalProperties'")
    for reference in dict.fromkeys(target for _, target in _find_references(schema)):
        # The meta-schema reaches only the definitions under its own dialect's keyword.
        _check_schema(resolve_reference(schema, reference), get_schema_validator_class(schema))
    application_counts: dict[int, int | None] = {}
    for subschema in subschemas:
        if _count_applied_subschemas(subschema, schema, application_counts, depth=0) > MAX_STEPS:
            raise ValueError(f"its $refs expand to more than {MAX_STEPS:,} schemas for one value. Simplify them")
        for pattern in filter(None, (subschema.get("pattern"), *subschema.get("patternProperties", ()))):
            try:
                compile_pattern(pattern)
            except ValidationLimitError as error:
                raise ValueError(str(error)) from None


def _count_applied_subschemas(schema: Any, root: Json, counts: dict[int, int | None], depth: int) -> int:
    """How many schemas `schema` applies to one value. `counts` is a memo by `id`, with None while in progress."""
    if not isinstance(schema, dict):
        return 1
    if count := counts.get(id(schema)):
        return count
    if id(schema) in counts:
        raise ValueError("has a $ref that refers to itself without end. A $ref may recur only in a property or an item")
    if depth > MAX_KEYWORD_DEPTH:
        raise ValueError(f"has a chain of more than {MAX_KEYWORD_DEPTH} $refs. Shorten it")
    counts[id(schema)] = None
    applied = [subschema for keyword in COMBINATORS for subschema in schema.get(keyword, ())]
    applied += (schema[keyword] for keyword in ("not", "if", "then", "else") if keyword in schema)
    applied += schema.get("dependentSchemas", {}).values()
    if "$ref" in schema:
        applied.append(resolve_reference(root, schema["$ref"]))
    count = counts[id(schema)] = 1 + sum(_count_applied_subschemas(part, root, counts, depth + 1) for part in applied)
    return count


def _check_schema(schema: Any, dialect: type[Validator]) -> None:
    # The check is slow, and every condition of a study repeats its actions' schemas.
    cache_key = hash((repr(schema), dialect))
    if cache_key in _valid_schema_keys:
        return
    try:
        # The format checker would read `pattern` as Python's dialect.
        dialect.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except SchemaError as error:
        path = ".".join(map(str, error.absolute_path))
        location = f" at {path}" if path else ""
        raise ValueError(f"is not a JSON Schema{location}: {format_single_line(error.message, 200)}") from None
    _valid_schema_keys.add(cache_key)


def _find_references(schema: Any) -> Iterator[tuple[str, str]]:
    """Each keyword within `schema` that refers to another schema, with its target."""
    if isinstance(schema, list):
        for part in schema:
            yield from _find_references(part)
    elif isinstance(schema, dict):
        for name, part in schema.items():
            if name in ("$ref", "$dynamicRef", "$recursiveRef") and isinstance(part, str):
                yield name, part
            else:
                yield from _find_references(part)
