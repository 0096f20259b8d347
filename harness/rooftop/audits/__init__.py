"""The audit: small named checks, each of which reports where a run directory is inconsistent with its own records."""
