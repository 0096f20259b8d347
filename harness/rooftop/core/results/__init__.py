"""The output of an analysis: scores and findings."""
