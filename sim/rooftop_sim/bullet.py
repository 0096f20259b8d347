"""The only module that imports PyBullet. It suppresses the import banner and provides closeable clients."""

import os
import sys
from functools import cache, partial
from typing import Any, Self

from rooftop_sim.errors import SimError


@cache
def _import_pybullet() -> Any:
    # The banner is written from C, so file descriptor 2 itself must be redirected.
    if sys.stderr is not None:
        sys.stderr.flush()
    null_fd = os.open(os.devnull, os.O_WRONLY)
    stderr_fd = os.dup(2)
    try:
        os.dup2(null_fd, 2)
        import pybullet
    except ImportError as error:
        raise SimError(
            f"Rendering, physics and video need PyBullet, which cannot be imported: {error}. "
            "It compiles from source: install a C++ compiler, then install Rooftop again."
        ) from error
    finally:
        os.dup2(stderr_fd, 2)
        os.close(stderr_fd)
        os.close(null_fd)
    return pybullet


class BulletClient:
    """One PyBullet physics client. It exposes PyBullet's attributes, with functions bound to this client."""

    def __init__(self) -> None:
        self._module = _import_pybullet()
        self._id = self._module.connect(self._module.DIRECT)
        if self._id < 0:
            raise SimError("PyBullet could not create another physics client. Run fewer jobs at once in this process.")

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._module, name)
        if callable(attribute):
            attribute = partial(attribute, physicsClientId=self._id)
        setattr(self, name, attribute)
        return attribute

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._module.disconnect(physicsClientId=self._id)
