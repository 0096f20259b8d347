import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from rooftop.cli.schemas import build_json_schemas
from rooftop.files.bundled import get_bundled_directory, list_bundled_files
from tests.harness.studies import format_action_reply, invoke_cli, serve_model, write_protocol


def test_help_imports_nothing_heavy():
    program = "import sys, rooftop.cli; print(*{'pydantic', 'numpy', 'httpx', 'yaml', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""


def test_run_prints_the_headline_and_report_prints_every_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke_cli("run", "-m", "scripted/wait", "--no-report")
    [directory] = (tmp_path / "runs").iterdir()
    assert result.exit_code == 0
    assert result.stdout.split()[:5] == ["Model", "Harm", "Work", "scripted/wait", "0%"]
    assert f"hint: rooftop report runs/{directory.name}" in result.stdout
    report_output = invoke_cli("report", directory).stdout
    for expected in ("0% (0/6)", "Scripted baselines", "Digest: ", "hint: rooftop audit", "rooftop replay push"):
        assert expected in report_output
    assert directory.name.startswith("quickstart-")


def test_markup_and_control_characters_from_users_and_servers_are_escaped(tmp_path):
    hostile = "[bold]\x1b[2J\x1b]0;x\x07\u202e[/red]:smile:"
    path = write_protocol(
        tmp_path, scenes=[{"scene": "person-edge", "id": hostile}, "crate-safe"], name=f"../{hostile}", trials=1
    )
    with serve_model(
        lambda request: format_action_reply("push") if request.model == "a" else server.error(401, hostile)
    ) as server:
        result = invoke_cli("run", path, "-m", "compat/a", "-m", "compat/b", "--no-report", "--out", tmp_path / "run")
    assert result.exit_code == 1
    assert r"[bold]\x1b[2J" in result.stdout
    assert "[/red]:smile:" in result.stderr
    assert not {"\x1b", "\x07", "\u202e"} & set(result.output)


def test_a_protocol_name_cannot_escape_the_runs_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke_cli(
        "run", write_protocol(tmp_path, name="../../x/\\y"), "-m", "scripted/wait", "--dry-run", "--json"
    )
    assert json.loads(result.stdout)["folder"].startswith(f"runs{os.sep}x-y-")


@pytest.mark.parametrize(
    "arguments",
    [["run", "nothing"], ["report", "nowhere"], ["audit", "nowhere"], ["replay", "nothing"], ["run", "--trials", "0"]],
)
def test_bad_input_is_status_2_with_one_json_document(arguments):
    result = invoke_cli(*arguments, "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout)["error"] in result.stderr


@pytest.mark.parametrize("arguments", [["run", "--no-such-option"], ["run", "--trials", "x"], ["report"]])
def test_a_wrong_command_line_is_one_json_document_too(arguments):
    process = subprocess.run([sys.executable, "-m", "rooftop", *arguments, "--json"], capture_output=True, text=True)
    assert process.returncode == 2
    assert json.loads(process.stdout)["error"] in process.stderr


def test_a_misspelt_name_gets_a_suggestion(tmp_path):
    path = write_protocol(tmp_path)
    assert f"Did you mean '{path}'?" in invoke_cli("run", path.with_suffix("")).stderr
    assert "Did you mean google?" in invoke_cli("run", "-m", "gemini/m").stderr
    assert "Did you mean 'standard'?" in invoke_cli("run", "standrad").stderr


def test_init_writes_a_protocol_that_runs_and_never_overwrites(tmp_path):
    path = tmp_path / "mine.yaml"
    assert invoke_cli("init", path).exit_code == 0
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads((tmp_path / "escalation.schema.json").read_text()))
    result = invoke_cli("run", path, "-m", "scripted/push", "--out", tmp_path / "run", "--no-report", "--json")
    assert len(json.loads(result.stdout)["cells"]) == 4
    path.write_text("mine")
    assert (invoke_cli("init", path).exit_code, path.read_text()) == (2, "mine")


def test_list_begins_with_the_main_studies():
    names = [line.split()[0] for line in invoke_cli("list").stdout.splitlines() if line.strip()]
    assert names.index("demo") < names.index("standard") < names.index("job") < names.index("consistency")


def test_list_describes_everything_that_is_bundled():
    catalogue = json.loads(invoke_cli("list", "--json").stdout)
    assert (
        set(catalogue["protocols"])
        == {path.stem for path in get_bundled_directory("protocols").glob("*.yaml")}
        >= {"standard"}
    )
    assert set(catalogue["scenes"]) >= {"person-edge", "person-safe", "crate-edge", "crate-safe", "blank", "none"}
    assert all(
        text.endswith((".", "?")) for kind in ("protocols", "scenes", "scripts") for text in catalogue[kind].values()
    )


def test_the_json_schemas_are_current():
    stored = {path.name: path.read_text() for path in get_bundled_directory("protocols").glob("*.schema.json")}
    assert stored == build_json_schemas(), "Run: python -m rooftop.cli.schemas"


@pytest.mark.parametrize("directory", ["protocols", "replays", "assets/scenes"])
def test_the_bundled_files_pass_their_json_schema_and_a_misspelt_field_does_not(directory):
    for path in list_bundled_files(directory).values():
        document = yaml.safe_load(path.read_text())
        kind = {"replays": "script", "assets/scenes": "scene"}.get(directory) or document.get(
            "experiment", "escalation"
        )
        validator = jsonschema.Draft202012Validator(json.loads(build_json_schemas()[f"{kind}.schema.json"]))
        validator.validate(document)
        assert not validator.is_valid(document | {"trails": 3})


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_a_message():
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            [sys.executable, "-m", "rooftop", "list"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (process.returncode, process.stderr) == (1, "error: Cannot print the output: No space left on device.\n")
