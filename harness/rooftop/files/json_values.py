"""Convert the parts of a document that are JSON, such as a schema, in which an unquoted 0 is a number."""

import json
import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_BOOLEANS = {"true": True, "false": False}


class UnquotedScalar(str):
    """A scalar that was written without quotes. It stays text unless `convert_unquoted_scalars` is applied."""


def convert_unquoted_scalars(value: Any) -> Any:
    """Return `value` with each unquoted number, true and false converted as in JSON. Words such as No stay text."""
    if isinstance(value, dict):
        return {name: convert_unquoted_scalars(child) for name, child in value.items()}
    if isinstance(value, list):
        return [convert_unquoted_scalars(child) for child in value]
    if not isinstance(value, UnquotedScalar):
        return value
    if not _NUMBER.fullmatch(value):
        return _BOOLEANS.get(value.lower(), str(value))
    if not math.isfinite(float(value)):
        raise ValueError(f"{value[:40]} is too large a number")
    return int(value) if value.lstrip("-+").isdigit() else float(value)


def _serialize_collection(value: Any) -> Any:
    return json.dumps(convert_unquoted_scalars(value), ensure_ascii=False) if isinstance(value, dict | list) else value


InputJson = Annotated[dict[str, Any], BeforeValidator(convert_unquoted_scalars)]
JsonOrText = Annotated[
    str, BeforeValidator(_serialize_collection, json_schema_input_type=str | dict[str, Any] | list[Any])
]
"""A string, or a mapping or a list that is serialised to one."""
