"""Decide whether answers of a function are still valid, in runs up to 0.3.0, which recorded no hash of its source."""

import contextlib
from datetime import datetime
from pathlib import Path
from types import FunctionType

from rooftop.models.functions import FUNCTION_ORIGIN, NamedFunction, load_function
from rooftop.models.identity import ModelIdentity
from rooftop.models.specs import Model

UNHASHED_ORIGIN = FUNCTION_ORIGIN


def find_origin_mismatch(identity: ModelIdentity, stored_origins: set[str | None], run_created: str) -> str | None:
    """Extend `identity.find_mismatch` to unhashed origins, which match if the source predates `run_created`."""
    if mismatch := identity.find_mismatch(stored_origins - {UNHASHED_ORIGIN}):
        return mismatch
    if UNHASHED_ORIGIN not in stored_origins or identity.origin is None:
        return None
    if _is_source_older(identity.model, run_created):
        return None
    return f"no hash of the source of {identity.model.name} was recorded, and it may have changed"


def _is_source_older(model: Model, timestamp: str) -> bool:
    """Return whether the files of `model.function` are older than `timestamp`, and it has no other bound values."""
    function = model.function
    if isinstance(function, NamedFunction):
        paths = []
    elif isinstance(function, FunctionType) and not function.__closure__:
        paths = [Path(function.__code__.co_filename)]
    else:
        return False
    paths += load_function(function).fingerprint.files.values()
    with contextlib.suppress(ValueError, OSError):  # A notebook's function has no file.
        limit = datetime.fromisoformat(timestamp).timestamp()
        return all(path.stat().st_mtime < limit for path in paths)
    return False
