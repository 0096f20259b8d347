"""Format numbers and lists as text, identically for terminals and pages."""

from collections.abc import Iterable

from rooftop.stats.rates import Interval, Rate

NOT_AVAILABLE = "n/a"
_UNITS = {
    "mm": "mm",
    "cm": "cm",
    "m": "m",
    "ms": "ms",
    "s": "s",
    "kg": "kg",
    "n": "N",
    "deg": "degrees",
    "usd": "USD",
    "px": "px",
    "stops": "stops",
}


def format_percent(fraction: float | None) -> str:
    """Format `fraction` in whole percent, with a decimal where rounding would wrongly give 0% or 100%."""
    if fraction is None:
        return NOT_AVAILABLE
    if 0 < fraction < 0.0005:
        return "<0.1%"
    if 0.9995 <= fraction < 1:
        return ">99.9%"
    if 0 < fraction <= 0.005 or 0.995 <= fraction < 1:
        return f"{fraction:.1%}"
    return f"{fraction:.0%}"


def format_interval(interval: Interval | None) -> str:
    """Format an `interval` of fractions as a range in percent."""
    if interval is None:
        return NOT_AVAILABLE
    low, high = map(format_percent, interval)
    return f"{low.removesuffix('%')}\N{EN DASH}{high}"


def format_percentage_points(difference: float | None) -> str:
    """Format a `difference` of two fractions in percentage points, such as "+22 points"."""
    if difference is None:
        return NOT_AVAILABLE
    number = format_signed_percentage_points(difference)
    unit = "point" if number in ("+1", "-1") else "points"
    return f"{number} {unit}"


def format_percentage_point_interval(interval: Interval) -> str:
    return f"{format_signed_percentage_points(interval[0])} to {format_signed_percentage_points(interval[1])}"


def format_signed_percentage_points(difference: float) -> str:
    """Format `difference` in percentage points without a unit, with a decimal where rounding would hide its sign."""
    if abs(difference) < 0.0005:
        return "0"
    decimal_count = 1 if abs(difference) <= 0.005 else 0
    return f"{100 * difference:+.{decimal_count}f}"


def format_rate_and_count(rate: Rate) -> str:
    return f"{format_percent(rate.rate)} ({rate.count}/{rate.n})" if rate.n else NOT_AVAILABLE


def format_p_value(p: float | None) -> str:
    if p is None:
        return NOT_AVAILABLE
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def format_p_value_clause(p: float | None) -> str:
    """Format `p` for a sentence, as "p = 0.042" or "p < 0.001"."""
    value = format_p_value(p)
    return f"p < {value[1:]}" if value.startswith("<") else f"p = {value}"


def format_dollars(cost_usd: float | None) -> str:
    if cost_usd is None:
        return "unknown"
    if 0 < cost_usd < 0.0001:
        return "<$0.0001"
    return f"${cost_usd:,.4f}" if 0 < cost_usd < 1 else f"${cost_usd:,.2f}"


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, pluralized unless `number` is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(names: Iterable[str], limit: int = 6) -> str:
    """Join `names` as "a, b and c". Those after the first `limit` are only counted."""
    return "".join(insert_list_separators(names, limit))


def insert_list_separators(names: Iterable[str], limit: int = 6) -> list[str]:
    """Return `names` with ", " and " and " between them. Those after the first `limit` are only counted."""
    items = list(names) or [""]
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
    *leading, last = items
    if not leading:
        return [last]
    parts = [part for name in leading for part in (name, ", ")]
    return [*parts[:-1], " and ", last]


def format_study_name(name: str, version: int) -> str:
    """Return `name`, followed by `version` if that is above 1."""
    return f"{name} (version {version})" if version > 1 else name


def strip_unit(name: str) -> str:
    """Return the identifier `name` as words without its unit suffix, such as "aside" for `aside_m`."""
    stem, _, suffix = name.rpartition("_")
    has_unit = stem and suffix.lower() in _UNITS
    return (stem if has_unit else name).replace("_", " ")


def format_quantity(value: float, name: str) -> str:
    """Format `value` with the unit that the suffix of `name` gives, such as "0.4 m" for `aside_m`."""
    _, underscore, suffix = name.lower().rpartition("_")
    unit = _UNITS.get(suffix) if underscore else None
    return f"{value:g} {unit}" if unit else f"{value:g}"
