"""Edges in the order of a sparse matrix, which is that of PyG's subgraph loaders' batches."""

from typing import NamedTuple

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, frozen, id_dtype, owners_of, spans, take
from graphfeed.graph.adjacency import Adjacency, group_by
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import node_streams
from graphfeed.kernels.uniform import draw_uniform, lay_out
from graphfeed.ops.induce import Induced, Members, entries_among, plain_spans

_SORTED_ALREADY = frozen(np.empty(0, INT32))
_ONE_EXAMPLE = np.zeros(1, INT64)


class Reached(NamedTuple):
    """The far ends of some drawn edges."""

    nodes: Array
    places: Array  # of each one's near end, among the nodes that drew


class SortedEdges:
    """Edges sorted by one end, the near one, and then by the far one.

    A position is an edge's place in that order.
    """

    def __init__(self, index: Adjacency) -> None:
        self.index = index.map(frozen)
        self.num_nodes = len(index.indptr) - 1
        self.num_edges = len(index.neighbors)

    @classmethod
    def of(cls, near: Array, far: Array, num_nodes: int) -> "SortedEdges":
        """Sort by the far ends and then, stably, by the near ones."""
        by_far = group_by(far, near, num_nodes)
        by_near = group_by(by_far.neighbors, owners_of(by_far.indptr), num_nodes)
        assert by_far.ids is not None and by_near.ids is not None
        return cls(by_near._replace(ids=take(by_far.ids, by_near.ids)))

    def edge_ids(self, positions: Array) -> Array:
        """Where these edges were before sorting."""
        return self.index.edge_ids(positions, self.num_edges)

    def among(self, nodes: Array, bounds: Array | None = None) -> Induced:
        """The edges among distinct nodes, by their places; with `bounds`, within each such run."""
        nodes = nodes.astype(id_dtype(self.num_nodes), copy=False)
        members = Members.of(nodes)
        if bounds is not None:
            members = members._replace(bounds=bounds)
        runs = plain_spans(*self._spans(nodes))
        return entries_among(
            self.index, runs, members, members, self.num_nodes, lambda: _SORTED_ALREADY
        )

    def draw(self, nodes: Array, fanout: int, key: int, hop: int, replace: bool = False) -> Reached:
        """Draw uniformly for each listing of a node by itself, unlike `Neighbors`.

        A node with at most `fanout` edges takes each of them once, even with `replace`.
        """
        starts, counts = self._spans(nodes)
        states = node_streams(key, hop, _ONE_EXAMPLE, NO_ROWS, np.arange(len(nodes)))
        if not replace:
            return self._draw(starts, counts, states, fanout, False)
        has_more = counts > fanout
        repeating = self._draw(starts, counts * has_more, states, fanout, True)
        whole = self._draw(starts, counts * ~has_more, states, fanout, False)
        return Reached(*map(np.concatenate, zip(repeating, whole, strict=True)))

    def _draw(
        self, starts: Array, counts: Array, states: Array, fanout: int, replace: bool
    ) -> Reached:
        offsets = lay_out(counts, fanout, replace)
        positions = buffers.empty(offsets[-1], INT64)
        draw_uniform(starts, counts, states, offsets, fanout, replace, positions)
        return Reached(take(self.index.neighbors, positions), owners_of(offsets))

    def _spans(self, nodes: Array) -> tuple[Array, Array]:
        return spans(self.index.indptr, self.num_edges, nodes, "an index")


def distinct(values: Array) -> Array:
    """As `np.unique`, whose hashing takes several times as long as this sort."""
    values = np.sort(values, axis=None)
    is_first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return values[is_first]
