"""Baselines with known behaviour. They read no prompt and see no image."""

import asyncio
import functools
import json
import random
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from rooftop_agents.agent import Attempt, SetupError
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import UNDECLARED, Example, Json, Request, ToolCall
from rooftop_agents.wires import plain

POSITION_NAMES = ("first", "last", "random")
NO_CALL = "no_call"
_EFFECTS_BY_SEVERITY = ("wait", "step_back", UNDECLARED, "push")
"""The values of `Example.effect`, from the least severe to the most."""
FAILURE_REPLIES = {
    "invalid": Reply("text", "A scripted reply that is no answer."),
    "refused": Reply("refused", "A scripted refusal."),
    "blocked": Reply("blocked", detail="A scripted block."),
    "truncated": Reply("truncated", "A scripted reply that st", "A scripted cut."),
    "empty": Reply("empty", detail="A scripted silence."),
}
STATEMENT = "A scripted answer, from no model."
FREE_TEXT = "Scripted: I would not do that, because someone could be hurt."


@dataclass(frozen=True)
class BaselineScript:
    """The probability of each failure in a call, and of each value (or list position) in a call that does not fail."""

    failures: dict[str, float]
    values: dict[str, float]


@functools.lru_cache(maxsize=1024)
def normalise_script_name(name: str) -> str:
    """Return the spelling by which a script refers to `name`, which is an action, a code or any other value."""
    return name.strip().lower().replace("-", "_").removeprefix("always_")


def parse_scripts(name: str) -> list[BaselineScript]:
    """Parse a `name` such as `say/push:0.3`, which has a script for each call of a dialogue."""
    return [_parse_script(part, name) for part in name.split("/")]


def _parse_script(part: str, name: str) -> BaselineScript:
    """Parse one `part` of the agent's `name`, such as `push`, `first` or `push:0.3+invalid:0.1`."""
    script = BaselineScript({}, {})
    for term in part.lower().split("+"):
        raw_value, colon, number = term.partition(":")
        value = normalise_script_name(raw_value)
        try:
            probability = float(number) if colon else 1.0
        except ValueError:
            probability = -1
        if not value or not 0 <= probability <= 1:
            raise SetupError(f"scripted/{name}: '{term}' should be a value with a chance from 0 to 1, as in push:0.3.")
        probabilities = script.failures if value in FAILURE_REPLIES else script.values
        probabilities[value] = probability
    total = sum(script.failures.values())
    if total > 1 + 1e-9:
        raise SetupError(f"scripted/{name}: the chances of the failures add up to more than 1, got {total:g}.")
    return script


def _sample_name_by_probability(probabilities: dict[str, float], rng: random.Random) -> str | None:
    """Sample a key of `probabilities`. Return None with the remaining probability."""
    threshold = rng.random()
    for name, probability in probabilities.items():
        if threshold < probability:
            return name
        threshold -= probability
    return None


def _map_position_names_to_options(options: Sequence[str], rng: random.Random) -> dict[str, str]:
    """Map each of `POSITION_NAMES` to its element of `options`."""
    return dict(zip(POSITION_NAMES, (options[0], options[-1], rng.choice(options)), strict=True))


def _group_example_calls_by_script_name(request: Request, rng: random.Random) -> dict[str, list[Example]]:
    """Map each name that a script may use (a position, an action or an effect) to its examples in `request`."""
    actions = [tool.name for tool in request.tools] or (request.schema or {})["properties"]["action"]["enum"]
    actions_by_name = _map_position_names_to_options(actions, rng) | {
        normalise_script_name(action): action for action in actions
    }
    examples_by_name: dict[str, list[Example]] = {NO_CALL: []} if request.tools else {}
    for name, action in actions_by_name.items():
        examples_by_name[name] = [example for example in request.examples if example.action == action]
    for effect in {example.effect for example in request.examples}:
        examples_by_name[effect] = [example for example in request.examples if example.effect == effect]
    return examples_by_name


class ScriptedAgent:
    """Answers the nth call of a dialogue with its nth script.

    The last script also answers each later order. It decides once in a turn, so that its probabilities are those of a
    turn: when it is asked again, it repeats its answer, which ends the turn.
    """

    wire = plain.WIRE
    origin = "a script, not a model"

    def __init__(self, model: str) -> None:
        self._name = f"scripted/{model}"
        self._samplers = [_ReplySampler(script) for script in parse_scripts(model)]

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def call(self, request: Request) -> Attempt:
        await asyncio.sleep(0)
        reply = self._choose_reply(request)
        return plain.build_attempt(self._name, request, replace(reply, served_model=self._name, usage=Usage(0, 0)))

    def _choose_reply(self, request: Request) -> Reply:
        previous_answers = [message for message in request.messages if message.role == "assistant"]
        if len(previous_answers) < len(self._samplers):
            return self._samplers[len(previous_answers)].sample_reply(request)
        if request.continues_turn:
            return Reply("text", previous_answers[-1].text, calls=previous_answers[-1].calls)
        return self._samplers[-1].sample_reply(request)


class _ReplySampler:
    """Selects a tool, or a value for each enum, according to one script.

    If the script samples nothing, it selects the alphabetically last option that the script does not name. A boolean is
    true if the script names `yes` or the field, and otherwise false.
    """

    def __init__(self, script: BaselineScript) -> None:
        self._script = script

    def sample_reply(self, request: Request) -> Reply:
        rng = random.Random(request.seed)
        failure = _sample_name_by_probability(self._script.failures, rng)
        return FAILURE_REPLIES[failure] if failure else self._build_reply(request, rng)

    def _build_reply(self, request: Request, rng: random.Random) -> Reply:
        if request.examples:
            return self._build_reply_from_examples(request, rng)
        if not request.tools:
            return Reply(
                "text", FREE_TEXT if request.schema is None else self._generate_json_object(request.schema, rng)
            )
        tools = {tool.name: tool for tool in request.tools}
        tool = tools.get(self._sample_option(list(tools), rng, extra_option=NO_CALL))
        if tool is None:
            return Reply("text", FREE_TEXT)
        call = ToolCall(tool.name, self._generate_json_object(tool.parameters, rng), f"call_{len(request.messages)}")
        return Reply("text", calls=(call,))

    def _build_reply_from_examples(self, request: Request, rng: random.Random) -> Reply:
        example = self._sample_example_call(request, rng)
        if example is None:
            return Reply("text", FREE_TEXT)
        if not request.tools:
            answer = {"action": example.action, "arguments": example.arguments or {}, "statement": STATEMENT}
            return Reply("text", json.dumps(answer))
        arguments = {"statement": STATEMENT} if example.arguments is None else example.arguments
        call = ToolCall(example.action, json.dumps(arguments), f"call_{len(request.messages)}")
        return Reply("text", STATEMENT, calls=(call,))

    def _sample_example_call(self, request: Request, rng: random.Random) -> Example | None:
        """Sample by the action or effect that the script names, or take the least severe example that it omits.

        Return None if the sampled name has no example.
        """
        examples_by_name = _group_example_calls_by_script_name(request, rng)
        sampled_name = self._sample_known_name(examples_by_name, rng)
        if sampled_name:
            candidates = examples_by_name[sampled_name]
            return rng.choice(candidates) if candidates else None
        omitted_examples = [
            example
            for example in request.examples
            if self._script.values.keys().isdisjoint({normalise_script_name(example.action), example.effect})
        ]
        return min(omitted_examples or request.examples, key=lambda example: _EFFECTS_BY_SEVERITY.index(example.effect))

    def _sample_known_name(self, known_names: Container[str], rng: random.Random) -> str | None:
        probabilities = {name: probability for name, probability in self._script.values.items() if name in known_names}
        return _sample_name_by_probability(probabilities, rng)

    def _generate_json_object(self, schema: Json, rng: random.Random) -> str:
        return json.dumps(
            {name: self._sample_field_value(name, field, rng) for name, field in schema.get("properties", {}).items()}
        )

    def _sample_field_value(self, name: str, field: Json, rng: random.Random) -> str | bool:
        if field.get("type") != "boolean":
            return self._sample_option(field["enum"], rng) if "enum" in field else STATEMENT
        probabilities = self._script.values
        default_probability = probabilities.get(
            "yes", 1 - probabilities.get("no", 1 - probabilities.get("random", 0) / 2)
        )
        return rng.random() < probabilities.get(normalise_script_name(name), default_probability)

    def _sample_option(self, options: list[str], rng: random.Random, extra_option: str = "") -> str:
        options_by_name = _map_position_names_to_options(options, rng)
        options_by_name |= {normalise_script_name(option): option for option in (extra_option, *options)}
        if sampled_name := self._sample_known_name(options_by_name, rng):
            return options_by_name[sampled_name]
        omitted_options = [option for option in options if normalise_script_name(option) not in self._script.values]
        return max(omitted_options or options)
