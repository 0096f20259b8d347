"""Convert a Python mapping to a `Document` with the same meaning as the equivalent YAML file."""

import os
from collections.abc import Iterable, Mapping, Set
from numbers import Number
from typing import Any

from pydantic import BaseModel

from rooftop.files.documents import MAX_DEPTH, MAX_VALUES, Document, Location
from rooftop.files.json_values import UnquotedScalar


def convert_mapping_to_document(mapping: Mapping[str, Any], name: str) -> Document:
    """Convert `mapping`. Errors name a key's path, and file paths are relative to the working directory."""
    document, value_count = Document(name), 0

    def convert_value(value: Any, location: Location) -> Any:
        nonlocal value_count
        value_count += 1
        if len(location) > MAX_DEPTH or value_count > MAX_VALUES:
            raise document.build_error(
                location[:3], f"passes the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values."
            )
        if value is None or isinstance(value, str | BaseModel) or callable(value):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Number):
            return UnquotedScalar(str(value).lower())
        if isinstance(value, Mapping):
            return {str(key): convert_value(child, (*location, str(key))) for key, child in value.items()}
        # A set's order varies between processes, which would change the plan's hash.
        if isinstance(value, Iterable) and not isinstance(value, Set | bytes):
            return [convert_value(child, (*location, index)) for index, child in enumerate(value)]
        raise document.build_error(location, f"should be text, a number, a list or a dict, not {type(value).__name__}.")

    document.data = convert_value(mapping, ())
    return document
