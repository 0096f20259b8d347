"""Run a reply parser, which may be a plug-in's, without letting it raise. Live calls and the audit both use this."""

import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import get_args

from rooftop_agents.reply import Reply, ReplyKind
from rooftop_agents.wires.faults import fault
from rooftop_agents.wires.fields import parse

type ReplyParser = Callable[[int, str], Reply]

_KINDS = get_args(ReplyKind)


def parse_reply_safely(parse_reply: ReplyParser, status: int, raw: str) -> Reply:
    status = 200 if 200 < status < 300 else status
    try:
        return validate_reply(parse_reply(status, raw))
    except Exception as error:
        # If the parser fails on a gateway's error page, the call must still be retried.
        failure = fault(status, parse(raw), raw)
        if failure and failure.kind == "error":
            return failure
        return Reply("error", detail=f"The provider's reader raised {format_exception_location(error)}.", remedy="skip")


def validate_reply(reply: object) -> Reply:
    if not isinstance(reply, Reply) or reply.kind not in _KINDS or not isinstance(reply.text, str):
        raise TypeError(f"expected a Reply with a valid kind and a str text, got {type(reply).__name__}")
    return reply


def format_exception_location(error: BaseException) -> str:
    """Return the type and location of `error`, without its message, in which third-party code may have put a key."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name} ({PurePath(frame.filename).name}, line {frame.lineno})"
