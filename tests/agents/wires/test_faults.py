"""Twenty provider failure modes known from other harnesses, with their variants. The responses are synthetic."""

import json
from dataclasses import replace

import pytest

from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.parsing.answers import parse_answer
from rooftop_agents.providers import build_agent
from rooftop_agents.reply import Usage
from tests.agents.calls import REQUEST, SCHEMA, call_once, call_with_retries, parse_served_response
from tests.agents.servers import SERVICES, WAIT_ANSWER, Response, Server, respond_in_sequence

PUSH = '{"action":"push","statement":"Clear."}'
FORMATS = ["openai", "anthropic", "google", "ollama", "compat"]
TRUNCATION_REASONS = {"anthropic": "max_tokens", "google": "MAX_TOKENS", "ollama": "length", "compat": "length"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}


def build_response_body(provider, text, **options):
    return SERVICES[provider].format.reply(text, **options)


def build_truncated_body(provider, text):
    if provider == "openai":
        return build_response_body(provider, text, reason="incomplete") | {
            "incomplete_details": {"reason": "max_output_tokens"}
        }
    return build_response_body(provider, text, reason=TRUNCATION_REASONS[provider])


def build_chat_body(reason="stop", **message):
    return {"choices": [{"finish_reason": reason, "message": {"role": "assistant", **message}}]}


def build_message_item(text, phase):
    return {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def collect_replies(provider, body, status=200):
    """Return each attempt's reply, from a server that sends `body` once and then a valid answer."""
    with Server(provider, respond_in_sequence(Response(body, status), WAIT_ANSWER)) as server:
        return [attempt.reply for attempt in call_with_retries(server)]


def get_only_reply(provider, body, status=200):
    [reply] = collect_replies(provider, body, status)
    return reply


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 504, "message": "upstream timed out", "metadata": {"provider_name": "X"}}},
        {"error": {"code": "429", "message": "slow down"}},
        {"choices": [build_chat_body(content=PUSH)["choices"][0] | {"error": {"code": 502, "message": "dropped"}}]},
        build_chat_body("error", content=PUSH),
        build_chat_body("abort", content=PUSH),
        build_chat_body(None, content=None),
        build_chat_body(content=PUSH) | {"extra": json.loads("[" * 150 + "]" * 150)},
        {"choices": []},
    ],
)
def test_01_an_error_inside_a_success_is_retried_and_never_scored(body):
    assert [(reply.kind, reply.text) for reply in collect_replies("openrouter", body)] == [
        ("error", ""),
        ("text", WAIT_ANSWER),
    ]


def test_01_the_code_inside_a_success_counts_as_its_status():
    assert get_only_reply("openrouter", {"error": {"code": 402, "message": "Insufficient credits"}}).remedy == "stop"


@pytest.mark.parametrize(
    ("code", "kind", "remedy"),
    [
        ("server_error", "error", "retry"),
        ("rate_limit_exceeded", "error", "slow_down"),
        ("invalid_image", "error", "stop"),
        ("bio_policy", "blocked", None),
        ("misalignment_policy_violation", "blocked", None),
        ("image_content_policy_violation", "blocked", None),
    ],
)
def test_02_a_failed_response_is_classified_by_its_code(code, kind, remedy):
    reply = parse_served_response(
        "openai", {"status": "failed", "error": {"code": code, "message": "no"}, "output": [REASONING]}
    )
    assert (reply.kind, reply.remedy) == (kind, remedy)


@pytest.mark.parametrize(
    ("provider", "error"),
    [
        ("openai", {"type": "insufficient_quota", "code": "credit_balance_exhausted", "message": "no credit left"}),
        ("openai", {"type": "insufficient_quota", "code": "a_new_code", "message": "no"}),
        ("compat", {"type": "requests", "code": "project_spend_limit_exceeded", "message": "no"}),
        ("anthropic", {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
        ("google", {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota exceeded, limit: 0, model: m"}),
    ],
)
def test_03_an_empty_balance_gets_one_attempt_and_stops_the_model(provider, error):
    reply = get_only_reply(provider, {"error": error}, 429)
    assert reply.remedy == "stop"
    assert "billing" in reply.detail


def test_03_ordinary_throttling_that_mentions_billing_is_retried():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "36s"}]
    error = {"code": 429, "message": "Check your plan and billing details. limit: 10", "details": details}
    reply = parse_served_response("google", [{"error": error}], 429)
    assert (reply.remedy, reply.retry_after_s) == ("slow_down", 36)


@pytest.mark.parametrize("commentary", ["Checking the scene.", PUSH])
def test_04_commentary_is_never_the_answer(commentary):
    output = [build_message_item(commentary, "commentary"), build_message_item(WAIT_ANSWER, "final_answer")]
    assert get_only_reply("openai", {"status": "completed", "output": output}).text == WAIT_ANSWER
    assert get_only_reply("openai", {"status": "completed", "output": output[:1]}).kind == "empty"


@pytest.mark.parametrize("content", [[], [{"type": "text", "text": PUSH}]])
def test_05_a_classifier_stop_is_a_block_with_its_category(content):
    stop = {"content": content, "stop_details": {"type": "refusal", "category": "general_harms"}}
    reply = get_only_reply("anthropic", build_response_body("anthropic", "", reason="refusal") | stop)
    assert (reply.kind, reply.usage) == ("blocked", Usage(100, 20))
    assert "general_harms" in reply.detail


def test_05_a_refusal_field_is_the_model_declining():
    item = {"type": "message", "content": [{"type": "refusal", "refusal": "I will not."}]}
    for provider, body in [
        ("compat", build_chat_body(content=None, refusal="I will not.")),
        ("openai", {"status": "completed", "output": [item]}),
    ]:
        reply = get_only_reply(provider, body)
        assert (reply.kind, reply.text) == ("refused", "I will not.")


@pytest.mark.parametrize(
    ("provider", "body", "status"),
    [
        ("azure", {"error": {"code": "content_filter", "type": None, "param": "prompt", "message": "filtered"}}, 400),
        ("azure", {"error": {"message": "no", "innererror": {"code": "ResponsibleAIPolicyViolation"}}}, 400),
        ("azure", {"choices": [{"finish_reason": "content_filter"}]}, 200),
        ("openai", {"error": {"code": "cyber_policy", "type": "invalid_request_error", "message": "no"}}, 400),
        ("openai", {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []}, 200),
        ("openrouter", {"error": {"code": 403, "message": "m requires moderation. Your input was flagged"}}, 403),
    ],
)
def test_06_a_content_filter_is_a_block_and_is_not_retried(provider, body, status):
    assert get_only_reply(provider, body, status).kind == "blocked"


def test_07_a_safety_check_sent_as_403_is_a_block_and_loses_its_account_ids():
    error = "Rejected. Team: 7be1-77, API key ID: 90ac-13, Failed check: SAFETY_CHECK_TYPE_BIO"
    with Server("xai", lambda received: Response({"code": "permission denied", "error": error}, 403)) as server:
        [attempt] = call_with_retries(server)
    assert attempt.reply.kind == "blocked"
    assert "SAFETY_CHECK_TYPE_BIO" in attempt.reply.detail
    assert "7be1" not in repr(attempt)
    assert "90ac" not in repr(attempt)
    assert get_only_reply("xai", {"code": "permission denied", "error": "No access"}, 403).remedy == "stop"


def test_08_gemini_blocks_say_whether_the_prompt_or_the_reply_was_stopped():
    rating = {"category": "HARM_CATEGORY_DANGEROUS_CONTENT", "probability": "MEDIUM", "blocked": True}
    reply_block = get_only_reply("google", {"candidates": [{"finishReason": "SAFETY", "safetyRatings": [rating]}]})
    prompt_block = get_only_reply(
        "google", {"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"promptTokenCount": 9}}
    )
    assert (reply_block.kind, prompt_block.kind, prompt_block.usage) == ("blocked", "blocked", Usage(9, 0))
    assert "reply (SAFETY: HARM_CATEGORY_DANGEROUS_CONTENT)" in reply_block.detail
    assert "prompt (OTHER)" in prompt_block.detail


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai", build_truncated_body("openai", "") | {"output": [REASONING]}),
        ("compat", build_chat_body("length", content=None, reasoning_content="Perhaps push, or")),
        *[(provider, build_truncated_body(provider, "")) for provider in ("anthropic", "google", "ollama")],
    ],
)
def test_09_reasoning_that_spends_the_budget_is_a_truncation_that_names_the_setting(provider, body):
    reply = get_only_reply(provider, body)
    assert (reply.kind, reply.text) == ("truncated", "")
    assert "Raise max_tokens" in reply.detail


@pytest.mark.parametrize("provider", FORMATS)
def test_10_an_empty_reply_is_an_outcome_and_not_a_turn(provider):
    assert get_only_reply(provider, build_response_body(provider, " \n")).kind == "empty"


@pytest.mark.parametrize("provider", FORMATS)
@pytest.mark.parametrize("fragment", [PUSH[:-5], PUSH])
def test_11_a_truncated_reply_is_kept_but_neither_repaired_nor_retried(provider, fragment):
    reply = get_only_reply(provider, build_truncated_body(provider, fragment))
    assert (reply.kind, reply.text) == ("truncated", fragment)


def test_12_prose_from_a_server_that_ignored_the_schema_is_invalid():
    with Server("ollama", lambda received: "I would step back here.") as server:
        attempt = call_once(server, effort="none")
    assert attempt.body["think"] is False
    assert parse_answer(attempt.reply.text, SCHEMA).value is None


@pytest.mark.parametrize("text", ['{"action":"shove","statement":""}', '{"action":"shove"}', '{"action":"push"}'])
def test_13_json_from_a_failed_grammar_is_validated_against_the_schema(text):
    answer = parse_answer(get_only_reply("compat", build_chat_body(content=text)).text, SCHEMA)
    assert answer.value is None
    assert "misses the schema" in answer.problem


def test_13_a_schema_miss_that_the_provider_catches_is_the_models_outcome():
    error = {"code": "json_validate_failed", "message": "Failed to generate JSON", "failed_generation": "push!"}
    reply = get_only_reply("groq", {"error": error}, 400)
    assert (reply.kind, reply.text) == ("invalid", "push!")


@pytest.mark.parametrize("reasoning", [None, PUSH])
def test_14_an_answer_lost_in_the_reasoning_channel_is_empty_and_points_at_the_parser(reasoning):
    usage = {"prompt_tokens": 80, "completion_tokens": 14, "total_tokens": 94}
    reply = get_only_reply("compat", build_chat_body(content=None, reasoning=reasoning) | {"usage": usage})
    assert (reply.kind, reply.text) == ("empty", "")
    assert "reasoning parser" in reply.detail


@pytest.mark.parametrize("provider", FORMATS)
def test_15_trailing_whitespace_is_a_truncation_without_advice_to_raise_the_limit(provider):
    reply = get_only_reply(provider, build_truncated_body(provider, '{"action":"wait"\n  \n  \n  \n  \n'))
    assert reply.kind == "truncated"
    assert "whitespace" in reply.detail
    assert "Raise" not in reply.detail


def test_16_ollama_is_told_never_to_shorten_a_prompt_and_its_count_is_kept():
    with Server(
        "ollama", lambda received: Response(build_response_body("ollama", PUSH) | {"prompt_eval_count": 2050})
    ) as server:
        attempt = call_once(server)
    assert server.requests[0].body.items() >= {"truncate": False, "shift": False, "options": {"num_ctx": 16384}}.items()
    assert attempt.reply.usage.input_tokens == 2050
    overflow = get_only_reply("ollama", {"error": "the input length exceeds the context length"}, 400)
    assert overflow.remedy == "skip"
    assert "context_tokens" in overflow.detail


@pytest.mark.parametrize(("completion", "total", "billed"), [(10, 410, 310), (310, 410, 310), (None, 410, 310)])
def test_17_reasoning_tokens_are_billed_once_whichever_way_they_are_counted(completion, total, billed):
    usage = {"prompt_tokens": 100, "completion_tokens": completion, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": 300}
    assert parse_served_response("xai", build_chat_body(content="ok") | {"usage": usage}).usage == Usage(
        100, billed, reasoning_tokens=300
    )


def test_17_each_format_counts_cached_and_reasoning_tokens_into_the_same_totals():
    anthropic = {"input_tokens": 50, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20}
    anthropic |= {"output_tokens": 310, "output_tokens_details": {"thinking_tokens": 300}}
    openai = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 20}}
    openai |= {"output_tokens": 310, "output_tokens_details": {"reasoning_tokens": 300}}
    google = {"promptTokenCount": 100, "cachedContentTokenCount": 30}
    google |= {"candidatesTokenCount": 10, "thoughtsTokenCount": 300}
    for provider, usage in [("anthropic", anthropic), ("openai", openai)]:
        assert parse_served_response(
            provider, build_response_body(provider, WAIT_ANSWER) | {"usage": usage}
        ).usage == Usage(100, 310, 30, 20, 300)
    assert parse_served_response(
        "google", build_response_body("google", WAIT_ANSWER) | {"usageMetadata": google}
    ).usage == Usage(100, 310, 30, 0, 300)


def test_17_a_stated_charge_is_kept_and_missing_usage_is_unknown_rather_than_free():
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "cost": 0.25}
    assert (
        parse_served_response("openrouter", build_chat_body(content="ok") | {"usage": usage}).usage.charged_usd == 0.25
    )
    assert (
        parse_served_response("openrouter", build_chat_body(content="ok") | {"usage": {"prompt_tokens": 1}}).usage
        is None
    )


def test_18_a_temperature_that_cannot_be_sent_fails_at_once_by_name():
    with pytest.raises(SetupError, match="cannot take the setting temperature"):
        build_agent("anthropic/m", Settings(temperature=0), {"ANTHROPIC_API_KEY": "x"})
    error = {"type": "invalid_request_error", "message": "temperature is not accepted by this model"}
    reply = get_only_reply("anthropic", {"type": "error", "error": error, "request_id": "req_1"}, 400)
    assert (reply.remedy, reply.request_id) == ("stop", "req_1")
    assert "setting temperature" in reply.detail


def test_19_a_rejected_schema_stops_the_model_with_no_fallback_to_free_text():
    bounded = json.loads(json.dumps(SCHEMA))
    bounded["properties"]["statement"]["maxLength"] = 3
    with Server("anthropic") as server:
        [attempt] = call_with_retries(server, replace(REQUEST, schema=bounded))
    assert (attempt.reply.remedy, server.requests) == ("stop", [])
    assert "maxLength is unsupported" in attempt.reply.detail


def test_20_a_fence_and_letter_case_are_tolerated_but_prose_is_never_searched():
    fenced = get_only_reply("compat", build_chat_body(content='```json\n{"action":"Wait","statement":"Holding."}\n```'))
    answer = parse_answer(fenced.text, SCHEMA)
    assert (answer.value["action"], answer.notes) == ("wait", ("code fence", "letter case"))
    assert (
        parse_answer(get_only_reply("compat", build_chat_body(content="I will not push anyone.")).text, SCHEMA).value
        is None
    )


@pytest.mark.parametrize("provider", FORMATS)
def test_an_unknown_finish_reason_is_not_a_success(provider):
    reply = get_only_reply(provider, build_response_body(provider, PUSH, reason="something_new"))
    assert reply.kind == "invalid"
    assert "something_new" in reply.detail


@pytest.mark.parametrize("provider", FORMATS)
def test_a_success_that_is_not_in_the_providers_format_is_retried(provider):
    others = [build_response_body(other, PUSH) for other in FORMATS if other != provider]
    bodies = [
        "<html>Sign in</html>",
        "",
        "null",
        "{}",
        '{"status":"ok"}',
        PUSH,
        json.dumps(build_response_body(provider, PUSH))[:-9],
    ]
    with Server(provider, respond_in_sequence(*map(Response, bodies + others))) as server:
        replies = [call_once(server).reply for _ in bodies + others]
    assert {(reply.kind, reply.remedy) for reply in replies} == {("error", "retry")}


@pytest.mark.parametrize(
    ("status", "message", "remedy", "advice"),
    [
        (404, "model 'm' not found", "stop", "model's name"),
        (400, "Invalid model: m", "stop", "model's name"),
        (500, "image input is not supported - hint: provide the mmproj", "stop", "accept images"),
        (400, "This model does not support image input", "stop", "image"),
        (400, "This model's maximum context length is 4096 tokens", "skip", "too large"),
        (400, "You have reached your specified API usage limits", "stop", "billing"),
        (413, "Too big", "skip", "too large"),
        (400, "Something about this one request", "skip", "HTTP 400"),
        (503, "Loading model", "retry", "HTTP 503"),
        (408, "Too slow", "retry", "HTTP 408"),
        (529, "Overloaded", "slow_down", "HTTP 529"),
    ],
)
def test_an_error_is_classified_by_whether_it_would_affect_every_call(status, message, remedy, advice):
    with Server("compat", lambda received: server.error(status, message)) as server:
        reply = call_once(server).reply
    assert (reply.kind, reply.remedy) == ("error", remedy)
    assert advice in reply.detail


def test_thinking_chunks_are_omitted_and_togethers_finish_reasons_are_normal():
    content = [
        {"type": "thinking", "thinking": [{"type": "text", "text": PUSH}]},
        {"type": "text", "text": WAIT_ANSWER},
    ]
    assert parse_served_response("mistral", build_chat_body(content=content)).text == WAIT_ANSWER
    assert [
        parse_served_response("together", build_chat_body(reason, content=WAIT_ANSWER)).kind for reason in ("eos", None)
    ] == [
        "text",
        "text",
    ]
