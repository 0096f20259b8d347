"""Remove metadata from a stored run's photographs before a new run sends them to another model."""

import functools
import warnings
from collections.abc import Iterable
from dataclasses import replace

from rooftop.core.study import ImageSource
from rooftop.files.stored import compute_sha256
from rooftop.scenes.photographs import sanitize_photograph
from rooftop.store.directory import get_image_sources
from rooftop.store.record import RunRecord


def sanitize_stored_images(record: RunRecord, digests: Iterable[str]) -> dict[str, tuple[str, ImageSource]]:
    """Map each of `digests` to the digest and the source of that image without metadata.

    A pinned render, or a photograph that has no metadata, keeps its digest.
    """
    sources = get_image_sources(record.directory, record.plan)
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of damaged metadata.
        return {digest: _strip_image_source_metadata(digest, sources[digest]) for digest in digests}


def _strip_image_source_metadata(digest: str, source: ImageSource) -> tuple[str, ImageSource]:
    if source.pin:
        return digest, source
    transform = functools.partial(sanitize_photograph, path=source.path)
    sanitized_digest = compute_sha256(transform(source.read_image(digest)))
    return sanitized_digest, replace(source, transform=transform)
