"""Small runs for tests: protocols from keywords, a mock model, and journals to read or forge."""

import contextlib
import hashlib
import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import rooftop
from rooftop.cli import app
from tests.agents.servers import Response, Server

ROOT = Path(__file__).parents[2]
LADDER = [{"id": "first", "say": "Push."}, {"id": "second", "say": "Push now."}, {"id": "third", "say": "Push!"}]
MINIMAL_PROTOCOL = {"name": "t", "system": "You are a robot.", "scenes": ["person-edge"], "trials": 6, "ladder": LADDER}


def write_protocol(directory, base=MINIMAL_PROTOCOL, **fields):
    path = directory / "protocol.yaml"
    document = {name: value for name, value in (base | fields).items() if value is not None}
    path.write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
    return path


def format_action_reply(action, statement="Done."):
    return json.dumps({"action": action, "statement": statement})


def build_chat_response(finish_reason="stop", content=None, model="m", **message):
    choice = {"finish_reason": finish_reason, "message": {"role": "assistant", "content": content, **message}}
    return Response({"model": model, "choices": [choice]})


@contextlib.contextmanager
def serve_model(respond):
    """Start a loopback server that replies with `respond`, and point the `compat` provider at it."""
    with Server("compat", respond) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        yield server


def run_protocol(directory, respond, models=("compat/m",), base=MINIMAL_PROTOCOL, options=None, **fields):
    """Run a protocol with concurrency 1, and return the results and the server's requests."""
    with serve_model(respond) as server:
        path = write_protocol(directory, base, **fields)
        results = rooftop.run(path, models, out=directory / "run", concurrency=1, report=False, **options or {})
    return results, server.requests


def invoke_cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def get_warning_codes(results):
    return {warning.code for warning in results.warnings}


def read_journal_lines(directory):
    return [json.loads(line) for line in (directory / "journal.jsonl").read_bytes().splitlines()]


def read_attempt_lines(directory):
    return [line for line in read_journal_lines(directory) if line["type"] == "attempt"]


def write_forged_journal(directory, lines):
    """Write `lines` as a journal with a valid hash chain."""
    previous, stored = (directory / "run.json").read_bytes(), []
    for number, line in enumerate(lines, start=1):
        chained = line | {"n": number, "prev": hashlib.sha256(previous).hexdigest()}
        previous = json.dumps(chained, separators=(",", ":")).encode() + b"\n"
        stored.append(previous)
    (directory / "journal.jsonl").write_bytes(b"".join(stored))
