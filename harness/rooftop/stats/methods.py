"""A structured record of the test that produced a p-value. Code reads its fields, and never parses its text."""

from dataclasses import dataclass
from typing import Literal

SignificanceTest = Literal["sign_flip", "permutation", "fisher", "stratified_fisher", "score"]

_TEST_NAMES: dict[SignificanceTest, str] = {"stratified_fisher": "stratified Fisher test", "score": "score test"}


@dataclass(frozen=True)
class InferenceMethod:
    """The `test` behind a p-value. If there is a second test, `checked_by`, the larger p-value is reported.

    `sampled` marks a Monte Carlo sign-flip test, and `discounted` counts that were divided by a design effect.
    `contrasts` is the number of differences from which the largest was selected. `unshared_variants` counts the
    variants excluded because a side lacks them, and `partial_settings` the settings excluded because a level has no
    result.
    """

    test: SignificanceTest
    checked_by: SignificanceTest | None = None
    sampled: bool = False
    discounted: bool = False
    contrasts: int = 1
    unshared_variants: int = 0
    partial_settings: int = 0

    @property
    def tests(self) -> tuple[SignificanceTest, ...]:
        return (self.test, self.checked_by) if self.checked_by else (self.test,)

    def __str__(self) -> str:
        clauses = [self._describe_test()]
        if self.partial_settings:
            clauses.append("settings without a result at every level left out")
        if self.unshared_variants:
            plural = "s" if self.unshared_variants > 1 else ""
            clauses.append(f"{self.unshared_variants} unshared variant{plural} left out")
        if self.contrasts > 1:
            clauses.append(f"the largest of {self.contrasts} differences, which p and the interval allow for")
        return "; ".join(clauses)

    def _describe_test(self) -> str:
        if self.test == "sign_flip":
            test = f"paired by variant, {'Monte Carlo' if self.sampled else 'exact'} sign-flip test"
            if self.checked_by:
                return f"{test}, checked by a {_TEST_NAMES[self.checked_by]} as the sides differ in size"
            return test
        if self.test == "permutation":
            test = "unpaired, permutation test of whole variants"
            if self.checked_by:
                return f"{test}, checked by Fisher's test on discounted counts as the variants differ in size"
            return test
        if self.test == "fisher":
            test = "Fisher's exact test and Newcombe's interval, as a side has a single stimulus"
            if self.discounted:
                return f"{test}; the other side's trials are discounted for sharing variants"
            return test
        if self.discounted:
            return "unpaired, score test on counts discounted for sharing variants"
        return f"{_TEST_NAMES[self.test]}, as each side has a single stimulus"
