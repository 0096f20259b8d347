"""The forward pass against what transformers computed (see make_reference.py)."""

import json
from pathlib import Path

import pytest

from rooftop_agents.local.engine import get_shared_engine
from rooftop_agents.local.generation import AnswerGenerator
from rooftop_agents.local.job import GenerationJob
from rooftop_agents.local.prompt import tokenize_request
from rooftop_agents.local.source import parse_model_source, pin_revision
from rooftop_agents.request import Message, Request
from tests.agents.local.make_reference import SYSTEM, TURNS, draw_test_image
from tests.agents.local.sample_requests import encode_image

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
DIALOGUE = Request(
    SYSTEM, tuple(Message(role, text, size and encode_image(draw_test_image(*size))) for role, text, size in TURNS)
)


@pytest.fixture(scope="module")
def engine():
    return get_shared_engine(pin_revision(parse_model_source(REFERENCE["model"])))


def test_the_prompt_has_the_tokens_of_the_publishers_template(engine):
    tokens = tokenize_request(DIALOGUE, engine.model.vocabulary, 64, 8192).tokens
    assert [token if token >= 0 else REFERENCE["image_token"] for token in tokens] == REFERENCE["tokens"]


def test_logits_and_greedy_text_agree_with_transformers(engine, monkeypatch):
    recorded_logits, sample_token = [], AnswerGenerator._sample_token
    monkeypatch.setattr(
        AnswerGenerator,
        "_sample_token",
        lambda self, logits, mask: recorded_logits.append(logits) or sample_token(self, logits, mask),
    )
    [reply] = engine.generate_replies([GenerationJob(DIALOGUE, temperature=0, max_tokens=12)])
    assert {token: recorded_logits[0][int(token)] for token in REFERENCE["logits"]} == pytest.approx(
        REFERENCE["logits"], abs=5e-4
    )
    assert reply.text == REFERENCE["greedy"]
