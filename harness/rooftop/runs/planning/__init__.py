"""Build a job, choose its run directory, and estimate its calls and cost, without sending anything."""
