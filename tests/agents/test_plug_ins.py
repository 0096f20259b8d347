import re
import sys
from pathlib import Path

import pytest

from rooftop_agents import providers
from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.providers import build_agent, list_provider_names, parse_stored_reply
from tests.agents import servers
from tests.agents.calls import IMAGE, REQUEST, SCHEMA, call_once, call_with_retries
from tests.agents.formats import decode_image_url, validate_fields
from tests.agents.servers import WAIT_ANSWER, Response, Server, Service, respond_in_sequence

PAGE = (Path(__file__).parents[2] / "docs/reference/extending.md").read_text(encoding="utf-8")
EXAMPLE = re.findall(r"```python\n(.*?)```", PAGE, re.S)[0]
DECLARATION = re.findall(r"```toml\n(.*?)```", PAGE, re.S)[0]


class AcmeFormat:
    """The server side of the documented example provider."""

    def parse_request(self, body):
        validate_fields(body, "model turns", "system schema limit")
        return (
            body["system"],
            [(turn["text"], turn["image"] and decode_image_url(turn["image"])) for turn in body["turns"]],
            None,
        )

    def parse_tools(self, body):
        return []

    def reply(self, text, model):
        return {"state": "done", "text": text, "tokens": {"in": 5, "out": 2}}

    def error(self, status, message):
        return {"error": message}


@pytest.fixture
def install_plug_in(tmp_path, monkeypatch):
    """Return a function that installs its `source` as a distribution with an entry point."""

    def install_plug_in(source):
        info = tmp_path / "rooftop_acme-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rooftop-acme\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(DECLARATION.replace("project.entry-points.", "").replace('"', ""))
        (tmp_path / "rooftop_acme.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        providers._get_entry_points.cache_clear()

    monkeypatch.setitem(
        servers.SERVICES, "acme", Service(AcmeFormat(), "/generate", "ACME_BASE_URL", "", "ACME_API_KEY")
    )
    yield install_plug_in
    sys.modules.pop("rooftop_acme", None)
    providers._get_entry_points.cache_clear()


def test_the_example_in_the_docs_works_through_its_entry_point(install_plug_in):
    install_plug_in(EXAMPLE)
    assert "acme" in list_provider_names()
    with Server("acme") as server:
        server.respond = respond_in_sequence(server.error(503), Response("<html>"), WAIT_ANSWER)
        attempts = call_with_retries(server, max_tokens=9)
    assert [attempt.reply.kind for attempt in attempts] == ["error", "error", "text"]
    assert (attempts[-1].reply.text, attempts[-1].reply.usage.input_tokens) == (WAIT_ANSWER, 5)
    received = server.requests[-1]
    assert (received.system, received.turns[0]) == (REQUEST.system, ("Push.", IMAGE.data))
    assert (received.body["schema"], received.body["limit"]) == (SCHEMA, 9)
    with pytest.raises(SetupError, match="temperature"):
        build_agent("acme/m", Settings(temperature=1), server.env)


@pytest.mark.parametrize("expression", ["1 / 0", "None", "Reply('push')"])
def test_a_failing_parser_gives_an_error_and_the_raw_reply_is_kept(install_plug_in, expression):
    install_plug_in(EXAMPLE.replace("    body = parse(raw)", f"    return {expression}"))
    with Server("acme") as server:
        server.respond = respond_in_sequence(WAIT_ANSWER, server.error(503))
        answered, failed = call_once(server), call_once(server)
    assert (answered.reply.kind, answered.reply.remedy, failed.reply.remedy) == ("error", "skip", "retry")
    assert "Holding." in answered.raw


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("import not_installed", "not_installed"),
        ("PROVIDER = 1", "is not a rooftop_agents.providers.Provider"),
        (EXAMPLE.replace('wire="acme"', 'wire="other"'), "must name its wire 'acme'"),
        (EXAMPLE.replace("API.agent", "lambda *_: 1 / 0"), "ZeroDivisionError"),
    ],
    ids=["import", "type", "wire", "build"],
)
def test_a_broken_plug_in_is_reported_and_does_not_affect_other_providers(install_plug_in, source, expected_message):
    install_plug_in(source)
    with pytest.raises(SetupError, match=expected_message):
        build_agent("acme/m", Settings(), {"ACME_API_KEY": "x"})
    assert parse_stored_reply("chat-completions", 500, "").kind == "error"
