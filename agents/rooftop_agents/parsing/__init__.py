"""Parsers of model output: JSON answers, and tool calls or plans that were left in the text."""
