"""Find an installed font for each character of a text. Importing this module imports matplotlib, which is slow."""

import functools
import unicodedata
from collections.abc import Iterator

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

DEFAULT_FONT = "DejaVu Sans"
"""Bundled with matplotlib. It has the Latin, Greek, Cyrillic, Hebrew and Arabic letters."""


def find_fonts(text: str) -> dict[str, str | None]:
    """Map each visible character of `text` to a font family that has it, or to None if none is installed."""
    visible = (character for character in dict.fromkeys(text) if _is_visible_character(character))
    return {character: _find_font_family(character) for character in visible}


def _is_visible_character(character: str) -> bool:
    is_selector = "VARIATION SELECTOR" in unicodedata.name(character, "")
    return not (character.isspace() or unicodedata.category(character) in ("Cc", "Cf") or is_selector)


@functools.cache
def _find_font_family(character: str) -> str | None:
    default_font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[DEFAULT_FONT])))
    if default_font.get_char_index(ord(character)):
        return DEFAULT_FONT
    return next((family for family, code_points in _list_installed_fonts() if ord(character) in code_points), None)


@functools.cache
def _list_installed_fonts() -> list[tuple[str, frozenset[int]]]:
    """Return the family and code points of each upright font, largest first, so that a text needs few fonts."""
    return sorted(_iter_system_fonts(), key=lambda font: (-len(font[1]), font[0]))


def _iter_system_fonts() -> Iterator[tuple[str, frozenset[int]]]:
    # Matplotlib's own list is cached, and would lack a font that the user installed on our advice.
    for path in font_manager.findSystemFonts():
        try:
            font = FT2Font(path)
            if font.scalable and font.style_name in ("Regular", "Book") and "Last" not in font.family_name:
                font_manager.fontManager.addfont(path)
                yield font.family_name, frozenset(font.get_charmap())
        except OSError, RuntimeError:
            continue
