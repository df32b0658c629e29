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
    others = source.other_columns(key).values()
    with source.reading_in_groups(others):
        for column in others:
            if _ends_in_its_sum(source, column):
                raise ValueError(
                    f"{source.where(source.rows - 1)}: {last_key!r} looks like a totals row, since "
                    f"its {column!r} is the sum of the others; remove it, or give "
                    f"size={source.rows} if it is a node"
                )


def _ends_in_its_sum(source: Source, column: Name) -> bool:
    try:
        made = make_column(str(column), Field(column, kind="number"), Problems(source))
        values = np.asarray(made.values)
    except ValueError:  # it does not hold numbers
        return False
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        return False
    return bool(values[-1] != 0 and np.isclose(np.nansum(values[:-1]), values[-1]))
