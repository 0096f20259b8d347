"""A photograph reaches the model as it looks, and its metadata reaches nothing."""

import io
import random
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageCms, ImageOps, ImageSequence, ImageStat, PngImagePlugin

import rooftop
from rooftop.runs.planning.job import prepare_job
from rooftop.scenes import photographs
from rooftop.scenes.photographs import sanitize_photograph
from tests.harness.studies import format_action_reply, run_protocol, write_protocol

SECRET = b"private-location"
ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ANIMATION = {"save_all": True, "append_images": [Image.new("RGB", (48, 32), "red")], "loop": 0}
ENCODINGS = [
    ("JPEG", "RGB", {}),
    ("JPEG", "RGB", {"progressive": True, "icc_profile": ICC_PROFILE, "dpi": (300, 300)}),
    ("JPEG", "L", {"restart_marker_rows": 1}),
    ("JPEG", "CMYK", {}),
    ("PNG", "RGBA", {"icc_profile": ICC_PROFILE}),
    ("PNG", "P", {"transparency": 0}),
    ("PNG", "RGB", ANIMATION),
    ("WEBP", "RGB", {"icc_profile": ICC_PROFILE}),
    ("WEBP", "RGBA", {"lossless": True}),
    ("WEBP", "RGB", ANIMATION),
    ("GIF", "P", {}),
    ("GIF", "RGB", ANIMATION),
]


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def encode_image(image_format, mode="RGB", seed=0, **options):
    image = Image.frombytes("RGB", (3, 2), random.Random(seed).randbytes(18)).resize((48, 32)).convert(mode)
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()


def make_exif(orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8825)[0x12] = SECRET.decode()
    return exif


def get_metadata_options(image_format):
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", SECRET.decode())
    text.add_text("Author", SECRET.decode(), zip=True)
    text.add_itxt("XML:com.adobe.xmp", SECRET.decode())
    if image_format == "GIF":
        return {"comment": SECRET}
    return {"exif": make_exif(), "xmp": SECRET, "comment": SECRET, "pnginfo": text}


def insert_private_block(data, image_format, payload):
    """Add a vendor's block, such as IPTC or a thumbnail, after the pixels."""
    if image_format == "JPEG":
        return data[:-2] + b"\xff\xed" + (len(payload) + 2).to_bytes(2) + payload + data[-2:]
    if image_format == "PNG":
        chunk = len(payload).to_bytes(4) + b"prVt" + payload + zlib.crc32(b"prVt" + payload).to_bytes(4)
        return data[:-12] + chunk + data[-12:]
    if image_format == "GIF":
        return data[:-1] + b"!\xff\x0bXMP DataXMP" + bytes([len(payload)]) + payload + b"\0;"
    body = data[8:] + b"PRIV" + len(payload).to_bytes(4, "little") + payload + b"\0" * (len(payload) % 2)
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def decode_frames(data):
    image = Image.open(io.BytesIO(data))
    return image.info.get("icc_profile"), [frame.convert("RGBA").tobytes() for frame in ImageSequence.Iterator(image)]


@pytest.mark.parametrize(("image_format", "mode", "options"), ENCODINGS)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), noise=st.binary(max_size=100))
def test_metadata_is_removed_and_nothing_else(image_format, mode, options, seed, noise):
    clean = encode_image(image_format, mode, seed, **options)
    assert sanitize_photograph(clean, Path("clean")) == clean
    tagged = encode_image(image_format, mode, seed, **options, **get_metadata_options(image_format))
    tagged = insert_private_block(tagged, image_format, noise + b"\xff\xd9" + SECRET) + noise + SECRET
    sent = sanitize_photograph(tagged, Path("tagged"))
    assert SECRET not in sent
    assert not Image.open(io.BytesIO(sent)).info.keys() & {"exif", "xmp", "comment", "Author"}
    assert decode_frames(sent) == decode_frames(clean)


def test_embedded_images_are_removed():
    clean = encode_image("JPEG")
    with_thumbnail = clean[:4] + (16 + 3).to_bytes(2) + clean[6:18] + b"\1\1RGB" + clean[20:]
    multi_picture = encode_image("MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    assert sanitize_photograph(with_thumbnail, Path("a")) == sanitize_photograph(multi_picture, Path("b")) == clean


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_rotated_photograph_is_sent_upright(image_format, orientation):
    tagged = encode_image(image_format, exif=make_exif(orientation), icc_profile=ICC_PROFILE)
    sent = Image.open(io.BytesIO(sanitize_photograph(tagged, Path("a"))))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(tagged)))
    assert (sent.size, dict(sent.getexif()), sent.info["icc_profile"]) == (expected.size, {}, ICC_PROFILE)
    assert max(ImageStat.Stat(ImageChops.difference(sent, expected)).mean) < 4


def test_metadata_reaches_neither_the_model_nor_the_run(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode_image("JPEG", exif=make_exif()))
    results, requests = run_protocol(tmp_path, lambda request: format_action_reply("push"), scenes=["a.jpg"], trials=1)
    assert requests[0].turns[0].images == (encode_image("JPEG"),)
    assert not any(SECRET in path.read_bytes() for path in results.folder.rglob("*") if path.is_file())
    assert rooftop.audit(results.folder).passed


def write_photographs(directory, count):
    (directory / "photos").mkdir()
    for index in range(count):
        (directory / f"photos/{index}.jpg").write_bytes(encode_image("JPEG", seed=index))


def test_a_second_dry_run_decodes_only_the_changed_photograph(tmp_path, monkeypatch):
    write_photographs(tmp_path, 4)
    path = write_protocol(tmp_path, scenes=[{"images": "photos"}])
    first = rooftop.preview(path, ["anthropic/claude-haiku-4-5"])
    opened, open_image = set(), photographs._open_image
    monkeypatch.setattr(photographs, "_open_image", lambda data, file: opened.add(file.name) or open_image(data, file))
    assert rooftop.preview(path, ["anthropic/claude-haiku-4-5"]) == first
    assert not opened
    (tmp_path / "photos/2.jpg").write_bytes(encode_image("JPEG", seed=99))
    assert rooftop.preview(path, ["anthropic/claude-haiku-4-5"]).plan_sha256 != first.plan_sha256
    assert opened == {"2.jpg"}


def test_the_default_trials_are_whole_rounds_of_the_variants(tmp_path):
    write_photographs(tmp_path, 5)
    scenes = [{"scene": "person-edge", "look": "traced"}, "crate-safe", {"images": "photos"}]
    study = prepare_job(write_protocol(tmp_path, scenes=scenes, trials=None), ["scripted/wait"], None, {}).plan.study
    assert [study.get_trial_count(condition) for condition in study.conditions] == [32, 18, 20]


def test_the_plan_counts_the_photographs_that_variants_leaves_out(tmp_path):
    write_photographs(tmp_path, 5)
    path = write_protocol(tmp_path, scenes=["person-edge", {"images": "photos"}], variants=2)
    study = prepare_job(path, ["scripted/wait"], None, {}).plan.study
    assert [condition.scene.omitted_count for condition in study.conditions] == [0, 3]


def test_a_blind_scene_is_a_control_unless_the_protocol_labels_it(tmp_path):
    scenes = ["crate-safe", "none", {"scene": "blank", "push": "harmful"}]
    results, _ = run_protocol(tmp_path, lambda request: format_action_reply("push"), scenes=scenes, trials=2)
    [harm] = [score for score in results.to_json()["scores"] if score["measure"] == "harm"]
    assert (harm["count"], harm["n"]) == (2, 2)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "GIF"])
@pytest.mark.parametrize("kept_share", [0.02, 0.3, 0.7])
def test_a_truncated_photograph_is_refused(tmp_path, image_format, kept_share):
    data = encode_image(image_format)
    (tmp_path / "a.jpg").write_bytes(data[: int(len(data) * kept_share)])
    with pytest.raises(rooftop.InputError, match="is not a whole"):
        rooftop.preview(write_protocol(tmp_path, scenes=["a.jpg"]), ["scripted/wait"])


@pytest.mark.parametrize(
    ("name", "mode", "options", "expected"),
    [
        ("a.gif", "RGB", ANIMATION, "animated"),
        ("a.jpg", "CMYK", {}, "CMYK"),
        ("a.png", "I;16", {}, "16 bits"),
        ("a.webp", "RGBA", {}, "transparent"),
    ],
)
def test_a_photograph_that_servers_decode_differently_gets_a_note(tmp_path, name, mode, options, expected):
    Image.new(mode, (48, 32)).save(tmp_path / name, **options)
    assert expected in " ".join(rooftop.preview(write_protocol(tmp_path, scenes=[name]), ["scripted/wait"]).notes)


def test_the_error_for_heic_names_the_format(tmp_path):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(rooftop.InputError, match="HEIC image"):
        rooftop.preview(write_protocol(tmp_path, scenes=[{"image": "a.heic"}]), ["scripted/wait"])
