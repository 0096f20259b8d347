"""Parallelise array operations over the CPU's cores.

BLAS threads busy-wait for each other, which wastes most of the time when another program needs a core. So BLAS is
limited to one thread, and the work is divided here among threads that sleep when idle.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type FloatArray = NDArray[np.float32]

_MAX_THREADS = 8
_SLICE_STEP = 16
_SMALL_ROW_COUNT = 64

_limit_lock = threading.Lock()
_limit = ExitStack()
_limit_holders = 0


@cache
def _get_blas_state() -> tuple[ThreadpoolController, int]:
    """Return the BLAS libraries and their initial thread count, which follows OMP_NUM_THREADS."""
    blas = ThreadpoolController().select(user_api="blas")
    return blas, min((library["num_threads"] for library in blas.info()), default=os.cpu_count() or 1)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last caller to exit removes it."""
    global _limit_holders
    with _limit_lock:
        if not _limit_holders:
            _limit.enter_context(_get_blas_state()[0].limit(limits=1))
        _limit_holders += 1
    try:
        yield
    finally:
        with _limit_lock:
            _limit_holders -= 1
            if not _limit_holders:
                _limit.close()


def multiply_matrices(rows: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return `rows @ matrix`, avoiding the small row counts at which BLAS is slow."""
    row_count = len(rows)
    if row_count == 2:  # Repacking the matrix would cost more than reading it twice.
        product = (rows[:, None] @ matrix)[:, 0]
    elif row_count % 4 == 3 and row_count < _SMALL_ROW_COUNT:
        # The kernel takes four rows at a time, and a remainder of three needs two passes.
        product = (np.concatenate([rows, rows[:1]]) @ matrix)[:row_count]
    else:
        product = rows @ matrix
    return cast("FloatArray", product)


class ArrayThreadPool:
    """Runs work on the calling thread and `thread_count - 1` pool threads."""

    def __init__(self, thread_count: int | None = None) -> None:
        with _limit_lock:
            self.thread_count = thread_count or min(_get_blas_state()[1], _MAX_THREADS)
        self._pool = ThreadPoolExecutor(max(self.thread_count - 1, 1), thread_name_prefix="rooftop-core")

    def map_slices[T](self, size: int, function: Callable[[slice], T]) -> list[T]:
        """Divide `range(size)` into one slice per thread, and return the result of `function` on each."""
        slice_size = -(-size // (self.thread_count * _SLICE_STEP)) * _SLICE_STEP
        return self._run_in_parallel(
            function, [slice(start, start + slice_size) for start in range(0, size, slice_size)]
        )

    def process_items[T](self, items: list[T], function: Callable[[T], object]) -> None:
        """Call `function` on each of `items`, assigned to the threads round-robin."""
        assignments = [
            slice(thread_index, None, self.thread_count) for thread_index in range(min(self.thread_count, len(items)))
        ]
        self._run_in_parallel(lambda assignment: [function(item) for item in items[assignment]], assignments)

    def matmul(self, rows: FloatArray, matrix: FloatArray) -> FloatArray:
        return np.concatenate(
            self.map_slices(matrix.shape[1], lambda part: multiply_matrices(rows, matrix[:, part])), axis=1
        )

    def _run_in_parallel[T](self, function: Callable[[slice], T], parts: list[slice]) -> list[T]:
        futures = [self._pool.submit(function, part) for part in parts[1:]]
        results = [function(part) for part in parts[:1]]
        for part, future in zip(parts[1:], futures, strict=True):
            # If no thread has started a part, because its core is busy, running it here is faster than waiting.
            results.append(function(part) if future.cancel() else future.result())
        return results
