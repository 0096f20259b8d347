"""Redact keys and account ids from a response before it is parsed, so that the stored body parses identically."""

import re
from collections.abc import Callable, Iterable

from rooftop_agents.reply import Reply

REDACTED = "[redacted]"

_ACCOUNT_IDS = (
    r"(?:(?<=Team: )|(?<=API key ID: )|(?<=project_number:))[\w-]+",
    r"(?<![\w-])(?:org[-_]|proj_|user[-_])(?=[A-Za-z]{0,64}[0-9A-Z])[A-Za-z0-9]{12,}",
    r"(?<=projects/)[0-9]+",
    r"(?:(?<=[Tt]eam )|(?<=team/)|(?<=organization )|(?<=organization \())[0-9a-f]{8}-[0-9a-f-]{27}",
    # The first and last characters of a key, as OpenAI quotes an invalid one.
    r"(?<![\w*-])[\w-]{2,12}\*{4,}[\w-]{2,8}",
)


class Redactor:
    """Redacts real keys everywhere. Dummy keys such as "x" or "push", and account ids, are redacted only in errors."""

    def __init__(self, secrets: Iterable[str]) -> None:
        longest_first = sorted(filter(None, secrets), key=len, reverse=True)
        real_patterns = [_build_secret_pattern(secret) for secret in longest_first if _is_real_key(secret)]
        dummy_patterns = [
            rf"(?<![\w\\]){_build_secret_pattern(secret)}(?!\w)" for secret in longest_first if not _is_real_key(secret)
        ]
        self._real_key_pattern = re.compile("|".join(real_patterns)) if real_patterns else None
        self._error_patterns = [*dummy_patterns, *_ACCOUNT_IDS]

    def redact_error_message(self, text: str) -> str:
        """Redact keys, dummy keys and account ids from `text`, which must not contain an answer."""
        text = self.redact_keys(text)
        for pattern in self._error_patterns:
            text = re.sub(pattern, REDACTED, text)
        return text

    def redact_keys(self, text: str) -> str:
        return self._real_key_pattern.sub(REDACTED, text) if self._real_key_pattern else text

    def redact_and_parse(self, raw: str, parse_reply: Callable[[str], Reply]) -> tuple[str, Reply]:
        """Return the redacted `raw` to store, and the result of `parse_reply` on it."""
        raw = self.redact_keys(raw)
        reply = parse_reply(raw)
        if reply.kind not in ("error", "blocked"):
            return raw, reply
        for pattern in self._error_patterns:
            redacted = re.sub(pattern, REDACTED, raw)
            if redacted == raw:
                continue
            redacted_reply = parse_reply(redacted)
            # A dummy key can be a word that parsing depends on, such as "error".
            if _get_reply_outcome_fields(redacted_reply) == _get_reply_outcome_fields(reply):
                raw, reply = redacted, redacted_reply
        return raw, reply


def _is_real_key(secret: str) -> bool:
    has_letters_and_digits = any(character.isdigit() for character in secret) and any(
        character.isalpha() for character in secret
    )
    return len(secret) >= (8 if has_letters_and_digits else 12)


def _build_secret_pattern(secret: str) -> str:
    """Return a pattern for `secret`, verbatim or with its punctuation escaped for JSON (once or twice) or a URL."""
    return "".join(
        character
        if character.isalnum()
        else rf"(?:\\{{0,3}}{re.escape(character)}|(?i:\\{{1,2}}u{ord(character):04x}|%{ord(character):02x}))"
        for character in secret
    )


def _get_reply_outcome_fields(reply: Reply) -> tuple[object, ...]:
    return reply.kind, reply.text, reply.usage, reply.remedy, reply.retry_after_s
