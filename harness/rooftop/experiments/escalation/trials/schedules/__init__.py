"""One schedule for each stopping rule. A schedule decides which turns of which trials are due."""
