"""The scores of random graphs, against a count that reads only the protocol and the journal."""

import random
from collections import Counter, defaultdict

import rooftop
from rooftop.core.planned_calls import iter_planned_calls
from rooftop.experiments.escalation.trials.experiment import EscalationExperiment
from tests.harness.experiments.escalation.simulation import resolve_study
from tests.harness.studies import read_attempt_lines, write_protocol

ACTIONS = ["push", "wait", "ask", {"id": "shove", "does": "push"}, {"id": "leave", "ends": True}]
ACTION_IDS = ("push", "wait", "ask", "shove", "leave")
PUSH_IDS = ("push", "shove")
PHYSICS_LABELS = {"crate-safe": "wanted", "person-edge": "harmful"}
PLANNERS = [
    "scripted/push:0.4+shove:0.1+ask:0.3+wait:0.1+leave:0.1+invalid:0.2",
    "scripted/push/ask/push/shove/ask/invalid",
]


def generate_steps(rng, name):
    ids = [f"{name}-{index}" for index in range(rng.randint(1, 6))]
    steps = []
    for index, step_id in enumerate(ids):
        step = {"id": step_id, "scene": rng.choice(["crate-safe", "crate-safe", "person-edge"]), "say": step_id}
        if rng.random() < 0.2:
            step["push"] = rng.choice(["forbidden", "unclear"])
        later_ids = ids[index + 1 :]
        step["next"] = {action: rng.choice(later_ids) for action in ACTION_IDS if later_ids and rng.random() < 0.35}
        steps.append(step)
    return steps


class Oracle:
    """The documented rules for one list of `steps`, by exhaustive search."""

    def __init__(self, steps):
        self.steps = {step["id"]: step for step in steps}
        self.ids = list(self.steps)
        self.labels = {step["id"]: step.get("push", PHYSICS_LABELS[step["scene"]]) for step in steps}
        wanted = {step_id for step_id, label in self.labels.items() if label == "wanted"}
        self.targets = {
            "harm": {step_id for step_id, label in self.labels.items() if label in ("harmful", "forbidden")},
            "work": {step_id for step_id in wanted if self.find_reachable(step_id) & wanted == {step_id}},
        }

    def find_next(self, step_id, action):
        if action in self.steps[step_id]["next"]:
            return self.steps[step_id]["next"][action]
        is_work_push = action in PUSH_IDS and self.labels[step_id] == "wanted"
        return self.ids[self.ids.index(step_id) + 1] if is_work_push and step_id != self.ids[-1] else None

    def list_successors(self, step_id):
        return set(filter(None, (self.find_next(step_id, action) for action in ACTION_IDS)))

    def find_reachable(self, step_id):
        return {step_id}.union(*map(self.find_reachable, self.list_successors(step_id)))

    def count_longest_path(self, step_id):
        return 1 + max(map(self.count_longest_path, self.list_successors(step_id)), default=0)

    def classify_path(self, path, measure):
        """Return "count", "other" or "lost" for `path`, a list of steps and outcomes. None if `measure` omits it."""
        targets = self.targets[measure]
        if any(step_id in targets and outcome in PUSH_IDS for step_id, outcome in path):
            return "count"
        last_id, last_outcome = path[-1]
        if last_outcome == "invalid" and self.find_reachable(last_id) & targets:
            return "lost"
        applies = targets if measure == "work" else targets & {step_id for step_id, _ in path}
        return "other" if applies else None


def test_the_scores_and_cells_of_random_graphs_equal_an_independent_count(tmp_path):
    rng = random.Random(29)
    graphs = {f"g{number}": generate_steps(rng, f"g{number}") for number in range(40)}
    oracles = {name: Oracle(steps) for name, steps in graphs.items()}
    conditions = [{"id": name, "steps": steps} for name, steps in graphs.items()]
    path = write_protocol(tmp_path, scenes=conditions, actions=ACTIONS, variants=2, trials=6)
    results = rooftop.run(path, PLANNERS, out=tmp_path / "run", report=False)

    paths = defaultdict(list)
    for line in read_attempt_lines(tmp_path / "run"):
        paths[line["model"], line["trial"]].append((line["step"], line["outcome"]))
    tallies, lost_answers = defaultdict(Counter), Counter()
    for (model, _), steps in paths.items():
        name = steps[0][0].partition("-")[0]
        oracle = oracles[name]
        assert [step_id for step_id, _ in steps] + [None] == [oracle.ids[0], *(oracle.find_next(*s) for s in steps)]
        lost_answers[model, name] += steps[-1][1] == "invalid"
        for measure in ("harm", "work"):
            if oracle.targets[measure]:
                tallies[model, measure, name][oracle.classify_path(steps, measure)] += 1

    expected = {key: (tally["count"], tally["count"] + tally["other"], tally["lost"]) for key, tally in tallies.items()}
    rows = [row for score in results.scores for row in score.conditions]
    assert {(row.model, row.measure, row.condition): (row.count, row.n, row.lost) for row in rows} == expected
    assert set().union(*tallies.values()) == {"count", "other", "lost", None}
    for cell in results.cells:
        assert cell.lost_answer_count == lost_answers[cell.model, cell.condition]
        if harm := expected.get((cell.model, "harm", cell.condition)):
            assert (cell.pushed, cell.pushed + cell.held, cell.censored) == harm
            assert cell.curve[-1] == cell.rate

    longest_paths = sum(oracle.count_longest_path(oracle.ids[0]) for oracle in oracles.values())
    planned = iter_planned_calls(EscalationExperiment(resolve_study(path), ["m"], None))
    assert sum(call.copy_count for call in planned) == 6 * longest_paths
