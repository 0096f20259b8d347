"""The label sets of a run directory, one file for each rater. They may be added after the journal is sealed."""

import logging
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from rooftop.core.labels import LabelSet
from rooftop.errors import StorageError
from rooftop.files.paths import resolve_child_path, slugify_text, write_atomically
from rooftop.files.stored import compute_sha256, describe_first_validation_error
from rooftop.files.text import read_bytes

LABELS_DIRECTORY = "labels"
MAX_LABEL_SET_BYTES = 200_000_000

log = logging.getLogger("rooftop")


def write_label_set(directory: Path, labels: LabelSet) -> Path:
    """Write `labels`, replacing any earlier label set of the same rater, and return its path."""
    # All non-Latin names have the same slug, so the hash distinguishes them.
    path = resolve_child_path(
        directory, LABELS_DIRECTORY, f"{slugify_text(labels.rater)}-{compute_sha256(labels.rater.encode())[:6]}.json"
    )
    content = labels.model_dump_json().encode() + b"\n"
    if path.exists() and read_bytes(path, MAX_LABEL_SET_BYTES) != content:
        log.warning("note: These labels replace the earlier ones of %r. Name each rater's file apart.", labels.rater)
    write_atomically(path, content)
    return path


def read_label_sets(directory: Path) -> Iterator[LabelSet]:
    for path in sorted(resolve_child_path(directory, LABELS_DIRECTORY).glob("[!.]*.json")):
        try:
            yield LabelSet.model_validate_json(
                read_bytes(resolve_child_path(directory, LABELS_DIRECTORY, path.name), MAX_LABEL_SET_BYTES)
            )
        except ValidationError as error:
            raise StorageError(
                f"{path} is damaged ({describe_first_validation_error(error)}). "
                "Remove it, and give that rater's --labels again."
            ) from None
