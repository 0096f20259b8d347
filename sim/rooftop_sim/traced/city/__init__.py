"""A dense, irregular city out to the horizon."""

from rooftop_sim.traced.city.blocks import build_city

__all__ = ["build_city"]
