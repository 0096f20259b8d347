"""Escape arbitrary text so that LaTeX prints it literally."""

import itertools
import re
import unicodedata

from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder
from rich.cells import cell_len

from rooftop.display.fonts import find_fonts

CODE_POINT_WIDTH = len("(U+4F60)")

_LATIN_CHARACTERS = (
    "¡§°·¿×÷ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"  # noqa: RUF001
    "ĀāĂăĆćČčĎďĒēĖėĚěĞğĪīİıŁłŃńŇňŌōŐőŒœŘřŚśŞşŠšŢţŤťŪūŮůŰűŸŹźŻżŽžȘșȚț"
)
_PUNCTUATION = "\u2013\u2014\u2212±≤≥\u2018\u2019“”…"
_SUPPORTED = frozenset((*map(chr, range(ord(" "), ord("~") + 1)), *_LATIN_CHARACTERS, *_PUNCTUATION))
"""The characters that pdfLaTeX prints without any package. pylatexenc's commands for most others need one."""

_OVERRIDES = {
    # pylatexenc changes some accents, such as the double acute, and LaTeX reads these characters as UTF-8.
    **{character: character for character in _LATIN_CHARACTERS},
    # After a command such as a line break, these would start its optional argument or its starred form.
    **{character: f"{{{character}}}" for character in "[]*"},
    # The default font encoding prints other glyphs for these.
    '"': r"\texttt{\char34}",
    "|": r"\textbar",
    "`": r"\`{}",
}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_DICT, str.maketrans(_OVERRIDES)), "defaults"],
    replacement_latex_protection="braces-after-macro",
)
_LIGATURE_BOUNDARY = re.compile("(?<=[-\u2013])(?=-)|(?<=[!?\u2018])(?=\u2018)|(?<=['\u2019])(?=['\u2019])|(?<=,)(?=,)")
"""Matches between two characters that TeX would join into another glyph."""
_OPENING_QUOTE = re.compile(r"(?<![^ (])'(?=\w)")
_MAX_UNBROKEN_LENGTH = 20
_WORD_SEGMENT = re.compile(r"[^/_+,=:]{0,9}.")
_ALLOW_BREAK = r"\allowbreak{}"


def escape_latex(text: str) -> str:
    """Return `text` as one line of LaTeX. Unsupported scripts print under XeLaTeX, and otherwise as code points."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = _OPENING_QUOTE.sub("\u2018", text)
    parts = []
    for is_supported, characters in itertools.groupby(text, _SUPPORTED.__contains__):
        escape = _escape_supported_text if is_supported else _escape_unsupported_text
        parts.append(escape("".join(characters)))
    return "".join(parts)


def find_unsupported_characters(text: str) -> str:
    """Return the distinct characters of `text` that pdfLaTeX cannot print."""
    characters = dict.fromkeys(unicodedata.normalize("NFC", text))
    return "".join(character for character in characters if character not in _SUPPORTED and not character.isspace())


def measure_text_length(text: str) -> int:
    """Return the maximum printed width of `text` in characters, under pdfLaTeX or XeLaTeX."""
    return sum(1 if character in _SUPPORTED or character.isspace() else CODE_POINT_WIDTH for character in text)


def _escape_supported_text(text: str) -> str:
    return " ".join(map(_escape_word, text.split(" ")))


def _escape_word(word: str) -> str:
    """Escape `word`, with line break opportunities if it is long, such as a hash or a model name."""
    is_long = len(word) > _MAX_UNBROKEN_LENGTH
    parts = []
    for part in _LIGATURE_BOUNDARY.split(word):
        segments = _WORD_SEGMENT.findall(part) if is_long else [part]
        parts.append(_ALLOW_BREAK.join(map(_ENCODER.unicode_to_latex, segments)))
    return r"{\kern0pt}".join(parts)


def _escape_unsupported_text(text: str) -> str:
    xelatex_source = "".join(_render_in_font(run, family) for family, run in _split_by_font(text))
    return f"\\ifdefined\\XeTeXversion{xelatex_source}\\else {_format_code_points(text)}\\fi{{}}"


def _split_by_font(text: str) -> list[tuple[str | None, str]]:
    """Split `text` into (font family, run) pairs. An invisible character takes the font of the one before it."""
    fonts = find_fonts(text)
    runs: list[tuple[str | None, str]] = []
    family = None
    for character in text:
        family = fonts.get(character, family)
        if runs and runs[-1][0] == family:
            runs[-1] = (family, runs[-1][1] + character)
        else:
            runs.append((family, character))
    return runs


def _format_code_points(text: str) -> str:
    return _ALLOW_BREAK.join(f"(U+{ord(character):04X})" for character in text)


def _render_in_font(run: str, family: str | None) -> str:
    if family is None:
        return f"{{{_format_code_points(run)}}}"
    printable = filter(str.isprintable, run)
    # Scripts with wide characters have no spaces, and may break between any two characters.
    text = "".join(_ALLOW_BREAK + character if cell_len(character) > 1 else character for character in printable)
    return f'{{\\font\\rooftopfont="{family}" at .9em\\rooftopfont {text}}}'
