"""Triplets: the pairs of edges `k -> j`, `j -> i` between which a model takes an angle."""

import math

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.checks import named, only
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, frozen, id_dtype, take
from graphfeed.arrays.memory import room_for_files
from graphfeed.graph.adjacency import Adjacency, group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import AnyGraph, Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.triplet_set import FIRST, SECOND, SHIFT, TRIPLET, holds_triplets
from graphfeed.kernels.jit import Array
from graphfeed.kernels.triplets import list_triplets
from graphfeed.ops.arguments import check_unpadded, is_pointed_at

MOST_TRIPLETS = 2**31 - 1  # from one call
SURELY_FREE = 1 << 28  # bytes; for less, it is not worth asking how much memory is free


def triplets(graph: AnyGraph, edge_set: str | None = None) -> AnyGraph:
    """The graph or batch with the set `"triplet"`: a row for each pair of edges `k→j`, `j→i`.

    Its columns `"first"` and `"second"` are refs to those edges, sorted by `"second"` and then by
    `"first"`. An edge is not paired with its reverse, which has the ends swapped and the column
    `"shift"`, if there is one, negated. Undirected sets are listed both ways first. The new set
    replaces earlier triplets, and does not count for `graph.node`.

    Args:
        graph: A graph, or a batch that is not padded, as in `task.map(gf.triplets)`.
        edge_set: The edges' name, if there are several sets.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"graph is a {type(graph).__name__}; use task.map(gf.triplets) for a task")
    check_unpadded(graph, "triplets")
    name = _chosen_set(graph, edge_set)
    _check_name_is_free(graph)
    if graph.edges[name].undirected and _shifts(graph.edges[name], name).any():
        raise ValueError(
            f"{name!r} is undirected, so an edge has the same {SHIFT!r} both ways, but its reverse "
            "needs the negative; list each direction as a row, without undirected=True"
        )
    graph = graph.directed()
    if isinstance(graph, Batch) and not graph.whole:
        graph = graph.with_edges({})  # triplets cut across hops, so the blocks must go
    nodes = {**graph.nodes, TRIPLET: _triplet_set(graph, name)}
    if isinstance(graph, Batch):
        return graph.replace(nodes=nodes)
    return graph.replace(nodes=nodes, backend=None)  # it knows the sets as they are stored


def _chosen_set(graph: Graph, name: str | None) -> str:
    if name is None:
        names = {name: name for name, edges in graph.edges.items() if edges.reverse_of is None}
        mend = "name one with edge_set=" if names else "add edges first, as gf.radius_edges does"
        name = only(names, "edge set", mend)
    edges = named(graph.edges, name, "edge set")
    if edges.src_set != edges.dst_set:
        raise ValueError(
            f"{name!r} leads from {edges.src_set!r} to {edges.dst_set!r}, so no edge of it follows "
            "another; triplets need edges within one node set"
        )
    return name


def _check_name_is_free(graph: Graph) -> None:
    """Only earlier triplets may be replaced, and only if nothing points at them."""
    if TRIPLET not in graph.sets:
        return
    are_triplets = TRIPLET in graph.nodes and holds_triplets(TRIPLET, graph.nodes[TRIPLET])
    if not are_triplets or is_pointed_at(graph, TRIPLET):
        raise ValueError(
            f"the graph has a set called {TRIPLET!r} already, which holds other data or which "
            "edges, refs or seeds point at; give that set another name"
        )


def _shifts(edges: EdgeSet, name: str) -> Array:
    """Each edge's shift, of the width 0 if it has none. One dtype holds all, and compiles once."""
    if SHIFT not in edges:
        return np.empty((edges.size, 0))
    column = edges.column(SHIFT)
    values = column.values
    is_dense = isinstance(values, np.ndarray) and column.valid is None
    if not is_dense or values.dtype.kind not in "iuf" or column.vocabulary is not None:
        raise TypeError(
            f"{name}[{SHIFT!r}] is {column.describe()}, but triplets read it as each edge's "
            "periodic image; give numbers without gaps, or rename the column"
        )
    shifts = np.array(values, np.float64)
    return shifts.reshape(edges.size, math.prod(shifts.shape[1:]))


def _triplet_set(graph: Graph, name: str) -> NodeSet:
    edges = graph.edges[name]
    incoming = group_by(edges.dst, edges.src, graph.nodes[edges.dst_set].size)
    room = _checked_room(edges, name, incoming)
    first = buffers.empty(room, id_dtype(edges.size))
    second = buffers.empty(room, id_dtype(edges.size))
    offsets = buffers.empty(edges.size + 1, INT64)
    ends = frozen(edges.src), frozen(edges.dst)
    indptr, senders, edge_rows = incoming
    assert edge_rows is not None
    list_triplets(*ends, _shifts(edges, name), indptr, senders, edge_rows, first, second, offsets)

    def held(array: Array) -> Array:
        return array if isinstance(graph, Batch) else frozen(array)

    size = int(offsets[-1])
    ends_of_pairs = {FIRST: first[:size], SECOND: second[:size]}
    # A triplet is in its second edge's component, so their rows lie together as the edges' do.
    return NodeSet.of(
        size,
        {end: Column.of(held(rows), role="triplet") for end, rows in ends_of_pairs.items()},
        refs={FIRST: name, SECOND: name},
        num_components=graph.num_components,
        interleaved=edges.interleaved,
        component=held(take(edges.component, second[:size])) if edges.interleaved else None,
        offsets=None if edges.interleaved else held(offsets[edges.offsets]),
    )


def _checked_room(edges: EdgeSet, name: str, incoming: Adjacency) -> int:
    """How many pairs of edges meet, reverses included. Too many are refused here, at once."""
    degrees = np.diff(incoming.indptr)
    pairs = take(degrees, edges.src)
    count = int(pairs.sum())
    needed = 2 * count * id_dtype(edges.size).itemsize
    if count > MOST_TRIPLETS:
        limit = f"the limit is {MOST_TRIPLETS:,}"
    elif needed > SURELY_FREE and needed > (free := room_for_files()):
        limit = f"they take {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free"
    else:
        return count
    busiest = pairs.argmax(0, keepdims=True)
    raise ValueError(
        f"{name!r} has up to {count:,} triplets, but {limit}. Node {edges.src[busiest][0]:,}, in "
        f"component {edges.component_of(busiest)[0]:,}, has {pairs.max():,} incoming edges; use a "
        "smaller cutoff or max_neighbors, or list each batch's own with task.map(gf.triplets)"
    )
