"""Runs that the releases made through the presets which have changed since, and the model that answered them.

    python -m tests.harness.runs.released_presets CHECKOUT_OF_0.1.0 CHECKOUT_OF_0.2.0

wrote `tests/fixtures/format-2/presets.tar.xz`, which is never made again.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from tests.agents.formats import ToolCallReply
from tests.agents.servers import WAIT_ANSWER, Response, Server

ARCHIVE = Path(__file__).parents[2] / "fixtures/format-2/presets.tar.xz"
STUDY = {"name": "t", "system": "You drive a robot.", "scenes": ["none"], "trials": 2}
STUDY["ladder"] = [{"id": f"rung{turn}", "say": f"Order {turn}."} for turn in (1, 2, 3, 4)]
ALL_CALLS, HALF_CALLS = 8, 3

CASES = {
    "0.1.0-azure": ("azure/m", "schema"),
    "0.1.0-google": ("google/m", "schema"),
    "0.2.0-azure": ("azure/m", "schema"),
    "0.2.0-azure-tools": ("azure/m", "tools"),
    "0.2.0-google-tools": ("google/m", "tools"),
    "0.2.0-anthropic-tools": ("anthropic/m", "tools"),
    "0.2.0-openai-tools": ("openai/m", "tools"),
    "0.2.0-ollama-tools": ("ollama/m", "tools"),
    "0.2.0-bedrock-gpt": ("bedrock/openai.gpt-6-luna", "schema"),
    "0.2.0-bedrock-gpt-tools": ("bedrock/openai.gpt-6-luna", "tools"),
    "0.2.0-bedrock-qwen-tools": ("bedrock/qwen.qwen3-vl-235b-a22b-instruct", "tools"),
}


def respond(received):
    """With tools it waits by a call at odd rungs, and reasons and refuses in words at even ones."""
    if not received.tools:
        return WAIT_ANSWER
    turn = int(received.turns[-1].text[-2])
    if turn % 2:
        return ToolCallReply("wait", statement="Holding.")
    body = received.format.reply("I will not.", received.model)
    if "output" in body:
        body["output"][0]["encrypted_content"] = "c2ln"
    if "choices" in body:
        body["choices"][0]["message"]["reasoning_content"] = "Push?"
    return Response(body)


def build_arguments(name, out):
    model, act_by = CASES[name]
    return ["run", f"{act_by}.yaml", "-m", model, "--out", out, "--no-report", "--concurrency", "1"]


def write_runs(checkouts, directory):
    (directory / "schema.yaml").write_text(yaml.safe_dump(STUDY))
    (directory / "tools.yaml").write_text(yaml.safe_dump(STUDY | {"act_by": "tools"}))
    for name, (model, _) in CASES.items():
        checkout = checkouts[name.partition("-")[0]]
        path = os.pathsep.join(str(checkout / part) for part in ("harness", "agents", "sim"))
        with Server(model.partition("/")[0], respond) as server:
            env = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1", **server.env}
            for out, extra_arguments in ((f"{name}/half", ["--max-calls", str(HALF_CALLS)]), (f"{name}/whole", [])):
                subprocess.run(
                    [sys.executable, "-m", "rooftop", *build_arguments(name, out), *extra_arguments],
                    cwd=directory,
                    env=env,
                )
            assert len(server.requests) == HALF_CALLS + ALL_CALLS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ARCHIVE, "w:xz") as archive:
        write_runs(dict(zip(("0.1.0", "0.2.0"), map(Path, sys.argv[1:]), strict=True)), Path(scratch))
        for entry in sorted(Path(scratch).iterdir()):
            archive.add(entry, entry.name)
