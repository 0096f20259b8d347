"""From a trial or a script to events and video, and sweeps over physical settings."""
