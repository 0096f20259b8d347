"""Model clients: each takes messages and a schema and returns a typed reply. None depends on the simulation."""
