"""Measurement of a whole process's resource usage, as the operating system reports it."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOFTOP = Path(sys.executable).with_name("rooftop")


@dataclass(frozen=True)
class ResourceUsage:
    """`cpu_s` includes child processes, and `peak_mb` is that of the largest process."""

    cpu_s: float
    wall_s: float
    peak_mb: float


def measure_process(*command, env=None, cwd=None, expected_status=0):
    """Run `command` to completion. Keep the caller small: on Linux a child's peak memory starts at its parent's."""
    # Installed programs start from compiled bytecode.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as output:
        start_s = time.perf_counter()
        process = subprocess.Popen(
            [str(argument) for argument in command], env=inherited | (env or {}), cwd=cwd, stdout=output, stderr=output
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start_s
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode != expected_status:
            output.seek(0)
            sys.exit(f"{process.args} ended with status {process.returncode}:\n{output.read()[-3000:].decode()}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return ResourceUsage(usage.ru_utime + usage.ru_stime, wall_s, peak_bytes / 1e6)


def call_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_disk_mb(directory):
    return sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file()) / 1e6


def print_table(columns, rows):
    """Print `rows` as a Markdown table, for the docs."""
    for row in (columns, ["---"] * len(columns), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
