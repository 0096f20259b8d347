"""Encode and decode text so that no input can produce a control token."""

import json
import secrets
from pathlib import Path

import numpy as np
from llguidance import LLTokenizer


class SmolVlmVocabulary:
    """A tokenizer, and the ids of the control tokens that the chat template needs."""

    def __init__(self, path: Path, size: int) -> None:
        tokenizer_json = json.loads(path.read_bytes())
        control_tokens: dict[str, int] = {token["content"]: token["id"] for token in tokenizer_json["added_tokens"]}
        self.start_token = control_tokens["<|im_start|>"]
        self.end_token = control_tokens["<end_of_utterance>"]
        self.end_tokens: tuple[int, ...] = (self.end_token,)
        self.answer_prefix = " "  # The model's turns began with a space in training.
        self.image_boundary_token = control_tokens["<fake_token_around_image>"]
        self.global_image_token = control_tokens["<global-img>"]

        # llguidance matches control token names in any text, so they are renamed to names that no text contains.
        secret, base_vocabulary = secrets.token_hex(16), tokenizer_json["model"]["vocab"]
        for token in tokenizer_json["added_tokens"]:
            secret_name = f"<{secret}:{token['id']}>"
            if token["content"] in base_vocabulary:
                base_vocabulary[secret_name] = base_vocabulary.pop(token["content"])
            token.update(content=secret_name, special=True)
        self.tokenizer = LLTokenizer(json.dumps(tokenizer_json), n_vocab=size, eos_token=self.end_token)
        self.max_token_bytes = max(map(len, base_vocabulary))

        self.free_text_mask = np.ones(size, bool)
        self.free_text_mask[[token for token in control_tokens.values() if token != self.end_token]] = False

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.tokenize_str(text.encode(errors="replace").decode())

    def decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode_bytes(tokens).decode(errors="replace")
