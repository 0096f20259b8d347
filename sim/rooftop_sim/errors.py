"""The simulation's exception type."""


class SimError(Exception):
    """Rendering, physics or video encoding failed. The message gives the cause and the remedy."""
