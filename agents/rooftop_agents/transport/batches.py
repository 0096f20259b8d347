"""Create, list and download a model's batches. Nothing is retried here, since a repeated create is billed again."""

import contextlib
from collections.abc import AsyncGenerator, Mapping

from rooftop_agents.agent import Agent, Attempt
from rooftop_agents.body import encode_request_body, hash_request_body
from rooftop_agents.reply import Reply
from rooftop_agents.request import Json, Request
from rooftop_agents.transport.client import HttpAgent, HttpRequestError
from rooftop_agents.wires import batches
from rooftop_agents.wires.batches import BatchResult, BatchState
from rooftop_agents.wires.fields import parse

PAGE_SIZE = 100
MAX_PAGES = 1000

_MISSING_RESULT_DETAIL = "The batch gave no result for this call."


class PreparedRequest:
    """A request with its body, and the hash and size of the encoded body."""

    def __init__(self, request: Request, body: Json) -> None:
        self.request, self.body = request, body
        self.sha256 = hash_request_body(body, request.images)

    @property
    def size_bytes(self) -> int:
        return len(encode_request_body(self.body, self.request.images))


class BatchClient:
    """The batch API under an agent's URL. Every URL is derived from that one, and none is taken from a response.

    Every failure raises `HttpRequestError`.
    """

    def __init__(self, agent: Agent) -> None:
        assert isinstance(agent, HttpAgent), "Only a built-in provider has batches."
        self._agent = agent
        self.timeout_s, self.compute_account_fingerprint = agent.timeout_s, agent.compute_account_fingerprint

    def prepare_request(self, request: Request) -> PreparedRequest:
        return PreparedRequest(request, self._agent.build_body(request))

    async def create_batch(self, calls: Mapping[str, PreparedRequest]) -> BatchState:
        images = {sha256: image for call in calls.values() for sha256, image in call.request.images.items()}
        content = encode_request_body(
            batches.build_batch_body({name: call.body for name, call in calls.items()}), images
        )
        return _require_parsed(
            batches.parse_batch_state(parse(await self._agent.request_subpath(batches.PATH, content=content)))
        )

    async def fetch_state(self, batch_id: str) -> BatchState:
        return _require_parsed(
            batches.parse_batch_state(parse(await self._agent.request_subpath(f"{batches.PATH}/{batch_id}")))
        )

    async def fetch_newest_batch_id(self) -> str | None:
        """Return the id of the account's newest batch, or None if it has no batches."""
        states, _ = await self._fetch_page(limit="1")
        return states[0].id if states else None

    async def list_batches(self, oldest_id: str | None) -> list[BatchState]:
        """Return the account's batches, newest first, at least as far back as `oldest_id`."""
        states: list[BatchState] = []
        for _ in range(MAX_PAGES):
            cursor = {"after_id": states[-1].id} if states else {}
            page, has_more = await self._fetch_page(limit=str(PAGE_SIZE), **cursor)
            states += page
            if not has_more or any(state.id == oldest_id for state in page):
                return states
        raise HttpRequestError(Reply("error", detail="The list of batches has no end.", remedy="stop"))

    async def iter_results(self, batch_id: str) -> AsyncGenerator[BatchResult]:
        """Yield the results of the ended batch `batch_id`, in any order, skipping lines that cannot be parsed."""
        is_last_line_complete = True
        async with contextlib.aclosing(self._agent.iter_response_lines(f"{batches.PATH}/{batch_id}/results")) as lines:
            async for line in lines:
                result = batches.parse_result_line(line)
                is_last_line_complete = bool(result or parse(line))
                if result:
                    yield result
        if not is_last_line_complete:
            raise HttpRequestError(Reply("error", detail="The results end in the middle of a line.", remedy="retry"))

    def build_attempt(self, call: PreparedRequest, result: BatchResult) -> Attempt:
        if result.status is None:
            outcome = "expired" if result.raw == "expired" else "was cancelled"
            reply = Reply("error", detail=f"The batch {outcome} before this call ran.", remedy="retry")
            return Attempt(call.body, call.sha256, None, "", reply, sent=False)
        return Attempt(call.body, call.sha256, result.status, *self._agent.parse_response(result.status, result.raw))

    def build_missing_result_attempt(self, call: PreparedRequest, may_be_billed: bool) -> Attempt:
        """Build the attempt for a `call` whose result is unavailable."""
        return Attempt(
            call.body,
            call.sha256,
            None,
            "",
            Reply("error", detail=_MISSING_RESULT_DETAIL, remedy="retry"),
            may_be_billed,
        )

    async def _fetch_page(self, **query: str) -> tuple[list[BatchState], bool]:
        return _require_parsed(
            batches.parse_batch_page(parse(await self._agent.request_subpath(batches.PATH, query=query)))
        )


def is_definite_rejection(error: HttpRequestError) -> bool:
    """Return whether a create that raised `error` was certainly rejected. A timeout or a 5xx may create a batch."""
    return not error.sent or (error.status in range(300, 500) and error.status not in (408, 409, 499))


def _require_parsed[T](parsed: T | None) -> T:
    if parsed is None:
        raise HttpRequestError(Reply("error", detail="The reply is not one of Anthropic's batch API.", remedy="retry"))
    return parsed
