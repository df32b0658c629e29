"""Tiny batches of the commonest kind, where Python's overhead would be most of the cost.

Each equals the batch that `Walker` and `Subgraphs` make.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64
from graphfeed.graph.batch import Batch, Seeds, label_mask
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import EdgeSet, NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.kernels.short_walk import EXPANDED, IDS, REACHED, SEED_ROWS, short_walk
from graphfeed.ops.selection import Selection
from graphfeed.sampling.cutoffs import graph_unit
from graphfeed.sampling.plan import Plan
from graphfeed.sampling.subgraphs import BARE_CONTEXT, steps_between
from graphfeed.sampling.walk import salt_of

MOST_ROWS = 32_768


class ShortWalks:
    """Uniform draws over the in-edges of a graph with one node set, one edge set and no context."""

    @staticmethod
    def suits(graph: Graph, plan: Plan, selection: Selection) -> bool:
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

    def __init__(self, graph: Graph, plan: Plan, selection: Selection, seed_ids: Array) -> None:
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
        self._refs = {"node": self._node_name}

    def batch(
        self,
        examples: Array,
        key: int,
        label: Column | None,
        keys: Callable[[], Any],
        in_full: Callable[[], Batch],
    ) -> Batch:
        """The batch.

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
        nodes = NodeSet.assemble(
            {
                "keys": partial(self._nodes.keys_of, ids),
                "hop_sizes": partial(steps_between, counts[::2]),
            },
            size=counts[-2],
            ids=ids,
            _columns=self._node_columns.take(ids),
            **self._node_columns.roles,
        )
        edge_ids = partial(index.edge_ids, positions[:size], self._edges.size)
        edges = EdgeSet.assemble(
            {"ids": edge_ids, "hop_sizes": partial(steps_between, counts[3::2])},
            size=size,
            src=out[REACHED, :size],
            dst=out[EXPANDED, :size],
            src_set=self._node_name,
            dst_set=self._node_name,
            _columns=self._edge_columns.take(edge_ids()) if self._edge_columns.columns else {},
            **self._edge_columns.roles,
        )
        columns = {"node": Column.of(out[SEED_ROWS, : len(examples)])}
        if label is not None:
            columns["label"] = label
        seeds = Seeds.assemble(
            {"keys": keys, **label_mask(label)},
            size=len(examples),
            example=examples,
            refs=self._refs,
            _columns=columns,
        )
        return Batch.assemble(
            {"blocks": lambda: in_full().blocks},
            nodes={self._node_name: nodes},
            edges={self._edge_name: edges},
            seeds={self._node_name: seeds},
            context=BARE_CONTEXT,
            time_unit=self._time_unit,
        )
