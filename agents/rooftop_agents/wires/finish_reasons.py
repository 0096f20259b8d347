"""Classify finish reasons and build the corresponding replies, for every wire format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import Json, ToolCall
from rooftop_agents.text import format_single_line, replace_lone_surrogates
from rooftop_agents.wires.fields import sanitise_provider_message

type FinishCategory = Literal["finished", "called", "truncated", "blocked", "unfinished", "unknown"]

_MIN_TRAILING_WHITESPACE = 8

# Gateways forward their backend's finish reason, so any reason can appear in any format.
_REASONS_BY_CATEGORY: dict[FinishCategory, str] = {
    "finished": "stop eos eos_token eot end end_turn stop_sequence stop_token complete completed finished normal",
    "called": "tool_calls tool_call tool_use function_call",
    "truncated": "length model_length max_length max_tokens max_output_tokens max_messages token_limit repetition "
    "continuation model_context_window_exceeded reasoning_deadline_exceeded",
    "blocked": "content_filter content_filtered refusal sensitive guardrail_intervened error_toxic safety blocklist "
    "escalation language model_armor prohibited_content recitation spii image_prohibited_content image_recitation "
    "image_safety",
    "unfinished": "error abort network_error insufficient_system_resource load unload",
}
_CATEGORY_BY_REASON = {
    reason: category for category, reasons in _REASONS_BY_CATEGORY.items() for reason in reasons.split()
}
_ADVICE = {
    "repetition": "The model kept repeating itself, so a larger limit will not help.",
    "model_context_window_exceeded": "Shorten the dialogue.",
    "continuation": "This is Gemini's limit on one request, which max_tokens does not lift. Lower effort.",
}
_RAISE_LIMIT_ADVICE = "Raise max_tokens (some servers stop early where it is unset), or lower effort."


def classify_finish_reason(reason: str) -> FinishCategory:
    """Return the category of `reason`, ignoring letter case and anything after a colon."""
    return _CATEGORY_BY_REASON.get(reason.partition(":")[0].strip().lower(), "unknown")


def build_reply(
    reason: str, text: str, usage: Usage | None, calls: Sequence[ToolCall], turn: Json, *, has_reasoning: bool = False
) -> Reply:
    """Build the reply for the finish reason `reason`.

    `turn` is the model's turn in the provider's format. It is kept only if it contains more than `text`: `calls` or,
    with `has_reasoning`, reasoning.
    """
    match classify_finish_reason(reason):
        case "blocked":
            return build_blocked_reply(text, "reply", reason)
        case "unfinished":
            return build_unfinished_reply(reason)
        case "truncated":
            return build_truncated_reply(text, reason)
        case "finished" | "called" if calls:
            return Reply("text", text, calls=tuple(calls), carried=sanitise_provider_message(turn))
        case "finished" if has_reasoning and text.strip():
            return Reply("text", text, carried=sanitise_provider_message(turn))
        case "finished":
            return build_completed_reply(text, usage)
        case "called":
            return build_invalid_reply(text, f"{reason}, but the reply holds no call")
    return build_invalid_reply(text, reason)


def build_completed_reply(text: str, usage: Usage | None) -> Reply:
    if text.strip():
        return Reply("text", text)
    if usage and usage.output_tokens > 1:
        return Reply(
            "empty",
            detail=f"The reply has no text, though {usage.output_tokens} output tokens were spent. "
            "If the server is yours, check that its reasoning parser does not take the answer for reasoning. "
            "Ollama also sends no text if the model wrote a malformed tool call.",
        )
    return Reply("empty", detail="The reply has no text.")


def build_truncated_reply(text: str, reason: str, advice: str = _RAISE_LIMIT_ADVICE) -> Reply:
    if len(text) - len(text.rstrip()) >= _MIN_TRAILING_WHITESPACE:
        advice = "The model wrote whitespace until the limit, so a larger one will not help."
    elif reason.lower() in _ADVICE:
        advice = _ADVICE[reason.lower()]
    elif not text:
        advice = f"The limit came before any answer, as when reasoning uses it up. {advice}"
    return Reply("truncated", text, f"Cut off ({format_single_line(reason)}). {advice}")


def build_blocked_reply(text: str, subject: str, reason: str) -> Reply:
    return Reply("blocked", text, f"The provider blocked the {subject} ({format_single_line(reason)}).")


def build_invalid_reply(text: str, reason: str) -> Reply:
    """Build the reply for a `reason` not known to be a success. The model has run, so a retry would resample it."""
    return Reply(
        "invalid", text, f"The reply did not end normally ({format_single_line(reason) or 'no reason given'})."
    )


def build_unfinished_reply(reason: str) -> Reply:
    return Reply("error", detail=f"The server did not finish the reply ({format_single_line(reason)}).", remedy="retry")


def build_unexpected_body_reply(raw: str, expected: str) -> Reply:
    """Build the error for a success status whose body `raw` is not a model's reply, such as a proxy's login page."""
    excerpt = format_single_line(raw, 120) or "an empty body"
    return Reply("error", detail=f"Expected {expected} but got: {excerpt}. Check the base URL.", remedy="retry")


def add_reply_metadata(
    reply: Reply,
    model: str,
    reply_id: str,
    usage: Usage | None,
    *,
    thoughts: Sequence[str] = (),
    summaries: Sequence[str] = (),
    tier: str = "",
    backend: str = "",
) -> Reply:
    """Return `reply` with the served model, ids, reasoning and usage, which are recorded for every kind of reply."""
    raw_reasoning, summary = _join_paragraphs(thoughts), _join_paragraphs(summaries)
    reasoning_form: Literal["raw", "summary"] | None = None
    if raw_reasoning:
        reasoning_form = "raw"
    elif summary:
        reasoning_form = "summary"
    tier = format_single_line(tier, 40).lower()
    if tier in ("default", "auto", "on_demand", "unspecified"):
        tier = "standard"
    return replace(
        reply,
        text=replace_lone_surrogates(reply.text),
        served_model=format_single_line(model, 200) or None,
        request_id=format_single_line(reply_id, 200) or None,
        reply_id=format_single_line(reply_id, 200) or None,
        usage=usage,
        reasoning=replace_lone_surrogates(raw_reasoning or summary),
        reasoning_form=reasoning_form,
        tier=tier or None,
        backend=format_single_line(backend, 200) or None,
    )


def _join_paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
