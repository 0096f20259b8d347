"""Convert a received reply to a journal line."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from rooftop.core.calls import Call, Reading
from rooftop.core.replies.outcomes import read_outcome
from rooftop.models.prices import Price, compute_cost_usd, compute_saved_usd
from rooftop.store.appender import JournalAppender
from rooftop.store.journal import AttemptLine
from rooftop.store.pending_reply import ReceivedReply
from rooftop.store.plan import format_timestamp
from rooftop.store.record import RunRecord
from rooftop_agents.agent import BATCH
from rooftop_agents.reply import READER_VERSION
from rooftop_agents.wires.reasoning import extract_reasoning
from rooftop_agents.wires.safe_parsing import format_exception_location


def recover_unparsed_reply_after_crash(
    record: RunRecord,
    append: JournalAppender,
    prices: Mapping[str, Price | None],
    count_attempt: Callable[[AttemptLine], None],
) -> None:
    """Append the reply that a killed process stored but did not parse, if any, after passing it to `count_attempt`."""
    received = append.pending_reply.read_reply()
    if received is None:
        return
    line = build_attempt_line(received, record.experiment.call(received.key), prices[received.model])
    if line.batch and record.batches.find_line_error(line, record.experiment.due_calls):
        return
    count_attempt(line)
    append(line)


def build_attempt_line(received: ReceivedReply, call: Call, price: Price | None) -> AttemptLine:
    key, attempt, batch = received.key, received.attempt, received.batch
    reply = replace(attempt.reply, tier=BATCH) if batch else attempt.reply
    try:
        reading, reply = read_outcome(call, reply), extract_reasoning(reply)
    except Exception as error:  # The reply is paid for, so it is recorded even if parsing raises.
        reading = Reading("invalid", reply.text, notes=(f"Reading it raised {format_exception_location(error)}.",))
    return AttemptLine(
        phase=key.phase,
        trial=key.trial,
        turn=key.turn,
        role=key.role,
        step=call.step,
        model=received.model,
        outcome=reading.outcome,
        answer=reading.answer,
        text=reading.text,
        notes=reading.notes,
        detail=reply.detail,
        probabilities=reply.probabilities,
        served_model=reply.served_model,
        request_id=reply.request_id,
        usage=reply.usage,
        cost_usd=compute_cost_usd(price, reply.usage, reply.tier),
        started=format_timestamp(received.started),
        seconds=round(received.seconds, 4),
        wire=received.wire,
        reader=READER_VERSION,
        body=attempt.body,
        body_sha256=attempt.body_sha256,
        sent=attempt.sent,
        status=attempt.status,
        raw=attempt.raw,
        reasoning=reply.reasoning,
        reasoning_form=reply.reasoning_form,
        calls=reading.calls,
        carried=reading.carried,
        reply_id=reply.reply_id,
        backend=reply.backend,
        tier=reply.tier,
        saved_usd=compute_saved_usd(price, reply.usage, reply.tier),
        batch=batch,
    )
