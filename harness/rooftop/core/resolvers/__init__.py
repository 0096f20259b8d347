"""Resolve the scenes, actions and tool files that a protocol names."""
