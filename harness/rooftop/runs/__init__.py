"""The commands that call models, above `execution`, `planning` and `reuse`."""
