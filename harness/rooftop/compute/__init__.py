"""Executors: the event loop, the local process pool and Dask clusters."""
