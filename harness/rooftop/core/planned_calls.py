"""Enumerate the calls that an experiment can make, without sending any."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from rooftop.core.calls import Call, Key, Reading
from rooftop.core.experiment import Experiment

CHARACTERS_PER_TOKEN = 4
ANSWER_TOKENS = 60
"""The assumed length of an answer."""

_PLACEHOLDER_ANSWER = "x" * ANSWER_TOKENS * CHARACTERS_PER_TOKEN


class PlannedCall(NamedTuple):
    """A call to the model `label` in a dry run, which represents `copy_count` equivalent calls."""

    key: Key
    label: str
    call: Call
    copy_count: int


def iter_planned_calls(
    experiment: Experiment,
    expand_copies: bool = False,
    find_reading: Callable[[Key], Reading | None] = lambda key: None,
) -> Iterator[PlannedCall]:
    """Consume `experiment` with placeholder answers that make every trial as long as possible, and yield its calls.

    A call for which `find_reading` returns a reading is not yielded. Equivalent calls are yielded once, unless
    `expand_copies` is set.
    """
    experiment.prepare_dry_run()
    representatives: dict[Hashable, Key] = {}
    copy_counts: Counter[Key] = Counter()
    for key in experiment.due_calls:
        equivalence_key = None if expand_copies else experiment.get_dry_run_equivalence_key(key)
        representative = key if equivalence_key is None else representatives.setdefault(equivalence_key, key)
        copy_counts[representative] += 1
    stack = list(reversed(copy_counts.items()))
    while stack:
        key, copy_count = stack.pop()
        reading = find_reading(key)
        if reading is None:
            call = experiment.call(key)
            yield PlannedCall(key, experiment.due_calls[key], call, copy_count)
            reading = Reading(call.longest_outcome, _PLACEHOLDER_ANSWER)
        stack += ((next_key, copy_count) for next_key in reversed(experiment.record_parsed_reply(key, reading)))
