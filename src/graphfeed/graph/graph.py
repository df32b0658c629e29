"""The graph: named node sets, named edge sets and a context."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypedDict, TypeVar, Unpack, cast

import numpy as np

from graphfeed.arrays.checks import as_integers, as_offsets, as_rows, only
from graphfeed.arrays.columns import as_column
from graphfeed.arrays.dense import frozen
from graphfeed.arrays.frozen import Frozen, FrozenDict, Lazy, lazy, new_object, set_field
from graphfeed.arrays.times import finest
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.directions import directed_sets
from graphfeed.graph.display import Line, as_html, as_text
from graphfeed.graph.edges import Direction, EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Context, Rows, checked_fields
from graphfeed.graph.triplet_set import holds_triplets
from graphfeed.graph.validation import time_dtypes, validated
from graphfeed.kernels.jit import Array

if TYPE_CHECKING:
    from graphfeed.graph.batch import Batch

Data: TypeAlias = Mapping[str, Any] | None
AnyGraph = TypeVar("AnyGraph", bound="Graph")  # for an operation that also keeps a batch a batch

# So many nodes, with so few edges, mean that the ids are keys and not rows.
SUSPECT_NODES = 2**28
SUSPECT_NODES_AN_EDGE = 100
_BY_NAME = ("nodes", "edges", "seeds")  # the fields that hold tables by name


class GraphChanges(TypedDict, total=False):
    nodes: Mapping[str, NodeSet]
    edges: Lazy[Mapping[str, EdgeSet]]
    context: Context
    backend: Any


def _as_frozen(tables: Lazy[Mapping[str, Any]]) -> Lazy[Mapping[str, Any]]:
    return (lambda: FrozenDict(tables())) if callable(tables) else FrozenDict(tables)


class Graph(Frozen):
    """An immutable graph. One big graph, a million molecules and a batch are all this type.

    Args:
        nodes: Node sets by name.
        edges: Edge sets by name.
        context: Columns with a row per component.
    """

    nodes: Mapping[str, NodeSet]
    context: Context
    backend: Any = None  # what draws its edges, if not this process: see sampling/backend.py

    def __init__(
        self,
        nodes: Mapping[str, NodeSet],
        edges: Mapping[str, EdgeSet] | None = None,
        context: Data | Rows = None,
    ) -> None:
        self.__dict__.update(Graph.of(*validated(nodes, edges, context)).__dict__)

    @staticmethod
    def of(
        nodes: Mapping[str, NodeSet],
        edges: Mapping[str, EdgeSet],
        context: Context,
        *,
        backend: Any = None,
    ) -> "Graph":
        """From tables that are known to fit together."""
        graph = new_object(Graph)
        state = {
            "nodes": FrozenDict(nodes),
            "_edges": FrozenDict(edges),
            "context": context,
            "backend": backend,
        }
        set_field(graph, "__dict__", state)
        return graph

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
        edges = EdgeSet(
            "node",
            src,
            "node",
            dst,
            edge_data,
            time=edge_time,
            undirected=undirected,
            sizes=edge_sizes,
        )
        if num_nodes is None:
            if node_sizes is not None:
                num_nodes = int(as_integers(node_sizes, "node_sizes").clip(0).sum())
            elif isinstance(node_data, Mapping) and node_data:
                name, values = next(iter(node_data.items()))
                num_nodes = len(as_column(values, f"column {name!r}"))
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
        sources = frozen(as_rows(indices, size, "indices", "the node set"))
        edges = EdgeSet.of_index(Adjacency(indptr, sources, None), "node", "node", (size, size))
        fields = checked_fields("edge set", len(indices), edge_data, edge_time, None, None)
        nodes = NodeSet(size, node_data, time=node_time)
        return Graph({"node": nodes}, {"edge": edges.replace(**fields)})

    def replace(self, **changes: Unpack[GraphChanges]) -> Self:
        """The graph with other tables, unchecked. That of a store is no longer the store's."""
        graph = Graph.of(self.nodes, self.edges, self.context, backend=self.backend)
        return cast(Self, graph._copy_with(changes))

    def _copy_with(self, changes: Mapping[str, Any]) -> Self:
        tables = {name: _as_frozen(changes[name]) for name in _BY_NAME if name in changes}
        return super()._copy_with({**changes, **tables})

    @lazy
    def edges(self) -> Mapping[str, EdgeSet]:
        """Edge sets by name."""
        return FrozenDict()

    @property
    def node(self) -> NodeSet:
        """The only node set, besides any that hold nothing but row numbers, such as angles."""
        nodes = self.nodes if len(self.nodes) == 1 else self.main_node_sets()
        return only(nodes, "node set", "pick one with .nodes[name]")

    def main_node_sets(self) -> Mapping[str, NodeSet]:
        """The node sets, less those that have no edges and hold triplets or nothing but refs."""
        if len(self.nodes) == 1:
            return self.nodes
        with_edges = {edges.src_set for edges in self.edges.values()}
        with_edges |= {edges.dst_set for edges in self.edges.values()}
        return {
            name: nodes
            for name, nodes in self.nodes.items()
            if name in with_edges or not _holds_indices(name, nodes)
        }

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

    def directed(self) -> Self:
        """The graph with a row for each usable direction of its undirected sets."""
        if not any(edges.undirected for edges in self.edges.values()):
            return self
        nodes, edges = directed_sets(self.nodes, self.edges)
        return self.replace(nodes=nodes, edges=edges, backend=None)

    def base_of(self, name: str) -> str:
        """The set whose rows a set has: the one that it is the reverse of, or else itself."""
        edges = self.edges.get(name)
        return name if edges is None or edges.reverse_of is None else edges.reverse_of

    def finest_time_unit(self) -> np.dtype[Any] | None:
        """The finest unit of the sets' time columns, or None if there are none."""
        dtypes = time_dtypes(self.sets)
        return finest(*dtypes.values()) if dtypes else None

    # The operations below are in layers above this one, and so are imported when they are called.

    def subgraph(self, nodes: Any, edges: Any = None) -> "Batch":
        """A batch of some nodes, with their columns, keys and `ids`. A batch's seeds go along.

        Args:
            nodes: Rows or a boolean mask; or `{set: rows}`, where a set left out has none. They
                keep their order, and none may repeat.
            edges: Rows of edges among those nodes, in the same forms. The default is all among
                them, in the order of their rows.
        """
        from graphfeed.ops.subgraph import subgraph

        return subgraph(self, nodes, edges)

    def degrees(self, edge_set: str | None = None, direction: Direction = "in") -> Array:
        """Each node's number of incoming (`"in"`) or outgoing (`"out"`) edges in one set.

        An undirected row counts in each direction that it can be used in. Padding does not count.
        """
        from graphfeed.ops.degrees import degrees

        return degrees(self, edge_set, direction)

    def with_columns(self, columns: Mapping[str, Mapping[str, Any]]) -> Self:
        """The graph with `{set: {name: column}}` added or replaced. It shares all else.

        `"context"` stands for the context, and None drops a column. In a batch, `"seeds"` stands
        for the seed tables, whose label or targets can be replaced.
        """
        from graphfeed.ops.edit_columns import with_columns

        return with_columns(self, columns)

    def with_edges(self, edges: Mapping[str, EdgeSet | None]) -> Self:
        """The graph with `{name: EdgeSet}` added or replaced; None drops a set.

        A batch's edges then count as one hop, and it has no blocks.
        """
        from graphfeed.ops.edit_sets import with_edges

        return with_edges(self, edges)

    def filter_edges(self, mask: Any) -> Self:
        """The graph with only the edges that a boolean mask, or `{set: mask}`, marks.

        Their `ids` lead back. Reverse sets, refs, and a batch's blocks and `hop_sizes` follow.
        """
        from graphfeed.ops.filter_edges import filter_edges

        return filter_edges(self, mask)

    def extended(
        self,
        nodes: Mapping[str, Any] | None = None,
        edges: Mapping[str, Any] | None = None,
        *,
        storage_options: Mapping[str, Any] | None = None,
    ) -> "Graph":
        """The graph with new rows after its own. Every key keeps its row, and category its code.

        It reads only the new tables, and leaves this graph as it is.

        Args:
            nodes: New rows by node set: a frame, a dict or a file with the columns of the set's
                first table, or a `NodeTable`. Their foreign keys give edges.
            edges: New rows by edge set, likewise, or an `EdgeTable`. Reverse sets follow.
            storage_options: For fsspec, if a table is at a URL.
        """
        from graphfeed.tables.extend import extended

        return extended(self, nodes, edges, storage_options)

    @staticmethod
    def concat(graphs: Iterable["Graph"]) -> "Graph":
        """One graph with the components of these, which must have the same sets and columns."""
        from graphfeed.ops.concat import concat

        return concat(graphs)

    def unbatch(self) -> list[Self]:
        """A graph for each component; for a batch, a batch for each that is not padding."""
        from graphfeed.ops.split import unbatch

        return unbatch(self)

    def save(
        self, path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write a store for `gf.open`. It appears whole or not at all; it replaces only a store.

        The path may be a URL, such as `s3://bucket/g.gf`. `storage_options` then go to fsspec.
        """
        from graphfeed.store.write import save

        save(self, path, storage_options)

    def _lines(self) -> list[Line]:
        lines = [Line("nodes", name, nodes) for name, nodes in self.nodes.items()]
        for name, edges in self.edges.items():
            arrow = "<->" if edges.undirected else "->"
            lines.append(Line("edges", f"{name} ({edges.src_set} {arrow} {edges.dst_set})", edges))
        if self.context.describe():
            lines.append(Line("context", "", self.context))
        return lines

    def _title(self) -> str:
        count = self.num_components
        return "Graph" if count == 1 else f"Graph of {count:,} components"

    def __repr__(self) -> str:
        return as_text(self._title(), self._lines())

    def _repr_html_(self) -> str:
        return as_html(self._title(), self._lines())


def _holds_indices(name: str, nodes: NodeSet) -> bool:
    only_refs = bool(nodes.refs) and nodes.refs.keys() == set(nodes)
    return only_refs or holds_triplets(name, nodes)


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
