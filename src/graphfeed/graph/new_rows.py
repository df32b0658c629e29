"""Rows that follow those of a graph."""

from typing import NamedTuple

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array


class NewRows(NamedTuple):
    """The new rows alone, of the sets that get any, with columns of the graph's own kinds.

    Row `i` follows the old ones, as row `size + i`, and the edges' ends count in that way. A
    reverse set is not listed, since its base stands for it.
    """

    nodes: dict[str, NodeSet]
    edges: dict[str, EdgeSet]


def check_can_grow(graph: Graph) -> None:
    """Refuse a graph in which a new row would have no place."""
    if isinstance(graph, Batch):
        raise TypeError("a batch takes no new rows; extend the graph that it came from")
    if graph.num_components != 1:
        raise ValueError(
            f"the graph has {graph.num_components:,} components, and a new row would be in none; "
            "add whole graphs with gf.Graph.concat"
        )
    if graph.backend is not None:
        raise ValueError("a graph on a cluster takes no new rows; open its store without client=")


class Straddle:
    """Some rows of a set, of which those from `size` on are new."""

    def __init__(self, rows: Array, size: int) -> None:
        (self.places,) = (rows >= size).nonzero()  # of the new ones
        self.new_rows = rows[self.places] - size
        self._size = len(rows)
        # What to take of the old rows. The first one stands in for each new one.
        self.old_rows = rows[:0]
        if size:
            self.old_rows = rows.copy()
            self.old_rows[self.places] = 0

    def mended(self, taken: Column, new: Column) -> Column:
        """A column that was taken at `old_rows`, with the new rows in their places.

        It writes into `taken` where it can.
        """
        values = taken.values
        valid = taken.valid
        if (
            not isinstance(values, np.ndarray)
            or not len(values)
            or values.dtype != new.values.dtype
        ):
            rows = np.arange(self._size)
            rows[self.places] = len(taken) + self.new_rows
            return concat_columns([taken, new], Space()).take(rows)
        values[self.places] = np.asarray(new.values)[self.new_rows]
        if valid is None and new.valid is not None:
            valid = np.ones(values.shape, bool)
        if valid is not None:
            valid[self.places] = True if new.valid is None else new.valid[self.new_rows]
        return Column.of(values, valid, new.vocabulary, taken.origins, taken.role)


def take_straddling(old: Column, new: Column | None, rows: Array) -> Column:
    """Rows of a column and of its new rows, without joining the two."""
    if new is None:
        return old.take(rows)
    straddle = Straddle(rows, len(old))
    return straddle.mended(old.take(straddle.old_rows), new)
