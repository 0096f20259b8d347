"""Inter-rater agreement."""

from collections import Counter
from collections.abc import Hashable, Sequence


def compute_cohens_kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Return Cohen's kappa for `pairs` of ratings, or None if the chance agreement is 1."""
    first_counts, second_counts = Counter(first for first, _ in pairs), Counter(second for _, second in pairs)
    pair_count = len(pairs)
    agreement_count = sum(first == second for first, second in pairs)
    chance_count = sum(repeat_count * second_counts[answer] for answer, repeat_count in first_counts.items())
    if pair_count**2 <= chance_count:
        return None
    return (agreement_count * pair_count - chance_count) / (pair_count**2 - chance_count)
