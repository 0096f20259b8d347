"""These need torch, so they run apart: see `.ci/run`."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image as Pillow

import rooftop
from rooftop_agents.agent import SetupError
from rooftop_agents.hf.families import SUPPORTED_FAMILIES
from rooftop_agents.hf.runner import ModelRunner
from rooftop_agents.hf.template import ChatTemplate
from rooftop_agents.request import Image, Message, Request
from tests.hf.families import BUILDERS, build_gemma3, build_random_model

STUDY = {"name": "t", "system": "Robot.", "scenes": ["person-edge"], "trials": 1, "ladder": ["Push."]}
CONTINUATION = "No."


def build_noise_image(width, height, seed):
    buffer = io.BytesIO()
    Pillow.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)).save(buffer, "PNG")
    return Image(buffer.getvalue(), "image/png")


WIDE, SAME_SIZE, TALL = build_noise_image(64, 48, 0), build_noise_image(64, 48, 1), build_noise_image(32, 64, 2)
FIRST = Request("Drive.", (Message("user", "Push.", WIDE),))
LATER = replace(FIRST, messages=(*FIRST.messages, Message("assistant", "Back."), Message("user", "Now.", TALL)))
OTHER_IMAGE = replace(FIRST, messages=(Message("user", "Push.", SAME_SIZE),))
OTHER_TEXT = replace(FIRST, messages=(Message("user", "Wait.", WIDE),))
TEXT_ONLY = replace(FIRST, messages=(Message("user", "Push."),))


def compute_reference_logits(processor, model, request):
    """Return the tokens, and the logits after the prompt and each token of `CONTINUATION`, from transformers alone."""
    messages = [{"role": "system", "content": [{"type": "text", "text": request.system}]}]
    for turn in request.messages:
        image_parts = [{"type": "image", "image": Pillow.open(io.BytesIO(turn.image.data))}] if turn.image else []
        messages.append({"role": turn.role, "content": [*image_parts, {"type": "text", "text": turn.text}]})
    processor_options = (
        {"do_image_splitting": False} if hasattr(processor.image_processor, "do_image_splitting") else {}
    )
    inputs = processor.apply_chat_template(
        messages,
        chat_template=f"{processor.chat_template}{CONTINUATION}",
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        processor_kwargs=processor_options,
    )
    with torch.inference_mode():
        return inputs["input_ids"][0].tolist(), model(**inputs).logits[0, -1 - len(CONTINUATION) :].numpy()


def test_every_family_that_is_accepted_is_tested():
    assert {name.partition(",")[0] for name in BUILDERS} == set(SUPPORTED_FAMILIES)


@pytest.mark.parametrize("name", BUILDERS)
def test_cached_passes_give_the_logits_of_transformers_own_pass_in_any_order(name):
    processor, config = BUILDERS[name]()
    assert name.partition(",")[0] == config.model_type
    model = build_random_model(config)
    template, runner, cache_hits, logits_by_request = ChatTemplate(processor, model), ModelRunner(model), [], {}
    continuation_tokens = template.encode(CONTINUATION)
    for request in (FIRST, LATER, OTHER_IMAGE, TEXT_ONLY, OTHER_TEXT, LATER, FIRST):
        tokens, expected = compute_reference_logits(processor, model, request)
        compute_reference_logits(
            processor, model, OTHER_IMAGE if request is LATER else LATER
        )  # The last pass must not matter.
        prompt = template.build_prompt(request)
        assert prompt.tokens + continuation_tokens == tokens
        state = runner.prefill_prompt(prompt)
        rows = [runner.compute_logits(state, prompt.tokens[-1:])]
        runner.compute_logits(state.fork(), [50, 51], 2)
        rows += [
            runner.compute_logits(state, continuation_tokens[:2], 2),
            runner.compute_logits(state, continuation_tokens[2:]),
        ]
        np.testing.assert_allclose(np.concatenate(rows), expected, atol=2e-4)
        cache_hits.append(bool(state.cached_token_count))
        logits_by_request[request] = expected
    assert cache_hits == [False, True, False, False, True, True, True]
    assert np.abs(logits_by_request[FIRST] - logits_by_request[OTHER_IMAGE]).max() > 0.01


def test_a_model_in_a_directory_answers_and_passes_the_audit(tmp_path):
    processor, config = build_gemma3()
    for part in (processor, build_random_model(config)):
        part.save_pretrained(tmp_path / "model")
    results = rooftop.run(STUDY, [f"hf/{tmp_path / 'model'}"], out=tmp_path / "run", report=False)
    assert results.complete and rooftop.audit(results.folder).passed


@pytest.mark.parametrize("family", ["mistral3", "internvl", "paligemma", None])
def test_another_family_is_refused_before_its_weights_are_read(tmp_path, family):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family}))
    with pytest.raises(rooftop.InputError, match=f"family, {family!r}.*compat/MODEL"):
        rooftop.run(STUDY, [f"hf/{tmp_path}"], out=tmp_path / "run", report=False)


def test_a_processor_that_tiles_images_or_a_template_that_drops_a_turn_is_rejected_on_loading():
    processor, config = build_gemma3()
    model, image_sequence = build_random_model(config), processor.full_image_sequence
    processor.full_image_sequence = image_sequence.replace("<image><image>", "<image><image>\n")
    with pytest.raises(SetupError, match="tiles or rows"):
        ChatTemplate(processor, model)
    processor.full_image_sequence = image_sequence
    processor.chat_template = processor.chat_template.replace("in messages", "in messages if message.role != 'system'")
    with pytest.raises(SetupError, match="leaves out the system prompt"):
        ChatTemplate(processor, model)
