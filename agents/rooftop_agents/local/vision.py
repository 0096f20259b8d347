"""The vision tower (SigLIP) and the connector that turns its patches into the decoder's image tokens."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rooftop_agents.local.checkpoint import Checkpoint
from rooftop_agents.local.parallel import ArrayThreadPool, FloatArray
from rooftop_agents.request import Json

_PREFIX = "model.vision_model."
_QUERY_ROWS = 256
_GELU_ROWS = 16


@dataclass(frozen=True)
class _Affine:
    weight: FloatArray
    bias: FloatArray

    @classmethod
    def read_weights(cls, checkpoint: Checkpoint, *names: str) -> _Affine:
        return cls(
            *(
                checkpoint.read_float_tensors(*(f"{_PREFIX}{name}.{part}" for name in names))
                for part in ("weight", "bias")
            )
        )

    def apply_projection(self, rows: FloatArray, out: FloatArray | None = None) -> FloatArray:
        product: FloatArray = np.matmul(rows, self.weight.reshape(len(self.weight), -1).T, out=out)
        product += self.bias
        return product

    def apply_layer_norm(self, rows: FloatArray, epsilon: float) -> FloatArray:
        centred: FloatArray = rows - rows.mean(axis=1, keepdims=True)
        centred /= np.sqrt(np.vecdot(centred, centred) / rows.shape[1] + epsilon)[:, None]
        centred *= self.weight
        centred += self.bias
        return centred


@dataclass(frozen=True)
class _Layer:
    attention_norm: _Affine
    qkv: _Affine
    out: _Affine
    mlp_norm: _Affine
    up: _Affine
    down: _Affine

    @classmethod
    def read_weights(cls, checkpoint: Checkpoint, index: int) -> _Layer:
        qkv = tuple(f"self_attn.{part}_proj" for part in "qkv")
        groups = ("layer_norm1",), qkv, ("self_attn.out_proj",), ("layer_norm2",), ("mlp.fc1",), ("mlp.fc2",)
        return cls(
            *(
                _Affine.read_weights(checkpoint, *(f"encoder.layers.{index}.{name}" for name in names))
                for names in groups
            )
        )


class VisionEncoder:
    """Holds weights only, so any number of threads may use it."""

    def __init__(self, checkpoint: Checkpoint, config: Json) -> None:
        self._head_count: int = config["vision_config"].get("num_attention_heads", 16)
        self._epsilon: float = config["vision_config"].get("layer_norm_eps", 1e-6)
        self._scale_factor: int = config.get("scale_factor", 2)
        self._patches = _Affine.read_weights(checkpoint, "embeddings.patch_embedding")
        self._positions = checkpoint.read_float_tensors(f"{_PREFIX}embeddings.position_embedding.weight")
        self._layers = [
            _Layer.read_weights(checkpoint, index)
            for index in range(checkpoint.count_layers(f"{_PREFIX}encoder.layers."))
        ]
        self._final_norm = _Affine.read_weights(checkpoint, "post_layernorm")
        self._connector = checkpoint.read_float_tensors("model.connector.modality_projection.proj.weight").T
        self._grid_size = math.isqrt(len(self._positions))
        self.side_px: int = self._grid_size * self._patches.weight.shape[-1]
        self.token_count = (self._grid_size // self._scale_factor) ** 2

    def encode_image(
        self, pixels: FloatArray, thread_pool: ArrayThreadPool, check_cancelled: Callable[[], None]
    ) -> FloatArray:
        """Return one embedding per image token. `check_cancelled` is called between layers, and may raise."""
        grid_size, patch_px, block_count = (
            self._grid_size,
            self.side_px // self._grid_size,
            self._grid_size // self._scale_factor,
        )
        patches = (
            pixels.reshape(grid_size, patch_px, grid_size, patch_px, 3)
            .transpose(0, 2, 4, 1, 3)
            .reshape(grid_size * grid_size, -1)
        )
        hidden = self._patches.apply_projection(patches) + self._positions
        for layer in self._layers:
            check_cancelled()
            self._apply_layer(layer, hidden, thread_pool)
        hidden = self._final_norm.apply_layer_norm(hidden, self._epsilon)
        grouped = (
            hidden.reshape(block_count, self._scale_factor, block_count, -1)
            .transpose(0, 2, 1, 3)
            .reshape(self.token_count, -1)
        )
        return thread_pool.matmul(grouped, self._connector)

    def _apply_layer(self, layer: _Layer, hidden: FloatArray, thread_pool: ArrayThreadPool) -> None:
        row_count, width = hidden.shape
        qkv = np.empty((row_count, 3 * width), np.float32)
        attended = np.empty((row_count, self._head_count, width // self._head_count), np.float32)

        def project_qkv(rows: slice) -> None:
            layer.qkv.apply_projection(
                layer.attention_norm.apply_layer_norm(hidden[rows], self._epsilon), out=qkv[rows]
            )

        def compute_head_attention(head: int) -> None:
            queries, keys, values = (
                qkv.reshape(row_count, 3, self._head_count, -1)[:, :, head].transpose(1, 0, 2).copy()
            )
            queries *= queries.shape[1] ** -0.5
            for start in range(0, row_count, _QUERY_ROWS):
                rows = slice(start, start + _QUERY_ROWS)
                attended[rows, head] = compute_softmax_average(queries[rows] @ keys.T, values)

        def apply_output_layers(rows: slice) -> None:
            hidden[rows] += layer.out.apply_projection(attended[rows].reshape(-1, width))
            hidden[rows] += layer.down.apply_projection(
                _apply_gelu(layer.up.apply_projection(layer.mlp_norm.apply_layer_norm(hidden[rows], self._epsilon)))
            )

        thread_pool.map_slices(row_count, project_qkv)
        thread_pool.process_items(list(range(self._head_count)), compute_head_attention)
        thread_pool.map_slices(row_count, apply_output_layers)


def compute_softmax_average(scores: FloatArray, values: FloatArray) -> FloatArray:
    """Return softmax(scores) @ values, overwriting `scores`."""
    scores -= scores.max(axis=-1, keepdims=True)
    # Below this, weights and their products are subnormal numbers, which are slow and change nothing.
    np.maximum(scores, -60, out=scores)
    np.exp(scores, out=scores)
    mean: FloatArray = scores @ values
    mean /= scores.sum(axis=-1, keepdims=True)
    return mean


def _apply_gelu(rows: FloatArray) -> FloatArray:
    """Apply the tanh GELU to `rows` in place. It uses exp, which is twice as fast, on chunks that fit the CPU cache."""
    slope = -2 * math.sqrt(2 / math.pi)
    for start in range(0, len(rows), _GELU_ROWS):
        chunk = rows[start : start + _GELU_ROWS]
        divisor = chunk * chunk
        divisor *= 0.044715 * slope
        divisor += slope
        divisor *= chunk
        np.minimum(divisor, 60, out=divisor)
        np.exp(divisor, out=divisor)
        divisor += 1
        chunk /= divisor
    return rows
