"""A node table's foreign keys: from its cells to the rows that they name, and on to edge sets."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import id_dtype, some_pieces, take
from graphfeed.arrays.spool import Space, Spool
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import Link
from graphfeed.kernels.jit import Array
from graphfeed.tables.column_names import KeyName, names_in, spelled
from graphfeed.tables.gaps import take_with_gaps
from graphfeed.tables.joins import Nodes
from graphfeed.tables.key_columns import KeyColumn
from graphfeed.tables.link_times import Pointers
from graphfeed.tables.open_tables import SetColumns
from graphfeed.tables.problems import Problems
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import NodeTable


class ForeignKey(NamedTuple):
    """`columns` of a node set's table name nodes of `target`: by their key, or else by `to`."""

    node_set: str
    columns: KeyName
    target: str
    to: KeyName | None

    @property
    def edge_set(self) -> str:
        """The name of the edge set that it makes."""
        return "_".join([self.node_set, *spelled(self.columns)])

    @property
    def link(self) -> Link:
        """What the graph remembers of it."""
        return Link(spelled(self.columns), () if self.to is None else spelled(self.to))

    def column(self, problems: Problems) -> KeyColumn:
        """Its cells in the table of `problems`."""
        return KeyColumn(self.columns, problems, optional=True)


def foreign_keys(tables: Mapping[str, NodeTable]) -> list[ForeignKey]:
    """Those of all tables, in order."""
    found = []
    for name, table in tables.items():
        for columns, given in (table.links or {}).items():
            target, to = (given, None) if isinstance(given, str) else given
            if to is not None and target in tables and to == tables[target].key:
                to = None
            if to is not None and (target not in tables or tables[target].source is None):
                raise ValueError(
                    f"{name!r} links to the column {to!r} of {target!r}, which has no table; "
                    f"give it one, or link to its key by {{{columns!r}: {target!r}}}"
                )
            if to is not None and len(names_in(to)) != len(names_in(columns)):
                raise ValueError(
                    f"{name!r} links {columns!r} to {to!r}; give as many columns on each side"
                )
            found.append(ForeignKey(name, columns, target, to))
    return found


def read_pointers(
    key: ForeignKey, source: Source, target: Nodes, table_rows: Array | None
) -> Pointers:
    """The row that each node names. `table_rows` are the nodes' rows in the table."""
    assert isinstance(source.table, NodeTable)
    problems = Problems.of_edges(source, source.table.bad_rows == "drop")
    rows, several = target.rows_named_by(key.column(problems), (key.edge_set, "link"))
    if several is not None:
        raise ValueError(
            f"column {key.columns!r} of {key.node_set!r} holds lists, and a link names one row; "
            "give the table as an EdgeTable too, in place of this link"
        )
    problems.warn_of_dropped(key.edge_set)
    space = source.workspace.space
    dropped = problems.dropped if problems.reports else None
    if table_rows is not None:
        if dropped is not None:
            dropped = np.asarray(take_with_gaps(Column.of(dropped), table_rows, space).values)
        placed = space.allocate(len(table_rows), rows.dtype)
        for piece in some_pieces(len(placed)):
            present = table_rows[piece] >= 0
            placed[piece] = -1
            placed[piece][present] = take(rows, table_rows[piece][present])
        rows = placed
    return Pointers(key.edge_set, key.target, rows, dropped)


def link_edges(nodes: Nodes, columns: SetColumns, pointers: Pointers, space: Space) -> EdgeSet:
    """An edge from each node that names a row, with that node's time."""
    times = None if columns.time is None else columns.columns[columns.time]
    spans = some_pieces(len(pointers.rows))
    is_whole = all(pointers.rows[span].min(initial=0) >= 0 for span in spans)
    src, dst, own_times = Spool(space), Spool(space), Spool(space)
    for span in spans:
        rows = np.arange(span.start, span.stop, dtype=id_dtype(nodes.size))
        if not is_whole:
            rows = rows[pointers.rows[span] >= 0]
            dst.append(take(pointers.rows, rows))
            if times is not None:
                own_times.append(take(np.asarray(times.values), rows))
        src.append(rows + nodes.first)
    data = {}
    if times is not None and columns.time is not None:
        data[columns.time] = (
            times if is_whole else Column.of(own_times.finish(), origins=times.origins)
        )
    return EdgeSet(
        nodes.name,
        src.finish(),
        pointers.target,
        pointers.rows if is_whole else dst.finish(),
        data,
        time=columns.time,
        reverse=f"rev_{pointers.edge_set}",
    )
