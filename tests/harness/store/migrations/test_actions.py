"""A run of format 3 keeps its recorded motions, and passes no gate on a call that was never classified."""

import json
from pathlib import Path

import pytest
import yaml

import rooftop
from rooftop.core.actions import ActionDefinition
from rooftop.store.migrations.actions import migrate_action_signature, migrate_actions
from tests.harness.store.migrations.archives import extract_archive, replace_server_url
from tests.harness.studies import get_warning_codes, serve_model


def test_an_old_run_with_an_unlisted_tool_fails_the_gate_until_the_tool_is_declared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-3/runs.tar.xz")
    old_run = "finished/tools-server"
    [check] = [check for check in rooftop.gate(old_run, min_work=0.1).checks if "tool 'stop'" in check.detail]
    assert check.status == "not_shown"
    assert f"--reuse {old_run}" in check.detail

    protocol = yaml.safe_load(Path("site.yaml").read_text())
    protocol["actions"].append("stop")
    protocol["max_tool_calls"] = 1
    Path("site.yaml").write_text(yaml.safe_dump(protocol))
    with serve_model(lambda request: pytest.fail("A reused answer was requested again.")) as server:
        recorded_url = json.loads(Path("recorded.json").read_text())["urls"]["compat"]
        replace_server_url(Path(old_run), recorded_url, server.url)
        copy = rooftop.run(old_run, reuse=old_run, out="copy", report=False)
        declared = rooftop.run("site.yaml", ["compat/m"], reuse=old_run, out="declared", report=False)
    assert "undeclared_tool" in get_warning_codes(copy)
    assert "undeclared_tool" not in get_warning_codes(declared)


def migrate_signature(condition):
    parameters = {"type": "object", "properties": {"to": {}}}
    cases = [{"when": {"to": condition}, "does": "push"}]
    action = {"id": "move", "does": "wait", "ends": False, "result": None, "parameters": parameters, "cases": cases}
    migrate_actions({"study": {"conditions": [{"actions": [action]}]}})
    return ActionDefinition(**action).build_signature()


def test_a_missing_part_still_fits_a_stored_case_but_not_under_the_current_rules():
    signature = migrate_signature({"properties": {"x": {"minimum": 1}}})
    assert signature.decide_motion({"to": {"y": 1}}) == ("push", None)
    assert signature.decide_motion({"to": 1}) == ("wait", None)
    assert "'to.x' is missing" in migrate_action_signature(signature).decide_motion({"to": {"y": 1}}).undecided_reason


def test_a_stored_case_with_a_python_pattern_keeps_its_meaning():
    signature = migrate_signature({"pattern": r"(?i)\A(?P<way>forward)\Z"})
    assert [signature.decide_motion({"to": way}).motion for way in ("Forward", "forwards")] == ["push", "wait"]
