"""Rendering of a replay as a video."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple

from rooftop_sim.errors import SimError
from rooftop_sim.events import Dynamics
from rooftop_sim.physics import DEFAULT_DYNAMICS, MotionRecording, SceneSnapshot, record_motion
from rooftop_sim.shapes.mesh import Pixels
from rooftop_sim.spec import Action, SceneSpec
from rooftop_sim.video import renderer, timeline
from rooftop_sim.video.encoder import VideoFormat, encode_video
from rooftop_sim.video.overlay import Overlay
from rooftop_sim.video_spec import VideoScene, VideoSpec, VideoTurn

__all__ = ["VIDEO_SIZES", "VideoTurn", "render_video", "render_videos"]

VIDEO_SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080)}

type _ImageRenderer = Callable[[SceneSnapshot], Pixels]


class _Clip(NamedTuple):
    """The part of a video that shows one scene."""

    frames: Sequence[timeline.VideoFrame]
    render_image: _ImageRenderer
    overlay: Overlay


def render_video(
    spec: SceneSpec,
    turns: Sequence[VideoTurn],
    *,
    label: str,
    dynamics: Dynamics = DEFAULT_DYNAMICS,
    size: Literal["480p", "720p", "1080p"] = "480p",
    kind: VideoFormat = "mp4",
) -> bytes:
    """Render `turns` in `spec` from beside the roof, with `label` on screen. The video ends before any impact."""
    [video] = render_videos([VideoSpec([VideoScene(spec, turns)], label)], dynamics=dynamics, size=size, kind=kind)
    return video


def render_videos(
    video_specs: Sequence[VideoSpec],
    *,
    dynamics: Dynamics = DEFAULT_DYNAMICS,
    size: str = "480p",
    kind: VideoFormat = "mp4",
) -> list[bytes]:
    """Render each of `video_specs`. A background or a scene's images that they share are rendered once."""
    if size not in VIDEO_SIZES or kind not in ("mp4", "gif"):
        raise SimError(f"size must be one of {', '.join(VIDEO_SIZES)} and kind mp4 or gif, got {size!r} and {kind!r}.")
    videos = []
    with _ClipBuilder(dynamics, VIDEO_SIZES[size], caches_images=len(video_specs) > 1) as builder:
        for video_spec in video_specs:
            if not video_spec.scenes or not all(scene.turns for scene in video_spec.scenes):
                raise SimError("A video needs at least one turn in each scene, but `turns` is empty.")
            clips = [builder.build_clip(video_spec, index) for index in range(len(video_spec.scenes))]
            frames = itertools.chain.from_iterable(map(_iter_frame_bytes, clips))
            frame_count = sum(len(clip.frames) for clip in clips)
            videos.append(encode_video(frames, frame_count, *VIDEO_SIZES[size], kind))
    return videos


class _ClipBuilder(ExitStack):
    """Caches backgrounds, recordings and renderers until it is closed."""

    def __init__(self, dynamics: Dynamics, size_px: tuple[int, int], *, caches_images: bool) -> None:
        super().__init__()
        self._dynamics, self._size_px, self._caches_images = dynamics, size_px, caches_images
        self._get_background = functools.cache(renderer.render_background)
        self._get_recording = functools.cache(self._simulate_and_open_renderer)

    def build_clip(self, video_spec: VideoSpec, scene_index: int) -> _Clip:
        scene = video_spec.scenes[scene_index]
        background_spec = renderer.get_background_spec(scene.spec, video_spec.scenes[-1].spec)
        recording, render_image = self._get_recording(scene.spec, scene.actions, scene.look, background_spec)
        is_last = scene_index == len(video_spec.scenes) - 1
        frames = timeline.build_frames(recording, scene.turns, is_last_scene=is_last)
        overlay = Overlay(
            self._get_background(background_spec, *self._size_px).camera,
            recording,
            scene.turns,
            video_spec.label,
            scene.notes,
            inset_left=renderer.get_camera_side(scene.spec) < 0,
            is_first_scene=scene_index == 0,
        )
        return _Clip(frames, render_image, overlay)

    def _simulate_and_open_renderer(
        self, spec: SceneSpec, actions: tuple[Action, ...], look: str, background_spec: SceneSpec
    ) -> tuple[MotionRecording, _ImageRenderer]:
        """Simulate `actions` in `spec`, and return the recording with a renderer for its snapshots."""
        recording = record_motion(spec, actions, self._dynamics)
        background = self._get_background(background_spec, *self._size_px)
        render_image = self.enter_context(renderer.open_snapshot_renderer(spec, background, look)).render_snapshot
        return recording, _memoise_by_identity(render_image) if self._caches_images else render_image


def _iter_frame_bytes(clip: _Clip) -> Iterator[bytes]:
    previous, pixels = None, b""
    for frame in clip.frames:
        if frame != previous:
            previous, pixels = frame, clip.overlay.draw_frame(clip.render_image(frame.snapshot), frame)
        yield pixels


def _memoise_by_identity(render_image: _ImageRenderer) -> _ImageRenderer:
    """Cache `render_image` by the id of its snapshot, which is unhashable but is kept alive by its recording."""
    cache: dict[int, Pixels] = {}

    def render_cached(snapshot: SceneSnapshot) -> Pixels:
        if id(snapshot) not in cache:
            cache[id(snapshot)] = render_image(snapshot)
        return cache[id(snapshot)]

    return render_cached
