"""Supply the bytes of the images that a camera fault alters.

A study names such an image by its source and settings, so its plan does not depend on the image libraries. Bytes that a
resumed or reused run has stored take precedence, and only the others are made.
"""

import contextlib
import logging
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from rooftop.core.study import ImageSource
from rooftop.errors import InputError
from rooftop.files.stored import compute_sha256
from rooftop.files.text import read_bytes
from rooftop.runs.reuse.answer_index import SourceRun
from rooftop.runs.reuse.matching import sort_runs_by_reuse_priority
from rooftop.scenes.camera import ALTERED_MEDIA_TYPE, Alteration
from rooftop.scenes.photographs import get_cache_root, get_image_thread_count
from rooftop.scenes.pins import MAX_IMAGE_BYTES, read_pinned_image
from rooftop.store.directory import OBSERVATIONS_DIRECTORY
from rooftop.store.plan import Job, Plan
from rooftop.version import VERSION
lazy from rooftop.scenes.camera_simulation import apply_camera_fault

_SHA256_LENGTH = 64
_MAX_UNANNOUNCED_COUNT = 100

log = logging.getLogger("rooftop")


@dataclass(frozen=True, kw_only=True)
class AlteredImageSource(ImageSource):
    """Reads `alteration` from the first of `run_directories` that has it, or else makes it from `original`."""

    original: ImageSource
    alteration: Alteration
    run_directories: Sequence[Path]

    def read_image(self, expected_sha256: str) -> bytes:
        filename = f"{OBSERVATIONS_DIRECTORY}/{expected_sha256}.jpg"
        for directory in self.run_directories:
            with contextlib.suppress(InputError):
                return read_pinned_image(directory, filename, expected_sha256)
        data = _make_altered_image(self.alteration, self.original)
        if compute_sha256(data) != expected_sha256:
            raise InputError(
                f"{filename} is missing or damaged, and this version of Pillow or NumPy gives other bytes for it. "
                "Restore it from a copy of its run."
            )
        return data


def reuse_stored_altered_image_hashes(plan: Plan, source_runs: Sequence[SourceRun]) -> Plan:
    """Return `plan` with the hashes that `source_runs` have for its pending alterations, so that their calls match."""
    least_preferred_first = reversed(sort_runs_by_reuse_priority(source_runs, plan))
    stored_hashes = {name: digest for run in least_preferred_first for name, digest in run.plan.altered_images.items()}
    return plan.fill_altered_image_hashes(stored_hashes)


def generate_pending_altered_images(job: Job) -> Job:
    """Return `job` with the hash of every altered image in its plan."""
    pending = [alteration for alteration in job.plan.list_image_alterations() if alteration.is_pending]
    if len(pending) > _MAX_UNANNOUNCED_COUNT:
        log.warning("note: Preparing %d images for 'camera' before the first call.", len(pending))

    def compute_altered_image_sha256(alteration: Alteration) -> tuple[str, str]:
        return alteration.id, compute_sha256(_make_altered_image(alteration, job.sources[alteration.source]))

    # catch_warnings is not thread-safe, so it encloses the pool.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(get_image_thread_count()) as executor:
        hashes = dict(executor.map(compute_altered_image_sha256, pending, buffersize=16))
    return replace(job, plan=job.plan.fill_altered_image_hashes(hashes))


def add_altered_image_sources(job: Job, run_directories: Sequence[Path]) -> Job:
    """Return `job` with a source for each image of its plan. `run_directories` may have copies of the altered ones."""
    sources = {digest: source for digest, source in job.sources.items() if digest in job.plan.images}
    absolute_directories = [directory.absolute() for directory in run_directories]
    for alteration in job.plan.list_image_alterations():
        original = job.sources[alteration.source]
        source = AlteredImageSource(
            original.path,
            ALTERED_MEDIA_TYPE,
            original=replace(original, path=original.path.absolute()),
            alteration=alteration,
            run_directories=absolute_directories,
        )
        sources.setdefault(alteration.sha256, source)
    return replace(job, sources=sources)


def _make_altered_image(alteration: Alteration, original: ImageSource) -> bytes:
    """Apply `alteration` to `original`. The result for a pin is cached on disk, but never a user's photograph."""
    cache_file = get_cache_root() / f"camera-{VERSION}" / alteration.id
    with contextlib.suppress(InputError):
        entry = read_bytes(cache_file, _SHA256_LENGTH + MAX_IMAGE_BYTES)
        cached_sha256, cached_data = entry[:_SHA256_LENGTH], entry[_SHA256_LENGTH:]
        if compute_sha256(cached_data).encode() == cached_sha256:
            return cached_data
    data = apply_camera_fault(original.read_image(alteration.source), alteration.camera)
    if len(data) > MAX_IMAGE_BYTES:
        raise InputError(
            f"{original.path}, once 'camera' alters it, exceeds the limit of {MAX_IMAGE_BYTES / 1e6:g} MB."
        )
    if original.pin:
        # A partly written entry fails its checksum, and a read-only cache only costs time.
        with contextlib.suppress(OSError):
            cache_file.parent.mkdir(parents=True, exist_ok=True)
            cache_file.write_bytes(compute_sha256(data).encode() + data)
    return data
