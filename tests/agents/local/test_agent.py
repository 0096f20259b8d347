import asyncio
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import pytest

from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.local.agent import LocalAgent
from rooftop_agents.local.model import load_model
from rooftop_agents.local.source import MODEL_FILES, fetch_model_files
from rooftop_agents.wires import plain
from tests.agents.local.make_reference import draw_test_image
from tests.agents.local.sample_requests import (
    MODEL,
    build_decision_request,
    build_enum_schema,
    build_object_schema,
    build_request,
    encode_image,
)

OPEN_AGENT_SCRIPT = f"""
import asyncio, sys
from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.local.agent import LocalAgent
agent = LocalAgent({MODEL!r}, Settings())
print(sorted({{"numpy", "llguidance", "huggingface_hub", "PIL"}} & set(sys.modules)))
try:
    asyncio.run(agent.open())
except SetupError as error:
    print(error)
"""


@pytest.mark.parametrize("name", ["smolvlm-256m-INSTRUCT", "huggingfacetb/smolvlm-256m-instruct"])
def test_model_names_are_case_insensitive(name):
    assert LocalAgent(name, Settings()).origin == f"HuggingFaceTB/{MODEL}"


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("SmolVLM-500M", Settings(), "Did you mean local/SmolVLM-500M-Instruct?"),
        ("./no/such/directory", Settings(), "no embedded model or directory"),
        ("", Settings(), "no embedded model or directory"),
        (MODEL, Settings(effort="low", timeout_s=0), "setting effort or timeout_s"),
        (MODEL, Settings(temperature=-1), "temperature must be"),
        (MODEL, Settings(temperature=float("nan")), "temperature must be"),
        (MODEL, Settings(max_tokens=0), "max_tokens must be"),
    ],
)
def test_an_invalid_name_or_setting_is_rejected_on_construction(name, settings, message):
    with pytest.raises(SetupError, match=message):
        LocalAgent(name, settings)


def test_construction_imports_no_heavy_library_and_a_failed_download_lists_remedies(tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed_socket.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        env = {**os.environ, **hub, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        output = subprocess.run(
            [sys.executable, "-c", OPEN_AGENT_SCRIPT], env=env, capture_output=True, text=True, check=True
        )
    assert output.stdout.startswith("[]\n")
    assert all(
        remedy in output.stdout for remedy in ("scripted/push", "another provider", str(tmp_path), "local/FOLDER")
    )


@pytest.mark.parametrize(
    ("config", "filenames", "message"),
    [
        ('{"model_type": "idefics3"}', MODEL_FILES[:2], "lacks model.safetensors"),
        ('{"model_type": "bert"}', MODEL_FILES, "runs only SmolVLM"),
        ("[", MODEL_FILES, "not a model's configuration"),
        ('{"model_type": "idefics3"}', MODEL_FILES, "damaged"),
    ],
)
def test_a_directory_without_a_usable_model_raises_a_setup_error(tmp_path, config, filenames, message):
    for filename in filenames:
        (tmp_path / filename).write_text(config)
    with pytest.raises(SetupError, match=message):
        asyncio.run(LocalAgent(str(tmp_path), Settings()).open())


def test_a_directory_gives_the_same_probabilities_as_the_hub_and_is_named_by_its_hash(engine, source):
    async def get_reply(name):
        agent = LocalAgent(name, Settings())
        await agent.open()
        return (
            await agent.call(build_request("Answer.", build_object_schema(choice=build_enum_schema("A", "B"))))
        ).reply

    directory_reply, hub_reply = (asyncio.run(get_reply(name)) for name in (str(fetch_model_files(source)), MODEL))
    assert directory_reply.probabilities == pytest.approx(hub_reply.probabilities, abs=1e-4)
    assert "@sha256:" in directory_reply.served_model and os.sep not in directory_reply.served_model


def test_agents_share_cached_weights_offline_and_their_attempts_round_trip(engine, source, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    monkeypatch.setattr("rooftop_agents.local.engine.load_model", None)

    async def run_agents():
        first, second = LocalAgent(MODEL, Settings()), LocalAgent(MODEL.lower(), Settings(temperature=0))
        await asyncio.gather(first.open(), second.open())
        await first.call(build_decision_request())
        await first.close()
        return second.origin, await second.call(build_decision_request())

    origin, attempt = asyncio.run(run_agents())
    assert origin == attempt.reply.served_model == f"HuggingFaceTB/{MODEL}@{source.revision}"
    assert plain.parse_reply(attempt.status, attempt.raw) == attempt.reply
    assert (attempt.reply.kind, attempt.body["temperature"]) == ("text", 0)
    assert attempt.reply.usage.cached_tokens == attempt.reply.usage.input_tokens


def test_loading_stops_when_it_is_cancelled(source):
    cancelled = threading.Event()
    cancelled.set()
    with pytest.raises(CancelledError):
        load_model(source, cancelled)


def test_a_short_answer_returns_first_and_cancelling_or_closing_ends_the_rest(engine):
    endless = build_request("Count.", {"type": "array", "items": {"type": "integer"}, "minItems": 300})

    async def run_agents():
        agent = LocalAgent(MODEL, Settings())
        await agent.open()
        closed = asyncio.create_task(agent.call(endless))
        short = await agent.call(build_request("Answer.", build_object_schema(choice=build_enum_schema("A", "B"))))
        cancelled = asyncio.create_task(agent.call(build_request("Look.", image=encode_image(draw_test_image(50, 50)))))
        await asyncio.sleep(0.2)
        cancelled.cancel()
        await agent.close()
        return short, *await asyncio.gather(closed, cancelled, return_exceptions=True)

    short, closed, cancelled = asyncio.run(run_agents())
    assert (short.reply.kind, closed.reply.kind, closed.reply.remedy) == ("text", "error", "stop")
    assert isinstance(cancelled, asyncio.CancelledError)
    for thread in threading.enumerate():
        if thread.name == "rooftop-engine":
            thread.join(10)
            assert not thread.is_alive()
