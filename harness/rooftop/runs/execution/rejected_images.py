"""Distinguish an image that a server rejects from a model whose calls all fail."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from rooftop_agents.agent import Attempt
from rooftop_agents.request import Request

MAX_FAILURES_PER_IMAGE = 3
"""After this many failed calls with one image, its other calls are left pending."""
MAX_LISTED_PATHS = 10

# These concern the key, the account, the address or the rate limit, not the request body.
_REQUEST_INDEPENDENT_STATUSES = (*range(300, 400), 401, 402, 404, 405, 407, 410, 429)


class RejectedImages:
    """The user's images with which every call to one model has failed. `paths` maps each image's hash to its path."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths
        self._accepted_hashes: set[str] = set()
        self._errors_by_hash: dict[str, str] = {}
        self.failure_counts: Counter[str] = Counter()

    def has_rejected_image(self, request: Request) -> bool:
        return any(self.failure_counts[digest] >= MAX_FAILURES_PER_IMAGE for digest in request.images)

    def record_success(self, request: Request) -> None:
        for digest in request.images:
            self._accepted_hashes.add(digest)
            self.failure_counts.pop(digest, None)

    def record_failure(self, request: Request, attempt: Attempt) -> str | None:
        """If an image in `request` may have caused `attempt` to fail, count the failure and return the image's hash."""
        is_first_turn = all(message.role == "user" for message in request.messages)
        untested_hashes = [
            digest for digest in request.images if digest in self._paths and digest not in self._accepted_hashes
        ]
        if not (is_first_turn and len(untested_hashes) == 1 and _may_be_request_error(attempt)):
            return None
        [digest] = untested_hashes
        self.failure_counts[digest] += 1
        self._errors_by_hash[digest] = attempt.reply.detail
        return digest

    def describe_failures(self) -> str:
        """List the rejected images, with the server's error for the first."""
        digests = sorted(self.failure_counts, key=self._paths.__getitem__)
        names = ", ".join(str(self._paths[digest]) for digest in digests[:MAX_LISTED_PATHS])
        overflow_note = f" and {len(digests) - MAX_LISTED_PATHS} more" if len(digests) > MAX_LISTED_PATHS else ""
        return f"Every call with {names}{overflow_note} failed: {self._errors_by_hash[digests[0]]}"


def _may_be_request_error(attempt: Attempt) -> bool:
    remedy, status = attempt.reply.remedy, attempt.status
    if not attempt.sent or status in _REQUEST_INDEPENDENT_STATUSES or remedy == "slow_down":
        return False
    return remedy != "stop" or (status is not None and status < 500)
