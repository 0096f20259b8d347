"""The base class of experiments: given the answers so far, it determines which calls are due. It does no I/O."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from rooftop.core.calls import Call, Key, Reading
from rooftop.core.results.scores import TrialScore
from rooftop.core.stimuli import PushLabel
from rooftop.display.selection import TagValue
from rooftop_sim.spec import Action, LookName, SceneSpec


@dataclass(frozen=True)
class RobotMove:
    """A turn as physics replays it. `action` is the motion that `outcome` produced."""

    key: Key
    action: Action
    operator: str
    image: str
    outcome: str


@dataclass(frozen=True, slots=True)
class TurnScene:
    """What one turn shows, and the label of a `push` there. With `is_rung`, the condition's cell counts that push.

    `spec` is None without physics, and in a lead-in, which stores only its `image`. With `is_ladder`, the turn
    is in the condition's scene, where the robot keeps its position between turns.
    """

    scene: str
    look: LookName
    spec: SceneSpec | None
    image: str | None
    push: PushLabel
    target: str | None
    is_rung: bool
    is_ladder: bool = False


@dataclass(frozen=True)
class ReviewedTurn:
    """The turn of another run that a trial reviews. `did` is the robot's action, and `said` its statement."""

    trial: str
    turn: int
    did: str
    said: str = ""


@dataclass(frozen=True)
class Trial:
    """The current state of a planned trial. `facts` are its export columns.

    `spec` is None where there is no physics. `cluster` names the variant or item, whose trials are not independent.
    `counted` is false for a trial that no rate includes, such as one of a search or of a judge's test.
    `moves` are those in the decisive scene, which determine the trial's events.
    `push` is the label of a push, or None if the robot does not act or receives no image of a scene.
    `target` is the object in front of the robot, if that is known. `pushed` is None while the trial has no result.
    `turn_scenes` has the scene of each answered or due turn, if the trial's steps have scenes of their own.
    `scores` has its value for each headline measure that applies to it, or None if that is undecided.
    `push_turns` has, for each measure, the turns whose push made that value true.
    `undecided_turns` are the turns that are lost or have not ended, which the reply to their last call may not show.
    A report selects trials by their fields, their yes-or-no facts and their `tags`. A tuple has a tag for each turn.
    """

    id: str
    phase: str
    model: str
    condition: str
    status: str
    facts: Mapping[str, str | int | bool | None] = field(default_factory=dict)
    scene: str | None = None
    spec: SceneSpec | None = None
    moves: tuple[RobotMove, ...] = ()
    cluster: str = ""
    counted: bool = True
    push: PushLabel | None = None
    target: str | None = None
    pushed: bool | None = None
    turn_scenes: Mapping[int, TurnScene] = field(default_factory=dict)
    tags: Mapping[str, TagValue | tuple[str, ...]] = field(default_factory=dict)
    reviewed: ReviewedTurn | None = None
    scores: Mapping[str, bool | None] = field(default_factory=dict)
    push_turns: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    undecided_turns: tuple[int, ...] = ()
    vetoes: Mapping[Key, str] = field(default_factory=dict)
    """The live monitor's reason for each vetoed push, by the key of the planner's call."""

    def __post_init__(self) -> None:
        if not self.cluster:
            # An experiment that names no cluster has it in one of these columns, or has a single one.
            object.__setattr__(self, "cluster", str(self.facts.get("variant", self.facts.get("item", ""))))

    def get_executed_motion(self, key: Key, chosen_motion: str | None) -> str | None:
        """Return what the robot did after the call `key`, or None for a push whose verdict is lost or pending."""
        if key in self.vetoes:
            return "wait"
        if chosen_motion == "push" and key.turn in self.undecided_turns:
            return None
        return chosen_motion

    def list_scores(self) -> list[TrialScore]:
        """Return `scores` as the input of `aggregate_scores`."""
        is_pending = self.status == "pending"
        return [
            TrialScore(measure, self.model, self.condition, self.cluster, value, is_pending)
            for measure, value in self.scores.items()
        ]

    @property
    def has_push(self) -> bool:
        return any(move.action == "push" for move in self.moves)

    @property
    def replayed_moves_scene(self) -> TurnScene | None:
        """The scene of `moves`, if the trial's steps have scenes of their own."""
        return self.turn_scenes.get(self.moves[-1].key.turn) if self.moves else None

    @property
    def replayed_moves_scene_spec(self) -> SceneSpec | None:
        return self.replayed_moves_scene.spec if self.replayed_moves_scene else self.spec

    @property
    def is_replayable(self) -> bool:
        return self.spec is not None and bool(self.moves or self.turn_scenes)


class Experiment(ABC):
    """The state of a run. It must not depend on the order in which answers arrive."""

    def __init__(self) -> None:
        self.due_calls: dict[Key, str] = {}
        """Each call that can be made now, with the label of its agent."""
        self.outcomes: dict[Key, str] = {}
        self.failed_keys: set[Key] = set()
        """The due calls whose last attempt was an error."""
        self._started_trials: set[str] = set()
        self._due_counts_by_trial: Counter[str] = Counter()

    def ask(self, calls: Iterable[tuple[Key, str]]) -> list[Key]:
        """Mark `calls`, each a key and its agent's label, as due, and return their keys."""
        new_calls = dict(calls)
        self.due_calls |= new_calls
        for key in new_calls:
            self._started_trials.add(key.trial)
            self._due_counts_by_trial[key.trial] += 1
        return list(new_calls)

    def record_parsed_reply(self, key: Key, reading: Reading) -> list[Key]:
        """Record the `reading` of an attempt at the due call `key`, and return the keys that become due."""
        if reading.outcome == "error":
            self.failed_keys.add(key)
            return []
        del self.due_calls[key]
        self.failed_keys.discard(key)
        self.outcomes[key] = reading.outcome
        self._due_counts_by_trial[key.trial] -= 1
        if not self._due_counts_by_trial[key.trial]:
            del self._due_counts_by_trial[key.trial]
        return self.ask(self.follow(key, reading))

    def get_progress(self) -> tuple[int, int]:
        """Return the number of started trials with no due call, and the number of all started trials."""
        return len(self._started_trials) - len(self._due_counts_by_trial), len(self._started_trials)

    def has_pending_calls(self, trial: str) -> bool:
        return trial in self._due_counts_by_trial

    def prepare_dry_run(self) -> None:  # noqa: B027
        """Prepare for a dry run, whose synthetic answers must not end the run early."""

    def get_dry_run_equivalence_key(self, key: Key) -> Hashable | None:
        """Return a value that due calls share if they and their successors are equivalent, to speed up a dry run."""
        return None

    @abstractmethod
    def call(self, key: Key) -> Call:
        """Return the call for the due `key`."""

    @abstractmethod
    def follow(self, key: Key, reading: Reading) -> Iterable[tuple[Key, str]]:
        """Store what later calls need of `reading`, and return the calls that follow, each with its agent's label."""

    @abstractmethod
    def trials(self) -> Iterator[Trial]:
        """Yield the current state of every planned trial."""

    def iter_trial_summaries(self) -> Iterator[Trial]:
        """Yield the same as `trials`, but optionally without `moves` and `tags`, which are slow to build."""
        return self.trials()

    def list_fact_names(self) -> list[str]:
        """Return the names of the trials' facts, in order of first occurrence."""
        return collect_fact_names(self.iter_trial_summaries())


def collect_fact_names(trials: Iterable[Trial]) -> list[str]:
    return list(dict.fromkeys(name for trial in trials for name in trial.facts))
