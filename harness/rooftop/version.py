"""The version, in its own module so that reading it imports nothing else."""

VERSION = "0.4.0"
