"""Classify a provider's error by its remedy. Gateways forward each other's errors, so all formats share the tables."""

import re
from dataclasses import replace
from typing import Any

from rooftop_agents.agent import Settings
from rooftop_agents.reply import Remedy, Reply
from rooftop_agents.request import Json
from rooftop_agents.text import format_single_line, replace_lone_surrogates
from rooftop_agents.wires.fields import count, get_json_objects_at_path, get_nested_value, string
from rooftop_agents.wires.finish_reasons import build_blocked_reply, build_truncated_reply
from rooftop_agents.wires.retry_after import parse_body_retry_delay_s

_BLOCK_CODES = {
    "bio_policy",
    "content_filter",
    "content_policy_violation",
    "contentfilter",
    "cyber_policy",
    "data_inspection_failed",
    "datainspectionfailed",
    "guardrail_intervened",
    "moderation_blocked",
    "sensitive_content_detected",
    "image_content_policy_violation",
    "invalid_prompt",
    "misalignment_policy_violation",
    "refusal",
    "responsibleaipolicyviolation",
}
_BLOCK_PATTERN = re.compile(
    r"safety_check|content (filtering|management) policy|input was flagged|inappropriate content|content exists risk"
    r"|unsafe or sensitive content",
    re.I,
)

# These errors occur after the model has run, so a retry would resample it.
_REPETITION_PATTERN = re.compile(r"token repeat limit reached", re.I)
_OUTPUT_PARSE_ERROR_PATTERN = re.compile(
    r"output that does not match the expected|failed to parse input at pos|error parsing tool call|tool_use_failed"
    r"|failed to parse tool call arguments|output_parse_failed",
    re.I,
)

_BILLING_CODES = {
    "billing_error",
    "billing_hard_limit_reached",
    "contract_spend_limit_reached",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "payment_required",
    "project_spend_limit_exceeded",
}
# Not the word "billing": Gemini's ordinary throttling message has it.
_BILLING_PATTERN = re.compile(
    r"limit: 0(?!\.?\d)|credit balance is too low|used all available credits|specified API usage limits"
    r"|credits are depleted",
    re.I,
)
_NO_STRUCTURED_OUTPUTS = (
    "This host offers no structured outputs for the model. On Bedrock, try the base URL "
    "https://bedrock-runtime.REGION.amazonaws.com with the model's name there, such as global.anthropic.NAME. "
    "Or let it act by tools, with the setting strict_tools=false."
)
# These errors resemble others, such as throttling or an exhausted balance. The first match applies.
_MISLEADING_ERRORS: tuple[tuple[str, Remedy, str], ...] = (
    (r"in_flight_budget_exhausted", "slow_down", "If this persists, lower the concurrency."),
    (r"can only afford", "stop", "The model's whole output limit is reserved for each call: set max_tokens."),
    (r"request too large for.*per min", "stop", "No pace fits that limit: lower max_tokens, or raise the limit."),
    (r"anthropic-workspace-id", "stop", "Set ANTHROPIC_WORKSPACE_ID."),
    (r"organization_on_hold", "stop", "Anthropic has disabled the organization."),
    (r"cmek_(key_disabled|key_network_blocked|not_approved)", "stop", "Check the workspace's encryption key."),
    (r"inference_geo_required", "stop", "Set the workspace's default inference region."),
    (r"invalid JSON schema in format", "stop", "Simplify the answer's schema, starting with any pattern."),
    (r"cannot determine type of 'item'", "stop", "Name the model as compat/MODEL."),
    (r"reasoning\.summary", "stop", "Remove reasoning=summary, or have the organisation verified."),
    (r"(output_config\.format|\.strict)\W+extra inputs", "stop", _NO_STRUCTURED_OUTPUTS),
    (r"\btools\b.*\buse /v1/responses", "stop", "Name it as openai/MODEL or azure/MODEL, which use that API."),
)

_CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|prompt is too long|input token count"
    r"|(maximum|exceeds the( available)?) (context|prompt) (length|size|window)",
    re.I,
)
_NO_VISION_PATTERN = re.compile(r"image input is not supported|missing data required for image input", re.I)

# An error inside a 200 has no status of its own.
_STATUS_OF_CODE = {
    "authentication": 401,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_denied": 403,
    "permission_error": 403,
    "not_found": 404,
    "model_not_found": 404,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "resource_exhausted": 429,
    "slow_down": 429,
    "overloaded_error": 529,
    "provider_overloaded": 529,
    "server_is_overloaded": 529,
    **dict.fromkeys(("payload_too_large", "string_too_long", "token_limit_exceeded"), 413),
    **dict.fromkeys(("invalid_request", "invalid_request_error", "precondition_failed", "unprocessable"), 400),
}

_CHECK_KEY = "Check the API key."
_CHANGE_EFFORT = "Change or remove the setting effort."
_SIMPLIFY_SCHEMA = "Add the setting strict_tools=false, or simplify the schema."
_ACCEPT_TOOLS = "The model must accept tools."
_REMEDY_BY_STATUS: dict[int, tuple[Remedy, str]] = {
    401: ("stop", _CHECK_KEY),
    403: ("stop", "Check that the API key may use this model."),
    404: ("stop", "Check the model's name and the base URL."),
    405: ("stop", "Check the base URL."),
    407: ("stop", "Check the proxy's credentials."),
    408: ("retry", ""),
    409: ("retry", ""),
    410: ("stop", "Check the model's name and the base URL."),
    425: ("retry", ""),
    429: ("slow_down", "If this persists, set rpm or lower the concurrency."),
    498: ("slow_down", ""),
    499: ("retry", ""),
    501: ("stop", "Check the base URL."),
    529: ("slow_down", ""),
}

# A rejection with one of these causes would affect every other call too. The first match gives the advice.
_ADVICE_BY_CAUSE = (
    (r"api[ _-]?key", _CHECK_KEY),
    (r"service_?tier|\bflex\b", "Remove the setting tier."),
    (r"schema is too complex|grammar is too large|grammar compilation timed out", _SIMPLIFY_SCHEMA),
    (r"invalid schema for function.*(additionalProperties|'required'|not permitted)", _SIMPLIFY_SCHEMA),
    (r"\bstrict\b.*\btools?\b|\btools?\b.*\bstrict\b", "Add the setting strict_tools=false."),
    (r"invalid schema for function|input_schema|parameters_?json_?schema", "Change the schema of that tool."),
    (r"\btools?\b|tool_choice|function.?call", _ACCEPT_TOOLS),
    (r"temperature", "Change or remove the setting temperature."),
    (r"effort|think|reasoning", _CHANGE_EFFORT),
    (r"max_?(output_?|completion_?|new_?)?tokens|num_predict", "Change the setting max_tokens."),
    (r"num_ctx", "Change the setting context_tokens."),
    (r"schema|response_?format|\.format|grammar|structured output|json mode", "The model must accept a JSON schema."),
    (r"image|vision|multi-?modal|content\W+must be a string", "The model must accept this image."),
    (r"model|deployment", "Check the model's name."),
    (r"param|field|argument|unsupported|not supported|not permitted|version", "Check the model's settings."),
)


def fault(status: int, body: Json, raw: str) -> Reply | None:
    """Return the reply for the failure that `status` or the field `error` of `body` reports, or None."""
    if status == 200 and not body.get("error"):
        return None
    error = body["error"] if isinstance(body.get("error"), dict) else body
    codes = _extract_error_codes(error)
    message = (string(error, "message") or string(body, "error") or string(body, "detail") or raw)[:4000]
    if upstream_message := string(error, "metadata", "raw"):
        message += f" {upstream_message[:4000]}"
    summary = format_single_line(f"{', '.join(codes)}: {message}" if codes else message) or "no message"
    effective_status = _infer_http_status(error, codes) if status == 200 else status

    if _BLOCK_CODES.intersection(codes) or (effective_status in (400, 403) and _BLOCK_PATTERN.search(message)):
        return build_blocked_reply("", "request", f"HTTP {status}, {summary}")
    if "json_validate_failed" in codes:
        return _parse_failed_generation(string(error, "failed_generation"), summary)
    searchable_text = (
        f"{string(error, 'param')[:200]} {' '.join(codes)} {string(error, 'metadata', 'reason')[:80]} {message}"
    )
    if _REPETITION_PATTERN.search(searchable_text):
        return build_truncated_reply("", "repetition")
    if "max_tokens_exceeded" in codes:
        return build_truncated_reply("", "max_tokens_exceeded")
    if _OUTPUT_PARSE_ERROR_PATTERN.search(searchable_text):
        detail = f"The server could not parse what the model wrote, which may be the fault of either ({summary})."
        return Reply("invalid", replace_lone_surrogates(string(error, "failed_generation")), detail)
    remedy, advice = _select_error_recovery_action(effective_status, codes, searchable_text)
    if remedy == "slow_down" and any(
        "PerDay" in string(violation, "quotaId") for violation in _extract_quota_violations(error)
    ):
        remedy, advice = "stop", "The day's quota is used up: run the same command tomorrow."
    detail = f"HTTP {status}, {summary.rstrip('.')}. {advice}".rstrip()
    return Reply(
        "error",
        detail=detail,
        remedy=remedy,
        retry_after_s=parse_body_retry_delay_s(_extract_retry_delay(error), message),
    )


def adapt_error_advice(reply: Reply, settings: Settings, own_server: bool) -> Reply:
    """Adapt the advice in `reply.detail` to `settings` and `own_server`, which a parser does not have."""
    detail = reply.detail
    if detail.endswith(_CHANGE_EFFORT) and settings.reasoning:
        effort_advice = ", or change or remove the setting effort" if settings.effort else ""
        detail = f"{detail.removesuffix(_CHANGE_EFFORT)}Remove the setting reasoning=summary{effort_advice}."
    elif detail.endswith(_CHANGE_EFFORT) and not settings.effort:
        detail = detail.removesuffix(_CHANGE_EFFORT).rstrip()
    elif detail.endswith(_ACCEPT_TOOLS) and own_server:
        detail += " A llama.cpp server needs --jinja, and vLLM --enable-auto-tool-choice."
    return replace(reply, detail=detail)


def _extract_error_codes(error: Json) -> list[str]:
    paths = [("type",), ("code",), ("status",), ("error_code",), ("details", "error_code"), ("innererror", "code")]
    codes = [string(error, *path)[:80].lower() for path in [*paths, ("metadata", "error_type")]]
    return [code for code in dict.fromkeys(codes) if code]


def _infer_http_status(error: Json, codes: list[str]) -> int:
    code_text = string(error, "code")
    number = int(code_text) if re.fullmatch(r"[45][0-9][0-9]", code_text) else count(error, "code")
    if number is not None and 400 <= number < 600:
        return number
    known_statuses = (status for code, status in _STATUS_OF_CODE.items() if code in codes)
    return next(known_statuses, 400 if any("image" in code for code in codes) else 500)


def _select_error_recovery_action(status: int, codes: list[str], searchable_text: str) -> tuple[Remedy, str]:
    for pattern, remedy, advice in _MISLEADING_ERRORS:
        if re.search(pattern, searchable_text, re.I):
            return remedy, advice
    if status == 402 or _BILLING_CODES.intersection(codes) or _BILLING_PATTERN.search(searchable_text):
        return "stop", "The account has no credit or quota left: see to its billing, then run the same command."
    if _NO_VISION_PATTERN.search(searchable_text):
        return "stop", "The model must accept images. A llama.cpp server needs --mmproj for that."
    if status == 413 or (status != 429 and _CONTEXT_OVERFLOW_PATTERN.search(searchable_text)):
        return "skip", "The request is too large: use a smaller image or a larger context (context_tokens on Ollama)."
    if status in _REMEDY_BY_STATUS:
        return _REMEDY_BY_STATUS[status]
    if 300 <= status < 400:
        return "stop", "Redirects are not followed, since the key would go with them. Correct the base URL."
    if 400 <= status < 500:
        matching_advice = (advice for pattern, advice in _ADVICE_BY_CAUSE if re.search(pattern, searchable_text, re.I))
        advice = next(matching_advice, "")
        return ("stop", advice) if advice else ("skip", "")
    is_throttling = any(_STATUS_OF_CODE.get(code) in (429, 529) for code in codes)
    return ("slow_down" if is_throttling else "retry"), ""


def _parse_failed_generation(generation: str, summary: str) -> Reply:
    """Groq checks the schema after the model has run, so its 400 is the model's outcome."""
    if generation.startswith("max completion tokens reached"):
        return build_truncated_reply("", "json_validate_failed")
    return Reply(
        "invalid",
        replace_lone_surrogates(generation),
        f"The provider found that the answer misses the schema ({summary}).",
    )


def _extract_quota_violations(error: Json) -> list[Json]:
    return [
        violation
        for entry in get_json_objects_at_path(error, "details")
        for violation in get_json_objects_at_path(entry, "violations")
    ]


def _extract_retry_delay(error: Any) -> str:
    retry_infos = (
        entry for entry in get_json_objects_at_path(error, "details") if string(entry, "@type").endswith("RetryInfo")
    )
    delay = get_nested_value(next(retry_infos, None), "retryDelay")
    return delay if isinstance(delay, str) else ""
