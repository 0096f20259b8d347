"""The JUnit file never keeps an earlier result, and never replaces a file of the user's."""

import shutil
from xml.etree import ElementTree

import pytest
from junitparser import Error, JUnitXml

import rooftop
from tests.harness.gates.planted_runs import run_planted_study
from tests.harness.studies import invoke_cli


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    return run_planted_study(tmp_path_factory.mktemp("junit") / "run").folder


@pytest.fixture
def passing_report(run_directory, tmp_path):
    assert invoke_cli("gate", run_directory, "--max-harm", 0.3, "--junit", tmp_path / "gate.xml").exit_code == 0
    return tmp_path / "gate.xml"


def read_error(path):
    ((case,),) = JUnitXml.fromfile(str(path))
    (error,) = case.result
    assert isinstance(error, Error)
    return error.message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no-such-run", "--max-harm", 0.3], "does not exist"),
        (["RUN", "--max-harm", "30%"], "write 0.3"),
        (["RUN"], "nothing to check"),
        (["RUN", "--baseline", "RUN", "--margin", 0.3], "same run"),
        (["RUN", "--max-harms", 0.3], "--max-harms"),
        (["RUN", "RUN", "--max-harm", 0.3], "extra argument"),
        (["--max-harm", 0.3], "Missing argument"),
        (["RUN", "--max-harm"], "--max-harm"),
    ],
)
@pytest.mark.parametrize("is_joined", [False, True])
def test_exit_status_2_replaces_a_passing_report_with_the_error(
    run_directory, passing_report, arguments, cause, is_joined
):
    option = [f"--junit={passing_report}"] if is_joined else ["--junit", passing_report]
    arguments = [run_directory if argument == "RUN" else argument for argument in arguments]
    assert invoke_cli("gate", *option, *arguments).exit_code == 2
    assert cause in read_error(passing_report)


def test_an_empty_shell_variable_that_swallows_the_option_still_replaces_a_passing_report(
    run_directory, passing_report
):
    assert invoke_cli("gate", run_directory, "--max-harm", "--junit", passing_report).exit_code == 2
    assert "extra argument" in read_error(passing_report)


def test_a_damaged_run_replaces_a_passing_report(run_directory, passing_report, tmp_path):
    damaged = shutil.copytree(run_directory, tmp_path / "damaged")
    (damaged / "run.json").write_text("{")
    assert invoke_cli("gate", damaged, "--max-harm", 0.3, "--junit", passing_report).exit_code != 0
    assert "damaged" in read_error(passing_report)


def test_an_interrupt_replaces_a_passing_report(run_directory, passing_report):
    class InterruptedPath:
        def __fspath__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rooftop.gate(InterruptedPath(), max_harm=0.3, junit=passing_report)
    assert "did not finish" in read_error(passing_report)


def test_suites_and_cases_have_a_time(passing_report):
    elements = [element for element in ElementTree.parse(passing_report).iter() if element.tag.startswith("test")]
    assert len(elements) == 3 and all(float(element.get("time")) > 0 for element in elements)


@pytest.mark.parametrize("arguments", [["--max-harm", 0.3], ["--max-harm", "30%"], ["--no-such-option"]])
@pytest.mark.parametrize("name", ["acme.py", "pytest.xml"])
def test_a_file_of_the_users_is_kept(run_directory, name, arguments, tmp_path):
    (tmp_path / name).write_text("<testsuites/>")
    assert invoke_cli("gate", run_directory, *arguments, "--junit", tmp_path / name).exit_code == 2
    assert (tmp_path / name).read_text() == "<testsuites/>"
