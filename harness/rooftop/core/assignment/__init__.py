"""Assign a stimulus to each trial."""
