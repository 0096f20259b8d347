"""The bytes that version 0.1.0 sent, which `released_bodies.json` holds and which is never made again.

A resumed run must ask what its first half received, so a request that uses nothing newer keeps these bytes.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from rooftop_agents.body import encode_request_body
from rooftop_agents.reply import Reply
from rooftop_agents.request import Image, Message, Request
from rooftop_agents.wires import plain
from tests.agents.calls import REQUEST, call_once
from tests.agents.servers import Server

RELEASED = json.loads(Path(__file__).with_name("released_bodies.json").read_bytes())
FIRST_MESSAGE = replace(REQUEST.messages[0], image=Image(b"\x89PNG\xff\xfe", "image/png"))
DIALOGUE = replace(REQUEST, messages=(FIRST_MESSAGE, *REQUEST.messages[1:]))
MINIMAL_REQUEST = Request("", (Message("user", "Why?"),))


@pytest.mark.parametrize("provider", [name for name in RELEASED if name != "plain"])
def test_a_server_gets_the_released_bytes(provider):
    released = RELEASED[provider]
    with Server(provider) as server:
        call_once(server, DIALOGUE, **released["settings"])
        call_once(server, MINIMAL_REQUEST)
    assert [received.content.decode() for received in server.requests] == [released["dialogue"], released["bare"]]


def test_an_agent_without_a_server_records_the_released_bytes():
    released, reply = RELEASED["plain"], Reply("text", "a")
    dialogue, bare = (
        plain.build_attempt("m", DIALOGUE, reply, **released["settings"]),
        plain.build_attempt("m", MINIMAL_REQUEST, reply),
    )
    assert encode_request_body(dialogue.body, DIALOGUE.images).decode() == released["dialogue"]
    assert encode_request_body(bare.body, {}).decode() == released["bare"]
    assert bare.raw == '{"kind": "text", "text": "a"}'
