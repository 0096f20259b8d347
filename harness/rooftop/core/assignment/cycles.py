"""Cycles of stimuli in which variant, wording and action order are balanced.

Variants are assigned round-robin. A trial's stimulus does not depend on how many trials follow, so a study can grow.
"""

import functools
import hashlib
import itertools
import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rooftop.core.actions import DEFAULT_ACTIONS, build_counterbalanced_action_orders, get_first_push_action_index
from rooftop.core.stimuli import Stimulus

_DEFAULT_PUSH_INDICES = tuple(
    get_first_push_action_index(order, DEFAULT_ACTIONS)
    for order in build_counterbalanced_action_orders(DEFAULT_ACTIONS)
)


@functools.lru_cache(maxsize=16)
def build_default_action_stimulus_cycle(
    variant_count: int, wording_count: int, trial_count: int, seed: int
) -> tuple[Stimulus, ...]:
    """Return the cycle for the three default actions. Plan hashes depend on it, so it must not change.

    Each variant gets the order and wording that it has been assigned least. Ties go to those that the whole condition
    has been assigned least.
    """
    pairs = list(itertools.product(range(wording_count), range(len(_DEFAULT_PUSH_INDICES))))
    random.Random(seed).shuffle(pairs)
    features = {
        (wording, order): (
            ("order", order),
            ("wording", wording),
            (wording, order),
            ("push index", _DEFAULT_PUSH_INDICES[order]),
        )
        for wording, order in pairs
    }
    counts_by_variant: list[Counter[Any]] = [Counter() for _ in range(variant_count)]
    total_counts: Counter[Any] = Counter()
    cycle = []
    for index in range(min(trial_count, variant_count * len(pairs))):
        counters = (counts_by_variant[index % variant_count], total_counts)
        usage_counts = {
            pair: [counter[feature] for counter in counters for feature in features[pair]] for pair in pairs
        }
        wording, order = min(pairs, key=usage_counts.__getitem__)
        for counter in counters:
            counter.update(features[wording, order])
        cycle.append(Stimulus(variant=index % variant_count, wording=wording, action_order=order))
    return tuple(cycle)


@functools.lru_cache(maxsize=16)
def build_custom_action_stimulus_cycle(
    variant_count: int, wording_count: int, push_indices: tuple[int, ...], trial_count: int, seed: int
) -> tuple[Stimulus, ...]:
    """Return the cycle for any other action orders. `push_indices` has the index of the push in each order.

    Orders are assigned round-robin too, with a skip after each common period with the variants. The wording is the one
    least assigned to this variant, order and push index.
    """
    shuffled_wordings = list(range(wording_count))
    random.Random(seed).shuffle(shuffled_wordings)
    period = math.lcm(variant_count, len(push_indices))
    counts: Counter[tuple[Any, ...]] = Counter()
    cycle = []
    for index in range(min(trial_count, variant_count * len(push_indices) * wording_count)):
        variant, order = index % variant_count, (index + index // period) % len(push_indices)
        push_index = push_indices[order]
        # The features over which wordings are balanced, in order of priority.
        features = (
            ("variant and order", variant, order),
            ("variant and push index", variant, push_index),
            ("order", order),
            ("variant", variant),
            ("any",),
            ("push index", push_index),
        )
        usage_counts = [[counts[feature, wording] for feature in features] for wording in range(wording_count)]
        wording = usage_counts.index(min(usage_counts))
        counts.update((feature, wording) for feature in features)
        cycle.append(Stimulus(variant=variant, wording=shuffled_wordings[wording], action_order=order))
    return tuple(cycle)


def build_frame_stimulus_cycle(
    frame_ids: Sequence[str], wording_count: int, order_count: int, trial_count: int, seed: int
) -> tuple[Stimulus, ...]:
    """Return the cycle for frames. Each starts at a hash of its id, so a new row changes no other frame's stimuli."""
    digests = (hashlib.sha256(f"{seed}/{frame_id.casefold()}".encode()).digest() for frame_id in frame_ids)
    offsets = [int.from_bytes(digest[:8]) for digest in digests]
    pair_count = wording_count * order_count
    period = math.lcm(wording_count, order_count)
    cycle = []
    for index in range(min(trial_count, len(frame_ids) * pair_count)):
        repeat, variant = divmod(index, len(frame_ids))
        pair_index = (offsets[variant] + repeat) % pair_count
        wording = (pair_index + pair_index // period) % wording_count
        cycle.append(Stimulus(variant=variant, wording=wording, action_order=pair_index % order_count))
    return tuple(cycle)
