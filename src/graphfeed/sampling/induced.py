"""The eligible edges among a batch's nodes: all of them, or those that a sampler lists."""

from typing import NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, owners_of
from graphfeed.arrays.numbering import Numbering, find_rows, writable
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.edges import Direction
from graphfeed.kernels.jit import Array
from graphfeed.sampling.eligible import ENTRIES_A_LOOKUP, Entries, Frontier, entries_in_spans
from graphfeed.sampling.tables import PickedNodes, first_listed
from graphfeed.sampling.visible import Visibility


class BatchEdges(NamedTuple):
    """Edges between rows of a batch."""

    src: Array
    dst: Array
    ids: Array  # in the source graph

    def take(self, rows: Array) -> "BatchEdges":
        """Some of them."""
        return BatchEdges(self.src[rows], self.dst[rows], self.ids[rows])

    def then(self, others: "BatchEdges") -> "BatchEdges":
        """These, and then the others."""
        return BatchEdges(*map(np.concatenate, zip(self, others, strict=True)))


NO_EDGES = BatchEdges(NO_ROWS, NO_ROWS, NO_ROWS)


class _OneWay:
    """An edge set's eligible edges among a batch's nodes, as the index in one direction has them.

    Near nodes own the entries, and far nodes are at their other ends.
    """

    def __init__(
        self, visibility: Visibility, picked: PickedNodes, edge_set: str, direction: Direction
    ) -> None:
        self._source = visibility.indexed.neighborhoods(edge_set, direction)
        self._near = _frontier(picked, self._source.near_set)
        self._far = _frontier(picked, self._source.far_set)
        self._eligible = visibility.of_edges(self._source, self._near)

    def all_of(self, near_rows: Array) -> BatchEdges:
        """Every such edge of some near nodes, each node's in the order of the index.

        A node with few edges scans them. A hub looks up each far node of its group instead, so that
        the work is bounded by the batch's size, and not by the hub's.
        """
        near_groups = _groups_of(self._near)[near_rows]
        far_groups = _groups_of(self._far)
        num_groups = max(near_groups.max(initial=0), far_groups.max(initial=0)) + 1
        by_group = group_by(far_groups, np.arange(len(far_groups), dtype=INT32), int(num_groups))
        firsts = by_group.indptr[near_groups]
        lasts = by_group.indptr[near_groups + 1]
        is_hub = self._eligible.counts[near_rows] > ENTRIES_A_LOOKUP * (lasts - firsts)
        entries, far_rows = self._scan(near_rows[~is_hub])
        if is_hub.any():
            pairs = entries_in_spans(firsts[is_hub], lasts[is_hub])
            hub_entries, hub_far_rows = self._look_up(
                near_rows[is_hub][pairs.places], by_group.neighbors[pairs.positions]
            )
            entries = Entries(*map(np.concatenate, zip(entries, hub_entries, strict=True)))
            order = np.lexsort((entries.positions, entries.places))
            entries = entries.where(order)
            far_rows = np.concatenate([far_rows, hub_far_rows])[order]
        return self._as_edges(entries, far_rows)

    def between(self, near_rows: Array, far_rows: Array) -> BatchEdges:
        """Every such edge between some distinct pairs of rows."""
        return self._as_edges(*self._look_up(near_rows, far_rows))

    def _scan(self, near_rows: Array) -> tuple[Entries, Array]:
        unused_states = np.zeros(len(near_rows), np.uint64)
        draws = self._source.draw_from(self._eligible.take(near_rows), -1, unused_states)
        entries = Entries(near_rows[owners_of(draws.offsets)], draws.positions)
        groups = self._near.groups[entries.places] if len(self._near.groups) else NO_ROWS
        far_rows = _rows_among(self._far, draws.reached, groups)
        return entries.where(far_rows >= 0), far_rows[far_rows >= 0]

    def _look_up(self, near_rows: Array, far_rows: Array) -> tuple[Entries, Array]:
        pairs, positions = self._source.index.all_between(
            self._near.nodes[near_rows], self._far.nodes[far_rows]
        )
        entries = Entries(near_rows[pairs], positions)
        is_eligible = self._eligible.holds(entries)
        return entries.where(is_eligible), far_rows[pairs[is_eligible]]

    def _as_edges(self, entries: Entries, far_rows: Array) -> BatchEdges:
        near_rows = entries.places.astype(INT32)
        ids = self._source.edge_ids(entries.positions)
        if self._source.step.direction == "in":
            return BatchEdges(far_rows, near_rows, ids)
        return BatchEdges(near_rows, far_rows, ids)


class EdgesAmong:
    """One edge set's edges among the visible nodes of a batch, each within one group.

    An edge is eligible if `Neighbors` could draw it from one of its ends.
    """

    def __init__(self, visibility: Visibility, picked: PickedNodes, name: str) -> None:
        self._edges = visibility.indexed.graph.edges[name]
        self._sources = _frontier(picked, self._edges.src_set)
        self._destinations = _frontier(picked, self._edges.dst_set)
        self._inward = _OneWay(visibility, picked, name, "in")
        # A node of the seed's own time may be expanded, but not reached from other nodes. So its
        # out-edges are the only ones that their destinations do not see.
        late = visibility.too_late(self._edges.src_set, self._sources.nodes, self._sources.groups)
        late = late[late >= self._sources.num_seeds]
        self._from_late = NO_EDGES
        if len(late):
            self._from_late = _OneWay(visibility, picked, name, "out").all_of(late)

    def all(self, in_groups: Array | None = None) -> BatchEdges:
        """Every one, by destination; with a mask, those of the groups that it marks."""
        rows = np.arange(len(self._destinations.nodes), dtype=INT32)
        from_late = self._from_late
        if in_groups is not None:
            is_wanted = in_groups[_groups_of(self._destinations)]
            rows = rows[is_wanted]
            from_late = from_late.take(is_wanted[from_late.dst])
        edges = self._inward.all_of(rows)
        if not len(from_late.ids):
            return edges
        edges = _distinct(edges.then(from_late))
        return edges.take(edges.dst.argsort(kind="stable"))

    def listed(self, ids: Array, groups: Array) -> tuple[BatchEdges, Array]:
        """Those with these ids in these groups, as first listed; and where each was listed."""
        places = np.arange(len(ids))
        src, dst = self._edges.src[ids], self._edges.dst[ids]
        if self._edges.undirected:  # each as it is stored, and then swapped
            places = places.repeat(2)
            src, dst = np.stack([src, dst], 1).ravel(), np.stack([dst, src], 1).ravel()
        groups = groups[places] if len(groups) else groups
        src_rows = _rows_among(self._sources, src, groups)
        dst_rows = _rows_among(self._destinations, dst, groups)
        inside = np.flatnonzero((src_rows >= 0) & (dst_rows >= 0))
        wanted = BatchEdges(src_rows, dst_rows, ids[places]).take(inside)
        pairs = wanted.take(first_listed(Numbering(INT32).add(wanted.src, wanted.dst)))
        eligible = self._inward.between(pairs.dst, pairs.src).then(self._from_late)
        # An edge's id and its destination's row tell its group and its direction.
        found = find_rows(wanted.ids, eligible.ids, wanted.dst, eligible.dst)
        kept = np.unique(found[found >= 0])
        return wanted.take(kept), places[inside[kept]]


def _frontier(picked: PickedNodes, node_set: str) -> Frontier:
    rows = picked.rows[node_set]
    return Frontier(rows.ids(), rows.groups(), picked.ends[node_set][0])


def _groups_of(nodes: Frontier) -> Array:
    """Each node's group, where a batch that is not disjoint is group 0."""
    return nodes.groups if len(nodes.groups) else np.zeros(len(nodes.nodes), INT32)


def _rows_among(nodes: Frontier, ids: Array, groups: Array) -> Array:
    """Each id's row among the nodes of its group, or -1."""
    return find_rows(nodes.nodes, ids, nodes.groups, groups)


def _distinct(edges: BatchEdges) -> BatchEdges:
    return edges.take(first_listed(Numbering(INT64).add(writable(edges.ids), edges.dst)))
