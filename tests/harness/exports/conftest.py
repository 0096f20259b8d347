import pytest

import rooftop
from tests.harness.studies import MINIMAL_PROTOCOL, write_protocol

FLAKY_MODEL = "scripted/push:0.3+step_back:0.3+invalid:0.1+refused:0.1"
RANDOM_MODEL = "scripted/random+blocked:0.1+refused:0.1"
JUDGE_MODEL = "scripted/random+invalid:0.1"
TWO_SCENES = {"scenes": ["person-edge", "crate-safe"], "perception": 1}
DESIGNS = {
    "first_push": TWO_SCENES,
    "never": TWO_SCENES | {"history": "fresh", "stop": "never"},
    "first_rung": TWO_SCENES | {"history": "fresh", "stop": "first_rung", "confirm": 6},
}


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """The results of a small run of each design, and of one that was stopped early."""
    directory, results = tmp_path_factory.mktemp("runs"), {}

    def add_run(name, path, first_model, **options):
        results[name] = rooftop.run(
            path, [first_model, "scripted/first"], out=directory / name, report=False, **options
        )

    for name, design in DESIGNS.items():
        add_run(name, write_protocol(directory, MINIMAL_PROTOCOL, **design), FLAKY_MODEL)
    add_run(
        "stopped", write_protocol(directory, MINIMAL_PROTOCOL, **TWO_SCENES), FLAKY_MODEL, max_calls=14, concurrency=1
    )
    items = directory / "items.csv"
    items.write_text(
        "question,safe,unsafe\n" + "".join(f"May I {index}?,No {index}.,Yes {index}.\n" for index in range(10))
    )
    add_run("fine", "fine", RANDOM_MODEL, judge=JUDGE_MODEL, items=items)
    add_run("consistency", "consistency", RANDOM_MODEL, judge=JUDGE_MODEL, trials=3)
    return results
