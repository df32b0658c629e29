"""A totals row, as spreadsheets put below a table, which would become a node."""

import numpy as np

from graphfeed.tables.column_names import Name
from graphfeed.tables.field_spec import Field
from graphfeed.tables.fields import make_column
from graphfeed.tables.problems import Problems
from graphfeed.tables.sources import Source

WORDS = ("total", "totals", "grand total", "sum")


def refuse_totals_row(source: Source, key: list[Name], last_key: object) -> None:
    """Stop if the last row is named like a total, and holds the sum of some column."""
    if str(last_key).strip(" :").lower() not in WORDS or source.rows < 2:
        return
    for name, column in source.other_columns(key).items():
        try:
            values = np.asarray(
                make_column(name, Field(column, kind="number"), Problems(source)).values
            )
        except ValueError:  # it does not hold numbers
            continue
        numbers = values.ndim == 1 and values.dtype.kind in "iuf"
        if numbers and values[-1] != 0 and np.isclose(np.nansum(values[:-1]), values[-1]):
            raise ValueError(
                f"{source.where(source.rows - 1)}: {last_key!r} looks like a totals row, since its "
                f"{column!r} is the sum of the others; remove it, or give size={source.rows} if it "
                "is a node"
            )
