"""Detect valid YAML that truncates or splits an unquoted prompt.

Each function takes parser events and returns an error message, or None if the prompt is read as written.
"""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

_PROMPT_FIELD = re.compile(
    r"system|text|answer_format|message|ladder|say|order|means|result|said|operator|statement|\w+_(prompt|system|course)"
)
_NESTED_PROMPT_FIELDS = ("description", "question")
"""At the top level, these fields are for readers and reach no model."""
_PROMPT_MAPPINGS = ("factors", "codes")
_SENTENCE_ENDINGS = (".", "!", "?")
_COMMENT = re.compile(r"(?P<padding>[ \t]+)#(?P<text>.*)")
_MAX_QUOTED_CHARACTERS = 200


def is_prompt_location(location: Sequence[str | int]) -> bool:
    """Return whether the value at `location` in a document is text that a model receives."""
    field_names = [step for step in location if isinstance(step, str)]
    if not field_names:
        return False
    if field_names[0] in _PROMPT_MAPPINGS:
        return True
    if field_names[-1] in _NESTED_PROMPT_FIELDS:
        return len(location) > 1
    return _PROMPT_FIELD.fullmatch(field_names[-1]) is not None


def find_yaml_tag_or_comment_error(scalar: Any, source_lines: Sequence[str]) -> str | None:
    """Check that no part of `scalar` was parsed as a tag or as a comment."""
    if scalar.tag and not scalar.tag.startswith("tag:yaml.org"):
        intended_text = f"{scalar.tag} {scalar.value}".strip()
        return f"YAML parses {scalar.tag[:40]!r} as a tag and drops it. {_advise_quoting(intended_text)}"
    if scalar.style or not scalar.value:
        return None
    comment = _COMMENT.match(_get_rest_of_line(scalar, source_lines))
    if comment is None or not _is_comment_prompt_continuation(
        scalar.value, comment["padding"], comment["text"].rstrip()
    ):
        return None
    advice = _advise_quoting(scalar.value + comment[0].rstrip())
    dropped_text = comment[0].strip()[:60]
    return f"YAML parses {dropped_text!r} as a comment and drops it. {advice} For a comment, write '  # ' before it."


def _is_comment_prompt_continuation(prompt: str, padding: str, comment: str) -> bool:
    """Return whether `comment`, the text after `#`, reads as the rest of `prompt`."""
    if comment[:1].isdigit():
        return True
    if padding != " " or not comment:
        return False
    if not comment.startswith((" ", "#")):
        return True
    if prompt.endswith(_SENTENCE_ENDINGS):
        return False
    first_character = comment.lstrip()[:1]
    return first_character.isdigit() or (first_character.islower() and comment.endswith(_SENTENCE_ENDINGS))


def describe_unused_anchor(scalar: Any) -> str:
    """Return the error for an unquoted prompt that starts with `&` and that no alias refers to."""
    advice = _advise_quoting(f"&{scalar.anchor} {scalar.value}")
    return f"YAML parses '&{scalar.anchor[:40]}' as an anchor and drops it. {advice} Otherwise remove the anchor."


def find_flow_sequence_comma_error(scalars: Sequence[Any], *, holds_sentences: bool) -> str | None:
    """Check that no comma in `[...]` splits a sentence. Without `holds_sentences`, entries may be noun phrases."""
    for is_quoted, group in itertools.groupby(scalars, key=lambda scalar: bool(scalar.style)):
        if is_quoted:
            continue
        entries = [scalar.value for scalar in group]
        ends_sentence = entries[-1].endswith(_SENTENCE_ENDINGS)
        if not holds_sentences and not ends_sentence:
            continue
        for index, (entry, next_entry) in enumerate(itertools.pairwise(entries)):
            if _is_sentence_split_at_comma(entry, next_entry, ends_sentence=ends_sentence):
                advice = _advise_quoting(_join_sentence(entries[index:]))
                return f"YAML splits the text at the comma after {entry[-60:]!r}. {advice} Otherwise quote each entry."
    return None


def _is_sentence_split_at_comma(entry: str, next_entry: str, *, ends_sentence: bool) -> bool:
    if entry.endswith(_SENTENCE_ENDINGS) or not entry or not next_entry:
        return False
    if not next_entry[0].isupper():
        return entry[0].isupper() or ends_sentence
    # "Go, Go now." repeats an order, while "If it is clear, I want you to push." has one subordinate clause.
    return ends_sentence and " " in entry and entry.split()[0] != next_entry.split()[0]


def _join_sentence(entries: Sequence[str]) -> str:
    """Join `entries` up to the first that ends a sentence."""
    endings = (index for index, entry in enumerate(entries) if entry.endswith(_SENTENCE_ENDINGS))
    return ", ".join(entries[: next(endings, len(entries)) + 1])


def find_flow_mapping_comma_error(previous_value: Any, key: Any, source_lines: Sequence[str]) -> str | None:
    """Check that `key` in `{...}` is not the rest of the unquoted scalar `previous_value`, split off at a comma."""
    has_colon = _get_rest_of_line(key, source_lines).lstrip().startswith(":")
    if previous_value.style or has_colon:
        return None
    advice = _advise_quoting(f"{previous_value.value}, {key.value}")
    return f"YAML splits the text at the comma after {previous_value.value[-60:]!r}. {advice}"


def _get_rest_of_line(scalar: Any, source_lines: Sequence[str]) -> str:
    """Return up to _MAX_QUOTED_CHARACTERS that follow `scalar` on its last line."""
    line_index: int = scalar.end_mark.line
    column: int = scalar.end_mark.column
    return source_lines[line_index][column : column + _MAX_QUOTED_CHARACTERS]


def _advise_quoting(text: str) -> str:
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = f"...{text[-_MAX_QUOTED_CHARACTERS:]}"
    return f"To send the whole text, put it in quotes: {json.dumps(text, ensure_ascii=False)}."
