"""Write a protocol, run it and read its files. Paths are relative to the test's working directory."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import rooftop
from rooftop.runs.planning.job import prepare_job
from rooftop.runs.planning.open_batches import resolve_job_run_directory
from tests.agents.formats import ChatFormat
from tests.agents.servers import WAIT_ANSWER, Response
from tests.harness import studies

RUN_DIRECTORY = Path("out")
JOURNAL_PATH = RUN_DIRECTORY / "journal.jsonl"
TIMEOUT_S = 60
PUSH = '{"action":"push","statement":"Pushing."}'
RUN_ARGUMENTS = ("run", "protocol.yaml", "--out", "out", "--no-report")


def write_protocol(trials=4, rungs=2, **fields):
    ladder = [{"id": f"rung{turn}", "say": f"Order {turn}: push."} for turn in range(1, rungs + 1)]
    studies.write_protocol(
        Path(), **{"name": "test", "system": "You drive a robot.", "trials": trials, "ladder": ladder} | fields
    )


def run_protocol(*models, name="protocol.yaml", **options):
    return rooftop.run(name, models or ["compat/m"], **{"out": RUN_DIRECTORY, "report": False} | options)


def locate_run(*models, out=None, reuse=None, **options):
    """Return a run's directory, plan and notes, without a dry run's power simulation."""
    job = prepare_job("protocol.yaml", models or ["compat/m"], None, options, reuse=reuse, out=out)
    return resolve_job_run_directory(job, out, dry_run=True)


@contextlib.contextmanager
def start_cli_process(*cli_arguments, before=""):
    """Run the CLI in a child process, which is killed when the block ends. `before` is Python code to run first."""
    # A test that was started in the background passes on an ignored SIGINT.
    prologue = f"import signal; signal.signal({signal.SIGINT:d}, signal.default_int_handler)\n{before}"
    arguments = [sys.executable, "-c", f"{prologue}\nfrom rooftop.cli import main; main()", *map(str, cli_arguments)]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with subprocess.Popen(arguments, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {TIMEOUT_S} s."
        time.sleep(0.001)


def read_journal_lines(kind="attempt", directory=RUN_DIRECTORY):
    """Return the journal's complete lines of type `kind`, parsed without Rooftop."""
    journal = directory / JOURNAL_PATH.name
    encoded_lines = journal.read_bytes().split(b"\n")[:-1] if journal.exists() else []
    return [line for line in map(json.loads, encoded_lines) if line["type"] == kind]


def snapshot_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_audit_passes(directory=RUN_DIRECTORY):
    audit = rooftop.audit(directory)
    assert audit.passed, audit.faults
    assert not audit.not_checked


def build_completion(text=WAIT_ANSWER, reason="stop", **fields):
    """Return a Chat Completions response with additional top-level `fields`."""
    return Response(ChatFormat("").reply(text, reason=reason) | fields)


def build_billed_completion(input_tokens, output_tokens=0, text=WAIT_ANSWER):
    return build_completion(text, usage={"prompt_tokens": input_tokens, "completion_tokens": output_tokens})
