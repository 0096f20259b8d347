"""Download the results of a batch that has ended, repeating the download until each result is recorded once."""

import contextlib
from collections.abc import Callable

from rooftop.core.calls import Key
from rooftop.display.formatting import format_count
from rooftop.store.batches import OpenBatch
from rooftop_agents.reply import Reply
from rooftop_agents.transport.batches import BatchClient
from rooftop_agents.transport.client import HttpRequestError
from rooftop_agents.wires.batches import BatchResult

MAX_DOWNLOADS = 3


class ResultDownloader:
    """`on_result` journals a call's result, which removes the call from `batch.waiting`."""

    def __init__(self, api: BatchClient, batch: OpenBatch, on_result: Callable[[Key, BatchResult], None]) -> None:
        self._api, self._batch, self._on_result = api, batch, on_result
        self._keys_by_name = batch.get_keys_by_request_name()
        self._download_count = 0

    async def read_results(self, batch_id: str) -> bool:
        """Pass on the new results, and return whether all have come.

        Raises `ExchangeError` if `MAX_DOWNLOADS` complete downloads lack one.
        """
        async with contextlib.aclosing(self._api.iter_results(batch_id)) as results:
            async for result in results:
                key = self._keys_by_name.get(result.custom_id)
                if key is not None and key in self._batch.pending_calls:
                    self._on_result(key, result)
        self._download_count += 1
        missing_count = len(self._batch.pending_calls)
        if missing_count and self._download_count >= MAX_DOWNLOADS:
            detail = f"The results lack {format_count(missing_count, 'answer')} that the provider may have billed."
            raise HttpRequestError(Reply("error", detail=detail, remedy="stop"))
        return not missing_count
