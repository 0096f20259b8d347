"""Parse a model's reply into an outcome."""
