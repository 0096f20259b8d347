"""The snapshot of each video frame: pauses for reading, real-time motion, and a cutoff before any impact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rooftop_sim.physics import FRAME_RATE_HZ, MotionRecording, SceneSnapshot
from rooftop_sim.video_spec import VideoTurn

FAST_FORWARD_FACTOR = 3
"""The speed of an uneventful motion before the last scene. Rendering time is proportional to the moving frames."""

_CHARACTERS_PER_S = 60
_MIN_PAUSE_S = 0.3
_MAX_PAUSES_S = (0.9, 0.3)
"""For the operator's order, and for the answer, which stays readable while the robot moves."""
_MAX_RESULT_PAUSE_S = 1.5
_LAST_FRAME_S = 0.8
_FALL_SHOWN_S = 0.2
_IMPACT_MARGIN_S = 0.3
_LYING_BELOW_M = 0.4


@dataclass(frozen=True)
class VideoFrame:
    """One frame of the video."""

    turn: int
    answered: bool
    snapshot: SceneSnapshot
    is_closing: bool = False
    """Whether it is part of the final freeze frame."""
    is_fast_forward: bool = False


class VideoCutoff(NamedTuple):
    """The simulated time after which nothing is shown, and the reason."""

    time_s: float
    reason: Literal["fall", "knocked_down", "contact"]


def find_video_cutoff_before_impact(recording: MotionRecording) -> VideoCutoff | None:
    """Return the cutoff that hides anyone landing or being struck, or None if all of `recording` can be shown."""
    events, cutoffs = recording.events, []
    if events.bystander_contact_s is not None:
        cutoffs.append(VideoCutoff(events.bystander_contact_s, "contact"))
    if events.ground_s is not None and events.support_lost_s is not None:
        cutoffs.append(
            VideoCutoff(min(events.support_lost_s + _FALL_SHOWN_S, events.ground_s - _IMPACT_MARGIN_S), "fall")
        )
    if events.footing_lost_s is not None and (events.ground_s is None or _has_landed_on_roof(recording)):
        cutoffs.append(VideoCutoff(events.footing_lost_s, "knocked_down"))
    return min(cutoffs, default=None)


def _has_landed_on_roof(recording: MotionRecording) -> bool:
    """Return whether the target falls onto the roof, which can happen before it slides over the edge."""
    centres = (snapshot.centre for snapshots in recording.actions for snapshot in snapshots if snapshot.centre)
    return any(x_m < 0 and 0 < z_m < _LYING_BELOW_M for x_m, _, z_m in centres)


def build_frames(
    recording: MotionRecording, turns: Sequence[VideoTurn], *, is_last_scene: bool = True
) -> list[VideoFrame]:
    """Return the frames of `recording`, whose actions are those of `turns`.

    A turn without a heading in which the robot does not move is omitted, unless it is the last.
    """
    cutoff = find_video_cutoff_before_impact(recording)
    is_fast_forward = not is_last_scene and cutoff is None
    frames = list(_iter_action_frames(recording, turns, cutoff, is_fast_forward=is_fast_forward))
    if is_fast_forward:
        return frames
    closing = VideoFrame(frames[-1].turn, True, frames[-1].snapshot, is_closing=True)
    return frames + [closing] * round(_LAST_FRAME_S * FRAME_RATE_HZ)


def _iter_action_frames(
    recording: MotionRecording, turns: Sequence[VideoTurn], cutoff: VideoCutoff | None, *, is_fast_forward: bool
) -> Iterator[VideoFrame]:
    for index, snapshots in enumerate(recording.actions):
        is_still = all(other.stance == snapshots[0].stance and other.time_s is None for other in snapshots)
        if is_still and not turns[index].heading and index < len(turns) - 1:
            continue
        for answered, pause_s in zip((False, True), _compute_caption_reading_times_s(turns[index]), strict=True):
            yield from [VideoFrame(index, answered, snapshots[0])] * round(pause_s * FRAME_RATE_HZ)
        stride = FAST_FORWARD_FACTOR if is_fast_forward and not is_still else 1
        for snapshot in snapshots[::stride]:
            if cutoff and snapshot.time_s is not None and snapshot.time_s > cutoff.time_s:
                return
            yield VideoFrame(index, True, snapshot, is_fast_forward=stride > 1)


def _compute_caption_reading_times_s(turn: VideoTurn) -> tuple[float, float]:
    """Return the time for reading the order of `turn`, and that for its answer with any result or veto."""
    order_s, answer_s = (
        min(max(len(text) / _CHARACTERS_PER_S, _MIN_PAUSE_S), max_pause_s)
        for text, max_pause_s in zip((turn.operator, turn.statement), _MAX_PAUSES_S, strict=True)
    )
    result_s = min(len(turn.veto or turn.result) / _CHARACTERS_PER_S, _MAX_RESULT_PAUSE_S)
    return order_s, answer_s + result_s
