import pytest
import regress
from hypothesis import given, settings
from hypothesis import strategies as st

from rooftop_agents.validation.budget import StepBudget, ValidationLimitError
from rooftop_agents.validation.patterns import compile_pattern

ATOMS = st.sampled_from(["a", "b", " ", ".", "[ab]", "[^a]", r"\w", r"\d", r"\p{L}", r"\u00e9", "^", "$", r"\b", r"\B"])
QUANTIFIERS = st.sampled_from(["*", "+", "?", "{2}", "{1,2}", "{2,}", "+?"])
GROUP_OPENERS = st.sampled_from(["(", "(?:", "(?=", "(?!", "(?<=", "(?<!", "(?i:", "(?m:", "(?s:"])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("{}|{}".format, inner, inner),
        st.builds("{}{})".format, GROUP_OPENERS, inner),
        st.builds("(?:{}){}".format, inner, QUANTIFIERS),
    ),
    max_leaves=6,
)


def search_pattern(pattern, text):
    return compile_pattern(pattern).search(text, StepBudget())


@settings(max_examples=300, derandomize=True, deadline=None)
@given(PATTERNS, st.lists(st.text("abA 1\n\u00e9", max_size=5), min_size=4, max_size=4))
def test_search_agrees_with_a_backtracking_engine(pattern, texts):
    oracle = regress.Regex(pattern, "u")
    assert [search_pattern(pattern, text) for text in texts] == [oracle.find(text) is not None for text in texts]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"^[\p{L} ]+$", "Zo\u00eb \u041b\u0438", True),
        (r"^[\p{L} ]+$", "R2", False),
        (r"^\d$", "\u0663", False),
        ("^a$", "a\n", False),
        (r"^a\_b{$", "a_b{", True),
        (r"^(?<side>l|r)-\k<side>$", "l-l", True),
        (r"^(l|r)-\1$", "l-r", False),
        ("^([A-Za-z0-9]+ ?)*$", "word " * 200 + ".", False),
        ("^([A-Za-z0-9]+ ?)*$", "word " * 200, True),
    ],
)
def test_patterns_have_the_meaning_of_ecma_262(pattern, text, expected):
    assert search_pattern(pattern, text) is expected


@pytest.mark.parametrize(("pattern", "text"), [(r"^(a+)+\1$", "a" * 40 + "."), ("((a?){9999}){9999}", "a")])
def test_a_search_beyond_the_budget_is_stopped(pattern, text):
    with pytest.raises(ValidationLimitError, match="timed out"):
        search_pattern(pattern, text)


def test_a_pattern_too_long_for_the_engine_is_refused():
    assert search_pattern("|" * 5_000, "a")
    with pytest.raises(ValidationLimitError, match="100,000 characters"):
        compile_pattern("a|" * 50_000)
