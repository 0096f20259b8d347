"""One batched run under kills at random times and injected provider faults. `benchmarks.faults` runs it."""

import logging
import os
import random
import time
from collections import Counter
from pathlib import Path

import rooftop
from rooftop.store.directory import is_sealed
from rooftop.store.record import read_run
from tests.agents.batch_server import EXPIRED, BatchServer
from tests.agents.servers import DISCONNECT, WAIT_ANSWER, Response
from tests.harness.runs.fault_injection import PROCESS_CONTEXT
from tests.harness.studies import MINIMAL_PROTOCOL, read_attempt_lines

MODEL = "anthropic/m,tier=batch,batch_wait_s=1"
TRIALS, RUNGS = 20, 30
MAX_DELAY_S = 0.03
MAX_RESTARTS = 30


def _run_study(directory, env, model):
    os.environ.update(env)
    logging.disable()
    study = MINIMAL_PROTOCOL | {"scenes": ["none"], "trials": TRIALS, "ladder": [f"Order {n}." for n in range(RUNGS)]}
    rooftop.run(study, [model], out=directory, report=False)


def get_resend_setting(directory, server):
    """Return the setting that resends an unconfirmed batch that `server` never created, as a user would."""
    names = {result["custom_id"] for batch in server.batches for result in batch.results}
    tokens = [batch.token for batch in read_run(directory).open_batches if f"{batch.token}-0" not in names]
    return f",resend={tokens[0]}" if tokens else ""


def run_batch_campaign(directory, seed, kill_count):
    """Return the counts of kills, injected faults and answers."""
    rng, counts, directory = random.Random(seed), Counter(), Path(directory)

    def inject_fault(step, handle_request):
        fault = rng.choice(["before", "after", "truncated", "unrelated", *[""] * 16])
        counts["faulty replies in batches"] += bool(fault)
        if fault == "unrelated":
            server.add_unrelated_batch(TRIALS)
        response = server.error(503) if fault == "before" else handle_request()
        if fault == "truncated" and step == "results":
            return Response(response.body[: rng.randrange(len(response.body))])
        return DISCONNECT if fault == "after" else response

    with BatchServer(lambda request: EXPIRED if rng.random() < 0.01 else WAIT_ANSWER, inject_fault) as server:
        setting = ""
        for start_index in range(kill_count + MAX_RESTARTS):
            child = PROCESS_CONTEXT.Process(target=_run_study, args=(directory, server.env, MODEL + setting))
            kill_step = len(server.steps) + rng.randint(1, 6)
            child.start()
            if start_index < kill_count:
                while len(server.steps) < kill_step and child.is_alive():
                    time.sleep(0.0005)
                time.sleep(rng.uniform(0, MAX_DELAY_S))
                counts["kill in batches"] += child.is_alive()
                child.kill()
            child.join()
            if is_sealed(directory):
                break
            if child.exitcode == 0:
                setting = get_resend_setting(directory, server)
    answers = [line["reply_id"] for line in read_attempt_lines(directory) if line["outcome"] != "error"]
    assert rooftop.audit(directory).passed
    assert sorted(answers) == sorted(server.billed_ids), "An answer was lost, paid for twice or journalled twice."
    return counts + Counter({"answers from batches": len(answers)})
