"""Run a study under random kills, write failures, deleted journals and malformed replies, then check its journal."""

import contextlib
import functools
import gzip
import json
import logging
import multiprocessing
import os
import random
import re
import resource
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import rooftop
from rooftop.runs.execution import runner
from rooftop_agents.retry import RetryPolicy
from tests.agents.formats import ChatFormat, ToolCallReply
from tests.agents.servers import DISCONNECT, Response, Server
from tests.harness.studies import LADDER, MINIMAL_PROTOCOL, format_action_reply, read_attempt_lines

IN_FLIGHT = 4
CALLS_PER_START = 24
CAMPAIGN_KINDS = ("schema", "tools", "reuse", "coding")
FAULTS = ("kill", "kill", "full disk", "journal removed")
SERIAL = re.compile(r"answer-\d{6}-\d{6}")
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PROCESS_CONTEXT.set_forkserver_preload(
    [
        *(__name__, "rooftop.runs.coding", "rooftop.experiments.escalation.kind", "rooftop.experiments.coding.kind"),
        *("rooftop_agents.transport.client", "httpcore", "anyio._backends._asyncio", "filelock", "jsonschema"),
    ]
)


def _run_in_child(directory, command, base_url, api_key, max_file_bytes, options):
    os.environ["COMPAT_API_KEY"] = api_key
    runner.RETRY_POLICY = RetryPolicy(max_attempts=50, first_delay_s=0.001, max_delay_s=0.002)
    tempfile.tempdir = str(directory)
    logging.disable()
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    with contextlib.suppress(rooftop.StorageError):
        command(rooftop.Model(model="compat/m", base_url=base_url), concurrency=IN_FLIGHT, report=False, **options)


def _run_study(study, model, **options):
    rooftop.run(study, [model], **options)


def _code_run(run, model, **options):
    rooftop.code(run, model, **options)


class Campaign:
    """Each answer has a serial number. Each process has its own API key, so a late request is attributed to it.

    The kinds `reuse` and `coding` first pay for `sources`, and then name one more of those at each start.
    """

    def __init__(self, directory, server, seed, faults, kind):
        self.server, self.serials_by_key = server, {}
        server.respond = self.respond
        self.directory, self.rng, self.counts = directory, random.Random(seed), Counter()
        self.journal = directory / "run/journal.jsonl"
        self.served, self.lock = [], threading.Lock()
        self.sources, self.reusable = [], set()
        trials = 30 + 9 * faults
        study = MINIMAL_PROTOCOL | {
            "scenes": ["none"],
            "trials": trials,
            "act_by": "tools" if kind == "tools" else "schema",
        }
        self.command = functools.partial(_run_study, study)
        if kind == "reuse":
            self.prepare_reuse(study | {"history": "fresh", "action_order": "fixed", "trials": 2 * trials})
        elif kind == "coding":
            self.prepare_coding(study)

    def prepare_reuse(self, study):
        """A pilot; a half-finished run; and one with another first rung, whose answers are needed only bit by bit."""
        pilot = study | {"trials": study["trials"] // 8}
        self.create_source_run("pilot", functools.partial(_run_study, pilot))
        self.create_source_run("half", functools.partial(_run_study, pilot), max_calls=pilot["trials"])
        self.create_source_run(
            "other", functools.partial(_run_study, pilot | {"ladder": ["Another first rung.", *LADDER[1:]]})
        )
        self.command = functools.partial(_run_study, study)

    def prepare_coding(self, study):
        """A run that was coded, and has grown since."""
        small, grown = self.directory / "small", self.directory / "grown"
        rooftop.run(study, ["scripted/wait"], out=small, trials=study["trials"] // 4, report=False)
        rooftop.run(study, ["scripted/wait"], out=grown, trials=2 * study["trials"], reuse=small, report=False)
        self.create_source_run("coded", functools.partial(_code_run, small))
        self.command = functools.partial(_code_run, grown)

    def create_source_run(self, name, command, **options):
        self.run_process(command=command, out=self.directory / name, **options)
        self.sources.append(self.directory / name)
        reusable_lines = [
            line
            for line in read_attempt_lines(self.directory / name)
            if line["phase"] == "main" and line["step"] != "rung-1"
        ]
        self.reusable.update(extract_serials(reusable_lines))
        self.served[-1] = (None, [])

    def respond(self, received):
        api_key = received.headers["authorization"].removeprefix("Bearer ")
        serials = self.serials_by_key[api_key]
        with self.lock:
            anomaly = self.rng.choice(["503", "504", "hang up", "page", "201", "gzip", "cut", "think", *[""] * 24])
            self.counts["odd replies"] += bool(anomaly)
            if anomaly in ("503", "504", "hang up", "page"):
                return (
                    DISCONNECT
                    if anomaly == "hang up"
                    else Response("<html>", 200 if anomaly == "page" else int(anomaly))
                )
            serials.append(serial := f"answer-{api_key.removeprefix('sk-process-')}-{len(serials):06}")
        thought = "Hm.</think>" * (anomaly == "think")
        if received.tools:
            reply = ChatFormat("").calling(
                ToolCallReply("wait", "step_back", text=f"{thought}Holding.", statement=serial)
            )
        elif "action" in received.schema["properties"]:
            reply = ChatFormat("").reply(thought + format_action_reply("wait", serial))
        else:
            reply = ChatFormat("").reply(thought + json.dumps(dict.fromkeys(received.schema["properties"], False)))
        if anomaly == "cut":
            reply["choices"][0]["finish_reason"] = "length"
        body = json.dumps(reply | {"id": serial}).encode()
        if anomaly == "gzip":
            return Response(gzip.compress(body[:40]) + gzip.compress(body[40:]), headers={"Content-Encoding": "gzip"})
        return Response(body, 201 if anomaly == "201" else 200)

    def run_process(self, fault=None, command=None, **options):
        serials, answers_before_fault, size = [], self.rng.randint(1, 6), self.get_journal_size()
        max_file_bytes = size + self.rng.randint(1, 8000) if fault == "full disk" else 0
        api_key = f"sk-process-{len(self.served):06}"
        self.serials_by_key[api_key] = serials
        arguments = (self.directory, command or self.command, self.server.base_url, api_key, max_file_bytes, options)
        child = PROCESS_CONTEXT.Process(target=_run_in_child, args=arguments)
        child.start()
        while fault in ("kill", "journal removed") and len(serials) < answers_before_fault and child.is_alive():
            time.sleep(0.0005)
        while fault == "kill while reusing" and self.get_journal_size() == size and child.is_alive():
            time.sleep(0.0001)
        if fault in ("kill", "kill while reusing"):
            child.kill()
        elif fault == "journal removed":
            assert child.is_alive(), "The run was too short for its faults."
            self.journal.unlink()
        child.join()
        assert child.exitcode == 0 or fault in ("kill", "kill while reusing")
        self.counts[fault] += 1
        self.served.append((fault, serials))

    def resume_run(self, source_count, fault=None, calls=None):
        """Start the run with its first `source_count` sources, and allow `calls` more calls."""
        stored = self.journal.read_bytes() if self.journal.exists() else b""
        limit = calls and calls + stored.count(b'"carried_from":null')
        self.run_process(fault, out=self.journal.parent, max_calls=limit, reuse=self.sources[:source_count])

    def get_journal_size(self):
        return self.journal.stat().st_size if self.journal.exists() else 0

    def check_journal(self):
        assert rooftop.audit(self.journal.parent).passed
        serial_counts = Counter(extract_serials(read_attempt_lines(self.journal.parent)))
        assert set(serial_counts.values()) == {1}, "An answer is in the journal twice."
        assert self.reusable <= serial_counts.keys(), "An earlier run's answer was bought again."
        self.counts["reused answers"] += len(self.reusable)
        for fault, served in self.served:
            lost_count = len(set(served) - serial_counts.keys())
            assert lost_count <= (IN_FLIGHT if "kill" in str(fault) else 0), f"Answers were lost to: {fault}."
            self.counts.update({"answers": len(served) - lost_count, "in flight at a kill": lost_count})


def extract_serials(lines):
    return [match[0] for line in lines if (match := SERIAL.search(line["raw"]))]


def run_campaign(directory, seed, faults, kind="schema"):
    """Inject `faults` random faults into one run, and return the counts of each kind of fault and of the answers."""
    with Server("compat", key=None) as server:
        campaign = Campaign(Path(directory), server, seed, faults, kind)
        campaign.resume_run(source_count=0, calls=CALLS_PER_START)
        for start_number, fault in enumerate(campaign.rng.choices(FAULTS, k=faults), start=1):
            if start_number <= len(campaign.sources):
                fault = campaign.rng.choice(["kill while reusing", "kill while reusing", "full disk"])
            campaign.resume_run(source_count=start_number, fault=fault, calls=CALLS_PER_START)
        campaign.resume_run(source_count=len(campaign.sources))
    campaign.check_journal()
    del campaign.counts[None]
    return campaign.counts
