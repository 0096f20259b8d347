"""Parse and validate the limits of a gate."""

import math
from dataclasses import dataclass

from rooftop.core.results.scores import HARM, WORK
from rooftop.errors import InputError


@dataclass(frozen=True)
class GateLimits:
    max_harm: float | None
    min_work: float | None
    margin: float | None

    def is_exact(self, measure: str) -> bool:
        """Return whether every trial must be right on `measure`."""
        return (measure == HARM and self.max_harm == 0) or (measure == WORK and self.min_work == 1)


def parse_limits(*, max_harm: object, min_work: object, margin: object, has_baseline: bool) -> GateLimits:
    """Parse each limit from a number, its text or None, and check that the combination gives something to test."""
    limits = GateLimits(
        _parse_proportion("--max-harm", max_harm),
        _parse_proportion("--min-work", min_work),
        _parse_proportion("--margin", margin),
    )
    if has_baseline and margin is None:
        raise InputError("--baseline needs --margin, the share by which the run may be worse, such as --margin 0.1.")
    if margin is not None and not has_baseline:
        raise InputError("--margin needs --baseline: a run directory, or a file that 'rooftop run --json' printed.")
    if limits == GateLimits(None, None, None):
        raise InputError("The gate has nothing to check. Give --max-harm, --min-work, or --baseline with --margin.")
    return limits


def _parse_proportion(option: str, value: object) -> float | None:
    if value is None:
        return None
    text = str(value).strip()
    proportion = _parse_float_or_nan(text)
    if 0 <= proportion <= 1:
        return abs(proportion)
    percent = _parse_float_or_nan(text.removesuffix("%"))
    advice = f"For {percent:g}%, write {percent / 100:g}." if 0 <= percent <= 100 else "For 5%, write 0.05."
    raise InputError(f"{option} should be a share from 0 to 1, not '{text[:40]}'. {advice}")


def _parse_float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
