"""Models that are Python functions supplied by the user."""
