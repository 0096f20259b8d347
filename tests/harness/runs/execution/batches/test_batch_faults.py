"""The tier `batch` through kills and a provider's faults. Each call is billed once, and journalled once."""

import multiprocessing
import os
import re
import signal
import threading
import time

import pytest

import rooftop
from rooftop.runs.execution.batches import channel
from rooftop.store.writer import JournalWriter
from rooftop_agents.transport import batches as transport
from tests.agents.batch_server import CANCELED, EXPIRED
from tests.agents.servers import DISCONNECT, KEY, WAIT_ANSWER, Response, respond_in_sequence
from tests.harness import studies
from tests.harness.runs.batch_scenarios import (
    BATCH_MODEL,
    DIRECT_MODEL,
    LONG_TIMEOUT_BATCH_MODEL,
    assert_paid_once,
    inject_fault,
    leave_batch_open,
)
from tests.harness.runs.fault_injection import PROCESS_CONTEXT
from tests.harness.runs.workspace import (
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    snapshot_files,
    start_cli_process,
    wait_until,
    write_protocol,
)
from tests.harness.studies import get_warning_codes, invoke_cli, write_forged_journal


@pytest.fixture(autouse=True)
def write_small_protocol(isolate_environment, monkeypatch):
    write_protocol(trials=4, rungs=2, scenes=["none"])
    monkeypatch.setattr(channel, "INITIAL_POLL_DELAY_S", 0.002)


def _run_in_child(directory, env):
    os.chdir(directory)
    os.environ.update(env)
    run_protocol(LONG_TIMEOUT_BATCH_MODEL)


def run_until_killed(server, step, before):
    """Start the run, and kill it at its first request of this step, once `before(carry_on)` has given a response."""
    child = PROCESS_CONTEXT.Process(target=_run_in_child, args=(os.getcwd(), server.env))  # noqa: PTH109

    def kill_child():
        child.kill()
        multiprocessing.connection.wait([child.sentinel])

    original_intercept, server.intercept = (
        server.intercept,
        inject_fault(step, lambda handle_request: before(handle_request, kill_child)),
    )
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    server.intercept = original_intercept


def kill_before_handling(handle_request, kill_child):
    kill_child()
    return DISCONNECT


def kill_after_handling(handle_request, kill_child):
    handle_request()
    return kill_before_handling(handle_request, kill_child)


def kill_during_response(handle_request, kill_child):
    def iter_body():
        yield b"".join(handle_request().body.splitlines(keepends=True)[:2])
        wait_until(lambda: len(read_journal_lines()) == 2)
        kill_child()

    return Response(iter_body())


def leave_unconfirmed_batch(server):
    """Leave a batch that was made, whose id the journal lacks."""
    original_intercept, server.intercept = (
        server.intercept,
        inject_fault("create", lambda handle_request: handle_request() and DISCONNECT),
    )
    leave_batch_open()
    server.intercept = original_intercept
    assert (len(read_journal_lines("batch_intent")), read_journal_lines("batch_id")) == (1, [])


def parse_resend_token(results):
    return re.search(r"resend=(\w+)", results.stopped[0])[1]


@pytest.mark.parametrize(
    ("step", "kill_strategy"),
    [("create", kill_after_handling), ("state", kill_before_handling), ("results", kill_during_response)],
)
def test_a_killed_run_resumes_without_paying_twice(batches, step, kill_strategy):
    run_until_killed(batches, step, kill_strategy)
    assert rooftop.audit(RUN_DIRECTORY).intact
    run_protocol(BATCH_MODEL)
    assert batches.batch_sizes == [4, 4]
    assert_paid_once(batches, 8)


def test_a_run_resumes_from_any_line_of_its_journal_without_paying_twice(batches):
    run_protocol(BATCH_MODEL)
    journal_lines, created_batches = studies.read_journal_lines(RUN_DIRECTORY), list(batches.batches)
    last_intent = max(index for index, line in enumerate(journal_lines) if line["type"] == "batch_intent")
    for end in range(last_intent + 1, len(journal_lines)):
        write_forged_journal(RUN_DIRECTORY, journal_lines[:end])
        run_protocol(BATCH_MODEL)
        assert batches.batches == created_batches
        assert_paid_once(batches, 8)


def test_the_intent_is_on_the_disk_before_a_batch_is_asked_for(batches, monkeypatch):
    monkeypatch.setattr(
        JournalWriter, "sync_to_disk", lambda writer: setattr(writer, "failure", "No space left on device")
    )
    with pytest.raises(rooftop.StorageError, match="No space"):
        run_protocol(BATCH_MODEL)
    assert "create" not in batches.steps


@pytest.mark.parametrize("was_created", [True, False])
@pytest.mark.parametrize("fault", ["hang up", "timeout", "page", 500, 504, 529])
def test_a_create_with_no_clear_answer_is_settled_before_it_is_repeated(batches, fault, was_created):
    def inject_failure(handle_request):
        if was_created:
            handle_request()
        time.sleep(0.6 if fault == "timeout" else 0)
        return batches.error(fault) if isinstance(fault, int) else Response("<html>") if fault == "page" else DISCONNECT

    batches.intercept = inject_fault("create", inject_failure)
    results = run_protocol(f"{BATCH_MODEL},timeout_s=0.5" if fault == "timeout" else BATCH_MODEL)
    if not was_created:
        assert batches.steps.count("create") == 1
        run_protocol(f"{BATCH_MODEL},resend={parse_resend_token(results)}")
    assert batches.steps.count("create") == 3 - was_created
    assert_paid_once(batches, 8)


def test_a_throttled_create_is_repeated_without_a_search(batches):
    batches.intercept = inject_fault("create", lambda handle_request: batches.error(429), times=(1, 2))
    run_protocol(LONG_TIMEOUT_BATCH_MODEL)
    assert len(read_journal_lines("batch_unmade")) == 2
    assert_paid_once(batches, 8)


@pytest.mark.parametrize(
    ("status", "output"), [(401, "Check the API key"), (404, "remove tier=batch"), (429, "6 tries")]
)
def test_a_refused_create_stops_the_model_with_nothing_left_open(batches, status, output):
    batches.intercept = inject_fault(
        "create", lambda handle_request: batches.error(status, f"Not with {KEY}"), times=None
    )
    results = run_protocol(BATCH_MODEL)
    assert output in results.stopped[0]
    assert "open_batches" not in get_warning_codes(results)
    assert not any(KEY.encode() in content for content in (results.stopped[0].encode(), *snapshot_files().values()))


def test_a_late_listing_is_waited_for(batches, caplog):
    leave_unconfirmed_batch(batches)
    batches.intercept = inject_fault(
        "list", lambda handle_request: Response({"data": [], "has_more": False}), times=range(1, 10)
    )
    run_protocol(LONG_TIMEOUT_BATCH_MODEL)
    assert caplog.text.count("looking for 4 calls") == 1
    assert_paid_once(batches, 8)


def test_a_late_listing_is_waited_for_among_unrelated_batches_of_equal_size(batches, monkeypatch):
    monkeypatch.setattr(transport, "PAGE_SIZE", 2)
    batches.add_unrelated_batch(4)
    leave_unconfirmed_batch(batches)
    batches.batches[-1].listed = batches.batches[-1].ended = False
    for invocation in (True, True, True):
        batches.add_unrelated_batch(4, invocation)
    unfinished_batch, listings = batches.add_unrelated_batch(4, ended=False), iter(range(99))

    def delay_listing(handle_request):
        listing = next(listings)
        batches.batches[1].listed, batches.batches[1].ended = listing > 6, listing > 15
        return handle_request()

    batches.intercept = inject_fault("list", delay_listing, times=None)
    run_protocol(LONG_TIMEOUT_BATCH_MODEL)
    assert not unfinished_batch.ended
    assert_paid_once(batches, 8)
    assert not any(b"stranger" in content for content in snapshot_files().values())


def test_an_unrelated_batch_is_not_taken_for_one_that_was_never_made(batches):
    batches.intercept = inject_fault("create", lambda handle_request: DISCONNECT)
    leave_batch_open()
    batches.add_unrelated_batch(4)
    run_protocol(f"{BATCH_MODEL},resend={parse_resend_token(run_protocol(BATCH_MODEL))}")
    assert_paid_once(batches, 8)


@pytest.mark.parametrize("cause", ["no listing", "another key", "another account", "results lapsed"])
def test_what_cannot_be_settled_stops_and_says_the_cost_at_risk(batches, monkeypatch, cause):
    batches.add_unrelated_batch(1)
    leave_unconfirmed_batch(batches)
    if cause == "another key":
        batches.key, batches.batches[1].listed = "sk-another/1234567890", False
        monkeypatch.setenv("ANTHROPIC_API_KEY", batches.key)
    elif cause == "another account":
        batches.batches.clear()
    else:
        step, status = ("list", 403) if cause == "no listing" else ("results", 404)
        batches.intercept = inject_fault(step, lambda handle_request: batches.error(status), times=None)
    results = run_protocol(BATCH_MODEL)
    assert re.search(
        r"4 calls .* sent 20.* batch_id=ID .* paying twice for up to \$0\.\d+.* resend=", results.stopped[0]
    )
    assert "--reuse" not in results.stopped[0]
    assert len(batches.billed_ids) == 4
    assert "open_batches" in get_warning_codes(results)


def test_the_user_can_name_the_batch_but_not_an_unrelated_one(batches):
    leave_unconfirmed_batch(batches)
    sent_batch, unrelated_batch = batches.batches[0], batches.add_unrelated_batch(4)
    batches.intercept = inject_fault("list", lambda handle_request: batches.error(403), times=None)
    assert "holds none of these calls" in run_protocol(f"{BATCH_MODEL},batch_id={unrelated_batch.id}").stopped[0]
    run_protocol(f"{BATCH_MODEL},batch_id={sent_batch.id}")
    assert_paid_once(batches, 8)


def test_the_user_can_resend_one_batch_whose_cost_then_counts_as_unknown(batches):
    leave_unconfirmed_batch(batches)
    batches.intercept = inject_fault("list", lambda handle_request: batches.error(403), times=None)
    stopped = run_protocol(BATCH_MODEL)
    assert not run_protocol(f"{BATCH_MODEL},resend={'0' * 16}").complete
    results = run_protocol(f"{BATCH_MODEL},resend={parse_resend_token(stopped)}")
    assert (results.complete, len(batches.billed_ids), results.models[0].errors) == (True, 12, 4)
    assert "uncounted_cost" in get_warning_codes(results)
    assert "resend" not in read_journal_lines("start")[-1]["settings"]["anthropic/m"]
    assert_audit_passes()


def test_a_batch_that_cannot_be_collected_holds_up_no_other_model(batches):
    batches.intercept = inject_fault("state", lambda handle_request: batches.error(404), times=None)
    results = run_protocol(BATCH_MODEL, f"{DIRECT_MODEL},label=direct", max_cost_usd=0.003)
    assert any("cannot collect" in reason and "29 days" in reason for reason in results.stopped)


def test_errors_and_expiry_of_single_calls_are_asked_again_and_cost_nothing(batches):
    batches.respond = respond_in_sequence(
        WAIT_ANSWER, EXPIRED, batches.error(529), batches.error(500, f"Oh, {KEY}"), WAIT_ANSWER
    )
    results = run_protocol(BATCH_MODEL)
    assert (batches.batch_sizes, results.models[0].errors) == ([4, 4, 3], 3)
    assert "uncounted_cost" not in get_warning_codes(results)
    assert_paid_once(batches, 8)


def test_a_call_goes_in_three_batches_at_most_and_a_rejected_one_in_one(batches):
    batches.respond = respond_in_sequence(batches.error(400, "prompt is too long"), EXPIRED)
    assert "expired" in run_protocol(BATCH_MODEL).stopped[0]
    assert batches.batch_sizes == [4, 3, 3]


def test_one_rejected_call_does_not_hold_up_a_model_whose_others_succeed(batches):
    batches.respond = respond_in_sequence(batches.error(400, "Unsupported parameter"), WAIT_ANSWER)
    assert "had errors" in run_protocol(BATCH_MODEL).stopped[0]
    assert batches.batch_sizes == [4, 3]


def test_a_cancelled_batch_is_collected_and_not_sent_again_unasked(batches):
    batches.respond = respond_in_sequence(WAIT_ANSWER, CANCELED, CANCELED, WAIT_ANSWER)
    assert "cancelled" in run_protocol(BATCH_MODEL).stopped[0]
    assert (batches.batch_sizes, len(read_journal_lines())) == ([4], 4)
    run_protocol(BATCH_MODEL)
    assert_paid_once(batches, 8)


DAMAGE = {
    "doubled": lambda body: Response(body + body),
    "cut in a line": lambda body: Response(body[:-50]),
    "cut after a line": lambda body: Response(body.splitlines(keepends=True)[0]),
    "broken off": lambda body: Response(body[:600], headers={"Content-Length": len(body), "Connection": "close"}),
    "with foreign lines": lambda body: Response(b'\r\n<p>\n{"custom_id":"x","result":{"type":"expired"}}\n' + body),
    "empty": lambda body: Response(b""),
    "unavailable": lambda body: Response("<html>", 503),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_results_are_read_again_and_journalled_once(batches, damage):
    batches.intercept = inject_fault(
        "results", lambda handle_request: DAMAGE[damage](handle_request().body), times=(1, 2)
    )
    assert run_protocol(BATCH_MODEL).models[0].errors == 0
    assert_paid_once(batches, 8)


@pytest.mark.parametrize("damage", ["cut in a line", "cut after a line", "broken off", "empty"])
def test_results_that_stay_cut_are_not_sent_again(batches, damage):
    original_intercept = batches.intercept
    batches.intercept = inject_fault(
        "results", lambda handle_request: DAMAGE[damage](handle_request().body), times=None
    )
    assert "paying twice" in run_protocol(BATCH_MODEL).stopped[0]
    batches.intercept = original_intercept
    run_protocol(BATCH_MODEL)
    assert_paid_once(batches, 8)


def test_one_missing_result_is_sent_again_only_on_request(batches):
    batches.intercept = inject_fault(
        "results", lambda handle_request: Response(handle_request().body.partition(b"\n")[2]), times=range(1, 7)
    )
    for _ in range(2):
        stopped = run_protocol(BATCH_MODEL)
        assert re.search(r"lack 1 answer .* paying twice for up to \$0\.\d+", stopped.stopped[0])
        assert (len(batches.billed_ids), len(read_journal_lines())) == (4, 3)
    assert invoke_cli(*RUN_ARGUMENTS, "-m", f"{BATCH_MODEL},resend={parse_resend_token(stopped)}").exit_code == 0
    assert len(batches.billed_ids) == 9
    assert "uncounted_cost" in get_warning_codes(rooftop.load(RUN_DIRECTORY))
    assert_audit_passes()


def test_a_batch_that_is_listed_after_batch_wait_s_is_not_sent_again(batches):
    run_until_killed(batches, "create", kill_after_handling)
    batches.batches[0].listed = False
    invocation = invoke_cli(*RUN_ARGUMENTS, "-m", f"{BATCH_MODEL},timeout_s=0.5")
    assert (invocation.exit_code, batches.batch_sizes) == (1, [4])
    assert re.search(
        r"4 calls .* not listed.* paying twice for up to \$.* resend=", " ".join(invocation.stderr.split())
    )
    batches.release_batches()
    run_protocol(BATCH_MODEL)
    assert_paid_once(batches, 8)


def test_ctrl_c_leaves_the_batch_running_and_the_directory_collects_it(batches):
    batches.holds_batches = True
    with start_cli_process(*RUN_ARGUMENTS, "-m", LONG_TIMEOUT_BATCH_MODEL) as child:
        assert re.search(r"4 calls waiting in batches since 20\d\d-", child.stderr.readline())
        child.send_signal(signal.SIGINT)
        output = " ".join(child.communicate(timeout=10)[1].split())
    assert child.returncode == 130
    assert re.search("Left running.* 4 calls in the batch msgbatch_0001.* The same command collects", output)
    batches.release_batches()
    run_again = rooftop.run(RUN_DIRECTORY, report=False)
    assert run_again.models[0].tiers == {"batch": 8}
    assert_paid_once(batches, 8)


def test_an_open_batch_is_collected_without_the_tier_and_the_rest_goes_directly(batches):
    leave_batch_open()
    assert run_protocol(DIRECT_MODEL).models[0].tiers == {"batch": 4, "standard": 4}
    assert_paid_once(batches, 8)


@pytest.mark.parametrize("limit", [{"max_calls": 4}, {"max_calls": 0}, {"max_cost_usd": 0}])
def test_an_open_batch_is_collected_whatever_the_limits(batches, limit):
    leave_batch_open()
    assert not run_protocol(BATCH_MODEL, **limit).complete
    assert len(read_journal_lines()) == len(batches.billed_ids) == 4


def test_an_open_batch_counts_against_the_limit_of_direct_calls(batches):
    leave_batch_open(max_calls=2)
    batches.batches[0].ended = False
    threading.Timer(0.2, batches.release_batches).start()
    run_protocol(f"{DIRECT_MODEL},batch_wait_s=0.1", max_calls=3)
    assert len(read_journal_lines()) == len(batches.billed_ids) == 3


def test_reuse_does_not_displace_the_answers_of_an_open_batch(batches):
    leave_batch_open()
    billed_ids = list(batches.billed_ids)
    run_protocol(DIRECT_MODEL, out="elsewhere/other")
    assert run_protocol(BATCH_MODEL, reuse="elsewhere/other").complete
    assert {line["reply_id"] for line in read_journal_lines() if not line["carried_from"]} >= set(billed_ids)
    assert_audit_passes()


def test_a_changed_study_and_a_dry_run_are_warned_of_open_batches(batches):
    leave_batch_open()
    for options in ({"out": RUN_DIRECTORY}, {"out": "grown", "trials": 6}):
        notes = " ".join(rooftop.preview("protocol.yaml", [BATCH_MODEL], **options).notes)
        assert "4 calls in the batch msgbatch_0001" in notes
