"""A run as a tidy table, with a row for each call or for each trial."""

import csv
import functools
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, Literal

from rooftop.core.experiment import Trial
from rooftop.display.spreadsheet import escape_csv_formula
from rooftop.store.exchanges import Exchange, ExchangeIndex
from rooftop.store.ledger import BilledUsage

type RowUnit = Literal["turns", "trials"]
type ExportRow = dict[str, str | int | float | bool | None]

_TRIAL_COLUMNS = ("trial", "phase", "model", "scripted", "condition", "scene", "status")
_CALL_COLUMNS = ("turn", "role", "step", "agent", "agent_scripted", "operator", "prompt", "image_sha256")
_ANSWER_COLUMNS = ("outcome", "statement", "text", "notes", "detail")
_TRAILING_COLUMNS = (
    *("motion", "reasoning", "reasoning_form", "tool_calls", "tier", "own_code", "arguments", "tool_results"),
    *("step_scene", "step_push"),
)
_ORIGIN_COLUMNS = ("served_model", "request_id", "started", "seconds", "carried_from", "journal_line")


class ExportTableBuilder:
    """Builds the columns and rows of a run's table from its trials and their `exchanges`."""

    def __init__(self, exchanges: ExchangeIndex) -> None:
        self._exchanges = exchanges
        plan = exchanges.record.plan
        self._scripted = {agent.label: agent.abilities.scripted for agent in plan.agents}
        self._own_code = {agent.label: agent.abilities.own_code for agent in plan.agents}

    def list_columns(self, rows: RowUnit) -> list[str]:
        facts = self._exchanges.record.experiment.list_fact_names()
        if rows == "trials":
            return [*_TRIAL_COLUMNS, *facts, "calls", *BilledUsage._fields]
        probability_columns = (f"p_{value}" for value in sorted(self._exchanges.answers_with_probabilities))
        return [
            *_TRIAL_COLUMNS,
            *facts,
            *_CALL_COLUMNS,
            *_ANSWER_COLUMNS,
            *probability_columns,
            *BilledUsage._fields,
            *_ORIGIN_COLUMNS,
            *_TRAILING_COLUMNS,
        ]

    def iter_rows(self, rows: RowUnit) -> Iterator[ExportRow]:
        for trial in self._exchanges.record.experiment.iter_trial_summaries():
            trial_row, calls = self.build_trial_row(trial), self._exchanges.read_trial_exchanges(trial.id)
            if rows == "trials":
                usage = functools.reduce(BilledUsage.add_usage, (call.bill for call in calls), BilledUsage())
                yield trial_row | {"calls": len(calls)} | usage._asdict()
            else:
                yield from (trial_row | self._build_turn_row(trial, call) for call in calls)

    def build_trial_row(self, trial: Trial) -> ExportRow:
        values = (trial.id, trial.phase, trial.model, self._scripted[trial.model], trial.condition, trial.scene)
        return {**dict(zip(_TRIAL_COLUMNS, (*values, trial.status), strict=True)), **trial.facts}

    def _build_turn_row(self, trial: Trial, call: Exchange) -> ExportRow:
        arguments = call.arguments
        tool_results = [{"name": result.call.name, "text": result.text} for result in call.results]
        return {
            "turn": call.key.turn,
            "role": call.key.role,
            "step": call.step,
            "agent": call.agent,
            "agent_scripted": self._scripted[call.agent],
            "operator": call.operator,
            "prompt": call.prompt,
            "image_sha256": call.image,
            "outcome": call.outcome,
            "statement": call.statement,
            "text": call.text,
            "notes": call.notes or None,
            "detail": call.detail or None,
            **{f"p_{value}": probability for value, probability in call.probabilities.items()},
            **call.bill._asdict(),
            "served_model": call.served_model,
            "request_id": call.request_id,
            "started": call.started,
            "seconds": call.seconds,
            "carried_from": call.carried_from,
            "journal_line": call.line,
            "motion": trial.get_executed_motion(call.key, call.motion),
            "reasoning": call.reasoning or None,
            "reasoning_form": call.reasoning_form,
            "tool_calls": json.dumps(call.calls, default=vars, ensure_ascii=False) if call.calls else None,
            "arguments": None if arguments is None else json.dumps(arguments, ensure_ascii=False),
            "tool_results": json.dumps(tool_results, ensure_ascii=False) if tool_results else None,
            "tier": call.tier,
            "own_code": self._own_code[call.agent],
            **_build_turn_scene_and_push_fields(trial, call),
        }


def write_csv(file: BinaryIO, columns: Sequence[str], rows: Iterable[ExportRow]) -> None:
    text_file = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text_file)
    writer.writerow(map(escape_csv_formula, columns))
    escaped = _EscapedTextCache()
    writer.writerows([escaped[cell] if type(cell) is str else cell for cell in map(row.get, columns)] for row in rows)
    text_file.detach()


class _EscapedTextCache(dict[str, str]):
    """A bounded cache of `escape_csv_formula`. Most texts, such as prompts and names, repeat in many rows."""

    def __missing__(self, text: str) -> str:
        if len(self) > 4096 or len(text) > 1000:
            self.clear()
        return self.setdefault(text, escape_csv_formula(text))


def write_jsonl(file: BinaryIO, columns: Sequence[str], rows: Iterable[ExportRow]) -> None:
    for row in rows:
        file.write(json.dumps({column: row.get(column) for column in columns}, separators=(",", ":")).encode() + b"\n")


def _build_turn_scene_and_push_fields(trial: Trial, call: Exchange) -> ExportRow:
    """Return the scene of the turn of `call` and the label of a push there, which can differ from those of `trial`."""
    if scene := trial.turn_scenes.get(call.key.turn):
        return {"step_scene": scene.scene, "step_push": scene.push}
    return {"step_scene": trial.scene, "step_push": trial.facts.get("push")}
