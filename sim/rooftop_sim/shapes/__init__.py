"""Meshes and textures, built from a scene spec with only NumPy."""
