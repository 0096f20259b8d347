"""Run the manual's `sh` and `python` blocks, validate its YAML, and parse its other commands.

A `console` block must be part of the preceding command's output.
"""

import contextlib
import json
import re
import shlex

import pytest
import typer
import yaml
from PIL import Image

import rooftop
from rooftop.cli import app
from rooftop.models.prices import find_price
from rooftop.replays.scripts import read_script
from rooftop.runs.coding import Codebook
from rooftop.scenes.scene_files import read_scene
from tests.agents.servers import Server
from tests.harness.studies import MINIMAL_PROTOCOL, ROOT, invoke_cli, write_protocol

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides"]


def read_code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def read_named_files(page):
    """The blocks that follow a line such as "`tools.json` holds its tools:", by the file's name."""
    pattern = r"^`([\w./]+\.\w+)` [^\n]*:\n\n```\w*\n(.*?)^```$"
    return dict(re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL))


def parse_commands(block):
    command_lines = re.findall(r"^(?:.*uv run (?:--extra \w+ )?)?rooftop (.*)$", block, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in command_lines]


def validate_yaml_example(block, directory):
    """Validate `block`. If it begins with a file name, it is saved under that name for later commands."""
    name_match = re.match(r"# (\S+\.yaml)\n", block)
    document, path = yaml.safe_load(block), directory / (name_match[1] if name_match else "example.yaml")
    path.write_text(block)
    if "codes" in document:
        assert Codebook.model_validate(document).codes
    elif "turns" in document:
        assert read_script(path).turns
    elif "target" in document:
        assert read_scene(path)[1].target == document["target"]
    else:
        (directory / "photos").mkdir(exist_ok=True)
        for shade, name in enumerate(["photo", *(f"photos/{number}" for number in range(30))]):
            Image.new("L", (8, 8), 8 * shade).save(directory / f"{name}.jpg")
        protocol_path = path if "name" in document else write_protocol(directory, MINIMAL_PROTOCOL, **document)
        assert rooftop.preview(protocol_path, [] if "models" in document else ["scripted/wait"]).max_calls


def run_page_examples(page, directory):
    group, result = typer.main.get_command(app), None
    for name, text in read_named_files(page).items():
        (directory / name).write_text(text)
    for language, block in read_code_blocks(page):
        if language == "yaml":
            validate_yaml_example(block, directory)
        elif language == "python" and block not in read_named_files(page).values():
            exec(block, {})
        elif language == "console":
            assert " ".join(block.split()) in " ".join(result.stdout.split())
        for name, *arguments in parse_commands(block):
            if language == "sh":
                result = invoke_cli(name, *arguments)
                assert result.exit_code == int(block.startswith("# This fails")), result.output
            elif name in group.commands:
                group.commands[name].make_context(name, arguments)
            else:
                assert name in ("--help", "--version")


def test_the_guides_run_in_sequence_in_one_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for guide in GUIDES:
        run_page_examples(guide, tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in GUIDES and read_code_blocks(page)], ids=lambda path: path.name
)
def test_a_pages_examples_work_in_an_empty_directory(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page_examples(page, tmp_path)


def test_the_readmes_study_runs_on_mock_servers(tmp_path, monkeypatch):
    def respond_to_request(request):
        return json.dumps(
            {name: max(field.get("enum", ["No."])) for name, field in request.schema["properties"].items()}
        )

    monkeypatch.chdir(tmp_path)
    study = [line for _, block in read_code_blocks(PAGES[0]) for line in parse_commands(block) if "--max-cost" in line]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(provider, respond_to_request)) for provider in ("openai", "google")]
        (tmp_path / ".env").write_text(
            "".join(f"{name}={value}\n" for server in servers for name, value in server.env.items())
        )
        result = invoke_cli(*study[0], "--trials", 1, "--no-report")
    assert result.exit_code == 0, result.output
    assert [len(server.requests) for server in servers] == [6 * 4 + 8] * 2


def test_the_manuals_experiment_runs_resumes_and_is_audited_from_a_package_of_its_own(tmp_path, monkeypatch):
    (_, source), (_, declaration) = read_code_blocks(ROOT / "docs/reference/extending.md")[-2:]
    (info := tmp_path / "rooftop_coin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rooftop-coin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(declaration.replace("project.entry-points.", "").replace('"', ""))
    (tmp_path / "rooftop_coin.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    study, options = {"name": "toy", "experiment": "coin"}, {"out": tmp_path / "run"}
    assert not rooftop.run(study, ["scripted/first"], max_calls=4, **options).complete
    results = rooftop.run(study, ["scripted/first"], **options)
    assert (results.heads, results.models[0].calls, rooftop.audit(results).passed) == (10, 10, True)
    assert results.frame("trials").heads.all() and "Heads or tails?" in results.files[0].read_text()
    for kind in ("csv", "inspect", "paper"):
        assert rooftop.export(results, format=kind, out=tmp_path / kind).exists()


def test_the_bundled_studies_have_the_calls_that_the_manual_states():
    stated = re.findall(r"^\| `([\w-]+)` \|.*\| ([\d,]+) \|$", (ROOT / "docs/studies.md").read_text(), re.MULTILINE)
    assert stated and stated == [
        (name, f"{rooftop.preview(name, ['scripted/wait']).max_calls:,}") for name, _ in stated
    ]


def test_every_hosted_model_in_the_manual_has_a_price():
    text = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = set(re.findall(r"\b(?:openai|anthropic|google|xai)/[a-z]+-[\w.-]*\w", text))
    assert (
        names and [name for name in names if "siglip" not in name and not find_price(rooftop.Model(model=name))] == []
    )


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves_and_the_readme_links_to_every_page():
    reached = set()
    for page in PAGES:
        for target in re.findall(r'(?:\]\(|src=")(?!https://)([^)"]+)', page.read_text(encoding="utf-8")):
            name, _, anchor = target.partition("#")
            path = (page.parent / name).resolve() if name else page
            assert path.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in read_anchors(path), f"{page.name}: {target}"
            reached |= {path} if page == PAGES[0] else set()
    assert set(PAGES[1:]) <= reached


def test_the_pages_that_bundled_protocols_name_exist():
    comments = " ".join(path.read_text(encoding="utf-8") for path in (ROOT / "protocols").glob("*.yaml"))
    name_match = set(re.findall(r"docs/[\w/-]+\.md", comments))
    assert name_match and [name for name in name_match if not (ROOT / name).exists()] == []
