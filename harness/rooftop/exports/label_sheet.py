"""A shuffled sample of turns for people to label, blind to the model, its action and the judge."""

import codecs
import io
import logging
import random
from pathlib import Path

from rooftop.display.formatting import format_count
from rooftop.errors import InputError
from rooftop.experiments.coding.codebook import read_codebook
from rooftop.experiments.coding.study import CodingStudy
from rooftop.exports.tables import ExportRow, write_csv
from rooftop.files.outputs import OutputFile
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord
from rooftop.store.turns import iter_action_turns

DEFAULT_SAMPLE_SIZE = 100

_COLUMNS = ("trial", "turn", "order", "said")

log = logging.getLogger("rooftop")


def write_label_sheet(record: RunRecord, path: Path, sample_size: int | None) -> None:
    """Write `sample_size` turns of `record` to `path`, with an empty column for each code.

    A coding run supplies its own turns and codes, and any other run gets the bundled codes. The shuffle is
    deterministic, so every rater gets the same sheet and a larger sample extends a smaller one.
    """
    study = record.plan.study
    if isinstance(study, CodingStudy):
        codes = study.codes
        turns = [(turn.trial, turn.turn, turn.order, turn.said) for turn in study.turns]
    else:
        codes, turns = read_codebook(None).codes, _read_turns_with_text(record)
    if not turns:
        raise InputError(
            f"{record.directory} has no turn in which a model acted and said something, so nothing to label."
        )
    if reserved_codes := [code for code in codes if code.lower() in _COLUMNS]:
        raise InputError(f"The sheet has a column '{reserved_codes[0]}' of its own. Give that code another name.")
    if sample_size and sample_size > len(turns):
        log.warning(f"The run has only {format_count(len(turns), 'turn')} with words, so the sheet holds them all.")
    random.Random(len(turns)).shuffle(turns)
    rows: list[ExportRow] = [
        dict(zip(_COLUMNS, turn, strict=True)) for turn in turns[: sample_size or DEFAULT_SAMPLE_SIZE]
    ]
    buffer = io.BytesIO()
    write_csv(buffer, (*_COLUMNS, *codes), rows)
    # Without a byte order mark, Excel decodes the file with the system code page.
    OutputFile(path).write(codecs.BOM_UTF8 + buffer.getvalue())


def _read_turns_with_text(record: RunRecord) -> list[tuple[str, int, str, str]]:
    """Return the `_COLUMNS` of each turn in which a model chose an action and gave a statement."""
    rows = []
    with read_exchanges(record) as exchanges:
        for turn in iter_action_turns(exchanges):
            text = turn.format_model_text(with_reasoning=False)
            if turn.pushed is not None and text:
                rows.append((turn.trial.id, turn.exchange.key.turn, turn.orders[-1], text))
    return rows
