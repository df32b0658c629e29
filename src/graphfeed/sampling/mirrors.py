"""Find the edge sets that mirror one, and so give its edges away."""

import numpy as np

from graphfeed.graph.arrays import pieces
from graphfeed.graph.graph import Graph
from graphfeed.sampling.seam import seam_of


def mirrors_of(graph: Graph, name: str) -> dict[str, bool]:
    """The edge sets that give away those of `name`, itself too, and whether each is swapped.

    They are its reverse, any set that holds exactly its pairs swapped, and the reverses of those.
    """
    found = {name: False}
    for other, edges in graph.edges.items():
        if other != name and (
            name in (edges.reverse, edges.reverse_of) or _swaps(graph, name, other)
        ):
            found[other] = True
    for other, swapped in list(found.items()):
        if twin := graph.edges[other].reverse or graph.edges[other].reverse_of:
            found.setdefault(twin, not swapped)
    return found


def _swaps(graph: Graph, name: str, other: str) -> bool:
    target, edges = graph.edges[name], graph.edges[other]
    if (edges.src_set, edges.dst_set) != (target.dst_set, target.src_set):
        return False
    if edges.size == target.size and all(
        np.array_equal(edges.src[p], target.dst[p]) and np.array_equal(edges.dst[p], target.src[p])
        for p in pieces(edges.size)
    ):
        return True
    ways = (edges, name), (target, other)
    for one, two in ways:  # a few rows tell most sets apart, before any index is sorted
        indptr, neighbors, _ = graph.edges[two].adjacency()
        pairs = zip(one.src[:16], one.dst[:16], strict=True)
        if not all(b in neighbors[indptr[a] : indptr[a + 1]] for a, b in pairs):
            return False
    for one, two in ways:
        known = seam_of(graph).pairs(graph, two)
        if not all(
            known.holds(one.dst[p].copy(), one.src[p].copy()).all() for p in pieces(one.size)
        ):
            return False
    return True
