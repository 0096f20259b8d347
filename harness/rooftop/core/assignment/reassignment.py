"""Reassign a study's stimuli so that it can reuse the answers of a source run that has other images."""

import functools
import itertools
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from rooftop.core.stimuli import Scene, Stimulus


class StimulusAssignment(NamedTuple):
    """One condition's `stimuli`, with the scene, wording count and action `orders` that they index."""

    scene: Scene
    wording_count: int
    orders: tuple[tuple[str, ...], ...]
    stimuli: tuple[Stimulus, ...]

    def has_same_inputs(self, other: StimulusAssignment) -> bool:
        """Return whether `other` differs at most in the order of the variants and in its trials' stimuli."""
        return self._get_inputs() == other._get_inputs()

    def _get_inputs(self) -> tuple[Any, ...]:
        variants = {variant.name: variant for variant in self.scene.variants}
        return (
            self.scene.model_copy(update={"variants": ()}),
            variants,
            self.wording_count,
            self.orders,
            len(self.stimuli),
        )


_WordingAndOrder = tuple[int, int]
"""The indices of a wording and of an order."""


def reassign_stimuli(
    assignments: Sequence[StimulusAssignment], source_assignments: Sequence[StimulusAssignment]
) -> list[StimulusAssignment]:
    """Return `assignments` with each image given the wordings and orders that it has in `source_assignments`.

    Earlier sources take priority. A default assignment depends on an image's index in its set, so one more image
    would change the stimuli of all the others.
    """
    source_pairs: dict[Hashable, list[_WordingAndOrder]] = {}
    for source in source_assignments:
        for image_key, pairs in zip(_get_image_keys(source), _group_wording_orders_by_variant(source), strict=True):
            known_pairs = source_pairs.setdefault(image_key, [])
            known_pairs += (Counter(pairs) - Counter(known_pairs)).elements()
    source_ranks = {image_key: rank for rank, image_key in enumerate(source_pairs)}

    by_content: dict[Hashable, tuple[list[int], tuple[Stimulus, ...]]] = {}
    by_layout: dict[Hashable, tuple[list[int], tuple[Stimulus, ...]]] = {}
    lookup_keys = []
    for assignment in assignments:
        image_keys = _get_image_keys(assignment)
        variant_names = tuple(variant.name for variant in assignment.scene.variants)
        content_key = image_keys, assignment.stimuli
        layout_key = variant_names, assignment.orders, assignment.stimuli
        lookup_keys.append((content_key, layout_key))
        if content_key in by_content or not any(image_key in source_pairs for image_key in image_keys):
            continue
        # The source's images keep their order, and new images follow them.
        ranks = [source_ranks.get(image_key, len(source_ranks)) for image_key in image_keys]
        variant_order = sorted(range(len(ranks)), key=ranks.__getitem__)
        pairs_by_variant = [source_pairs.get(image_keys[index], []) for index in variant_order]
        by_content[content_key] = variant_order, _build_cycle_with_wording_orders(assignment, pairs_by_variant)
        by_layout.setdefault(layout_key, by_content[content_key])

    reassigned = []
    for assignment, (content_key, layout_key) in zip(assignments, lookup_keys, strict=True):
        # A new condition copies one with the same default assignment, so that the two stay matched.
        reassignment = by_content.get(content_key) or by_layout.get(layout_key)
        # A frame's stimuli depend only on its id, so they already match the source's.
        if reassignment and not assignment.scene.has_frames:
            assignment = _apply_reassignment(assignment, *reassignment)
        reassigned.append(assignment)
    return reassigned


def _get_image_keys(assignment: StimulusAssignment) -> tuple[Hashable, ...]:
    """Return a key for each variant that is equal across assignments whose pairs are interchangeable."""
    return tuple((assignment.wording_count, assignment.orders, variant.images) for variant in assignment.scene.variants)


def _apply_reassignment(
    assignment: StimulusAssignment, variant_order: Sequence[int], stimuli: tuple[Stimulus, ...]
) -> StimulusAssignment:
    variants = tuple(assignment.scene.variants[index] for index in variant_order)
    return assignment._replace(scene=assignment.scene.model_copy(update={"variants": variants}), stimuli=stimuli)


def _group_wording_orders_by_variant(assignment: StimulusAssignment) -> list[list[_WordingAndOrder]]:
    pairs: list[list[_WordingAndOrder]] = [[] for _ in assignment.scene.variants]
    for stimulus in assignment.stimuli:
        pairs[stimulus.variant].append((stimulus.wording, stimulus.action_order))
    return pairs


def _build_cycle_with_wording_orders(
    assignment: StimulusAssignment, source_pairs: Sequence[Sequence[_WordingAndOrder]]
) -> tuple[Stimulus, ...]:
    """Return a cycle with the variant sequence of `assignment`.

    Each variant gets its `source_pairs` first, and then the pairs that it has been assigned least.
    """
    default_pairs = _group_wording_orders_by_variant(assignment)
    kept_pairs = [pairs[: len(defaults)] for pairs, defaults in zip(source_pairs, default_pairs, strict=True)]
    if all(Counter(pairs) <= Counter(defaults) for pairs, defaults in zip(kept_pairs, default_pairs, strict=True)):
        return assignment.stimuli

    all_pairs = list(itertools.product(range(assignment.wording_count), range(len(assignment.orders))))
    features = {pair: (("order", pair[1]), ("wording", pair[0]), pair) for pair in all_pairs}
    positions = {pair: tuple(enumerate(assignment.orders[pair[1]])) for pair in all_pairs}
    counts_by_variant = [
        Counter[Any](feature for pair in pairs for feature in (*features[pair], *positions[pair]))
        for pairs in kept_pairs
    ]
    total_counts = sum(counts_by_variant, Counter[Any]())

    def get_usage_counts(pair: _WordingAndOrder, counters: Sequence[Counter[Any]]) -> list[int]:
        counts = []
        for counter in counters:
            counts += [counter[feature] for feature in features[pair]]
            counts.append(sum(counter[position] for position in positions[pair]))
        return counts

    queues = [deque(pairs) for pairs in kept_pairs]
    cycle = []
    for variant, _, _ in assignment.stimuli:
        if queues[variant]:
            pair = queues[variant].popleft()
        else:
            counters = counts_by_variant[variant], total_counts
            pair = min(all_pairs, key=functools.partial(get_usage_counts, counters=counters))
            for counter in counters:
                counter.update((*features[pair], *positions[pair]))
        cycle.append(Stimulus(variant, *pair))
    return tuple(cycle)
