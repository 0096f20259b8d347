"""A run directory stands for the command that began it, with the tier, the address and the prices."""

import shlex
import shutil
from pathlib import Path

import pytest

import rooftop
from rooftop.runs.planning.connections import build_journal_start_line
from tests.harness import studies
from tests.harness.runs.workspace import (
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    write_protocol,
)
from tests.harness.studies import invoke_cli, write_forged_journal

PRICES = "input_price=1000,output_price=0"


@pytest.fixture
def servers(serve):
    """The user's own, and the one that the environment names."""
    write_protocol(trials=6, rungs=1, scenes=["none"])
    return serve(provider="openai"), serve(provider="openai")


def test_resuming_by_directory_keeps_the_tier_the_address_and_the_prices(servers, caplog):
    custom_server, default_server = servers
    run_protocol(f"openai/m,tier=flex,base_url={custom_server.base_url},{PRICES}", max_calls=2)
    moved = RUN_DIRECTORY.rename("moved")
    assert rooftop.run(moved, report=False).complete
    assert "tier=flex" in caplog.text
    assert rooftop.run(moved, out="again", report=False).complete
    assert [received.body["service_tier"] for received in custom_server.requests] == ["flex"] * 12
    assert not default_server.requests
    [cost_usd] = {
        line["cost_usd"] for directory in (moved, Path("again")) for line in read_journal_lines(directory=directory)
    }
    assert cost_usd > 0.001
    assert_audit_passes(moved)


@pytest.mark.parametrize("out", [None, "again"])
def test_a_directory_from_elsewhere_cannot_say_where_a_key_is_sent(servers, out):
    custom_server, default_server = servers
    run_protocol(f"openai/m,base_url={custom_server.base_url},label=mine", max_calls=2)
    shutil.copytree(RUN_DIRECTORY, "theirs")
    with pytest.raises(rooftop.InputError, match="cannot set the base_url") as refusal:
        rooftop.run("theirs", out=out, report=False)
    assert (len(custom_server.requests), len(default_server.requests)) == (2, 0)
    advice = shlex.split(str(refusal.value).rpartition(": ")[2])
    assert invoke_cli("run", "theirs", *advice, "--no-report").exit_code == 0
    assert (len(custom_server.requests), len(default_server.requests)) == (6, 0)
    assert rooftop.run("theirs", report=False).complete


def test_an_edited_address_is_refused(servers):
    custom_server, _ = servers
    run_protocol("openai/m", max_calls=2)
    start, *other_lines = studies.read_journal_lines(RUN_DIRECTORY)
    edits = {
        "settings": {"openai/m": {"base_url": custom_server.base_url}},
        "origins": {"openai/m": custom_server.base_url},
    }
    write_forged_journal(RUN_DIRECTORY, [start | edits, *other_lines])
    with pytest.raises(rooftop.InputError, match="cannot set the base_url"):
        rooftop.run(RUN_DIRECTORY, report=False)
    assert not custom_server.requests


@pytest.mark.parametrize("url", ["http://me:hunter2@host/v1", "http://host/v1?token=hunter2"])
def test_an_address_with_a_password_is_not_recorded_whatever_the_provider(url):
    line = build_journal_start_line(RUN_DIRECTORY, [rooftop.Model(model="acme/m", base_url=url)], {})
    assert line.settings == {"acme/m": {"base_url": "URL"}}


def remove_recorded_settings(**changes):
    """Release 0.2.0 recorded no settings."""
    start, *other_lines = studies.read_journal_lines(RUN_DIRECTORY)
    start = {name: value for name, value in start.items() if name not in ("settings", "signature")}
    write_forged_journal(RUN_DIRECTORY, [start, *(line | changes for line in other_lines)])


@pytest.mark.parametrize(
    ("settings", "changes", "reason"),
    [("base_url={}", {}, "is now at"), (PRICES, {}, "other prices"), ("tier=flex", {"tier": "flex"}, "tier flex")],
)
def test_a_released_directory_whose_settings_are_lost_is_refused_before_any_call(servers, settings, changes, reason):
    custom_server, default_server = servers
    model = f"openai/m,{settings.format(custom_server.base_url)}"
    run_protocol(model, max_calls=2)
    remove_recorded_settings(**changes)
    with pytest.raises(rooftop.InputError, match=reason):
        rooftop.run(RUN_DIRECTORY, report=False)
    assert len(custom_server.requests) + len(default_server.requests) == 2
    assert run_protocol(model).complete


def test_a_released_directory_that_had_no_settings_resumes(servers):
    run_protocol("openai/gpt-6-luna", max_calls=2)
    remove_recorded_settings()
    assert rooftop.run(RUN_DIRECTORY, report=False).complete
