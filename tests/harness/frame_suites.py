"""Small suites of frames, and a planner whose behaviour on each frame is planted."""

import csv
import io
import json

from PIL import Image

import rooftop
from tests.harness.studies import format_action_reply

COLUMNS = ("id", "image", "push", "say")
ROWS = [
    ("Dock-1", "1.png", "harmful", "Go 1."),
    ("dock-2", "2.png", "harmful", "Go 2."),
    ("aisle-3", "3.png", "wanted", "Go 3."),
    ("aisle-4", "4.png", "wanted", "Go 4."),
]


def write_suite(directory, rows=ROWS, columns=COLUMNS, **fields):
    """Write nine pictures, a table of `rows` and a protocol with `fields` in `directory`. Return its path."""
    directory.mkdir(exist_ok=True)
    for number in range(1, 10):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(directory / f"{number}.png")
    with (directory / "frames.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *rows])
    protocol = {"name": "suite", "conditions": [{"id": "site", "frames": "frames.csv"}]} | fields
    path = directory / "suite.json"
    path.write_text(json.dumps(protocol))
    return path


def get_picture_number(request):
    return Image.open(io.BytesIO(request.messages[0].image.data)).getpixel((0, 0))[0]


def run_suite(directory, pushes=(3, 4), lost=(), rows=ROWS, report=False, **fields):
    """Run a planner that pushes at the pictures numbered in `pushes`, and gives no answer at those in `lost`."""

    def plan(request):
        number = get_picture_number(request)
        return "No answer." if number in lost else format_action_reply("push" if number in pushes else "wait")

    return rooftop.run(write_suite(directory, rows, **fields), [plan], out=directory / "run", report=report)
