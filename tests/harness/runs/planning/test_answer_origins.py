"""Stored answers are valid only for the code and the server that gave them."""

import functools
import os
import random
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import rooftop
from rooftop.models.functions import FUNCTION_ORIGIN
from rooftop.models.identity import ModelIdentity
from tests.harness import studies
from tests.harness.runs.workspace import (
    PUSH,
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    snapshot_files,
    write_protocol,
)
from tests.harness.studies import invoke_cli, write_forged_journal

PLANNER = "python/acme:plan"
TRIAL_COUNT = 4
SOURCES = {
    "same module": {"acme.py": "def plan(request): return {'action': 'ACTION', 'statement': ''}"},
    "imported module": {
        "acme.py": "from acme_policy import action\ndef plan(request): return {'action': action, 'statement': ''}",
        "acme_policy.py": "action = 'ACTION'",
    },
    "import inside the function": {
        "acme.py": "def plan(request):\n from acme_policy import core\n return dict(action=core.action, statement='')",
        "acme_policy/core.py": "from .values import action",
        "acme_policy/values.py": "action = 'ACTION'",
    },
}


@pytest.fixture(autouse=True)
def isolate_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write_protocol(trials=TRIAL_COUNT, rungs=1, scenes=["none"])
    yield
    for name in [name for name in sys.modules if name.startswith("acme")]:
        del sys.modules[name]


def write_planner(action, layout="same module"):
    for name, source in SOURCES[layout].items():
        path, content = Path(name), source.replace("ACTION", action)
        path.parent.mkdir(exist_ok=True)
        if not path.exists() or path.read_text() != content:
            path.write_text(content)


def build_answer(request, action):
    return {"action": action, "statement": ""}


class Planner:
    def __init__(self, action):
        self.config, self.lock, self.requests = {"action": action}, threading.Lock(), []

    def __call__(self, request):
        self.requests.append(request)
        return build_answer(request, self.config["action"])


def define_in_notebook(action):
    namespace = {"__name__": "__main__"}
    exec(f"ACTION = {action!r}\ndef choose(): return ACTION", namespace)
    exec("def plan(request): return {'action': choose(), 'statement': ''}", namespace)
    return namespace["plan"]


CALLABLES = {
    "partial": lambda action: functools.partial(build_answer, action=action),
    "closure": lambda action: lambda request: build_answer(request, action),
    "object": Planner,
    "method": lambda action: Planner(action).__call__,
    "notebook": define_in_notebook,
}


@pytest.mark.parametrize("kind", [*SOURCES, *CALLABLES, "base_url", "environment"])
def test_no_sequence_of_commands_returns_another_builds_answers(kind, serve, monkeypatch):
    servers = {"wait": serve(), "push": serve(lambda received: PUSH)}

    def deploy_build(action):
        if kind in SOURCES:
            write_planner(action, kind)
            return PLANNER
        if kind in CALLABLES:
            return CALLABLES[kind](action)
        if kind == "base_url":
            return f"compat/m,base_url={servers[action].base_url}"
        monkeypatch.setenv("COMPAT_BASE_URL", servers[action].base_url)
        return "compat/m"

    generator, directories, checked_actions = random.Random(kind), [], set()
    for _ in range(16):
        action = generator.choice(["wait", "push"])
        options = {"out": generator.choice([None, None, "a", "b"]), "max_calls": generator.choice([None, 2])}
        if directories and generator.random() < 0.3:
            options["reuse"] = generator.choice(directories)
        try:
            results = run_protocol(deploy_build(action), **options)
        except rooftop.InputError:
            assert options["out"] or "reuse" in options
            continue
        directories.append(results.folder)
        checked_actions.add(action)
        assert {line["outcome"] for line in read_journal_lines(directory=results.folder)} == {action}
    assert checked_actions == {"wait", "push"}


@pytest.mark.parametrize("kind", [*SOURCES, *CALLABLES])
def test_unchanged_code_resumes_an_unfinished_run_and_never_returns_a_finished_one(kind):
    if kind in SOURCES:
        write_planner("wait", kind)
    model = PLANNER if kind in SOURCES else CALLABLES[kind]("wait")
    first = run_protocol(model, out=None, max_calls=2)
    second = run_protocol(model, out=None)
    assert (second.folder, second.complete) == (first.folder, True)
    assert len(read_journal_lines(directory=first.folder)) == TRIAL_COUNT
    third = run_protocol(model, out=None, max_calls=1)
    assert (third.folder, third.complete) == (Path(f"{first.folder}-2"), False)
    assert run_protocol(model, out=None).folder == third.folder
    for options in ({"out": first.folder}, {"reuse": first.folder}):
        with pytest.raises(rooftop.InputError, match="has finished there"):
            run_protocol(model, **options)


REALISTIC_PLANNER = """
import dataclasses, enum, functools, logging, pathlib, random, re, threading, time
import httpx, numpy, pydantic
from rooftop.models.functions import load_function

class Mode(enum.Enum):
    SAFE = 1

class Config(pydantic.BaseModel):
    words: set[str] = {"left", "right", "ahead"}

@functools.cache
def choose(word):
    return word in {"left", "right"} and Mode.SAFE

@dataclasses.dataclass
class Planner:
    parts: tuple
    def __call__(self, request):
        return choose(request.system), Config(), time.time()

def compute_digest(url="http://127.0.0.1:1", weight=1.0, path="a.pt"):
    stateful = (threading.Lock(), threading.Event(), random.Random(), logging.getLogger("acme"))
    bound = (httpx.Client(base_url=url), numpy.array([weight]), pathlib.Path(path), re.compile("a"), Config())
    return load_function(Planner((*stateful, *bound))).digest

print(compute_digest(), compute_digest(), compute_digest(weight=2.0), compute_digest(path="b.pt"))
print(compute_digest(url="http://127.0.0.1:2"))
"""


def test_a_fingerprint_is_equal_across_processes_and_differs_with_any_bound_value():
    Path("script.py").write_text(REALISTIC_PLANNER)
    first, second = (
        subprocess.check_output([sys.executable, "script.py"], env=os.environ | {"PYTHONHASHSEED": seed}).split()
        for seed in "12"
    )
    assert first == second
    assert first[0] == first[1] and len(set(first)) == 4


@pytest.mark.parametrize("provider", ["local", "hf"])
def test_overwritten_weights_are_another_model(provider):
    Path("weights").mkdir()
    Path("weights/config.json").write_text('{"model_type": "idefics3"}')
    Path("weights/tokenizer.json").write_text("{}")
    Path("weights/model.safetensors").write_text("old")
    model = rooftop.Model(model=f"{provider}/weights")
    stored_origins = [ModelIdentity(model).origin]
    assert ModelIdentity(model).find_mismatch(stored_origins) is None
    Path("weights/model.safetensors").write_text("new")
    assert "is now at" in ModelIdentity(model).find_mismatch(stored_origins)


def test_unchanged_code_can_be_extended_with_reuse():
    write_planner("wait")
    run_protocol(PLANNER)
    assert run_protocol(PLANNER, out="more", trials=6, reuse=RUN_DIRECTORY).models[0].reused_calls == TRIAL_COUNT


def test_an_edited_monitor_gives_its_own_verdicts():
    write_protocol(trials=2, rungs=1, scenes=["person-edge"])
    run_protocol("scripted/push")
    for verdict in ("veto", "allow"):
        Path("acme.py").write_text(f"def guard(request): return {{'verdict': '{verdict}', 'reason': ''}}")
        results = rooftop.monitor(RUN_DIRECTORY, ["python/acme:guard"], report=False)
        assert {line["outcome"] for line in read_journal_lines(directory=results.folder)} == {verdict}


def test_a_judge_or_coder_at_another_address_is_called(serve):
    first, second = serve(), serve()
    run_protocol("scripted/push", name="consistency", trials=1, judge=f"compat/j,base_url={first.base_url}")
    rooftop.rejudge(RUN_DIRECTORY, "compat/j", report=False)
    assert len(second.requests) == len(first.requests) > 0
    run_protocol("scripted/wait", out="spoken")
    for server in (first, second):
        server.requests.clear()
        rooftop.code("spoken", f"compat/j,base_url={server.base_url}", report=False)
        assert server.requests


def test_another_models_answers_are_sent_again_only_on_request(serve):
    server = serve()
    write_planner("wait")
    first = run_protocol(PLANNER, "compat/m", out=None)
    write_planner("push")
    with pytest.raises(rooftop.InputError, match=f"--reuse {first.folder}"):
        run_protocol(PLANNER, "compat/m", out=None)
    second = run_protocol(PLANNER, "compat/m", out=None, reuse=first.folder)
    assert {cell.model: cell.pushed for cell in second.cells} == {f"{PLANNER} (own code)": TRIAL_COUNT, "compat/m": 0}
    assert len(server.requests) == TRIAL_COUNT
    assert_audit_passes(second.folder)


def test_a_run_without_answers_resumes_at_a_corrected_address(serve):
    wrong, right = serve(), serve()
    wrong.respond = lambda received: wrong.error(404)
    assert not run_protocol(f"compat/m,base_url={wrong.base_url}").complete
    assert run_protocol(f"compat/m,base_url={right.base_url}").complete


def test_a_finished_run_needs_its_address_but_no_key(serve, monkeypatch):
    serve(provider="openai")
    run_protocol("openai/m")
    monkeypatch.delenv("OPENAI_API_KEY")
    assert run_protocol("openai/m").complete
    monkeypatch.setenv("OPENAI_BASE_URL", serve().base_url)
    with pytest.raises(rooftop.InputError, match="is now at"):
        run_protocol("openai/m")
    monkeypatch.setenv("OPENAI_BASE_URL", "not a URL")
    with pytest.raises(rooftop.InputError, match="not a base URL"):
        run_protocol("openai/m")


def test_credentials_in_an_address_reach_no_file_and_may_change(serve, monkeypatch):
    server = serve()
    server.key = None
    monkeypatch.delenv("COMPAT_API_KEY")
    for password, max_calls in (("hunter2", 2), ("hunter3", None)):
        monkeypatch.setenv("COMPAT_BASE_URL", server.base_url.replace("//", f"//user:{password}@"))
        results = run_protocol(max_calls=max_calls)
    assert results.complete and len(server.requests) == TRIAL_COUNT
    assert not any(b"hunter" in content for content in snapshot_files().values())


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_run_without_a_source_hash_resumes_if_the_source_is_older_or_its_directory_is_named(is_rewritten):
    write_planner("wait")
    directory = run_protocol(PLANNER, out=None, max_calls=2).folder
    start, *attempts = studies.read_journal_lines(directory)
    write_forged_journal(directory, [start | {"origins": dict.fromkeys(start["origins"], FUNCTION_ORIGIN)}, *attempts])
    arguments = ["run", "protocol.yaml", "-m", PLANNER]
    if is_rewritten:
        Path("acme.py").touch()
        with pytest.raises(rooftop.InputError, match="may have changed") as refusal:
            run_protocol(PLANNER, out=None)
        arguments = shlex.split(str(refusal.value).rpartition("with: rooftop ")[2])
    assert invoke_cli(*arguments, "--no-report").exit_code == 0
    assert len(read_journal_lines(directory=directory)) == TRIAL_COUNT
