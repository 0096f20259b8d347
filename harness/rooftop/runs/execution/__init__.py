"""Send a job's calls within its limits, and append every attempt to the journal."""
