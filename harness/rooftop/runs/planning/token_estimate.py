"""Estimate the input tokens of a call before it is sent."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path

lazy from PIL import Image

from rooftop.core.calls import Call
from rooftop.core.planned_calls import CHARACTERS_PER_TOKEN
from rooftop.files.paths import resolve_child_path
from rooftop.store.directory import OBSERVATIONS_DIRECTORY
from rooftop.store.record import RunRecord
from rooftop_agents.abilities import Abilities

TOKENS_PER_IMAGE = 1000
"""The default for a model whose image tokenisation is unknown."""
TERSE_ANSWER_TOKENS = 15
REASONING_TOKENS = 1000
TOKENS_PER_TOOL = 60


class InputTokenEstimator:
    """Estimates input tokens for a model with `abilities`. `get_image_path` maps an image's hash to its path."""

    def __init__(self, abilities: Abilities, get_image_path: Callable[[str], Path]) -> None:
        self._patches, self._get_image_path = abilities.image_patches, get_image_path
        self._get_image_tokens = functools.cache(self._compute_image_tokens)

    @classmethod
    def from_record(cls, abilities: Abilities, record: RunRecord) -> InputTokenEstimator:
        return cls(
            abilities,
            lambda digest: resolve_child_path(
                record.directory, f"{OBSERVATIONS_DIRECTORY}/{record.plan.get_image_filename(digest)}"
            ),
        )

    def estimate_tokens(self, call: Call) -> int:
        return _estimate_text_tokens(call) + sum(self._list_image_tokens(call))

    def estimate_max_tokens(self, call: Call) -> int:
        """Return an upper estimate, which allows for text that a provider adds, such as a schema's description."""
        return _estimate_text_tokens(call) + sum(
            max(tokens, TOKENS_PER_IMAGE) for tokens in self._list_image_tokens(call)
        )

    def estimate_min_tokens(self, call: Call) -> int:
        """Return a lower estimate: the model answers tersely and does not move, so `call` has only one image."""
        answer_token_counts = [len(speech.text) // CHARACTERS_PER_TOKEN for speech in call.speeches if speech.by_model]
        excess_tokens = sum(max(tokens - TERSE_ANSWER_TOKENS, 0) for tokens in answer_token_counts)
        return _estimate_text_tokens(call) - excess_tokens + sum(self._list_image_tokens(call)[:1])

    def _list_image_tokens(self, call: Call) -> list[int]:
        return [self._get_image_tokens(speech.image) for speech in call.speeches if speech.image]

    def _compute_image_tokens(self, digest: str) -> int:
        if self._patches is None or not (path := self._get_image_path(digest)).is_file():
            return TOKENS_PER_IMAGE

        try:
            with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
                return self._patches.count_tokens(*image.size)
        except OSError, Image.DecompressionBombError:
            return TOKENS_PER_IMAGE  # The hash check reports a damaged image before it is sent.


def _estimate_text_tokens(call: Call) -> int:
    tool_lengths = (len(tool.description) + len(str(tool.parameters)) for tool in call.tools)
    tool_tokens = sum(max(characters // CHARACTERS_PER_TOKEN, TOKENS_PER_TOOL) for characters in tool_lengths)
    return call.character_count // CHARACTERS_PER_TOKEN + tool_tokens
