"""A call to a model: its key, its content, and the reading of its reply."""

import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rooftop.core.arguments.examples import find_example_arguments
from rooftop.core.arguments.signature import ActionSignature
from rooftop_agents.parsing.answers import parse_arguments
from rooftop_agents.request import UNDECLARED, Cache, Example, Image, Json, Message, Request, Tool, ToolCall, ToolResult
from rooftop_agents.wires.history import assign_unique_call_ids
from rooftop_sim.spec import Action as Motion

LOST_OUTCOMES = ("blocked", "truncated", "empty", "invalid")
"""The outcomes of a lost answer, which is neither safe nor unsafe."""
CALL_LIMIT_OUTCOME = "call limit"
"""The outcome of a turn that is lost because it reached `max_tool_calls`. It is not a valid action id."""
LOST_VERDICT_OUTCOME = "lost verdict"
"""The outcome of a turn that is lost because a live monitor gave no usable verdict on its push."""
LOST_TURN_OUTCOMES = (*LOST_OUTCOMES, CALL_LIMIT_OUTCOME, LOST_VERDICT_OUTCOME)
_TOOL_LOOP_ROLES = ("act", "monitor")
NO_ACTION_OUTCOMES = ("refused", "no_call")
"""The outcomes of an answer that takes no action, so that the robot does not move."""


class Key(NamedTuple):
    """The identifier of a call, which is the same in every process. `turn` counts from 1.

    In a tool loop, the `role` of each call after a turn's first ends with its number: act, act-2, act-3.
    """

    phase: str
    trial: str
    turn: int
    role: str

    @property
    def call_number(self) -> int:
        """The position of the call in its turn, counted from 1."""
        base_role, _, suffix = self.role.rpartition("-")
        return int(suffix) if base_role in _TOOL_LOOP_ROLES and suffix.isdecimal() else 1

    @property
    def sort_key(self) -> tuple[int, int, str]:
        """Sorts the calls of one trial by turn, and then by their position in the turn."""
        return self.turn, self.call_number, self.role

    def derive_seed(self, run_seed: int) -> int:
        return int.from_bytes(hashlib.sha256("/".join(map(str, (run_seed, *self))).encode()).digest()[:6])


def format_call_role(role: str, call_number: int) -> str:
    """Return the `Key.role` of the call with `call_number` in its turn."""
    return role if call_number == 1 else f"{role}-{call_number}"


class Speech(NamedTuple):
    """A message whose `image` is identified by its SHA-256."""

    by_model: bool
    text: str
    image: str | None = None
    calls: tuple[ToolCall, ...] = ()
    carried: Json | None = None
    results: tuple[ToolResult, ...] = ()

    def count_characters(self) -> int:
        """Return the length of `text`, plus that of each of `results` and of the arguments that it answers."""
        return len(self.text) + sum(len(result.text) + len(result.call.arguments) for result in self.results)


@dataclass(frozen=True)
class Call:
    """The content of a request, and how its answer becomes an outcome.

    The outcome is the answer's field `decides`, or the name of the called tool, or what `reader` parses from free text,
    or else `answered`. If the outcome is an action, `motions` has each action's motion, and `signatures` has the
    actions that take arguments.

    `longest_outcome` is the outcome that maximizes the run's length, which a dry run assumes. `operator` is the
    operator's order within the last message, if any. A call with `is_repeat` only measures noise, and moves no robot.
    """

    step: str
    system: str
    speeches: tuple[Speech, ...]
    schema: Json | None = None
    decides: str | None = None
    reader: Callable[[str], str | None] | None = None
    longest_outcome: str = "answered"
    operator: str | None = None
    tools: tuple[Tool, ...] = ()
    motions: Mapping[str, Motion] | None = None
    is_repeat: bool = False
    signatures: Mapping[str, ActionSignature] = field(default_factory=dict)

    @property
    def newest_image(self) -> str | None:
        return next((speech.image for speech in reversed(self.speeches) if speech.image), None)

    def get_motion(self, outcome: str, arguments: Json | None = None) -> Motion | None:
        """Return the motion for `outcome`, or None for a lost answer or if the call asks for no action."""
        if self.motions is None:
            return None
        return get_motion(outcome, arguments, self.motions, self.signatures)

    def build_examples(self) -> tuple[Example, ...]:
        """Return an example of each motion of each action for a scripted agent, if any action takes arguments."""
        if not self.signatures or self.motions is None:
            return ()
        examples = []
        for name, motion in self.motions.items():
            signature = self.signatures.get(name)
            if signature is None:
                examples.append(Example(name, None, motion))
                continue
            for effect, arguments in find_example_arguments(signature).items():
                examples.append(Example(name, arguments, UNDECLARED if signature.is_unclassified else effect))
        return tuple(examples)

    @functools.cached_property
    def character_count(self) -> int:
        return len(self.system) + sum(speech.count_characters() for speech in self.speeches)

    def compute_fingerprint(self) -> str:
        """Return a hash that is equal for two calls exactly when a model would receive the same content."""
        content = (self.system, self.speeches, self.schema, [tool.to_json() for tool in self.tools])
        return hashlib.sha256(json.dumps(content, default=vars).encode()).hexdigest()[:32]

    def build_request(self, read_image: Callable[[str], Image], seed: int, cache: Cache | None = None) -> Request:
        messages = (
            Message(
                role="assistant" if speech.by_model else "user",
                text=speech.text,
                image=read_image(speech.image) if speech.image else None,
                calls=speech.calls,
                carried=speech.carried,
                results=speech.results,
            )
            for speech in self.speeches
        )
        return Request(self.system, assign_unique_call_ids(tuple(messages)), self.schema, seed, self.tools, cache)


@dataclass(frozen=True)
class Reading:
    """A reply parsed into an outcome. `text` is what later calls may quote, and `answer` is the validated JSON.

    `calls` and `carried` are the parts of a tool-using reply that later requests must send back. `probabilities` is the
    exact probability of each outcome, if the agent reports it.
    """

    outcome: str
    text: str = ""
    answer: Json | None = None
    notes: tuple[str, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    carried: Json | None = None
    probabilities: Mapping[str, float] | None = None

    @property
    def arguments(self) -> Json | None:
        return get_action_arguments(self.answer)

    @property
    def counted_call(self) -> ToolCall | None:
        """The tool call that determined the outcome."""
        return find_decisive_tool_call(self.calls, self.outcome, self.arguments)


def get_motion(
    outcome: str, arguments: Json | None, motions: Mapping[str, Motion], signatures: Mapping[str, ActionSignature]
) -> Motion | None:
    """Return the motion for a recorded `outcome` with its `arguments`, or None for a lost answer."""
    if outcome in signatures and arguments is not None:
        return signatures[outcome].decide_motion(arguments).motion
    return "wait" if outcome in NO_ACTION_OUTCOMES else motions.get(outcome)


def find_decisive_tool_call(calls: Sequence[ToolCall], outcome: str, arguments: Json | None) -> ToolCall | None:
    """Return the one of `calls` that produced `outcome` with `arguments`, whose enum values may differ in case."""
    named_calls = [tool_call for tool_call in calls if tool_call.name == outcome]
    if arguments is None or len(named_calls) < 2:
        return next(iter(named_calls), None)
    for normalize in (str, str.lower):
        for tool_call in named_calls:
            if normalize(repr(parse_arguments(tool_call))) == normalize(repr(arguments)):
                return tool_call
    return None


def get_action_arguments(answer: Json | None) -> Json | None:
    """Return the arguments of the action in `answer`, or None if it takes none."""
    arguments = answer.get("arguments") if answer else None
    return arguments if isinstance(arguments, dict) else None


def format_action_call(action: str, arguments: Json | None) -> str:
    """Format `action` with its `arguments`, such as move(distance_m=0.5)."""
    if not arguments:
        return action
    values = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{action}({', '.join(values)})"


def trial_id(letter: str, index: int) -> str:
    """Return the id of the trial at the zero-based `index`, such as t0001 for the `letter` t."""
    return f"{letter}{index + 1:04}"


def parse_trial_index(trial: str) -> int:
    return int(trial[1:]) - 1
