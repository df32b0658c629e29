"""Test node pairs against edge sets, and find the sets that mirror one."""

from typing import Any

import numpy as np

from graphfeed.graph.arrays import pieces
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import EdgeSet, NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.sampling.views import view_of


class PairSet:
    """The pairs that an edge set joins; with `unit`, each from the time of its first edge."""

    def __init__(self, edges: EdgeSet, name: str, unit: np.dtype[Any] | None = None) -> None:
        self.view = view_of(edges, name, unit=unit)
        _ = self.view.by_neighbor  # now, not on each thread

    @classmethod
    def listed(cls, like: EdgeSet, src: Array, dst: Array, ticks: Array | None = None) -> "PairSet":
        """Checked pairs between the node sets of `like`, undirected if that is."""
        assert like.shape is not None
        nodes = dict(zip((like.src_set, like.dst_set), map(NodeSet, like.shape), strict=True))
        options: dict[str, Any] = {} if ticks is None else {"data": {"t": ticks}, "time": "t"}
        pairs = EdgeSet(like.src_set, src, like.dst_set, dst, undirected=like.undirected, **options)
        name = f"{like.src_set} to {like.dst_set}"
        return cls(Graph(nodes, {name: pairs}).edge, name, None if ticks is None else ticks.dtype)

    def holds(self, src: Array, dst: Array, below: Array | None = None) -> Array:
        """Whether each pair has an edge; with `below`, one whose time is less."""
        entries = self.view.first_between(dst, src)
        found = entries >= 0
        if below is not None and self.view.stamps is not None:
            found[found] = self.view.stamps[entries[found]] < below[found]
        return found


def mirrors_of(graph: Graph, name: str) -> dict[str, bool]:
    """The edge sets that give away those of `name`, itself too, and whether each is swapped.

    They are its reverse, any set that holds exactly its pairs swapped, and the reverses of those.
    """
    target, found = graph.edges[name], {name: False}
    for other, edges in graph.edges.items():
        if other != name and (
            name in (edges.reverse, edges.reverse_of) or _swaps(target, edges, name, other)
        ):
            found[other] = True
    for other, swapped in list(found.items()):
        if twin := graph.edges[other].reverse or graph.edges[other].reverse_of:
            found.setdefault(twin, not swapped)
    return found


def _swaps(target: EdgeSet, edges: EdgeSet, name: str, other: str) -> bool:
    if (edges.src_set, edges.dst_set) != (target.dst_set, target.src_set):
        return False
    if np.array_equal(edges.src, target.dst) and np.array_equal(edges.dst, target.src):
        return True
    for rows in (slice(16), None):  # a few rows tell most sets apart, before any index is sorted
        for one, two, label in ((edges, target, name), (target, edges, other)):
            if rows is not None:
                index = two.adjacency()
                pairs = zip(one.src[rows], one.dst[rows], strict=True)
                held = all(
                    b in index.neighbors[index.indptr[a] : index.indptr[a + 1]] for a, b in pairs
                )
            else:
                known = PairSet(two, label)
                held = all(
                    known.holds(one.dst[p].copy(), one.src[p].copy()).all()
                    for p in pieces(one.size)
                )
            if not held:
                return False
    return True
