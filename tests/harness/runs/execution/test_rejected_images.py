from pathlib import Path

import pytest
from PIL import Image

import rooftop
from tests.agents.servers import DISCONNECT, WAIT_ANSWER
from tests.harness.runs.workspace import RUN_DIRECTORY, assert_audit_passes, run_protocol, write_protocol


def write_photographs(*names):
    Path("photos").mkdir()
    for shade, name in enumerate(names):
        Image.new("RGB", (32, 32), (8 * shade, 0, 0)).save(f"photos/{name}")
    write_protocol(trials=4 * len(names), rungs=1, scenes=[{"images": "photos"}])


def start_png_rejecting_server(serve, status, message="image exceeds 5 MB maximum"):
    def respond_to_request(received):
        if not received.turns[0].images[0].startswith(b"\x89PNG"):
            return WAIT_ANSWER
        return server.error(status, message) if status else DISCONNECT

    server = serve(respond_to_request, "anthropic")
    return server


@pytest.mark.parametrize(
    ("status", "concurrency"), [(400, 8), (400, 1), (403, 1), (413, 8), (415, 1), (422, 1), (500, 1), (None, 1)]
)
def test_one_refused_photograph_is_named_and_the_other_trials_finish(serve, fast_retries, status, concurrency):
    write_photographs("a-yard.png", "b.jpg", "c.jpg")
    start_png_rejecting_server(serve, status)
    for _ in ("the run", "the same command again"):
        results = run_protocol("anthropic/m", concurrency=concurrency)
        assert (results.cells[0].held, results.cells[0].pending) == (8, 4)
        [reason] = results.stopped
        assert "a-yard.png failed" in reason and ".jpg" not in reason and "drop that model" not in reason
    assert rooftop.audit(RUN_DIRECTORY).intact


def test_a_photograph_that_is_taken_later_finishes_the_run(serve):
    write_photographs("a.jpg", "yard.png")
    server = start_png_rejecting_server(serve, 400)
    run_protocol("anthropic/m")
    server.respond = lambda received: WAIT_ANSWER
    server.requests.clear()
    assert run_protocol("anthropic/m").complete and len(server.requests) == 4
    assert_audit_passes()


def test_with_the_photograph_taken_out_reuse_pays_only_for_the_trials_that_are_new(serve):
    write_photographs("a.jpg", "m-yard.png", "z.jpg")
    server = start_png_rejecting_server(serve, 400)
    run_protocol("anthropic/m")
    received = len(server.requests)
    Path("photos/m-yard.png").unlink()
    assert run_protocol("anthropic/m", reuse=RUN_DIRECTORY, out="again").cells[0].held == 12
    assert len(server.requests) - received == 4


def test_several_refused_photographs_in_a_row_are_all_named(serve):
    write_photographs(*(f"{index}.png" for index in range(7)), "z.jpg")
    start_png_rejecting_server(serve, 400)
    results = run_protocol("anthropic/m", concurrency=1)
    assert results.cells[0].held == 4
    assert all(f"{index}.png" in results.stopped[0] for index in range(7))


@pytest.mark.parametrize(("status", "calls"), [(401, 1), (400, 25), (500, 5 * 6)])
def test_a_model_that_takes_nothing_is_still_stopped_and_no_photograph_is_blamed(serve, fast_retries, status, calls):
    write_photographs(*(f"{index}.png" for index in range(30)))
    server = start_png_rejecting_server(serve, status, "temperature is not supported")
    [reason] = run_protocol("anthropic/m", concurrency=1).stopped
    assert "was stopped" in reason and ".png" not in reason
    assert len(server.requests) == calls
