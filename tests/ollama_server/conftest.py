"""A real Ollama server on loopback, with the small embedded model as `vision` and, without its projector, as `text`."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from rooftop_agents.local.source import fetch_model_files, parse_model_source, pin_revision
from tests.agents.local.sample_requests import MODEL
from tests.harness.runs.workspace import wait_until
lazy from tests.ollama_server.gguf_conversion import convert_language_model, convert_projector

LISTENING_PATTERN = re.compile(r"Listening on (127\.0\.0\.1:[1-9]\d*) ")
FILES_BY_MODEL = {"vision": ("model.gguf", "projector.gguf"), "text": ("model.gguf",)}


@pytest.fixture(scope="module")
def ollama_url():
    if not shutil.which("ollama"):
        pytest.skip("ollama is not on PATH")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        # Nothing else is inherited, so the developer's own models and settings are not used.
        env = {"PATH": os.environ["PATH"], "HOME": directory_name, "OLLAMA_NO_CLOUD": "1", "OLLAMA_HOST": "127.0.0.1:0"}
        log_path = directory / "server.log"
        with log_path.open("w") as log:
            process = subprocess.Popen(["ollama", "serve"], env=env, stdout=log, stderr=log, process_group=0)
        try:
            wait_until(lambda: LISTENING_PATTERN.search(log_path.read_text(errors="replace")))
            address = LISTENING_PATTERN.search(log_path.read_text(errors="replace"))[1]
            create_models(directory, env | {"OLLAMA_HOST": address})
            yield f"http://{address}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # The group includes the model's runner.
            process.wait()


@pytest.fixture(autouse=True)
def point_providers_at_ollama(ollama_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OLLAMA_HOST", ollama_url)
    for provider in ("COMPAT", "OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_BASE_URL", f"{ollama_url}/v1")
        monkeypatch.setenv(f"{provider}_API_KEY", "unused")


def create_models(directory, env):
    source_directory = fetch_model_files(pin_revision(parse_model_source(MODEL)))
    convert_language_model(source_directory, directory / "model.gguf")
    convert_projector(source_directory, directory / "projector.gguf")
    parameters = Path(__file__).with_name("Modelfile").read_text()
    for model, filenames in FILES_BY_MODEL.items():
        sources = "".join(f"FROM ./{filename}\n" for filename in filenames)
        (directory / "Modelfile").write_text(sources + parameters)
        subprocess.run(["ollama", "create", model], cwd=directory, env=env, check=True, timeout=300)
