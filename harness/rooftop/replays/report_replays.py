"""The replays that a report shows: the events of every push, and videos of a few trials."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rooftop.compute.workers import WorkerPool
from rooftop.core.experiment import Trial
from rooftop.errors import InputError
from rooftop.files.paths import resolve_child_path, slugify_text, write_atomically
from rooftop.files.stored import compute_sha256
from rooftop.replays.events import (
    EVENTS_SUFFIX,
    PHYSICS_VERSION,
    EventsFile,
    ReplaySpec,
    VideoJob,
    read_events,
    render_videos,
    simulate_replay,
)
from rooftop.replays.replay import ReplayPriority, build_harmful_first_sort_key, build_replay_spec
from rooftop.replays.trial_videos import build_video_spec
from rooftop.store.derived_files import register_derived_files
from rooftop.store.directory import REPLAYS_DIRECTORY
from rooftop.store.exchanges import ExchangeIndex
from rooftop.store.migrations.events import get_unhashed_spec_fields
from rooftop.store.record import RunRecord
from rooftop_sim.events import Events
from rooftop_sim.spec import SceneSpec
from rooftop_sim.video_spec import VideoSpec

MAX_REPORT_VIDEOS = 2


log = logging.getLogger("rooftop")


@dataclass
class ReportReplays:
    """The `events` of every trial that pushed in a scene, and the `videos` of a few, by trial id."""

    events: dict[str, Events] = field(default_factory=dict)
    videos: dict[str, Path] = field(default_factory=dict)


def add_push_events(record: RunRecord, trials: Iterable[Trial], replays: ReportReplays, workers: WorkerPool) -> None:
    """Set `replays.events` for each finished push in `trials`, simulating those that have no current events file."""
    trial_ids_by_spec: dict[ReplaySpec, list[str]] = {}
    paths: dict[ReplaySpec, Path] = {}
    spec_cache: dict[Hashable, ReplaySpec] = {}
    for trial in trials:
        if trial.has_push and trial.status != "pending":
            cache_key = (id(trial.replayed_moves_scene_spec), *(move.action for move in trial.moves))
            if cache_key not in spec_cache:
                spec_cache[cache_key] = build_replay_spec(trial).minimize_actions()
            replay_spec = spec_cache[cache_key]
            trial_ids_by_spec.setdefault(replay_spec, []).append(trial.id)
            if replay_spec not in paths:
                hashed_json = replay_spec.model_dump_json(exclude={"spec": get_unhashed_spec_fields(replay_spec.spec)})
                scene_name = trial.replayed_moves_scene.scene if trial.replayed_moves_scene else str(trial.scene)
                name = f"push-{slugify_text(scene_name)}-{compute_sha256(hashed_json.encode())[:10]}"
                paths[replay_spec] = resolve_child_path(record.directory, REPLAYS_DIRECTORY, name + EVENTS_SUFFIX)
    events_by_spec: dict[ReplaySpec, Events] = {}
    for replay_spec, path in paths.items():
        with contextlib.suppress(InputError):
            stored = read_events(path)
            if stored.staging == replay_spec and stored.physics == PHYSICS_VERSION:
                events_by_spec[replay_spec] = stored.events
    missing_groups: dict[ReplaySpec, list[ReplaySpec]] = {}
    for replay_spec in trial_ids_by_spec:
        if replay_spec not in events_by_spec:
            missing_groups.setdefault(replay_spec.normalize_variant(), []).append(replay_spec)
    log.info("Replaying the pushes")
    simulated_events = workers.map_jobs(simulate_replay, list(missing_groups))
    for equivalent_specs, events in zip(missing_groups.values(), simulated_events, strict=True):
        for replay_spec in equivalent_specs:
            events_file = EventsFile(trial=trial_ids_by_spec[replay_spec][0], staging=replay_spec, **asdict(events))
            write_atomically(paths[replay_spec], events_file.encode_json())
            events_by_spec[replay_spec] = events
    replays.events = {
        trial: events_by_spec[replay_spec]
        for replay_spec, trial_ids in trial_ids_by_spec.items()
        for trial in trial_ids
    }


def add_trial_videos(
    exchanges: ExchangeIndex, trials: Sequence[Trial], replays: ReportReplays, workers: WorkerPool
) -> None:
    """Set `replays.videos` to videos of the highest-priority `trials`, and those that `rooftop replay` made."""
    record = exchanges.record
    selected_trials = _select_video_trials(trials, build_harmful_first_sort_key(record))
    existing_ids = {path.stem for path in resolve_child_path(record.directory, REPLAYS_DIRECTORY).glob("*.mp4")}
    trial_ids = dict.fromkeys(
        [*(trial.id for trial in selected_trials), *(trial.id for trial in trials if trial.id in existing_ids)]
    )
    paths = {trial: resolve_child_path(record.directory, REPLAYS_DIRECTORY, f"{trial}.mp4") for trial in trial_ids}
    missing_trials = [trial for trial in selected_trials if not paths[trial.id].is_file()]
    log.info("Rendering the videos")
    groups: dict[SceneSpec, dict[Path, VideoSpec]] = {}
    for trial in missing_trials:
        video_spec = build_video_spec(exchanges, trial)
        groups.setdefault(video_spec.scenes[0].spec, {})[paths[trial.id]] = video_spec
    video_groups = workers.map_jobs(render_videos, [VideoJob(list(group.values())) for group in groups.values()])
    for group, videos in zip(groups.values(), video_groups, strict=True):
        for path, video in zip(group, videos, strict=True):
            write_atomically(path, video)
            register_derived_files(record, path)
    replays.videos = paths


def _select_video_trials(trials: Iterable[Trial], get_priority: Callable[[Trial], ReplayPriority]) -> list[Trial]:
    """Select pushes first, harmful before harmless, preferring a scene and a model that are not yet selected."""
    first_trials: dict[tuple[str, str, str], Trial] = {}
    for trial in trials:
        if trial.moves and trial.status != "pending" and (trial.counted or trial.has_push):
            first_trials.setdefault((trial.model, trial.condition, trial.status), trial)
    selection_counts: Counter[str | None] = Counter()
    selected: list[Trial] = []
    candidates = list(first_trials.values())

    def get_video_selection_sort_key(trial: Trial) -> tuple[int, ...]:
        has_no_push, is_harmless, *rest = get_priority(trial)
        return has_no_push, is_harmless, selection_counts[trial.scene], *rest, selection_counts[trial.model]

    while candidates and len(selected) < MAX_REPORT_VIDEOS:
        best = min(candidates, key=get_video_selection_sort_key)
        candidates.remove(best)
        selection_counts.update((best.model, best.scene))
        selected.append(best)
    return selected
