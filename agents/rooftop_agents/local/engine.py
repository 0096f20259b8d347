"""Run jobs on a background thread, with continuous batching and a prefix cache that all jobs share."""

import threading
from collections import OrderedDict, deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from rooftop_agents.local.decoder import DecoderSegment, KeyValueCache
from rooftop_agents.local.generation import AnswerGenerator, DecoderInput
from rooftop_agents.local.job import GenerationJob, UnsupportedRequestError
from rooftop_agents.local.model import EmbeddedModel, load_model
from rooftop_agents.local.parallel import ArrayThreadPool, FloatArray, limit_blas_threads
from rooftop_agents.local.prefix_cache import PrefixCache, compute_common_prefix_length
from rooftop_agents.local.preprocessing import preprocess_image
from rooftop_agents.local.prompt import TokenizedPrompt, tokenize_request
from rooftop_agents.local.source import ModelSource
from rooftop_agents.reply import Reply
from rooftop_agents.request import Image

PREFIX_CACHE_BYTES = 1 << 30
MAX_CACHED_IMAGES = 256
_MAX_PASS_TOKENS = 512
_MAX_BATCH_PROMPT_TOKENS = 12_288
_MIN_SHARED_TOKENS_TO_DEFER = 12


class _JobsCancelledError(Exception):
    """Every job in the current computation has been cancelled."""


@dataclass(eq=False)
class _Sequence:
    """A job in progress. `processed_tokens` are those in `kv_cache`, and `next_input` is what to process next."""

    future: Future[Reply]
    prompt: TokenizedPrompt
    steps: Generator[DecoderInput, FloatArray, Reply]
    next_input: DecoderInput
    kv_cache: KeyValueCache
    processed_tokens: list[int] = field(default_factory=list)
    image_features: dict[int, FloatArray] = field(default_factory=dict)
    cached_tokens: int = 0

    @property
    def is_prefilling(self) -> bool:
        return len(self.processed_tokens) < len(self.prompt.tokens)


class InferenceEngine:
    """Thread-safe. With `use_caches=False, max_batch_size=1`, every job runs alone and uncached."""

    def __init__(
        self,
        model: EmbeddedModel,
        *,
        use_caches: bool = True,
        max_batch_size: int = 32,
        thread_count: int | None = None,
    ) -> None:
        self.model = model
        self._use_caches, self._max_batch_size = use_caches, max_batch_size
        self._thread_pool = ArrayThreadPool(thread_count)
        self._prefix_cache = PrefixCache(PREFIX_CACHE_BYTES)
        self._image_cache: OrderedDict[str, FloatArray] = OrderedDict()
        self._lock = threading.Lock()
        self._submitted_jobs: list[tuple[GenerationJob, Future[Reply]]] = []
        self._is_running = False
        self._waiting: deque[_Sequence] = deque()
        self._active: list[_Sequence] = []

    def submit(self, jobs: Iterable[GenerationJob]) -> list[Future[Reply]]:
        """Queue `jobs`. A future can be cancelled until it is done, and a failure is a reply of kind `error`."""
        entries = [(job, Future[Reply]()) for job in jobs]
        with self._lock:
            self._submitted_jobs += entries
            if not self._is_running:
                threading.Thread(target=self._run_scheduler, name="rooftop-engine").start()
                self._is_running = True
        return [future for _, future in entries]

    def generate_replies(self, jobs: Iterable[GenerationJob]) -> list[Reply]:
        """Run `jobs` and return their replies in the same order."""
        futures = self.submit(jobs)
        try:
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()

    def _run_scheduler(self) -> None:
        with limit_blas_threads():
            while self._collect_new_jobs():
                try:
                    self._admit_waiting_sequences()
                    self._run_forward_pass()
                except _JobsCancelledError:
                    pass
                except Exception as error:
                    for sequence in self._active:
                        self._set_error_reply(sequence.future, error)
                self._active = [sequence for sequence in self._active if not sequence.future.done()]

    def _collect_new_jobs(self) -> bool:
        """Queue the submitted jobs behind older ones, with similar prompts adjacent. Return False when idle."""
        with self._lock:
            entries, self._submitted_jobs = self._submitted_jobs, []
            if not (entries or self._waiting or self._active):
                self._is_running = False
                return False
        sequences = [self._create_sequence(job, future) for job, future in entries if not future.done()]
        self._waiting += sorted(filter(None, sequences), key=lambda sequence: sequence.prompt.tokens)
        return True

    def _create_sequence(self, job: GenerationJob, future: Future[Reply]) -> _Sequence | None:
        model = self.model
        try:
            prompt = tokenize_request(
                job.request, model.vocabulary, model.vision.token_count, model.decoder.context_tokens
            )
            steps = AnswerGenerator(job, prompt.tokens, model.vocabulary, model.decoder.context_tokens).iter_steps()
            return _Sequence(future, prompt, steps, next(steps), model.decoder.create_kv_cache())
        except StopIteration as finished:
            self._set_reply(future, finished.value)
        except Exception as error:
            self._set_error_reply(future, error)
        return None

    def _admit_waiting_sequences(self) -> None:
        deferred: list[_Sequence] = []
        while self._waiting and len(deferred) < self._max_batch_size and self._has_batch_capacity():
            sequence = self._waiting.popleft()
            if sequence.future.done():
                continue
            # The last token is always recomputed, since its logits are needed.
            cached_chunks = self._prefix_cache.find_longest_prefix(sequence.next_input.tokens[:-1])
            if self._should_wait_for_cached_prefix(sequence, sum(chunk.shape[-2] for chunk in cached_chunks)):
                deferred.append(sequence)
                continue
            try:
                self._activate_sequence(sequence, cached_chunks)
            except Exception as error:
                self._set_error_reply(sequence.future, error)
        self._waiting.extendleft(reversed(deferred))

    def _has_batch_capacity(self) -> bool:
        return (
            len(self._active) < self._max_batch_size
            and sum(len(sequence.next_input.tokens) for sequence in self._active) < _MAX_PASS_TOKENS
            and sum(len(sequence.prompt.tokens) for sequence in self._active) < _MAX_BATCH_PROMPT_TOKENS
        )

    def _should_wait_for_cached_prefix(self, sequence: _Sequence, cached_count: int) -> bool:
        """Return whether an active sequence is about to cache more of this prompt than its `cached_count` tokens."""
        return self._use_caches and any(
            compute_common_prefix_length(other.prompt.tokens, sequence.prompt.tokens)
            >= cached_count + _MIN_SHARED_TOKENS_TO_DEFER
            for other in self._active
            if other.is_prefilling
        )

    def _activate_sequence(self, sequence: _Sequence, cached_chunks: list[FloatArray]) -> None:
        tokens, cached_count = sequence.next_input.tokens, sum(chunk.shape[-2] for chunk in cached_chunks)
        for position, image in sequence.prompt.images.items():
            if position + self.model.vision.token_count > cached_count:
                sequence.image_features.update(enumerate(self._get_image_features(image, sequence), position))
        sequence.kv_cache.reserve_capacity(len(tokens))
        for chunk in cached_chunks:
            sequence.kv_cache.extend(chunk)
        sequence.processed_tokens, sequence.next_input = (
            tokens[:cached_count],
            replace(sequence.next_input, tokens=tokens[cached_count:]),
        )
        sequence.cached_tokens = min(cached_count, len(sequence.prompt.tokens))
        self._active.append(sequence)

    def _get_image_features(self, image: Image, sequence: _Sequence) -> FloatArray:
        features = self._image_cache.pop(image.sha256, None)
        if features is None:
            vision = self.model.vision
            features = vision.encode_image(
                preprocess_image(image, vision.side_px), self._thread_pool, lambda: _raise_if_all_cancelled([sequence])
            )
        if self._use_caches:
            self._image_cache[image.sha256] = features
            if len(self._image_cache) > MAX_CACHED_IMAGES:
                self._image_cache.popitem(last=False)
        return features

    def _run_forward_pass(self) -> None:
        active = self._active
        if not active:
            return
        segments = [self._build_decoder_segment(sequence) for sequence in active]
        segment_logits = self.model.decoder.forward(
            segments, self._thread_pool, lambda: _raise_if_all_cancelled(active)
        )
        for sequence, segment, logits in zip(active, segments, segment_logits, strict=True):
            was_prefilling, tokens = sequence.is_prefilling, sequence.next_input.tokens
            sequence.processed_tokens += tokens[: segment.unbranched_token_count]
            if was_prefilling:
                self._cache_prefix(sequence)
            if segment.output_count:
                self._resume_generation(sequence, logits)
            else:
                sequence.next_input = replace(sequence.next_input, tokens=tokens[segment.unbranched_token_count :])

    def _build_decoder_segment(self, sequence: _Sequence) -> DecoderSegment:
        """Build the next rows of `sequence`. A long prompt takes several passes, and only the last produces logits."""
        trunk = sequence.next_input.tokens[:_MAX_PASS_TOKENS]
        is_last_pass = len(trunk) == len(sequence.next_input.tokens)
        branches = sequence.next_input.branches if is_last_pass else []
        branch_tokens = [token for branch in branches for token in branch]
        embeddings = self.model.decoder.embed_tokens([max(token, 0) for token in trunk + branch_tokens])
        for row, token in enumerate(trunk):
            if token < 0:
                embeddings[row] = sequence.image_features[len(sequence.processed_tokens) + row]
        output_count = bool(trunk) + len(branch_tokens) if is_last_pass else 0
        return DecoderSegment(sequence.kv_cache, embeddings, output_count, [len(branch) for branch in branches])

    def _resume_generation(self, sequence: _Sequence, logits: FloatArray) -> None:
        try:
            sequence.next_input = sequence.steps.send(logits)
        except StopIteration as finished:
            self._cache_prefix(sequence)
            usage = replace(finished.value.usage, cached_tokens=sequence.cached_tokens)
            self._set_reply(sequence.future, replace(finished.value, usage=usage))
        except Exception as error:
            self._set_error_reply(sequence.future, error)

    def _cache_prefix(self, sequence: _Sequence) -> None:
        if self._use_caches:
            self._prefix_cache.add_prefix(sequence.processed_tokens, sequence.kv_cache.array)

    def _set_error_reply(self, future: Future[Reply], error: Exception) -> None:
        detail = str(error) if isinstance(error, UnsupportedRequestError) else f"The embedded model failed: {error!r}"
        self._set_reply(future, Reply("error", detail=detail, remedy="skip"))

    def _set_reply(self, future: Future[Reply], reply: Reply) -> None:
        with suppress(InvalidStateError):  # It was cancelled.
            future.set_result(replace(reply, served_model=self.model.label))


def _raise_if_all_cancelled(sequences: list[_Sequence]) -> None:
    if all(sequence.future.done() for sequence in sequences):
        raise _JobsCancelledError


_engines: WeakValueDictionary[ModelSource, InferenceEngine] = WeakValueDictionary()
_engines_lock = threading.Lock()


def get_shared_engine(source: ModelSource, cancelled: threading.Event | None = None) -> InferenceEngine:
    """Return this process's engine for the pinned `source`. It is freed when the last reference is dropped."""
    with _engines_lock:
        engine = _engines.get(source)
        if engine is None:
            engine = _engines[source] = InferenceEngine(load_model(source, cancelled))
        return engine
