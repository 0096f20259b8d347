"""The long form of the fault-injection test: `python -m benchmarks.faults [FAULTS]`.

The runs alternate between answering under a schema, calling tools, reusing source runs and coding an extended run.
Batched runs get the same number of kills. It fails if an answer is lost or paid for twice.
"""

import sys
import tempfile
from collections import Counter

from benchmarks.batch_faults import run_batch_campaign
from tests.harness.runs.fault_injection import CAMPAIGN_KINDS, run_campaign

FAULTS_PER_RUN = 20

if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1] if sys.argv[1:] else 400) // FAULTS_PER_RUN):
        with tempfile.TemporaryDirectory() as directory:
            counts.update(run_campaign(directory, seed, FAULTS_PER_RUN, CAMPAIGN_KINDS[seed % len(CAMPAIGN_KINDS)]))
        with tempfile.TemporaryDirectory() as directory:
            counts.update(run_batch_campaign(directory, seed, FAULTS_PER_RUN))
    print(*(f"{name}: {number:,}" for name, number in counts.items()), sep="\n")
