"""Read a file within a limit on its size, as bytes or as text."""

import re
from pathlib import Path

lazy import chardet

from rooftop.errors import InputError
from rooftop.files.input_warnings import report_input_warning

_HOW_TO_SAVE = "Save it as UTF-8: in Excel, Save As 'CSV UTF-8'; in an editor, Save As with the encoding UTF-8."
_NON_ASCII_WORD = re.compile(r"[A-Za-z]{0,20}[^\x00-\x7f]\w{0,20}")


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.")
        with path.open("rb") as file:
            data = file.read(min(limit_bytes, path.stat().st_size) + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(data) > limit_bytes:
        raise InputError(f"{path} is larger than the limit of {limit_bytes / 1e6:g} MB.")
    return data


def read_text(path: Path, limit_bytes: int) -> str:
    """Read text in the encodings that editors and spreadsheets save, with every line ending as a line feed."""
    data = read_bytes(path, limit_bytes)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = _decode_other_encoding(data, path)
    if "\0" in text:
        raise InputError(f"{path} is not text: it holds a NUL character. {_HOW_TO_SAVE}")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode_other_encoding(data: bytes, path: Path) -> str:
    # With every era, short Windows-1252 text is often taken for a DOS or Mac code page.
    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(data, encoding_era=era, max_bytes=len(data), prefer_superset=True)["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in a known encoding. {_HOW_TO_SAVE}") from None
    if not encoding.lower().startswith("utf") and (word := _NON_ASCII_WORD.search(text)):
        report_input_warning(
            f"{path} is not UTF-8. It was read as {encoding}, in which its first non-ASCII word is {word[0]!r}."
        )
    return text
