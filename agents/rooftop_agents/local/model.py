"""A model's three parts, loaded from its files."""

import json
from concurrent.futures import CancelledError
from dataclasses import dataclass
from threading import Event

from rooftop_agents.agent import SetupError
from rooftop_agents.local.checkpoint import Checkpoint
from rooftop_agents.local.decoder import Decoder
from rooftop_agents.local.source import CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE, ModelSource, fetch_model_files
from rooftop_agents.local.vision import VisionEncoder
from rooftop_agents.local.vocabulary import SmolVlmVocabulary


@dataclass(frozen=True)
class EmbeddedModel:
    """Immutable after loading, so engines may share one."""

    label: str
    vocabulary: SmolVlmVocabulary
    vision: VisionEncoder
    decoder: Decoder


def load_model(source: ModelSource, cancelled: Event | None = None) -> EmbeddedModel:
    """Load the pinned `source`, downloading it if necessary."""
    directory = fetch_model_files(source)
    try:
        config = json.loads((directory / CONFIG_FILE).read_bytes())
        checkpoint = Checkpoint(directory / WEIGHTS_FILE, cancelled)
        decoder = Decoder(checkpoint, config)
        vocabulary = SmolVlmVocabulary(directory / TOKENIZER_FILE, decoder.vocabulary_size)
        return EmbeddedModel(source.label, vocabulary, VisionEncoder(checkpoint, config), decoder)
    except CancelledError:
        raise
    except MemoryError:
        raise SetupError(
            f"There is too little memory for {source.label}. Try local/SmolVLM-256M-Instruct, or another provider."
        ) from None
    except Exception as error:  # safetensors raises its own type, and an invalid config can raise anything.
        raise SetupError(
            f"The files in {directory} are damaged or are not a SmolVLM model ({type(error).__name__}: {error}). "
            "Delete them and fetch the model again."
        ) from error
