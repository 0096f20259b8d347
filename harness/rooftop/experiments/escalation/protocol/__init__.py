"""Parse an escalation protocol, and compile it to a study."""
