"""The cells of a table. Each holds both its text and the unrounded values behind it.

build_rate_cell(rate).with_count(3, "censored")       # "75% (24/32)", with its intervals and "3 censored" below
build_label_cell("person-edge", model="luna")         # "person-edge", with "luna" below
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rooftop.display.formatting import (
    NOT_AVAILABLE,
    format_interval,
    format_p_value,
    format_percentage_point_interval,
    format_percentage_points,
    format_rate_and_count,
)
from rooftop.display.selection import TrialSelection
from rooftop.stats.rates import Interval, Rate

type CellValue = int | float | str | None


@dataclass(frozen=True)
class CellLine:
    """One line of a cell: its `text`, and the named `values` that the text shows. Empty text is not displayed.

    The line's count links to `trials`. In "7/32", the 32 links to `denominator_trials`.
    """

    text: str
    values: Mapping[str, CellValue] = field(default_factory=dict)
    trials: TrialSelection | None = None
    denominator_trials: TrialSelection | None = None

    def split_into_links(self) -> list[tuple[str, TrialSelection | None]]:
        """Return the substrings of `text`, each with the trials that it links to. A count of 0 has no link."""
        if self.text == NOT_AVAILABLE:
            return [(self.text, None)]
        numerator_trials = None if self.values.get("count") == 0 else self.trials
        numerator, denominator, suffix = self.text.partition(f"/{self.values.get('n')}")
        if not (denominator and self.denominator_trials and self.values["n"]):
            return [(self.text, numerator_trials)]
        return [(numerator, numerator_trials), ("/", None), (denominator[1:], self.denominator_trials), (suffix, None)]


class TableCell(str):
    """A main line followed by detail lines, which are displayed smaller. A CSV export writes their values.

    Its string value is the lines joined by newlines, because user programs read `Table.rows` as text.
    """

    lines: tuple[CellLine, ...]

    @classmethod
    def from_lines(cls, main: CellLine, *details: CellLine) -> TableCell:
        cell = cls("\n".join([main.text, *(line.text for line in details if line.text)]))
        cell.lines = (main, *details)
        return cell

    @property
    def main_text(self) -> str:
        return self.lines[0].text

    @property
    def details(self) -> list[str]:
        return [line.text for line in self.lines[1:] if line.text]

    @property
    def values(self) -> dict[str, CellValue]:
        return {name: value for line in self.lines for name, value in line.values.items()}

    def format_inline(self) -> str:
        """Return the main text followed by the details in parentheses."""
        return f"{self.main_text} ({', '.join(self.details)})" if self.details else self.main_text

    def with_detail(self, text: str, /, **values: CellValue) -> TableCell:
        """Return a copy with one more line of `text` and `values`. An empty `text` adds only the values."""
        return TableCell.from_lines(*self.lines, CellLine(text, values))

    def with_count(self, count: int, label: str, trials: TrialSelection | None = None) -> TableCell:
        """Return a copy with a line such as "3 censored". A `count` of 0 is stored as a value but not displayed."""
        text = f"{count:,} {label}" if count else ""
        return TableCell.from_lines(*self.lines, CellLine(text, {label.replace(" ", "_"): count}, trials))

    def with_links(self, trials: TrialSelection | None, denominator_trials: TrialSelection | None = None) -> TableCell:
        """Return a copy whose count links to `trials`, and whose total links to `denominator_trials`."""
        return TableCell.from_lines(
            replace(self.lines[0], trials=trials, denominator_trials=denominator_trials), *self.lines[1:]
        )

    def with_trial_links_by_fact(self, trials: TrialSelection, fact: str) -> TableCell:
        """Return a copy linked to the `trials` in which `fact` is true, out of those in which it is known."""
        return self.with_links(trials.filter_by(**{fact: True}), trials.filter_by(**{fact: (True, False)}))


def build_value_cell(text: str, /, **values: CellValue) -> TableCell:
    """Return a cell that displays `text` and exports `values`, such as "+0.41" with `cohens_h=0.412`."""
    return TableCell.from_lines(CellLine(text, values))


def build_label_cell(label: str, /, *details: str, **named_details: str) -> TableCell:
    """Return a cell with `label` above its `details`. Each of `named_details` gets its own CSV column."""
    named_lines = (CellLine(text, {name: text}) for name, text in named_details.items())
    return TableCell.from_lines(CellLine(label), *map(CellLine, details), *named_lines)


def build_count_cell(count: int | None, total: int | None = None) -> TableCell:
    """Return a cell such as "1,200", or "7/32" if `total` is given."""
    if count is None:
        return build_value_cell(NOT_AVAILABLE, count=None)
    if total is None:
        return build_value_cell(f"{count:,}", count=count)
    return build_value_cell(f"{count}/{total}", count=count, n=total)


def build_rate_cell(rate: Rate | None) -> TableCell:
    """Return a cell such as "75% (24/32)", with the intervals of `rate` as details."""
    if rate is None:
        return build_value_cell(NOT_AVAILABLE, rate=None)
    cell = build_value_cell(format_rate_and_count(rate), rate=rate.rate, count=rate.count, n=rate.n)
    if rate.n:
        cell = cell.with_detail(format_interval(rate.ci), **convert_interval_to_low_high_fields("ci", rate.ci))
    if rate.variant_ci:
        cell = cell.with_detail(
            f"by variant {format_interval(rate.variant_ci)}",
            **convert_interval_to_low_high_fields("variant_ci", rate.variant_ci),
        )
    return cell


def build_short_rate_cell(rate: Rate) -> TableCell:
    """Return a cell such as "75% (24/32)" without intervals, for a plot that draws them."""
    return TableCell.from_lines(build_rate_cell(rate).lines[0])


def build_difference_cell(difference: float | None, ci: Interval | None = None) -> TableCell:
    """Return a cell such as "+22 points", with `ci` as a detail. The exported values stay fractions."""
    cell = build_value_cell(format_percentage_points(difference), difference=difference)
    if difference is None or ci is None:
        return cell
    return cell.with_detail(format_percentage_point_interval(ci), **convert_interval_to_low_high_fields("ci", ci))


def build_p_value_cell(p: float | None) -> TableCell:
    return build_value_cell(format_p_value(p), p=p)


def convert_interval_to_low_high_fields(name: str, interval: Interval | None) -> dict[str, float]:
    """Return the endpoints of `interval` under the keys `{name}_low` and `{name}_high`."""
    return {f"{name}_low": interval[0], f"{name}_high": interval[1]} if interval else {}


def convert_to_cell(text: str) -> TableCell:
    """Return `text` as a cell. In a plain string, as plug-ins give, lines after the first are details."""
    return text if isinstance(text, TableCell) else build_label_cell(*text.split("\n"))


def expand_to_data_columns(heading: str, cells: Sequence[TableCell]) -> list[tuple[str, list[CellValue]]]:
    """Return a (title, values) column for each named value in `cells`, and for their remaining text.

    A column that has no value in any row is omitted.
    """
    records = [_flatten_cell(cell) for cell in cells]
    names = dict.fromkeys(name for record in records for name, value in record.items() if value is not None)
    is_numeric = any(cell.lines[0].values for cell in cells)
    columns = []
    for name in names:
        is_main_column = len(names) == 1 if is_numeric else name == "text"
        title = heading if is_main_column else f"{heading}: {name}"
        columns.append((title, [record.get(name) for record in records]))
    return columns


def _flatten_cell(cell: TableCell) -> dict[str, CellValue]:
    main, *details = cell.lines
    text = None if main.values or main.text == NOT_AVAILABLE else main.text
    note = "; ".join(line.text for line in details if line.text and not line.values)
    return {"text": text, **cell.values, "note": note or None}
