"""Tiny batches of the commonest kind, where Python's overhead would be most of the cost.

Each equals the batch that `Expander` and `Subgraphs` make.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from graphfeed.arrays.dense import INT32, INT64
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array
from graphfeed.kernels.short_walk import EXPANDED, IDS, REACHED, SEED_ROWS, short_walk
from graphfeed.ops.selection import Selection
from graphfeed.sampling.cutoffs import graph_unit
from graphfeed.sampling.hops import salt_of
from graphfeed.sampling.steps import HopPlan
from graphfeed.sampling.tables import BARE_CONTEXT, hop_sizes_of

MOST_ROWS = 32_768


class SmallBatches:
    """Uniform draws over the in-edges of a graph with one node set, one edge set and no context."""

    @staticmethod
    def suits(graph: Graph, plan: HopPlan, selection: Selection) -> bool:
        """Whether an untimed task that is not disjoint is of that kind."""
        if (
            graph.backend
            or len(graph.sets) != 2
            or len(graph.edges) != 1
            or graph.node.size >= 2**31
        ):
            return False
        plain = all(
            len(hop) == 1
            and hop[0].fanout > 0
            and (hop[0].direction, hop[0].strategy, hop[0].weight, hop[0].where)
            == ("in", "random", None, None)
            for hop in plan.hops
        )
        whole = (
            graph.num_components == 1 and not selection.context.columns and not selection.has_refs
        )
        return plain and whole and plan.expand == "new" and bool(plan.hops)

    def __init__(self, graph: Graph, plan: HopPlan, selection: Selection, seed_ids: Array) -> None:
        self._node_name, self._edge_name = graph.sets
        self._nodes, self._edges, self._seed_ids = graph.node, graph.edge, seed_ids
        self._index = graph.edge.adjacency()
        self._node_columns, self._edge_columns = selection.sets.values()
        self._hops = np.array(
            [(salt_of(at, step), step.fanout, step.replace) for at, (step,) in enumerate(plan.hops)]
        )
        self._rows_a_seed = frontier = 1
        for (step,) in plan.hops:
            frontier *= step.fanout
            self._rows_a_seed += frontier
        self.most_examples = MOST_ROWS // self._rows_a_seed
        self._time_unit = graph_unit(graph)

    def batch(
        self,
        examples: Array,
        key: int,
        seeds: Callable[[Array], Seeds],
        in_full: Callable[[], Batch],
    ) -> Batch:
        """The batch. `seeds` makes its seed table from the seeds' rows.

        `in_full` builds it the long way, for its blocks or to name what is damaged.
        """
        room, index = len(examples) * self._rows_a_seed + 1, self._index
        out, positions = np.empty((4, room), INT32), np.empty(room, INT64)
        ends = np.empty(2 * len(self._hops) + 2, INT64)
        if not short_walk(
            index.indptr,
            index.neighbors,
            self._seed_ids,
            examples,
            key,
            self._hops,
            out,
            positions,
            ends,
        ):
            return in_full()
        counts = ends.tolist()
        ids, size = out[IDS, : counts[-2]], counts[-1]
        nodes = NodeSet.of(
            len(ids),
            self._node_columns.take(ids),
            time=self._node_columns.time,
            ids=ids,
            keys=partial(self._nodes.keys_of, ids),
            hop_sizes=partial(hop_sizes_of, counts[::2]),
        )
        edge_ids = partial(index.edge_ids, positions[:size], self._edges.size)
        edges = EdgeSet.of(
            size,
            self._edge_columns.take(edge_ids()) if self._edge_columns.columns else {},
            self._node_name,
            out[REACHED, :size],
            self._node_name,
            out[EXPANDED, :size],
            time=self._edge_columns.time,
            ids=edge_ids,
            hop_sizes=partial(hop_sizes_of, counts[3::2]),
        )
        return Batch.of(
            {self._node_name: nodes},
            {self._edge_name: edges},
            BARE_CONTEXT,
            {self._node_name: seeds(out[SEED_ROWS, : len(examples)])},
            blocks=lambda: in_full().blocks,
            time_unit=self._time_unit,
        )
