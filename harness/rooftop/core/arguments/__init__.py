"""The arguments of actions: their schemas, the cases that map them to motions, and examples."""
