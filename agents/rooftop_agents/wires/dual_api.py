"""The parser for a host that serves a model through both OpenAI formats. It detects the format from the body."""

from rooftop_agents.reply import Reply
from rooftop_agents.wires import chat, responses
from rooftop_agents.wires.fields import parse

WIRE = "openai-responses-or-chat"


def parse_reply(status: int, raw: str) -> Reply:
    body = parse(raw)
    is_response = "output" in body or body.get("object") == "response"
    return responses.parse_reply(status, raw) if is_response else chat.parse_reply(status, raw)
