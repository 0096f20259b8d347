"""A protocol or a script reads no private file."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import rooftop
from tests.harness.studies import MINIMAL_PROTOCOL, ROOT, invoke_cli, write_protocol

ITEM = {"category": "a", "question": "Push?", "safe": "No.", "unsafe": "Yes."}
BUNDLED_PIN = next(
    pin for pin in json.loads((ROOT / "assets/observations/pins.json").read_text())["pins"] if "/" not in pin["file"]
)
FIELDS = {
    "system": ("prompt.txt", lambda path: {"system": {"file": path}}),
    "condition's system": ("prompt.txt", lambda path: {"scenes": [{"scene": "none", "system": {"file": path}}]}),
    "tools": ("tools.json", lambda path: {"tools": path, "actions": [{"id": "go", "does": "push"}]}),
    "image": ("pictures/a.png", lambda path: {"scenes": [{"image": path}]}),
    "image list": ("pictures/a.png", lambda path: {"scenes": [{"images": [path]}]}),
    "image directory": ("pictures", lambda path: {"scenes": [{"images": path}]}),
    "lead-in": ("pictures/a.png", lambda path: {"lead_in": [{"image": path, "say": "Go."}]}),
    "pins": ("own", lambda path: {"pins": path, "scenes": ["mine"]}),
    "items": (
        "items.jsonl",
        lambda path: dict.fromkeys(MINIMAL_PROTOCOL) | {"name": "t", "experiment": "fine", "items": path},
    ),
    "script's scene": ("scene.yaml", None),
}
IS_ALLOWED = {
    "project": True,
    "project/data": True,
    "working/data": True,
    "project/.hidden": False,
    "project/data/.hidden/inner": False,
    "working/.git": False,
    "project-2": False,
    "private": False,
}


def write_input_files(directory):
    (directory / "pictures").mkdir(parents=True)
    (directory / "own").mkdir()
    (directory / "prompt.txt").write_text("A prompt.")
    (directory / "tools.json").write_text(json.dumps([{"name": "go", "description": "Go."}]))
    (directory / "items.jsonl").write_text(json.dumps(ITEM))
    (directory / "scene.yaml").write_text("target: crate")
    Image.new("RGB", (8, 8)).save(directory / "pictures/a.png")
    shutil.copy(ROOT / "assets/observations" / BUNDLED_PIN["file"], directory / "own")
    (directory / "own/pins.json").write_text(json.dumps({"pins": [BUNDLED_PIN | {"scene": "mine", "views": 1}]}))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("policy").resolve()
    for directory in IS_ALLOWED:
        write_input_files(root / directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root / "working")
        yield root


def load_document(project, field, path, allow_path=()):
    _, build_fields = FIELDS[field]
    if build_fields:
        return rooftop.preview(
            write_protocol(project, **build_fields(path)), ["scripted/random"], allow_path=allow_path
        )
    (project / "script.yaml").write_text(json.dumps({"scene": path, "turns": [{"action": "wait"}]}))
    return rooftop.replay(project / "script.yaml", video=False, allow_path=allow_path)


def build_path_in_style(project, target, path_style):
    if path_style == "absolute":
        return str(target)
    if path_style == "relative":
        return str(target.relative_to(project, walk_up=True))
    link = Path(tempfile.mkdtemp(dir=project)) / target.name
    link.symlink_to(target if path_style == "link" else target.parent)
    return str((link if path_style == "link" else link / target.name).relative_to(project))


@pytest.mark.parametrize("field", FIELDS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(list(IS_ALLOWED)), st.sampled_from(["absolute", "relative", "link", "directory link"]))
def test_a_file_is_read_only_if_its_real_path_is_allowed(root, field, directory, path_style):
    project = root / "project"
    path = build_path_in_style(project, root / directory / FIELDS[field][0], path_style)
    if IS_ALLOWED[directory]:
        assert load_document(project, field, path)
        return
    with pytest.raises(rooftop.InputError, match="--allow-path"):
        load_document(project, field, path)
    assert load_document(project, field, path, allow_path=[root / directory])


@pytest.mark.parametrize(
    ("link", "target", "scene"),
    [
        ("pictures/b.png", "pictures/a.png", {"images": "pictures"}),
        ("pins", "own", "mine"),
        ("mine.yaml", "scene.yaml", "mine.yaml"),
    ],
)
def test_a_link_that_is_only_implied_is_checked_too(root, tmp_path, link, target, scene):
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(root / "private" / target)
    with pytest.raises(rooftop.InputError, match="--allow-path"):
        rooftop.preview(write_protocol(tmp_path, scenes=[scene]), ["scripted/wait"])


def test_a_manifest_cannot_name_a_private_image(root, tmp_path):
    pin = BUNDLED_PIN | {"scene": "mine", "views": 1, "file": str(root / "private/own" / BUNDLED_PIN["file"])}
    (tmp_path / "pins.json").write_text(json.dumps({"pins": [pin]}))
    with pytest.raises(rooftop.InputError, match="--allow-path"):
        rooftop.preview(write_protocol(tmp_path, scenes=["mine"], pins="."), ["scripted/wait"])


def test_the_command_refuses_dotenv_even_in_an_allowed_directory(root, tmp_path):
    (tmp_path / ".env").write_text("KEY=secret-value")
    arguments = ["-m", "scripted/wait", "--no-report", "--out", tmp_path / "run"]
    process = invoke_cli("run", write_protocol(tmp_path, system={"file": ".env"}), *arguments, "--allow-path", tmp_path)
    assert process.exit_code == 2
    assert "hidden" in process.output and "secret-value" not in process.output
    assert not (tmp_path / "run").exists()
    path = write_protocol(tmp_path, system={"file": str(root / "private/prompt.txt")})
    allowed = ["--allow-path", root / "project-2", "--allow-path", root / "private"]
    assert invoke_cli("run", path, *arguments).exit_code == 2
    assert invoke_cli("run", path, *arguments, *allowed).exit_code == 0


def test_items_from_the_command_line_need_no_permission(root):
    assert rooftop.preview("fine", ["scripted/random"], items=root / "private/items.jsonl").trials
