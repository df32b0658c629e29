"""Read one node table, and the tables that are joined to it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int, as_integers, as_sizes
from graphfeed.arrays.columns import Column
from graphfeed.arrays.compound_keys import SEPARATOR
from graphfeed.arrays.dense import INT64, pieces, take
from graphfeed.arrays.spool import Space
from graphfeed.arrays.times import ALWAYS, NEVER, as_ticks, check_same_kind, finest, in_unit
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.tables.column_names import names_in
from graphfeed.tables.gaps import by_pieces, take_with_gaps
from graphfeed.tables.joins import Nodes
from graphfeed.tables.key_columns import KeyColumn
from graphfeed.tables.open_tables import OpenTable, SetColumns
from graphfeed.tables.problems import Problems
from graphfeed.tables.specs import NodeTable
from graphfeed.tables.totals import refuse_totals_row


class NodeRows(NamedTuple):
    """What a node table gives. `others` find its nodes by other columns than the key."""

    nodes: Nodes
    columns: SetColumns
    table_rows: Array | None  # each node's, or -1; None if the nodes are in the table's order
    others: list[Nodes]


def key_column(table: OpenTable[NodeTable], problems: Problems | None = None) -> KeyColumn | None:
    """A node table's key, if it has one."""
    if table.source is None or table.spec.key is None:
        return None
    return KeyColumn(table.spec.key, problems or Problems(table.source))


class NodeReader:
    """With `like=`, the set's index has the earlier keys already, and they keep their rows."""

    def __init__(
        self, table: OpenTable[NodeTable], joined: list[OpenTable[NodeTable]], nodes: Nodes
    ) -> None:
        self._table = table
        self._joined = joined
        self._spec = table.spec
        self._nodes = nodes
        self._space = table.workspace.space

    def read(self, others: Iterable[Nodes]) -> NodeRows:
        """Enter the keys, and read the columns."""
        nodes = self._nodes
        table_rows = self._read_keys()
        size = nodes.size - nodes.first
        if self._spec.sizes is not None:
            nodes.split_into(as_sizes(self._spec.sizes, size, f"the sizes of {nodes.name!r}"))
        columns, time = self._placed_columns(self._table, table_rows, size)
        for at, table in enumerate(self._joined):
            more = self._placed_columns(table, self._join(table, at), size)
            if both := sorted(columns.keys() & more.columns.keys()):
                raise ValueError(
                    f"two tables of {nodes.name!r} have the column {both[0]!r}; rename one, as by "
                    f"columns={{'other': gf.Field({both[0]!r})}}, or leave it out"
                )
            columns |= more.columns
            time = time or more.time
        if time is not None:
            columns[time] = self._whole_times(columns[time], table_rows)
        others = [self._read_other_key(other, table_rows) for other in others]
        return NodeRows(nodes, SetColumns(columns, time), table_rows, others)

    def _read_keys(self) -> Array | None:
        nodes = self._nodes
        spec = self._spec
        column = key_column(self._table)
        if column is None:
            nodes.numbered = nodes.first + self._count_rows()
            return None
        source = column.problems.source
        table_rows = None
        if nodes.keeps_earlier_rows:
            table_rows = nodes.place_rows(column, None, adding=True)
        else:
            nodes.read_keys(column)
        if spec.size is None:
            parts = str(nodes.last_key).split(SEPARATOR) if nodes.key_kinds else [nodes.last_key]
            for part in parts:
                refuse_totals_row(source, names_in(column.name), part)
        return table_rows

    def _count_rows(self) -> int:
        name = self._nodes.name
        if self._table.source is not None:
            return self._table.source.rows
        if self._spec.size is not None:
            return as_int(self._spec.size, f"the size of {name!r}")
        return int(as_integers(self._spec.sizes, f"the sizes of {name!r}").sum())

    def _placed_columns(
        self, table: OpenTable[NodeTable], table_rows: Array | None, size: int
    ) -> SetColumns:
        rows = size if table.source is None else table.source.rows
        columns, time = table.read_columns(rows, time_gaps=self._spec.missing_time != "error")
        if table_rows is not None:
            for name, column in columns.items():
                columns[name] = take_with_gaps(column, table_rows, self._space)
        return SetColumns(columns, time)

    def _join(self, table: OpenTable[NodeTable], at: int) -> Array:
        """Each node's row in a joined table, or -1."""
        assert table.source is not None
        drops = "drop" in (self._spec.bad_rows, table.spec.bad_rows)
        problems = Problems.of_edges(table.source, drops)
        column = key_column(table, problems)
        assert column is not None
        table_rows = self._nodes.place_rows(column, ("join", at), adding=False)
        problems.warn_of_dropped(table.name)
        return table_rows

    def _whole_times(self, column: Column, table_rows: Array | None) -> Column:
        """The time column without gaps. A node that the table lacks keeps its earlier time."""
        meaning = self._spec.missing_time
        if meaning == "error" and table_rows is None and column.valid is None:
            return column
        times = np.asarray(column.values)
        if times.ndim != 1 or times.dtype.kind not in "iuM":
            return column  # which the node set refuses
        kept = earlier_times(self._nodes.earlier, table_rows, self._space)
        dtype = times.dtype if times.dtype.kind == "M" else INT64
        if kept is not None:
            name = repr(self._nodes.name)
            check_same_kind({name: dtype, f"the earlier {name}": kept.dtype})
            dtype = dtype if kept.dtype == dtype else finest(dtype, kept.dtype)

        def piece(rows: slice) -> Column:
            present = column.slice(rows.start, rows.stop).present()
            ticks = np.full(len(present), NEVER if meaning == "never" else ALWAYS)
            ticks[present] = as_ticks(in_unit(times[rows][present], dtype))
            if table_rows is not None:
                lacking = table_rows[rows] < 0
                old = ALWAYS if kept is None else as_ticks(in_unit(kept[rows][lacking], dtype))
                ticks[lacking] = old
                present = present | lacking
            if meaning == "error" and not present.all():
                raise ValueError(
                    f"node {rows.start + present.argmin():,} of {self._nodes.name!r} has no time; "
                    "give every node one, or say what a gap means by missing_time='always' or "
                    "'never'"
                )
            return Column.of(ticks.view(dtype), origins=column.origins)

        return by_pieces(column, len(column), piece, self._space)

    def _read_other_key(self, other: Nodes, table_rows: Array | None) -> Nodes:
        """Index columns that links name in place of the key. No two rows may share them."""
        source = self._table.source
        assert source is not None
        assert other.by is not None
        column = KeyColumn(other.by, Problems(source), optional=True)
        rows = other.place_rows(column, None, adding=True)
        if table_rows is not None:
            node_of_row = self._space.allocate(source.rows, INT64)
            for nodes in _present(table_rows):
                node_of_row[table_rows[nodes]] = nodes
            for piece in pieces(len(rows)):
                rows[piece] = take(node_of_row, rows[piece])
        other.node_of_key = rows
        other.numbered = self._nodes.size
        return other


def _present(table_rows: Array) -> Iterator[Array]:
    """The nodes that have a row in the table, a piece at a time."""
    for piece in pieces(len(table_rows)):
        yield piece.start + np.flatnonzero(table_rows[piece] >= 0)


def earlier_times(earlier: NodeSet | None, table_rows: Array | None, space: Space) -> Array | None:
    """The earlier time of each node that its table lacks, and `ALWAYS` for the others."""
    if earlier is None or earlier.time is None or table_rows is None:
        return None
    times = np.asarray(earlier[earlier.time])
    ticks = space.allocate(len(table_rows), INT64)
    ticks[len(times) :] = ALWAYS
    for piece in pieces(len(times)):
        ticks[piece] = np.where(table_rows[piece] < 0, as_ticks(times[piece]), ALWAYS)
    return ticks.view(times.dtype) if times.dtype.kind == "M" else ticks
