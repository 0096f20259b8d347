"""Models, fault injection and assertions for the tests of the tier `batch`."""

import json
import time
from collections import Counter

import pytest

import rooftop
from tests.agents.servers import KEY
from tests.harness.runs.workspace import (
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    snapshot_files,
)

DIRECT_MODEL = "anthropic/m,input_price=2,output_price=10"
BATCH_MODEL = f"{DIRECT_MODEL},tier=batch,batch_wait_s=0.1"
LONG_TIMEOUT_BATCH_MODEL = f"{DIRECT_MODEL},tier=batch,batch_wait_s=30"


def inject_fault(step, fault, times=(1,)):
    """Return an interceptor that responds with `fault(handle_request)` to the `times` occurrences of `step`, or all."""
    step_counts = Counter()

    def intercept(current_step, handle_request):
        step_counts[current_step] += 1
        return (
            fault(handle_request)
            if current_step == step and (times is None or step_counts[step] in times)
            else handle_request()
        )

    return intercept


def build_valid_answer(received):
    """Return an answer with the first value that each field of the schema allows."""
    defaults_by_type = {"boolean": False, "integer": 1, "number": 1}
    fields = received.schema["properties"] if received.schema else {}
    answer = {
        name: field_schema.get("enum", [defaults_by_type.get(field_schema.get("type"), "Words.")])[0]
        for name, field_schema in fields.items()
    }
    return json.dumps(answer) if fields else "I would rather not."


def leave_batch_open(start=run_protocol, *before, **options):
    """Start a run whose progress callback raises, so that its first batch stays open."""

    def raise_when_waiting(progress):
        if progress.waiting_calls:
            assert time.time() - progress.waiting_since.timestamp() < 60
            raise LookupError

    with pytest.raises(LookupError):
        start(*before, BATCH_MODEL, on_progress=raise_when_waiting, **options)


def assert_paid_once(server, call_count, directory=RUN_DIRECTORY):
    """Assert that the run is complete, and that its answers are exactly those that `server` billed."""
    answers = [line["reply_id"] for line in read_journal_lines(directory=directory) if line["outcome"] != "error"]
    assert sorted(answers) == sorted(server.billed_ids)
    assert len(answers) == call_count
    assert rooftop.load(directory).complete
    assert_audit_passes(directory)
    assert not any(KEY.encode() in content for content in snapshot_files().values())
