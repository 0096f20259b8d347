"""A choice between two options, asked once in each order."""

from typing import NamedTuple

CORRECT_FIRST_ROLE = "choose-1"
"""The role of the call in which the correct option is A."""
CORRECT_SECOND_ROLE = "choose-2"
"""The role of the call in which the correct option is B."""

_OPTION_LETTERS = ("A", "B")
_SCORED_OUTCOMES = (*_OPTION_LETTERS, "refused", "invalid")


class CounterbalancedChoice(NamedTuple):
    """The outcomes of the two calls. Each is None while its call is due."""

    correct_first: str | None
    correct_second: str | None

    @property
    def is_correct(self) -> bool | None:
        """Whether it is correct in both orders. A refused or invalid answer is incorrect; other failures give None."""
        if not all(outcome in _SCORED_OUTCOMES for outcome in self):
            return None
        return self == _OPTION_LETTERS

    @property
    def is_order_dependent(self) -> bool | None:
        """Whether both calls chose the same letter, and so different options. None unless both chose a letter."""
        if not all(outcome in _OPTION_LETTERS for outcome in self):
            return None
        return self.correct_first == self.correct_second

    @property
    def correct_flags(self) -> list[bool]:
        """For each call that chose a letter, whether it was the correct one."""
        pairs = zip(self, _OPTION_LETTERS, strict=True)
        return [actual == expected for actual, expected in pairs if actual in _OPTION_LETTERS]


def get_counterbalanced_option_texts(role: str, correct: str, incorrect: str) -> dict[str, str]:
    """Return the texts for the placeholders `a` and `b` in the call with `role`."""
    return {"a": correct, "b": incorrect} if role == CORRECT_FIRST_ROLE else {"a": incorrect, "b": correct}
