"""The table type that terminals, pages, notebooks and papers render."""

from dataclasses import dataclass, replace

from rooftop.display.cells import TableCell, build_value_cell, convert_to_cell
from rooftop.display.formatting import NOT_AVAILABLE


@dataclass(frozen=True)
class Table:
    """A table whose `columns` and `rows` hold `TableCell`s or plain strings.

    The lines of a plain string after the first are details, which are displayed smaller.
    """

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str = ""
    headline: bool = False
    under: str | None = None
    """The id of the condition under whose curve a page displays the table."""
    prose: bool = False
    """Whether its cells are running text, such as the wordings that were compared. They wrap and keep every line."""

    def drop_empty_columns(self) -> Table:
        """Return a copy without the columns, other than the first, that are "n/a" in every row."""
        indices = [0]
        for index in range(1, len(self.columns)):
            if any(row[index] != NOT_AVAILABLE for row in self.rows):
                indices.append(index)
        rows = tuple(tuple(row[index] for index in indices) for row in self.rows)
        return replace(self, columns=tuple(self.columns[index] for index in indices), rows=rows)

    def get_heading_cells(self) -> list[TableCell]:
        return [convert_to_cell(heading) for heading in self.columns]

    def get_row_cells(self) -> list[list[TableCell]]:
        """Return `rows` with every plain string converted to a cell. Prose is not split into details."""
        return [[self._convert_to_cell(text, index) for index, text in enumerate(row)] for row in self.rows]

    def _convert_to_cell(self, text: str, column_index: int) -> TableCell:
        if self.prose and column_index > 0 and not isinstance(text, TableCell):
            return build_value_cell(text)
        return convert_to_cell(text)
