"""File I/O: users' input files, Rooftop's own outputs, and the bundled data."""
