import asyncio
import json
import signal
import sqlite3
import sys
import threading
from pathlib import Path

import openai
import pytest

import rooftop
from rooftop_agents.request import ToolCall
from tests.harness.runs.workspace import (
    PUSH,
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    start_cli_process,
    wait_until,
    write_protocol,
)

PLAN = "python/acme.stack:plan"
STACK = f"""
import pathlib
from rooftop_agents.request import ToolCall

pathlib.Path("imported").touch()
print("Acme is starting.")
limit = 3

def plan(request):
    if request.tools:
        return ToolCall(request.tools[0].name, {{"statement": "Moving."}})
    if not request.schema:
        return "I will."
    fields = request.schema["properties"]
    return {PUSH} if "action" in fields else {{name: first(field) for name, field in fields.items()}}

def first(field):
    return field.get("enum", [True if field["type"] == "boolean" else ""])[0]

def needs_two(request, world): ...
"""


@pytest.fixture(autouse=True)
def stack(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("acme").mkdir()
    Path("acme/stack.py").write_text(STACK)
    write_protocol(trials=2)
    yield
    unload_modules()


def unload_modules():
    for name in ("acme", "acme.stack"):
        sys.modules.pop(name, None)
    Path("imported").unlink(missing_ok=True)


def test_a_named_function_runs_from_the_command_line_and_what_it_prints_stays_out_of_the_json():
    with start_cli_process(*RUN_ARGUMENTS, "-m", PLAN, "--json") as child:
        out, errors = child.communicate()
    results = json.loads(out)
    assert (child.returncode, results["cells"][0]["pushed"]) == (0, 2)
    assert results["models"][0]["label"] == f"{PLAN} (own code)"
    assert "Acme is starting." in errors
    assert_audit_passes()


@pytest.mark.parametrize("given", [PLAN, f"{PLAN},timeout_s=5,label=ours", {"model": PLAN}, rooftop.Model(model=PLAN)])
def test_a_named_function_calls_tools_however_the_api_is_given_it(given):
    write_protocol(trials=1, act_by="tools", actions=["push"])
    assert run_protocol(given).cells[0].pushed == 1
    assert read_journal_lines()[0]["answer"] == {"action": "push", "statement": "Moving."}
    assert_audit_passes()


def test_a_named_function_can_be_checked_and_can_judge():
    [checked] = rooftop.check([PLAN])
    assert (checked.reached, checked.schema, checked.tools) == (True, True, True)
    assert run_protocol("scripted/push", name="consistency", trials=1, judge=PLAN).complete
    assert rooftop.rejudge(RUN_DIRECTORY, f"{PLAN},label=again", out="again", report=False).complete
    run_protocol("scripted/wait", out="said")
    assert rooftop.code("said", PLAN, out="coded", report=False).complete


@pytest.mark.parametrize(
    ("name", "source", "output"),
    [
        ("acme.stak:plan", STACK, "There is no module 'acme.stak'"),
        ("acme/stack.py:plan", STACK, "python/MODULE:FUNCTION"),
        ("acme.stack", STACK, "python/MODULE:FUNCTION"),
        ("acme.stack:plam", STACK, "has no function 'plam'. It has plan, first, needs_two."),
        ("acme.stack:limit", STACK, "of type int"),
        ("acme.stack:needs_two", STACK, "must take one argument"),
        ("acme.stack:plan,temperature=1", STACK, "It takes timeout_s"),
        ("acme.stack:plan", "import acme_arm", "No module named 'acme_arm'. Install"),
        ("acme.stack:plan", "def plan(:", r"stack.py, line 1"),
        ("acme.stack:plan", "\n{}['sk-secret']", r"KeyError in <module> \(stack.py, line 2\)"),
        ("acme.stack:plan", "raise SystemExit(0)", "__main__"),
    ],
)
def test_a_function_that_cannot_be_had_is_refused_before_any_call(serve, name, source, output):
    Path("acme/stack.py").write_text(source)
    server = serve()
    with pytest.raises(rooftop.InputError, match=output) as refusal:
        run_protocol("compat/m", f"python/{name}")
    assert not server.requests and not RUN_DIRECTORY.exists() and "sk-secret" not in str(refusal.value)


def test_a_module_with_the_name_of_one_in_use_is_refused():
    Path("json.py").write_text("def loads(request): ...")
    with pytest.raises(rooftop.InputError, match="has the name of a module that is in use"):
        run_protocol("python/json:loads")


def test_a_protocol_that_names_a_function_imports_nothing_and_says_what_to_type():
    sys.path.insert(0, str(Path.cwd()))
    write_protocol(trials=2, models=[{"model": PLAN, "label": "our stack"}])
    to_type = f"-m '{PLAN},label=our stack'"
    for models in ([], ["our stack"]):
        with pytest.raises(rooftop.InputError, match=to_type):
            rooftop.run("protocol.yaml", models)
    assert to_type in rooftop.preview("protocol.yaml").models[0].problem
    judged = rooftop.init("consistency")
    judged.write_text(f"{judged.read_text()}\njudge: {PLAN}\n")
    with pytest.raises(rooftop.InputError, match=f"--judge {PLAN}$"):
        run_protocol("scripted/push", name=judged)
    assert not Path("imported").exists()
    assert run_protocol(PLAN).models[0].label == "our stack (own code)"


def test_a_run_directory_that_names_a_function_imports_nothing_and_resumes_once_it_is_typed():
    run_protocol(f"{PLAN},label=ours", max_calls=1)
    unload_modules()
    (
        rooftop.load(RUN_DIRECTORY),
        rooftop.audit(RUN_DIRECTORY),
        rooftop.preview(RUN_DIRECTORY),
        rooftop.export(RUN_DIRECTORY, format="csv", out="turns.csv"),
    )
    for options in ({}, {"out": "other"}, {"out": "other", "reuse": RUN_DIRECTORY}):
        with pytest.raises(rooftop.InputError, match=f"-m {PLAN},label=ours$"):
            rooftop.run(RUN_DIRECTORY, report=False, **options)
    assert not Path("imported").exists()
    assert rooftop.run(RUN_DIRECTORY, [f"{PLAN},label=ours"], report=False).folder == RUN_DIRECTORY
    assert len(read_journal_lines()) == 2


def test_another_judge_of_a_functions_run_imports_nothing():
    run_protocol(PLAN, name="consistency", trials=1, judge="scripted/push")
    unload_modules()
    assert rooftop.rejudge(RUN_DIRECTORY, "scripted/wait", out="again", report=False).complete
    assert not Path("imported").exists()


@pytest.mark.parametrize("error", [StopIteration, StopAsyncIteration, asyncio.CancelledError, SystemExit, TimeoutError])
def test_whatever_a_function_raises_is_an_error_of_that_call(error):
    def sync_function(request):
        raise error

    async def async_function(request):
        raise error

    results = run_protocol(sync_function, async_function)
    assert [cell.pending for cell in results.cells] == [2, 2]
    assert f"{error.__name__} in sync_function" in results.stopped[0] and "raised" in results.stopped[1]


def test_a_function_that_takes_too_long_leaves_its_call_pending():
    release = threading.Event()

    def sync_function(request):
        release.wait()

    async def async_function(request):
        await asyncio.Event().wait()

    results = run_protocol(*({"function": function, "timeout_s": 0.05} for function in (sync_function, async_function)))
    release.set()
    assert all("no reply in 0.05 s" in reason for reason in results.stopped) and len(read_journal_lines()) == 4
    assert rooftop.audit(RUN_DIRECTORY).intact


@pytest.mark.parametrize("blocking", ["def plan(r): block()", "async def plan(r): block()"])
def test_a_second_ctrl_c_ends_a_process_whose_function_blocks(blocking):
    Path("slow.py").write_text(f"import time\ndef block(): open('called', 'w').close(); time.sleep(600)\n{blocking}")
    with start_cli_process(*RUN_ARGUMENTS, "-m", "python/slow:plan") as child:
        wait_until(Path("called").exists)
        child.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 130


def test_an_async_function_keeps_its_client_and_its_lock_between_runs_in_a_notebook(serve):
    server = serve()
    client, one_at_a_time = openai.AsyncOpenAI(base_url=server.base_url, api_key=server.key), asyncio.Lock()

    async def plan_with_state(request):
        async with one_at_a_time:
            reply = await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Go."}])
        return reply.choices[0].message.content

    async def cell():
        return [run_protocol(plan_with_state, out=out).complete for out in ("one", "two")]

    assert asyncio.run(cell()) == [True, True] and len(server.requests) == 8


def test_calls_made_one_at_a_time_stay_on_one_thread_between_runs():
    kept = []

    def plan_with_state(request):
        kept[:] = kept or [sqlite3.connect(":memory:")]
        kept[0].execute("select 1")
        return [ToolCall("wait", "{}"), ToolCall("push", "{}")]

    write_protocol(trials=2, act_by="tools")
    assert [run_protocol(plan_with_state, out=out, concurrency=1).cells[0].pushed for out in ("one", "two")] == [2, 2]
