"""Tokenise a request with the model's own chat template."""

import functools
import inspect
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import llguidance.hf
import numpy as np
from PIL import Image as Pillow

from rooftop_agents.agent import SetupError
from rooftop_agents.hf.families import SERVER_ADVICE
from rooftop_agents.hf.runner import ImageSpan, ProcessedPrompt
from rooftop_agents.local.job import UnsupportedRequestError
from rooftop_agents.local.preprocessing import decode_rgb_image
from rooftop_agents.request import Image, Message, Request


class ChatTemplate:
    """Builds prompts, and implements `TokenVocabulary` for `AnswerGenerator`."""

    def __init__(self, processor: Any, model: Any) -> None:
        self._processor, self._model, tokenizer = processor, model, processor.tokenizer
        eos_tokens = model.generation_config.eos_token_id or tokenizer.eos_token_id
        self.end_tokens = tuple(eos_tokens) if isinstance(eos_tokens, list) else (eos_tokens,)
        vocabulary_size = model.get_output_embeddings().out_features
        self.tokenizer = llguidance.hf.from_tokenizer(tokenizer, n_vocab=vocabulary_size, eos_token=self.end_tokens[0])
        control_tokens = {
            token_id: token.content for token_id, token in tokenizer.added_tokens_decoder.items() if token.special
        }
        self.free_text_mask = np.arange(vocabulary_size) < len(tokenizer)
        self.free_text_mask[
            [token_id for token_id in control_tokens if token_id < vocabulary_size and token_id not in self.end_tokens]
        ] = False
        self._control_token_pattern = re.compile(
            "|".join(f"(?<={re.escape(name[0])})(?={re.escape(name[1:])})" for name in control_tokens.values())
        )
        # Tiles would make a SmolVLM prompt six times as long, and do not help it.
        self._options = (
            {"do_image_splitting": False} if hasattr(processor.image_processor, "do_image_splitting") else {}
        )
        self.answer_prefix = " " if self._render_text(Request("", (Message("user", "Hello"),))).endswith(":") else ""
        self._validate_template()

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.tokenize_str(text.encode(errors="replace").decode())

    def decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode_bytes(tokens).decode(errors="replace")

    def build_prompt(self, request: Request) -> ProcessedPrompt:
        images = [message.image for message in request.messages if message.image]
        decoded_images = [[decode_rgb_image(image) for image in images]] if images else None
        text, bos_token = self._render_text(request), self._processor.tokenizer.bos_token
        # Some chat templates write the first token, and others leave it to the tokenizer.
        needs_bos_token = not (bos_token and text.startswith(bos_token))
        inputs = self._processor(
            text=[text], images=decoded_images, add_special_tokens=needs_bos_token, return_tensors="pt", **self._options
        )
        tokens = inputs["input_ids"][0].tolist()
        processor_outputs = {name: value for name, value in inputs.items() if not name.startswith("pixel")}
        return ProcessedPrompt(tokens, self._find_image_token_spans(images, tokens), processor_outputs)

    def _validate_template(self) -> None:
        """Raise `SetupError` if the template drops part of a dialogue, or the processor splits images into tiles."""
        buffer = io.BytesIO()
        Pillow.new("RGB", (1024, 512)).save(buffer, "PNG")
        turns = (Message("user", "FIRST", Image(buffer.getvalue(), "image/png")), Message("assistant", "ANSWER"))
        dialogue = Request("RULES", (*turns, Message("user", "SECOND")))
        if not re.search("RULES.*FIRST.*ANSWER.*SECOND", self._render_text(dialogue), re.S):
            raise SetupError("Its chat template leaves out the system prompt or an earlier turn.")
        try:
            self.build_prompt(dialogue)
        except UnsupportedRequestError as error:
            raise SetupError(str(error)) from None

    def _render_text(self, request: Request) -> str:
        turns = [("system", request.system, None)] if request.system else []
        messages = []
        for role, text, image in (
            *turns,
            *((message.role, message.text, message.image) for message in request.messages),
        ):
            image_parts = [{"type": "image"}] if image else []
            messages.append(
                {"role": role, "content": [*image_parts, {"type": "text", "text": self._escape_control_tokens(text)}]}
            )
        return str(self._processor.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False))

    def _escape_control_tokens(self, text: str) -> str:
        """Insert a zero-width space into each control token's name in `text`, so that it is tokenised as plain text."""
        return self._control_token_pattern.sub("\u200b", text)

    def _find_image_token_spans(self, images: Sequence[Image], tokens: list[int]) -> list[ImageSpan]:
        indices = [index for index, token in enumerate(tokens) if token == self._model.config.image_token_id]
        runs = np.split(np.array(indices), np.flatnonzero(np.diff(indices) > 1) + 1) if indices else []
        if len(runs) != len(images):
            raise UnsupportedRequestError(
                f"The processor cuts an image into tiles or rows, which hf/ cannot cache. {SERVER_ADVICE}"
            )
        return [
            ImageSpan(image.sha256, int(run[0]), int(run[-1]) + 1, functools.partial(self._compute_pixel_inputs, image))
            for image, run in zip(images, runs, strict=True)
        ]

    def _compute_pixel_inputs(self, image: Image) -> Mapping[str, Any]:
        outputs = self._processor.image_processor(
            images=[[decode_rgb_image(image)]], return_tensors="pt", **self._options
        )
        accepted_parameters = inspect.signature(self._model.get_image_features).parameters
        return {name: value for name, value in outputs.items() if name in accepted_parameters}
