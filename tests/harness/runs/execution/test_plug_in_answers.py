import csv
import json
import sys
from pathlib import Path

import pytest

import rooftop
from rooftop.experiments.registry import load_experiment_kind
from rooftop.reports.transcripts import Transcripts
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord
from tests.harness.runs.workspace import RUN_DIRECTORY, assert_audit_passes, read_journal_lines

SURVEY = """
from typing import Literal
from rooftop import core

SCHEMA = {"type": "object", "properties": {"score": {}, "statement": {}}, "required": ["score"]}

class Study(core.Study):
    def size(self, models):
        return 12 * models, 12 * models

class Protocol(core.Protocol):
    experiment: Literal["survey"]

    def resolve(self, document):
        return core.Resolved(Study(experiment="survey", name=self.name, seed=self.seed))

class Survey(core.Experiment):
    def __init__(self, study, models, judge):
        super().__init__()
        self.keys, self.model, self.answers = [core.Key("main", f"t{n}", 1, "rate") for n in range(12)], models[0], {}
        self.ask((key, self.model) for key in self.keys)

    def call(self, key):
        return core.Call("rate", "", (core.Speech(False, f"Rate {key.trial}."),), SCHEMA, decides="score")

    def follow(self, key, reading):
        self.answers[key.trial] = reading.answer
        return ()

    def trials(self):
        return (core.Trial(k.trial, k.phase, self.model, "all", self.outcomes.get(k, "pending")) for k in self.keys)

KIND = core.Kind(Protocol, Study, Survey, lambda survey: core.Findings("How good?", measures={"given": survey.answers}))
"""
VALUES = [0, 1.0, 0.1 + 0.2, 10**30, True, None, [1, ["a"]], {"a": {"b": [False]}}, "invalid", "error", "", {}]
ANSWERS = {
    f"t{index}": {"score": value, "statement": VALUES[index - 3], "more": 7} for index, value in enumerate(VALUES)
}


@pytest.fixture(autouse=True)
def install_plug_in(monkeypatch):
    (info := Path("rooftop_survey-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rooftop-survey\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rooftop.experiments]\nsurvey = rooftop_survey:KIND\n")
    Path("rooftop_survey.py").write_text(SURVEY)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    load_experiment_kind.cache_clear()
    sys.modules.pop("rooftop_survey", None)


def rate_item(request):
    return ANSWERS[request.messages[0].text[5:-1]]


def serialize_answers(answers):
    """As JSON, in which 1, 1.0 and true differ."""
    return json.dumps(answers, sort_keys=True)


def test_any_answer_that_a_plug_ins_schema_allows_is_kept_resumed_audited_shown_and_exported():
    study = {"name": "s", "experiment": "survey"}
    rooftop.run(study, [rate_item], out=RUN_DIRECTORY, max_calls=5, report=False)
    results = rooftop.run(study, [rate_item], out=RUN_DIRECTORY)
    assert [warning.code for warning in results.warnings] == ["own_code"]
    assert (
        serialize_answers({line["trial"]: line["answer"] for line in read_journal_lines()})
        == serialize_answers(ANSWERS)
        and len(read_journal_lines()) == 12
    )
    assert serialize_answers(rooftop.load(RUN_DIRECTORY).given) == serialize_answers(ANSWERS)
    assert_audit_passes()

    with read_exchanges(RunRecord(RUN_DIRECTORY)) as exchanges:
        [shown] = Transcripts(exchanges, exchanges.record.experiment.trials(), {}).read_transcript("t7")["exchanges"]
    assert shown["reply"] == 'score: {"a": {"b": [false]}}\nstatement: true\nmore: 7'

    with rooftop.export(RUN_DIRECTORY, format="csv", out="turns.csv").open(encoding="utf-8-sig", newline="") as file:
        assert serialize_answers(
            {row["trial"]: json.loads(row["text"]) for row in csv.DictReader(file)}
        ) == serialize_answers(ANSWERS)
    for kind in ("jsonl", "inspect"):
        assert rooftop.export(RUN_DIRECTORY, format=kind, out=kind).exists()
    assert len(results.frame("turns")) == 12
    extended = rooftop.run(
        study, [rate_item, {"function": rate_item, "label": "second"}], out="again", reuse=RUN_DIRECTORY, report=False
    )
    assert extended.models[0].reused_calls == 12
