"""A resolved escalation protocol as a run stores it: conditions, steps and hypothesis tests."""
