"""Escape CSV cells so that a spreadsheet displays them as text and never evaluates them."""

import re

# Spreadsheets skip whitespace before a formula, and some also accept the full-width signs.
_SIGN = r"[\s\ufeff\u200b]*[=+\-@\uff1d\uff0b\uff0d\uff20]"
_FORMULA = re.compile(rf"[\t\r\n]|{_SIGN}")
# Where the list separator is ';' or a tab, the quotes of a comma-separated file are not honoured and cells split.
_SPLIT_FORMULA = re.compile(r'([;\t\r\n])(?=[ "]*(?:[=@]|[+\-][^\s]))')
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


def escape_csv_formula(text: str) -> str:
    """Return `text` with an apostrophe before each possible formula, and U+FFFD for unprintable characters."""
    text = _SPLIT_FORMULA.sub(r"\1'", _UNPRINTABLE.sub("\ufffd", text))
    return f"'{text}" if _FORMULA.match(text) else text
