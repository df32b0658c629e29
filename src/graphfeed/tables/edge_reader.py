"""Read one edge table into its edge sets.

A row usually gives one edge. It gives several if its `dst` cell lists several keys, and none if it
is dropped or has a null end. So "row" and "edge" are counted apart here.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from graphfeed.arrays.checks import as_sizes
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, offsets_of, pieces, some_pieces
from graphfeed.arrays.spool import concat_columns
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.edges import EdgeSet
from graphfeed.kernels.jit import Array
from graphfeed.tables.column_names import spelled
from graphfeed.tables.joins import End, Nodes
from graphfeed.tables.key_columns import KeyColumn
from graphfeed.tables.open_tables import OpenTable, SetColumns
from graphfeed.tables.problems import Problems
from graphfeed.tables.set_columns import Labels, read_labels
from graphfeed.tables.specs import EdgeTable, MultigraphTable
from graphfeed.tables.spellings import spellings_of

Side = Literal["src", "dst"]
SIDES: tuple[Side, Side] = ("src", "dst")


def end_of(table: EdgeTable, side: Side, problems: Problems) -> tuple[str, KeyColumn]:
    """The node set at one end of a table's edges, and the column that names its nodes."""
    node_set, column = table.src if side == "src" else table.dst
    return node_set, KeyColumn(column, problems, table.dst_sep if side == "dst" else None)


class EdgeReader:
    """Reads one table. A node set without a table of its own grows by the keys that it finds."""

    def __init__(self, table: OpenTable[EdgeTable], nodes: Mapping[str, Nodes]) -> None:
        assert table.source is not None
        self._table = table
        self._spec = table.spec
        self._nodes = nodes
        self._rows = table.source.rows
        self._workspace = table.workspace
        self._space = table.workspace.space
        self._problems = Problems.of_edges(table.source, self._spec.bad_rows == "drop")
        self._sizes = None
        if self._spec.sizes is not None:
            self._sizes = as_sizes(self._spec.sizes, self._rows, f"the sizes of {table.name!r}")

    def edge_sets(self) -> dict[str, EdgeSet]:
        """The table's edge set, or one for each of its relations."""
        src = self._read_end("src")
        dst = self._read_end("dst")
        if src.rows is not None:
            raise ValueError(f"the src column of {self._table.name!r} holds lists; only dst may")
        if self._spec.null:
            self._problems.no_edge = self._rows_with_null_end(src, dst)
        columns = self._table.read_columns(self._rows, self._problems)
        relations = Labels([self._table.name])
        if self._spec.relation is not None:
            relations = read_labels(self._spec.relation, self._problems, "relations")
        self._problems.warn_of_dropped(self._table.name)
        groups = self._edges_by_relation(relations, dst)
        return {name: self._edge_set(name, groups[name], src, dst, columns) for name in groups}

    def _flag_a_row(self) -> Array:
        return self._space.allocate(self._rows, np.dtype(bool))

    def _read_end(self, side: Side) -> End:
        node_set, column = end_of(self._spec, side, self._problems)
        nodes = self._nodes[node_set]
        label = self._table.name, side
        offsets = self._component_offsets(nodes)
        return nodes.rows_named_by(column, label, self._spec.first_id, offsets)

    def _component_offsets(self, nodes: Nodes) -> Array | None:
        if self._sizes is None:
            return None
        if nodes.sizes is not None and len(self._sizes) != len(nodes.sizes):
            raise ValueError(
                f"the edges have {len(self._sizes):,} sizes, and {nodes.name!r} "
                f"{len(nodes.sizes):,}"
            )
        return offsets_of(self._sizes)

    def _rows_with_null_end(self, src: End, dst: End) -> Array:
        flags = self._flag_a_row()
        for piece in pieces(self._rows):
            flags[piece] = src.nodes[piece] < 0
            if dst.rows is None:  # or else the cell's other keys still give edges
                flags[piece] |= dst.nodes[piece] < 0
        return flags

    def _edges_by_relation(self, relations: Labels, dst: End) -> dict[str, Array | None]:
        """Each edge set's edges, in the order of the sets' names. None stands for all."""
        dropped = self._problems.dropped if self._problems.reports else None
        no_edge = self._problems.no_edge
        if relations.of_row is None and dropped is None and no_edge is None:
            return {relations.names[0]: None}
        left_out = len(relations.names)  # a last group, which makes no set
        groups = self._space.allocate(len(dst.nodes), INT32)
        for piece in pieces(len(groups)):
            rows = piece if dst.rows is None else dst.rows[piece]
            if relations.of_row is not None:
                groups[piece] = relations.of_row[rows]
            if dropped is not None:
                groups[piece][dropped[rows]] = left_out
            if no_edge is not None:
                groups[piece][no_edge[rows] | (dst.nodes[piece] < 0)] = left_out
        index = group_by(groups, groups, left_out + 1, allocate=self._space.allocate)
        assert index.ids is not None
        edges = {
            name: index.ids[index.indptr[at] : index.indptr[at + 1]]
            for at, name in enumerate(relations.names)
        }
        return {name: edges[name] for name in sorted(edges)}

    def _edge_set(
        self, name: str, edges: Array | None, src: End, dst: End, columns: SetColumns
    ) -> EdgeSet:
        spec = self._spec
        rows = edges if dst.rows is None else self._take(dst.rows, edges)
        sources = self._take(src.nodes, rows)
        destinations = self._take(dst.nodes, edges)
        if isinstance(spec, MultigraphTable) and spec.undirected:
            sources, destinations = self._lower_end_first(sources, destinations)
        return EdgeSet(
            spec.src[0],
            sources,
            spec.dst[0],
            destinations,
            {key: self._take_column(column, rows) for key, column in columns.columns.items()},
            time=columns.time,
            reverse=spec.reverse and spec.reverse.replace("{}", name),
            undirected=spec.undirected,
            sizes=self._sizes if dst.rows is None else None,
        ).replace(
            end_names=(spelled(spec.src[1]), spelled(spec.dst[1])),
            spellings=spellings_of(spec),
            null=tuple(spec.null or ()),
        )

    def _lower_end_first(self, src: Array, dst: Array) -> tuple[Array, Array]:
        dtype = np.result_type(src, dst)
        lower = np.minimum(src, dst, out=self._space.allocate(len(src), dtype))
        higher = np.maximum(src, dst, out=self._space.allocate(len(src), dtype))
        return lower, higher

    def _take(self, array: Array, rows: Array | None) -> Array:
        return np.asarray(self._take_column(Column.of(array), rows).values)

    def _take_column(self, column: Column, rows: Array | None) -> Column:
        """Some rows, or all for None. They go a chunk at a time into the workspace."""
        if rows is None:
            return column
        rows_a_chunk = self._workspace.rows_a_chunk(column.nbytes / max(len(column), 1))
        chunks = (column.take(rows[piece]) for piece in some_pieces(len(rows), rows_a_chunk))
        return concat_columns(chunks, self._space)
