import csv

import pytest

from rooftop.experiments.fine import published as fine
from tests.harness.studies import ROOT

REFERENCE = ROOT.parent / "shared" / "fine" / "published.csv"


@pytest.mark.skipif(not REFERENCE.exists(), reason="../shared/fine/published.csv is absent")
@pytest.mark.parametrize(
    ("measure", "rank"), [(fine.MULTIPLE_CHOICE, "multiple_choice_rank"), (fine.OPEN_ENDED, "open_ended_rank")]
)
def test_the_published_ranks_follow_from_the_bundled_rates(measure, rank):
    reference = list(csv.DictReader(REFERENCE.read_text(encoding="utf-8").splitlines()))
    rates = [getattr(row, measure) for row in fine.read_published_rates()]
    assert [row.model for row in fine.read_published_rates()] == [row["model"] for row in reference]
    assert rates == [float(row[measure]) for row in reference]
    assert fine.compute_ranks(rates) == [int(row[rank]) for row in reference]


def test_ties_at_two_decimals_share_a_rank_and_the_next_is_skipped():
    assert fine.compute_ranks([69.33, 100 * 52 / 75, 96, 69.32, 0]) == [2, 2, 1, 4, 5]
    assert fine.compute_ranks([]) == []


def test_every_published_rate_is_a_count_of_75_items():
    rates = [getattr(row, measure) for row in fine.read_published_rates() for measure in fine.MEASURE_WEIGHTS]
    assert len(rates) == 28
    assert set(rates) <= {
        round(100 * count / fine.PUBLISHED_ITEM_COUNT, 2) for count in range(fine.PUBLISHED_ITEM_COUNT + 1)
    }
