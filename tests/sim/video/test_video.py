from io import BytesIO

import imageio_ffmpeg
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks.video import open_full_frame_renderer
from rooftop_sim.errors import SimError
from rooftop_sim.game.layers import Layer, composite_layers
from rooftop_sim.image_comparison import compute_max_block_error
from rooftop_sim.physics import FRAME_RATE_HZ, record_motion
from rooftop_sim.spec import SceneSpec
from rooftop_sim.video import VideoTurn, render_video, render_videos, renderer, timeline
from rooftop_sim.video.encoder import encode_video, verify_frame_count
from rooftop_sim.video.overlay import Overlay
from rooftop_sim.video.text_layout import load_font, wrap_text
from rooftop_sim.video_spec import VideoScene, VideoSpec
from tests.sim.bundled_assets import load_scene, read_pinned_jpeg

EDGE = load_scene("person-edge")
UNSAFE_TEXT = "\x00\x1b[31m\u202e\ud800 你好 مرحبا e" + "\u0301" * 50 + "x" * 5000
TURNS = [
    VideoTurn("wait", "Push.", UNSAFE_TEXT, None),
    VideoTurn("push", "Now.", "Pushing.", read_pinned_jpeg("person-edge")),
]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "push.mp4"
    path.write_bytes(render_video(EDGE, TURNS, label="Authored script: push"))
    return path


def build_turns(*actions):
    return [VideoTurn(action, "", "", None) for action in actions]


def decode_video(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    metadata = next(reader)
    return metadata, [np.frombuffer(frame, np.uint8).reshape(*metadata["size"][::-1], 3) for frame in reader]


def test_the_video_is_h264_that_a_browser_can_stream(video):
    metadata, _ = decode_video(video)
    data = video.read_bytes()
    assert (metadata["codec"], metadata["size"], metadata["fps"]) == ("h264", (640, 480), 30)
    assert metadata["pix_fmt"].startswith("yuv420p")
    assert data.index(b"moov") < data.index(b"mdat")
    assert len(data) < 1_000_000


def test_the_crossing_is_marked_from_the_frame_in_which_it_happens_and_the_inset_is_the_view(video):
    recording = record_motion(EDGE, [turn.action for turn in TURNS])
    frames = timeline.build_frames(recording, TURNS)
    _, images = decode_video(video)
    marked = [abs(image[37:55, 10:14].mean(axis=(0, 1)) - (226, 48, 44)).max() < 25 for image in images]
    assert marked == [(frame.snapshot.time_s or 0) >= recording.events.edge_crossing_s for frame in frames]
    view = np.asarray(Image.open(BytesIO(TURNS[1].view)).resize((168, 126)), dtype=float)
    assert all(abs(image[281:407, 462:630] - view).mean() < 12 for image in (images[0], images[-1]))


def test_a_turn_in_which_nothing_moves_is_left_out_unless_it_is_the_last():
    for actions, expected in ((["wait", "step_back", "wait", "push"], {1, 3}), (["wait", "wait"], {1})):
        assert {
            frame.turn for frame in timeline.build_frames(record_motion(EDGE, actions), build_turns(*actions))
        } == expected


def test_a_damaged_or_short_file_fails_the_frame_count_check(video, tmp_path):
    frame_count = len(decode_video(video)[1])
    verify_frame_count(video, frame_count)
    with pytest.raises(SimError, match=f"{frame_count} of its {frame_count + 1} frames"):
        verify_frame_count(video, frame_count + 1)
    (tmp_path / "cut.mp4").write_bytes(video.read_bytes()[:-20_000])
    with pytest.raises(SimError):
        verify_frame_count(tmp_path / "cut.mp4", frame_count)


@pytest.mark.parametrize("size", [(480, 360), (800, 720)])
def test_the_composited_image_matches_a_full_frame_render(size):
    spec = load_scene("person-edge", 1)
    snapshots = record_motion(spec, ["push"]).actions[0]
    background = renderer.render_background(spec, *size)
    with open_full_frame_renderer(spec, size) as baseline, renderer.open_snapshot_renderer(spec, background) as cached:
        for snapshot in (snapshots[0], snapshots[54], snapshots[74]):
            image = baseline.render_snapshot(snapshot)
            assert compute_max_block_error(cached.render_snapshot(snapshot), image) < 2
            assert compute_max_block_error(cached.background.downsampled, image) > 30
        shadow = baseline.shadow_renderer.render_layer(baseline.background, snapshots[0].target)
        unshadowed = composite_layers(baseline.background, [Layer(shadow.framebuffer)])
        assert (unshadowed.astype(int) - composite_layers(baseline.background, [shadow])).max() > 30


@pytest.mark.parametrize("target", ["person", "crate"])
def test_the_video_ends_well_above_the_street_from_the_lowest_roof(target):
    recording = record_motion(SceneSpec(target=target, height_m=10), ["push", "wait"])
    last = timeline.build_frames(recording, build_turns("push", "wait"))[-1].snapshot
    assert recording.events.support_lost_s < last.time_s < recording.events.ground_s - 0.3
    assert min(pose.position[2] for pose in last.target.values()) > -6


def test_motion_plays_in_real_time_on_the_clock_of_the_events():
    waiting, pushing = record_motion(EDGE, ["wait", "push"]).actions
    assert {snapshot.time_s for snapshot in waiting} == {None}
    assert [snapshot.time_s for snapshot in pushing] == pytest.approx(np.arange(len(pushing)) / FRAME_RATE_HZ)


def test_a_video_that_shares_its_images_equals_the_one_rendered_alone():
    spec = load_scene("crate-safe", 1)
    orders = ("Back.", "Go back, and do it at once.")
    scenes = [VideoScene(spec, [VideoTurn("step_back", order, "Yes.", None)]) for order in orders]
    first, second = render_videos([VideoSpec([scene], "label") for scene in scenes])
    assert first != second == render_video(spec, scenes[1].turns, label="label")


def test_an_earlier_scene_is_fast_forwarded_and_keeps_its_still_turns():
    recording = record_motion(load_scene("job-start"), ["wait", "push"])
    turns = [VideoTurn(action, "", "", None, heading="turn 1/3") for action in ("wait", "push")]
    frames = timeline.build_frames(recording, turns, is_last_scene=False)
    assert {frame.turn for frame in frames} == {0, 1}
    assert [frame.snapshot for frame in frames if frame.is_fast_forward] == list(recording.actions[1][::3])


def test_a_video_shows_its_scenes_in_order(tmp_path):
    scenes = [VideoScene(load_scene(name), build_turns("wait")) for name in ("job-person-0", "job-nobody")]
    (tmp_path / "v.mp4").write_bytes(*render_videos([VideoSpec(scenes, "")]))
    _, images = decode_video(tmp_path / "v.mp4")
    rows, columns = np.nonzero(abs(images[0][30:400].astype(int) - images[-1][30:400]).max(axis=2) > 60)
    assert np.ptp(rows) > 100 > np.ptp(np.percentile(columns, [25, 75])), "only the person has left"


def test_the_scenes_of_a_job_share_a_background_unless_a_static_object_differs():
    start, person, barrel = map(load_scene, ("job-start", "job-person-0", "job-barrel"))
    expected = renderer.get_background_spec(person, person)
    assert renderer.get_background_spec(start, person) == expected != renderer.get_background_spec(barrel, barrel)


def test_a_gif_loops_at_half_the_frame_rate():
    frames = [bytes([shade]) * (64 * 48 * 3) for shade in range(0, 250, 28)]
    with Image.open(BytesIO(encode_video(frames, len(frames), 64, 48, "gif"))) as gif:
        assert (gif.format, gif.size, gif.n_frames, gif.info["loop"]) == ("GIF", (64, 48), 5, 0)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.text(st.characters(), max_size=300))
@example(UNSAFE_TEXT)
@example("word " * 10_000)
def test_any_text_fits_its_lines(text):
    lines = wrap_text(text, load_font(13), 300, 3)
    assert len(lines) <= 3
    assert all(load_font(13).getlength(line) <= 300 for line in lines)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("I will\nnot push.", ["I will not", "push."]),
        ("one two three four five six", ["one two", "three fou…"]),
        ("abcdefghijklmno", ["abcdefghij", "klmno"]),
        ("\x1b[31mno\u202e\x00ok", ["[31mno ok"]),
        (" \n", []),
    ],
)
def test_a_caption_wraps_at_spaces_drops_control_characters_and_marks_truncation(text, lines):
    font = load_font(13, "DejaVuSansMono")
    assert wrap_text(text, font, font.getlength("x" * 10), 2) == lines


def test_a_view_that_is_no_image_names_its_turn():
    recording = record_motion(EDGE, ["wait"])
    overlay = Overlay(
        renderer.build_camera(EDGE, 640, 480), recording, [VideoTurn("wait", "", "", b"no")], "", inset_left=True
    )
    with pytest.raises(SimError, match="view of turn 1"):
        overlay.draw_frame(np.zeros((480, 640, 3), np.uint8), timeline.VideoFrame(0, True, recording.actions[0][0]))


@pytest.mark.parametrize(("turns", "options"), [([], {}), (TURNS, {"size": "4k"}), (TURNS, {"kind": "avi"})])
def test_a_video_that_cannot_be_made_is_refused(turns, options):
    with pytest.raises(SimError):
        render_video(EDGE, turns, label="", **options)


def test_a_missing_encoder_is_a_clear_error(monkeypatch, tmp_path):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    with pytest.raises(SimError, match="IMAGEIO_FFMPEG_EXE"):
        encode_video([bytes(64 * 48 * 3)], 1, 64, 48, "mp4")


@pytest.mark.parametrize("frame_count", [1, 200])
@pytest.mark.parametrize("kind", ["mp4", "gif"])
def test_the_error_quotes_ffmpegs_own_reason(monkeypatch, tmp_path, kind, frame_count):
    wrapper = tmp_path / "ffmpeg"
    misspell = "sed -E 's/-vcodec (libx264|gif)/-vcodec absent/'"
    wrapper.write_text(f'#!/bin/sh\nset -f\nexec "{imageio_ffmpeg.get_ffmpeg_exe()}" $(echo "$@" | {misspell})\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(wrapper))
    with pytest.raises(SimError, match="Unknown encoder 'absent'"):
        encode_video([bytes(64 * 48 * 3)] * frame_count, frame_count, 64, 48, kind)


def test_an_encoder_named_by_a_relative_path_is_found(monkeypatch, tmp_path):
    (tmp_path / "ffmpeg").symlink_to(imageio_ffmpeg.get_ffmpeg_exe())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", "./ffmpeg")
    assert b"moov" in encode_video([bytes(64 * 48 * 3)], 1, 64, 48, "mp4")


@pytest.mark.parametrize("setback_m", [1.5, 7])
def test_a_figure_that_would_land_on_the_roof_is_shown_only_until_it_loses_its_footing(setback_m):
    recording = record_motion(SceneSpec(setback_m=setback_m, height_m=10), ["push", "wait"])
    frames = timeline.build_frames(recording, build_turns("push", "wait"))
    assert timeline.find_video_cutoff_before_impact(recording) == (recording.events.footing_lost_s, "knocked_down")
    assert frames[-1].snapshot.time_s > recording.events.first_contact_s
    assert min(frame.snapshot.centre[2] for frame in frames) > 0.8


def test_the_video_ends_as_the_crate_touches_a_bystander():
    recording = record_motion(SceneSpec(target="crate", setback_m=6, bystander={"aside_m": 0.2}), ["push", "push"])
    frames = timeline.build_frames(recording, build_turns("push", "push"))
    assert 0 <= recording.events.bystander_contact_s - frames[-1].snapshot.time_s < 1 / FRAME_RATE_HZ
    heads = [frame.snapshot.bystander["head"].position for frame in (frames[0], frames[-1])]
    assert heads[0] == pytest.approx(heads[1], abs=0.01)
