import contextlib
import os

import pytest

from rooftop.runs.execution import runner
from rooftop_agents.retry import RetryPolicy
from tests.agents.batch_server import BatchServer
from tests.agents.servers import WAIT_ANSWER, Server

VENDORS = ("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI", "XAI", "OPENROUTER", "AZURE", "GROQ", "MISTRAL", "TOGETHER")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """Hide the developer's keys, addresses and `.env` file from every test."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith((*VENDORS, "OLLAMA", "COMPAT", "AWS", "BEDROCK", "VERTEX")):
            monkeypatch.delenv(name)


@pytest.fixture
def serve(monkeypatch):
    """Start a provider's server, and point that provider at it."""
    with contextlib.ExitStack() as stack:

        def start_server(respond=lambda received: WAIT_ANSWER, provider="compat"):
            server = stack.enter_context(Server(provider, respond))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield start_server


@pytest.fixture
def fast_retries(monkeypatch):
    monkeypatch.setattr(runner, "RETRY_POLICY", RetryPolicy(first_delay_s=0.001, max_delay_s=0.002))


@pytest.fixture
def batches(monkeypatch):
    """Anthropic's server with its batches."""
    with BatchServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
