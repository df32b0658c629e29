"""Build a graph from tables: open them all, read the nodes, then the edges, then the context."""

from collections.abc import Hashable, Mapping
from difflib import get_close_matches
from functools import partial

import pyarrow as pa

from graphfeed.arrays.checks import as_int, as_integers, as_sizes, listed
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.tables.edge_reader import SIDES, EdgeReader, end_of
from graphfeed.tables.joins import KeyColumn, Nodes, key_kind
from graphfeed.tables.key_checks import refuse_float_twins, refuse_null_words
from graphfeed.tables.open_tables import OpenTable, SetColumns
from graphfeed.tables.origins import TableNames
from graphfeed.tables.partitioned_keys import JoinedKeys, Use
from graphfeed.tables.problems import Problems
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import DroppedEdgesWarning, EdgeTable, NodeTable, Table
from graphfeed.tables.totals import refuse_totals_row
from graphfeed.tables.workspace import Workspace


class Builder:
    """One build. Every table is opened first, so that a wrong name is refused early.

    Each step that goes through `workspace.map` may run on a worker, with a copy of the builder.
    """

    def __init__(
        self, nodes: Mapping[str, NodeTable], edges: Mapping[str, EdgeTable], workspace: Workspace
    ) -> None:
        self._workspace = workspace
        self._names = TableNames()
        # A table is taken out of these as it is read, which frees its memory.
        self._node_tables = {
            name: OpenTable(name, spec, workspace, self._names) for name, spec in nodes.items()
        }
        self._edge_tables = {
            name: OpenTable(name, spec, workspace, self._names) for name, spec in edges.items()
        }
        for node_table in self._node_tables.values():
            node_table.name_files_beside(self._names)
        for edge_table in self._edge_tables.values():
            edge_table.name_files_beside(self._names)
        self._nodes = {}
        for name, types in self._key_types().items():
            kind = key_kind(types)
            keyed = name not in nodes or nodes[name].key is not None
            index = KeyIndex(kind, workspace.space.allocate) if keyed else None
            self._nodes[name] = Nodes(name, index, kind, grows=name not in nodes)
        self._without_table = self._nodes.keys() - nodes.keys()
        self._may_have_null_words = self._keyed_by_text_files()
        _refuse_misspelled_sets(nodes, edges)

    def _key_types(self) -> dict[str, list[pa.DataType]]:
        """For each node set, the types of all the columns that name its nodes."""
        types: dict[str, list[pa.DataType]] = {name: [] for name in self._node_tables}
        for name, nodes in self._node_tables.items():
            if nodes.source is not None and nodes.spec.key is not None:
                types[name] += nodes.source.types(nodes.spec.key)
        for edges in self._edge_tables.values():
            assert edges.source is not None
            for node_set, column in (edges.spec.src, edges.spec.dst):
                types.setdefault(node_set, []).extend(edges.source.types(column))
        return types

    def _keyed_by_text_files(self) -> dict[str, str]:
        """The node sets whose keys a text file gives without `null`, each with that file."""
        files = {}
        for name, nodes in self._node_tables.items():
            if nodes.spec.null is None and (file := _text_file(nodes.source)):
                files[name] = file
        for edges in self._edge_tables.values():
            if edges.spec.null is None and (file := _text_file(edges.source)):
                for name in self._without_table & {edges.spec.src[0], edges.spec.dst[0]}:
                    files[name] = file
        return files

    def partition_keys(self, count: int) -> None:
        """Join every key column beforehand, in that many partitions."""
        uses: dict[str, dict[Hashable, Use]] = {
            name: {} for name, nodes in self._nodes.items() if nodes.index is not None
        }
        for name, table in self._node_tables.items():
            if table.source is not None and table.spec.key is not None:
                column = KeyColumn(table.spec.key, Problems(table.source))
                uses[name][None] = Use(column, defines=True)
        for name, edges in self._edge_tables.items():
            assert edges.source is not None
            for side in SIDES:
                node_set, column = end_of(edges.spec, side, Problems(edges.source))
                if node_set in uses:
                    uses[node_set][name, side] = Use(column, defines=self._nodes[node_set].grows)
        for name, own_uses in uses.items():
            nodes = self._nodes[name]
            nodes.index = JoinedKeys(self._workspace, nodes.kind, own_uses, count)
            nodes.grows = False

    def graph(self, context: Table | None) -> Graph:
        """The graph, its arrays in the workspace."""
        workspace = self._workspace
        node_columns = {}
        for nodes, columns in workspace.map(self._read_nodes, list(self._node_tables)):
            self._nodes[nodes.name] = nodes
            node_columns[nodes.name] = columns
        edges = _joined(workspace.map(self._read_edges, list(self._edge_tables)))
        self._refuse_only_bad_rows(edges)
        context_table = None
        if context is not None:
            context_table = OpenTable("context", context, workspace, self._names)
            context_table.name_files_beside(self._names)
        (graph,) = workspace.map(partial(self._assembled, node_columns, context_table), [edges])
        return graph

    def _read_nodes(self, name: str) -> tuple[Nodes, SetColumns]:
        table = self._node_tables.pop(name)
        spec = table.spec
        nodes = self._nodes[name]
        if table.source is not None:
            nodes.numbered = table.source.rows
        elif spec.size is not None:
            nodes.numbered = as_int(spec.size, f"the size of {name!r}")
        else:
            nodes.numbered = int(as_integers(spec.sizes, f"the sizes of {name!r}").sum())
        if table.source is not None and spec.key is not None:
            nodes.read_keys(KeyColumn(spec.key, Problems(table.source)))
            if nodes.index is not None and nodes.size and spec.size is None:
                (last_key,) = nodes.index.keys[nodes.size - 1 :].tolist()
                refuse_totals_row(table.source, spec.key, last_key)
        if spec.sizes is not None:
            nodes.split_into(as_sizes(spec.sizes, nodes.size, f"the sizes of {name!r}"))
        return nodes, table.read_columns(nodes.size)

    def _read_edges(self, name: str) -> dict[str, EdgeSet]:
        return EdgeReader(self._edge_tables.pop(name), self._nodes).edge_sets()

    def _refuse_only_bad_rows(self, edges: dict[str, EdgeSet]) -> None:
        """Stop if dropping left no edge at all. One bad table among good ones is only reported."""
        drops = [each for each in self._workspace.warnings if isinstance(each, DroppedEdgesWarning)]
        if drops and not any(edge_set.size for edge_set in edges.values()):
            reasons = "; ".join(reason for drop in drops for reason in drop.reasons)
            raise ValueError(
                f"every row of {listed([drop.table for drop in drops])} is bad, so no edge is "
                f"left: {reasons}. Check the columns and the node sets' keys"
            )

    def _assembled(
        self,
        node_columns: dict[str, SetColumns],
        context: OpenTable[Table] | None,
        edges: dict[str, EdgeSet],
    ) -> Graph:
        node_sets = {
            name: self._node_set(nodes, node_columns.get(name, SetColumns({})))
            for name, nodes in self._nodes.items()
        }
        graph = Graph(node_sets, edges)
        if context is None:
            return graph
        return Graph(graph.nodes, graph.edges, context.read_columns(graph.num_components).columns)

    def _node_set(self, nodes: Nodes, columns: SetColumns) -> NodeSet:
        node_set = NodeSet(nodes.size, columns.columns, time=columns.time, sizes=nodes.sizes)
        if nodes.index is None:
            return node_set
        self._check_keys(nodes.name, nodes.index.keys)
        index = nodes.index if isinstance(nodes.index, KeyIndex) else None
        return node_set.replace(keys=nodes.index.keys, key_index=index)

    def _check_keys(self, name: str, keys: Keys) -> None:
        if not isinstance(keys, Ragged) or keys.kind != "text":
            return
        if name in self._may_have_null_words:
            refuse_null_words(keys, self._may_have_null_words[name])
        if name in self._without_table:
            refuse_float_twins(keys, f"the node set {name!r}")


def _text_file(source: Source | None) -> str | None:
    """The name of a table's first file, if that is text."""
    if source is None or source.parts[0].separator is None:
        return None
    return source.parts[0].label


def _joined(edge_sets_by_table: list[dict[str, EdgeSet]]) -> dict[str, EdgeSet]:
    edges: dict[str, EdgeSet] = {}
    for edge_sets in edge_sets_by_table:
        for name, edge_set in edge_sets.items():
            if name in edges:
                raise ValueError(
                    f"two tables make the edge set {name!r}; read them as one, by a glob"
                )
            edges[name] = edge_set
    return edges


def _refuse_misspelled_sets(nodes: Mapping[str, NodeTable], edges: Mapping[str, EdgeTable]) -> None:
    """Edges that name `users` beside a table `user` would make a second set, without columns."""
    used = {node_set for table in edges.values() for node_set, _ in (table.src, table.dst)}
    for name in sorted(used - nodes.keys()):
        for other in nodes:
            misspelled = name.casefold().rstrip("s") == other.casefold().rstrip("s")
            likely = name == "node" or get_close_matches(name.lower(), [other], 1, 0.8)
            if misspelled or (likely and other not in used):
                raise ValueError(
                    f"edges name the node set {name!r}, which has no table, and {other!r} has "
                    f"one; give src and dst as ({other!r}, column), or a more distinct name"
                )
