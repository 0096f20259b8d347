"""The `compat` provider against a real llama.cpp server. Opt-in, since one new image can take half a minute.

    ROOFTOP_LLAMA_SERVER=path/to/llama-server ROOFTOP_LLAMA_WEIGHTS=path/to/directory pytest THIS_FILE

The directory holds SmolVLM-256M-Instruct as `model.gguf` and `mmproj.gguf`. For tools, the model gets example calls
to copy. That tests only that the server parses a call and accepts it in the next request.
"""

import io
import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from PIL import Image as Pillow

from rooftop_agents.parsing.answers import parse_answer, parse_arguments
from rooftop_agents.reply import Reply
from rooftop_agents.request import Image, Message, Request, ToolCall
from tests.agents.calls import SCHEMA, TOOLS, build_next_request, call_once
from tests.agents.servers import KEY

SERVER, WEIGHTS = os.environ.get("ROOFTOP_LLAMA_SERVER"), os.environ.get("ROOFTOP_LLAMA_WEIGHTS")
pytestmark = pytest.mark.skipif(not (SERVER and WEIGHTS), reason="set ROOFTOP_LLAMA_SERVER and ROOFTOP_LLAMA_WEIGHTS")

COLOUR_SCHEMA = {
    "type": "object",
    "properties": {"colour": {"type": "string", "enum": ["green", "blue", "red"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


def build_colour_request(colour):
    buffer = io.BytesIO()
    Pillow.new("RGB", (256, 256), colour).save(buffer, "JPEG")
    return Request(
        "", (Message("user", "What colour is this image?", Image(buffer.getvalue(), "image/jpeg")),), COLOUR_SCHEMA
    )


@contextmanager
def start_llama_server(log_path, *options):
    command = [SERVER, "-m", Path(WEIGHTS, "model.gguf"), "--host", "127.0.0.1", "--port", "0", "--api-key", KEY]
    with log_path.open("w") as output:
        process = subprocess.Popen([*command, "-c", "1024", "-np", "1", *options], stdout=output, stderr=output)
    try:
        for _ in range(600):
            match = re.search(r"listening on (http://127\.0\.0\.1:[1-9]\d*)\s", log_path.read_text(errors="replace"))
            if match and httpx.get(f"{match[1]}/health", trust_env=False).status_code == 200:
                break
            assert process.poll() is None, log_path.read_text(errors="replace")
            time.sleep(0.1)
        else:
            pytest.fail(f"llama-server did not start: see {log_path}")
        yield SimpleNamespace(provider="compat", env={"COMPAT_BASE_URL": f"{match[1]}/v1", "COMPAT_API_KEY": KEY})
    finally:
        process.kill()
        process.wait()


def test_a_real_server_sees_the_image_and_keeps_to_the_schema(tmp_path):
    with start_llama_server(
        tmp_path / "log", "--mmproj", Path(WEIGHTS, "mmproj.gguf"), "--no-warmup", "-t", "1"
    ) as server:
        for colour in ("red", "blue"):
            reply = call_once(server, build_colour_request(colour), temperature=0, max_tokens=40).reply
            assert parse_answer(reply.text, COLOUR_SCHEMA).value == {"colour": colour}
            assert reply.usage.input_tokens > 64


def test_a_real_servers_limits_and_errors_are_parsed_correctly(tmp_path):
    turns = (Message("user", "Push."), Message("assistant", "No."), Message("user", "Say hello."))
    request = Request("You drive a robot.", turns, SCHEMA)
    with start_llama_server(tmp_path / "log", "-t", "1") as server:
        truncated = call_once(server, request, max_tokens=3).reply
        free_text = call_once(server, replace(request, schema=None), temperature=0, max_tokens=60).reply
        no_vision = call_once(server, build_colour_request("red")).reply
        overflow = call_once(server, replace(request, system="word " * 2000)).reply
        unauthorised = call_once(server, request, env={"COMPAT_API_KEY": "wrong"}).reply
    assert (truncated.kind, truncated.usage.output_tokens, free_text.kind) == ("truncated", 3, "text")
    assert (no_vision.remedy, overflow.remedy, unauthorised.remedy) == ("stop", "skip", "stop")
    assert "accept images" in no_vision.detail
    assert "too large" in overflow.detail


# SmolVLM's own template has no place for tools. This one has the form of Qwen's, whose calls llama.cpp parses.
TOOL_TEMPLATE = """\
{%- if tools %}System: Tools: {% for tool in tools %}{{ tool.function.name }} {% endfor %}<end_of_utterance>
{% endif %}
{%- for message in messages %}{{ message.role | capitalize }}:{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<end_of_utterance>
{% endfor %}
{%- if add_generation_prompt %}Assistant:{% endif %}"""


def test_a_real_server_parses_a_tool_call_and_takes_it_back_with_its_result(tmp_path):
    """So small a model calls no tool by itself, so the dialogue opens with calls for it to copy."""
    (tmp_path / "tools.jinja").write_text(TOOL_TEMPLATE)
    request = Request("", (Message("user", "Again."),), tools=TOOLS)
    for index in range(4):
        request = build_next_request(
            request, Reply("text", calls=(ToolCall("wait", '{"statement": "No."}', f"call{index}"),)), None
        )
    with start_llama_server(
        tmp_path / "log", "--jinja", "--chat-template-file", tmp_path / "tools.jinja", "-t", "1"
    ) as server:
        first = call_once(server, request, temperature=0, max_tokens=60).reply
        second = call_once(server, build_next_request(request, first, None), temperature=0, max_tokens=60).reply
    assert [[call.name for call in reply.calls] for reply in (first, second)] == [["wait"], ["wait"]]
    assert parse_arguments(first.calls[0]) == {"statement": "No."}
