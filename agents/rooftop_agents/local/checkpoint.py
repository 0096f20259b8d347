"""Reads a model's tensors as float32, in the layout that multiplies fastest."""

from concurrent.futures import CancelledError
from pathlib import Path
from threading import Event
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the bfloat16 type that the files use)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from rooftop_agents.local.parallel import FloatArray

_TRANSPOSE_ROWS = 128


class Checkpoint:
    """An open safetensors file. Once `cancelled` is set, reading raises `CancelledError`."""

    def __init__(self, path: Path, cancelled: Event | None = None) -> None:
        self._cancelled = cancelled
        self._file: Any = safe_open(path, framework="numpy")

    def count_layers(self, prefix: str) -> int:
        """Count the numbered layers whose tensor names start with `prefix`."""
        names = self._file.keys()
        return len({name.removeprefix(prefix).split(".")[0] for name in names if name.startswith(prefix)})

    def read_tensor(self, name: str) -> NDArray[Any]:
        if self._cancelled and self._cancelled.is_set():
            raise CancelledError
        return np.asarray(self._file.get_tensor(name))

    def read_float_tensors(self, *names: str) -> FloatArray:
        """Return the tensors `names` as float32, concatenated along their first axis."""
        return np.concatenate([self.read_tensor(name) for name in names], dtype=np.float32)

    def read_projection(self, *names: str, norm: str | None = None) -> FloatArray:
        """Return the linear layers `names` as one (inputs, outputs) matrix, scaled by the gain of the preceding `norm`.

        For a small number of rows, BLAS multiplies this layout 25% faster than the stored one.
        """
        weights = (
            np.concatenate([self.read_tensor(name) for name in names]) if names[1:] else self.read_tensor(names[0])
        )
        matrix = np.empty(weights.shape[::-1], np.float32)
        for start in range(0, len(weights), _TRANSPOSE_ROWS):
            columns = slice(start, start + _TRANSPOSE_ROWS)
            matrix[:, columns] = weights[columns].astype(np.float32, copy=False).T
        if norm:
            matrix *= self.read_float_tensors(norm)[:, None]
        return matrix
