"""Padding triplets with a proper angle: at 0 or 180 degrees, an angle's gradient is NaN."""

from collections.abc import Mapping

from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.triplet_set import FIRST, SECOND, TRIPLET, edge_set_with_triplets

PATH_NODES = 3  # the padding nodes that a padding triplet needs


def point_at_a_path(
    nodes: Mapping[str, NodeSet], edges: Mapping[str, EdgeSet], real_sizes: Mapping[str, int]
) -> None:
    """In newly padded sets, make each padding triplet the path along three padding nodes."""
    name = edge_set_with_triplets(nodes, edges)
    if name is None:
        return
    path = edges[name]
    node = real_sizes[path.src_set]  # the first of the padding, as are the next two
    edge = real_sizes[name]
    triplet = real_sizes[TRIPLET]
    path.src[edge : edge + 2] = node + 1, node + 2
    path.dst[edge : edge + 2] = node, node + 1
    nodes[TRIPLET][FIRST][triplet:] = edge + 1
    nodes[TRIPLET][SECOND][triplet:] = edge
