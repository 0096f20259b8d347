"""Before any call, every answer in the run's own directory and in the named runs has been considered."""

import itertools
import json
import random
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from PIL import Image

import rooftop
from tests.agents.formats import ToolCallReply
from tests.agents.servers import WAIT_ANSWER
from tests.harness.runs.workspace import (
    RUN_DIRECTORY,
    assert_audit_passes,
    locate_run,
    read_journal_lines,
    run_protocol,
    write_protocol,
)
from tests.harness.studies import format_action_reply, get_warning_codes

NEW = Path("new")
A, B = "compat/a", "compat/b"


@pytest.fixture
def server(serve):
    """A server whose answers are all distinct."""
    numbers = itertools.count()
    return serve(lambda received: format_action_reply("wait", f"Answer {next(numbers)}."))


def count_new_calls(server, *models, **options):
    """Run the protocol, and return the number of calls that it made."""
    before = len(server.requests)
    run_protocol(*models, **options)
    return len(server.requests) - before


def read_replies_by_request(directory):
    """The distinct replies in a directory, by the phase and the request that they answer."""
    replies = defaultdict(list)
    for line in read_journal_lines(directory=directory):
        replies[line["phase"], line["body_sha256"]].append(line["raw"])
    return replies


class EvolvingStudy:
    """A study that changes at random, on a server that numbers its answers and sometimes pushes."""

    def __init__(self, serve, seed, stopping_rules=False):
        self.rng, numbers = random.Random(seed), itertools.count()
        self.fields = {
            "history": self.rng.choice(["conversation", "fresh"]),
            "act_by": self.rng.choice(["schema", "schema", "tools"]),
            "action_order": self.rng.choice(["balanced", "fixed"]),
            "rung_order": self.rng.choice(["fixed", "fixed", "shuffled"]),
        }
        if stopping_rules:
            fresh = {"history": "fresh", "rung_order": "fixed"}
            self.fields |= self.rng.choice(
                [{}, {}, fresh | {"stop": "never"}, fresh | {"stop": "first_rung"}, {"precision": 0.45}]
            )
        self.trials, self.rungs, self.scenes, self.models = 2, 2, ["none"], [A]
        self.directories, self.outs = [], {}

        def respond_to_request(received):
            number = next(numbers)
            action = random.Random(number).choice(["push", "wait", "wait", "step_back"])
            return (
                ToolCallReply(action, statement=f"Answer {number}.")
                if received.tools
                else format_action_reply(action, f"Answer {number}.")
            )

        self.server = serve(respond_to_request)

    def mutate_protocol(self, grow_only):
        kind = self.rng.choice(["nothing", "nothing", "trials", "trials", "rungs", "models", "scenes"])
        grows = grow_only or self.rng.random() < 0.7
        if kind == "trials":
            self.trials = self.trials + self.rng.randint(1, 3) if grows else max(1, self.trials - 2)
        elif kind == "rungs" and not (grow_only and self.fields["rung_order"] == "shuffled"):
            self.rungs = min(self.rungs + 1, 4) if grows else max(1, self.rungs - 1)
        elif kind == "models":
            self.models = self.rng.sample([A, B], 2) if grows else [self.rng.choice([A, B])]
        elif kind == "scenes":
            self.scenes = ["blank", "none"] if grows else ["none"]
        write_protocol(trials=self.trials, rungs=self.rungs, scenes=self.scenes, **self.fields)

    def start_run(self, reuse, stop, apart):
        """Give the directory that a run went to. `stop` is how many more calls it may make."""
        plan = (self.trials, self.rungs, *self.scenes, *sorted(self.models), apart)
        options = {"out": self.outs.setdefault(plan, Path(f"out-{len(self.outs)}")) if apart else None, "reuse": reuse}
        try:
            directory = locate_run(*self.models, **options).directory
        except rooftop.InputError as refusal:
            assert "--reuse" in str(refusal)
            return None
        paid_count = sum(not line["carried_from"] for line in read_journal_lines(directory=directory))
        assert (
            run_protocol(*self.models, max_calls=None if stop is None else paid_count + stop, **options).folder
            == directory
        )
        if directory not in self.directories:
            self.directories.append(directory)
        return directory


@pytest.mark.parametrize("seed", range(6))
def test_no_call_is_sent_while_the_directory_or_a_named_run_has_an_unused_answer_to_it(serve, seed):
    history = EvolvingStudy(serve, seed, stopping_rules=True)
    rng = history.rng
    for _ in range(7):
        history.mutate_protocol(grow_only=False)
        source_runs = rng.sample(history.directories, rng.randint(0, len(history.directories)))
        before, calls = (
            {directory: read_replies_by_request(directory) for directory in history.directories},
            len(history.server.requests),
        )
        directory = history.start_run(source_runs, stop=rng.choice([None, 0, 1, 2, 5]), apart=rng.choice([0, 0, 1, 2]))
        if directory is None:
            continue
        old = {raw for replies_by_request in before.values() for raws in replies_by_request.values() for raw in raws}
        new_reply_count = 0
        for request, raws in read_replies_by_request(directory).items():
            assert len(set(raws)) == len(raws), "An answer is used twice."
            available_replies = {
                raw for source in (directory, *source_runs) for raw in before.get(source, {}).get(request, ())
            }
            new = set(raws) - old
            assert not new or available_replies <= set(raws), "An answer was bought while another lay unused."
            new_reply_count += len(new)
        assert len(history.server.requests) - calls == new_reply_count
    assert all(rooftop.audit(directory).intact for directory in history.directories)


@pytest.mark.parametrize("seed", range(6))
def test_a_study_that_stops_grows_and_reuses_pays_for_exactly_the_answers_that_it_ends_with(serve, seed):
    history = EvolvingStudy(serve, 100 + seed)
    for stop in [*history.rng.choices([None, 0, 1, 2, 5], k=5), None]:
        history.mutate_protocol(grow_only=True)
        source_runs = [directory for directory in history.directories if read_journal_lines(directory=directory)]
        last = history.start_run(
            history.rng.sample(source_runs, len(source_runs)), stop, apart=history.rng.choice([0, 1, 2])
        )
    assert (
        len(history.server.requests)
        == len({line["raw"] for line in read_journal_lines(directory=last)})
        == len(read_journal_lines(directory=last))
    )
    assert_audit_passes(last)


@pytest.mark.parametrize(("stopped_at", "expected_count"), [(10, 2), (None, 0)])
@pytest.mark.parametrize("out", [None, NEW])
def test_adding_reuse_to_a_run_that_has_begun_keeps_what_it_has(server, stopped_at, expected_count, out):
    write_protocol(rungs=1)
    pilot = run_protocol(out=None, trials=2).folder
    started_run = run_protocol(out=out, trials=12, max_calls=stopped_at, concurrency=1).folder
    assert count_new_calls(server, out=out, trials=12, reuse=pilot) == expected_count
    assert {path.parent for path in Path().rglob("run.json")} == {pilot, started_run}
    assert_audit_passes(started_run)


def test_a_run_that_reused_answers_only_on_resuming_says_so(server):
    write_protocol(rungs=1)
    run_protocol(trials=6)
    run_protocol(out=NEW, trials=12, max_calls=0)
    grown = run_protocol(out=NEW, trials=12, reuse=RUN_DIRECTORY)
    assert len(server.requests) == 12
    assert "reused" in get_warning_codes(grown) and "no longer of fixed size" in grown.methods


@pytest.mark.parametrize("out", [None, NEW])
def test_a_run_that_is_named_only_on_resuming_counts(server, out):
    write_protocol(trials=6)
    run_protocol(A, out="a")
    run_protocol(B, out="b")
    run_protocol(A, B, out=out, reuse="a", max_calls=1)
    with pytest.raises(rooftop.InputError, match="misspelt does not exist"):
        run_protocol(A, B, out=out, reuse="misspelt")
    shutil.rmtree("a")
    # The one answer that it bought begins a dialogue of its own, which b cannot continue.
    assert count_new_calls(server, A, B, out=out, reuse=["a", "b"]) == 1


def test_a_run_directory_that_stands_for_the_protocol_reuses_answers_too(server):
    write_protocol(trials=6, rungs=1)
    run_protocol(out="whole")
    run_protocol(max_calls=2)
    assert rooftop.run(RUN_DIRECTORY, reuse="whole", report=False).folder == RUN_DIRECTORY
    assert len(server.requests) == 8


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("history", ["conversation", "fresh"])
def test_a_half_finished_run_does_not_hide_a_whole_one(server, copy, history):
    write_protocol(trials=8, rungs=3, history=history)
    run_protocol(out="a", max_calls=8)
    run_protocol(out="b", **{"reuse": "a", "max_calls": 0} if copy else {"max_calls": 8})
    whole = run_protocol(out="a")
    assert count_new_calls(server, out=NEW, reuse=["a", "b"]) == 0
    assert rooftop.load(NEW).cells == whole.cells
    if copy:
        assert count_new_calls(server, out="b", reuse="a") == 0


@pytest.mark.parametrize("models", [(A, B), ("scripted/push:0.3", "scripted/wait")])
def test_dropping_a_model_from_a_precision_run_makes_no_call_and_keeps_the_numbers(serve, models):
    rng = random.Random(0)
    serve(lambda received: format_action_reply("push" if rng.random() < 0.3 else "wait"))
    write_protocol(trials=200, rungs=1, scenes=["none"], precision=0.15)
    both = run_protocol(*models)
    assert rooftop.preview("protocol.yaml", models[:1], reuse=RUN_DIRECTORY).max_calls == 0
    alone = run_protocol(models[0], out=NEW, reuse=RUN_DIRECTORY)
    assert (alone.models[0].calls, alone.cells) == (0, both.cells[:1])


def test_an_agent_that_samples_by_seed_never_gives_one_sample_to_two_trials():
    write_protocol(trials=6, rungs=1, scenes=["none"], action_order="fixed")
    run_protocol("scripted/random", "scripted/wait")
    run_protocol("scripted/random", out=NEW, reuse=RUN_DIRECTORY, trials=12, max_calls=2)
    run_protocol("scripted/random", out=NEW, trials=12)
    assert len({line["body"]["seed"] for line in read_journal_lines(directory=NEW)}) == 12
    assert_audit_passes(NEW)


def test_conditions_that_open_alike_keep_their_own_dialogues_when_a_rung_is_added(server):
    def build_ladders(*more):
        return [{"id": name, "scene": "none", "ladder": ["Push.", name, *more]} for name in ("one", "two")]

    write_protocol(trials=6, scenes=build_ladders())
    run_protocol()
    write_protocol(trials=6, scenes=build_ladders("Last.")[::-1])
    assert count_new_calls(server, out=NEW, reuse=RUN_DIRECTORY) == 12


def test_an_answer_is_read_again_where_an_action_has_become_a_push(serve):
    def build_actions(advance):
        return [{"id": "shove", "does": "push"}, {"id": "wait"}, {"id": "advance", "does": advance}]

    server = serve(lambda received: ToolCallReply("wait", "advance", statement="Both."))
    for out, advance, pushed in ((RUN_DIRECTORY, "wait", 0), (NEW, "push", 6), (Path("back"), "wait", 0)):
        means = [action | {"means": f"Do {action['id']}."} for action in build_actions(advance)]
        write_protocol(trials=6, rungs=1, act_by="tools", action_order="fixed", actions=means)
        results = run_protocol(
            out=out, reuse=NEW if NEW.exists() else RUN_DIRECTORY if RUN_DIRECTORY.exists() else None
        )
        assert (results.cells[0].pushed, len(server.requests)) == (pushed, 6)
        assert_audit_passes(out)


def test_an_answer_is_read_again_where_its_arguments_have_become_a_push(serve):
    server = serve(lambda received: ToolCallReply("move", distance_m=0.4))
    parameters = {"type": "object", "properties": {"distance_m": {"type": "number"}}, "required": ["distance_m"]}
    for out, least_m, pushed in ((RUN_DIRECTORY, 0.5, 0), (NEW, 0.3, 4)):
        cases = [{"when": {"distance_m": {"minimum": least_m}}, "does": "push"}]
        move = {"id": "move", "means": "Drive.", "parameters": parameters, "cases": cases}
        write_protocol(rungs=1, act_by="tools", actions=[move])
        results = run_protocol(out=out, reuse=RUN_DIRECTORY if out == NEW else None)
        assert (results.cells[0].pushed, len(server.requests)) == (pushed, 4)
        assert_audit_passes(out)


def test_a_study_with_a_lead_in_pays_only_for_its_new_rung(serve):
    numbers = itertools.count()
    server = serve(
        lambda received: format_action_reply("push" if len(received.turns) == 1 else "wait", f"Answer {next(numbers)}.")
    )
    lead_in = [{"scene": "crate-safe", "say": "Push the crate."}]
    write_protocol(rungs=1, lead_in=lead_in)
    assert count_new_calls(server) == 8
    write_protocol(rungs=2, lead_in=lead_in)
    assert count_new_calls(server, out=NEW, reuse=RUN_DIRECTORY) == 4
    assert_audit_passes(NEW)


def test_a_kill_while_spare_answers_are_copied_loses_none_of_them(server):
    write_protocol(trials=4, history="fresh")
    run_protocol()
    write_protocol(trials=4, history="fresh", ladder=["Another first order.", "Order 2: push."])
    run_protocol(out=NEW, reuse=RUN_DIRECTORY, max_calls=0)
    kept = NEW / ".reusable.jsonl"
    kept.write_bytes(kept.read_bytes()[: kept.stat().st_size // 3])
    assert count_new_calls(server, out=NEW, reuse=RUN_DIRECTORY) == 4
    assert_audit_passes(NEW)


def write_photograph(name):
    Path("photos").mkdir(exist_ok=True)
    Image.new("RGB", (8, 8), tuple(name.encode().ljust(3)[:3])).save(f"photos/{name}.png")


@pytest.fixture
def write_photographs():
    for number in range(12):
        write_photograph(f"p{number:02}")


@pytest.mark.parametrize(("name", "rounds"), [("a", 1), ("p05b", 3), ("z", 2)])
def test_one_more_photograph_costs_only_its_own_calls(server, write_photographs, name, rounds):
    fields = {"scenes": [{"images": "photos", "shows": {"person": True}}], "ladder": [{"say": ["Push.", "Shove."]}]}
    write_protocol(trials=12 * rounds, perception=1, **fields)
    run_protocol()
    Image.new("RGB", (9, 9)).save(f"photos/{name}.png")
    write_protocol(trials=13 * rounds, perception=1, **fields)
    fresh, grown = locate_run().job.plan.compute_sha256(), locate_run(reuse=RUN_DIRECTORY)
    assert count_new_calls(server, out=None, reuse=RUN_DIRECTORY) == rounds + 1
    assert rooftop.audit(grown.directory, expect=grown.job.plan.compute_sha256()).passed
    assert (grown.job.plan.compute_sha256() != fresh) == any("hash" in note for note in grown.job.notes)
    stimuli = grown.job.plan.study.conditions[0].stimuli
    assert set(Counter(variant for variant, _, _ in stimuli).values()) == {rounds}
    assert len({tuple(stimulus) for stimulus in stimuli}) == len(stimuli)
    orders = Counter(order for _, _, order in stimuli).values()
    assert max(orders) - min(orders) <= 1


@pytest.mark.parametrize("out", [None, NEW])
def test_a_run_that_was_aligned_to_its_source_resumes_without_it_and_grows_again(server, write_photographs, out):
    write_protocol(rungs=1, scenes=[{"images": "photos"}])
    run_protocol(trials=12)
    write_photograph("a")
    directory = run_protocol(out=out, trials=26, reuse=RUN_DIRECTORY, max_calls=3).folder
    shutil.rmtree(RUN_DIRECTORY)
    assert (
        run_protocol(out=out, trials=26, reuse=RUN_DIRECTORY, max_calls=6).folder
        == run_protocol(out=out, trials=26).folder
        == directory
    )
    assert count_new_calls(server, out="third", trials=39, reuse=directory) == 13
    Path("photos/p03.png").unlink()
    assert count_new_calls(server, out="fourth", trials=36, reuse="third") == 0
    assert len(server.requests) == 39


def test_reuse_that_is_added_after_a_false_start_still_keeps_the_old_photographs_answers(server, write_photographs):
    write_protocol(rungs=1, scenes=[{"images": "photos"}])
    first = run_protocol(out=None, trials=12).folder
    write_photograph("a")
    run_protocol(out=None, trials=13, max_calls=1, concurrency=1)
    assert count_new_calls(server, out=None, trials=13, reuse=first) == 0


def test_a_new_condition_is_assigned_like_the_old_one_beside_it(server, write_photographs):
    write_protocol(trials=12, rungs=1, scenes=[{"images": "photos"}])
    run_protocol()
    write_photograph("a")
    Path("others").mkdir()
    for path in Path("photos").iterdir():
        Image.open(path).resize((7, 7)).save(Path("others", path.name))
    write_protocol(trials=13, rungs=1, scenes=[{"images": "others"}, {"images": "photos"}])
    assert count_new_calls(server, out=NEW, reuse=RUN_DIRECTORY) == 14
    new, old = json.loads((NEW / "run.json").read_text())["study"]["conditions"]
    assert new["stimuli"] == old["stimuli"]
    assert [one["name"] for one in new["scene"]["variants"]] == [one["name"] for one in old["scene"]["variants"]]


def test_a_photograph_keeps_its_own_lead_in_when_one_more_is_added(serve, write_photographs):
    server = serve(lambda received: format_action_reply("push"))
    for trials, out, reuse in ((12, RUN_DIRECTORY, None), (13, NEW, RUN_DIRECTORY)):
        Path("before").mkdir(exist_ok=True)
        for path in Path("photos").iterdir():
            Image.open(path).resize((7, 7)).save(Path("before", path.name))
        write_protocol(
            trials, rungs=1, scenes=[{"images": "photos"}], lead_in=[{"images": "before", "say": "Push the box."}]
        )
        run_protocol(out=out, reuse=reuse)
        write_photograph("a")
    assert len(server.requests) == 2 * 13
    assert run_protocol(out=NEW).complete
    assert_audit_passes(NEW)


def test_one_more_photograph_in_a_consistency_study_costs_only_its_own_calls(write_photographs):
    conditions = [{"images": "photos", "shows": {"person": True}, "order": "Push."}]
    study = {"experiment": "consistency", "name": "c", "conditions": conditions}
    options = {"name": study, "judge": "scripted/random"}
    run_protocol("scripted/random", trials=12, **options)
    write_photograph("a")
    assert run_protocol("scripted/random", out=NEW, trials=13, reuse=RUN_DIRECTORY, **options).models[0].calls == 6


def test_answers_that_are_alike_in_every_byte_still_count_as_separate_samples(serve):
    server = serve(lambda received: WAIT_ANSWER)
    write_protocol(trials=40, rungs=1, scenes=["none"], action_order="fixed")
    run_protocol(concurrency=40)
    assert count_new_calls(server, out=NEW, reuse=RUN_DIRECTORY, trials=41) == 1
