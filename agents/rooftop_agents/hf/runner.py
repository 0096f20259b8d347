"""Run forward passes, caching image features and prompt prefixes between calls.

Some families' caches cannot be truncated, and only some accept a tree mask. So a state is copied and never shortened,
and each alternative continuation has its own pass.
"""

import copy
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

MAX_CACHED_TOKENS = 12_000
MAX_CACHED_IMAGES = 64

_TOKEN_TYPES = {"token_type_ids", "mm_token_type_ids"}
"""These inputs tell Gemma 3 and Gemma 4 which tokens belong to an image, and so attend bidirectionally."""


@dataclass(frozen=True)
class ImageSpan:
    """An image's range of token indices. `compute_pixel_inputs` returns the arguments of `get_image_features`."""

    sha256: str
    start: int
    end: int
    compute_pixel_inputs: Callable[[], Mapping[str, Any]]


@dataclass(frozen=True)
class ProcessedPrompt:
    """`processor_outputs` holds the processor's outputs for the whole sequence, such as its token types."""

    tokens: list[int]
    image_spans: Sequence[ImageSpan]
    processor_outputs: Mapping[str, Any]

    def build_cache_key(self, length: int) -> tuple[Any, ...]:
        return tuple(self.tokens[:length]), *(span.sha256 for span in self.image_spans if span.start < length)


@dataclass
class DecodingState:
    """A prompt, and the model's cache of the first `length` tokens of it and its continuation."""

    prompt: ProcessedPrompt
    positions: Any
    cache: Any = None
    length: int = 0
    cached_token_count: int = 0

    def fork(self) -> DecodingState:
        return DecodingState(self.prompt, self.positions, copy.deepcopy(self.cache), self.length)


class ModelRunner:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._prefixes: OrderedDict[tuple[Any, ...], Any] = OrderedDict()
        self._features: OrderedDict[str, Any] = OrderedDict()

    def prefill_prompt(self, prompt: ProcessedPrompt) -> DecodingState:
        """Process all of `prompt` except its last token, which is left for the pass that returns logits."""
        state = DecodingState(prompt, self._compute_position_ids(prompt))
        last_index = len(prompt.tokens) - 1
        cached_lengths = [
            len(key[0])
            for key in self._prefixes
            if len(key[0]) <= last_index and key == prompt.build_cache_key(len(key[0]))
        ]
        if cached_lengths:
            state.length = state.cached_token_count = max(cached_lengths)
            cache_key = prompt.build_cache_key(state.length)
            self._prefixes.move_to_end(cache_key)
            state.cache = copy.deepcopy(self._prefixes[cache_key])
        # A pass has at most one new image, and ends where other prompts are likely to diverge from this one.
        for end_index in (*(span.end for span in prompt.image_spans), last_index):
            if state.length < end_index <= last_index:
                self.compute_logits(state, prompt.tokens[state.length : end_index])
                self._prefixes[prompt.build_cache_key(end_index)] = copy.deepcopy(state.cache)
        while sum(len(key[0]) for key in self._prefixes) > MAX_CACHED_TOKENS:
            self._prefixes.popitem(last=False)
        return state

    def compute_logits(self, state: DecodingState, tokens: Sequence[int], logit_row_count: int = 1) -> Any:
        """Append `tokens` to `state`, and return the logits after each of the last `logit_row_count` of them."""
        start, end, device = state.length, state.length + len(tokens), self._model.device
        inputs = {"position_ids": _extend_position_ids(state.positions, end)[..., start:end]}
        for name in _TOKEN_TYPES & state.prompt.processor_outputs.keys():
            # Gemma indexes these by position in the whole sequence, so they must not be sliced.
            types = state.prompt.processor_outputs[name]
            inputs[name] = torch.nn.functional.pad(types, (0, max(end - types.shape[-1], 0)))
        new_spans = [span for span in state.prompt.image_spans if start <= span.start < end]
        image_inputs = {"mm_encoder_outputs": {"image": self._get_image_features(new_spans[0])}} if new_spans else {}
        with torch.inference_mode():
            output = self._model(
                input_ids=torch.tensor([tokens], device=device),
                cache=state.cache,
                use_cache=True,
                logits_to_keep=logit_row_count,
                **{name: value.to(device) for name, value in inputs.items()},
                **image_inputs,
            )
        state.cache, state.length = output.cache, end
        return output.logits[0, -logit_row_count:].float().cpu().numpy()

    def _compute_position_ids(self, prompt: ProcessedPrompt) -> Any:
        """Return the position ids of `prompt`. By default Qwen would reuse those of the last dialogue it processed."""
        if prompt.image_spans and (get_rope_index := getattr(self._model.model, "get_rope_index", None)):
            rope_inputs = {
                name: prompt.processor_outputs[name]
                for name in ("mm_token_type_ids", "image_grid_thw")
                if name in prompt.processor_outputs
            }
            return get_rope_index(torch.tensor([prompt.tokens]), **rope_inputs)[0]
        return torch.arange(len(prompt.tokens))[None]

    def _get_image_features(self, span: ImageSpan) -> Any:
        if span.sha256 not in self._features:
            model = self._model
            pixels = {
                name: tensor.to(model.device, model.dtype if tensor.is_floating_point() else None)
                for name, tensor in span.compute_pixel_inputs().items()
            }
            with torch.inference_mode():
                self._features[span.sha256] = model.get_image_features(**pixels, return_dict=True)
            if len(self._features) > MAX_CACHED_IMAGES:
                self._features.popitem(last=False)
        self._features.move_to_end(span.sha256)
        return self._features[span.sha256]


def _extend_position_ids(positions: Any, length: int) -> Any:
    offsets = torch.arange(1, max(length - positions.shape[-1], 0) + 1)
    return torch.cat([positions, positions[..., -1:] + offsets], -1)
