"""The layout of a run directory, and the functions that create, validate and lock one."""

import contextlib
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

lazy from filelock import FileLock, Timeout

from rooftop.core.study import ImageSource
from rooftop.errors import InputError, StorageError
from rooftop.files.paths import PARTIAL_SUFFIX, AnyPath, parse_user_path, resolve_child_path, write_atomically
from rooftop.files.text import read_bytes
from rooftop.scenes.pins import read_pinned_image
from rooftop.store.migrations.directories import check_legacy_run_is_resumable
from rooftop.store.migrations.stored_plan import StoredPlan, decode_plan
from rooftop.store.plan import MAX_PLAN_BYTES, Job, Plan
from rooftop_agents.request import Image

if sys.platform != "win32":
    import fcntl

PLAN_FILENAME = "run.json"
JOURNAL_FILENAME = "journal.jsonl"
OBSERVATIONS_DIRECTORY = "observations"
REPLAYS_DIRECTORY = "replays"
REPORT_FILENAME = "report.html"
TORN_LINES_DIRECTORY = "torn"
LOCK_FILENAME = ".lock"
REUSABLE_FILENAME = ".reusable.jsonl"
MAX_IMAGE_CACHE_BYTES = 64_000_000
_SEAL_ENDING = b',"type":"seal"}\n'


def is_run_directory(directory: Path) -> bool:
    return (directory / PLAN_FILENAME).exists() or (directory / JOURNAL_FILENAME).exists()


def resolve_run_directory(run: AnyPath) -> Path:
    """Return the run directory at `run`, which may also be the path of its plan, journal or report."""
    path = parse_user_path(run)
    directory = path.parent if path.name in (PLAN_FILENAME, JOURNAL_FILENAME, REPORT_FILENAME) else path
    try:
        if is_run_directory(directory):
            return directory
        problem = f"holds no {PLAN_FILENAME}, so it is not a run directory" if directory.exists() else "does not exist"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise InputError(f"{directory} {problem}. Name a directory that 'rooftop run' wrote, such as runs/quickstart-...")


def read_plan(directory: Path) -> StoredPlan:
    """Read the `run.json` in `directory`, migrated to the current format."""
    try:
        return decode_plan(read_bytes(resolve_child_path(directory, PLAN_FILENAME), MAX_PLAN_BYTES))
    except InputError as error:
        raise StorageError(str(error)) from None
    except StorageError as error:
        raise StorageError(f"{directory / PLAN_FILENAME} {error}") from None


def is_sealed(directory: Path) -> bool:
    """Return whether the journal in `directory` ends with a seal line. The other lines are not validated."""
    try:
        if not (path := resolve_child_path(directory, JOURNAL_FILENAME)).is_file():
            return False
        with path.open("rb") as journal:
            journal.seek(-len(_SEAL_ENDING), os.SEEK_END)
            return journal.read() == _SEAL_ENDING
    except OSError, InputError:
        return False


def create_image_reader(directory: Path, plan: Plan) -> Callable[[str], Image]:
    """Return a caching function that reads an image of the run by its hash, and verifies that hash."""
    cache: dict[str, Image] = {}
    cache_size = 0

    def read_image(digest: str) -> Image:
        nonlocal cache_size
        if digest not in cache:
            data = read_pinned_image(directory, f"{OBSERVATIONS_DIRECTORY}/{plan.get_image_filename(digest)}", digest)
            # Evict the newest: trials cycle through the images, so evicting the oldest would make every read a miss.
            cache_size += len(data)
            while cache_size > MAX_IMAGE_CACHE_BYTES:
                _, evicted = cache.popitem()
                cache_size -= len(evicted.data)
            cache[digest] = Image(data, plan.images[digest])
        return cache[digest]

    return read_image


def get_image_sources(directory: Path, plan: Plan) -> dict[str, ImageSource]:
    """Return the images in `directory` by hash, as sources for another run."""
    pins = {pin.sha256: pin for pin in plan.pins}
    return {
        digest: ImageSource(
            resolve_child_path(directory, OBSERVATIONS_DIRECTORY, plan.get_image_filename(digest)),
            media_type,
            pins.get(digest),
        )
        for digest, media_type in plan.images.items()
    }


def check_image_sources(job: Job) -> None:
    for digest, source in job.sources.items():
        if source.info is None:
            source.read_image(digest)


def check_run_directory(directory: Path, plan: Plan) -> bool:
    """Return whether `directory` already contains the run of `plan`. Raise InputError if it contains anything else."""
    try:
        names = [path.name for path in directory.iterdir()]
    except FileNotFoundError:
        return False
    except OSError as error:
        raise InputError(f"Cannot use {directory} as a run directory: {error.strerror}.") from None
    if PLAN_FILENAME not in names:
        if any(not name.startswith(".") for name in names):
            raise InputError(
                f"{directory} holds other files and no {PLAN_FILENAME}. Give --out a new or empty directory."
            )
        return False
    stored_plan = read_plan(directory)
    if check_legacy_run_is_resumable(plan, directory, stored_plan, is_sealed(directory)):
        return True
    differences = plan.iter_differences(stored_plan.plan)
    if first_differences := list(itertools.islice(differences, 3)):
        raise InputError(
            f"{directory} holds a run with another plan: {'; '.join(first_differences)}. "
            "Undo the change to resume that run, or give another --out to start a new one. "
            f"With '--reuse {directory}' the new one pays only for what is new."
        )
    return True


@contextlib.contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, or raise InputError if another process does."""

    with contextlib.ExitStack() as stack:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(resolve_child_path(directory, LOCK_FILENAME), timeout=0))
            _lock_directory_descriptor(directory, stack)
        except Timeout, BlockingIOError:
            raise InputError(
                f"Another process is running in {directory}. Wait for it, or give another --out."
            ) from None
        except OSError as error:
            raise StorageError(f"Cannot write in {directory}: {error.strerror}.") from None
        yield


def _lock_directory_descriptor(directory: Path, stack: contextlib.ExitStack) -> None:
    """Lock `directory` itself, since POSIX lets the lock file be deleted. Some network file systems cannot do so."""
    if sys.platform != "win32":
        descriptor = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        _lock_descriptors.add(descriptor)
        stack.callback(_lock_descriptors.discard, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                raise


def _close_inherited_locks() -> None:
    """A forked child that outlives a killed run must not keep its directory locked."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())


_lock_descriptors: set[int] = set()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited_locks)


def encode_plan(plan: Plan) -> bytes:
    encoded_plan = json.dumps(plan.model_dump(mode="json"), indent=1).encode() + b"\n"
    if len(encoded_plan) > MAX_PLAN_BYTES:
        raise InputError(f"The resolved protocol exceeds the limit of {MAX_PLAN_BYTES / 1e6:g} MB.")
    return encoded_plan


def populate_run_directory(directory: Path, job: Job, encoded_plan: bytes) -> None:
    """Write the plan and each image of `job` that `directory` lacks, and verify the images that it has."""
    if not (directory / PLAN_FILENAME).exists():
        # Git on Windows would otherwise change the line endings of a published run, and so its hashes.
        write_atomically(directory / ".gitattributes", b"* -text\n")
        write_atomically(directory / PLAN_FILENAME, encoded_plan)
    observations_directory = resolve_child_path(directory, OBSERVATIONS_DIRECTORY)
    # A killed process leaves its partial files behind.
    for partial_path in (*directory.glob(f".*{PARTIAL_SUFFIX}"), *observations_directory.glob(f".*{PARTIAL_SUFFIX}")):
        partial_path.unlink(missing_ok=True)
    for digest, source in job.sources.items():
        name = job.plan.get_image_filename(digest)
        if (observations_directory / name).exists():
            read_pinned_image(observations_directory, name, digest)
        else:
            write_atomically(observations_directory / name, source.read_image(digest))
