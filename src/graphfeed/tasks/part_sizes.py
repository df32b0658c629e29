"""The most rows that a few parts of a graph can have together, for a padded loader's budget."""

from collections.abc import Iterator, Mapping

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, some_pieces
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.ops.metis import NO_PART
from graphfeed.ops.selection import Selection
from graphfeed.ops.shapes import Axis, Shape, set_axis
from graphfeed.tasks.long_rows import value_counts


class PartSizes:
    """Bounds for batches of any `batch_size` of `num_parts` parts."""

    def __init__(self, parts: Mapping[str, Array], num_parts: int, batch_size: int) -> None:
        self._parts = parts
        self._num_parts = num_parts
        self._batch_size = batch_size

    def most_rows(self, graph: Graph, selection: Selection, in_time: Mapping[str, Array]) -> Shape:
        """For each set, and each of its ragged columns. `in_time` marks the edges that count."""
        most = {}
        for name, parts in self._parts.items():
            rows = np.flatnonzero(parts != NO_PART)
            for axis, counts in _counts(name, selection.sets[name].columns, rows):
                most[axis] = self._of_largest(np.bincount(parts[rows], counts))
        for name, edges in graph.edges.items():
            found: dict[Axis, list[tuple[Array, Array]]] = {}
            for rows, pairs in self._pairs_of_parts(edges, in_time[name]):
                for axis, counts in _counts(name, selection.sets[name].columns, rows):
                    found.setdefault(axis, []).append(_totals(pairs, counts))
            for axis, own in found.items():
                pairs, counts = map(np.concatenate, zip(*own, strict=True))
                most[axis] = self._most_between(*_totals(pairs, counts))
            most[set_axis(name)] += 1  # kgcnn needs a padding edge in every batch
        return most

    def _pairs_of_parts(self, edges: EdgeSet, in_time: Array) -> Iterator[tuple[Array, Array]]:
        """In pieces: each usable direction's row, and a number for its two ends' parts."""
        index = edges.adjacency()
        for piece in some_pieces(len(index.neighbors)):
            entries = np.arange(piece.start, piece.stop)
            rows = index.edge_ids(entries, edges.size)
            src = self._parts[edges.src_set][index.neighbors[piece]]
            dst = self._parts[edges.dst_set][index.indptr.searchsorted(entries, "right") - 1]
            kept = (src != NO_PART) & (dst != NO_PART) & in_time[rows]
            yield rows[kept], dst[kept].astype(INT64) * self._num_parts + src[kept]

    def _most_between(self, pairs: Array, counts: Array) -> int:
        """A part brings its own edges, and at worst those from the parts that send it most."""
        dst, src = np.divmod(pairs, max(self._num_parts, 1))
        order = np.lexsort((-counts, src != dst, dst))  # by part: its own, then the most first
        dst, counts = dst[order], counts[order]
        is_met = np.arange(len(dst)) - dst.searchsorted(dst) < self._batch_size
        return self._of_largest(np.bincount(dst[is_met], counts[is_met]))

    def _of_largest(self, by_part: Array) -> int:
        return int(np.sort(by_part)[::-1][: self._batch_size].sum())


def _counts(name: str, columns: Mapping[str, Column], rows: Array) -> Iterator[tuple[Axis, Array]]:
    """What each of these rows of a set adds to each of the set's axes."""
    yield set_axis(name), np.ones(len(rows))
    for key, column in columns.items():
        for level, counts in enumerate(value_counts(column.levels(), rows, rows + 1)):
            yield set_axis(name).values(key, level), counts


def _totals(keys: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct keys, and the sum of each one's counts."""
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, counts)
