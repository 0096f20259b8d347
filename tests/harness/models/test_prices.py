import pytest

from rooftop.models.prices import find_price
from rooftop.models.specs import parse_model
from rooftop_agents.reply import Usage

FRESH = Usage(input_tokens=100_000, output_tokens=0)
READ = Usage(input_tokens=100_000, output_tokens=0, cached_tokens=100_000)


@pytest.fixture(autouse=True)
def clear_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_PROJECT", "VERTEX_ACCESS_TOKEN"):
        monkeypatch.delenv(name, raising=False)


def compute_usd(model, usage=FRESH):
    return find_price(parse_model(model))(usage)


@pytest.mark.parametrize(
    ("model", "same_as", "factor"),
    [
        ("google/models/gemini-4-neon", "google/gemini-4-neon", 1),
        ("bedrock/anthropic.claude-haiku-4-5", "anthropic/claude-haiku-4-5", 1.1),
        ("bedrock/global.anthropic.claude-haiku-4-5", "anthropic/claude-haiku-4-5", 1),
        ("bedrock/anthropic.claude-sonnet-4-5", "anthropic/claude-sonnet-4-5", 1.1),
        ("bedrock/anthropic.claude-opus-4-5", "anthropic/claude-opus-4-5", 1.1),
    ],
)
def test_another_name_of_a_model_finds_its_price(model, same_as, factor):
    assert compute_usd(model) == pytest.approx(factor * compute_usd(same_as))


@pytest.mark.parametrize(
    ("model", "factor"),
    [
        ("vertex/claude-sonnet-5-5", 1.1),
        ("vertex/claude-haiku-4-5@20251001", 1.1),
        ("vertex/gemini-4-neon", 1.1),
        ("vertex/gemini-2.5-pro", 1),
        ("vertex/claude-sonnet-5-5,input_price=1,output_price=1", 1),
        ("google/gemini-4-neon", 1),
    ],
)
def test_newer_models_cost_more_in_a_region_of_vertex(monkeypatch, model, factor):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    monkeypatch.setenv("VERTEX_ACCESS_TOKEN", "t")
    worldwide = compute_usd(model)
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east5")
    assert compute_usd(model) == pytest.approx(factor * worldwide)


@pytest.mark.parametrize(
    ("model", "share"),
    [
        ("anthropic/claude-sonnet-5", 0.1),
        ("anthropic/claude-sonnet-5-5", 0.05),
        ("anthropic/claude-opus-5-9", 0.05),
        ("anthropic/claude-fable-5-1", 0.025),
        ("openai/gpt-6.1-sol", 0.05),
        ("google/gemini-4-neon", 0.05),
        ("compat/m", 1),
    ],
)
def test_with_ones_own_prices_a_cache_read_costs_the_models_share(model, share):
    assert compute_usd(f"{model},input_price=10,output_price=0", READ) == pytest.approx(share)
