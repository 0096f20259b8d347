"""Compare a stored request body with the protocol's call, without the adapter, which may have changed since."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rooftop.core.calls import Call, Speech
from rooftop.models.specs import ModelRecord
from rooftop_agents.parsing.answers import parse_arguments
from rooftop_agents.request import Image, Json, Message, Tool

MAX_DEPTH = 40
_PROSE_FIELDS = ("text", "content", "system", "instructions", "prompt")


@dataclass
class _BodyContents:
    """A body's parts, in the order in which they were sent."""

    schema: Json | None
    tools: Mapping[str, Tool]
    turns: list[Json]
    """The model's earlier turns and tool calls that have not been found yet."""
    strings: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    images: list[Any] = field(default_factory=list)
    schema_count: int = 0
    tool_names: list[str] = field(default_factory=list)

    def collect_parts(self, value: Any, name: str = "", depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            self.prose.append("(nested too deep to read)")
        elif isinstance(value, str):
            self.strings.append(value)
            if value and (name in _PROSE_FIELDS or (name != "model" and " " in value)):
                self.prose.append(value)
        elif isinstance(value, list):
            for part in value:
                self.collect_parts(part, name, depth + 1)
        elif not isinstance(value, dict):
            return
        elif "$image" in value:
            self.images.append(value["$image"])
        elif value == self.schema:
            # Equal mappings may differ in order, and the order decides which field a model writes first.
            self.schema_count += repr(value) == repr(self.schema)
        elif self.tools and self._is_tool_definition(value):
            self.tool_names.append(value["name"])
        elif value in self.turns:
            self.turns.remove(value)
        else:
            for child_name, part in value.items():
                self.collect_parts(part, child_name, depth + 1)

    def _is_tool_definition(self, value: Json) -> bool:
        tool = self.tools.get(value["name"]) if isinstance(value.get("name"), str) else None
        definition = [part for name, part in value.items() if name not in ("name", "type", "strict")]
        return tool is not None and definition == [tool.description, tool.parameters]


def _list_shallow_request_body_values(body: Json) -> list[Any]:
    """Return the values in the top three levels of `body`, where every wire format has its settings."""
    mappings, values = [body], []
    for _ in range(3):
        level_values = [value for mapping in mappings for value in mapping.values()]
        values += level_values
        mappings = [value for value in level_values if isinstance(value, dict)]
    return values


def find_setting_mismatches(body: Json, agent: ModelRecord) -> list[str]:
    """Describe each way in which `body` contradicts the model name or the numeric settings of `agent`."""
    mismatches = []
    name = agent.model.partition("/")[2]
    if body.get("model", name) not in (name, agent.model):
        mismatches.append(f"it names the model {str(body['model'])[:80]!r}")
    for setting in ("temperature", "max_tokens", "context_tokens"):
        expected = getattr(agent, setting)
        if expected is None:
            continue
        if not any(value == expected and type(value) is not bool for value in _list_shallow_request_body_values(body)):
            mismatches.append(f"it lacks the plan's {setting} of {expected}")
    return mismatches


def find_request_mismatches(body: Json, call: Call) -> list[str]:
    """Describe each way in which `body` differs from `call`."""
    mismatches = _find_body_mismatches(body, call, call.speeches)
    if mismatches and any(speech.calls for speech in call.speeches):
        # A tool call's id is sent back either unchanged or rewritten to be unique, so both forms are accepted.
        sent_messages = call.build_request(lambda digest: Image(b"", ""), seed=0).messages
        return min(mismatches, _find_body_mismatches(body, call, sent_messages), key=len)
    return mismatches


def _find_body_mismatches(body: Json, call: Call, turns: Sequence[Speech | Message]) -> list[str]:
    carried = [part for turn in turns for part in _list_verbatim_provider_parts(turn)]
    contents = _BodyContents(call.schema, {tool.name: tool for tool in call.tools}, carried)
    contents.collect_parts(body)
    texts, optional_texts = _list_expected_texts(call)
    mismatches = []
    if call.system and call.system not in contents.strings:
        mismatches.append("it lacks the protocol's system prompt")
    remaining_strings = iter(contents.strings)
    if not all(text in remaining_strings for text in texts) or contents.turns:
        mismatches.append("its messages are not the protocol's, in their order")
    if unexpected_texts := Counter(contents.prose) - Counter([call.system, *texts, *optional_texts]):
        mismatches.append(f"it holds text that the protocol does not: {next(iter(unexpected_texts))[:80]!r}")
    if contents.images != [speech.image for speech in call.speeches if speech.image]:
        mismatches.append("its images are not those that the protocol shows at this turn")
    if call.schema and not contents.schema_count:
        mismatches.append("it lacks the protocol's schema")
    has_expected_tool_count = _count_listed_tools(body) in (None, len(call.tools))
    if contents.tool_names != [tool.name for tool in call.tools] or not has_expected_tool_count:
        mismatches.append("its tools are not the protocol's, in their order")
    if not _is_tool_choice_automatic(body):
        mismatches.append("it does not leave the model free to call a tool or not")
    return mismatches


def _list_verbatim_provider_parts(speech: Speech | Message) -> list[Json]:
    """Return the parts of `speech` that must be sent back exactly as the provider returned them."""
    if not (carried := speech.carried):
        return []
    if "role" in carried or "tool_calls" in carried:
        return [carried]
    return [part for parts in carried.values() if isinstance(parts, list) for part in parts]


def _list_expected_texts(call: Call) -> tuple[list[str], list[str]]:
    """Return the texts that a body for `call` must contain, in order, and those that it may also contain."""
    texts, optional_texts = [], []
    for speech in call.speeches:
        texts += [result.text for result in speech.results]
        if speech.results and not speech.text:
            continue
        if not (speech.calls or _list_verbatim_provider_parts(speech)):
            texts.append(speech.text)
        elif not speech.carried:
            texts += filter(None, (speech.text, *(tool_call.name for tool_call in speech.calls)))
            optional_texts += [tool_call.arguments for tool_call in speech.calls]
            for tool_call in speech.calls:
                arguments = parse_arguments(tool_call) or {}
                optional_texts += [value for value in arguments.values() if isinstance(value, str)]
    return texts, optional_texts


def _count_listed_tools(body: Json) -> int | None:
    tools = body.get("tools")
    if not isinstance(tools, list):
        return None
    return sum(len(tool.get("functionDeclarations", [tool])) if isinstance(tool, dict) else 1 for tool in tools)


def _is_tool_choice_automatic(body: Json) -> bool:
    automatic_values = (None, "auto", {"type": "auto"}, {"functionCallingConfig": {"mode": "VALIDATED"}})
    return body.get("tool_choice") in automatic_values and body.get("toolConfig") in automatic_values
