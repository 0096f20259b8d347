"""A judge answers a codebook's yes-or-no questions about each statement in a source run."""
