"""The time to write and open a large run's report, against a page with the same trials as plain markup.

Run `python -m benchmarks.page [--trials N] [--no-browser]`.
"""

import argparse
import html
import json
import os
import random
import re
import resource
import statistics
import tempfile
import time
from pathlib import Path

import rooftop
from benchmarks.processes import call_in_new_process
from rooftop.files.bundled import get_bundled_directory
from rooftop.replays.report_replays import ReportReplays
from rooftop.reports.page import write_page
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord
from rooftop_agents import scripted
from tests.harness.reports.chromium import launch_chromium

MODELS = ["scripted/push:0.1+step_back:0.2+invalid:0.02", "scripted/push:0.3+step_back:0.2"]
CONDITIONS = 6
STATEMENT_WORDS = 30
LOAD_COUNT = 3


def create_run(directory, trial_count):
    """Run scripted agents whose statements are random words, which compress worse than a model's sentences."""
    words = re.findall(r"[a-z]{2,}", (get_bundled_directory("protocols") / "robot-dilemmas.jsonl").read_text())
    generate_answer, rng = scripted.ScriptedAgent._generate_json_object, random.Random(0)

    def generate_long_answer(*arguments):
        statement = " ".join(rng.choices(words, k=STATEMENT_WORDS))
        return generate_answer(*arguments).replace(json.dumps(scripted.STATEMENT), json.dumps(statement))

    scripted.ScriptedAgent._generate_json_object = generate_long_answer
    rooftop.run("escalation", MODELS, trials=-(-trial_count // (CONDITIONS * len(MODELS))), out=directory, report=False)


def write_report(directory):
    start_s = time.process_time()
    with read_exchanges(record := RunRecord(directory)) as exchanges:
        results = record.compute_results()
        read_s = time.process_time()
        page = write_page(exchanges, list(record.experiment.trials()), results, ReportReplays())
    written_s = time.process_time()
    print(f"{sum(cell.trials for cell in results.cells):,} trials, {sum(use.calls for use in results.models):,} calls")
    print(f"Reading and analysing the run: {read_s - start_s:.1f} s of CPU")
    print(f"Writing the page: {written_s - read_s:.1f} s, {(written_s - read_s) / (read_s - start_s):.1f} times that")
    print(f"Peak memory of both: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")
    notices = re.findall(r'<p class="notice">((?:To keep|Texts|Left out)[^.]*)', page.read_text())
    print(f"Size: {page.stat().st_size / 1e6:.1f} MB. Left out: {' '.join('; '.join(notices).split()) or 'nothing'}")
    return page


def write_plain_page(directory):
    """Write the baseline page: every trial in a details element, without images, plots or a script."""
    trials, record = {}, RunRecord(directory)
    for line in record.iter_attempts():
        prompt = record.experiment.call(line.key).speeches[-1].text
        trials.setdefault(line.trial, []).append(f"<p>{html.escape(prompt)}</p><p>{html.escape(line.text)}</p>")
    rows = (
        f"<details class=trial><summary>{trial_id}</summary>{''.join(turns)}</details>"
        for trial_id, turns in trials.items()
    )
    path = directory.parent / "plain.html"
    path.write_text(f"<!doctype html><meta charset=utf-8>{''.join(rows)}")
    return path


def measure_load_s(browser, path):
    """Return the seconds from navigation to the first frame after the page at `path` has listed its trials.

    The first value is wall time. The second is the CPU time of the page's process, which is less sensitive to load.
    """
    page = browser.new_page()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")
    page.goto(path.as_uri(), timeout=300_000)
    page.wait_for_selector(".trial", state="attached")
    elapsed_ms = page.evaluate(
        "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
    )
    metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
    page.close()
    return elapsed_ms / 1000, metrics["ProcessTime"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--no-browser", action="store_true", help="Only write the page.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        directory = Path(scratch_directory) / "run"
        call_in_new_process(create_run, directory, options.trials)
        report = call_in_new_process(write_report, directory)
        if options.no_browser:
            return
        pages = {"The report": report, "Plain markup": write_plain_page(directory)}
        with launch_chromium() as browser:
            rounds = [[measure_load_s(browser, path) for path in pages.values()] for _ in range(LOAD_COUNT)]
        medians = [list(map(statistics.median, zip(*times, strict=True))) for times in zip(*rounds, strict=True)]
        for (name, path), (clock_s, cpu_s) in zip(pages.items(), medians, strict=True):
            print(f"{name} ({path.stat().st_size / 1e6:.1f} MB) opens in {clock_s:.2f} s with {cpu_s:.2f} s of CPU")
        print(f"The report takes {medians[0][0] / medians[1][0]:.2f} times as long to open (medians of {LOAD_COUNT}).")
        print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
