"""The rows that an encoder may learn from."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.dense import INT64, joined, pieces
from graphfeed.arrays.times import floor_to
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, shuffled
from graphfeed.tasks.examples import as_ids
from graphfeed.tasks.given_cutoffs import as_cutoff, first_tick


class LearnedRows:
    """Which rows of each set are before a time, or among some given ones.

    A set that has neither times nor given rows may still hold rows of the future, such as
    customers who have yet to order. So its nodes are known if known rows lead to them, and its
    edges if they join known nodes. A set that nothing leads to is known as a whole.
    """

    def __init__(self, graph: Graph, before: Any, rows: Any) -> None:
        self._graph = graph
        self._unit = graph.finest_time_unit()
        self._cutoff = None if before is None else self._as_tick(before)
        self._given = {} if rows is None else self._as_masks(rows)
        self._nodes: dict[str, Array] = {}  # a mask for each node set that is limited so far
        for name, nodes in graph.nodes.items():
            if self._is_limited(name):
                self._nodes[name] = np.empty(nodes.size, bool)
                for piece in pieces(nodes.size):
                    self._nodes[name][piece] = self._own_mask(name, piece)
        while reached := self._reached():
            self._nodes.update(reached)
        limited = [name for name in graph.sets if self._is_limited(name)]
        if limited and not any(len(ids) for name in limited for ids in self.pieces(name)):
            raise ValueError("no row is left to learn from; give a later before=, or more rows=")

    def _as_tick(self, before: Any) -> int:
        if self._unit is None:
            raise ValueError("before= is given, but the graph has no times; give rows= instead")
        return first_tick(as_cutoff(before, self._unit, "before"), self._unit)

    def _as_masks(self, rows: Any) -> dict[str, Array]:
        if not isinstance(rows, Mapping):
            if len(self._graph.nodes) != 1:
                raise TypeError("the graph has several node sets; give rows as {set: ids}")
            rows = dict.fromkeys(self._graph.nodes, rows)
        masks: dict[str, Array] = {}
        for name, ids in rows.items():
            size = named(self._graph.sets, name, "set").size
            mask = masks.setdefault(self._graph.base_of(name), np.zeros(size, bool))
            mask[as_ids(ids, size, name, "rows")] = True
        return masks

    def _is_limited(self, name: str) -> bool:
        """Whether the arguments themselves say which of a set's rows are known."""
        is_timed = self._cutoff is not None and self._graph.sets[name].time is not None
        return is_timed or name in self._given

    def _own_mask(self, name: str, piece: slice) -> Array:
        rows = self._graph.sets[name]
        mask = np.ones(piece.stop - piece.start, bool)
        if name in self._given:
            mask &= self._given[name][piece]
        if self._cutoff is not None and self._unit is not None and rows.time is not None:
            times = np.asarray(rows.column(rows.time).values)[piece]
            mask &= floor_to(times, self._unit)[0] < self._cutoff
        return mask

    def _mask(self, name: str, piece: slice) -> Array:
        if name in self._nodes:
            return self._nodes[name][piece]
        mask = self._own_mask(name, piece)
        if name in self._graph.edges:
            edges = self._graph.edges[name]
            for node_set, ids in ((edges.src_set, edges.src), (edges.dst_set, edges.dst)):
                if node_set in self._nodes:
                    mask &= self._nodes[node_set][ids[piece]]
        return mask

    def _reached(self) -> dict[str, Array]:
        """The known nodes of the sets that are one step from those that are limited already."""
        reached: dict[str, Array] = {}
        for name, edges in self._graph.edges.items():
            has_limited_end = edges.src_set in self._nodes or edges.dst_set in self._nodes
            if edges.reverse_of or not (has_limited_end or self._is_limited(name)):
                continue
            for node_set, ids in ((edges.src_set, edges.src), (edges.dst_set, edges.dst)):
                if node_set not in self._nodes:
                    size = self._graph.nodes[node_set].size
                    mask = reached.setdefault(node_set, np.zeros(size, bool))
                    for piece in pieces(edges.size):
                        mask[ids[piece][self._mask(name, piece)]] = True
        return reached

    def pieces(self, name: str) -> Iterator[Array]:
        """A set's known rows in their order, some at a time."""
        for piece in pieces(self._graph.sets[name].size):
            yield piece.start + np.flatnonzero(self._mask(name, piece))

    def sample(self, name: str, most: int) -> Array:
        """Up to `most` known rows at random, rising. Other rows have no bearing on the choice."""
        count = sum(map(len, self.pieces(name)))
        if count <= most:
            return joined(list(self.pieces(name)), INT64)
        ranks = np.sort(shuffled(derive_key("encoder"), count, 0, most))
        chosen = []
        passed = 0
        for ids in self.pieces(name):
            first, last = ranks.searchsorted([passed, passed + len(ids)])
            chosen.append(ids[ranks[first:last] - passed])
            passed += len(ids)
        return joined(chosen, INT64)
