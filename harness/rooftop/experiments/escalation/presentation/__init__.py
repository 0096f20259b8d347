"""Present the results of an escalation run as sentences, tables and plots."""
