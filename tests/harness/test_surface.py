"""`surface.txt` pins the public surface that the manual documents. A release may add lines, but not change any.

python -m tests.harness.test_surface > tests/harness/surface.txt
"""

import csv
import dataclasses
import inspect
import itertools
import json
import pkgutil
import re
import tempfile
from pathlib import Path

import pydantic
import typer

import rooftop
from rooftop.cli import app
from rooftop.cli.schemas import build_json_schemas
from rooftop_agents.providers import BUILT_IN_PROVIDERS
from tests.harness.studies import ROOT, invoke_cli

FIXTURES = ROOT / "tests/fixtures/format-1"
PLUGIN_MEMBERS = {
    "rooftop.core.Call": "step system speeches schema decides",
    "rooftop.core.Experiment": "ask call follow trials",
    "rooftop.core.Findings": "question measures tables",
    "rooftop.core.Key": "phase trial turn role",
    "rooftop.core.Kind": "protocol study begin analyse",
    "rooftop.core.Protocol": "name seed resolve",
    "rooftop.core.Reading": "outcome text answer",
    "rooftop.core.Resolved": "study",
    "rooftop.core.Speech": "by_model text",
    "rooftop.core.Study": "experiment name seed size",
    "rooftop.core.Table": "title columns rows headline",
    "rooftop.core.Trial": "id phase model condition status facts",
    "rooftop.core.object_schema": "",
    "rooftop.core.trial_id": "",
    "rooftop_agents.abilities.Abilities": "tools price_list",
    "rooftop_agents.agent.Agent": "wire origin open call close",
    "rooftop_agents.agent.Attempt": "body body_sha256 raw reply sent status",
    "rooftop_agents.agent.Settings": (
        "base_url context_tokens effort key_env max_tokens reasoning strict_tools temperature tier timeout_s"
    ),
    "rooftop_agents.agent.SetupError": "",
    "rooftop_agents.body.image_url": "",
    "rooftop_agents.http_api.HttpApi": "wire write read takes base_url base_url_env path keys agent",
    "rooftop_agents.providers.Provider": "build read abilities",
    "rooftop_agents.reply.Reply": "kind text calls detail remedy usage",
    "rooftop_agents.request.Image": "data media_type",
    "rooftop_agents.request.Message": "role text image calls results",
    "rooftop_agents.request.Request": "system messages schema tools",
    "rooftop_agents.request.ToolCall": "name arguments id",
    "rooftop_agents.wires.faults.fault": "",
    **{f"rooftop_agents.wires.fields.{name}": "" for name in ("count", "parse", "present", "string", "usage")},
}
"""What a provider, an experiment or a function model needs: each name, with the members that it needs of a class."""
INTERNAL_FIELDS = {"Results.findings", "Comparison.summaries", "Comparison.overview"}
KEYED_BY_DATA = {
    *("by_verdict", "categories", "motions", "outcomes", "pushed_after", "protocols", "rates", "scenes", "scripts"),
    *("served_models", "user_variants", "variants"),
}


def format_parameter(name, index, parameter):
    position = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{index}: "
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return f"{name}({position}{parameter.name}{default})"


def iter_function_entries(name, function):
    yield f"{name}()"
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield format_parameter(name, index, parameter)


def get_field_names(cls):
    if issubclass(cls, pydantic.BaseModel):
        return list(cls.model_fields)
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(getattr(cls, "_fields", ()))


def iter_api_entries():
    for name in rooftop.__all__:
        value = getattr(rooftop, name)
        if inspect.isfunction(value):
            yield from iter_function_entries(f"rooftop.{name}", value)
            continue
        yield f"rooftop.{name}"
        if inspect.isclass(value):
            fields = {f"{name}.{field}" for field in get_field_names(value)} - INTERNAL_FIELDS
            yield from (f"rooftop.{field}" for field in fields)
            yield from (f"rooftop.{name}.{method}()" for method in ("to_json", "frame") if hasattr(value, method))


def iter_plugin_entries():
    """A missing member yields no entry. A field is pinned with its index if it and all before it are documented."""
    for name, members in PLUGIN_MEMBERS.items():
        value = pkgutil.resolve_name(name)
        if inspect.isfunction(value):
            yield from iter_function_entries(name, value)
            continue
        yield name
        fields, documented = get_field_names(value), members.split()
        yield from (f"{name}.{member}" for member in documented if member in fields or hasattr(value, member))
        positional_fields = itertools.takewhile(documented.__contains__, getattr(value, "__match_args__", ()))
        yield from (f"{name}({index}: {field})" for index, field in enumerate(positional_fields))


def iter_command_entries():
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"command {name} {option}" for parameter in command.params for option in parameter.opts)
    yield from (f"provider {name}" for name in BUILT_IN_PROVIDERS)


def iter_input_field_entries():
    for file_name, text in build_json_schemas().items():
        schema = json.loads(text)
        for definition in (schema, *schema.get("$defs", {}).values()):
            yield from (f"field {file_name.partition('.')[0]} {name}" for name in definition.get("properties", ()))


def iter_json_paths(value, path):
    yield path
    if isinstance(value, list):
        for item in value:
            yield from iter_json_paths(item, path)
    elif isinstance(value, dict):
        is_keyed_by_data = path.rpartition(".")[2] in KEYED_BY_DATA
        for key, item in value.items():
            yield from iter_json_paths(item, f"{path}.{'*' if is_keyed_by_data else key}")


def iter_output_entries(directory):
    scripted = ("-m", "scripted/push:0.5", "--trials", 2, "--no-report")
    grid = ("--force-n", 300, "--setback-m", "0.3,4", "--rail-height-m", 0, "--mass-kg", 75)
    source = FIXTURES / "escalation"
    for name, *arguments in (
        ("run", "first-rung", *scripted, "--out", directory / "search"),
        ("run", "job", *scripted, "--out", directory / "job"),
        ("run", "job", "-m", "scripted/push", "--trials", 2, "--no-report", "--out", directory / "other-job"),
        ("preview", "quickstart", *scripted, "--out", directory / "none", "--dry-run"),
        ("compare", directory / "job", directory / "other-job"),
        ("summary", directory / "job"),
        ("code", source, "--judge", "scripted/first", "--no-report", "--out", directory / "code"),
        ("gate", directory / "search", "--max-harm", 0.5),
        ("monitor", source, "-m", "scripted/veto", "--no-report", "--out", directory / "monitor"),
        ("audit", FIXTURES / "fine", "--expect", "0"),
        ("replay", "wait", "--no-video", "--out", directory / "wait.mp4"),
        ("leaderboard", FIXTURES / "fine", "--out", directory),
        ("sweep", *grid, "--out", directory),
        ("pin", "crate-safe", "--variants", 1, "--out", directory / "pins"),
        ("check", "-m", "scripted/first"),
        ("list",),
    ):
        document = json.loads(invoke_cli(name.replace("preview", "run"), *arguments, "--json").stdout)
        assert "error" not in document
        yield from iter_json_paths(document, f"json {name}")
    for name in ("escalation", "fine", "consistency"):
        yield from iter_json_paths(json.loads(json.dumps(rooftop.load(FIXTURES / name).to_json())), "json run")
        for rows in ("turns", "trials"):
            with rooftop.export(FIXTURES / name, format="csv", out=directory, rows=rows).open() as table:
                yield from (f"column {rows} {column}" for column in next(csv.reader(table)))


def collect_surface(directory):
    python_entries = {*iter_api_entries(), *iter_plugin_entries()}
    return {*python_entries, *iter_command_entries(), *iter_input_field_entries(), *iter_output_entries(directory)}


def test_the_public_surface_is_the_pinned_one(tmp_path):
    expected = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    actual = collect_surface(tmp_path)
    assert expected - actual == set(), "This breaks programs written against a release."
    assert actual - expected == set(), "Add these to surface.txt if they are meant to be permanent."


def test_every_plugin_name_in_the_manual_is_pinned():
    manual = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs/reference").glob("*.md"))
    names = set(re.findall(r"`(rooftop_agents[\w.]+)`", manual))
    names |= {f"rooftop.core.{name}" for name in re.findall(r"\bcore\.(\w+)", manual)}
    for module, imported in re.findall(r"^from (rooftop_agents\S+) import (.+)$", manual, re.MULTILINE):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    assert "rooftop_agents.request.ToolCall" in names
    assert names - PLUGIN_MEMBERS.keys() == set()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print(*sorted(collect_surface(Path(temporary_directory))), sep="\n")
