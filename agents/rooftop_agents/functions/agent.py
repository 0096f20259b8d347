"""An agent that calls a user-supplied Python function."""

import asyncio
import copy
import inspect
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from rooftop_agents.agent import Attempt, SetupError
from rooftop_agents.functions.event_loop import get_user_function_event_loop
from rooftop_agents.functions.replies import convert_to_reply
from rooftop_agents.providers import FUNCTION_PROVIDER
from rooftop_agents.reply import Reply
from rooftop_agents.request import Request
from rooftop_agents.text import format_single_line
from rooftop_agents.wires import plain
from rooftop_agents.wires.safe_parsing import format_exception_location

_BLOCKED_LOOP_ADVICE = (
    "Async functions share one event loop, so one that blocks it delays the others: write that one as a plain def."
)


@dataclass(frozen=True)
class _CapturedException:
    """An exception as a value. A future cannot hold StopIteration, and treats CancelledError as its cancellation."""

    error: BaseException


@dataclass
class _Invocation:
    """One call of the function. `result` is set directly, since a blocked event loop would delay its callbacks."""

    queued_at: float = field(default_factory=time.monotonic)
    started_at: float | None = None
    result: Future[object] = field(default_factory=Future)


def build_model_name(function: Callable[[Request], object]) -> str:
    unwrapped = getattr(function, "func", function)  # A functools.partial has no name of its own.
    name = getattr(unwrapped, "__name__", type(unwrapped).__name__)
    return f"{FUNCTION_PROVIDER}/{format_single_line(name, 100).strip('<>')}"


class FunctionAgent:
    """Calls a plain or async function with each `Request`. It returns the reply's text.

    `convert_to_reply` reads whatever else it may return. A plain function runs on a thread, so that it may block.
    `model` is by default made from the function's name. `working_directory` is where its calls start.
    """

    wire = plain.WIRE
    origin = "the user's own Python function"
    _last_started_at = 0.0
    """When the event loop, which all instances share, last started a call."""

    def __init__(
        self,
        function: Callable[[Request], object],
        model: str | None = None,
        timeout_s: float | None = None,
        working_directory: Path | None = None,
    ) -> None:
        self.model = model or build_model_name(function)
        self._function, self._timeout_s = function, timeout_s
        self._working_directory = working_directory
        self._has_been_called = False
        self._initial_directory = Path.cwd()
        self._initial_streams = sys.stdout, sys.stderr
        try:
            inspect.signature(function).bind(None)
        except ValueError:  # Some compiled functions have no signature.
            pass
        except TypeError:
            raise SetupError(f"{self.model} must take one argument: the request.") from None

    async def open(self) -> None:
        get_user_function_event_loop()

    async def call(self, request: Request) -> Attempt:
        if self._working_directory and not self._has_been_called:
            os.chdir(self._working_directory)
        self._has_been_called = True
        # The function may edit its request, whose schemas are shared with the validator. Images are immutable.
        immutable_objects = {id(message.image): message.image for message in request.messages if message.image}
        invocation = _Invocation()
        coroutine = self._invoke_function(copy.deepcopy(request, immutable_objects), invocation)
        task = asyncio.run_coroutine_threadsafe(coroutine, get_user_function_event_loop())
        try:
            await self._wait_for_result(invocation)
        finally:
            task.cancel()
        if not invocation.result.done():
            # It is not tried again at once: a thread cannot be stopped, and may still be paying for this call.
            return self._build_failed_attempt(request, self._describe_timeout(invocation))
        returned = invocation.result.result()
        if not isinstance(returned, _CapturedException):
            return plain.build_attempt(self.model, request, convert_to_reply(returned, self.model, bool(request.tools)))
        if isinstance(returned.error, SetupError | KeyboardInterrupt):
            raise returned.error
        return self._build_failed_attempt(request, f"The agent raised {format_exception_location(returned.error)}.")

    async def close(self) -> None:
        """Undo `os.chdir` and overlapping `redirect_stdout` blocks. The loop and the threads stay for the next run."""
        os.chdir(self._initial_directory)
        sys.stdout, sys.stderr = self._initial_streams
        self._has_been_called = False

    async def _wait_for_result(self, invocation: _Invocation) -> None:
        """Wait at most `timeout_s` from the call's start. A queued call waits as long as other calls keep starting."""
        result = asyncio.wrap_future(invocation.result)
        while not invocation.result.done():
            remaining_s = None
            if self._timeout_s is not None:
                timer_start = invocation.started_at or max(invocation.queued_at, FunctionAgent._last_started_at)
                remaining_s = timer_start + self._timeout_s - time.monotonic()
                if remaining_s <= 0:
                    return
            await asyncio.wait([result], timeout=remaining_s)

    def _describe_timeout(self, invocation: _Invocation) -> str:
        if invocation.started_at is None:
            return f"The call did not start in {self._timeout_s:g} s: the event loop is blocked. {_BLOCKED_LOOP_ADVICE}"
        message = f"The function gave no reply in {self._timeout_s:g} s. If it needs longer, raise timeout_s."
        return f"{message} {_BLOCKED_LOOP_ADVICE}" if inspect.iscoroutinefunction(self._function) else message

    async def _invoke_function(self, request: Request, invocation: _Invocation) -> None:
        invocation.started_at = FunctionAgent._last_started_at = time.monotonic()
        try:
            if inspect.iscoroutinefunction(self._function):
                returned = await self._function(request)
            else:
                returned = await asyncio.to_thread(self._call_sync_function, request)
            if inspect.isawaitable(returned):
                returned = await returned
        except BaseException as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                return
            returned = _CapturedException(error)
        invocation.result.set_result(returned)

    def _call_sync_function(self, request: Request) -> object:
        try:
            return self._function(request)
        except BaseException as error:
            return _CapturedException(error)

    def _build_failed_attempt(self, request: Request, detail: str) -> Attempt:
        reply = Reply("error", detail=detail, remedy="skip")
        return replace(plain.build_attempt(self.model, request, reply), status=None, raw="")
