"""Setting up a provider. Agents are only built here: nothing is sent to the addresses in these tests."""

import subprocess
import sys

import pytest

from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.providers import build_agent, get_model_capabilities, list_provider_names, parse_stored_reply
from tests.agents.calls import call_once
from tests.agents.servers import KEY, SERVICES, Server

KEYS = {service.key_env: KEY for service in SERVICES.values()}


def get_setup_error(model_id, env=KEYS, **settings):
    with pytest.raises(SetupError) as caught:
        build_agent(model_id, Settings(**settings), env)
    return str(caught.value)


def test_every_built_in_provider_is_listed():
    assert set(list_provider_names()) >= {"local", "scripted", *SERVICES}


@pytest.mark.parametrize(
    ("model_id", "env", "origin"),
    [
        ("openai/m", {}, "https://api.openai.com/v1/responses"),
        ("openai/m", {"OPENAI_BASE_URL": " "}, "https://api.openai.com/v1/responses"),
        ("anthropic/m", {}, "https://api.anthropic.com/v1/messages"),
        ("anthropic/m", {"ANTHROPIC_BASE_URL": "https://h.test/v1/"}, "https://h.test/v1/messages"),
        ("google/models/m", {}, "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"),
        (
            "google/../a?b",
            {"GOOGLE_GEMINI_BASE_URL": "https://h.test", "GOOGLE_GENAI_API_VERSION": "v1"},
            "https://h.test/v1/models/..%2Fa%3Fb:generateContent",
        ),
        ("xai/m", {}, "https://api.x.ai/v1/chat/completions"),
        ("openrouter/a/b", {}, "https://openrouter.ai/api/v1/chat/completions"),
        ("groq/m", {}, "https://api.groq.com/openai/v1/chat/completions"),
        ("mistral/m", {}, "https://api.mistral.ai/v1/chat/completions"),
        ("together/m", {}, "https://api.together.ai/v1/chat/completions"),
        ("azure/m", {"AZURE_OPENAI_ENDPOINT": "https://h.test/"}, "https://h.test/openai/v1"),
        (
            "azure/m",
            {"AZURE_OPENAI_ENDPOINT": "https://h.test/openai/", "OPENAI_API_VERSION": "1"},
            "https://h.test/openai",
        ),
        ("ollama/m", {}, "http://127.0.0.1:11434/api/chat"),
        ("ollama/m", {"OLLAMA_HOST": "h.test"}, "http://h.test:11434/api/chat"),
        ("ollama/m", {"OLLAMA_HOST": ":9"}, "http://127.0.0.1:9/api/chat"),
        ("ollama/m", {"OLLAMA_HOST": "[::1]"}, "http://[::1]:11434/api/chat"),
        ("compat/m", {"COMPAT_BASE_URL": "http://h.test/v1/chat/completions\n"}, "http://h.test/v1/chat/completions"),
        ("compat/m", {"COMPAT_BASE_URL": "http://h.test/v1?key=secret"}, "http://h.test/v1/chat/completions"),
    ],
)
def test_the_url_follows_the_vendors_conventions(model_id, env, origin):
    assert build_agent(model_id, Settings(), KEYS | env).origin == origin


def test_settings_override_environment_variables_and_keys_are_trimmed():
    with Server("openai") as server, Server("openai", key="other-key") as other:
        attempt = call_once(server, env={"CUSTOM_KEY": " other-key\r\n"}, base_url=other.base_url, key_env="CUSTOM_KEY")
    assert (attempt.reply.kind, len(other.requests), server.requests) == ("text", 1, [])


def test_a_server_that_needs_no_key_is_sent_none():
    with Server("compat", key=None) as server:
        call_once(server)
    assert "authorization" not in server.requests[0].headers


def test_the_process_environment_is_never_read_for_a_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert "OPENAI_API_KEY" in get_setup_error("openai/m", {})


@pytest.mark.parametrize(
    ("model_id", "env", "settings", "expected_message"),
    [
        ("antropic/m", KEYS, {}, "Did you mean anthropic?"),
        ("OpenAI/m", KEYS, {}, "Did you mean openai?"),
        ("gemini/m", KEYS, {}, "Did you mean google?"),
        ("gpt-6-luna", KEYS, {}, "provider/model"),
        ("openai/", KEYS, {}, "provider/model"),
        ("openai/a\x1b", KEYS, {}, "provider/model"),
        ("google/m", {"GEMINI_API_KEY": " "}, {}, "GOOGLE_API_KEY or GEMINI_API_KEY"),
        ("compat/m", KEYS, {}, "COMPAT_BASE_URL is not set"),
        ("azure/m", KEYS, {}, "AZURE_OPENAI_ENDPOINT is not set"),
        ("ollama/m", KEYS, {"key_env": "CUSTOM_KEY"}, "Set CUSTOM_KEY"),
        ("openai/m", KEYS, {"context_tokens": 9}, "cannot take the setting context_tokens"),
        ("local/m", KEYS, {"effort": "low"}, "cannot take the setting effort"),
        ("scripted/m", KEYS, {"temperature": 0}, "cannot take the setting temperature"),
        ("anthropic/m", KEYS, {"max_tokens": 0}, "max_tokens must be"),
        ("openai/m", KEYS, {"temperature": float("nan")}, "temperature must be"),
        ("openai/m", KEYS, {"timeout_s": -1}, "timeout_s must be"),
        ("openai/m", KEYS, {"effort": ""}, "effort is empty"),
    ],
)
def test_a_setup_error_names_its_cause(model_id, env, settings, expected_message):
    message = get_setup_error(model_id, env, **settings)
    assert expected_message in message
    assert message.isprintable()


@pytest.mark.parametrize(
    "url",
    [
        "h.test:8000",
        "ftp://h.test",
        "http://",
        "http://h.test:x",
        "http://h.test:99999",
        "http://[::1",
        "http://a b",
        KEY,
    ],
)
def test_a_malformed_base_url_is_named_but_not_shown(url):
    for message, source in [
        (get_setup_error("compat/m", {"COMPAT_BASE_URL": url}), "COMPAT_BASE_URL"),
        (get_setup_error("compat/m", base_url=url), "base_url"),
    ]:
        assert f"{source} is not a base URL" in message
        assert KEY not in message


@pytest.mark.parametrize(
    ("env", "settings", "expected_message"),
    [
        ({"OPENAI_API_KEY": "sk-secret\nX-Evil: 1"}, {}, "OPENAI_API_KEY cannot go in"),
        ({"OPENAI_API_KEY": "\u201csk-secret\u201d"}, {}, "OPENAI_API_KEY cannot go in"),
        (KEYS, {"key_env": "sk-secret"}, "not the key itself"),
        (KEYS, {"key_env": "gsk_secret42"}, "not the key itself"),
        (KEYS, {"base_url": "https://me:secret@h.test"}, "stored with the run"),
        (KEYS, {"base_url": "https://h.test?key=secret"}, "stored with the run"),
    ],
)
def test_a_misplaced_key_is_refused_without_being_shown(env, settings, expected_message):
    message = get_setup_error("openai/m", env, **settings)
    assert expected_message in message
    assert "secret" not in message


def test_a_reply_of_an_uninstalled_wire_parses_as_none():
    assert parse_stored_reply("unknown-wire", 200, "{}") is None


def test_parsing_stored_replies_imports_no_heavy_library():
    code = "import sys, rooftop_agents.providers, rooftop_agents.parsing.answers; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"httpx", "jsonschema", "numpy", "pydantic"} & set(loaded)


def test_abilities_need_no_key_and_cover_a_provider_that_is_not_installed():
    assert [name for name in list_provider_names() if get_model_capabilities(name).scripted] == ["scripted"]
    assert [get_model_capabilities(name).price_list for name in ("google", "compat", "gone")] == [
        "google",
        None,
        "gone",
    ]
    assert (
        get_model_capabilities("python").own_code,
        get_model_capabilities("python").free,
        get_model_capabilities("gone").tools,
    ) == (
        True,
        False,
        False,
    )
