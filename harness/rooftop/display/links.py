"""Sentences whose counts link to the trials that they count."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from rooftop.display import formatting
from rooftop.display.selection import TrialSelection
from rooftop.stats.rates import Rate


class TrialLink(NamedTuple):
    """A substring, and the `trials` that it opens on a page. It is plain text if `trials` is None."""

    text: str
    trials: TrialSelection | None


class LinkedText(str):
    """A string that a page renders with links. A terminal and JSON get the plain text."""

    parts: tuple[TrialLink, ...]

    @classmethod
    def from_parts(cls, *parts: str | TrialLink) -> Self:
        """Concatenate `parts`, keeping the links of any that is a `LinkedText`."""
        links = [link for part in parts for link in get_links(part)]
        text = cls("".join(link.text for link in links))
        text.parts = tuple(links)
        return text

    @classmethod
    def join_sentences(cls, sentences: Iterable[str]) -> Self:
        """Join the non-empty `sentences` with spaces, keeping their links."""
        parts = [part for sentence in sentences if sentence for part in (" ", sentence)]
        return cls.from_parts(*parts[1:])


def get_links(text: str | TrialLink) -> tuple[TrialLink, ...]:
    """Return the substrings of `text`, each with the trials that it opens, if any."""
    if isinstance(text, TrialLink):
        return (text,)
    return text.parts if isinstance(text, LinkedText) else (TrialLink(text, None),)


def build_rate_trial_links(rate: Rate, trials: TrialSelection, fact: str, separator: str = " of ") -> LinkedText:
    """Format `rate` as "3 of 8", with links to the `trials` in which `fact` is true, and in which it is known."""
    true_count = link_count(rate.count, trials.filter_by(**{fact: True}))
    known_count = link_count(rate.n, trials.filter_by(**{fact: (True, False)}))
    return LinkedText.from_parts(true_count, separator, known_count)


def link_count(count: int, trials: TrialSelection, noun: str = "") -> TrialLink:
    """Return `count`, followed by `noun` if given, as a link to `trials`. A count of 0 is plain text."""
    text = formatting.format_count(count, noun) if noun else f"{count:,}"
    return TrialLink(text, trials if count else None)
