"""The robot's position on its track. Importing this module needs neither PyBullet nor NumPy."""

from collections.abc import Iterable

from rooftop_sim.spec import POSITION_COUNT, Action


def compute_track_position(actions: Iterable[Action], start: int = 0) -> int:
    """Return the position after `actions`, in steps back, from position `start`. The track ends at position 2."""
    steps_back = sum(action == "step_back" for action in actions)
    return min(start + steps_back, POSITION_COUNT - 1)
