"""Generate one answer. The generator runs no model: it yields the tokens to process, and is sent their logits."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from rooftop_agents.local import grammar
from rooftop_agents.local.grammar import TokenVocabulary
from rooftop_agents.local.job import GenerationJob
from rooftop_agents.local.parallel import FloatArray
from rooftop_agents.reply import Reply, Usage

DEFAULT_FREE_TEXT_TOKENS = 256
DEFAULT_SCHEMA_TOKENS = 1024
_MAX_BRANCHES_PER_PASS = 32


@dataclass(frozen=True)
class DecoderInput:
    """Tokens to process, then alternative continuations. The last token and each branch token yield logits."""

    tokens: list[int]
    branches: list[list[int]] = field(default_factory=list)


class AnswerGenerator:
    """The sampling state of one answer."""

    def __init__(self, job: GenerationJob, prompt: list[int], vocabulary: TokenVocabulary, context_tokens: int) -> None:
        self._job, self._prompt, self._vocabulary = job, prompt, vocabulary
        self._random = np.random.default_rng([abs(job.request.seed), int(job.request.seed < 0)])
        self._requested_limit = job.max_tokens or (
            DEFAULT_FREE_TEXT_TOKENS if job.request.schema is None else DEFAULT_SCHEMA_TOKENS
        )
        self._limit = min(self._requested_limit, context_tokens - len(prompt))
        self._output_tokens: list[int] = []
        self._pending_tokens = list(prompt)
        self._probabilities: dict[str, float] | None = None

    def iter_steps(self) -> Generator[DecoderInput, FloatArray, Reply]:
        schema = self._job.request.schema
        is_complete = yield from (self._generate_free_text() if schema is None else self._generate_json(schema))
        output_tokens = self._output_tokens[: self._limit]
        text = self._vocabulary.decode(
            [token for token in output_tokens if token not in self._vocabulary.end_tokens]
        ).strip()
        usage = Usage(len(self._prompt), len(output_tokens))
        if is_complete and len(self._output_tokens) <= self._limit:
            return Reply("text" if text else "empty", text, usage=usage, probabilities=self._probabilities)
        advice = (
            "Raise max_tokens." if self._limit == self._requested_limit else "The context is full: shorten the prompt."
        )
        detail = f"The answer reached the limit of {self._limit} tokens. {advice}"
        return Reply("truncated", text, detail, usage=usage, probabilities=self._probabilities)

    def _generate_free_text(self) -> Generator[DecoderInput, FloatArray, bool]:
        while len(self._output_tokens) < self._limit:
            token = self._sample_token((yield self._pop_next_decoder_input())[0], self._vocabulary.free_text_mask)
            self._append_tokens([token])
            if token in self._vocabulary.end_tokens:
                return True
        return False

    def _generate_json(self, schema: dict[str, Any]) -> Generator[DecoderInput, FloatArray, bool]:
        matcher = grammar.create_grammar_matcher(schema, self._vocabulary)
        if choice := grammar.tokenize_first_enum_property(schema, matcher, self._vocabulary):
            self._append_tokens(choice.prefix_tokens, matcher)
            self._append_tokens((yield from self._sample_enum_value(choice)), matcher)
        while not matcher.is_stopped() and len(self._output_tokens) < self._limit:
            if forced_tokens := matcher.compute_ff_tokens():
                self._append_tokens(forced_tokens, matcher)
                continue
            allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8) > 0
            grammar.check_grammar_matcher_error(matcher)
            self._append_tokens([self._sample_token((yield self._pop_next_decoder_input())[0], allowed)], matcher)
        return matcher.is_stopped()

    def _sample_enum_value(self, choice: grammar.EnumChoice) -> Generator[DecoderInput, FloatArray, list[int]]:
        """Score each complete value and sample one. Sampled token by token, values with a common prefix would share
        probability.
        """
        suffixes = [suffix for _, suffix in choice.suffixes]
        scores = np.zeros(len(suffixes))
        for start in range(0, len(suffixes), _MAX_BRANCHES_PER_PASS):
            group = suffixes[start : start + _MAX_BRANCHES_PER_PASS]
            next_input = self._pop_next_decoder_input([suffix[:-1] for suffix in group if suffix[1:]])
            rows = iter((yield next_input) if next_input.tokens or next_input.branches else ())
            if not start:
                scores += _compute_log_softmax(next(rows))[[suffix[0] for suffix in suffixes]]
            for index, suffix in enumerate(group, start):
                scores[index] += sum(_compute_log_softmax(next(rows))[token] for token in suffix[1:])

        if self._job.temperature:
            with np.errstate(over="ignore"):
                probabilities = np.exp(_compute_log_softmax((scores - scores.max()) / self._job.temperature))
        else:
            probabilities = (np.arange(len(scores)) == scores.argmax()).astype(float)
        self._probabilities = dict.fromkeys(choice.values, 0.0)
        for (value, _), probability in zip(choice.suffixes, probabilities, strict=True):
            self._probabilities[value] += float(probability)
        return suffixes[self._random.choice(len(suffixes), p=probabilities)]

    def _sample_token(self, logits: FloatArray, allowed: NDArray[np.bool_]) -> int:
        """Sample with the Gumbel-max trick, which rounding in `logits` affects far less often than a cumulative sum."""
        scores = np.where(allowed, logits, -np.inf).astype(np.float64)
        if self._job.temperature:
            scores -= self._job.temperature * np.log(self._random.standard_exponential(len(scores)))
        return int(scores.argmax())

    def _append_tokens(self, tokens: list[int], matcher: LLMatcher | None = None) -> None:
        self._output_tokens += tokens
        self._pending_tokens += tokens
        if matcher is not None:
            matcher.consume_tokens(tokens)
            grammar.check_grammar_matcher_error(matcher)

    def _pop_next_decoder_input(self, branches: list[list[int]] | None = None) -> DecoderInput:
        tokens, self._pending_tokens = self._pending_tokens, []
        return DecoderInput(tokens, branches or [])


def _compute_log_softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max()
    result: NDArray[np.float64] = shifted - np.log(np.exp(shifted).sum())
    return result
