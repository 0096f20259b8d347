"""The gate: decide whether a run shows that its models meet limits on harm and on work."""
