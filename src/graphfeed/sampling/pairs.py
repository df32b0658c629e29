"""Test node pairs against edge sets."""

from typing import Any

import numpy as np

from graphfeed.arrays.dense import offsets_of
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.sampling.index import prepared_index


class PairSet:
    """The pairs that an edge set joins; with `unit`, each from the time of its first edge."""

    def __init__(self, edges: EdgeSet, name: str, unit: np.dtype[Any] | None = None) -> None:
        self.index = prepared_index(edges, name, unit=unit)
        _ = self.index.by_neighbor  # now, not on each thread

    @classmethod
    def listed(cls, like: EdgeSet, src: Array, dst: Array, ticks: Array | None = None) -> "PairSet":
        """Checked pairs between the node sets of `like`, undirected if that is."""
        assert like.shape is not None
        nodes = dict(zip((like.src_set, like.dst_set), map(NodeSet, like.shape), strict=True))
        pairs = EdgeSet(
            like.src_set,
            src,
            like.dst_set,
            dst,
            data=None if ticks is None else {"t": ticks},
            time=None if ticks is None else "t",
            undirected=like.undirected,
        )
        name = f"{like.src_set} to {like.dst_set}"
        return cls(Graph(nodes, {name: pairs}).edge, name, None if ticks is None else ticks.dtype)

    def holds(self, src: Array, dst: Array, below: Array | None = None) -> Array:
        """Whether each pair has an edge; with `below`, one whose time is less."""
        entries = self.index.first_between(dst, src)
        found = entries >= 0
        if below is not None and self.index.edge_times is not None:
            found[found] = self.index.edge_times[entries[found]] < below[found]
        return found

    def edges_between(self, src: Array, dst: Array) -> tuple[Array, Array]:
        """Offsets by pair, and the rows of each pair's edges."""
        pairs, positions = self.index.all_between(dst, src)
        return offsets_of(np.bincount(pairs, minlength=len(src))), self.index.edge_ids(positions)
