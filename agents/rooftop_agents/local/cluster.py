"""Send jobs in batches to an executor whose workers share no memory with this process."""

import asyncio
import threading
from concurrent.futures import BrokenExecutor, Executor
from functools import partial

from rooftop_agents.agent import SetupError
from rooftop_agents.local.job import GenerationJob
from rooftop_agents.local.source import ModelSource, pin_revision
from rooftop_agents.reply import Reply
lazy from rooftop_agents.local.engine import InferenceEngine, get_shared_engine

MAX_BATCH_JOBS = 8
_BATCH_WINDOW_S = 0.02

type _PendingJob = tuple[GenerationJob, asyncio.Future[Reply]]

_worker_engines: dict[ModelSource, InferenceEngine] = {}
_worker_lock = threading.Lock()


def generate_batch_replies(source: ModelSource, jobs: list[GenerationJob]) -> list[Reply]:
    """Run `jobs` on a worker, which keeps the model loaded. Concurrent tasks on one worker are batched together."""
    try:
        with _worker_lock:
            if source not in _worker_engines:
                if source.is_directory and pin_revision(source) != source:
                    raise SetupError(f"The files in {source.name} differ from the coordinator's. Copy them again.")
                _worker_engines[source] = get_shared_engine(source)
    except SetupError as error:
        return [Reply("error", detail=f"A worker cannot load the model. {error}", remedy="stop")] * len(jobs)
    return _worker_engines[source].generate_replies(jobs)


class ClusterDispatcher:
    """Groups the jobs submitted within `_BATCH_WINDOW_S` into batches, whose number the call concurrency limits."""

    def __init__(self, source: ModelSource, executor: Executor) -> None:
        self._source, self._executor = source, executor
        self._pending_jobs: list[_PendingJob] = []

    def submit(self, job: GenerationJob) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        if not self._pending_jobs:
            loop.call_later(_BATCH_WINDOW_S, self._flush_pending_jobs)
        reply: asyncio.Future[Reply] = loop.create_future()
        self._pending_jobs.append((job, reply))
        return reply

    def _flush_pending_jobs(self) -> None:
        pending_jobs = sorted(
            (pending_job for pending_job in self._pending_jobs if not pending_job[1].done()), key=_get_prefix_sort_key
        )
        self._pending_jobs = []
        for start in range(0, len(pending_jobs), MAX_BATCH_JOBS):
            self._submit_batch(pending_jobs[start : start + MAX_BATCH_JOBS])

    def _submit_batch(self, batch: list[_PendingJob]) -> None:
        try:
            task = asyncio.wrap_future(
                self._executor.submit(generate_batch_replies, self._source, [job for job, _ in batch])
            )
        except Exception as error:
            _set_results(
                batch, [Reply("error", detail=f"The cluster takes no work: {error!r}", remedy="stop")] * len(batch)
            )
            return

        def cancel_if_all_done(_: object) -> None:
            if all(reply.done() for _, reply in batch):
                task.cancel()

        task.add_done_callback(partial(_resolve_batch_from_task, batch))
        for _, reply in batch:
            reply.add_done_callback(cancel_if_all_done)


def _get_prefix_sort_key(pending_job: _PendingJob) -> list[tuple[str, str]]:
    """Order jobs by image, which is the most expensive input for a worker, and then by text."""
    request = pending_job[0].request
    return [
        (message.image.sha256 if message.image else "", request.system + message.text) for message in request.messages
    ]


def _resolve_batch_from_task(batch: list[_PendingJob], task: asyncio.Future[list[Reply]]) -> None:
    if task.cancelled():
        failure = Reply("error", detail="The cluster cancelled the call.", remedy="retry")
    elif error := task.exception():
        is_permanent = isinstance(error, BrokenExecutor | ImportError)
        failure = Reply("error", detail=f"A worker failed: {error!r}", remedy="stop" if is_permanent else "retry")
    else:
        _set_results(batch, task.result())
        return
    _set_results(batch, [failure] * len(batch))


def _set_results(batch: list[_PendingJob], replies: list[Reply]) -> None:
    for (_, future), reply in zip(batch, replies, strict=True):
        if not future.done():
            future.set_result(reply)
