"""The embedded vision model: SmolVLM on the CPU, in NumPy."""
