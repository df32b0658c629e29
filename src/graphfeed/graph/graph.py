"""The graph: named node sets, named edge sets and a context."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from graphfeed.arrays.checks import as_integers, as_offsets, as_rows, named, only
from graphfeed.arrays.columns import as_column, as_columns
from graphfeed.arrays.dense import frozen
from graphfeed.arrays.frozen import Deferring, deferred
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.display import as_html, as_text
from graphfeed.graph.sets import EdgeSet, NodeSet, Rows
from graphfeed.graph.validation import bind
from graphfeed.kernels.jit import Array

Data = Mapping[str, Any] | None
# So many nodes, with so few edges, mean that the ids are keys and not rows.
SUSPECT_NODES, SUSPECT_NODES_AN_EDGE = 2**28, 100


def count_nodes(src: Array, dst: Array) -> int:
    """The largest id plus one."""
    count = int(max(src.max(initial=-1), dst.max(initial=-1))) + 1
    if count > max(SUSPECT_NODES, SUSPECT_NODES_AN_EDGE * len(src)):
        raise ValueError(
            f"the largest node id is {count - 1:,}, among {len(src):,} edges. Ids are rows, so "
            "that would make as many nodes; give num_nodes= if there are, or else let "
            "gf.from_tables take the ids as keys"
        )
    return count


class Graph(Deferring):
    """An immutable graph. One big graph, a million molecules and a batch are all this type.

    Args:
        nodes: Node sets by name.
        edges: Edge sets by name.
        context: Columns with a row per component.
    """

    nodes: Mapping[str, NodeSet]
    context: Rows
    backend: Any = (
        None  # what draws its edges, if that is not this process: see sampling/backend.py
    )

    def __init__(
        self,
        nodes: Mapping[str, NodeSet],
        edges: Mapping[str, EdgeSet] | None = None,
        context: Data | Rows = None,
    ) -> None:
        self.nodes, self.__dict__["edges"], self.context = bind(nodes, edges, context)

    @deferred
    def edges(self) -> Mapping[str, EdgeSet]:
        """Edge sets by name."""
        return {}

    @staticmethod
    def from_edges(
        src: Any,
        dst: Any,
        num_nodes: int | None = None,
        *,
        node_data: Data = None,
        edge_data: Data = None,
        context: Data = None,
        node_time: str | None = None,
        edge_time: str | None = None,
        undirected: bool = False,
        node_sizes: Any = None,
        edge_sizes: Any = None,
    ) -> "Graph":
        """A graph with the sets `"node"` and `"edge"`, from each edge's two ends.

        Left out, `num_nodes` is the sum of `node_sizes`, else the length of the node columns,
        else the largest id plus one.
        """
        options: dict[str, Any] = {"time": edge_time, "undirected": undirected, "sizes": edge_sizes}
        edges = EdgeSet("node", src, "node", dst, edge_data, **options)
        if num_nodes is None:
            if node_sizes is not None:
                num_nodes = int(as_integers(node_sizes, "node_sizes").clip(0).sum())
            elif isinstance(node_data, Mapping) and node_data:
                node_data = {n: as_column(v, f"column {n!r}") for n, v in node_data.items()}
                num_nodes = len(next(iter(node_data.values())))
            else:
                num_nodes = count_nodes(edges.src, edges.dst)
        nodes = NodeSet(num_nodes, node_data, time=node_time, sizes=node_sizes)
        return Graph({"node": nodes}, {"edge": edges}, context)

    @staticmethod
    def from_csc(
        indptr: Any,
        indices: Any,
        *,
        node_data: Data = None,
        edge_data: Data = None,
        node_time: str | None = None,
        edge_time: str | None = None,
    ) -> "Graph":
        """A graph from an index: `indices[indptr[v]:indptr[v + 1]]` are the sources of node `v`.

        The arrays are used as they are, so nothing is sorted; int32 `indices` are not copied.
        """
        indices = as_integers(indices, "indices")
        indptr = as_offsets(indptr, len(indices), "indptr", "indices")
        size = len(indptr) - 1
        index = Adjacency(indptr, frozen(as_rows(indices, size, "indices", "the node set")), None)
        edges = EdgeSet.assemble({}, src_set="node", dst_set="node", shape=(size, size), _in=index)
        edges._fill(len(indices), edge_data, edge_time, None, None, "edge set")
        return Graph({"node": NodeSet(size, node_data, time=node_time)}, {"edge": edges})

    @staticmethod
    def concat(graphs: Iterable["Graph"]) -> "Graph":
        """One graph with the components of these, which must have the same sets and columns."""
        from graphfeed.ops.concat import concat

        return concat(graphs)

    def unbatch(self) -> list[Any]:
        """A graph for each component; for a batch, a batch for each that is not padding."""
        from graphfeed.ops.split import unbatch

        return unbatch(self)

    @property
    def node(self) -> NodeSet:
        """The only node set."""
        return only(self.nodes, "node set", "pick one with .nodes[name]")

    @property
    def edge(self) -> EdgeSet:
        """The only edge set."""
        return only(self.edges, "edge set", "pick one with .edges[name]")

    @property
    def sets(self) -> dict[str, Rows]:
        """Node sets and edge sets together, by name."""
        return {**self.nodes, **self.edges}

    @property
    def num_components(self) -> int:
        """How many graphs this one holds; empty ones count."""
        return self.context.size

    def with_columns(self, columns: Mapping[str, Mapping[str, Any]]) -> "Graph":
        """The graph with `{set: {name: column}}` added or replaced. It shares all else."""
        nodes, edges = dict(self.nodes), dict(self.edges)
        for name, data in columns.items():
            rows = named(self.sets, name, "set")
            if fixed := [column for column in data if column == rows.time or column in rows.refs]:
                raise ValueError(
                    f"{fixed[0]!r} holds the times or refs of {name!r}; make a new set"
                )
            merged = {**rows._columns, **as_columns(data, rows.size, repr(name))}
            if name in nodes:
                nodes[name] = nodes[name].replace(_columns=merged)
                continue
            for twin in filter(None, (name, edges[name].reverse, edges[name].reverse_of)):
                old = edges[twin]
                indexes = {field: partial(getattr, old, field) for field in ("_in", "_out")}
                edges[twin] = old.replace({**indexes, "_views": dict}, _columns=merged)
        backend = (
            self.backend if columns.keys() <= nodes.keys() else None
        )  # it knows the store's edges
        return Graph.assemble({}, nodes=nodes, edges=edges, context=self.context, backend=backend)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a store for `gf.open`. It appears whole or not at all; it replaces only a store."""
        from graphfeed.store.write import save

        save(self, path)

    def _tables(self) -> list[tuple[str, str, Rows]]:
        """A kind, a title and the table, for each line of the display."""
        tables: list[tuple[str, str, Rows]] = [("nodes", *item) for item in self.nodes.items()]
        for name, edges in self.edges.items():
            arrow = "<->" if edges.undirected else "->"
            tables.append(("edges", f"{name} ({edges.src_set} {arrow} {edges.dst_set})", edges))
        return tables + [("context", "", self.context)] * bool(self.context.describe())

    def _title(self) -> str:
        count = self.num_components
        return type(self).__name__ + f" of {count:,} components" * (count != 1)

    def __repr__(self) -> str:
        return as_text(self._title(), self._tables())

    def _repr_html_(self) -> str:
        return as_html(self._title(), self._tables())
