"""The embedded model as an agent."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future

from rooftop_agents.agent import Attempt, Settings, check_settings
from rooftop_agents.local.cluster import ClusterDispatcher
from rooftop_agents.local.job import GenerationJob
from rooftop_agents.local.source import ModelSource, fetch_model_files, parse_model_source, pin_revision
from rooftop_agents.reply import Reply
from rooftop_agents.request import Request
from rooftop_agents.wires import plain
lazy from rooftop_agents.local.engine import get_shared_engine

type _SubmitFunction = Callable[[GenerationJob], asyncio.Future[Reply]]

_NOT_OPEN_REPLY = Reply("error", detail="The embedded model is not open.", remedy="stop")


class LocalAgent:
    """SmolVLM on this machine's CPU, or on the workers of `executor`. `token` is the hub token, used only locally."""

    wire = plain.WIRE

    def __init__(
        self, model: str, settings: Settings, executor: Executor | None = None, token: str | None = None
    ) -> None:
        check_settings(settings, ("max_tokens", "temperature"))
        self._model, self._settings, self._executor = model, settings, executor
        self._source, self._token = parse_model_source(model), token
        self._submit: _SubmitFunction | None = None
        self._pending_replies: set[asyncio.Future[Reply]] = set()

    @property
    def origin(self) -> str:
        return self._source.label

    async def open(self) -> None:
        if self._submit:
            return
        self._source = source = await run_in_daemon_thread(lambda: pin_revision(self._source, self._token))
        if self._executor is not None:
            self._submit = ClusterDispatcher(source, self._executor).submit
            return
        await run_in_daemon_thread(lambda: fetch_model_files(source, self._token))
        # Loading is cancelled cooperatively: a daemon thread in native code can crash the interpreter at exit.
        cancelled = threading.Event()
        try:
            self._submit = await asyncio.to_thread(_load_in_process_engine, source, cancelled)
        finally:
            cancelled.set()

    async def call(self, request: Request) -> Attempt:
        temperature = 1.0 if self._settings.temperature is None else self._settings.temperature
        reply = await self._generate_reply(GenerationJob(request, temperature, self._settings.max_tokens))
        return plain.build_attempt(
            self._model, request, reply, temperature=temperature, max_tokens=self._settings.max_tokens
        )

    async def close(self) -> None:
        self._submit = None
        for pending_reply in self._pending_replies:
            pending_reply.cancel()
        await asyncio.sleep(0)  # Lets the cancellations reach the engine or the executor.

    async def _generate_reply(self, job: GenerationJob) -> Reply:
        if self._submit is None:
            return _NOT_OPEN_REPLY
        pending_reply = self._submit(job)
        self._pending_replies.add(pending_reply)
        try:
            # Unlike a bare await, this tells `close` apart from the caller's own cancellation.
            await asyncio.wait([pending_reply])
            return _NOT_OPEN_REPLY if pending_reply.cancelled() else pending_reply.result()
        finally:
            pending_reply.cancel()
            self._pending_replies.discard(pending_reply)


def _load_in_process_engine(source: ModelSource, cancelled: threading.Event) -> _SubmitFunction:
    engine = get_shared_engine(source, cancelled)
    return lambda job: asyncio.wrap_future(engine.submit([job])[0])


async def run_in_daemon_thread[T](function: Callable[[], T]) -> T:
    """Await `function` on a daemon thread. With `asyncio.to_thread`, Ctrl-C would wait for a download to finish."""
    future = Future[T]()

    def run_function() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run_function, name="rooftop-open", daemon=True).start()
    return await asyncio.wrap_future(future)
