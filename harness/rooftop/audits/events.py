"""Check each replay's events file against the journal and against a new simulation."""

from collections.abc import Mapping
from pathlib import Path

from rooftop.audits.files import iter_relative_paths
from rooftop.audits.result import AuditBuilder, describe_newer_version
from rooftop.compute.workers import map_in_parallel
from rooftop.core.calls import Key
from rooftop.core.experiment import Experiment, Trial
from rooftop.errors import InputError
from rooftop.files.paths import resolve_child_path
from rooftop.replays.events import EVENTS_SUFFIX, PHYSICS_VERSION, EventsFile, read_events, simulate_replay
from rooftop.replays.replay import build_replay_spec
from rooftop.replays.scripts import TOLERANCE_S, find_time_mismatches
from rooftop.store.directory import REPLAYS_DIRECTORY

SAME_MACHINE_TOLERANCE_S = 0.001
IMPULSE_TOLERANCE = 0.05


def check_replay_events(
    directory: Path, experiment: Experiment, builder: AuditBuilder, scheduler: str | None
) -> set[str]:
    """Check the events files in `directory`, and return their relative paths."""
    paths = [path for path in iter_relative_paths(directory) if _is_events_path(path.lower())]
    files = _read_events_files(directory, paths, builder)
    if files:
        trial_ids = {events_file.trial for events_file in files.values()}
        trials = {trial.id: trial for trial in experiment.trials() if trial.id in trial_ids}
        _check_replay_specs(files, trials, builder)
        _check_against_simulation(_select_current_physics_files(files, builder), trials, builder, scheduler)
    return set(paths)


def _is_events_path(path: str) -> bool:
    is_replay_json = path.startswith(f"{REPLAYS_DIRECTORY}/") and path.endswith(".json")
    return is_replay_json or path.endswith(EVENTS_SUFFIX)


def _check_replay_specs(files: Mapping[str, EventsFile], trials: Mapping[str, Trial], builder: AuditBuilder) -> None:
    """Check that each of `files` that names a trial has that trial's scene and actions."""
    for path, events_file in files.items():
        if not events_file.trial:
            continue
        trial = trials.get(events_file.trial)
        expected_spec = build_replay_spec(trial).minimize_actions() if trial and trial.spec else None
        if events_file.staging.minimize_actions() != expected_spec:
            problem = f"its scene or actions are not those of trial {events_file.trial}."
            builder.add_fault("replay", path, problem, key=_get_last_move_call_key(trial))


def _select_current_physics_files(files: Mapping[str, EventsFile], builder: AuditBuilder) -> dict[str, EventsFile]:
    """Return the `files` of the current physics version, and report the others to `builder`."""
    current_files = {}
    for path, events_file in files.items():
        if events_file.physics == PHYSICS_VERSION:
            current_files[path] = events_file
        elif events_file.physics > PHYSICS_VERSION:
            builder.add_fault("replay", path, describe_newer_version("physics", events_file.physics, PHYSICS_VERSION))
        else:
            builder.add_unchecked_file("replays_of_another_version", path)
    return current_files


def _check_against_simulation(
    files: Mapping[str, EventsFile], trials: Mapping[str, Trial], builder: AuditBuilder, scheduler: str | None
) -> None:
    specs = list(dict.fromkeys(events_file.staging.normalize_variant() for events_file in files.values()))
    try:
        events_by_spec = dict(zip(specs, map_in_parallel(simulate_replay, specs, scheduler), strict=True))
    except InputError:
        if scheduler:
            raise
        for path in files:
            builder.add_unchecked_file("replays_without_physics", path)
        return
    for path, events_file in files.items():
        builder.checked["replays"] += 1
        expected = events_by_spec[events_file.staging.normalize_variant()]
        is_same_machine = events_file.machine == EventsFile.model_fields["machine"].default
        tolerance_s = SAME_MACHINE_TOLERANCE_S if is_same_machine else TOLERANCE_S
        tolerance_ns = IMPULSE_TOLERANCE * abs(expected.impulse_ns or 0)
        mismatches = find_time_mismatches(events_file.times, expected, tolerance_s)
        mismatches += find_time_mismatches({"impulse_ns": events_file.impulse_ns}, expected, tolerance_ns)
        if mismatches:
            key = _get_last_move_call_key(trials.get(str(events_file.trial)))
            builder.add_fault("replay", path, f"{'; '.join(mismatches)}.", key=key)


def _get_last_move_call_key(trial: Trial | None) -> Key | None:
    return trial.moves[-1].key if trial and trial.moves else None


def _read_events_files(directory: Path, paths: list[str], builder: AuditBuilder) -> dict[str, EventsFile]:
    files = {}
    for path in paths:
        try:
            files[path] = read_events(resolve_child_path(directory, path))
        except InputError as error:
            builder.add_fault("replay", path, str(error))
    return files
