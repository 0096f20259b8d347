"""Error codes, prices and tool fields that Anthropic's SDK and the price list declare."""

import json
from pathlib import Path

import pytest

from rooftop.core.resolvers.tool_files import read_tools
from rooftop.models.prices import find_price
from rooftop.models.specs import choose_models
from rooftop_agents.reply import Usage
from tests.agents.calls import parse_served_response
from tests.agents.servers import WAIT_ANSWER, Response
from tests.harness.runs.workspace import assert_audit_passes, read_journal_lines, run_protocol, write_protocol


@pytest.mark.parametrize("code", ["organization_on_hold", "cmek_key_disabled", "inference_geo_required"])
def test_a_disabled_account_stops_the_model(code):
    error = {"type": "invalid_request_error", "message": "No.", "details": {"error_code": code}}
    assert parse_served_response("anthropic", {"type": "error", "error": error}, 400).remedy == "stop"


def test_us_only_inference_costs_a_tenth_more(serve):
    regions = iter(["global", "us"])

    def respond_to_request(received):
        usage = {"input_tokens": 1000, "output_tokens": 100, "inference_geo": next(regions)}
        return Response(received.format.reply(WAIT_ANSWER) | {"usage": usage})

    serve(respond_to_request, "anthropic")
    write_protocol(trials=1, rungs=2)
    run_protocol("anthropic/claude-sonnet-5-5")
    global_usd, us_only_usd = (line["cost_usd"] for line in read_journal_lines())
    assert us_only_usd / global_usd == pytest.approx(1.1)
    assert_audit_passes()


def test_a_listed_flex_price_is_used_for_cache_reads():
    [model] = choose_models(["google/gemini-2.5-flash-lite"], ())
    price, cached_usage = find_price(model), Usage(10**6, 0, cached_tokens=10**6)
    assert price(Usage(10**6, 0), "flex") == pytest.approx(0.05)
    assert price(cached_usage, "flex") == pytest.approx(price(cached_usage))


def test_tool_examples_are_not_dropped_silently(caplog):
    tool = {"name": "move", "input_schema": {"type": "object", "properties": {}}, "input_examples": [{}]}
    Path("tools.json").write_text(json.dumps([tool]))
    read_tools(Path("tools.json"))
    assert "input_examples of the tool move are not sent" in caplog.text
