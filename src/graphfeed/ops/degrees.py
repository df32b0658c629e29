"""How many edges each node has."""

import numpy as np

from graphfeed.arrays.checks import named, one_of, only
from graphfeed.arrays.dense import INT64
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import Direction
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.ops.arguments import check_on_host


def degrees(graph: Graph, edge_set: str | None, direction: Direction) -> Array:
    """See `Graph.degrees`."""
    check_on_host(graph, "degrees")
    one_of(direction, ("in", "out"), "direction")
    if edge_set is None:
        edges = only(graph.edges, "edge set", "give edge_set=")
    else:
        edges = named(graph.edges, edge_set, "edge set")
    # Only its index knows the usable directions of an undirected set.
    if edges.undirected or (not isinstance(graph, Batch) and direction in edges.indexes):
        return np.diff(edges.adjacency(direction).indptr)
    ends = edges.dst if direction == "in" else edges.src
    node_set = edges.dst_set if direction == "in" else edges.src_set
    if isinstance(graph, Batch) and graph.padded:
        ends = ends[edges.mask]
    return np.bincount(ends, minlength=graph.nodes[node_set].size).astype(INT64, copy=False)
