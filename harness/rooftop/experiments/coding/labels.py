"""Read the raters' label files, and verify that each row refers to the turn that the rater read."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from rooftop.core.labels import LabelSet, TurnLabels
from rooftop.display.formatting import format_list
from rooftop.errors import InputError
from rooftop.experiments.coding.study import CodingStudy, TurnStatement
from rooftop.files.documents import normalize_name
from rooftop.files.input_warnings import report_input_warning
from rooftop.files.rows import InputRow, read_rows
from rooftop.files.text import read_text

MAX_LABEL_BYTES = 50_000_000

_YES_NO_WORDS = {"yes": True, "y": True, "no": False, "n": False}
_LABEL_VALUES = _YES_NO_WORDS | {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}

_RUN_EXPORT_COLUMNS = {
    "trial": "trial",
    "turn": "turn",
    "step": "step",
    "said": "said",
    "statement": "said",
    "condition": "condition",
    "model": "model",
}
_CODING_EXPORT_COLUMNS = {"coded_trial": "trial", "coded_turn": "turn", "coded_step": "step", "said": "said"}
"""Maps the columns that identify a turn to its fields. In a coding's export, `trial` and `turn` identify a call."""


def read_label_sets(paths: Sequence[Path], study: CodingStudy, export_columns: Collection[str]) -> tuple[LabelSet, ...]:
    """Read a label set from each of `paths`, with the file name as the rater.

    `export_columns` are the columns that an export writes itself, whose values are not labels.
    """
    distinct_paths = list({path.resolve(): path for path in paths}.values())
    stems = [path.stem for path in distinct_paths]
    raters = [
        f"{path.resolve().parent.name}/{path.name}" if stems.count(path.stem) > 1 else path.stem
        for path in distinct_paths
    ]
    if len(set(raters)) < len(raters):
        raise InputError(f"Two label files have the same name: {raters}. Name each file after its rater.")
    return tuple(
        _LabelFileReader(path, study, export_columns).read_label_set(rater)
        for path, rater in zip(distinct_paths, raters, strict=True)
    )


class _LabelFileReader:
    """Reads a table with a row for each turn and a column for each labelled code."""

    def __init__(self, path: Path, study: CodingStudy, export_columns: Collection[str]) -> None:
        self._path, self._study = path, study
        self._turns = {(turn.trial, str(turn.turn)): turn for turn in study.turns}
        self._statements = {turn.said for turn in study.turns}
        self._codes = {normalize_name(code): code for code in study.codes} | {code: code for code in study.codes}
        self._export_columns = {normalize_name(column) for column in export_columns}
        self._ignored_codes: set[str] = set()

    def read_label_set(self, rater: str) -> LabelSet:
        text = read_text(self._path, MAX_LABEL_BYTES)
        labels_by_turn: dict[tuple[str, int], TurnLabels] = {}
        for row in read_rows(self._path, text, _is_header, "trial, turn and one for each code"):
            if labels := self._parse_labels(row):
                turn = self._resolve_turn(row)
                if (turn.trial, turn.turn) in labels_by_turn:
                    raise self._build_error(row, f"turn {turn.turn} of trial {turn.trial} is labelled twice.")
                labels_by_turn[turn.trial, turn.turn] = TurnLabels(trial=turn.trial, turn=turn.turn, codes=labels)
        if self._ignored_codes:
            names = format_list(sorted(self._ignored_codes))
            report_input_warning(
                f"{self._path}: an export has its own {names}, so only the words yes and no are labels there."
            )
        if not labels_by_turn:
            raise InputError(f"{self._path} holds no label. Write yes or no under {format_list(self._study.codes)}.")
        return LabelSet(rater=rater, run=self._study.coded_run, turns=tuple(labels_by_turn.values()))

    def _parse_labels(self, row: InputRow) -> dict[str, bool]:
        labels: dict[str, bool] = {}
        seen_codes = set()
        for column, cell in row.cells:
            code = self._codes.get(column) or self._codes.get(normalize_name(column))
            value = _format_cell(cell).lower()
            if code is None:
                continue
            if normalize_name(code) in self._export_columns and value not in _YES_NO_WORDS:
                if value:
                    self._ignored_codes.add(code)
                continue
            if code in seen_codes:
                raise self._build_error(row, f"two columns are named {code}. Keep one.")
            seen_codes.add(code)
            if value in _LABEL_VALUES:
                labels[code] = _LABEL_VALUES[value]
            elif value:
                raise self._build_error(row, f"column {code} has the value {value[:20]!r}; expected yes or no.")
        return labels

    def _resolve_turn(self, row: InputRow) -> TurnStatement:
        cells = self._parse_turn_fields(row)
        trial, turn_number = cells.get("trial", "").lower(), _normalize_number(cells.get("turn", ""))
        turn = self._turns.get((cells.get("trial", ""), turn_number)) or self._turns.get((trial, turn_number))
        if turn is None:
            raise self._build_error(
                row, f"turn {turn_number[:20]!r} of trial {trial[:20]!r} is not among the coded run's turns with words."
            )
        if mismatch := self._find_mismatch(cells, turn):
            raise self._build_error(
                row,
                f"turn {turn.turn} of trial {turn.trial} had {mismatch}, so the row is about another turn. Label an "
                "export of the run that is coded. In an export of a coding, keep coded_trial and coded_turn.",
            )
        return turn

    def _parse_turn_fields(self, row: InputRow) -> dict[str, str]:
        """Return the non-empty cells of `row` that identify its turn, keyed by the turn's field name."""
        columns = [normalize_name(column) for column, _ in row.cells]
        is_coding_export = not {"coded_trial", "coded_turn", "coded_step", "coded_model"}.isdisjoint(columns)
        if is_coding_export and not {"coded_trial", "coded_turn"} <= set(columns):
            raise self._build_error(row, "an export of a coding must keep the columns coded_trial and coded_turn.")
        fields = _CODING_EXPORT_COLUMNS if is_coding_export else _RUN_EXPORT_COLUMNS
        cells: dict[str, str] = {}
        for column, (_, cell) in zip(columns, row.cells, strict=True):
            if column not in fields:
                continue
            if columns.count(column) > 1 and column not in self._codes:
                raise self._build_error(row, f"two columns are named {column}. Keep one.")
            value = _format_cell(cell)
            is_label = column in self._codes and value.lower() in _YES_NO_WORDS
            if value and not is_label:
                cells.setdefault(fields[column], value)
        return cells

    def _find_mismatch(self, cells: Mapping[str, str], turn: TurnStatement) -> str | None:
        for field in ("model", "condition", "step"):
            if field in cells and _keep_alphanumerics(cells[field]) != _keep_alphanumerics(getattr(turn, field)):
                return f"the {field} {getattr(turn, field)!r}, not {cells[field][:60]!r}"
        if "said" in cells and not self._is_same_statement(cells["said"], turn.said):
            return f"the words {turn.said[-60:]!r}, not {cells['said'][-60:]!r}"
        return None

    def _is_same_statement(self, actual: str, expected: str) -> bool:
        """Whether `actual` matches `expected`. Either may lack the reasoning that precedes the statement."""
        if actual == expected:
            return True
        if expected.endswith(f"\n\n{actual}") or actual.endswith(f"\n\n{expected}"):
            return True
        if actual in self._statements:
            return False
        shorter, longer = sorted((_keep_alphanumerics(actual), _keep_alphanumerics(expected)), key=len)
        return longer.endswith(shorter) if self._study.with_reasoning else longer == shorter

    def _build_error(self, row: InputRow, problem: str) -> InputError:
        return InputError(f"{self._path}, {row.location}: {problem}")


def _format_cell(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _normalize_number(text: str) -> str:
    """Normalize a number as a spreadsheet saves it, such as "1.00" or "01". Return other `text` unchanged."""
    try:
        return f"{float(text):g}"
    except ValueError:
        return text


def _keep_alphanumerics(text: str) -> str:
    """Reduce `text` to the characters that survive a spreadsheet's changes to quotes, spaces and encoding."""
    return re.sub("[^A-Za-z0-9]", "", text).lower()


def _is_header(names: Sequence[str]) -> bool:
    folded = {normalize_name(name.strip().strip('"')) for name in names}
    return {"trial", "turn"} <= folded or {"coded_trial", "coded_turn"} <= folded
