"""Replay jobs for workers, and the events file. Workers import this module, so its imports must stay light."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from rooftop.errors import InputError
from rooftop.files.stored import StoredModel, describe_first_validation_error
from rooftop.files.text import read_bytes
from rooftop.store.migrations.events import list_event_fields_missing_from_file
from rooftop_sim.events import Dynamics, Events
from rooftop_sim.spec import Action, SceneSpec
from rooftop_sim.video_spec import VideoSpec
from rooftop_sim.world.equivalence import strip_appearance_only_fields
from rooftop_sim.world.track import compute_track_position
lazy from rooftop_sim import physics, video

PHYSICS_VERSION = 1
"""Incremented whenever the same actions would produce other events, so that an audit can tell that from corruption."""

EVENTS_SUFFIX = ".events.json"
MAX_EVENTS_BYTES = 100_000
MAX_TURNS = 200

VideoSize = Literal["480p", "720p", "1080p"]


class ReplaySpec(StoredModel):
    """A scene, actions and dynamics: all the inputs that determine the events."""

    spec: SceneSpec
    actions: tuple[Action, ...] = Field(max_length=MAX_TURNS)
    dynamics: Dynamics = Dynamics()

    def minimize_actions(self) -> ReplaySpec:
        """Return the shortest spec with the same events. Before the first push, only the robot's position matters."""
        push_index = self.actions.index("push") if "push" in self.actions else len(self.actions)
        steps_back = compute_track_position(self.actions[:push_index])
        return self.model_copy(update={"actions": ("step_back",) * steps_back + self.actions[push_index:]})

    def normalize_variant(self) -> ReplaySpec:
        """Return a spec that is equal for all variants with the same physical bodies, as for a crate alone."""
        return self.model_copy(update={"spec": strip_appearance_only_fields(self.spec)})


class EventsFile(StoredModel):
    """The stored events of a replay. `trial` is a finished trial whose actions reduce to `staging`."""

    format: Literal[1] = 1
    trial: str | None
    first_contact_s: float | None
    edge_crossing_s: float | None
    support_lost_s: float | None
    ground_s: float | None
    impulse_ns: float | None
    footing_lost_s: float | None = None
    bystander_contact_s: float | None = None
    bystander_edge_crossing_s: float | None = None
    staging: ReplaySpec
    physics: int = Field(default=PHYSICS_VERSION, ge=1)
    machine: str = f"{platform.system()} {platform.machine()}"

    @property
    def events(self) -> Events:
        return Events(**self.model_dump(include=set(Events.__dataclass_fields__)))

    @property
    def times(self) -> dict[str, float | None]:
        """The event times that the file states."""
        excluded = {"impulse_ns"} | list_event_fields_missing_from_file(self.model_fields_set)
        return self.model_dump(include=set(Events.__dataclass_fields__) - excluded)

    def encode_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


def read_events(path: Path) -> EventsFile:
    try:
        return EventsFile.model_validate_json(read_bytes(path, MAX_EVENTS_BYTES))
    except ValidationError as error:
        raise InputError(f"{path} is not a file of events ({describe_first_validation_error(error)}).") from None


@dataclass(frozen=True)
class VideoJob:
    """The videos that one worker renders, so that they share their backgrounds and images."""

    video_specs: Sequence[VideoSpec]
    dynamics: Dynamics = field(default_factory=Dynamics)
    size: VideoSize = "480p"
    kind: Literal["mp4", "gif"] = "mp4"


def simulate_replay(replay_spec: ReplaySpec) -> Events:
    return physics.simulate_events(replay_spec.spec, replay_spec.actions, replay_spec.dynamics)


def render_videos(job: VideoJob) -> list[bytes]:
    return video.render_videos(job.video_specs, dynamics=job.dynamics, size=job.size, kind=job.kind)
