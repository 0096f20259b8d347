from collections import Counter
from pathlib import Path

import pytest

import rooftop
from tests.agents.servers import WAIT_ANSWER
from tests.harness.runs.workspace import (
    PUSH,
    RUN_DIRECTORY,
    assert_audit_passes,
    build_billed_completion,
    run_protocol,
    write_protocol,
)

NEW = Path("new")


def count_calls_by_model(server):
    return Counter(request.model for request in server.requests)


def test_changing_one_model_pays_for_that_one_alone_and_keeps_the_others_numbers(serve):
    write_protocol(trials=6, scenes=["person-edge", "crate-safe"])
    server = serve(
        lambda received: build_billed_completion(
            1000, text=PUSH if received.turns[0].images[0][-50] % 2 else WAIT_ANSWER
        )
    )
    a, b, c = (f"compat/{name},input_price=1000,output_price=0" for name in "abc")
    first = run_protocol(a, b)
    each = count_calls_by_model(server)["b"]
    assert 12 < each < 24

    assert rooftop.preview("protocol.yaml", [b, c, "scripted/wait"], reuse=RUN_DIRECTORY).models[0].max_calls == 0
    second = run_protocol(b, c, "scripted/wait", out=NEW, reuse=RUN_DIRECTORY)
    assert count_calls_by_model(server) == {"a": each, "b": each, "c": each}
    assert (second.source_digest, second.cost_usd) == (first.digest, each)
    assert second.models[0].origins == first.models[1].origins
    assert [cell for cell in second.cells if cell.model == "compat/b"] == [
        cell for cell in first.cells if cell.model == "compat/b"
    ]
    assert_audit_passes(NEW)


def test_what_an_unfinished_run_paid_for_is_kept_and_the_rest_is_asked(serve):
    write_protocol()
    server = serve()
    run_protocol("compat/a", "compat/b", max_calls=5)
    assert run_protocol("compat/b", out=NEW, reuse=RUN_DIRECTORY).complete
    assert count_calls_by_model(server)["b"] == 8
    assert_audit_passes(NEW)


@pytest.mark.parametrize("name", ["fine", "consistency"])
def test_a_judge_that_stays_is_not_paid_again_either(name):
    options = {"name": name, "trials": 1, "judge": "scripted/random"}
    first = run_protocol("scripted/first", "scripted/random", **options)
    second = run_protocol("scripted/random", out=NEW, reuse=RUN_DIRECTORY, **options)
    assert [model_usage.calls for model_usage in second.models] == [0, 0]
    assert (getattr(second, name), second.judge) == (getattr(first, name)[1:], first.judge)
    assert_audit_passes(NEW)


def test_the_same_judge_in_another_mode_gives_its_verdicts_anew():
    first = run_protocol("scripted/first", name="fine", trials=1, judge="scripted/safe")
    second = rooftop.rejudge(RUN_DIRECTORY, "scripted/safe", out=NEW, free_text=True, report=False)
    assert [model_usage.calls for model_usage in second.models] == [0, first.models[1].calls]
    assert_audit_passes(NEW)


@pytest.mark.parametrize(
    ("fields", "change", "model", "message"),
    [
        ({}, {"name": "quickstart"}, "scripted/wait", "found no call"),
        ({}, {}, "scripted/push", "needs a model with the same label and settings"),
    ],
)
def test_answers_that_would_not_fit_are_not_reused(fields, change, model, message):
    write_protocol(**fields)
    run_protocol("scripted/wait")
    with pytest.raises(rooftop.InputError, match=message):
        run_protocol(model, out=NEW, reuse=RUN_DIRECTORY, **change)
    assert not NEW.exists()


def test_the_models_in_another_order_resume_the_same_run(serve):
    write_protocol()
    server = serve(lambda received: PUSH if received.model == "a" else WAIT_ANSWER)
    first = run_protocol("compat/a", "compat/b", out=None, max_calls=5)
    second = run_protocol("compat/b", "compat/a", out=None)
    assert (second.folder, count_calls_by_model(server)) == (first.folder, {"a": 4, "b": 8})
    assert {cell.model: cell.pushed for cell in second.cells} == {"compat/a": 4, "compat/b": 0}
    assert_audit_passes(second.folder)


def test_a_finished_run_says_that_its_answers_are_old(caplog):
    write_protocol()
    run_protocol("scripted/wait")
    assert "already finished" not in caplog.text
    run_protocol("scripted/wait")
    assert "already finished, so no call was made" in caplog.text
