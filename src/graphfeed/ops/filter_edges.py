"""Drop edges from a graph or a batch. Reverses, refs, hops and blocks follow."""

from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, frozen, id_dtype, take
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import BlockEdges
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import AnyGraph, Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import ABSENT, rewrite_refs
from graphfeed.graph.rows import Rows
from graphfeed.graph.triplet_set import FIRST, SECOND, TRIPLET, edge_set_with_triplets
from graphfeed.kernels.jit import Array
from graphfeed.ops.arguments import as_mask, by_edge_set, check_triplets_may_go, check_unpadded

Edges = TypeVar("Edges", bound=EdgeSet)
Table = TypeVar("Table", bound=Rows)


def edge_masks(graph: Graph, given: Any) -> dict[str, Array]:
    """Checked masks by set. A reverse's is its base's, and a row stays if both masks keep it."""
    masks: dict[str, Array] = {}
    for name, own in by_edge_set(graph, given, "mask").items():
        mask = as_mask(own, graph.edges[name].size, name)
        base = graph.base_of(name)
        masks[base] = masks[base] & mask if base in masks else mask
    return masks


class _KeptRows(NamedTuple):
    """The rising rows that stay in each filtered set, and in its reverse."""

    by_set: dict[str, Array]

    def new_rows(self, name: str, old_rows: Array) -> Array:
        """Where some rows of a filtered set now are, or -1."""
        kept = self.by_set[name]
        if not len(kept):
            return np.full(old_rows.shape, ABSENT)
        places = kept.searchsorted(old_rows)
        return np.where(kept.take(places, mode="clip") == old_rows, places, ABSENT)

    def with_moved_refs(self, table: Table) -> Table:
        """The table with its refs moved; those to a dropped edge become -1."""

        def moved(target: str, refs: Array, _: Column) -> Array:
            return self.new_rows(target, refs)

        return rewrite_refs(table, moved, targets=self.by_set)


def filter_edges(graph: AnyGraph, mask: Any) -> AnyGraph:
    """See `Graph.filter_edges`."""
    check_unpadded(graph, "filter_edges")
    kept = _KeptRows({})
    for name, own in edge_masks(graph, mask).items():
        kept.by_set[name] = np.flatnonzero(own)
        if (reverse := graph.edges[name].reverse) is not None:
            kept.by_set[reverse] = kept.by_set[name]

    nodes = {name: kept.with_moved_refs(rows) for name, rows in graph.nodes.items()}
    if edge_set_with_triplets(graph.nodes, graph.edges) in kept.by_set:
        nodes[TRIPLET] = _whole_triplets(nodes[TRIPLET], graph)
    edges = dict(graph.edges)
    for name, old in graph.edges.items():
        if name not in kept.by_set:
            edges[name] = kept.with_moved_refs(old)
        elif old.reverse_of is None:
            new = kept.with_moved_refs(_with_rows(old, kept.by_set[name]))
            edges[name] = new if isinstance(graph, Batch) else _read_only(new, old)
            if old.reverse is not None:
                edges[old.reverse] = edges[name].mirrored(name)

    if isinstance(graph, Batch):
        blocks = graph.changed_blocks(partial(_filtered_block, kept))
        return graph.replace(nodes=nodes, edges=edges, blocks=blocks)
    # A back end knows the edges as they are stored.
    return graph.replace(nodes=nodes, edges=edges, backend=None)


def _whole_triplets(triplets: NodeSet, graph: Graph) -> NodeSet:
    """The triplets that still have both of their edges."""
    check_triplets_may_go(graph)
    rows = np.flatnonzero((triplets[FIRST] != ABSENT) & (triplets[SECOND] != ABSENT))
    kept = triplets.take(rows, interleaved=triplets.interleaved)
    return kept if isinstance(graph, Batch) else kept.map(frozen)


def _with_rows(edges: Edges, rows: Array) -> Edges:
    """The set with only these rising rows, each in the hop that it was in."""
    hop_bounds = rows.searchsorted([0, *accumulate(edges.hop_sizes)])
    return edges.take(rows, interleaved=edges.interleaved).replace(
        src=take(edges.src, rows),
        dst=take(edges.dst, rows),
        hop_sizes=tuple(np.diff(hop_bounds).tolist()),
        reverse=edges.reverse,
        reverse_of=edges.reverse_of,
    )


def _read_only(edges: EdgeSet, original: EdgeSet) -> EdgeSet:
    """Rows that were taken from `original`, as a set of a graph. It holds on to no other rows."""
    has_components = edges.num_components != 1
    return EdgeSet.of(
        edges.size,
        {name: column.map(frozen) for name, column in edges.columns.items()},
        edges.src_set,
        frozen(edges.src),
        edges.dst_set,
        frozen(edges.dst),
        time=edges.time,
        refs=edges.refs,
        num_components=edges.num_components,
        interleaved=edges.interleaved,
        ids=frozen(edges.ids),
        component=frozen(edges.component) if edges.interleaved else None,
        sizes=frozen(edges.sizes) if has_components else None,
    ).replace(
        reverse=original.reverse,
        undirected=original.undirected,
        shape=original.shape,
        end_names=original.end_names,
        spellings=original.spellings,
        null=original.null,
    )


def _filtered_block(kept: _KeptRows, name: str, edges: BlockEdges) -> BlockEdges:
    if name not in kept.by_set:
        return kept.with_moved_refs(edges)
    edge_rows = kept.new_rows(name, edges.edge_rows)
    rows = np.flatnonzero(edge_rows >= 0)
    indptr = rows.searchsorted(edges.indptr)
    filtered = kept.with_moved_refs(_with_rows(edges, rows))
    return BlockEdges.sorted_as(filtered, indptr, edge_rows[rows].astype(INT32))


def keeping_edges(graph: Graph, kept: Mapping[str, Array]) -> Graph:
    """The graph with only these rising rows of some edge sets, which become the sets' `ids`."""
    masks = {}
    for name, rows in kept.items():
        masks[name] = np.zeros(graph.edges[name].size, bool)
        masks[name][rows] = True
    # Sets that were cut from others have ids that lead further back than to this graph.
    renumbered = {
        name: edges.replace(ids=np.arange(edges.size, dtype=id_dtype(edges.size)))
        for name, edges in graph.edges.items()
        if name in kept and edges.was_given("ids")
    }
    if renumbered:
        graph = graph.replace(edges={**graph.edges, **renumbered})
    return graph.filter_edges(masks)
