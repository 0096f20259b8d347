"""The simulation: scenes, rendering, physics and video. It does not depend on models."""
