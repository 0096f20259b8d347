"""The wire format of agents that answer without a server, so that their calls are journalled like any other."""

import json

from rooftop_agents.agent import Attempt
from rooftop_agents.body import hash_request_body, image_url
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import Json, Message, Request, ToolCall
from rooftop_agents.wires.fields import present

WIRE = "plain"


def build_attempt(model: str, request: Request, reply: Reply, **sampling: float | None) -> Attempt:
    """Record that `model` gave `reply` to `request`, under the `sampling` settings that are not None."""
    body: Json = {
        "model": model,
        "system": request.system,
        "messages": [_build_message(message) for message in request.messages],
        "schema": request.schema,
        **present(tools=[tool.to_json() for tool in request.tools] or None),
        "seed": request.seed,
        **present(**sampling),
    }
    raw = json.dumps({name: value for name, value in vars(reply).items() if value not in (None, "", ())}, default=vars)
    return Attempt(body, hash_request_body(body, request.images), 200, raw, reply)


def parse_reply(status: int, raw: str) -> Reply:
    """Parse the reply that `build_attempt` stored in `raw`."""
    try:
        fields = json.loads(raw)
        usage = fields.pop("usage", None)
        calls = tuple(ToolCall(**call) for call in fields.pop("calls", ()))
        return Reply(**fields, calls=calls, usage=Usage(**usage) if usage else None)
    except ValueError, TypeError, AttributeError, RecursionError:
        return Reply("error", detail="The reply is not in the plain format.", remedy="skip")


def _build_message(message: Message) -> Json:
    return present(
        role=message.role,
        results=[present(id=result.call.id, name=result.call.name, text=result.text) for result in message.results]
        or None,
        image=message.image and image_url(message.image),
        text=message.text,
        calls=[present(**vars(call)) for call in message.calls] or None,
    )
