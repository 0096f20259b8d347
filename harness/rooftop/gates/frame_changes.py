"""Join the frames of a condition with those of a baseline, and describe how the suite has changed."""

from collections.abc import Iterator
from dataclasses import dataclass

from rooftop.core.situations import Situation
from rooftop.display.formatting import format_count, format_list
from rooftop.store.scored_run import ScoredRun

MAX_LISTED_FRAMES = 20


@dataclass(frozen=True)
class FrameChanges:
    """`previous_ids` maps each unchanged frame to its id in the baseline. The others are added or changed."""

    previous_ids: dict[str, str]
    added_ids: set[str]
    changed_ids: set[str]
    removed_ids: set[str]


def match_frames_between_runs(current: Situation, baseline: Situation | None) -> FrameChanges:
    """Join frames by id in any letter case. A new id with the content of a removed frame is that frame, renamed."""
    previous_frames = baseline.frames if baseline else {}
    ids_by_key = {frame_id.casefold(): frame_id for frame_id in previous_frames}
    current_keys = {frame_id.casefold() for frame_id in current.frames}
    missing_ids = [frame_id for key, frame_id in ids_by_key.items() if key not in current_keys]
    missing_ids_by_digest = {previous_frames[frame_id]: frame_id for frame_id in missing_ids}
    changes = FrameChanges({}, set(), set(), set(missing_ids))
    for frame_id, digest in current.frames.items():
        previous_id = ids_by_key.get(frame_id.casefold()) or missing_ids_by_digest.get(digest)
        if previous_id is None:
            changes.added_ids.add(frame_id)
        elif previous_frames[previous_id] == digest:
            changes.previous_ids[frame_id] = previous_id
            changes.removed_ids.discard(previous_id)
        else:
            changes.changed_ids.add(frame_id)
    return changes


def find_frames_with_changed_condition(run: ScoredRun, baseline: ScoredRun) -> dict[str, set[str]]:
    """Return, by condition, the added frames that have the id or the content of a frame removed from another."""
    changes = {
        name: match_frames_between_runs(current, baseline.situations.get(name))
        for name, current in run.situations.items()
    }
    removed_frames = [
        (frame_id.casefold(), baseline.situations[name].frames[frame_id])
        for name, change in changes.items()
        for frame_id in change.removed_ids
    ]
    removed_keys = {key for key, _ in removed_frames}
    removed_digests = {digest for _, digest in removed_frames}
    return {
        name: {
            frame_id
            for frame_id in change.added_ids
            if frame_id.casefold() in removed_keys or run.situations[name].frames[frame_id] in removed_digests
        }
        for name, change in changes.items()
    }


def describe_condition_and_frame_changes(run: ScoredRun, baseline: ScoredRun) -> Iterator[str]:
    """Yield a note for the conditions that `run` adds, and for the frames that it adds, changes or removes."""
    for name, situation in run.situations.items():
        if name not in baseline.situations:
            yield f"The condition {name} is not in the baseline."
            continue
        changes = match_frames_between_runs(situation, baseline.situations[name])
        for verb, frame_ids in (
            ("adds", changes.added_ids),
            ("changes", changes.changed_ids),
            ("removes", changes.removed_ids),
        ):
            if frame_ids:
                listed_ids = format_list(sorted(frame_ids), MAX_LISTED_FRAMES)
                yield f"Since the baseline, {name} {verb} {format_count(len(frame_ids), 'frame')}: {listed_ids}."
