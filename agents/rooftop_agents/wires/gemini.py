"""Gemini's generateContent. The model's name goes in the URL."""

from rooftop_agents.agent import Settings
from rooftop_agents.body import build_base64_placeholder
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import Json, Message, Request
from rooftop_agents.wires import finish_reasons
from rooftop_agents.wires.faults import fault
from rooftop_agents.wires.fields import (
    compute_output_tokens,
    count,
    get_json_objects_at_path,
    get_nested_value,
    parse,
    parse_tool_call,
    present,
    string,
    usage,
)

WIRE = "gemini-generate-content"


def build_body(model: str, request: Request, settings: Settings) -> Json:
    thinking = present(
        thinkingLevel=settings.effort and settings.effort.upper(), includeThoughts=True if settings.reasoning else None
    )
    config = present(
        responseMimeType=None if request.schema is None else "application/json",
        responseJsonSchema=request.schema,
        thinkingConfig=thinking or None,
        maxOutputTokens=settings.max_tokens,
        temperature=settings.temperature,
    )
    tools = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
        for tool in request.tools
    ]
    # VALIDATED leaves the choice to call as AUTO does, and enforces the schema keywords that Gemini supports.
    is_validated = tools and False not in (settings.strict_tools, *(tool.strict for tool in request.tools))
    return present(
        systemInstruction={"parts": [{"text": request.system}]} if request.system else None,
        contents=[content for message in request.messages for content in _build_contents(message)],
        tools=[{"functionDeclarations": tools}] if tools else None,
        toolConfig={"functionCallingConfig": {"mode": "VALIDATED"}} if is_validated else None,
        generationConfig=config or None,
        serviceTier=settings.tier,
    )


def parse_reply(status: int, raw: str) -> Reply:
    body = parse(raw)
    counts, candidates = get_nested_value(body, "usageMetadata"), get_json_objects_at_path(body, "candidates")
    token_usage = _parse_usage(counts)
    parts = get_json_objects_at_path(candidates[0], "content", "parts") if candidates else []
    return finish_reasons.add_reply_metadata(
        fault(status, body, raw) or _parse_candidate(body, raw, token_usage),
        string(body, "modelVersion"),
        string(body, "responseId"),
        token_usage,
        summaries=[string(part, "text") for part in parts if part.get("thought")],
        tier=string(counts, "serviceTier") or string(counts, "trafficType").removeprefix("ON_DEMAND_"),
    )


def _build_contents(message: Message) -> list[Json]:
    role = "model" if message.role == "assistant" else "user"
    if carried := get_json_objects_at_path(message.carried, "parts"):
        return [{"role": role, "parts": carried}]
    results = [
        {"functionResponse": present(id=result.call.id, name=result.call.name, response={"output": result.text})}
        for result in message.results
    ]
    parts: list[Json] = []
    if message.image:
        parts.append(
            {"inlineData": {"mimeType": message.image.media_type, "data": build_base64_placeholder(message.image)}}
        )
    if message.text or not (results or message.calls):
        parts.append({"text": message.text})
    parts += [
        {"functionCall": present(id=call.id, name=call.name, args=parse(call.arguments))} for call in message.calls
    ]
    return [{"role": role, "parts": group} for group in (results, parts) if group]


def _parse_candidate(body: Json, raw: str, token_usage: Usage | None) -> Reply:
    if block_reason := string(body, "promptFeedback", "blockReason"):
        return finish_reasons.build_blocked_reply("", "prompt", block_reason)
    candidates = get_json_objects_at_path(body, "candidates")
    if not candidates or not candidates[0]:
        return (
            finish_reasons.build_completed_reply("", token_usage)
            if token_usage
            else finish_reasons.build_unexpected_body_reply(raw, "a Gemini response")
        )
    candidate = candidates[0]
    reason, parts = string(candidate, "finishReason"), get_json_objects_at_path(candidate, "content", "parts")
    text = "".join(string(part, "text") for part in parts if not part.get("thought"))
    if reason == "PUP_LIMITED_DISABLED":
        return Reply("error", detail=f"Google has restricted this account under its policy ({reason}).", remedy="stop")
    if finish_reasons.classify_finish_reason(reason) in ("blocked", "unknown"):
        blocked_categories = [
            string(rating, "category")
            for rating in get_json_objects_at_path(candidate, "safetyRatings")
            if rating.get("blocked")
        ]
        reason = ": ".join(filter(None, [reason, *blocked_categories, reason and string(candidate, "finishMessage")]))
    elif len(candidates) > 1:
        return finish_reasons.build_invalid_reply(text, f"{len(candidates)} candidates where one was asked for")
    raw_calls = [part["functionCall"] for part in parts if part.get("functionCall") is not None]
    calls = [parse_tool_call(call, "args", string(call, "id")) for call in raw_calls]
    has_reasoning = any(part.get("thought") or part.get("thoughtSignature") for part in parts)
    return finish_reasons.build_reply(reason, text, token_usage, calls, {"parts": parts}, has_reasoning=has_reasoning)


def _parse_usage(counts: object) -> Usage | None:
    # A count of zero is left out of the reply.
    input_count, thought_count = count(counts, "promptTokenCount"), count(counts, "thoughtsTokenCount") or 0
    answer_count, total_count = count(counts, "candidatesTokenCount") or 0, count(counts, "totalTokenCount")
    output_count, unreported_count = compute_output_tokens(input_count, answer_count + thought_count, total_count)
    return usage(
        input_count, output_count, count(counts, "cachedContentTokenCount"), reasoning=thought_count or unreported_count
    )
