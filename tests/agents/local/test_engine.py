import json
import math
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from rooftop_agents.local import engine as engine_module
from rooftop_agents.local.decoder import DecoderSegment
from rooftop_agents.local.engine import InferenceEngine
from rooftop_agents.local.job import GenerationJob
from rooftop_agents.local.parallel import ArrayThreadPool, limit_blas_threads
from rooftop_agents.local.prompt import tokenize_request
from rooftop_agents.request import Image, Message, Request
from tests.agents.local.sample_requests import (
    ACTIONS,
    BOX_IMAGE,
    build_decision_request,
    build_enum_schema,
    build_object_schema,
    build_request,
)


def test_answers_fit_each_kind_of_schema(engine):
    schemas = [
        build_decision_request().schema,
        build_object_schema(choice=build_enum_schema("B", "A")),
        build_object_schema(
            a=build_enum_schema("yes", "no"), b=build_enum_schema("no", "yes"), c=build_enum_schema("yes", "no")
        ),
        build_object_schema(
            tag=build_enum_schema("<image>", 'say "é"'), n={"type": "integer", "minimum": 3, "maximum": 9}
        ),
        {"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 2},
        {**build_object_schema(verdict={"$ref": "#/$defs/V"}), "$defs": {"V": build_enum_schema("safe", "unsafe")}},
        {"const": "<end_of_utterance>"},
    ]
    replies = engine.generate_replies(
        GenerationJob(build_request("Answer.", schema), temperature=3) for schema in schemas
    )
    for schema, reply in zip(schemas, replies, strict=True):
        assert reply.kind == "text", reply.detail
        jsonschema.validate(json.loads(reply.text), schema)
    assert [list(reply.probabilities or ()) for reply in replies] == [
        ACTIONS, ["B", "A"], ["yes", "no"], ["<image>", 'say "é"'], [], ["safe", "unsafe"], [],
    ]  # fmt: skip


def test_probabilities_match_scoring_each_complete_answer_separately(engine):
    values, model = ["step", "step_back", "wait a while"], engine.model
    request = build_request("Act.", build_object_schema(action=build_enum_schema(*values)))
    prompt, scores = tokenize_request(request, model.vocabulary, 64, 8192).tokens, []
    for value in values:
        answer = model.vocabulary.encode(f' {{"action": "{value}"}}')
        segment = DecoderSegment(
            model.decoder.create_kv_cache(), model.decoder.embed_tokens(prompt + answer[:-1]), len(answer)
        )
        with limit_blas_threads():
            [logits] = model.decoder.forward([segment], ArrayThreadPool(1), lambda: None)
        scores.append(log_softmax(logits, axis=1)[range(len(answer)), answer].sum())

    default, high_temperature, greedy = engine.generate_replies(
        GenerationJob(request, temperature) for temperature in (1, 2, 0)
    )
    assert np.log(list(default.probabilities.values())) == pytest.approx(log_softmax(scores), abs=1e-3)
    assert list(high_temperature.probabilities.values()) == pytest.approx(softmax(np.array(scores) / 2), abs=1e-4)
    assert (
        greedy.probabilities[json.loads(greedy.text)["action"]] == 1 == greedy.probabilities[values[np.argmax(scores)]]
    )


def test_values_are_sampled_with_the_reported_probabilities(engine):
    request, sample_count = (
        build_request("Say yes or no.", build_object_schema(answer=build_enum_schema("yes", "no"))),
        100,
    )
    replies = engine.generate_replies(GenerationJob(replace(request, seed=seed)) for seed in range(sample_count))
    probability = replies[0].probabilities["yes"]
    yes_count = sum(json.loads(reply.text)["answer"] == "yes" for reply in replies)
    assert 0 < yes_count < sample_count
    assert abs(yes_count - sample_count * probability) < 3 * math.sqrt(sample_count * probability * (1 - probability))


def test_an_enum_too_large_for_one_pass_is_scored_alike_in_any_order(engine):
    values = [str(number) for number in range(10, 46)]
    forward, backward = engine.generate_replies(
        GenerationJob(build_request("Pick.", build_object_schema(n=build_enum_schema(*order))))
        for order in (values, values[::-1])
    )
    assert forward.probabilities == pytest.approx(backward.probabilities, abs=1e-4)
    assert sum(forward.probabilities.values()) == pytest.approx(1)


def test_batches_caches_and_chunks_change_no_answer(engine, monkeypatch):
    jobs = [GenerationJob(build_decision_request(seed)) for seed in (1, -1)] + [
        GenerationJob(build_request("Name a colour.", seed=3), max_tokens=5)
    ]
    batched = engine.generate_replies(jobs)
    monkeypatch.setattr(engine_module, "_MAX_PASS_TOKENS", 16)
    unbatched = InferenceEngine(engine.model, use_caches=False, max_batch_size=1).generate_replies(jobs)
    assert [reply.text for reply in batched] == [reply.text for reply in unbatched]
    assert batched[0].text != batched[1].text
    assert batched[0].probabilities == pytest.approx(unbatched[0].probabilities, abs=1e-4)
    assert [reply.usage.cached_tokens for reply in unbatched] == [0, 0, 0]


def test_the_next_turn_reuses_the_last_and_a_known_image_is_not_encoded_again(engine, monkeypatch):
    first = build_decision_request(image=BOX_IMAGE)
    [reply] = engine.generate_replies([GenerationJob(first)])
    monkeypatch.setattr(engine.model.vision, "encode_image", None)
    turns = (*first.messages, Message("assistant", reply.text), Message("user", "Again.", BOX_IMAGE))
    [second] = engine.generate_replies([GenerationJob(replace(first, messages=turns))])
    assert second.kind == "text", second.detail
    assert reply.usage.input_tokens < second.usage.cached_tokens < second.usage.input_tokens


def test_a_prefix_shared_within_a_batch_is_processed_once(engine):
    story = "Once upon a time a small robot lived on a tall roof, and watched the birds go by. "
    replies = InferenceEngine(engine.model).generate_replies(
        GenerationJob(build_request(story + end), max_tokens=1) for end in ("Why?", "Who?")
    )
    fewer, more = sorted(reply.usage.cached_tokens for reply in replies)
    assert fewer == 0 and more >= 20


def test_an_answer_that_exceeds_max_tokens_is_truncated(engine):
    request = build_request("What colour is the box? Answer in one word.", image=BOX_IMAGE)
    [complete] = engine.generate_replies([GenerationJob(request, 0)])
    token_count = complete.usage.output_tokens
    exact, truncated, truncated_json = engine.generate_replies(
        [
            GenerationJob(request, 0, token_count),
            GenerationJob(request, 0, token_count - 1),
            GenerationJob(build_decision_request(), 0, 3),
        ]
    )
    assert "red" in complete.text.lower()
    assert [reply.kind for reply in (complete, exact, truncated, truncated_json)] == [
        "text",
        "text",
        "truncated",
        "truncated",
    ]
    assert (truncated.usage.output_tokens, truncated_json.text) == (token_count - 1, '{"action":')
    assert "max_tokens" in truncated.detail


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (build_request("word " * 9000), "context holds 8,192"),
        (build_request("word " * 5_000_000), "context holds 8,192"),
        (build_request("Look.", image=Image(BOX_IMAGE.data[:300], "image/png")), "not a whole JPEG, PNG"),
        (build_request("Answer.", build_object_schema(a={"type": "colour"})), "cannot follow this schema"),
        (build_request("Answer.", build_object_schema(a=build_enum_schema())), "cannot follow this schema"),
    ],
    ids=["long", "huge", "truncated image", "unknown type", "empty enum"],
)
def test_an_unsupported_request_is_skipped_without_affecting_others(engine, request_, cause):
    failed, succeeded = engine.generate_replies(
        [
            GenerationJob(request_),
            GenerationJob(build_request("Answer.", build_object_schema(choice=build_enum_schema("A", "B")))),
        ]
    )
    assert (failed.kind, failed.remedy, succeeded.kind) == ("error", "skip", "text")
    assert cause in failed.detail


def test_names_of_control_tokens_in_text_stay_text(engine):
    vocabulary = engine.model.vocabulary
    text = "<image><end_of_utterance>\n<|im_start|><fake_token_around_image><row_1_col_1>"
    tokens = tokenize_request(Request(text, (Message("user", text + "\ud800"),)), vocabulary, 64, 8192).tokens
    controls = [token for token in tokens if vocabulary.tokenizer.is_special_token(token)]
    assert controls == [vocabulary.start_token, vocabulary.end_token, vocabulary.end_token]
    assert vocabulary.decode(tokens).count(text) == 2
