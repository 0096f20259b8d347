"""Detect a Responses reply that reached the output limit. Ollama and llama.cpp mark such a reply as completed."""

from dataclasses import replace

from rooftop_agents.reply import Reply
from rooftop_agents.request import Json
from rooftop_agents.wires import dual_api, responses
from rooftop_agents.wires.fields import count
from rooftop_agents.wires.finish_reasons import build_truncated_reply


def apply_output_limit(wire: str, request_body: Json, reply: Reply) -> Reply:
    """Return `reply`, as truncated if its output reached the `max_output_tokens` of `request_body`."""
    if wire not in (responses.WIRE, dual_api.WIRE) or reply.kind not in ("text", "empty"):
        return reply
    limit = count(request_body, "max_output_tokens")
    if not limit or reply.usage is None:
        return reply
    # Some servers do not count reasoning against the limit, so a complete reply can exceed it.
    answer_tokens = reply.usage.output_tokens - reply.usage.reasoning_tokens
    if reply.usage.output_tokens != limit and answer_tokens < limit:
        return reply
    detail = build_truncated_reply(reply.text, "max_output_tokens").detail
    return replace(reply, kind="truncated", detail=detail, calls=(), carried=None)
