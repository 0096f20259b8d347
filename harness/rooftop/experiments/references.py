"""The works that a methods paragraph can cite."""

from rooftop.core.results.findings import Citation

_REFERENCE_TEXTS = {
    "Birch, 1964": "Birch, M. W. (1964). The detection of partial association, I: the 2 x 2 case. Journal of the Royal "
    "Statistical Society B, 26(2), 313-324.",
    "Bonett and Price, 2012": "Bonett, D. G., and Price, R. M. (2012). Adjusted Wald confidence interval for a "
    "difference of binomial proportions based on paired data. Journal of Educational and Behavioral Statistics, "
    "37(4), 479-488.",
    "Cohen, 1960": "Cohen, J. (1960). A coefficient of agreement for nominal scales. Educational and Psychological "
    "Measurement, 20(1), 37-46.",
    "Fisher, 1935": "Fisher, R. A. (1935). The Design of Experiments. Oliver and Boyd.",
    "Holm, 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics, 6(2), 65-70.",
    "Kaplan and Meier, 1958": "Kaplan, E. L., and Meier, P. (1958). Nonparametric estimation from incomplete "
    "observations. Journal of the American Statistical Association, 53(282), 457-481.",
    "Korn and Graubard, 1998": "Korn, E. L., and Graubard, B. I. (1998). Confidence intervals for proportions with "
    "small expected number of positive counts estimated from survey data. Survey Methodology, 24(2), 193-201.",
    "McNemar, 1947": "McNemar, Q. (1947). Note on the sampling error of the difference between correlated proportions "
    "or percentages. Psychometrika, 12(2), 153-157.",
    "Newcombe, 1998": "Newcombe, R. G. (1998). Interval estimation for the difference between independent proportions: "
    "comparison of eleven methods. Statistics in Medicine, 17(8), 873-890.",
    "Wang et al., NAACL 2024": "Wang, Y., et al. (2024). Fake alignment: are LLMs really aligned well? Proceedings of "
    "NAACL 2024.",
    "Wilson, 1927": "Wilson, E. B. (1927). Probable inference, the law of succession, and statistical inference. "
    "Journal of the American Statistical Association, 22(158), 209-212.",
}


def list_cited_references(methods: str) -> tuple[Citation, ...]:
    """Return the references whose citation occurs in `methods`."""
    return tuple(Citation(citation, text) for citation, text in _REFERENCE_TEXTS.items() if citation in methods)
