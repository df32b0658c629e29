"""Point clouds, which have no edge set, for frameworks whose graphs always have one."""

import numpy as np

from graphfeed.arrays.dense import INT32, INT64
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import AnyGraph, Graph


def is_cloud(graph: Graph) -> bool:
    """Whether it has the set `"node"` and no other."""
    return list(graph.nodes) == ["node"] and not graph.edges


def with_an_edge_set(graph: AnyGraph) -> AnyGraph:
    """The graph; with an empty set `"edge"`, if it has one node set and no edge set."""
    if len(graph.nodes) != 1 or graph.edges:
        return graph
    (name,) = graph.nodes
    count = graph.num_components
    ends = np.empty(0, INT32)
    sizes = np.zeros(count, INT64)
    edges = EdgeSet.of(0, {}, name, ends, name, ends, num_components=count, sizes=sizes)
    return graph.replace(edges={"edge": edges})
