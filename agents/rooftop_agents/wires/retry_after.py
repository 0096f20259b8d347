"""Parse the retry delay that a server requests, from its headers or its error body."""

import math
import re
import time
from collections.abc import Mapping
lazy from email.utils import mktime_tz, parsedate_tz

_UNIT_S = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,12})?) ?(ms|millis|s|m|h)"
_DELAY_PHRASE = re.compile(rf"(?:try again|retry) (?:in|after) ((?:{_DURATION_PART})+)", re.I)


def parse_body_retry_delay_s(retry_delay: str, message: str) -> float | None:
    """Return the longer of Google's `retry_delay` and a phrase in `message` such as "try again in 1m3.5s", or None."""
    phrase = _DELAY_PHRASE.search(message)
    return select_longest_delay(_parse_duration_s(retry_delay), _parse_duration_s(phrase[1]) if phrase else None)


def parse_header_retry_delay_s(headers: Mapping[str, str]) -> float | None:
    """Return the delay from the most precise of `headers`, whose names must be in lower case, or None."""
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if (milliseconds := _parse_delay_number(headers.get(name, ""))) is not None:
            return milliseconds / 1000
    retry_after = headers.get("retry-after", "")
    if (seconds := _parse_delay_number(retry_after)) is not None:
        return seconds
    if (retry_time := _parse_http_date(retry_after)) is not None:
        # Use the server's clock if it sends `Date`: the local clock may be off by minutes.
        return max(0.0, retry_time - (_parse_http_date(headers.get("date", "")) or time.time()))
    exhausted_units = [unit for unit in ("requests", "tokens") if headers.get(f"x-ratelimit-remaining-{unit}") == "0"]
    return select_longest_delay(
        *(_parse_duration_s(headers.get(f"x-ratelimit-reset-{unit}", "")) for unit in exhausted_units)
    )


def select_longest_delay(*delays_s: float | None) -> float | None:
    """Return the longest of `delays_s` that is finite and not negative, or None."""
    return max((delay_s for delay_s in delays_s if delay_s is not None and 0 <= delay_s < math.inf), default=None)


def _parse_delay_number(text: str) -> float | None:
    try:
        return select_longest_delay(float(text))
    except ValueError:
        return None


def _parse_duration_s(text: str) -> float | None:
    text = text[:100].lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        return None
    return sum(float(amount) * _UNIT_S.get(unit, _UNIT_S["ms"]) for amount, unit in re.findall(_DURATION_PART, text))


def _parse_http_date(text: str) -> float | None:
    if not text:
        return None

    try:
        parts = parsedate_tz(text)
        return float(mktime_tz(parts)) if parts else None
    except ValueError, OverflowError, IndexError:
        return None
