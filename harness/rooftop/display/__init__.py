"""Formatting of numbers, tables and plots for terminals, pages, notebooks and papers."""
