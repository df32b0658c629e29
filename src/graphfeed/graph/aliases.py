"""Columns that are one array under several names.

A task knows a copy of its labels by its memory, but saving, pickling or splitting a graph gives
each column memory of its own. So such columns get a common origin when the graph is made.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from graphfeed.arrays.columns import Column, Origin
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.rows import Rows

Table = TypeVar("Table", bound=Rows)


class Aliases:
    """The aliased columns of some tables, which go by their names."""

    def __init__(self, tables: Mapping[str, Rows]) -> None:
        groups: dict[tuple[int, int], dict[Origin, Column]] = {}
        for table, rows in tables.items():
            if isinstance(rows, EdgeSet) and rows.reverse_of is not None:
                continue  # it has its base's columns
            for name, column in rows.unread_columns().items():
                if (memory := _memory_of(column)) is not None:
                    groups.setdefault(memory, {})[Origin(table, name)] = column
        self._origins: dict[tuple[int, int] | None, tuple[Origin, ...]] = {}
        for memory, group in groups.items():
            if len(group) > 1:
                known = dict.fromkeys(each for column in group.values() for each in column.origins)
                self._origins[memory] = tuple(known) or (next(iter(group)),)

    def marked(self, rows: Table) -> Table:
        """The table, in which each aliased column has the origins of all of its names."""
        if not self._origins:
            return rows
        columns = rows.unread_columns()
        changed = {
            name: column.replace(origins=origins)
            for name, column in columns.items()
            if (origins := self._origins.get(_memory_of(column), column.origins)) != column.origins
        }
        return rows.replace(columns={**columns, **changed}) if changed else rows


def _memory_of(column: Column) -> tuple[int, int] | None:
    """The address and size of its values, if they are simply in memory."""
    if type(column) is not Column or column.home is not None:
        return None
    values = column.arrays()[0]
    if not isinstance(values, np.ndarray) or not values.size:
        return None
    return values.ctypes.data, values.nbytes
