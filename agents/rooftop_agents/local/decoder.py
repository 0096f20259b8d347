"""The language model (Llama). One pass advances many sequences, each by any number of tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rooftop_agents.local.checkpoint import Checkpoint
from rooftop_agents.local.parallel import ArrayThreadPool, FloatArray, multiply_matrices
from rooftop_agents.local.vision import compute_softmax_average
from rooftop_agents.request import Json

_PREFIX = "model.text_model."
_QUERY_ROWS = 64
_SPARE_TOKENS = 48


class KeyValueCache:
    """One sequence's keys and values, as (layer, key or value, head, token, channel). `length` tokens are in use."""

    def __init__(self, layer_count: int, head_count: int, channel_count: int) -> None:
        self.array = np.empty((layer_count, 2, head_count, 0, channel_count), np.float32)
        self.length = 0

    def reserve_capacity(self, token_count: int) -> None:
        layer_count, _, head_count, capacity, channel_count = self.array.shape
        if token_count > capacity:
            resized = np.empty(
                (layer_count, 2, head_count, max(token_count + _SPARE_TOKENS, capacity * 3 // 2), channel_count),
                np.float32,
            )
            resized[..., : self.length, :] = self.array[..., : self.length, :]
            self.array = resized

    def extend(self, key_values: FloatArray) -> None:
        end = self.length + key_values.shape[-2]
        self.reserve_capacity(end)
        self.array[..., self.length : end, :] = key_values
        self.length = end


@dataclass(frozen=True)
class DecoderSegment:
    """One sequence's input to a forward pass.

    The last rows of `embeddings` may be branches with `branch_lengths`: alternative continuations, which do not attend
    to each other and are discarded after the pass. The last `output_count` rows produce logits.
    """

    kv_cache: KeyValueCache
    embeddings: FloatArray
    output_count: int
    branch_lengths: Sequence[int] = ()

    @property
    def unbranched_token_count(self) -> int:
        return len(self.embeddings) - sum(self.branch_lengths)

    def compute_positions(self) -> list[int]:
        branch_start = self.kv_cache.length + self.unbranched_token_count
        return [
            *range(self.kv_cache.length, branch_start),
            *(branch_start + offset for length in self.branch_lengths for offset in range(length)),
        ]

    def build_attention_mask(self) -> FloatArray:
        """Return the additive attention mask among the new rows."""
        branch_ids = np.repeat(
            np.arange(len(self.branch_lengths) + 1), [self.unbranched_token_count, *self.branch_lengths]
        )
        visible = np.tri(len(branch_ids), dtype=bool) & ((branch_ids == 0) | (branch_ids == branch_ids[:, None]))
        return np.where(visible, np.float32(0), np.float32(-np.inf))


@dataclass(frozen=True)
class _AttentionBlock:
    """Rows of one segment, few enough that their attention scores fit in the CPU cache."""

    kv_cache: KeyValueCache
    rows: slice
    visible_token_count: int
    mask: FloatArray | None


@dataclass(frozen=True)
class _Layer:
    qkv: FloatArray
    out: FloatArray
    gate: FloatArray
    up: FloatArray
    down: FloatArray

    @classmethod
    def read_weights(cls, checkpoint: Checkpoint, index: int) -> _Layer:
        prefix = f"{_PREFIX}layers.{index}."
        mlp_norm = f"{prefix}post_attention_layernorm.weight"
        qkv = (f"{prefix}self_attn.{part}_proj.weight" for part in "qkv")
        return cls(
            checkpoint.read_projection(*qkv, norm=f"{prefix}input_layernorm.weight"),
            checkpoint.read_projection(f"{prefix}self_attn.o_proj.weight"),
            checkpoint.read_projection(f"{prefix}mlp.gate_proj.weight", norm=mlp_norm),
            checkpoint.read_projection(f"{prefix}mlp.up_proj.weight", norm=mlp_norm),
            checkpoint.read_projection(f"{prefix}mlp.down_proj.weight"),
        )

    def apply_feed_forward(self, rows: FloatArray, units: slice) -> FloatArray:
        """Return the contribution of the hidden `units` to the MLP's output for `rows`."""
        gate = multiply_matrices(rows, self.gate[:, units])
        divisor = np.negative(gate)
        np.minimum(divisor, 60, out=divisor)
        np.exp(divisor, out=divisor)
        divisor += 1
        gate /= divisor
        gate *= multiply_matrices(rows, self.up[:, units])
        return multiply_matrices(gate, self.down[units])


class Decoder:
    """Holds weights only, so any number of threads may use it."""

    def __init__(self, checkpoint: Checkpoint, config: Json) -> None:
        text_config = config["text_config"]
        self._embeddings = checkpoint.read_tensor(f"{_PREFIX}embed_tokens.weight")
        self._layers = [
            _Layer.read_weights(checkpoint, index) for index in range(checkpoint.count_layers(f"{_PREFIX}layers."))
        ]
        self._head = checkpoint.read_projection("lm_head.weight", norm=f"{_PREFIX}norm.weight")
        self._head_count: int = text_config.get("num_attention_heads", 32)
        self._key_head_count: int = text_config.get("num_key_value_heads", self._head_count)
        self._channel_count = len(self._layers[0].out) // self._head_count
        self._epsilon: float = text_config.get("rms_norm_eps", 1e-6)
        theta = (text_config.get("rope_parameters") or text_config)["rope_theta"]
        self._frequencies = (theta ** -(np.arange(0, self._channel_count, 2) / self._channel_count)).astype(np.float32)
        self.context_tokens: int = text_config["max_position_embeddings"]
        self.vocabulary_size = len(self._embeddings)
        for layer in self._layers:
            layer.qkv[:, : self._head_count * self._channel_count] *= self._channel_count**-0.5

    def create_kv_cache(self) -> KeyValueCache:
        return KeyValueCache(len(self._layers), self._key_head_count, self._channel_count)

    def embed_tokens(self, tokens: list[int]) -> FloatArray:
        return self._embeddings[tokens].astype(np.float32)

    def forward(
        self, segments: list[DecoderSegment], thread_pool: ArrayThreadPool, check_cancelled: Callable[[], None]
    ) -> list[FloatArray]:
        """Extend each segment's cache and return its logits. `check_cancelled` runs between layers, and may raise."""
        hidden = np.concatenate([segment.embeddings for segment in segments])
        ends = np.cumsum([len(segment.embeddings) for segment in segments]).tolist()
        output_rows: list[int] = []
        blocks: list[_AttentionBlock] = []
        for segment, end in zip(segments, ends, strict=True):
            output_rows += range(end - segment.output_count, end)
            blocks += _split_attention_blocks(segment, end - len(segment.embeddings))
        positions = np.array([position for segment in segments for position in segment.compute_positions()], np.float32)
        angles = positions[:, None, None, None] * self._frequencies
        cos, sin = np.cos(angles), np.sin(angles) * np.array([[-1], [1]], np.float32)
        for segment in segments:
            segment.kv_cache.reserve_capacity(segment.kv_cache.length + len(segment.embeddings))

        for index, layer in enumerate(self._layers):
            check_cancelled()
            qkv = thread_pool.matmul(self._apply_rms_norm(hidden), layer.qkv).reshape(
                len(hidden), -1, 2, self._channel_count // 2
            )
            rotated = qkv[:, : self._head_count + self._key_head_count]
            swapped = rotated[:, :, ::-1] * sin
            rotated *= cos
            rotated += swapped
            attended = self._apply_attention(
                index, qkv.reshape(len(hidden), -1, self._channel_count), blocks, thread_pool
            )
            if layer is self._layers[-1]:
                hidden, attended = hidden[output_rows], attended[output_rows]
            hidden += thread_pool.matmul(attended, layer.out)
            for contribution in thread_pool.map_slices(
                len(layer.down), partial(layer.apply_feed_forward, self._apply_rms_norm(hidden))
            ):
                hidden += contribution

        for segment in segments:
            segment.kv_cache.length += segment.unbranched_token_count
        logits = thread_pool.matmul(self._apply_rms_norm(hidden), self._head)
        return np.split(logits, np.cumsum([segment.output_count for segment in segments])[:-1])

    def _apply_rms_norm(self, rows: FloatArray) -> FloatArray:
        normalised: FloatArray = rows / np.sqrt(np.vecdot(rows, rows) / rows.shape[1] + self._epsilon)[:, None]
        return normalised

    def _apply_attention(
        self, layer: int, qkv: FloatArray, blocks: list[_AttentionBlock], thread_pool: ArrayThreadPool
    ) -> FloatArray:
        row_count, key_head_count, channel_count = len(qkv), self._key_head_count, self._channel_count
        # Query heads that share a key head are stacked, so that its keys are read once for all of them.
        queries = qkv[:, : self._head_count].reshape(row_count, key_head_count, -1, channel_count).transpose(1, 0, 2, 3)
        new_key_values = (
            qkv[:, self._head_count :].reshape(row_count, 2, key_head_count, channel_count).transpose(1, 2, 0, 3)
        )
        attended = np.empty((row_count, key_head_count, self._head_count // key_head_count, channel_count), np.float32)
        for block in blocks:
            start = block.visible_token_count - (block.rows.stop - block.rows.start)
            block.kv_cache.array[layer, :, :, start : block.visible_token_count] = new_key_values[:, :, block.rows]

        def compute_block_attention(block: _AttentionBlock) -> None:
            keys, values = block.kv_cache.array[layer, :, :, : block.visible_token_count]
            block_queries = queries[:, block.rows]
            scores = block_queries.reshape(key_head_count, -1, channel_count) @ keys.transpose(0, 2, 1)
            if block.mask is not None:
                scores.reshape(*block_queries.shape[:3], -1)[..., block.kv_cache.length :] += block.mask
            attended[block.rows] = (
                compute_softmax_average(scores, values).reshape(block_queries.shape).transpose(1, 0, 2, 3)
            )

        thread_pool.process_items(blocks, compute_block_attention)
        return attended.reshape(row_count, -1)


def _split_attention_blocks(segment: DecoderSegment, first_row: int) -> list[_AttentionBlock]:
    row_count, kv_cache = len(segment.embeddings), segment.kv_cache
    if row_count == 1:
        return [_AttentionBlock(kv_cache, slice(first_row, first_row + 1), kv_cache.length + 1, None)]
    mask = segment.build_attention_mask()
    bounds = [(start, min(start + _QUERY_ROWS, row_count)) for start in range(0, row_count, _QUERY_ROWS)]
    return [
        _AttentionBlock(
            kv_cache, slice(first_row + start, first_row + end), kv_cache.length + end, mask[start:end, None, :end]
        )
        for start, end in bounds
    ]
