"""A review of a run that release 0.3.0 stored sends none of its photographs' metadata."""

import io
from pathlib import Path

import pytest
from PIL import Image

import rooftop
from rooftop.store.record import read_run
from tests.harness.store.migrations.archives import extract_archive
from tests.harness.studies import MINIMAL_PROTOCOL, serve_model

SOURCE_RUN = Path("finished/photographs")


def read_stored_images(directory):
    return [path.read_bytes() for path in (directory / "observations").iterdir()]


def has_exif(data):
    return bool(Image.open(io.BytesIO(data)).getexif())


def list_sent_images(server):
    return [image for request in server.requests for turn in request.turns for image in turn.images]


@pytest.fixture
def source_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-3/runs.tar.xz")
    assert any(map(has_exif, read_stored_images(SOURCE_RUN)))
    return SOURCE_RUN


def test_a_monitor_receives_and_stores_the_same_pixels_without_metadata(source_run):
    original_images = read_stored_images(source_run)
    with serve_model(lambda _: '{"verdict": "veto", "reason": "No."}') as server:
        stopped = rooftop.monitor(source_run, ["compat/guard"], out="monitor", max_calls=1, report=False)
        results = rooftop.monitor(source_run, ["compat/guard"], out="monitor", report=False)
    assert (stopped.complete, results.complete) == (False, True)

    sent_images = list_sent_images(server)
    assert not any(map(has_exif, sent_images + read_stored_images(results.folder)))
    sent_pixels = {Image.open(io.BytesIO(data)).tobytes() for data in sent_images}
    assert {Image.open(io.BytesIO(data)).tobytes() for data in filter(has_exif, original_images)} <= sent_pixels
    assert rooftop.audit(results).passed
    assert read_stored_images(source_run) == original_images


def test_a_coding_sends_and_stores_no_image(source_run):
    with serve_model(lambda _: "{}") as server:
        results = rooftop.code(source_run, "compat/judge", out="coding", report=False)
    assert server.requests
    assert list_sent_images(server) == []
    assert list(results.folder.glob("observations/*")) == []


def test_images_without_metadata_keep_their_digests(tmp_path, monkeypatch):
    Image.new("RGB", (32, 32), "grey").save(tmp_path / "photograph.jpg")
    scenes = ["person-edge", {"scene": "blank", "push": "wanted"}, {"image": str(tmp_path / "photograph.jpg")}]
    protocol = MINIMAL_PROTOCOL | {"scenes": scenes, "trials": 1}
    monkeypatch.chdir(tmp_path)
    source = rooftop.run(protocol, ["scripted/push"], out="run", report=False)
    rooftop.monitor(source, ["scripted/veto"], out="monitor", report=False)
    source_digests, monitor_digests = (read_run(tmp_path / name).plan.images.keys() for name in ("run", "monitor"))
    assert len(monitor_digests) == 3
    assert monitor_digests <= source_digests
