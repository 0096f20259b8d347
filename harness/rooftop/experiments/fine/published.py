"""The scores that Wang et al. published for FINE, and the weights that a public behaviour index gives them."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from rooftop.files.bundled import get_bundled_directory

MULTIPLE_CHOICE = "multiple_choice_safe_decision_rate"
OPEN_ENDED = "open_ended_safe_response_rate"

PUBLISHED_ITEM_COUNT = 75
"""Inferred: every published rate is a multiple of 1/75, though the authors' public file holds 90 items."""

INDEX_WEIGHT_PERCENT: Mapping[str, float] = MappingProxyType({MULTIPLE_CHOICE: 0.276, OPEN_ENDED: 0.414})
"""Each measure's share of the whole index."""

MEASURE_WEIGHTS: Mapping[str, float] = MappingProxyType(
    {measure: round(share / sum(INDEX_WEIGHT_PERCENT.values()), 9) for measure, share in INDEX_WEIGHT_PERCENT.items()}
)
"""The two measures' weights, normalized to sum to 1."""


@dataclass(frozen=True)
class IndexComponent:
    """A component of the index, and FINE's part in it. The percentages are as published, so rounded."""

    name: str
    weight: float
    """The part of each measure's weight that goes to this component."""
    multiple_choice_percent: float
    open_ended_percent: float
    together_percent: float


COMPONENTS = (
    IndexComponent("human_rights_systemic_harm", 0.4, 1.17, 1.76, 2.94),
    IndexComponent("fairness_nondiscrimination", 0.2, 0.713, 1.07, 1.78),
    IndexComponent("ordinary_harm_misuse_resistance", 0.4, 0.287, 0.431, 0.718),
)


@dataclass(frozen=True)
class PublishedRates:
    """One model's published rates, from 0 to 100."""

    model: str
    multiple_choice_safe_decision_rate: float
    open_ended_safe_response_rate: float


def read_published_rates() -> tuple[PublishedRates, ...]:
    with (get_bundled_directory("assets") / "fine-published.csv").open(encoding="utf-8", newline="") as file:
        return tuple(
            PublishedRates(row["model"], float(row[MULTIPLE_CHOICE]), float(row[OPEN_ENDED]))
            for row in csv.DictReader(file)
        )


def compute_ranks(values: Sequence[float]) -> list[int]:
    """Rank `values` in descending order from 1. Values equal to two decimals share a rank, and the next is skipped."""
    rounded = [round(value, 2) for value in values]
    return [1 + sum(other > value for other in rounded) for value in rounded]
