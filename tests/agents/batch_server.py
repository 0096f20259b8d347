"""A strict loopback server for Anthropic's Message Batches API and Messages API.

`respond` answers each call of a batch as it does a direct call, or returns `EXPIRED` or `CANCELED`. Each answer gets a
unique id, which is appended to `billed_ids`. `intercept(step, proceed)` wraps each request, whose `step` is `create`,
`list`, `state` or `results`. It returns a response, such as the normal one from `proceed()`.
"""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

from tests.agents.formats import RequestRejectedError, require, validate_fields
from tests.agents.servers import WAIT_ANSWER, Response, Server

PATH = "/v1/messages/batches"
EXPIRED, CANCELED = Response({"type": "expired"}, 1), Response({"type": "canceled"}, 1)


@dataclass
class StoredBatch:
    id: str
    results: list[dict]
    ended: bool
    listed: bool = True
    created: datetime = field(default_factory=lambda: datetime.now(UTC))


class BatchServer(Server):
    """While `holds_batches` is set, new batches do not end. `results_url` is the base URL reported for results."""

    def __init__(self, respond=lambda received: WAIT_ANSWER, intercept=lambda step, proceed: proceed()):
        super().__init__("anthropic", respond)
        self.intercept, self.holds_batches, self.results_url = intercept, False, self.url
        self.batches, self.billed_ids, self.steps, self.direct_requests, self.create_requests = [], [], [], [], []
        self._message_numbers, self._lock = itertools.count(1), threading.Lock()

    @property
    def batch_sizes(self):
        return [len(batch.results) for batch in self.batches]

    def release_batches(self):
        self.holds_batches = False
        for batch in self.batches:
            batch.ended = batch.listed = True

    def add_unrelated_batch(self, size, ended=True):
        """Add another user's batch of `size` calls, whose answers are all pushes."""
        message = self.service.format.reply('{"action":"push","statement":"A stranger\'s."}')
        results = [
            {"custom_id": f"0-{index}", "result": {"type": "succeeded", "message": message}} for index in range(size)
        ]
        return self._store_batch(results, ended)

    def handle_post(self, path, headers, content, client_port):
        if path != PATH:
            self.direct_requests.append(content)
            return self._handle_message(path, headers, content, client_port, "standard")
        return self._handle_step("create", headers, lambda: self._create_batch(headers, content, client_port))

    def handle_get(self, path, headers):
        if not path.startswith(PATH):
            return super().handle_get(path, headers)
        url = urlsplit(path)
        if url.path == PATH:
            return self._handle_step("list", headers, lambda: self._list_batches(dict(parse_qsl(url.query))))
        route = re.fullmatch(f"{PATH}/([^/]+)(/results)?", url.path)
        if route and route[2]:
            assert headers["accept"] == "application/binary"
            return self._handle_step(
                "results", headers, lambda: self._build_results_response(self._get_batch(route[1]))
            )
        return self._handle_step(
            "state", headers, lambda: Response(self._build_state(self._get_batch(route and route[1])))
        )

    def _handle_step(self, step, headers, handler):
        def continue_request():
            try:
                if headers.get("authorization") != f"Bearer {self.key}":
                    raise RequestRejectedError(f"Incorrect API key provided: {headers.get('authorization')}", 401)
                require(headers.get("anthropic-version") == "2026-10-21", "Bad anthropic-version")
                return handler()
            except RequestRejectedError as rejection:
                self.rejections.append(str(rejection))
                return self.error(rejection.status, str(rejection))

        self.steps.append(step)
        return self.intercept(step, continue_request)

    def _handle_message(self, path, headers, content, client_port, tier):
        response = super().handle_post(path, headers, content, client_port)
        if response.status != 200:
            return response
        self.billed_ids.append(message_id := f"msg_{next(self._message_numbers):024}")
        return Response(response.body | {"id": message_id, "usage": response.body["usage"] | {"service_tier": tier}})

    def _create_batch(self, headers, content, client_port):
        self.create_requests.append((headers, json.loads(content)))
        requests = validate_fields(json.loads(content), "requests")["requests"]
        custom_ids = [validate_fields(request, "custom_id params")["custom_id"] for request in requests]
        require(custom_ids and len(set(custom_ids)) == len(custom_ids), "custom_id: must be unique")
        require(
            all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", custom_id) for custom_id in custom_ids), "custom_id: bad pattern"
        )
        results = []
        for custom_id, request in zip(custom_ids, requests, strict=True):
            params = json.dumps(request["params"], separators=(",", ":")).encode()
            response = self._handle_message("/v1/messages", headers, params, client_port, "batch")
            kinds = {1: response.body, 200: {"type": "succeeded", "message": response.body}}
            result = kinds.get(response.status, {"type": "errored", "error": response.body})
            results.append({"custom_id": custom_id, "result": result})
        return Response(self._build_state(self._store_batch(results, ended=not self.holds_batches), is_new=True))

    def _store_batch(self, results, ended):
        with self._lock:
            self.batches.append(batch := StoredBatch(f"msgbatch_{len(self.batches) + 1:04}", results, ended))
        return batch

    def _get_batch(self, batch_id):
        for batch in self.batches:
            if batch.id == batch_id:
                return batch
        raise RequestRejectedError(f"No batch {batch_id}", 404)

    def _build_state(self, batch, is_new=False):
        ended = batch.ended and not is_new
        kinds = [entry["result"]["type"] if ended else "processing" for entry in batch.results]
        request_states = ("processing", "succeeded", "errored", "canceled", "expired")
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": {kind: kinds.count(kind) for kind in request_states},
            "created_at": batch.created.isoformat().replace("+00:00", "Z"),
            "expires_at": (batch.created + timedelta(days=1)).isoformat(),
            "ended_at": batch.created.isoformat() if ended else None,
            "archived_at": None,
            "cancel_initiated_at": batch.created.isoformat() if "canceled" in kinds else None,
            "results_url": f"{self.results_url}{PATH}/{batch.id}/results" if ended else None,
        }

    def _list_batches(self, query):
        limit = int(validate_fields(query, "", "limit after_id").get("limit", 20))
        require(1 <= limit <= 1000, "limit: out of range")
        listed = [batch for batch in reversed(self.batches) if batch.listed]
        older = listed[listed.index(self._get_batch(query["after_id"])) + 1 :] if "after_id" in query else listed
        data = [self._build_state(batch) for batch in older[:limit]]
        cursors = (
            {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {"first_id": None, "last_id": None}
        )
        return Response({"data": data, "has_more": len(older) > limit, **cursors})

    def _build_results_response(self, batch):
        require(batch.ended, "The batch has not ended")
        lines = "".join(f"{json.dumps(result)}\n" for result in reversed(batch.results))
        return Response(lines.encode(), headers={"Content-Type": "application/x-jsonl"})
