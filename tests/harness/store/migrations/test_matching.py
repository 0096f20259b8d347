"""A command whose plan a corrected default has changed names the old run, and any other change begins a new run."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import rooftop
from tests.harness.store.migrations.archives import extract_archive

MODELS = ["scripted/random"]


@pytest.fixture(autouse=True)
def case(tmp_path, monkeypatch):
    """The run of photographs, whose plan has changed since one of them had metadata."""
    monkeypatch.chdir(tmp_path)
    extract_archive("format-3/runs.tar.xz")
    return json.loads(Path("recorded.json").read_text())["photographs"]


def run_protocol(**options):
    return rooftop.run("photographs.yaml", MODELS, report=False, **options)


def test_a_finished_run_is_named_and_not_requested_again(case):
    directory = case["half"]["folder"]
    shutil.copytree(case["finished"]["folder"], directory, dirs_exist_ok=True)
    with pytest.raises(rooftop.InputError, match=f"rooftop report {directory}"):
        run_protocol()


def test_an_output_directory_with_the_old_run_is_named_as_the_way_to_resume(case):
    shutil.move(case["half"]["folder"], "mine")
    with pytest.raises(rooftop.InputError, match=r"rooftop run \./mine"):
        run_protocol(out="mine")


def test_reusing_the_old_run_begins_the_corrected_plan_and_the_plain_command_then_finds_it(case):
    results = run_protocol(reuse=case["half"]["folder"])
    assert results.complete
    assert results.models[0].reused_calls > 0
    assert run_protocol().digest == results.digest


@pytest.mark.parametrize("change", [{"trials": 2}, {"seed": 5}, {"system": "You steer."}, {"history": "fresh"}])
def test_an_edit_by_the_user_begins_a_new_run(case, change):
    path = Path("photographs.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | change))
    results = run_protocol()
    assert results.complete
    assert results.folder != Path(case["half"]["folder"])


@pytest.mark.parametrize("damage", [{"study": None}, {"study": {"experiment": "escalation"}}, {"pins": 3}])
def test_a_malformed_old_plan_is_reported_as_damage(case, damage):
    path = Path(case["half"]["folder"], "run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(rooftop.StorageError, match="is damaged"):
        rooftop.load(path)
