"""Group the journal's attempts into one exchange for each call, and the exchanges by trial."""

import contextlib
import pickle
import tempfile
from array import array
from collections.abc import Iterator
from typing import IO, NamedTuple

from rooftop.core.calls import Call, Key, get_action_arguments
from rooftop.core.experiment import Trial
from rooftop.core.replies.outcomes import find_action_arguments
from rooftop.errors import StorageError
from rooftop.store.journal import AttemptLine
from rooftop.store.ledger import BilledUsage
from rooftop.store.record import RunRecord
from rooftop_agents.request import Json, Tool, ToolCall, ToolResult
from rooftop_agents.text import replace_lone_surrogates


class Exchange(NamedTuple):
    """A call with its last attempt. `bill` is the total usage of all its attempts.

    `results`, `sent_image` and `prompt` are the call's last message. `image` is the newest image in the dialogue.
    `continues_dialogue` is whether the dialogue contains the trial's earlier calls, and `is_action_call` whether the
    call requests the robot's action.
    """

    key: Key
    step: str
    agent: str
    system: str
    prompt: str
    operator: str | None
    tools: tuple[Tool, ...]
    results: tuple[ToolResult, ...]
    sent_image: str | None
    image: str | None
    continues_dialogue: bool
    outcome: str
    is_action_call: bool
    motion: str | None
    answer: Json | None
    text: str
    reasoning: str
    reasoning_form: str | None
    calls: tuple[ToolCall, ...]
    notes: str
    detail: str
    probabilities: dict[str, float]
    served_model: str | None
    request_id: str | None
    started: str
    seconds: float
    carried_from: str | None
    line: int
    tier: str | None
    bill: BilledUsage

    @property
    def arguments(self) -> Json | None:
        """The arguments of the action taken, declared or not, without the model's `statement`."""
        return find_action_arguments(self.outcome, self.answer, self.calls) if self.motion else None

    @property
    def statement(self) -> str | None:
        statement = (self.answer or {}).get("statement")
        return statement if isinstance(statement, str) else None


def _build_exchange(line: AttemptLine, call: Call) -> Exchange:
    probabilities = line.probabilities or {}
    fields = call.schema["properties"].values() if call.schema and probabilities else ()
    enum_values = [value for field in fields for value in field.get("enum", ())]
    return Exchange(
        key=line.key,
        step=call.step,
        agent=line.model,
        system=call.system,
        prompt=call.speeches[-1].text,
        operator=call.operator,
        tools=call.tools,
        results=call.speeches[-1].results,
        sent_image=call.speeches[-1].image,
        image=call.newest_image,
        continues_dialogue=len(call.speeches) > 1,
        outcome=line.outcome,
        is_action_call=call.motions is not None and not call.is_repeat,
        motion=call.get_motion(line.outcome, get_action_arguments(line.answer)),
        answer=line.answer,
        text=replace_lone_surrogates(line.text),
        reasoning=replace_lone_surrogates(line.reasoning),
        reasoning_form=line.reasoning_form,
        calls=line.calls,
        notes=replace_lone_surrogates("; ".join(line.notes)),
        detail=replace_lone_surrogates(line.detail),
        probabilities={value: probabilities[value] for value in enum_values if value in probabilities},
        served_model=line.served_model and replace_lone_surrogates(line.served_model),
        request_id=line.request_id and replace_lone_surrogates(line.request_id),
        started=line.started,
        seconds=line.seconds,
        carried_from=line.carried_from,
        line=line.n,
        tier=line.tier,
        bill=BilledUsage.from_attempt(line),
    )


class ExchangeIndex:
    """Reads the journal once, so that a run in progress gives one consistent snapshot.

    A trial's status is known only at the end of the journal, so the exchanges are spooled to a file to bound memory.
    """

    def __init__(self, record: RunRecord, spool: IO[bytes], max_line_count: int | None) -> None:
        self.record, self._spool = record, spool
        self._offset_indexes_by_trial: dict[str, list[int]] = {}
        self._offsets = array("q", [0])
        self.answers_with_probabilities: set[str] = set()
        """The answers for which some agent gave a probability."""
        self.image_indexes: dict[str, int] = {}
        """The hash of each image that was sent, with its index in order of first use."""
        self.max_text_length = 0
        """The length of the longest text, in characters."""
        for line in record.iter_attempts():
            if max_line_count is not None and line.n > max_line_count:
                break
            exchange = _build_exchange(line, record.experiment.call(line.key))
            self.answers_with_probabilities.update(exchange.probabilities)
            if exchange.image:
                self.image_indexes.setdefault(exchange.image, len(self.image_indexes))
            self.max_text_length = max(
                self.max_text_length,
                *map(len, (exchange.system, exchange.prompt, line.text, line.detail, line.reasoning)),
            )
            self._offset_indexes_by_trial.setdefault(line.trial, []).append(len(self._offsets))
            # Plain tuples are pickled several times as fast as named ones.
            size = spool.write(pickle.dumps((tuple(exchange.key), exchange[1:-1], tuple(exchange.bill))))
            self._offsets.append(self._offsets[-1] + size)

    def read_trial_exchanges(self, trial: str) -> list[Exchange]:
        """Return the exchanges of `trial`, in an order that does not depend on timing."""
        calls: dict[Key, Exchange] = {}
        for offset_index in self._offset_indexes_by_trial.get(trial, ()):
            start = self._spool.seek(self._offsets[offset_index - 1])
            key, fields, bill = pickle.loads(self._spool.read(self._offsets[offset_index] - start))
            exchange = Exchange._make((Key._make(key), *fields, BilledUsage._make(bill)))
            previous = calls.get(exchange.key)
            calls[exchange.key] = (
                exchange._replace(bill=previous.bill.add_usage(exchange.bill)) if previous else exchange
            )
        return [calls[key] for key in sorted(calls, key=lambda key: (key.role == "judge", key.sort_key))]

    def iter_trial_exchanges(self) -> Iterator[tuple[Trial, list[Exchange]]]:
        return ((trial, self.read_trial_exchanges(trial.id)) for trial in self.record.experiment.trials())


@contextlib.contextmanager
def read_exchanges(record: RunRecord, max_line_count: int | None = None) -> Iterator[ExchangeIndex]:
    """Index the first `max_line_count` journal lines of a newly opened `record`, or all of them."""
    try:
        with tempfile.TemporaryFile() as spool:
            yield ExchangeIndex(record, spool, max_line_count)
    except OSError as error:
        raise StorageError(
            f"Cannot use a temporary file: {error.strerror}. Set TMPDIR to a directory with free space."
        ) from None
