"""The seam between tasks and a graph's index: draw edges for these nodes."""

from typing import NamedTuple

from graphfeed.graph import buffers
from graphfeed.graph.arrays import INT64, damaged, spans
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.uniform import draw_uniform, lay_out
from graphfeed.sampling.plan import MOST_DRAWS, Step


class Draws(NamedTuple):
    """Node `i` drew the entries `offsets[i]:offsets[i + 1]`."""

    offsets: Array
    reached: Array  # the node at the far end of each drawn edge
    positions: Array  # `Neighborhoods.edge_ids` turns these into edge rows


class Neighborhoods:
    """The edges that one step can draw."""

    def __init__(self, graph: Graph, step: Step) -> None:
        self.step = step
        self._edges = graph.edges[step.edge_set]
        self._index = self._edges.adjacency(step.direction)
        self._num_neighbors = graph.nodes[step.ends(graph)[1]].size
        self._what = f"the index of {step.edge_set!r}"

    def draw(self, nodes: Array, states: Array) -> Draws:
        """Draw for each node, from its own random stream."""
        index, step = self._index, self.step
        starts, counts = spans(index.indptr, len(index.neighbors), nodes, self._what)
        offsets = lay_out(counts, step.fanout, step.replace)
        total = int(offsets[-1])
        if total > MOST_DRAWS:
            raise ValueError(
                f"one hop would draw {total:,} edges of {step.edge_set!r}; "
                "use smaller fanouts or batches"
            )
        positions = buffers.empty(total, INT64)
        reached = buffers.empty(total, index.neighbors.dtype)
        bad = draw_uniform(
            starts,
            counts,
            states,
            offsets,
            step.fanout,
            step.replace,
            index.neighbors,
            self._num_neighbors,
            positions,
            reached,
        )
        if bad != OK:
            raise damaged(self._what, f"node {reached[bad]}")
        return Draws(offsets, reached, positions)

    def edge_ids(self, positions: Array) -> Array:
        """The edge rows of drawn positions."""
        return self._index.edge_ids(positions, self._edges.size)
