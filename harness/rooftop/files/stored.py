"""The base model and the hash function of everything that Rooftop stores and reads back."""

import hashlib
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class StoredModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def describe_first_validation_error(error: ValidationError) -> str:
    detail = error.errors()[0]
    return f"{'.'.join(str(step) for step in detail['loc'])}: {detail['msg']}".lstrip(": ")
