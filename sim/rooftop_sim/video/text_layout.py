"""Sanitising and wrapping of untrusted text for captions."""

import unicodedata
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from rooftop_sim.errors import SimError

_MAX_CHARACTERS = 2000
_MAX_COMBINING_MARKS = 2
_ELLIPSIS = "…"


@cache
def load_font(size_px: int, name: str = "DejaVuSans") -> ImageFont.FreeTypeFont:
    """Load the font `name` from Matplotlib's data, without the cost of importing Matplotlib."""
    module_spec = find_spec("matplotlib")
    directory = Path(module_spec.origin).parent if module_spec and module_spec.origin else Path()
    try:
        return ImageFont.truetype(directory / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf", size_px)
    except OSError as error:
        raise SimError(f"Captions need the font {name}, which comes with Matplotlib. Reinstall matplotlib.") from error


def sanitise_text(text: str) -> str:
    """Return `text` as one line, without control characters, direction overrides or stacked combining marks."""
    characters, mark_count = [], 0
    for character in " ".join(text.split())[:_MAX_CHARACTERS]:
        category = unicodedata.category(character)
        if category == "Cf":
            continue
        mark_count = mark_count + 1 if category.startswith("M") else 0
        if mark_count <= _MAX_COMBINING_MARKS:
            characters.append({"Cc": " ", "Cs": "\N{REPLACEMENT CHARACTER}"}.get(category, character))
    return " ".join("".join(characters).split())


def wrap_text(text: str, font: ImageFont.FreeTypeFont, width_px: float, max_lines: int) -> list[str]:
    """Wrap `text` to `max_lines` lines of `width_px`, at spaces where possible.

    Truncated text ends with an ellipsis.
    """
    remaining = sanitise_text(text)
    lines: list[str] = []
    while remaining and len(lines) < max_lines:
        fitting_count = _count_fitting_characters(remaining, font, width_px)
        if fitting_count < len(remaining) and len(lines) == max_lines - 1:
            kept_count = _count_fitting_characters(remaining, font, width_px, _ELLIPSIS)
            return [*lines, remaining[:kept_count].rstrip() + _ELLIPSIS]
        space_index = remaining.rfind(" ", fitting_count // 2, fitting_count + 1)
        if fitting_count < len(remaining) and space_index > 0:
            fitting_count = space_index
        lines.append(remaining[:fitting_count])
        remaining = remaining[fitting_count:].lstrip()
    return lines


def _count_fitting_characters(text: str, font: ImageFont.FreeTypeFont, width_px: float, suffix: str = "") -> int:
    low, high = 1, min(len(text), int(width_px))
    while low < high:
        middle = (low + high + 1) // 2
        if font.getlength(text[:middle] + suffix) <= width_px:
            low = middle
        else:
            high = middle - 1
    return low
