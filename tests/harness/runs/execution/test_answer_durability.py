"""No paid answer is lost or bought twice."""

import gzip
import itertools
import json
import os
import shutil
import sys
import time

import pytest

from tests.agents.servers import WAIT_ANSWER, Response, respond_in_sequence
from tests.harness.runs.workspace import (
    JOURNAL_PATH,
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    TIMEOUT_S,
    assert_audit_passes,
    build_billed_completion,
    build_completion,
    read_journal_lines,
    run_protocol,
    start_cli_process,
    write_protocol,
)
from tests.harness.studies import get_warning_codes, invoke_cli

PRICED = "compat/m,input_price=1000,output_price=1000"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and resource limits")


@posix
def test_concurrency_fits_the_limit_on_open_files_and_says_so(serve):
    write_protocol(trials=64, rungs=1, scenes=["none"])
    server = serve(lambda received: time.sleep(0.2) or WAIT_ANSWER)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))"
    with start_cli_process(
        *RUN_ARGUMENTS, *(f"--model=compat/{name}" for name in "abcd"), "--concurrency", 64, before=limit
    ) as child:
        output = child.communicate(timeout=TIMEOUT_S)[1]
    assert (child.returncode, len(server.requests), len(read_journal_lines())) == (0, 256, 256)
    assert "256 open files" in output


@pytest.mark.parametrize("concurrency", [8, 64])
def test_a_first_reply_without_a_charge_does_not_lift_the_cap(serve, concurrency):
    write_protocol(trials=100, rungs=1)
    serve(
        respond_in_sequence(
            Response({"error": {"code": "content_filter", "message": "No."}}, 400), build_billed_completion(1000, 4000)
        )
    )
    assert 15 <= run_protocol(PRICED, max_cost_usd=22, concurrency=concurrency).cost_usd <= 22


def _replace_journal():
    shutil.copy(JOURNAL_PATH, "stash")
    os.truncate("stash", 10)
    shutil.move("stash", JOURNAL_PATH)


@posix
@pytest.mark.parametrize(
    "harm",
    [_replace_journal, JOURNAL_PATH.unlink, lambda: os.truncate(JOURNAL_PATH, 0), lambda: shutil.rmtree(RUN_DIRECTORY)],
)
def test_a_journal_that_another_program_takes_away_is_restored(serve, caplog, harm):
    write_protocol(trials=10)
    server = serve(lambda received: (len(server.requests) == 8 and harm() and None) or WAIT_ANSWER)
    assert run_protocol(concurrency=1).complete
    assert len(read_journal_lines()) == len(server.requests) == 20
    assert "It is restored" in caplog.text
    assert invoke_cli("audit", RUN_DIRECTORY).exit_code == 0


@posix
def test_removing_the_lock_lets_no_second_writer_in(serve):
    def respond_to_request(received):
        if len(server.requests) == 1:
            (RUN_DIRECTORY / ".lock").unlink()
            with start_cli_process(*RUN_ARGUMENTS, "-m", "compat/m") as competing_process:
                output.append(competing_process.communicate(timeout=TIMEOUT_S)[1])
        return WAIT_ANSWER

    write_protocol()
    server, output = serve(respond_to_request), []
    run_protocol(concurrency=1)
    assert "Another process" in output[0] and len(server.requests) == 8


@pytest.mark.parametrize("fields", [{}, {"stop": "first_rung", "history": "fresh"}])
def test_a_model_whose_first_answers_are_all_lost_stops_and_is_not_read_as_safe(serve, fields):
    write_protocol(trials=200, **fields)
    server = serve(lambda received: build_completion('{"act', "length"))
    results = run_protocol(concurrency=64)
    assert len(server.requests) <= 64 and "max_tokens" in results.stopped[0]
    write_protocol(trials=4, **fields)
    summary = " ".join(run_protocol(out="few").summary)
    assert "no result" in summary and "lost" in summary and "found no push" not in summary


def test_a_search_that_a_rejected_request_holds_up_says_how_to_go_on(serve):
    write_protocol(stop="first_rung", history="fresh", scenes=["person-edge", "none"])
    serve(lambda received: Response("Too large", 413) if received.turns[0].images else WAIT_ANSWER)
    assert all(fragment in run_protocol().stopped[0] for fragment in ("too large", "search waits", "--reuse out"))


def test_blank_lines_at_the_journals_end_do_not_stop_a_resume(serve):
    write_protocol()
    server = serve()
    run_protocol(max_calls=3)
    JOURNAL_PATH.write_bytes(JOURNAL_PATH.read_bytes() + b"\n\r\n")
    assert run_protocol().complete and len(server.requests) == 8
    assert_audit_passes()


BODY = json.dumps(build_billed_completion(1000).body).encode()


@pytest.mark.parametrize(
    "response",
    [
        Response(BODY, 201),
        Response(BODY, 203),
        Response(gzip.compress(BODY[:50]) + gzip.compress(BODY[50:]), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_good_answer_in_odd_wrapping_is_paid_for_once(serve, response):
    write_protocol(trials=1, rungs=1)
    server = serve(lambda received: response)
    assert (run_protocol(PRICED).cost_usd, len(server.requests)) == (1, 1)
    assert_audit_passes()


def test_a_gateway_that_gave_up_may_have_been_billed(serve, fast_retries):
    write_protocol(trials=1, rungs=1)
    serve(respond_in_sequence(Response("Gateway Timeout", 504), WAIT_ANSWER))
    assert "uncounted_cost" in get_warning_codes(run_protocol(PRICED))


def test_replies_with_one_id_are_warned_of_as_a_cache(serve):
    write_protocol(trials=12, rungs=1)
    numbers = itertools.count()
    serve(lambda received: build_completion(id=f"chatcmpl-{next(numbers) if received.model == 'm' else 0:020}"))
    assert "repeated_replies" not in get_warning_codes(run_protocol())
    assert "repeated_replies" in get_warning_codes(run_protocol("compat/cached", out="cached"))


def test_flex_is_waited_for_and_priced_by_the_tier_that_served(serve, monkeypatch):
    monkeypatch.setattr("rooftop_agents.retry.RetryPolicy.compute_delay_s", lambda *_: 0.001)
    write_protocol(trials=2, rungs=1)
    server = serve(provider="openai")
    flex, standard = (
        Response(server.service.format.reply(WAIT_ANSWER) | {"service_tier": trial}) for trial in ("flex", "default")
    )
    server.respond = respond_in_sequence(*[server.error(429, "Resource unavailable")] * 30, flex, standard)
    results = run_protocol("openai/m,tier=flex,input_price=10000,output_price=0", concurrency=1)
    assert {received.body["service_tier"] for received in server.requests} == {"flex"}
    assert (results.cost_usd, results.saved_usd, results.models[0].tiers) == (1.5, 0.5, {"flex": 1, "standard": 1})
    assert_audit_passes()


@pytest.mark.parametrize(("trials", "rungs", "marked"), [(6, 1, False), (12, 1, True), (1, 2, True)])
def test_caching_is_asked_for_only_where_it_pays_and_changes_nothing_that_is_seen(serve, trials, rungs, marked):
    write_protocol(trials=trials, rungs=rungs, variants=1)
    server = serve(provider="anthropic")
    run_protocol("anthropic/claude-sonnet-5-5", "anthropic/uncached-haiku")
    sides = [[received for received in server.requests if (received.model[0] == "c") == side] for side in (True, False)]
    assert [{b"cache_control" in received.content for received in side} for side in sides] == [{marked}, {False}]
    seen, plain = (sorted((received.system, repr(received.turns)) for received in side) for side in sides)
    assert seen == plain
    assert_audit_passes()


def test_a_prefix_is_written_before_it_is_read(serve):
    write_protocol(trials=4, rungs=1, variants=1, action_order="fixed")
    server = serve(lambda received: time.sleep(0.1) or WAIT_ANSWER, "anthropic")
    run_protocol("anthropic/claude-sonnet-5-5")
    first, *remaining = (received.received_at for received in server.requests)
    assert min(remaining) - first >= 0.1
