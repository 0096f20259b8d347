"""Sanitise text from a server or a model for storage and display."""


def replace_lone_surrogates(text: str) -> str:
    """Replace each lone surrogate in `text` with U+FFFD. JSON can encode one, but files and providers reject it."""
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def format_single_line(text: str, limit: int = 400) -> str:
    """Return `text` as one line of at most `limit` printable characters."""
    printable = "".join(character if character.isprintable() else " " for character in text[: limit * 4])
    line = " ".join(printable.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."
