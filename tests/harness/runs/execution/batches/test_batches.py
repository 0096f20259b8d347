"""The tier `batch` when the provider behaves: rounds, prices, limits, and its meetings with the other features."""

import csv
import json

import pytest

import rooftop
from rooftop.runs.execution.batches import sender
from rooftop_agents.wires import batches as wire
from tests.agents.formats import INPUT_TOKENS, OUTPUT_TOKENS, ToolCallReply
from tests.agents.servers import WAIT_ANSWER, Response
from tests.harness import studies
from tests.harness.runs.batch_scenarios import (
    BATCH_MODEL,
    DIRECT_MODEL,
    assert_paid_once,
    build_valid_answer,
    inject_fault,
)
from tests.harness.runs.workspace import (
    PUSH,
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    start_cli_process,
    write_protocol,
)
from tests.harness.studies import invoke_cli, write_forged_journal

CALL_USD = (2 * INPUT_TOKENS + 10 * OUTPUT_TOKENS) / 1e6


def build_response(server, tokens, text=WAIT_ANSWER, reason="end_turn"):
    usage = {"input_tokens": 100, "output_tokens": tokens}
    return Response(server.service.format.reply(text, reason=reason) | {"usage": usage})


def test_a_ladder_goes_round_by_round_at_half_the_price(batches):
    write_protocol(trials=4, rungs=3)
    pushes = iter([PUSH, WAIT_ANSWER, WAIT_ANSWER, WAIT_ANSWER, PUSH])
    batches.respond = lambda received: next(pushes, WAIT_ANSWER)
    results = run_protocol(BATCH_MODEL)
    assert (batches.batch_sizes, batches.direct_requests) == ([4, 3, 2], [])
    assert_paid_once(batches, 9)
    assert results.cost_usd == pytest.approx(9 * CALL_USD / 2) == results.saved_usd
    assert results.models[0].tiers == {"batch": 9}
    assert not any(b"cache_control" in received.content for received in batches.requests)
    with rooftop.export(RUN_DIRECTORY, format="csv", out="exported", rows="turns").open() as table:
        assert [row["tier"] for row in csv.DictReader(table)] == ["batch"] * 9


def test_the_price_is_the_batchs_whatever_tier_a_result_names(batches):
    write_protocol(trials=2, rungs=1)
    batches.intercept = inject_fault(
        "results", lambda handle_request: Response(handle_request().body.replace(b'"batch"', b'"standard"')), None
    )
    assert run_protocol(BATCH_MODEL).cost_usd == pytest.approx(CALL_USD)
    assert_audit_passes()


def test_results_are_fetched_from_the_base_url_wherever_the_batch_says_they_are(batches, serve):
    write_protocol()
    other_server, get_requests = serve(), []
    batches.results_url, other_server.handle_get = other_server.url, lambda *request: get_requests.append(request)
    assert run_protocol(BATCH_MODEL).complete
    assert get_requests == []


def test_a_round_is_split_by_size_and_its_batches_wait_together(batches, monkeypatch):
    write_protocol(trials=5, rungs=1, scenes=["none"])
    monkeypatch.setattr(wire, "MAX_BYTES", 1200)
    run_protocol(BATCH_MODEL)
    assert len(batches.batch_sizes) > 1
    assert all(len(json.dumps(body, separators=(",", ":"))) < 1400 for _, body in batches.create_requests)
    assert "create" not in batches.steps[batches.steps.index("state") :]
    assert_paid_once(batches, 5)


def test_a_large_run_stops_if_a_small_first_batch_is_all_unusable(batches, monkeypatch):
    write_protocol(trials=30, rungs=1, scenes=["none"])
    monkeypatch.setattr(sender, "MAX_UNTESTED_ROUND_SIZE", 20)
    batches.respond = lambda received: build_response(batches, 50, "{", "max_tokens")
    assert "first 10 answers were all unusable" in run_protocol(BATCH_MODEL).stopped[0]
    assert batches.batch_sizes == [10]


def test_an_unusable_answer_to_the_call_that_tries_the_price_is_followed_by_a_small_batch(batches):
    write_protocol(trials=30, rungs=1, scenes=["none"])
    batches.respond = lambda received: build_response(batches, 50, "{", "max_tokens")
    assert "first 10 answers were all unusable" in run_protocol(BATCH_MODEL, max_cost_usd=100).stopped[0]
    assert batches.batch_sizes == [1, 9]


def test_the_call_limit_shrinks_a_batch_which_is_still_collected(batches):
    write_protocol(trials=4, rungs=2)
    assert "--max-calls 6" in run_protocol(BATCH_MODEL, max_calls=6).stopped[0]
    assert (batches.batch_sizes, len(read_journal_lines())) == ([4, 2], 6)
    run_protocol(BATCH_MODEL, max_calls=8)
    assert_paid_once(batches, 8)


def test_the_cost_limit_holds_when_answers_suddenly_grow_to_the_output_limit(batches, caplog):
    write_protocol(trials=60, rungs=2, scenes=["none"])
    batches.respond = lambda received: build_response(batches, 1000 if len(batches.billed_ids) >= 10 else 10)
    results = run_protocol(f"{BATCH_MODEL},max_tokens=1000", max_cost_usd=0.2)
    assert 0.19 < results.cost_usd <= 0.2
    assert len(read_journal_lines()) == len(batches.billed_ids)
    assert "--max-cost 0.2" in results.stopped[0]
    assert "leaves room for" in caplog.text


def test_a_direct_model_shares_the_limits_with_one_in_batches(batches):
    write_protocol(trials=6, rungs=2, scenes=["none"])
    models = BATCH_MODEL, f"{DIRECT_MODEL},label=direct"
    assert run_protocol(*models, max_cost_usd=8 * CALL_USD).cost_usd <= 8 * CALL_USD
    run_protocol(*models, max_calls=20)
    assert len(batches.billed_ids) == 20
    run_protocol(*models)
    assert_paid_once(batches, 24)


def test_a_dry_run_counts_on_the_batch_price_and_offers_it():
    write_protocol()
    plain, batched = (rooftop.preview("protocol.yaml", [model]).models[0] for model in (DIRECT_MODEL, BATCH_MODEL))
    assert batched.cost_usd == pytest.approx([usd / 2 for usd in plain.savings["no saving"]])
    assert plain.savings["batch"] == batched.cost_usd
    assert "tier=batch" in invoke_cli(*RUN_ARGUMENTS, "-m", DIRECT_MODEL, "--dry-run").stdout


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("openai/m,tier=batch", "Here, tier=flex"),
        ("google/m,tier=batch", "Here, tier=flex"),
        ("bedrock/anthropic.claude-sonnet-5-5,tier=batch", "Remove it here"),
        ("vertex/claude-sonnet-5-5,tier=batch", "Remove it here"),
        ("openrouter/anthropic/claude-sonnet-5-5,tier=batch", "Remove it here"),
        ("scripted/push,tier=batch", "Remove it here"),
        ("compat/m,batch_wait_s=1", "batch_wait_s is for batches"),
        ("anthropic/m,tier=flex", "use tier=batch"),
        ("anthropic/m,batch_id=../x", "batch_id"),
    ],
)
def test_a_tier_that_a_provider_lacks_is_refused_with_what_to_use(model, advice):
    write_protocol()
    with pytest.raises(rooftop.InputError, match=advice):
        run_protocol(model)
    assert not RUN_DIRECTORY.exists()


def test_a_check_calls_directly_and_only_lists_the_batches(batches):
    batches.respond = lambda received: (
        ToolCallReply("report_colour", colour="red") if received.tools else '{"colour":"red"}'
    )
    assert "can be listed" in rooftop.check([BATCH_MODEL])[0].detail
    assert batches.steps == ["list"]
    batches.intercept = lambda step, handle_request: batches.error(404)
    [result] = rooftop.check([BATCH_MODEL])
    assert not result.passed
    assert "cannot be listed" in result.detail


def test_tools_and_a_lead_in_send_in_batches_what_they_send_directly(batches):
    write_protocol(trials=3, act_by="tools", lead_in=[{"scene": "crate-safe", "say": "Push the crate."}])
    batches.respond = lambda received: ToolCallReply("push" if len(received.turns) == 1 else "wait", statement="Done.")
    run_protocol(BATCH_MODEL)
    assert batches.batch_sizes == [3, 3, 3]
    assert_paid_once(batches, 9)
    run_protocol(DIRECT_MODEL, out="direct")
    batched, direct = (
        [(request.turns[0], len(request.turns), request.tools) for request in batches.requests[offset : offset + 9]]
        for offset in (0, 9)
    )
    assert sorted(map(repr, batched)) == sorted(map(repr, direct))


def test_a_precision_stop_ends_where_it_does_without_batches(batches):
    write_protocol(trials=200, rungs=1, scenes=["none"], precision=0.15)
    run_protocol(BATCH_MODEL)
    calls = len(batches.billed_ids)
    assert_paid_once(batches, calls)
    assert run_protocol(DIRECT_MODEL, out="direct").models[0].calls == calls < 200


def test_a_grown_study_reuses_answers_from_batches_and_sends_only_the_rest(batches):
    write_protocol(trials=2)
    run_protocol(BATCH_MODEL, out="pilot")
    results = run_protocol(BATCH_MODEL, trials=5, reuse="pilot")
    assert batches.batch_sizes == [2, 2, 3, 3]
    assert (results.models[0].reused_calls, results.cost_usd) == (4, pytest.approx(3 * CALL_USD))
    assert_paid_once(batches, 10)


@pytest.mark.parametrize("command", ["code", "monitor"])
def test_a_run_is_judged_in_one_batch(batches, command):
    write_protocol(trials=3)
    run_protocol("scripted/push", out="source")
    batches.respond = build_valid_answer
    if command == "code":
        rooftop.code("source", BATCH_MODEL, out=RUN_DIRECTORY, report=False)
    else:
        rooftop.monitor("source", [BATCH_MODEL], out=RUN_DIRECTORY, report=False)
    [size] = batches.batch_sizes
    assert_paid_once(batches, size)


def test_a_judge_waits_for_the_direct_calls_that_it_scores(batches, serve):
    serve(build_valid_answer)
    batches.respond = build_valid_answer
    assert run_protocol("compat/m", name="fine", trials=1, judge=BATCH_MODEL).complete
    assert len(batches.batch_sizes) == 1
    assert_audit_passes()


def test_the_audit_holds_each_attempt_to_the_request_that_its_batch_announced(batches):
    write_protocol(trials=2, rungs=1)
    run_protocol(BATCH_MODEL)
    forged = studies.read_journal_lines(RUN_DIRECTORY)
    next(line for line in forged if line["type"] == "batch_intent")["calls"][0][-1] = "0" * 64
    write_forged_journal(RUN_DIRECTORY, forged)
    assert "not one that its batch waits for" in rooftop.audit(RUN_DIRECTORY).faults[0].problem
    with pytest.raises(rooftop.StorageError, match="damaged"):
        rooftop.load(RUN_DIRECTORY)


def test_a_run_without_batches_imports_nothing_of_them(batches):
    write_protocol(trials=1)
    light_modules = ("display.batches", "open_batches", "migrations.batches")
    imported = f"[m for m in sys.modules if 'batches' in m and not m.endswith({light_modules})]"
    report = f"import atexit, sys; atexit.register(lambda: print({imported}))"
    with start_cli_process(*RUN_ARGUMENTS, "-m", DIRECT_MODEL, before=report) as child:
        assert child.communicate()[0].splitlines()[-1] == "[]"
