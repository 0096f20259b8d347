"""Build a pandas data frame from a run's table."""

lazy import pandas

from rooftop.errors import InputError
from rooftop.exports.tables import ExportTableBuilder, RowUnit
from rooftop.files.paths import AnyPath
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord


def build_data_frame(run: AnyPath, rows: RowUnit) -> pandas.DataFrame:
    if rows not in ("turns", "trials"):
        raise InputError(f"A frame's rows are 'turns' or 'trials', not {rows!r}.")
    with read_exchanges(RunRecord(run)) as exchanges:
        builder = ExportTableBuilder(exchanges)
        return pandas.DataFrame(list(builder.iter_rows(rows)), columns=builder.list_columns(rows))
