"""Compute the rates, comparisons and controls of an escalation run from its trials."""
