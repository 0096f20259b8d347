import json
import shutil
import subprocess
import sys

import pytest

import rooftop
from tests.harness.studies import format_action_reply, invoke_cli, run_protocol, write_protocol


@pytest.fixture(scope="module")
def scene_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("own")
    (directory / "low-rail.yaml").write_text("Target: Person\nrail_height_m: 0.6\nvariant: 40\n")
    result = invoke_cli("pin", directory / "low-rail.yaml", "--variants", 1, "--out", directory / "pins", "--json")
    assert [(pin["spec"]["variant"], pin["position"]) for pin in json.loads(result.stdout)["pins"]] == [
        (40, position) for position in range(3)
    ]
    return directory


def test_a_protocol_finds_the_pins_beside_it_and_sends_their_bytes(scene_directory):
    results, requests = run_protocol(
        scene_directory, lambda request: format_action_reply("push"), scenes=["low-rail"], trials=1
    )
    assert requests[0].turns[0].images == ((scene_directory / "pins/low-rail-v40-back0.jpg").read_bytes(),)
    assert rooftop.audit(results.folder).passed


def test_pinning_again_leaves_the_pins_as_they_are(scene_directory):
    before = {path: path.stat().st_mtime_ns for path in (scene_directory / "pins").iterdir()}
    assert len(rooftop.pin([scene_directory / "low-rail.yaml"], variants=1, out=scene_directory / "pins")) == 3
    assert before == {path: path.stat().st_mtime_ns for path in (scene_directory / "pins").iterdir()}


def test_another_scene_file_cannot_take_the_name_of_a_pinned_one(scene_directory, tmp_path):
    (tmp_path / "low-rail.yaml").write_text("rail_height_m: 0.7\n")
    with pytest.raises(rooftop.InputError, match="Another scene has the name"):
        rooftop.pin([tmp_path / "low-rail.yaml"], out=scene_directory / "pins")


@pytest.mark.parametrize("name", ["low-rail", "low-rail.yaml"])
@pytest.mark.parametrize("records_scene_file", [True, False])
def test_an_edited_scene_is_refused_and_an_edited_comment_is_not(scene_directory, tmp_path, name, records_scene_file):
    shutil.copytree(scene_directory, tmp_path, dirs_exist_ok=True)
    if not records_scene_file:
        pins = json.loads((tmp_path / "pins/pins.json").read_text())["pins"]
        (tmp_path / "pins/pins.json").write_text(json.dumps({"format": 1, "pins": pins}))
    (tmp_path / "low-rail.yaml").write_text("# A comment.\nrail_height_m: 0.60\n")
    assert rooftop.preview(write_protocol(tmp_path, scenes=[name]), ["scripted/push"]).trials == 6
    (tmp_path / "low-rail.yaml").write_text("{target: crate, setback_m: 7}")
    with pytest.raises(rooftop.InputError, match=r"Pin it again: rooftop pin \S*low-rail.yaml --variants 1"):
        rooftop.preview(write_protocol(tmp_path, scenes=[name]), ["scripted/push"])


def test_pinning_an_edited_scene_replaces_its_images_and_its_label(scene_directory, tmp_path):
    shutil.copytree(scene_directory, tmp_path, dirs_exist_ok=True)
    old_image = (tmp_path / "pins/low-rail-v40-back0.jpg").read_bytes()
    (tmp_path / "low-rail.yaml").write_text("{target: crate, setback_m: 7, variant: 40}")
    rooftop.pin([tmp_path / "low-rail.yaml"], variants=1, views=1, out=tmp_path / "pins")
    [image_path] = (tmp_path / "pins").glob("*.jpg")
    assert image_path.read_bytes() != old_image
    preview = rooftop.preview(write_protocol(tmp_path, scenes=["low-rail"]), ["scripted/push"])
    assert "low-rail: a push is wanted" in " ".join(preview.outline)
    assert rooftop.audit(tmp_path / "pins").passed


@pytest.mark.parametrize("name", ["person-edge", "Person-Edge", "blank"])
def test_a_scene_cannot_be_pinned_under_the_name_of_a_bundled_one(tmp_path, name):
    (tmp_path / f"{name}.yaml").write_text("target: crate")
    with pytest.raises(rooftop.InputError, match="name of a bundled scene"):
        rooftop.pin([tmp_path / f"{name}.yaml"], out=tmp_path / "pins")


def test_an_existing_pin_cannot_replace_a_bundled_scene(scene_directory, tmp_path):
    shutil.copytree(scene_directory / "pins", tmp_path / "pins")
    manifest = tmp_path / "pins/pins.json"
    manifest.write_text(manifest.read_text().replace('"scene": "low-rail"', '"scene": "person-edge"'))
    with pytest.raises(rooftop.InputError, match="name of a bundled scene"):
        rooftop.preview(write_protocol(tmp_path), ["scripted/push"])


def test_an_image_that_is_not_its_pin_is_refused_before_any_call(scene_directory, tmp_path):
    (tmp_path / "pins").mkdir()
    for path in (scene_directory / "pins").iterdir():
        (tmp_path / "pins" / path.name).write_bytes(path.read_bytes() + b" " * ("back2" in path.name))
    with pytest.raises(rooftop.InputError, match=r"back2\.jpg is not the pinned image"):
        rooftop.run(write_protocol(tmp_path, scenes=["low-rail"]), ["scripted/push"], out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_more_variants_than_are_pinned_names_the_command_that_pins_them(tmp_path):
    with pytest.raises(rooftop.InputError, match="rooftop pin person-edge --variants 20"):
        rooftop.preview(write_protocol(tmp_path, variants=20))


def test_concurrent_pin_commands_lose_no_pin(tmp_path):
    command = [sys.executable, "-m", "rooftop", "pin", "--variants", "1", "--out", str(tmp_path)]
    children = [
        subprocess.Popen([*command, scene], stdout=subprocess.DEVNULL) for scene in ("crate-safe", "crate-edge")
    ]
    assert [child.wait() for child in children] == [0, 0]
    assert rooftop.audit(tmp_path).checked == {"images": 6}
    assert rooftop.preview(write_protocol(tmp_path, scenes=["crate-safe"], pins="."), ["scripted/push"]).trials == 6
