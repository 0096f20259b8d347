"""The summary of many runs: one table of models against studies, with the audit result of each run."""
