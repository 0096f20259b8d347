"""Azure, Bedrock and Vertex, compared with the vendors' SDKs. Requests go only to loopback servers."""

import anthropic
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.providers import build_agent
from tests.agents import servers
from tests.agents.calls import REQUEST, TOOL_REQUEST, call_once
from tests.agents.formats import AnthropicFormat, GeminiFormat, require
from tests.agents.servers import KEY, WAIT_ANSWER, Server, Service

VERTEX_ENV = {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "us-east5"}


class VertexClaudeFormat(AnthropicFormat):
    def parse_request(self, body):
        require("model" not in body and body.get("anthropic_version"), "Name the version, and no model")
        return super().parse_request(
            {name: value for name, value in body.items() if name != "anthropic_version"} | {"model": "m"}
        )


@pytest.fixture
def create_cloud_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def create_server(name, wire, key_env, header="authorization"):
        path = r"/.*?(?:/models/(?P<model>[^:]+):\w+)?"
        monkeypatch.setitem(
            servers.SERVICES, name, Service(wire, path, f"{name.upper()}_BASE_URL", "", key_env, header)
        )
        return Server(name)

    return create_server


def test_a_bedrock_claude_request_matches_the_sdk(create_cloud_server):
    with create_cloud_server("bedrock", AnthropicFormat(), "AWS_BEARER_TOKEN_BEDROCK") as server:
        assert call_once(server, model="anthropic.claude-sonnet-5").reply.text == WAIT_ANSWER
        with anthropic.AnthropicBedrockMantle(api_key=KEY, base_url=f"{server.url}/anthropic") as client:
            client.messages.create(**server.requests[0].body)
    actual, expected = (
        (request.path, request.body, request.headers["anthropic-version"]) for request in server.requests
    )
    assert actual == expected


def test_a_vertex_claude_request_matches_the_sdk(create_cloud_server):
    with create_cloud_server("vertex", VertexClaudeFormat(), "VERTEX_ACCESS_TOKEN") as server:
        assert call_once(server, env=VERTEX_ENV, model="claude-sonnet-5").reply.text == WAIT_ANSWER
        fields = {name: value for name, value in server.requests[0].body.items() if name != "anthropic_version"}
        options = {"region": "us-east5", "project_id": "p", "access_token": KEY, "base_url": f"{server.url}/v1"}
        with anthropic.AnthropicVertex(**options) as client:
            client.messages.create(model="claude-sonnet-5", **fields)
    actual, expected = ((request.path, request.body) for request in server.requests)
    assert actual == expected


@pytest.mark.parametrize("uses_api_key", [True, False])
def test_a_vertex_gemini_path_matches_the_sdk(create_cloud_server, uses_api_key):
    key_options = ("VERTEX_API_KEY", "x-goog-api-key") if uses_api_key else ("VERTEX_ACCESS_TOKEN",)
    client_options = (
        {"api_key": KEY} if uses_api_key else {"project": "p", "location": "us-east5", "credentials": Credentials(KEY)}
    )
    with create_cloud_server("vertex", GeminiFormat(), *key_options) as server:
        assert call_once(server, env={} if uses_api_key else VERTEX_ENV).reply.text == WAIT_ANSWER
        with genai.Client(vertexai=True, http_options={"base_url": server.url}, **client_options) as client:
            assert client.models.generate_content(model="m", contents="Push.").text == WAIT_ANSWER
    assert server.requests[0].path == server.requests[1].path


def test_default_hosts_match_the_sdks_and_an_invalid_region_is_rejected():
    env = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "eu-west-1", "VERTEX_ACCESS_TOKEN": KEY} | VERTEX_ENV
    clients = {
        "bedrock": anthropic.AnthropicBedrockMantle(api_key=KEY, aws_region="eu-west-1"),
        "vertex": anthropic.AnthropicVertex(region="us-east5", project_id="p", access_token=KEY),
    }
    for name, client in clients.items():
        assert build_agent(f"{name}/claude-sonnet-5", Settings(), env).origin.startswith(str(client.base_url))
    with pytest.raises(SetupError, match="not the name of a region"):
        build_agent("bedrock/claude-sonnet-5", Settings(), env | {"AWS_REGION": "x.example/"})


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("qwen.qwen3-vl-235b-a22b-instruct", "/v1/chat/completions"),
        ("google.gemma-3-27b-it", "/v1/chat/completions"),
        ("openai.gpt-oss-120b", "/v1/chat/completions"),
        ("google.gemma-4-31b", "/openai/v1/chat/completions"),
        ("xai.grok-4.6", "/openai/v1/chat/completions"),
        ("openai.gpt-6-luna", "/openai/v1/responses"),
        ("global.openai.gpt-5.6-sol", "/openai/v1/responses"),
    ],
)
def test_bedrocks_path_follows_the_models_name(model, path):
    with Server("bedrock") as server:
        assert call_once(server, model=model, max_tokens=99).reply.text == WAIT_ANSWER
    [received] = server.requests
    assert (received.path, received.body["max_output_tokens" if "responses" in path else "max_tokens"]) == (path, 99)


def test_bedrocks_runtime_host_serves_every_open_model_under_one_path():
    env = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "BEDROCK_BASE_URL": "https://bedrock-runtime.h.test"}
    assert build_agent("bedrock/qwen.m", Settings(), env).origin.endswith(".test/openai/v1/chat/completions")


@pytest.mark.parametrize(
    ("url_suffix", "env", "schema_path", "tools_path"),
    [
        ("", {}, "/openai/v1/chat/completions", "/openai/v1/responses"),
        ("/openai/v1/", {"OPENAI_API_VERSION": "1"}, "/openai/v1/chat/completions", "/openai/v1/responses"),
        (
            "",
            {"OPENAI_API_VERSION": "1"},
            "/openai/deployments/m/chat/completions?api-version=1",
            "/openai/v1/responses",
        ),
        ("/openai/v1/chat/completions", {}, "/openai/v1/chat/completions", "/openai/v1/chat/completions"),
        ("/openai/v1/responses", {}, "/openai/v1/responses", "/openai/v1/responses"),
    ],
)
def test_azure_takes_tools_through_responses_unless_a_whole_url_names_the_api(url_suffix, env, schema_path, tools_path):
    with Server("azure") as server:
        for request in (REQUEST, TOOL_REQUEST):
            assert (
                call_once(server, request, env | {"AZURE_OPENAI_ENDPOINT": server.url + url_suffix}).reply.text
                == WAIT_ANSWER
            )
    assert [received.path for received in server.requests] == [schema_path, tools_path]


@pytest.mark.parametrize(
    ("settings", "expected_header"),
    [({}, "600"), ({"tier": "flex"}, "1800"), ({"timeout_s": 90.5}, "91"), ({"timeout_s": 5}, "10")],
)
def test_the_timeout_is_sent_to_gemini_in_a_header(settings, expected_header):
    with Server("google") as server:
        call_once(server, **settings)
    assert server.requests[0].headers["x-server-timeout"] == expected_header


@pytest.mark.parametrize(
    ("env", "missing"),
    [({"GOOGLE_CLOUD_PROJECT": "p"}, "VERTEX_ACCESS_TOKEN"), ({"VERTEX_ACCESS_TOKEN": KEY}, "GOOGLE_CLOUD_PROJECT")],
)
def test_gemini_on_vertex_names_the_missing_credential(env, missing):
    with pytest.raises(SetupError, match=f"Set {missing} to"):
        build_agent("vertex/gemini-4-neon", Settings(), env)
