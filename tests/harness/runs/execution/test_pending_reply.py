"""A paid reply survives a kill while it is being validated."""

import signal

import pytest

from rooftop.store.pending_reply import PENDING_REPLY_FILENAME
from tests.harness.runs.batch_scenarios import BATCH_MODEL, DIRECT_MODEL, assert_paid_once
from tests.harness.runs.workspace import (
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    TIMEOUT_S,
    read_journal_lines,
    run_protocol,
    start_cli_process,
    write_protocol,
)

KILL_AT_SECOND_READING = """
import itertools, os
from rooftop.runs.execution import replies
read_outcome, serials = replies.read_outcome, itertools.count()
replies.read_outcome = lambda *given: os.kill(os.getpid(), 9) if next(serials) else read_outcome(*given)
"""


@pytest.mark.parametrize("model", [DIRECT_MODEL, BATCH_MODEL])
def test_resuming_reads_the_stored_reply_without_paying_again(batches, model):
    write_protocol(trials=2, rungs=1, scenes=["none"])
    with start_cli_process(*RUN_ARGUMENTS, "-m", model, "--concurrency", 1, before=KILL_AT_SECOND_READING) as child:
        assert child.wait(TIMEOUT_S) == -signal.SIGKILL
    assert (len(batches.billed_ids), len(read_journal_lines())) == (2, 1)
    batches.batches.clear()
    assert run_protocol(model).complete
    assert_paid_once(batches, 2)
    assert read_journal_lines()[0].keys() == read_journal_lines()[1].keys()
    assert not (RUN_DIRECTORY / PENDING_REPLY_FILENAME).exists()


def test_a_damaged_file_is_ignored(batches):
    write_protocol(trials=2, rungs=1, scenes=["none"])
    run_protocol(DIRECT_MODEL, max_calls=1)
    (RUN_DIRECTORY / PENDING_REPLY_FILENAME).write_bytes(b'00000000{"key":')
    run_protocol(DIRECT_MODEL)
    assert_paid_once(batches, 2)
