"""Find a batch whose creation was never confirmed.

A batch has no label, so the only proof is the token in its results' names, which are available once it has ended. Until
then a batch of the same size may belong to another user. Such a batch is never recorded or cancelled.
"""

import contextlib
import time
from collections.abc import Set

from rooftop.store.batches import OpenBatch
from rooftop_agents.reply import Remedy, Reply
from rooftop_agents.transport.batches import BatchClient
from rooftop_agents.transport.client import HttpRequestError
from rooftop_agents.wires.batches import BatchState


class UnconfirmedBatchSearch:
    """Searches for `batch`. `known_ids` belong to other batches, and `given_id` is the user's `batch_id` setting."""

    def __init__(
        self, api: BatchClient, batch: OpenBatch, known_ids: Set[str], timeout_s: float, given_id: str | None
    ) -> None:
        self._api, self._intent, self._request_names = api, batch.intent, batch.get_keys_by_request_name()
        self._known_ids = known_ids
        self._foreign_ids: set[str] = set()
        self._given_id = None if given_id in known_ids else given_id
        latest_creation_time = min(time.time(), batch.intent.started_at + api.timeout_s)
        self.deadline = latest_creation_time + timeout_s
        """The Unix time after which the search fails if the batch is not listed."""

    async def find_batch_id(self) -> str | None:
        """Return the batch's id, or None if it is not proven yet. Raise `HttpRequestError` if the search fails."""
        if self._given_id:
            return await self._verify_user_supplied_batch_id(self._given_id)
        is_past_deadline = time.time() >= self.deadline
        listed_batches = await self._api.list_batches(oldest_id=self._intent.after)
        has_running_candidate, failure = False, None
        for candidate in self._select_candidate_batches(listed_batches):
            try:
                if not (candidate.ended or (await self._api.fetch_state(candidate.id)).ended):
                    has_running_candidate = True
                elif await self._has_matching_results(candidate.id):
                    return candidate.id
            except HttpRequestError as error:
                failure = error
        if has_running_candidate:
            return None
        if failure:
            raise failure
        if self._api.compute_account_fingerprint(self._intent.token) != self._intent.account:
            raise _build_search_error(
                "It is not listed, but it was sent with another key or to another address.", "stop"
            )
        if self._intent.after and all(state.id != self._intent.after for state in listed_batches):
            raise _build_search_error("It is not listed, but nor is the batch that was the newest before it.", "retry")
        if is_past_deadline:
            raise _build_search_error(
                "It is not listed. It may never have been made, or it may be listed later.", "stop"
            )
        return None

    async def _verify_user_supplied_batch_id(self, batch_id: str) -> str | None:
        if not (await self._api.fetch_state(batch_id)).ended:
            return None
        if not await self._has_matching_results(batch_id):
            raise _build_search_error(f"The batch {batch_id}, which batch_id names, holds none of these calls.", "stop")
        return batch_id

    def _select_candidate_batches(self, listed_batches: list[BatchState]) -> list[BatchState]:
        """Return the unknown `listed_batches` of the right size that are not older than the intent, oldest first."""
        previous_batch = next((state for state in listed_batches if state.id == self._intent.after), None)
        earliest_creation_time = previous_batch.created if previous_batch else None
        return [
            state
            for state in reversed(listed_batches)
            if state is not previous_batch
            and state.id not in self._known_ids
            and state.id not in self._foreign_ids
            and state.size in (0, len(self._request_names))
            and not (earliest_creation_time and state.created and state.created < earliest_creation_time)
        ]

    async def _has_matching_results(self, batch_id: str) -> bool:
        has_results = False
        async with contextlib.aclosing(self._api.iter_results(batch_id)) as results:
            async for result in results:
                if result.custom_id in self._request_names:
                    return True
                has_results = True
        if not has_results:
            raise _build_search_error(f"The batch {batch_id} may be this one, but it gives no results.", "retry")
        self._foreign_ids.add(batch_id)
        return False


def _build_search_error(detail: str, remedy: Remedy) -> HttpRequestError:
    return HttpRequestError(Reply("error", detail=detail, remedy=remedy))
