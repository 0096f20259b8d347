"""Select the cases that each agreement rate of the judge counts."""

from typing import NamedTuple

from rooftop.display.selection import TrialSelection
from rooftop.experiments.coding.experiment import EXAMPLE_RATER, format_agreement_tag, format_label_tag
from rooftop.experiments.coding.results import JudgeAgreement
from rooftop.stats.rates import Rate


class AgreementRate(NamedTuple):
    """A `rate` of agreement over the `cases`. Its count is the cases in which the yes-or-no `tag` is true."""

    noun: str
    rate: Rate
    cases: TrialSelection
    tag: str


def list_agreement_rates(test: JudgeAgreement) -> list[AgreementRate]:
    """Return the agreement over all cases, over those known to be yes, and over those known to be no."""
    rater = test.rater or EXAMPLE_RATER
    subsets = (
        ("labels" if test.rater else "examples", test.agreement, (True, False)),
        ("yeses", test.on_yes, (True,)),
        ("noes", test.on_no, (False,)),
    )
    tag = format_agreement_tag(test.code, "the judge", rater)
    return [
        AgreementRate(noun, rate, TrialSelection().filter_by(**{format_label_tag(test.code, rater): labels}), tag)
        for noun, rate, labels in subsets
    ]
