"""OpenAI's Responses API."""

from dataclasses import replace

from rooftop_agents.agent import Settings
from rooftop_agents.body import image_url
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import Json, Message, Request
from rooftop_agents.validation.provider_limits import find_openai_strict_problem
from rooftop_agents.wires import chat, finish_reasons
from rooftop_agents.wires.faults import fault
from rooftop_agents.wires.fields import (
    compute_output_tokens,
    count,
    get_json_objects_at_path,
    get_nested_value,
    parse,
    parse_charge_usd,
    parse_tool_call,
    present,
    string,
    usage,
)

WIRE = "openai-responses"

_UNFINISHED_STATUSES = ("failed", "queued", "in_progress", "cancelled")


def build_body(model: str, request: Request, settings: Settings) -> Json:
    text = None
    if request.schema is not None:
        strict = not find_openai_strict_problem(request.schema)
        text = {"format": {"type": "json_schema", "name": "answer", "strict": strict, "schema": request.schema}}
    tools = [{"type": "function", **chat.build_function_definition(tool, settings)} for tool in request.tools]
    cached_index, cache = request.cache_breakpoint_message_index, request.cache
    # By default the provider caches the whole prompt. `instructions` cannot have a breakpoint.
    uses_explicit_cache = cache and not cache.dialogue and (cached_index is not None or not cache.shared)
    input_items: list[Json] = []
    for index, message in enumerate(request.messages):
        input_items += _build_input_items(message, has_breakpoint=index == cached_index)
    return present(
        model=model,
        store=False,
        instructions=request.system or None,
        input=input_items,
        text=text,
        tools=tools or None,
        tool_choice="auto" if tools else None,
        reasoning=present(effort=settings.effort, summary=settings.reasoning and "auto") or None,
        max_output_tokens=settings.max_tokens,
        temperature=settings.temperature,
        service_tier=settings.tier,
        prompt_cache_options={"mode": "explicit"} if uses_explicit_cache else None,
    )


def parse_reply(status: int, raw: str) -> Reply:
    body = parse(raw)
    token_usage = _parse_usage(get_nested_value(body, "usage"))
    reasoning = [item for item in get_json_objects_at_path(body, "output") if item.get("type") == "reasoning"]
    return finish_reasons.add_reply_metadata(
        fault(status, body, raw) or _parse_output(body, raw, token_usage),
        string(body, "model"),
        string(body, "id"),
        token_usage,
        thoughts=[string(part, "text") for item in reasoning for part in get_json_objects_at_path(item, "content")],
        summaries=[string(part, "text") for item in reasoning for part in get_json_objects_at_path(item, "summary")],
        tier=string(body, "service_tier"),
    )


def _build_input_items(message: Message, has_breakpoint: bool) -> list[Json]:
    if carried := get_json_objects_at_path(message.carried, "output"):
        return carried
    results = [
        {"type": "function_call_output", "call_id": result.call.id, "output": result.text} for result in message.results
    ]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]
    if (results or calls) and not (message.text or message.image):
        return results + calls
    message_item = present(role=message.role, content=message.text, phase=get_nested_value(message.carried, "phase"))
    if message.image:
        image = {"type": "input_image", "image_url": image_url(message.image), "detail": "auto"}
        image |= {"prompt_cache_breakpoint": {"mode": "explicit"}} if has_breakpoint else {}
        message_item["content"] = [image, {"type": "input_text", "text": message.text}]
    return [*results, message_item, *calls]


def _parse_output(body: Json, raw: str, token_usage: Usage | None) -> Reply:
    response_status, reason = string(body, "status"), string(body, "incomplete_details", "reason")
    if response_status in _UNFINISHED_STATUSES:
        return finish_reasons.build_unfinished_reply(response_status)
    if not response_status or not (isinstance(body.get("output"), list) or reason):
        return finish_reasons.build_unexpected_body_reply(raw, "a Responses object")
    items = _deduplicate_messages(get_json_objects_at_path(body, "output"))
    call_items = [item for item in items if item.get("type") == "function_call"]
    calls = [parse_tool_call(item, "arguments", string(item, "call_id")) for item in call_items]
    # Commentary can be valid JSON but is never the answer. With calls, it is the text that accompanies them.
    message_items = [
        item
        for item in items
        if item.get("type") == "message" and (calls or item.get("phase") in ("final_answer", None))
    ]
    text, refusal = (
        _join_text_parts(message_items, "output_text", "text", bool(calls)),
        _join_text_parts(message_items, "refusal", "refusal", bool(calls)),
    )
    if response_status == "completed" and any(
        item.get("status") not in ("completed", None) for item in message_items + call_items
    ):
        return finish_reasons.build_invalid_reply(text, "an unfinished message")
    turn = _remove_unsendable_reasoning(items)
    has_reasoning = any(item.get("type") == "reasoning" for item in turn)
    reply = finish_reasons.build_reply(
        reason or response_status, text or refusal, token_usage, calls, {"output": turn}, has_reasoning=has_reasoning
    )
    if refusal.strip() and not calls and reply.kind in ("text", "truncated"):
        return Reply("refused", refusal, carried=reply.carried)
    if reply.kind == "text" and not reply.carried and any(item.get("phase") for item in message_items):
        return replace(reply, carried={"phase": "final_answer"})
    return reply


def _remove_unsendable_reasoning(items: list[Json]) -> list[Json]:
    """With `store=False`, the provider rejects a reasoning item that has only an id, and the ids of later items."""
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    if all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return items
    return [{name: value for name, value in item.items() if name != "id"} for item in items if item not in reasoning]


def _deduplicate_messages(items: list[Json]) -> list[Json]:
    """Remove repeated messages from `items`. The API sometimes lists one twice, with the same id or another."""
    distinct_items: dict[object, Json] = {}
    for index, item in enumerate(items):
        key = repr((item.get("phase"), item.get("content"))) if item.get("type") == "message" else index
        distinct_items.setdefault(key, item)
    return list(distinct_items.values())


def _join_text_parts(messages: list[Json], part_type: str, field: str, as_paragraphs: bool) -> str:
    texts = [
        "".join(
            string(part, field)
            for part in get_json_objects_at_path(message, "content")
            if part.get("type") == part_type
        )
        for message in messages
    ]
    return ("\n\n" if as_paragraphs else "").join(filter(None, texts))


def _parse_usage(counts: object) -> Usage | None:
    input_count = count(counts, "input_tokens")
    output_count, unreported_count = compute_output_tokens(
        input_count, count(counts, "output_tokens"), count(counts, "total_tokens")
    )
    return usage(
        input_count,
        output_count,
        count(counts, "input_tokens_details", "cached_tokens"),
        count(counts, "input_tokens_details", "cache_write_tokens"),
        count(counts, "output_tokens_details", "reasoning_tokens") or unreported_count,
        parse_charge_usd(counts),
    )
