"""The adjacency index: an edge set's rows, grouped by the node at one end."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.dense import (
    INT64,
    Allocate,
    damaged,
    frozen,
    id_dtype,
    offsets_of,
    pieces,
    take,
)
from graphfeed.arrays.times import as_ticks
from graphfeed.kernels.index import count_buckets, drop_listed_mirrors, fill_buckets, sort_buckets
from graphfeed.kernels.jit import OK, Array

ENTRIES_A_BUCKET = 1 << 16  # on average; sorted within the cache


class Adjacency(NamedTuple):
    """Node `v` has the entries `indptr[v]:indptr[v + 1]`, in the order of their rows."""

    indptr: Array
    neighbors: Array
    ids: Array | None  # each entry's edge row; None where entries and rows coincide

    def edge_ids(self, positions: Array, num_edges: int) -> Array:
        """The edge rows of these entries."""
        if self.ids is None:
            return positions.astype(id_dtype(num_edges), copy=False)
        return take(self.ids, positions)

    def degrees(self) -> Iterator[Array]:
        """Each node's number of entries, a piece of the nodes at a time."""
        starts, stops = self.indptr[:-1], self.indptr[1:]
        return (stops[nodes] - starts[nodes] for nodes in pieces(len(starts)))

    def largest_degree(self) -> int:
        """The most entries that a node has."""
        return max((int(piece.max()) for piece in self.degrees()), default=0)

    def map(self, function: Callable[[Array], Array]) -> "Adjacency":
        """The index with `function` applied to each array."""
        ids = None if self.ids is None else function(self.ids)
        return Adjacency(function(self.indptr), function(self.neighbors), ids)


def group_by(
    owners: Array,
    others: Array,
    num_owners: int,
    *,
    both_ways: bool = False,
    allocate: Allocate = np.empty,
) -> Adjacency:
    """Sort `others` by `owners`, stably, in linear time.

    With `both_ways`, each pair but a loop is also entered swapped, under the id `~row`.
    """
    owners, others = frozen(owners), frozen(others)
    shift = min((ENTRIES_A_BUCKET * num_owners // max(len(owners), 1)).bit_length(), 16)
    shift = max(min(shift, num_owners.bit_length()), min(num_owners.bit_length() - 11, 16))
    counts = np.zeros((num_owners + (1 << shift) - 1) >> shift, INT64)
    if (bad := count_buckets(owners, others, both_ways, num_owners, shift, counts)) != OK:
        raise damaged("an edge's end", f"row {bad}")
    bounds = offsets_of(counts)
    total, largest = int(bounds[-1]), int(counts.max(initial=0))
    dtypes = others.dtype, id_dtype(len(owners))
    places = allocate(total, np.dtype(np.uint16))
    neighbors, ids = (allocate(total, dtype) for dtype in dtypes)
    fill_buckets(owners, others, both_ways, shift, bounds.copy(), places, neighbors, ids)
    indptr = allocate(num_owners + 1, INT64)
    spare_neighbors, spare_ids = (allocate(largest, dtype) for dtype in dtypes)
    sort_buckets(bounds, shift, places, neighbors, ids, spare_neighbors, spare_ids, indptr)
    return Adjacency(indptr, neighbors, ids)


def without_listed_mirrors(index: Adjacency, times: Array | None, allocate: Allocate) -> Adjacency:
    """Drop, in place, each `~row` entry that a row of the same time repeats."""
    assert index.ids is not None
    table = allocate(2 * (4 * index.largest_degree() + 1), INT64).reshape(-1, 2)
    times = frozen(np.empty(0, INT64) if times is None else as_ticks(times))
    kept = drop_listed_mirrors(index.indptr, index.neighbors, index.ids, times, table)
    return Adjacency(index.indptr, index.neighbors[:kept], index.ids[:kept])
