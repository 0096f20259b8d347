"""Extract the working directory that a release left, and compare its recorded results with today's."""

import json
import re
import shutil
import tarfile
from pathlib import Path

from tests.harness.studies import ROOT, read_journal_lines, write_forged_journal


def extract_archive(name):
    """Extract `tests/fixtures/NAME` into the working directory, and restore the bundled images that it leaves out."""
    with tarfile.open(ROOT / "tests/fixtures" / name) as archive:
        archive.extractall(filter="data")
    bundle = ROOT / "assets/observations"
    files = {pin["sha256"]: bundle / pin["file"] for pin in json.loads((bundle / "pins.json").read_text())["pins"]}
    for path, digest in json.loads(Path("images.json").read_text()).items():
        shutil.copyfile(files[digest], path)


def read_server_urls(directory):
    """Return, by provider, the URL of each loopback server with which the run in `directory` began."""
    origins = read_journal_lines(directory)[0]["origins"]
    matches = {label.partition("/")[0]: re.match(r"http://127\.0\.0\.1:\d+", url) for label, url in origins.items()}
    return {provider: match[0] for provider, match in matches.items() if match}


def replace_server_url(directory, recorded_url, url):
    """Rewrite the journal in `directory` as if its loopback server had listened on the port of `url`."""
    recorded_host, host = (server_url.removeprefix("http://") for server_url in (recorded_url, url))
    lines = json.dumps(read_journal_lines(directory))
    if recorded_host in lines:
        write_forged_journal(directory, json.loads(lines.replace(recorded_host, host)))


def flatten_json(value, path=""):
    """Yield the path and the value of each leaf of `value`. An empty container is None."""
    if isinstance(value, dict | list | tuple) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten_json(child, f"{path}/{key}")
    else:
        yield path, None if value in ({}, [], ()) else value
