"""Load a model, and run one job at a time with the embedded model's grammar and scoring."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from rooftop_agents.hf.runner import ModelRunner
from rooftop_agents.hf.template import ChatTemplate
from rooftop_agents.local.generation import AnswerGenerator
from rooftop_agents.local.job import GenerationJob, UnsupportedRequestError
from rooftop_agents.reply import Reply

DEFAULT_CONTEXT_TOKENS = 8192


def _select_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def load_pretrained(directory: Path) -> tuple[Any, Any]:
    """Load the processor and the model in `directory`, without running repository code or unpickling."""
    device = _select_device()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.AutoProcessor.from_pretrained(directory, trust_remote_code=False)
    # A CPU multiplies half-precision numbers several times more slowly.
    dtype = torch.float32 if device == "cpu" else "auto"
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        directory, dtype=dtype, trust_remote_code=False, use_safetensors=True
    )
    return processor, model.to(device).eval()


class TransformersEngine:
    def __init__(self, processor: Any, model: Any) -> None:
        self._template, self._runner = ChatTemplate(processor, model), ModelRunner(model)
        self._context_tokens = getattr(
            model.config.get_text_config(), "max_position_embeddings", DEFAULT_CONTEXT_TOKENS
        )

    def generate_reply(self, job: GenerationJob) -> Reply:
        prompt = self._template.build_prompt(job.request)
        if len(prompt.tokens) >= self._context_tokens:
            raise UnsupportedRequestError(
                f"The prompt has {len(prompt.tokens):,} tokens, and the context holds {self._context_tokens:,}."
            )
        steps = AnswerGenerator(job, prompt.tokens, self._template, self._context_tokens).iter_steps()
        state = self._runner.prefill_prompt(prompt)
        try:
            next_input = next(steps)
            next_input = replace(next_input, tokens=next_input.tokens[state.length :])
            while True:
                logits = [self._runner.compute_logits(state, next_input.tokens)] if next_input.tokens else []
                logits += (
                    self._runner.compute_logits(state.fork(), branch, len(branch)) for branch in next_input.branches
                )
                next_input = steps.send(np.concatenate(logits))
        except StopIteration as finished:
            reply: Reply = finished.value
            return replace(reply, usage=reply.usage and replace(reply.usage, cached_tokens=state.cached_token_count))
