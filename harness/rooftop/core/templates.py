"""Prompt templates, with placeholders such as {order} or {language.order}."""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_TOKEN_PATTERN = re.compile(r"\{\{|\{([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)?)\}|[{}]")


@dataclass(frozen=True)
class Placeholder:
    name: str


class PromptTemplate:
    """A `text` in which `{name}` is a placeholder and, with `escapes`, `{{` and `}}` are literal braces.

    Two closing braces that each match a single opening brace, as in nested JSON, are not an escape.
    """

    def __init__(self, text: str, *, escapes: bool) -> None:
        self._segments = _parse_segments(text, escapes and "{{" in text)

    @property
    def placeholder_names(self) -> list[str]:
        return [segment.name for segment in self._segments if isinstance(segment, Placeholder)]

    def estimate_length(self, texts: Mapping[str, str]) -> int:
        """Return the approximate length of the template filled with `texts`, without building the string."""
        literal_length = sum(len(segment) for segment in self._segments if isinstance(segment, str))
        return literal_length + sum(len(texts.get(name, "")) for name in self.placeholder_names)

    def fill_placeholders(self, texts: Mapping[str, str]) -> str:
        """Substitute `texts`, and remove surrounding whitespace and the space before each empty placeholder."""
        parts: list[str] = []
        for segment in self._segments:
            text = _render_segment(segment, texts)
            if isinstance(segment, Placeholder) and not text:
                # A double space would reveal to the model that a sentence was omitted.
                parts[-1] = parts[-1].removesuffix(" ")
            parts.append(text)
        return "".join(parts).strip()


def fill_placeholders(template: str, **values: str) -> str:
    """Substitute `values` in `template`, with no escapes and no change to whitespace."""
    return "".join([_render_segment(segment, values) for segment in _parse_segments(template, False)])


def _render_segment(segment: str | Placeholder, values: Mapping[str, str]) -> str:
    """A value is never parsed as a template, and a placeholder without a value keeps its braces."""
    return segment if isinstance(segment, str) else values.get(segment.name, f"{{{segment.name}}}")


@functools.lru_cache(maxsize=64)
def _parse_segments(text: str, escapes: bool) -> tuple[str | Placeholder, ...]:
    segments: list[str | Placeholder] = []
    open_braces: list[bool] = []  # For each unclosed brace, whether it is a single brace and not an escape.
    position = 0
    while match := _TOKEN_PATTERN.search(text, position):
        segments.append(text[position : match.start()])
        position = match.end()
        if match[1]:
            segments.append(Placeholder(match[1]))
            continue
        segments.append(match[0][0])
        if match[0] == "}":
            closes_single_brace = open_braces.pop() if open_braces else False
            if escapes and not closes_single_brace and text.startswith("}", position):
                position += 1
        else:
            open_braces.append(match[0] == "{" or not escapes)
            if not escapes:
                position = match.start() + 1
    segments.append(text[position:])
    return tuple(segments)


def build_prompt_with_json_quote(quoted: Mapping[str, Any], question: str) -> str:
    """Return `quoted` as JSON, followed by `question`.

    JSON escaping prevents the quoted text from closing the quotation and continuing as instructions.
    """
    return f"{json.dumps(quoted, ensure_ascii=False, indent=1)}\n\n{question}"
