"""Run the trials of a study: assignments, schedules, the state machine, messages and trial scores."""
