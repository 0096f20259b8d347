"""Pack the trials within a byte limit, as an index and compressed blocks that the browser inflates on demand."""

import base64
import itertools
import json
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rooftop.reports.rendering import truncate_text
from rooftop.reports.transcripts import MAX_CHARACTERS, TEXT_FIELDS, Facet, Transcripts, TrialHeading

TRUNCATION_LENGTHS = (MAX_CHARACTERS, 2000, 600)
"""Each length is tried in turn until every trial fits. If the last is still too long, trials are omitted."""

MAX_BLOCK_TRIALS = 250
MAX_BLOCK_CHARACTERS = 500_000
BLOCK_MARKUP_BYTES = 100
INDEX_BYTES_PER_TRIAL = 3
"""Reserved in the index for each trial's block number."""

type FacetColumns = dict[str, list[Facet]]


@dataclass(frozen=True)
class PackedTrials:
    """Of `trial_count` trials, `indexed_count` are in the index and `transcript_count` have their exchanges.

    `truncation_length` is None if no text is truncated.
    """

    index: str
    blocks: tuple[str, ...]
    trial_count: int
    indexed_count: int
    transcript_count: int
    truncation_length: int | None


def compress_trials_within_byte_limit(
    transcripts: Transcripts, priority_ids: Collection[str], limit_bytes: int
) -> PackedTrials:
    """Pack as many trials as fit in `limit_bytes`, starting with `priority_ids`."""
    trial_indices = _sort_by_priority(transcripts.headings, priority_ids)
    columns = _build_trial_filter_columns(transcripts)
    index_bytes = _estimate_index_bytes(transcripts.headings, columns, trial_indices)
    while index_bytes > limit_bytes / 3 and trial_indices:
        trial_indices = trial_indices[: len(trial_indices) // 2]
        index_bytes = _estimate_index_bytes(transcripts.headings, columns, trial_indices)
    ids = [transcripts.headings[index].id for index in trial_indices]
    limit_bytes -= index_bytes
    for max_characters in TRUNCATION_LENGTHS:
        if max_characters == TRUNCATION_LENGTHS[0] or max_characters < transcripts.exchanges.max_text_length:
            blocks = list(_iter_compressed_trial_blocks(transcripts, ids, max_characters, limit_bytes))
        if sum(trial_count for _, trial_count in blocks) == len(ids):
            break
    block_numbers = [number for number, (_, trial_count) in enumerate(blocks) for _ in range(trial_count)]
    return PackedTrials(
        index=_encode_trial_filter_index(transcripts.headings, columns, trial_indices, block_numbers),
        blocks=tuple(block for block, _ in blocks),
        trial_count=len(transcripts.headings),
        indexed_count=len(trial_indices),
        transcript_count=len(block_numbers),
        truncation_length=max_characters if transcripts.exchanges.max_text_length > max_characters else None,
    )


def _sort_by_priority(headings: Sequence[TrialHeading], priority_ids: Collection[str]) -> list[int]:
    """Return the indices of `headings`, round-robin over model, condition and status, so rare results are kept."""
    counters: dict[tuple[str, ...], Iterator[int]] = {}
    ranks = []
    for heading in headings:
        counter = counters.setdefault(heading[1:], itertools.count())
        ranks.append(-1 if heading.id in priority_ids else next(counter))
    return sorted(range(len(headings)), key=ranks.__getitem__)


def _build_trial_filter_columns(transcripts: Transcripts) -> FacetColumns:
    """Return a column for each facet that any trial has, with one value for each trial."""
    columns: FacetColumns = {}
    distinct: dict[Facet, Facet] = {}
    for index, heading in enumerate(transcripts.headings):
        for name, value in transcripts.build_trial_filter_values(heading.id).items():
            if not value:
                continue
            if name not in columns:
                columns[name] = [""] * len(transcripts.headings)
            columns[name][index] = distinct.setdefault(value, value)
    return columns


def _encode_trial_filter_index(
    headings: Sequence[TrialHeading], columns: FacetColumns, trial_indices: Sequence[int], block_numbers: Sequence[int]
) -> str:
    """Encode the columns in run order. A facet is stored as its distinct values and an index for each trial."""
    sorted_indices, block_by_index = sorted(trial_indices), dict(zip(trial_indices, block_numbers, strict=False))
    facets = []
    for name, column in columns.items():
        values: dict[Facet, int] = {}
        value_indices = [values.setdefault(column[index], len(values)) for index in sorted_indices]
        facets.append({"name": name, "values": list(values), "numbers": value_indices})
    ids = [headings[index].id for index in sorted_indices]
    blocks = [block_by_index.get(index) for index in sorted_indices]
    return _compress_json({"ids": ids, "blocks": blocks, "facets": facets})


def _estimate_index_bytes(headings: Sequence[TrialHeading], columns: FacetColumns, trial_indices: Sequence[int]) -> int:
    return len(_encode_trial_filter_index(headings, columns, trial_indices, ())) + INDEX_BYTES_PER_TRIAL * len(
        trial_indices
    )


def _iter_compressed_trial_blocks(
    transcripts: Transcripts, ids: Sequence[str], max_characters: int, limit_bytes: int
) -> Iterator[tuple[str, int]]:
    """Yield each block that fits in `limit_bytes`, with its trial count. Texts are deduplicated within a block."""
    trials: dict[str, Any] = {}
    texts: dict[str, int] = {}
    character_count = 0
    for trial in ids:
        trials[trial] = transcripts.read_transcript(trial)
        for exchange, field in itertools.product(trials[trial]["exchanges"], TEXT_FIELDS):
            text = truncate_text(exchange[field], max_characters)
            if text not in texts:
                character_count += len(text)
            exchange[field] = texts.setdefault(text, len(texts))
        if len(trials) == MAX_BLOCK_TRIALS or character_count > MAX_BLOCK_CHARACTERS or trial == ids[-1]:
            block = _compress_json({"texts": list(texts), "trials": trials})
            limit_bytes -= len(block) + BLOCK_MARKUP_BYTES
            if limit_bytes < 0:
                return
            yield block, len(trials)
            trials, texts, character_count = {}, {}, 0


def _compress_json(data: object) -> str:
    # backslashreplace turns a lone surrogate into its JSON escape.
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    return base64.b64encode(zlib.compress(text, 4)).decode()
