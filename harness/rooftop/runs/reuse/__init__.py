"""Index the answers of source runs, match them to a plan's trials, and replay them."""
