"""Read the columns of new rows, so that they are of the kinds that their set has."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.conform import Conformer, TooNarrowError
from graphfeed.arrays.spellings import PLAIN
from graphfeed.arrays.times import ALWAYS, NEVER, as_ticks, check_times, finest
from graphfeed.graph.encoded import is_encoded
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.ops.encodings import encode_like
from graphfeed.ops.frames import Frame

TICKS_OF_MISSING = {"always": ALWAYS, "never": NEVER}


class ColumnReader:
    """Reads the columns of one graph's sets. The arguments are those of `RowReader`."""

    def __init__(
        self,
        needed: Mapping[str, Collection[str]],
        optional: Mapping[Any, Collection[str]],
        rounds_times: bool,
    ) -> None:
        self._needed = needed
        self._optional = optional
        self._rounds_times = rounds_times
        self._conformers: dict[str, dict[str, Conformer]] = {}

    def conformers(self, name: str, rows: Rows) -> dict[str, Conformer]:
        """One for each column of a set that is to be read, and not worked out."""
        if name not in self._conformers:
            needed = self._needed[name]
            self._conformers[name] = {
                key: Conformer(
                    rows.column(key),
                    f"the new {name}[{key!r}]",
                    self._rounds_times,
                    rows.spellings.get(key, PLAIN),
                )
                for key, column in rows.unread_columns().items()
                if (key in needed or key == rows.time) and not is_encoded(column)
            }
        return self._conformers[name]

    def read(
        self, name: str, rows: Rows, frame: Frame, times: Column | None = None
    ) -> dict[str, Column]:
        """A set's new columns. `times` are those of its time column, if the frame has none."""
        columns = {}
        for key, conformer in self.conformers(name, rows).items():
            if key == rows.time and times is not None:
                columns[key] = times
                continue
            try:
                columns[key] = self._column(name, key, conformer, frame)
            except TooNarrowError as error:
                error.set_name = name
                error.column = key
                raise
            if key == rows.time:
                columns[key] = _checked_times(name, rows, columns[key])
        return columns

    def _column(self, name: str, key: str, conformer: Conformer, frame: Frame) -> Column:
        values = _values_for(key, conformer.like, frame)
        if values is None and key in self._optional.get(name, ()):
            return conformer.zeros(frame.size)
        if values is None:
            values = frame.column(key, "give it, with None for a value that is not known")
        return conformer.column(values)

    def add_encoded(self, name: str, rows: Rows, columns: dict[str, Column], size: int) -> None:
        """Add the columns that an `Encoder` made of the others."""
        if any(key not in columns for key in self._needed[name]):
            columns.update(encode_like(rows, columns, size))


def read_column(rows: Rows, name: str, frame: Frame) -> Column | None:
    """A frame's values for one of a set's columns, if it has them. Times are rounded down."""
    like = rows.column(name)
    values = _values_for(name, like, frame)
    if values is None:
        return None
    what = f"{name!r} in {frame.what}"
    return Conformer(like, what, True, rows.spellings.get(name, PLAIN)).column(values)


def _values_for(name: str, like: Column, frame: Frame) -> Any:
    """A column's values: under the name that its table had, under its own, or as a stack."""
    sources = tuple(origin.column for origin in like.origins if origin.table)
    if len(sources) == 1 and sources[0] in frame.columns:
        return frame.columns[sources[0]]
    if name in frame.columns:
        return frame.columns[name]
    if like.values.shape[1:] != (len(sources),) or not frame.has(sources):
        return None
    one = Column.of(np.empty(0, like.values.dtype))
    parts = [
        Conformer(one, f"the new {source!r}").column(frame.columns[source]).read()
        for source in sources
    ]
    stack = np.ma.stack(parts, axis=1)
    return stack if np.ma.is_masked(stack) else stack.data


def _checked_times(name: str, rows: Rows, times: Column) -> Column:
    if times.valid is not None and isinstance(rows, NodeSet) and rows.missing_time != "error":
        values = np.asarray(times.values)
        ticks = np.where(times.valid, as_ticks(values), TICKS_OF_MISSING[rows.missing_time])
        return times.replace(values=ticks.view(finest(values.dtype)), valid=None)
    if times.valid is not None:
        check_times(times, f"the new {name}[{rows.time!r}]")
    return times
