"""Repair the names and ids of a model's earlier tool calls, in both `Message.calls` and `Message.carried`."""

import copy
import hashlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rooftop_agents.request import Json, Message, ToolCall
from rooftop_agents.wires.fields import get_json_objects_at_path

_NUMBERED_ID = re.compile(r"(.*[:_-])\d{1,9}", re.S)


class _CallReference(NamedTuple):
    """The objects in a provider's turn that hold one call's name and id, and whether the format requires the id."""

    name_holder: Json
    id_holder: Json
    id_field: str = "id"
    needs_id: bool = False


def replace_tool_call_names_and_ids(turn: Json | None, calls: Sequence[ToolCall]) -> Json | None:
    """Return a copy of `turn` with the names and ids of `calls`. A turn in a plug-in's own format is unchanged."""
    updated_turn = copy.deepcopy(turn)
    references = _find_tool_call_id_references(updated_turn)
    if len(references) != len(calls):
        return turn
    for reference, call in zip(references, calls, strict=True):
        reference.name_holder["name"] = call.name
        if call.id:
            reference.id_holder[reference.id_field] = call.id
    return updated_turn


def assign_unique_call_ids(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Return `messages` with a unique id for each call, and the same id on its result.

    Only a duplicate or missing id changes, and the new id depends only on earlier messages, so a cached prefix stays
    valid.
    """
    used_ids: set[str] = set()
    used_item_ids: set[str] = set()
    calls: tuple[ToolCall, ...] = ()
    updated_messages = []
    for message in messages:
        if message.results and len(message.results) == len(calls):
            results = (replace(result, call=call) for result, call in zip(message.results, calls, strict=True))
            message = replace(message, results=tuple(results))
        if message.calls:
            message = _remove_duplicate_item_ids(_replace_duplicate_ids(message, used_ids), used_item_ids)
        calls = message.calls
        updated_messages.append(message)
    return tuple(updated_messages)


def _replace_duplicate_ids(message: Message, used_ids: set[str]) -> Message:
    references = _find_tool_call_id_references(message.carried)
    if message.carried and len(references) != len(message.calls):
        return message
    needs_ids = any(reference.needs_id for reference in references)
    calls = []
    for call in message.calls:
        if call.id in used_ids or (needs_ids and not call.id):
            call = replace(call, id=_generate_call_id(call.id or "", used_ids))
        if call.id:
            used_ids.add(call.id)
        calls.append(call)
    if tuple(calls) == message.calls:
        return message
    return replace(message, calls=tuple(calls), carried=replace_tool_call_names_and_ids(message.carried, calls))


def _generate_call_id(old_id: str, used_ids: set[str]) -> str:
    """Derive an unused id. Kimi's models need the form `functions.NAME:NUMBER`, and Mistral's nine alphanumerics."""
    numbered_match = _NUMBERED_ID.fullmatch(old_id)
    candidates = (
        f"{numbered_match[1]}{number}"
        if numbered_match
        else hashlib.sha256(f"{number}{old_id!a}".encode()).hexdigest()[:9]
        for number in itertools.count(len(used_ids))
    )
    return next(candidate for candidate in candidates if candidate not in used_ids)


def _remove_duplicate_item_ids(message: Message, used_ids: set[str]) -> Message:
    """Remove the item ids that are in `used_ids`. In the Responses format, a call's item id is optional but unique."""
    items = get_json_objects_at_path(message.carried, "output")
    updated_items = []
    for item in items:
        item_id = str(item.get("id"))
        is_duplicate = item.get("type") == "function_call" and item_id in used_ids
        updated_items.append({name: value for name, value in item.items() if name != "id"} if is_duplicate else item)
        used_ids.add(item_id)
    return message if updated_items == items else replace(message, carried={"output": updated_items})


def _find_tool_call_id_references(turn: Json | None) -> list[_CallReference]:
    chat = [call for call in get_json_objects_at_path(turn, "tool_calls") if isinstance(call.get("function"), dict)]
    anthropic = [block for block in get_json_objects_at_path(turn, "content") if block.get("type") == "tool_use"]
    responses = [item for item in get_json_objects_at_path(turn, "output") if item.get("type") == "function_call"]
    gemini = [
        part["functionCall"]
        for part in get_json_objects_at_path(turn, "parts")
        if isinstance(part.get("functionCall"), dict)
    ]
    return [
        *(_CallReference(call["function"], call) for call in chat),
        *(_CallReference(block, block, needs_id=True) for block in anthropic),
        *(_CallReference(item, item, id_field="call_id", needs_id=True) for item in responses),
        *(_CallReference(call, call) for call in gemini),
    ]
