"""Find the parts of a request that Ollama or llama.cpp would accept and then withhold from the model."""

import re
from dataclasses import dataclass
from typing import Literal

from rooftop_agents.reply import Usage
from rooftop_agents.request import Json, Message, Request
from rooftop_agents.validation.traversal import iter_subschemas
from rooftop_agents.wires import anthropic, responses

_SCHEMA_IGNORING_WIRES = {"Ollama": (anthropic.WIRE,), "llama.cpp": (anthropic.WIRE, responses.WIRE)}

_REPETITION_KEYWORDS = ("minLength", "maxLength", "minItems", "maxItems")
_MAX_GRAMMAR_REPETITIONS = 1999
_UNSUPPORTED_PATTERN_SYNTAX = re.compile(r"\\[dDwWsSbB]|\(\?")

_OLLAMA_ROOT_KEYWORDS = {"type", "properties", "required", "items", "$defs"}
_OLLAMA_PROPERTY_KEYWORDS = {"type", "properties", "required", "items", "anyOf", "enum", "description"}
_DISPENSABLE_KEYWORDS = {"title", "description", "additionalProperties", "$schema", "$id", "$comment"}
"""Keywords whose loss does not change what the model knows about a declared argument."""

_OLLAMA_TOKENS_PER_IMAGE = 768
"""What Ollama reserves for an image when it selects the messages that fit, whatever the image's real size."""
_TEMPLATE_TOKENS_PER_MESSAGE = 64


@dataclass(frozen=True)
class ServerProfile:
    """The software that serves a model. llama.cpp rejects an image that it cannot use, so it needs no `has_vision`."""

    software: Literal["Ollama", "llama.cpp"]
    has_vision: bool = True


def find_request_problem(server: ServerProfile, wire: str, request: Request) -> str | None:
    """Return why the model behind `server` would not get all of `request` in the format `wire`, or None."""
    media_types = {message.image.media_type for message in request.messages if message.image}
    if media_types and not server.has_vision:
        return "Ollama does not list 'vision' for this model, and would drop the image. Use a vision model."
    if "image/webp" in media_types:
        return f"{server.software} cannot decode a WebP image for every model. Convert it to JPEG."
    if request.schema is not None:
        if wire in _SCHEMA_IGNORING_WIRES[server.software]:
            return f"{server.software} ignores the answer's schema on this API. Name the model as compat/MODEL."
        if keyword := _find_grammar_problem(request.schema):
            return f"{server.software} cannot enforce {keyword}. Change the answer's schema."
    for tool in request.tools if server.software == "Ollama" else ():
        if keywords := _find_stripped_keywords(tool.parameters, _OLLAMA_ROOT_KEYWORDS):
            return (
                f"Ollama would remove {', '.join(sorted(keywords))} from the schema of the tool {tool.name}. "
                "Write it with type, properties, required, items, anyOf, enum and description only."
            )
    return None


def may_exceed_ollama_context(request: Request, usage: Usage | None, context_tokens: int) -> bool:
    """Return whether Ollama may have shortened `request` to fit `context_tokens`, given the `usage` of its reply.

    Ollama keeps the longest suffix of the messages that fits. So none was dropped if the largest earlier message would
    still fit beside the tokens that the model read. A token has at least one byte.
    """
    message_sizes = [_count_message_bytes(message) + _TEMPLATE_TOKENS_PER_MESSAGE for message in request.messages]
    if usage and usage.input_tokens:
        used_tokens = usage.input_tokens + usage.output_tokens
    else:
        used_tokens = len(request.system.encode(errors="replace")) + sum(message_sizes)
    if len(message_sizes) > 1:
        image_count = sum(message.image is not None for message in request.messages)
        used_tokens += max(message_sizes[:-1]) + image_count * _OLLAMA_TOKENS_PER_IMAGE
    return used_tokens >= context_tokens


def _count_message_bytes(message: Message) -> int:
    texts = [message.text, str(message.carried or message.calls or ""), *(result.text for result in message.results)]
    return len("".join(texts).encode(errors="replace"))


def _find_grammar_problem(schema: Json) -> str | None:
    """Describe the first keyword of `schema` that llama.cpp's grammar compiler, which Ollama shares, fails on."""
    for _, subschema in iter_subschemas(schema):
        for keyword in _REPETITION_KEYWORDS:
            if subschema.get(keyword, 0) > _MAX_GRAMMAR_REPETITIONS:
                return f"{keyword} above {_MAX_GRAMMAR_REPETITIONS}, got {subschema[keyword]}"
        pattern = subschema.get("pattern")
        if pattern is None:
            continue
        if not (pattern.startswith("^") and pattern.endswith("$")):
            return f"the pattern {pattern!r:.80}, which must start with ^ and end with $"
        if syntax := _UNSUPPORTED_PATTERN_SYNTAX.search(pattern):
            return f"{syntax[0]} in the pattern {pattern!r:.80}"
    return None


def _find_stripped_keywords(schema: object, kept_keywords: set[str]) -> set[str]:
    """Return the keywords that Ollama's typed tool definition has no field for. It keeps `items` and `$defs` whole."""
    if not isinstance(schema, dict):
        return set()
    keywords: set[str] = schema.keys() - kept_keywords - _DISPENSABLE_KEYWORDS
    if isinstance(schema.get("additionalProperties"), dict):
        keywords.add("additionalProperties")
    for subschema in (*schema.get("properties", {}).values(), *schema.get("anyOf", ())):
        keywords |= _find_stripped_keywords(subschema, _OLLAMA_PROPERTY_KEYWORDS)
    return keywords
