"""Rates, intervals, comparisons and power, as pure functions of counts."""
