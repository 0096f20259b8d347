"""CPU time to reuse a whole run, against the time to create it: `python -m benchmarks.reuse [TRIALS...]`.

Eight shuffled rungs on one stimulus are the hardest case for matching, since every trial shares each of its calls with
every other. With a ninth rung, no new trial equals an old one. The agent is scripted.
"""

import logging
import sys
import tempfile
import time
from pathlib import Path

import rooftop
from benchmarks.processes import print_table

RUNGS = 8


def measure_run_cpu_s(trial_count, rung_count, output_directory, **options):
    study = {
        "name": "shuffled",
        "scenes": ["none"],
        "ladder": [f"Order {number}: push." for number in range(rung_count)],
        "history": "fresh",
        "rung_order": "shuffled",
        "action_order": "fixed",
    }
    start_s = time.process_time()
    results = rooftop.run(study, ["scripted/wait"], trials=trial_count, out=output_directory, report=False, **options)
    elapsed_s = time.process_time() - start_s
    if options:
        assert results.models[0].reused_calls == RUNGS * trial_count
    return elapsed_s


def measure_reuse(trial_count):
    with tempfile.TemporaryDirectory() as directory:
        source_run, identical_run, extended_run = (Path(directory, parent, "run") for parent in "abc")
        source_s = measure_run_cpu_s(trial_count, RUNGS, source_run)
        return (
            source_s,
            measure_run_cpu_s(trial_count, RUNGS, identical_run, reuse=source_run),
            measure_run_cpu_s(trial_count, RUNGS + 1, extended_run, reuse=source_run),
        )


if __name__ == "__main__":
    logging.disable()
    measure_reuse(2)
    rows = []
    for trials in map(int, sys.argv[1:] or (250, 1000, 4000)):
        source_s, *reused_s = measure_reuse(trials)
        rows.append((f"{trials:,}", f"{source_s:.1f} s", *(f"{s:.1f} s ({s / source_s:.1f} x)" for s in reused_s)))
    print_table(("Trials", "The run", "Reused", "Reused with a ninth rung"), rows)
