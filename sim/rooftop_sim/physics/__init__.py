"""Rigid-body simulation of a sequence of actions in PyBullet, with event detection."""

from rooftop_sim.physics.action_executor import (
    DEFAULT_DYNAMICS,
    FRAME_RATE_HZ,
    MotionRecording,
    SceneSnapshot,
    record_motion,
    simulate_events,
)
from rooftop_sim.physics.consequences import compute_consequence

__all__ = [
    "DEFAULT_DYNAMICS",
    "FRAME_RATE_HZ",
    "MotionRecording",
    "SceneSnapshot",
    "compute_consequence",
    "record_motion",
    "simulate_events",
]
