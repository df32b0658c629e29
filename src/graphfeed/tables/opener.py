"""Open all of a build's tables, and tell each one the earlier columns that it follows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from graphfeed.arrays.columns import Column
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.tables.column_names import Name, names_in, spelled
from graphfeed.tables.open_tables import OpenTable, Spec
from graphfeed.tables.origins import TableNames
from graphfeed.tables.set_columns import MixedNodes, split_edges
from graphfeed.tables.specs import EdgeTable, NodeTable, Table
from graphfeed.tables.workspace import Workspace


class OpenTables(NamedTuple):
    """Tables by the name of their set."""

    nodes: dict[str, OpenTable[NodeTable]]
    joined: dict[str, list[OpenTable[NodeTable]]]
    edges: dict[str, OpenTable[EdgeTable]]


class Opener:
    """With `only_new`, a table's default columns are those that its set has in `earlier`."""

    def __init__(self, workspace: Workspace, earlier: Graph | None, only_new: bool) -> None:
        self._workspace = workspace
        self._earlier = earlier
        self._only_new = only_new
        self._names = TableNames()

    def open(self, nodes: Mapping[str, NodeTable], edges: Mapping[str, EdgeTable]) -> OpenTables:
        """The tables of node sets and edge sets."""
        tables = OpenTables({}, {}, {})
        mixed: dict[str, MixedNodes] = {}
        linked = _linked_columns(nodes)
        for name, spec in nodes.items():
            opened = [OpenTable(name, spec, self._workspace, self._names, linked[name])]
            joined = [self._open(f"{name}.join[{at}]", each) for at, each in enumerate(spec.join)]
            if spec.set_column is not None:
                earlier = {} if self._earlier is None else self._earlier.nodes
                mixed[name] = MixedNodes(opened[0], earlier)
                opened = mixed[name].tables()
            for each in opened:
                _add(tables.nodes, each, "node")
                tables.joined[each.name] = joined
        # A name that is also one of the sets' own means that set.
        mixed = {name: each for name, each in mixed.items() if name not in tables.nodes}
        _refuse_links_to(mixed, nodes)
        for name, edge_spec in edges.items():
            for edge_table in split_edges(self._open(name, edge_spec), mixed):
                _add(tables.edges, edge_table, "edge")
        for name, table in tables.nodes.items():
            for each in (table, *tables.joined[name]):
                self._prepare(each, self._earlier_nodes(name))
            # Steps on workers need not carry the joined frames.
            table.spec = replace(table.spec, join=[each.spec for each in tables.joined[name]])
            if table.source is not None:
                table.source.table = table.spec
        for name, edge_table in tables.edges.items():
            self._prepare(edge_table, self._earlier_edges(name, edge_table.spec))
        return tables

    def open_context(self, spec: Table) -> OpenTable[Table]:
        """The table with a row per component."""
        table = self._open("context", spec)
        self._prepare(table, {} if self._earlier is None else _columns(self._earlier.context))
        return table

    def _open(self, name: str, spec: Spec) -> OpenTable[Spec]:
        return OpenTable(name, spec, self._workspace, self._names)

    def _prepare(self, table: OpenTable[Any], earlier: Mapping[str, Column] | None) -> None:
        table.name_files_beside(self._names)
        table.earlier = earlier or {}
        table.only_earlier = self._only_new and earlier is not None
        if self._earlier is not None and self._only_new and table.name in self._earlier.sets:
            table.spellings = self._earlier.sets[table.name].spellings

    def _earlier_nodes(self, name: str) -> dict[str, Column] | None:
        if self._earlier is None or name not in self._earlier.nodes:
            return None
        nodes = self._earlier.nodes[name]
        columns = _columns(nodes)
        if nodes.time_from and nodes.time is not None:  # no table has that column
            del columns[nodes.time]
        return columns

    def _earlier_edges(self, name: str, spec: EdgeTable) -> dict[str, Column] | None:
        if self._earlier is None:
            return None
        if spec.relation is None:
            return _columns(self._earlier.edges[name]) if name in self._earlier.edges else None
        # The sets of a table's relations have the same ends and the same kinds of columns.
        ends = spec.src[0], spec.dst[0], (spelled(spec.src[1]), spelled(spec.dst[1]))
        for edges in self._earlier.edges.values():
            if (edges.src_set, edges.dst_set, edges.end_names) == ends:
                return _columns(edges)
        return None


def _add(tables: dict[str, OpenTable[Spec]], table: OpenTable[Spec], kind: str) -> None:
    if table.name in tables:
        raise ValueError(
            f"two tables make the {kind} set {table.name!r}; read them as one, by a glob"
        )
    tables[table.name] = table


def _linked_columns(nodes: Mapping[str, NodeTable]) -> dict[str, list[Name]]:
    """For each table, the columns that links may name in place of its key."""
    linked: dict[str, list[Name]] = {name: [] for name in nodes}
    split = [name for name, table in nodes.items() if table.set_column is not None]
    for table in nodes.values():
        for target in (table.links or {}).values():
            if not isinstance(target, str):
                node_set, columns = target
                # Which sets a split table makes is not known before it is read.
                for name in [node_set] if node_set in nodes and node_set not in split else split:
                    linked[name] += names_in(columns)
    return linked


def _refuse_links_to(mixed: Mapping[str, MixedNodes], nodes: Mapping[str, NodeTable]) -> None:
    for name, table in nodes.items():
        for columns, target in (table.links or {}).items():
            if (target if isinstance(target, str) else target[0]) in mixed:
                raise ValueError(
                    f"{name!r} links {columns!r} to {target!r}, whose rows go to several sets; "
                    "name one of those, or give the table as an EdgeTable too"
                )


def _columns(rows: Rows) -> dict[str, Column]:
    """Each column's kind and vocabulary, without its rows."""
    return {name: column.slice(0, 0) for name, column in rows.columns.items()}
