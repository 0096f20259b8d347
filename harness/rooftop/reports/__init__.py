"""Self-contained HTML pages: a run's report, a comparison of runs, and the FINE leaderboard."""
