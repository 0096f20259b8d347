"""The `game` look: meshes rendered by PyBullet's rasteriser, with shadows, haze and sky added in NumPy."""
