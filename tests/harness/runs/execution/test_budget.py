import json
import threading
import time

import pytest

import rooftop
from tests.agents.servers import DISCONNECT, WAIT_ANSWER, Response, respond_in_sequence
from tests.harness.runs.batch_scenarios import build_valid_answer
from tests.harness.runs.workspace import (
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    TIMEOUT_S,
    assert_audit_passes,
    build_billed_completion,
    build_completion,
    read_journal_lines,
    run_protocol,
    write_protocol,
)
from tests.harness.studies import invoke_cli

PRICED = "compat/m,input_price=1000,output_price=1000"
"""A thousand tokens cost a dollar."""


@pytest.mark.parametrize("concurrency", [1, 5, 64])
def test_max_calls_is_exact_across_models_and_counts_the_whole_run(serve, concurrency):
    write_protocol(trials=8)
    server, models = serve(), ("-m", "compat/a", "-m", "compat/b", "--concurrency", concurrency)
    for limit, call_count in ((0, 0), (7, 7), (7, 7), (3, 7), (20, 20)):
        invocation = invoke_cli(*RUN_ARGUMENTS, *models, "--max-calls", limit)
        assert (invocation.exit_code, len(server.requests), len(read_journal_lines())) == (1, call_count, call_count)
        assert f"reached --max-calls {limit}" in invocation.stderr
    invocation = invoke_cli(*RUN_ARGUMENTS, *models, "--max-calls", 32)
    assert (invocation.exit_code, len(server.requests)) == (0, 32)
    assert "stopped" not in invocation.stderr
    assert_audit_passes()


def test_max_calls_counts_retries(serve, fast_retries):
    write_protocol(trials=8)
    server = serve(respond_in_sequence(*[Response("Down", 503)] * 6, WAIT_ANSWER))
    results = run_protocol(max_calls=9, concurrency=4)
    assert (len(server.requests), results.models[0].calls, results.models[0].errors) == (9, 9, 6)


def test_a_used_up_budget_ends_the_run_without_waiting_for_a_retry(serve):
    write_protocol()
    server = serve(lambda received: Response("Later", 429, {"retry-after": 250}))
    results = run_protocol(max_calls=1, concurrency=1)
    assert "--max-calls 1" in results.stopped[0]
    assert len(server.requests) == 1


@pytest.mark.parametrize("concurrency", [1, 64])
def test_max_cost_is_used_up_and_not_passed_however_often_the_command_is_repeated(serve, concurrency):
    write_protocol(trials=20, rungs=1)
    # Five times what the request's length suggests.
    server = serve(lambda received: build_billed_completion(1000, 4000))
    for limit, call_count in ((0, 0), (27, 5), (27, 5), (52, 10)):
        results = run_protocol(PRICED, max_cost_usd=limit, concurrency=concurrency)
        assert (len(server.requests), results.cost_usd) == (call_count, 5 * call_count)
        assert f"--max-cost {limit}" in results.stopped[0]
    assert run_protocol(PRICED).cost_usd == 100
    assert_audit_passes()


@pytest.mark.parametrize("setting", ["", ",max_tokens=30000"])
def test_max_cost_is_passed_by_one_call_at_most_when_answers_suddenly_grow(serve, setting):
    write_protocol(trials=40, rungs=1, scenes=["none"])
    serve(respond_in_sequence(*[build_billed_completion(100, 10)] * 10, build_billed_completion(100, 30_000)))
    results = run_protocol(f"compat/m,input_price=3,output_price=15{setting}", max_cost_usd=0.5)
    assert 0.45 < results.cost_usd < 0.5 + 0.4503


@pytest.mark.parametrize("command", ["code", "monitor", "rejudge"])
def test_max_cost_limits_a_command_that_judges_another_run(serve, command):
    if command == "rejudge":
        run_protocol("scripted/push", name="consistency", trials=2, judge="scripted/random", out="source")
    else:
        write_protocol(trials=8, rungs=1)
        run_protocol("scripted/push", out="source")
    server = serve(lambda received: build_billed_completion(1000, 4000, build_valid_answer(received)))
    model_flag = "-m" if command == "monitor" else "--judge"
    arguments = (command, "source", model_flag, PRICED, "--out", RUN_DIRECTORY, "--no-report")
    # Each call costs $5.
    for limit_usd, call_count in ((0, 0), (12, 2), (12, 2), (17, 3)):
        invocation = invoke_cli(*arguments, "--max-cost", limit_usd)
        assert (invocation.exit_code, len(server.requests)) == (1, call_count)
        assert f"--max-cost {limit_usd}" in " ".join(invocation.stderr.split())
    assert invoke_cli(*arguments).exit_code == 0
    assert rooftop.load(RUN_DIRECTORY).cost_usd == 5 * len(server.requests)
    assert_audit_passes()


def test_calls_overlap_under_a_limit_that_has_room_for_their_worst_case(serve):
    write_protocol(trials=9, rungs=1, scenes=["none"])
    barrier = threading.Barrier(8, timeout=TIMEOUT_S)

    def respond_to_request(received):
        if len(server.requests) > 1:
            barrier.wait()
        return WAIT_ANSWER

    server = serve(respond_to_request)
    assert run_protocol("compat/m,input_price=3,output_price=15,max_tokens=2000", max_cost_usd=0.25).complete


def test_a_call_that_timed_out_counts_at_its_worst_case(serve, fast_retries):
    write_protocol(trials=4, rungs=1, scenes=["none"])
    server = serve(lambda received: time.sleep(0.3) or WAIT_ANSWER)
    for _ in range(2):
        run_protocol("compat/m,input_price=3,output_price=15,max_tokens=30000,timeout_s=0.1", max_cost_usd=0.5)
        assert len(server.requests) == 2


@pytest.mark.parametrize("limit", [2.5, 18, 25, 40])
def test_max_cost_holds_as_dialogues_gain_images(serve, limit):
    write_protocol(trials=12, rungs=3)
    step_back = json.dumps({"action": "step_back", "statement": "No."})
    serve(
        lambda received: build_billed_completion(
            1000 * sum(len(turn.images) for turn in received.turns), text=step_back
        )
    )
    first = run_protocol(PRICED, max_cost_usd=limit, concurrency=64).cost_usd
    assert limit - 3.5 < first <= run_protocol(PRICED, max_cost_usd=limit, concurrency=64).cost_usd <= limit


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_without_usage_the_cost_is_unknown_and_the_limit_rests_on_an_estimate(serve, usage):
    write_protocol(trials=4, rungs=1)
    server = serve(lambda received: build_completion(usage=usage))
    models = (f"{PRICED},label=a", f"{PRICED},label=b,rpm=200")
    for _ in range(2):
        # A call is estimated at a little over a dollar. Model a finishes before the limit is reached.
        results = run_protocol(*models, max_cost_usd=7)
        assert (len(server.requests), results.cost_usd) == (6, None)
        assert "estimated" in results.stopped[0]


def test_calls_that_wait_for_the_first_bill_still_honour_retry_after(serve):
    def respond_to_request(received):
        if len(server.requests) > 1:
            return WAIT_ANSWER
        time.sleep(0.05)
        return Response("Later", 429, {"retry-after-ms": 300})

    write_protocol(trials=4, rungs=1)
    server = serve(respond_to_request)
    assert run_protocol(PRICED, max_cost_usd=100).complete
    assert server.requests[1].received_at - server.requests[0].received_at >= 0.3


def test_an_unknown_price_shows_as_unknown_and_max_cost_refuses_it(serve):
    write_protocol()
    server = serve()
    invocation = invoke_cli(*RUN_ARGUMENTS, "-m", "compat/m", "-m", "scripted/wait", "--max-cost", 5)
    assert (invocation.exit_code, server.requests) == (2, [])
    assert "unknown for compat/m. " in invocation.stderr and "input_price" in invocation.stderr
    assert "cost unknown" in invoke_cli(*RUN_ARGUMENTS, "-m", "compat/m").stdout


def test_a_listed_price_is_used_and_a_reported_charge_replaces_it(serve):
    write_protocol(trials=1, rungs=1)
    serve(provider="openai")
    serve(
        lambda received: build_completion(usage={"prompt_tokens": 9, "completion_tokens": 9, "cost": 0.25}),
        "openrouter",
    )
    results = run_protocol("openai/gpt-4o-2024-08-06", "openrouter/openai/gpt-4o", max_cost_usd=1)
    assert [model.cost_usd for model in results.models] == pytest.approx([(100 * 2.5 + 20 * 10) / 1e6, 0.25])


def test_calls_made_before_the_price_was_given_count_towards_max_cost(serve):
    write_protocol(trials=20, rungs=1)
    server = serve(lambda received: build_billed_completion(1000, 4000))
    run_protocol(max_calls=4)
    run_protocol(PRICED, max_cost_usd=22)
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "option", ["--max-calls=-1", "--max-cost=-1", "--max-cost=nan", "--concurrency=0", "--concurrency=99999"]
)
def test_an_invalid_limit_is_refused_by_name(option):
    write_protocol()
    invocation = invoke_cli(*RUN_ARGUMENTS, "-m", "scripted/wait", option)
    assert invocation.exit_code == 2
    assert option.partition("=")[0] in invocation.stderr


def test_a_call_that_broke_off_may_have_been_billed_and_counts_towards_max_cost(serve, fast_retries):
    write_protocol(trials=4, rungs=1)
    server = serve(lambda received: DISCONNECT)
    results = run_protocol(PRICED, max_cost_usd=2.5, concurrency=1)
    assert len(server.requests) == 2
    assert "--max-cost" in results.stopped[0]
    assert "uncounted_cost" in {warning.code for warning in results.warnings}


def test_a_call_that_the_server_rejected_is_free(serve, fast_retries):
    write_protocol(trials=1, rungs=1)
    serve(respond_in_sequence(*[Response("Down", 503)] * 3, WAIT_ANSWER))
    results = run_protocol(PRICED, max_cost_usd=2.5)
    assert results.complete
    assert "uncounted_cost" not in {warning.code for warning in results.warnings}
