"""Export a run as tables, an Inspect AI log, a label sheet or files for a paper."""
