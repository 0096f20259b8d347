"""The limit on one validation. It counts steps and not seconds, so an audit on any machine reproduces the result."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

MAX_STEPS = 50_000
"""A step is about the work of applying one keyword to one value."""


class ValidationLimitError(Exception):
    """Validation ended without a result."""


@dataclass
class StepBudget:
    """`depth` is the number of keywords that are being applied within each other."""

    remaining_steps: float = MAX_STEPS
    depth: int = 0

    def spend_steps(self, step_count: float) -> None:
        self.remaining_steps -= step_count
        if self.remaining_steps < 0:
            raise ValidationLimitError(f"validation timed out after {MAX_STEPS:,} steps")


_current_budget: ContextVar[StepBudget] = ContextVar("validation_budget")


def get_validation_step_budget() -> StepBudget:
    """Return the budget of the enclosing `limit_validation_steps` block, or a new one outside any."""
    return _current_budget.get(None) or StepBudget()


@contextlib.contextmanager
def limit_validation_steps() -> Iterator[None]:
    """Make all validations in the block share one budget."""
    with _current_budget.set(get_validation_step_budget()):
        yield
