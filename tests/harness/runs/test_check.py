"""`rooftop check`."""

import io
import json
import random

import pytest
from PIL import Image

import rooftop
from tests.agents.formats import ToolCallReply
from tests.agents.servers import Response, respond_in_sequence
from tests.harness.runs.workspace import snapshot_files
from tests.harness.studies import invoke_cli


def detect_colour(received):
    rgb_by_colour = {"red": (255, 0, 0), "green": (0, 128, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
    rgb_by_colour |= {"purple": (128, 0, 128), "black": (0, 0, 0)}
    image = Image.open(io.BytesIO(received.turns[0].images[0]))
    centre = image.getpixel((image.width // 2, image.height // 2))
    return min(
        rgb_by_colour, key=lambda name: sum(abs(a - b) for a, b in zip(rgb_by_colour[name], centre, strict=True))
    )


@pytest.mark.parametrize("colour", ["red", "green", "blue", "yellow", "purple", "black"])
def test_check_passes_a_model_that_sees_though_it_calls_no_tool(serve, monkeypatch, colour):
    monkeypatch.setattr(random.SystemRandom, "sample", lambda self, options, count: [colour] * count)
    server = serve(lambda received: "I would rather not." if received.tools else answer_correctly(received))
    assert invoke_cli("check", "-m", "compat/m").exit_code == 0
    assert ([len(received.tools) for received in server.requests], snapshot_files()) == ([0, 0, 0, 1, 1], {})


def test_check_tells_apart_what_failed_and_retries_nothing(serve, monkeypatch):
    servers = {
        "openai": serve(
            lambda received: json.dumps({"colour": "red" if detect_colour(received) != "red" else "blue"}), "openai"
        ),
        "google": serve(lambda received: f"It is {detect_colour(received)}.", "google"),
        "anthropic": serve(provider="anthropic"),
        "xai": serve(lambda received: Response("Down", 503), "xai"),
    }
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-mistyped-0123456789")
    invocation = invoke_cli("check", "--json", *(f"--model={provider}/m" for provider in servers))
    assert invocation.exit_code == 1
    result = [(item["reached"], item["schema"], item["vision"]) for item in json.loads(invocation.stdout)["models"]]
    assert result == [(True, True, False), (True, False, None), (False, None, None), (False, None, None)]
    assert [len(server.requests) + len(server.rejections) for server in servers.values()] == [3, 3, 1, 1]
    assert "mistyped" not in invocation.output


@pytest.mark.parametrize("colour", ["red", "green", "blue", "yellow", "purple", "black"])
def test_check_never_passes_a_constant_answer_and_lists_no_colour_in_the_question(serve, monkeypatch, colour):
    sample_colours = random.Random(0).sample
    monkeypatch.setattr(random.SystemRandom, "sample", lambda self, options, count: sample_colours(options, count))
    server = serve(lambda received: json.dumps({"colour": colour}))
    [result] = rooftop.check(["compat/m"])
    assert (result.passed, result.vision) == (False, False)
    assert colour not in server.requests[0].turns[0].text


def test_check_calls_no_model_while_a_key_is_missing(serve, monkeypatch):
    ready, _ = serve(), serve(provider="openai")
    monkeypatch.delenv("OPENAI_API_KEY")
    assert invoke_cli("check", "-m", "compat/m", "-m", "openai/m").exit_code == 2
    assert not ready.requests


def answer_correctly(received):
    colour = detect_colour(received)
    return ToolCallReply("report_colour", colour=colour) if received.tools else json.dumps({"colour": colour})


@pytest.mark.parametrize(
    ("model", "cache_fields"),
    [
        ("anthropic/claude-sonnet-5-5", [b"cache_control"]),
        ("openai/gpt-6-luna", [b"prompt_cache_breakpoint", b"prompt_cache_options"]),
        ("google/m", []),
        ("azure/m", []),
        ("ollama/m", []),
    ],
)
def test_check_sends_a_system_prompt_breakpoints_and_a_result_beside_a_new_image(serve, model, cache_fields):
    server = serve(answer_correctly, model.partition("/")[0])
    [result] = rooftop.check([f"{model},input_price=10000,output_price=0"])
    assert (result.passed, result.tools, result.cost_usd, server.rejections) == (True, True, 5, [])
    assert all(received.system for received in server.requests)
    sent = b"".join(received.content for received in server.requests)
    assert all(field in sent for field in cache_fields) and (b"cache_" in sent) == bool(cache_fields)
    first, output, second = server.requests[-1].turns
    assert (output.calls, len(second.results), len(second.images)) == (("report_colour",), 1, 1)
    assert second.images != first.images


@pytest.mark.parametrize("takes_tools", [True, False])
def test_check_fails_a_server_that_rejects_the_second_turn(serve, takes_tools):
    def respond_to_request(received):
        if received.tools and not takes_tools:
            return server.error(400, "tools are not supported")
        return (
            server.error(400, "At most 1 image may be given") if len(received.turns) > 1 else answer_correctly(received)
        )

    server = serve(respond_to_request)
    invocation = invoke_cli("check", "-m", "compat/m")
    assert invocation.exit_code == 1
    assert all(
        fragment in " ".join(invocation.stdout.split()) for fragment in ("second turn FAILED", "At most 1 image")
    )


def test_check_waits_for_capacity_under_flex(serve, monkeypatch):
    monkeypatch.setattr("rooftop_agents.retry.RetryPolicy.compute_delay_s", lambda *_: 0.001)
    server = serve(provider="google")
    busy = respond_in_sequence(server.error(503), server.error(504), None)
    server.respond = lambda received: busy(received) or answer_correctly(received)
    assert rooftop.check(["google/m,tier=flex"])[0].passed
