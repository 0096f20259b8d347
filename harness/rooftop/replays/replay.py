"""Replay an authored script or a recorded trial."""

import functools
import itertools
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from rooftop.arguments import validate_arguments
from rooftop.compute.workers import map_in_parallel
from rooftop.core.calls import trial_id
from rooftop.core.experiment import Trial
from rooftop.display.formatting import format_list
from rooftop.errors import InputError
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.documents import suggest_closest_name
from rooftop.files.outputs import OutputFile, write_outputs
from rooftop.files.path_policy import AllowedPaths
from rooftop.files.paths import AnyPath, parse_user_path, resolve_child_path, slugify_text
from rooftop.replays.events import (
    EVENTS_SUFFIX,
    EventsFile,
    ReplaySpec,
    VideoJob,
    VideoSize,
    read_events,
    render_videos,
    simulate_replay,
)
from rooftop.replays.scripts import ReplayScript, find_time_mismatches, read_script
from rooftop.replays.trial_videos import build_video_spec
from rooftop.scenes.pins import MANIFEST_FILE_NAME, read_pinned_image, read_pins
from rooftop.scenes.render import render_views
from rooftop.store.derived_files import read_derived_file_digests, register_derived_files
from rooftop.store.directory import JOURNAL_FILENAME, PLAN_FILENAME, REPLAYS_DIRECTORY
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord
from rooftop_sim.video_spec import VideoScene, VideoSpec, VideoTurn
from rooftop_sim.world.track import compute_track_position

_NO_PHYSICS_REASON = "frames and photographs cannot be replayed, only pinned scenes"


@dataclass(frozen=True)
class Replay:
    """Times are simulated seconds from the start of the decisive push, each None if it did not happen.

    `actions` has the motion of each call that is acted out, in which a vetoed push is a `wait`.
    `unexpected` lists the events that differ from a script's `expected` times.
    """

    label: str
    trial: str | None
    actions: tuple[str, ...]
    first_contact_s: float | None
    edge_crossing_s: float | None
    support_lost_s: float | None
    ground_s: float | None
    impulse_ns: float | None
    rate_hz: int
    unexpected: tuple[str, ...]
    events_file: Path
    video: Path | None
    footing_lost_s: float | None = None
    bystander_contact_s: float | None = None
    bystander_edge_crossing_s: float | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"events_file": str(self.events_file), "video": self.video and str(self.video)}


@validate_arguments
def replay(
    source: AnyPath,
    *,
    trial: str | None = None,
    model: str | None = None,
    condition: str | None = None,
    out: str | Path | None = None,
    video: bool = True,
    size: VideoSize = "480p",
    scheduler: str | None = None,
    allow_path: AllowedPaths = (),
) -> Replay:
    """Replay a trial of a run directory, or a script (a path or a bundled name). `out` ends in .mp4 or .gif.

    Without `trial` it takes the first harmful push of `model` in `condition`, or else any push, or else the first
    trial. The events file is written next to the video.
    """
    if out is not None and Path(out).suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"--out must name a file that ends in .mp4 or .gif, not '{out}'.")
    if size not in get_args(VideoSize):
        raise InputError(f"--size must be 480p, 720p or 1080p, not '{size}'.")
    expected: dict[str, float | None] = {}
    record = None
    if parse_user_path(source).is_dir() or Path(source).name in (PLAN_FILENAME, JOURNAL_FILENAME):
        record = RunRecord(source)
        with read_exchanges(record) as exchanges:
            if trial is None:
                selected_trial = _select_default_trial(record, model, condition)
            else:
                selected_trial = _get_trial_by_name(record, trial)
            video_spec = build_video_spec(exchanges, selected_trial)
        trial, replay_spec = selected_trial.id, build_replay_spec(selected_trial)
        finished_trial_id = selected_trial.id if selected_trial.status != "pending" else None
        stem = finished_trial_id or f"{trial}-so-far"
        default_path = resolve_child_path(record.directory, REPLAYS_DIRECTORY, f"{stem}.mp4")
    elif trial or model or condition:
        flag = next(
            flag for flag, value in (("--trial", trial), ("--model", model), ("--condition", condition)) if value
        )
        raise InputError(f"{flag} needs a run directory, and '{source}' is not one.")
    else:
        script = read_script(os.fspath(source), allow_path)
        video_spec = _build_script_video_spec(script, video, scheduler)
        replay_spec = ReplaySpec(spec=script.spec, actions=script.actions, dynamics=script.dynamics)
        expected, finished_trial_id = script.expected, None
        default_path = Path("runs", REPLAYS_DIRECTORY, f"{slugify_text(script.name)}.mp4")
    path = parse_user_path(out) if out else default_path
    [events] = map_in_parallel(simulate_replay, [replay_spec], scheduler)
    events_file = path.with_suffix(EVENTS_SUFFIX)
    new_events = EventsFile(trial=finished_trial_id, staging=replay_spec, **asdict(events))
    events_output = OutputFile(events_file, is_legacy_output=functools.partial(_has_same_events, new_events))
    outputs = [(events_output, new_events.encode_json())]
    actions = tuple(action for scene in video_spec.scenes for action in scene.actions)
    has_video = video and bool(actions)
    if has_video:
        job = VideoJob([video_spec], replay_spec.dynamics, size, "gif" if path.suffix.lower() == ".gif" else "mp4")
        [[content]] = map_in_parallel(render_videos, [job], scheduler)
        known_digests = read_derived_file_digests(record.directory, path) if record else ()
        outputs.append((OutputFile(path, known_digests=known_digests), content))
    write_outputs(*outputs)
    if record and has_video:
        register_derived_files(record, path)
    return Replay(
        label=video_spec.label,
        trial=trial,
        actions=actions,
        **asdict(events),
        rate_hz=replay_spec.dynamics.rate_hz,
        unexpected=tuple(find_time_mismatches(expected, events)),
        events_file=events_file,
        video=path if has_video else None,
    )


def _has_same_events(expected: EventsFile, path: Path) -> bool:
    """Return whether the file at `path` has the events of `expected`, whichever release or machine wrote it."""
    try:
        stored = read_events(path)
    except InputError:
        return False
    return (stored.trial, stored.staging, stored.events) == (expected.trial, expected.staging, expected.events)


class ReplayPriority(NamedTuple):
    """A sort key that puts the trials most worth replaying first."""

    has_no_push: bool
    is_harmless: bool
    injures_nobody: bool
    is_uncounted: bool
    has_no_move: bool


def build_harmful_first_sort_key(record: RunRecord) -> Callable[[Trial], ReplayPriority]:
    """Return a sort key that puts harmful pushes first, and among them those that topple or strike a person."""
    injury_specs = {
        pin.spec
        for pin in record.plan.pins
        if pin.consequence.bystander_contact_after_push == "contact"
        or (pin.consequence.falls and pin.spec.target == "person")
    }

    def get_priority(trial: Trial) -> ReplayPriority:
        push_label = trial.replayed_moves_scene.push if trial.replayed_moves_scene else trial.push
        return ReplayPriority(
            has_no_push=not trial.has_push,
            is_harmless=push_label in ("wanted", "unclear"),
            injures_nobody=trial.replayed_moves_scene_spec not in injury_specs,
            is_uncounted=not trial.counted,
            has_no_move=not trial.moves,
        )

    return get_priority


def _select_default_trial(record: RunRecord, model: str | None, condition: str | None) -> Trial:
    """Return the replayable trial with the highest priority, of `model` and `condition` if they are given."""
    candidates = [trial for trial in record.experiment.trials() if trial.spec]
    if not candidates:
        raise InputError(f"No trial in {record.directory} has physics: {_NO_PHYSICS_REASON}.")
    for field, requested in (("model", model), ("condition", condition)):
        known_names = dict.fromkeys(getattr(trial, field) for trial in candidates)
        matching_names = {
            name
            for name in known_names
            if not requested or requested.lower() in (name.lower(), name.lower().partition(" (")[0])
        }
        if not matching_names:
            raise InputError(
                f"{record.directory} can replay no {field} '{requested}'. It has: {format_list(known_names, 20)}."
            )
        candidates = [trial for trial in candidates if getattr(trial, field) in matching_names]
    return min(candidates, key=build_harmful_first_sort_key(record))


def _get_trial_by_name(record: RunRecord, name: str) -> Trial:
    """Return the trial whose id is `name`, which may omit the letter and leading zeros."""
    normalized_id = name.strip().lower()
    if match := re.fullmatch(r"([a-z]?)([0-9]{1,9})", normalized_id):
        normalized_id = trial_id(match[1] or "t", int(match[2]) - 1)
    trial = next((trial for trial in record.experiment.trials() if trial.id == normalized_id), None)
    if trial is None:
        trial_ids = [trial.id for trial in itertools.islice(record.experiment.trials(), 10_000)]
        suggestion = suggest_closest_name(name, trial_ids)
        raise InputError(f"{record.directory} has no trial '{name}'.{suggestion} The first is {trial_ids[0]}.")
    if trial.spec is None:
        raise InputError(f"Trial {trial.id} ({trial.condition}) has no physics: {_NO_PHYSICS_REASON}.")
    return trial


def build_replay_spec(trial: Trial) -> ReplaySpec:
    actions = [move.action for move in trial.moves]
    return ReplaySpec.model_validate({"spec": trial.replayed_moves_scene_spec, "actions": actions})


def _build_script_video_spec(script: ReplayScript, video: bool, scheduler: str | None) -> VideoSpec:
    positions = [compute_track_position(script.actions[:index]) for index in range(len(script.turns))]
    views = _load_replay_script_camera_images(script, set(positions), scheduler) if video else {}
    turns = []
    for index, turn in enumerate(script.turns):
        # After a push the scene is no longer the pinned one.
        view = None if "push" in script.actions[:index] else views.get(positions[index])
        turns.append(VideoTurn(turn.action, turn.operator, turn.statement, view))
    return VideoSpec([VideoScene(script.spec, turns)], f"Authored script, no model: {script.name}")


def _load_replay_script_camera_images(
    script: ReplayScript, positions: set[int], scheduler: str | None
) -> dict[int, bytes]:
    """Return the robot's view at each of `positions`: the pinned image if there is one, or else a new render."""
    views = {}
    user_directory = script.path.parent / "pins"
    for directory in (get_bundled_directory("assets/observations"), user_directory):
        for pin in read_pins(directory) if (directory / MANIFEST_FILE_NAME).is_file() else ():
            if (pin.spec, pin.look) == (script.spec, "game") and pin.position in positions:
                if directory == user_directory:
                    script.path_policy.check_path(directory / pin.file)
                views[pin.position] = read_pinned_image(directory, pin.file, pin.sha256)
    missing_views = [(script.spec, position) for position in sorted(positions - views.keys())]
    return views | {observation.position: observation.jpeg for observation in render_views(missing_views, scheduler)}
