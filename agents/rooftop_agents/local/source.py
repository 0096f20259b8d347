"""Resolve a model's name to its files on this machine."""

import difflib
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

lazy import huggingface_hub
lazy from huggingface_hub import constants, errors

from rooftop_agents.agent import SetupError

PUBLISHER = "HuggingFaceTB"
EMBEDDED_MODELS = ("SmolVLM-500M-Instruct", "SmolVLM-256M-Instruct", "SmolVLM2-500M-Video-Instruct")
CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE = MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_ARCHITECTURES = ("idefics3", "smolvlm")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class ModelSource:
    """A hub repository and its commit, or a directory and the hash of its files. `pin_revision` sets `revision`."""

    name: str
    revision: str | None = None
    is_directory: bool = False

    @property
    def label(self) -> str:
        name = Path(self.name).name if self.is_directory else self.name
        return f"{name}@{self.revision}" if self.revision else name


def parse_model_source(model: str) -> ModelSource:
    """Parse `model` as a short name, a hub id or a directory, without network access."""
    short_name = model.strip().lower().removeprefix(f"{PUBLISHER.lower()}/")
    names_by_lower_case = {name.lower(): name for name in EMBEDDED_MODELS}
    if short_name in names_by_lower_case:
        return ModelSource(f"{PUBLISHER}/{names_by_lower_case[short_name]}")
    try:
        if short_name and (directory := Path(model).expanduser()).is_dir():
            return ModelSource(str(directory.resolve()), is_directory=True)
    except OSError, RuntimeError:
        pass  # Too long for a path, or an unknown home directory: the error below applies.
    if _HUB_ID.fullmatch(model):
        return ModelSource(model)
    close_matches = difflib.get_close_matches(short_name, names_by_lower_case, n=1, cutoff=0.5)
    suggestion = f" Did you mean local/{names_by_lower_case[close_matches[0]]}?" if close_matches else ""
    raise SetupError(
        f"There is no embedded model or directory named {model!r}.{suggestion} "
        f"Choose one of {', '.join(EMBEDDED_MODELS)}, a full hub id, "
        f"or a directory that holds {', '.join(MODEL_FILES)}."
    )


def pin_revision(source: ModelSource, token: str | None = None) -> ModelSource:
    """Return `source` with the revision of a complete cached copy, or else the hub's latest. Downloads no weights."""
    if source.is_directory:
        return ModelSource(source.name, _hash_model_files(Path(source.name)), is_directory=True)
    directory = _find_cached_directory(source) or _download_file(source, CONFIG_FILE, token, check_access=True).parent
    _check_architecture(directory, source)
    return ModelSource(source.name, directory.name)


def fetch_model_files(source: ModelSource, token: str | None = None) -> Path:
    """Return the directory with the files of the pinned `source`, downloading those that are missing."""
    if source.is_directory:
        return Path(source.name)
    if directory := _find_cached_directory(source):
        return directory
    paths = [_download_file(source, filename, token) for filename in MODEL_FILES]
    return paths[-1].parent


def _find_cached_directory(source: ModelSource) -> Path | None:
    try:
        paths = [
            huggingface_hub.try_to_load_from_cache(source.name, filename, revision=source.revision)
            for filename in MODEL_FILES
        ]
    except ValueError as error:
        raise SetupError(f"{source.name!r} is neither a directory nor a hub id: {error}") from None
    cached_paths = [Path(path) for path in paths if isinstance(path, str)]
    return cached_paths[0].parent if len(cached_paths) == len(MODEL_FILES) else None


def _download_file(source: ModelSource, filename: str, token: str | None, *, check_access: bool = False) -> Path:
    try:
        if check_access:
            _check_hub_access(source, filename, token)
        return Path(huggingface_hub.hf_hub_download(source.name, filename, revision=source.revision, token=token))
    except errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.RemoteEntryNotFoundError:
        raise SetupError(
            f"{source.label} is not a directory, and the Hugging Face hub has no {filename} under that name "
            f"that you may read. Check the spelling, or choose one of {', '.join(EMBEDDED_MODELS)}."
        ) from None
    except Exception as error:  # Each of the hub's transports raises its own exception types.
        is_local_error = isinstance(error, OSError) and error.errno and error.strerror
        cause = str(error) if is_local_error else "the Hugging Face hub cannot be reached, or refused"
        first_remedy = "connect to the network"
        if _is_throttling(error):
            cause, first_remedy = (
                "the Hugging Face hub limits how often you may ask",
                "wait some minutes, or set HF_TOKEN,",
            )
        raise SetupError(
            f"{source.label} is not in the cache and could not be downloaded: {cause} ({type(error).__name__}). "
            "Ways forward:\n"
            f"  - {first_remedy} and run the same command again;\n"
            "  - use another provider: -m PROVIDER/MODEL;\n"
            "  - try the harness without a model: -m scripted/push;\n"
            f"  - copy models--{source.name.replace('/', '--')} from another machine into {constants.HF_HUB_CACHE};\n"
            f"  - put {', '.join(MODEL_FILES)} in a directory and name it: -m local/FOLDER."
        ) from error


def _check_hub_access(source: ModelSource, filename: str, token: str | None) -> None:
    """Fail immediately without a network, where the download itself would retry for 30 seconds."""
    try:
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url(source.name, filename, revision=source.revision), token=token
        )
    except errors.HfHubHTTPError as error:
        if not _is_throttling(error):
            raise


def _is_throttling(error: BaseException | None) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    return error is not None and (status == 429 or _is_throttling(error.__cause__))


def _check_architecture(directory: Path, source: ModelSource) -> None:
    try:
        architecture = json.loads((directory / CONFIG_FILE).read_bytes())["model_type"]
    except OSError, ValueError, KeyError, TypeError:
        raise SetupError(f"{directory / CONFIG_FILE} is not a model's configuration. Fetch the file again.") from None
    if architecture not in _ARCHITECTURES:
        raise SetupError(
            f"{source.label} is a model of type {architecture!r}, and the embedded runtime runs only SmolVLM. "
            f"Choose one of {', '.join(EMBEDDED_MODELS)}, or serve the model yourself and use -m compat/MODEL."
        )


def _hash_model_files(directory: Path) -> str:
    digest = hashlib.sha256()
    try:
        if missing := [filename for filename in MODEL_FILES if not (directory / filename).is_file()]:
            raise SetupError(
                f"The directory {directory} lacks {', '.join(missing)}. It must hold {', '.join(MODEL_FILES)}."
            )
        _check_architecture(directory, ModelSource(str(directory), is_directory=True))
        for filename in MODEL_FILES:
            with (directory / filename).open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    except OSError as error:
        raise SetupError(f"The model in {directory} cannot be read: {error}") from None
    return f"sha256:{digest.hexdigest()}"
