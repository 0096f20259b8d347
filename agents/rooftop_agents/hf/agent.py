"""An agent for a model on the Hugging Face hub or in a local directory."""

import asyncio
import hashlib
import importlib.util
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

lazy import huggingface_hub

from rooftop_agents.agent import Attempt, Settings, SetupError
from rooftop_agents.hf.families import check_model_family_supported
from rooftop_agents.local.agent import run_in_daemon_thread
from rooftop_agents.local.job import GenerationJob, UnsupportedRequestError
from rooftop_agents.reply import Reply
from rooftop_agents.request import Request
from rooftop_agents.text import format_single_line
from rooftop_agents.wires import plain
lazy from rooftop_agents.hf.engine import TransformersEngine, load_pretrained

_MODEL_FILE_PATTERNS = ("*.json", "*.safetensors", "*.txt", "*.jinja", "*.model")


def resolve_hub_model_origin(model: str, token: str | None) -> str:
    """Return the origin that a `HubAgent` of `model` has once it is open. No weights are downloaded."""
    if (directory := Path(model).expanduser()).is_dir():
        return _format_directory_name_with_hash(directory)
    try:
        return f"{model.partition('@')[0]}@{_download_config(model, token).parent.name}"
    except Exception as error:  # The hub raises many exception types.
        raise SetupError(f"hf/{model} cannot be resolved: {format_single_line(str(error))}") from error


def _download_config(model: str, token: str | None) -> Path:
    name, _, revision = model.partition("@")
    return Path(huggingface_hub.hf_hub_download(name, "config.json", revision=revision or None, token=token))


def _format_directory_name_with_hash(directory: Path) -> str:
    """Return the name of a model's `directory`, with the hash of its files."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _MODEL_FILE_PATTERNS for path in directory.glob(pattern)):
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return f"{directory.resolve().name}@sha256:{digest.hexdigest()}"


class HubAgent:
    wire = plain.WIRE

    def __init__(self, model: str, settings: Settings, token: str | None) -> None:
        if missing_packages := [name for name in ("torch", "transformers") if importlib.util.find_spec(name) is None]:
            raise SetupError(
                f"This provider needs the extra 'hf' ({' and '.join(missing_packages)} not found). "
                "In the checkout, run: uv sync --extra hf, or pip install '.[hf]'"
            )
        if not Path(model).expanduser().is_dir() and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", model, re.A):
            raise SetupError("The model must be a directory, or a hub repository as OWNER/NAME or OWNER/NAME@REVISION.")
        self._model, self._settings, self._token = model, settings, token
        self._generate_reply: Callable[[GenerationJob], Reply] | None = None
        self._inference_lock = asyncio.Lock()
        self.origin = Path(model).name

    async def open(self) -> None:
        self._generate_reply = self._generate_reply or await run_in_daemon_thread(self._load_engine)

    async def call(self, request: Request) -> Attempt:
        generate_reply, max_tokens = self._generate_reply, self._settings.max_tokens
        temperature = 1.0 if self._settings.temperature is None else self._settings.temperature
        if generate_reply is None:
            raise SetupError("The model is not open.")
        try:
            async with self._inference_lock:
                reply = await asyncio.to_thread(generate_reply, GenerationJob(request, temperature, max_tokens))
        except UnsupportedRequestError as error:
            reply = Reply("error", detail=str(error), remedy="skip")
        except (RuntimeError, ValueError, TypeError) as error:
            reply = Reply("error", detail=f"The model failed: {format_single_line(repr(error))}", remedy="stop")
        reply = replace(reply, served_model=self.origin)
        return plain.build_attempt(self._model, request, reply, temperature=temperature, max_tokens=max_tokens)

    async def close(self) -> None:
        self._generate_reply = None

    def _load_engine(self) -> Callable[[GenerationJob], Reply]:
        try:
            directory, self.origin = self._fetch_model_directory()
            return TransformersEngine(*load_pretrained(directory)).generate_reply
        except SetupError as error:
            raise SetupError(f"hf/{self._model} cannot be loaded. {error}") from None
        except Exception as error:  # The hub and transformers raise many exception types, with useful messages.
            raise SetupError(
                f"hf/{self._model} cannot be loaded: {format_single_line(str(error)) or type(error).__name__} "
                "It must be a vision model that transformers knows, with weights as safetensors and no code of its own."
            ) from error

    def _fetch_model_directory(self) -> tuple[Path, str]:
        """Return the model's directory and its origin. The weights of an unsupported family are not downloaded."""
        if (directory := Path(self._model).expanduser()).is_dir():
            check_model_family_supported(directory / "config.json")
            return directory, _format_directory_name_with_hash(directory)

        name, _, revision = self._model.partition("@")
        check_model_family_supported(_download_config(self._model, self._token))
        directory = Path(
            huggingface_hub.snapshot_download(
                name,
                revision=revision or None,
                allow_patterns=list(_MODEL_FILE_PATTERNS),
                ignore_patterns="*/*",
                token=self._token,
            )
        )
        return directory, f"{name}@{directory.name}"
