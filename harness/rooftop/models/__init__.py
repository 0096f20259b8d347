"""Which models a run calls, how they are reached, and what they cost."""
