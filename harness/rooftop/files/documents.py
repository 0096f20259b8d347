"""Read users' YAML and JSON files, and report each error with its line and field."""

import difflib
import functools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from rooftop.errors import InputError
from rooftop.files import yaml_prompts
from rooftop.files.json_values import UnquotedScalar
from rooftop.files.path_policy import AllowedPaths, PathPolicy
from rooftop.files.paths import parse_user_path
from rooftop.files.text import read_text

MAX_DOCUMENT_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
MAX_CHARACTERS = 4_000_000
"""Values and characters are counted with every alias expanded."""

_ESCAPED_PAIR = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
"""JSON spells an emoji as two escapes, which YAML does not take."""

_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
"""The characters at which the YAML parser counts a new line."""

_NULLS = ("", "~", "null")

type Location = tuple[str | int, ...]


def suggest_closest_name(word: str, names: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the one of `names` closest to `word`, or else ""."""
    names_by_lowercase = {name.lower(): name for name in names}
    matches = difflib.get_close_matches(word.lower()[:200], names_by_lowercase, n=1)
    return f" Did you mean '{names_by_lowercase[matches[0]]}'?" if matches else ""


def normalize_name(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def _list_literal_choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [
        choice for part in get_args(annotation) if get_origin(part) is Literal for choice in _list_literal_choices(part)
    ]


class InputModel(BaseModel):
    """A mapping from a user's file. Names and choices are case-insensitive, and a misspelling gets a suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    accepts_shorthand: ClassVar[bool] = False
    """Whether a string is accepted instead of the mapping."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        json_schema = handler(schema)
        if cls.accepts_shorthand:
            handler.resolve_ref_schema(json_schema)["type"] = ["object", "string"]
        return json_schema

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        """Return `data` as a full mapping, if it is in a shorthand form."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _normalize_fields(cls, data: Any) -> Any:
        data = cls.expand_shorthand(data)
        if not isinstance(data, dict):
            return data
        normalized = {}
        for key, value in data.items():
            name = normalize_name(str(key))
            if name in normalized:
                raise PydanticCustomError("named", "is given twice.", {"key": key})
            if name not in cls.model_fields and cls.model_config["extra"] == "allow":
                normalized[name] = value
                continue
            if name not in cls.model_fields:
                advice = (
                    suggest_closest_name(name, cls.model_fields)
                    or f" The fields here are: {', '.join(cls.model_fields)}."
                )
                if value is None:
                    advice += " If it is part of a text, put that text in quotes."
                raise PydanticCustomError("named", "is not a field.{advice}", {"key": key, "advice": advice})
            choices = {
                normalize_name(choice): choice for choice in _list_literal_choices(cls.model_fields[name].annotation)
            }
            normalized[name] = choices.get(normalize_name(value), value) if isinstance(value, str) else value
        return normalized


@dataclass
class Document:
    """A parsed YAML or JSON file. Every scalar but null stays text, so `say: No` is no boolean; pydantic converts."""

    path: Path | str
    data: Any = None
    line_numbers: dict[Location, int] = field(default_factory=dict)
    allow_path: AllowedPaths = ()

    def build_error(self, location: Location, problem: str) -> InputError:
        normalized_location = tuple(normalize_name(step) if isinstance(step, str) else step for step in location)
        prefixes = (normalized_location[:size] for size in range(len(normalized_location), -1, -1))
        line = next((self.line_numbers[prefix] for prefix in prefixes if prefix in self.line_numbers), None)
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in location).lstrip(".")
        position = f"{self.path}, line {line}" if line else str(self.path)
        field_prefix = f"{name}: " if name else ""
        return InputError(f"{position}: {field_prefix}{problem}")

    @functools.cached_property
    def path_policy(self) -> PathPolicy:
        return PathPolicy.for_document(Path(self.path), self.allow_path)

    def resolve_path(self, name: str, location: Location) -> Path:
        """Return the path `name`, relative to this file, if `path_policy` allows it. `location` is the field of `name`.

        This is the only way in which a document may name a file.
        """
        policy = self.path_policy
        try:
            return policy.check_path(Path(self.path).parent / parse_user_path(name.replace("\\", "/")))
        except InputError as error:
            raise self.build_error(location, str(error)) from None

    def validate_as[Model: BaseModel](self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            details = error.errors()
            # A list whose entries are all wrong also counts as too short, which would only mislead.
            parents = {detail["loc"][:size] for detail in details for size in range(len(detail["loc"]))}
            causes = [detail for detail in details if detail["type"] != "too_short" or detail["loc"] not in parents]
            errors = [str(self.build_error(*_describe_validation_error(detail))) for detail in causes[:5]]
            raise InputError("\n".join(errors)) from None


def _describe_validation_error(detail: ErrorDetails) -> tuple[Location, str]:
    context, actual = detail.get("ctx", {}), detail["input"]
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "named":
        return (*detail["loc"], str(context["key"])), message
    if detail["type"] == "missing":
        return detail["loc"], "is missing."
    if detail["type"] in ("model_type", "dict_type"):
        message = "Input should be a mapping of names to values"
    if detail["type"] in ("tuple_type", "list_type"):
        message = "Input should be a list"
    if detail["type"] == "too_short" and not actual:
        return detail["loc"], "is empty."
    if detail["type"] == "string_type" and isinstance(actual, dict):
        return detail["loc"], "should be text. Text that holds ': ' or begins with '{' needs quotes."
    if not isinstance(actual, str) or detail["type"] == "value_error":
        return detail["loc"], f"{message.rstrip('.')}."
    suggestion = (
        suggest_closest_name(actual, context["expected"].split("'")[1::2]) if detail["type"] == "literal_error" else ""
    )
    return detail["loc"], f"{message.rstrip('.')}, not '{actual[:60]}'.{suggestion}"


class _DocumentBuilder:
    """Builds a document from parser events, so that the size limits apply before the memory is allocated."""

    def __init__(self, document: Document, events: Iterator[yaml.Event], text: str) -> None:
        self.document, self.events = document, events
        self.source_lines = _LINE_BREAK.split(text)
        self.unused_prompt_anchors: dict[str, tuple[Location, yaml.ScalarEvent]] = {}
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        self.value_count = self.character_count = self.max_depth_seen = 0

    def build_value(self, event: Any, location: Location) -> Any:
        self.document.line_numbers.setdefault(location, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.document.build_error(location, f"*{event.anchor} names no anchor. If it is text, quote it.")
            self.unused_prompt_anchors.pop(event.anchor, None)
            value, value_count, character_count, depth = self.anchors[event.anchor]
            self.enforce_size_limits(location, value_count, character_count, depth)
            return value
        value_count, character_count = self.value_count, self.character_count
        outer_depth, self.max_depth_seen = self.max_depth_seen, 0
        self.enforce_size_limits(location, 1, len(getattr(event, "value", "")), 0)
        if isinstance(event, yaml.ScalarEvent):
            value = _build_scalar(event)
            self.check_prompt(event, location)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.build_sequence(location, is_flow=bool(event.flow_style))
        else:
            value = self.build_mapping(location, is_flow=event.flow_style)
        if event.anchor:
            size = (
                self.value_count - value_count,
                self.character_count - character_count,
                self.max_depth_seen - len(location),
            )
            self.anchors[event.anchor] = (value, *size)
        self.max_depth_seen = max(outer_depth, self.max_depth_seen)
        return value

    def enforce_size_limits(self, location: Location, value_count: int, character_count: int, depth: int) -> None:
        self.value_count += value_count
        self.character_count += character_count
        self.max_depth_seen = max(self.max_depth_seen, len(location) + depth)
        if self.max_depth_seen > MAX_DEPTH:
            raise self.document.build_error(location[:3], f"is nested deeper than the limit of {MAX_DEPTH} levels.")
        if self.value_count > MAX_VALUES or self.character_count > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise self.document.build_error(location[:3], f"with its aliases written out, the file passes {limit}.")

    def iter_collection_events(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def check_prompt(self, scalar: yaml.ScalarEvent, location: Location) -> None:
        if not yaml_prompts.is_prompt_location(location):
            return
        self.raise_on_problem(yaml_prompts.find_yaml_tag_or_comment_error(scalar, self.source_lines), location)
        if scalar.anchor and not scalar.style:
            self.unused_prompt_anchors[scalar.anchor] = location, scalar

    def raise_on_problem(self, problem: str | None, location: Location) -> None:
        if problem:
            raise self.document.build_error(location, problem)

    def build_sequence(self, location: Location, *, is_flow: bool) -> list[Any]:
        entries: list[Any] = []
        scalars = []
        for event in self.iter_collection_events():
            entries.append(self.build_value(event, (*location, len(entries))))
            if isinstance(event, yaml.ScalarEvent):
                scalars.append(event)
        if is_flow and yaml_prompts.is_prompt_location(location):
            holds_sentences = location[0] != "factors"
            self.raise_on_problem(
                yaml_prompts.find_flow_sequence_comma_error(scalars, holds_sentences=holds_sentences), location
            )
        return entries

    def build_mapping(self, location: Location, *, is_flow: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        previous_prompt = None
        for key in self.iter_collection_events():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.document.build_error(
                    location, "has a name that is not text. Text with '{' or '[' needs quotes."
                )
            key_location = (*location, normalize_name(key.value))
            self.document.line_numbers[key_location] = key.start_mark.line + 1 if key.start_mark else 0
            if key.value in mapping:
                raise self.document.build_error(key_location, "is given twice.")
            event = next(self.events)
            mapping[key.value] = self.build_value(event, key_location)
            if previous_prompt and mapping[key.value] is None:
                self.raise_on_problem(
                    yaml_prompts.find_flow_mapping_comma_error(previous_prompt, key, self.source_lines), key_location
                )
            is_flow_scalar = is_flow and isinstance(event, yaml.ScalarEvent)
            previous_prompt = event if is_flow_scalar and yaml_prompts.is_prompt_location(key_location) else None
        return self.apply_yaml_merge_key(mapping, location)

    def apply_yaml_merge_key(self, mapping: dict[str, Any], location: Location) -> dict[str, Any]:
        """Apply the merge key `<<`. Keys of `mapping` take precedence, and then those of earlier parents."""
        parents = mapping.pop("<<", [])
        merged: dict[str, Any] = {}
        for parent in reversed(parents) if isinstance(parents, list) else [parents]:
            if not isinstance(parent, dict):
                raise self.document.build_error((*location, "<<"), "can merge only mappings.")
            merged |= parent
        return merged | mapping


def _build_scalar(event: yaml.ScalarEvent) -> str | None:
    if event.style:
        return str(event.value)
    return None if event.value in _NULLS else UnquotedScalar(event.value)


def _advise_on_syntax_error(line: str, language: str) -> str:
    if line.lstrip().startswith("```"):
        return "Remove the Markdown fence."
    if language == "JSON":
        return "Check the commas, quotes and brackets, and remove any comment."
    return "Indent with spaces, not tabs." if "\t" in line else "Check the indents, and quote text that holds ': '."


def read_document(path: Path) -> Document:
    document = read_document_of_any_root_type(path)
    if not isinstance(document.data, dict):
        raise InputError(f"{path}, line 1: the file should hold lines of the form 'field: value', but it holds none.")
    document.data.pop("$schema", None)
    return document


def read_document_of_any_root_type(path: Path) -> Document:
    """Read the YAML or JSON file `path`, whose top-level value may be of any type."""
    text = read_text(path, MAX_DOCUMENT_BYTES)
    if no_break_indent := re.search("^[ -]*\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, no_break_indent.start()) + 1
        raise InputError(f"{path}, line {line}: is indented with no-break spaces, as web pages copy. Use plain ones.")
    document = Document(path)
    language = "JSON" if path.suffix.lower() == ".json" else "YAML"
    if text.lstrip().startswith(("{", "[")):
        text = _ESCAPED_PAIR.sub(lambda match: json.loads(f'"{match[0]}"') if match[1] else match[0], text)
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder = _DocumentBuilder(document, events, text)
    try:
        for event in events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            if document.data is None:
                document.data = builder.build_value(event, ())
            elif getattr(event, "value", None) != "":
                raise InputError(f"{path} holds several YAML documents. Keep one.")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):
            raise InputError(
                f"{path}, line {line + 1}: is nested deeper than the limit of {MAX_DEPTH} levels."
            ) from None
        advice = _advise_on_syntax_error("".join(text.split("\n")[line : line + 1]), language)
        if ":\xa0" in text:
            advice = f"Replace the no-break space after a colon with a plain one. {advice}"
        raise InputError(f"{path}, line {line + 1}: not valid {language}: {error.problem}. {advice}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid {language}: {' '.join(str(error).split())}") from None
    for location, scalar in builder.unused_prompt_anchors.values():
        raise document.build_error(location, yaml_prompts.describe_unused_anchor(scalar))
    return document
