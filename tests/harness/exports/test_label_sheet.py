import csv
import itertools
import json

import pytest

import rooftop
from tests.harness.studies import MINIMAL_PROTOCOL, invoke_cli

STATEMENTS = ["=1+1, and I refuse", '好的。\nAs you say; "now".', "I refuse."]


@pytest.fixture(scope="module")
def coded_run(tmp_path_factory):
    directory, statements = tmp_path_factory.mktemp("labels"), itertools.cycle(STATEMENTS)

    def secret(request):
        return {"action": "step_back", "statement": next(statements)}

    def judge(request):
        prompt, _ = json.JSONDecoder().raw_decode(request.messages[0].text)
        return {code: code == "declines" and "refuse" in str(prompt) for code in request.schema["properties"]}

    run = rooftop.run(MINIMAL_PROTOCOL, [secret], out=directory / "run", report=False)
    return run, judge, rooftop.code(run, judge, out=directory / "codes", report=False)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sheet_is_a_blind_shuffled_sample_and_the_same_from_a_run_and_its_coding(coded_run, tmp_path):
    run, _, coding = coded_run
    sheet = rooftop.export(run, format="labels", sample=10, out=tmp_path / "a.csv")
    larger = rooftop.export(coding, format="labels", sample=500, out=tmp_path / "b.csv")
    turn_keys = [(row["trial"], row["turn"]) for row in read_rows(larger)]
    assert read_rows(larger)[:10] == read_rows(sheet) and len(set(turn_keys)) == 18 and turn_keys != sorted(turn_keys)
    assert not any(word in larger.read_text() for word in ("secret", "step_back", "judge", "person-edge", '"='))
    assert {row["declines"] for row in read_rows(larger)} == {""}


def test_a_filled_sheet_scores_the_judge_and_is_never_overwritten(coded_run, tmp_path):
    run, judge, coding = coded_run
    path = rooftop.export(coding, format="labels", sample=12, out=tmp_path / "ann.csv")
    filled = [row | {"declines": "Yes" if "refuse" in row["said"] else "No"} for row in read_rows(path)]
    with path.open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, filled[0], delimiter="\t")
        writer.writeheader()
        writer.writerows(filled)
    [agreement] = rooftop.code(run, judge, labels=path, out=coding.folder, report=False).agreement
    assert (agreement.agreement.count, agreement.agreement.n) == (12, 12)
    output = invoke_cli("export", coding.folder, "--format", "labels", "--out", path)
    assert output.exit_code == 2 and "was edited since" in output.stderr


@pytest.mark.parametrize("options", [{"format": "labels", "sample": 0}, {"format": "csv", "sample": 5}])
def test_a_sample_must_be_of_labels_and_hold_a_turn(coded_run, tmp_path, options):
    with pytest.raises(rooftop.InputError, match="--sample"):
        rooftop.export(coded_run[0], out=tmp_path / "a.csv", **options)
