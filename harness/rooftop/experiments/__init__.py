"""The experiments, each in a folder of its own, with their registry and the parts that they share."""
