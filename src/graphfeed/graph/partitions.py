"""Partitions are equal ranges of each set's rows. A node's edges belong to its partition."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT64, frozen, id_dtype, pieces, some_pieces, take
from graphfeed.arrays.spool import Space, Spool
from graphfeed.graph.adjacency import Adjacency, group_by, without_listed_mirrors
from graphfeed.graph.edges import Direction, EdgeSet, Ends
from graphfeed.kernels.jit import Array

MOST_PARTITIONS = 4096


def partition_bounds(size: int, count: int) -> Array:
    """Where each of `count` partitions of `size` rows starts, and the total."""
    return np.array([size * at // count for at in range(count + 1)], INT64)


def by_partition(homes: Array, count: int) -> list[Array]:
    """For each of `count` partitions, the rising places at which `homes` names it."""
    grouped = group_by(homes, homes, count)
    assert grouped.ids is not None
    return np.split(grouped.ids, grouped.indptr[1:-1])


class _Entries(NamedTuple):
    """Entries of a partition's index, before they are grouped."""

    owners: Array  # counted from the partition's first node
    neighbors: Array
    rows: Array  # `~row` for an undirected row's swapped direction


def _entries_in(edges: EdgeSet, ends: Ends, piece: slice, nodes: range) -> _Entries:
    """The entries that some nodes own in a piece of the edges, in the order of their rows."""
    owners = ends.owners[piece]
    neighbors = ends.neighbors[piece]
    own = np.flatnonzero((nodes.start <= owners) & (owners < nodes.stop))
    rows = (own + piece.start).astype(id_dtype(edges.size))
    stored = _Entries(owners[own] - nodes.start, neighbors[own], rows)
    if not edges.undirected:
        return stored
    is_own_backwards = (nodes.start <= neighbors) & (neighbors < nodes.stop)
    back = np.flatnonzero(is_own_backwards & (owners != neighbors))  # a loop has one direction
    swapped = _Entries(neighbors[back] - nodes.start, owners[back], ~(back + piece.start))
    order = np.concatenate([own, back]).argsort(kind="stable")
    merged = [
        np.concatenate([forwards, backwards], dtype=forwards.dtype)[order]
        for forwards, backwards in zip(stored, swapped, strict=True)
    ]
    return _Entries(*merged)


def partition_index(
    edges: EdgeSet, direction: Direction, number: int, count: int, space: Space
) -> Adjacency:
    """One partition's part of an index, built from a scan of the edges. Its nodes count from 0."""
    ends = edges.ends(direction)
    first, stop = partition_bounds(ends.num_owners, count)[number : number + 2].tolist()
    spools = [Spool(space) for _ in _Entries._fields]
    for piece in some_pieces(edges.size):
        entries = _entries_in(edges, ends, piece, range(first, stop))
        for spool, part in zip(spools, entries, strict=True):
            spool.append(part)
    found = _Entries(*(spool.finish() for spool in spools))

    grouped = group_by(found.owners, found.neighbors, stop - first, allocate=space.allocate)
    assert grouped.ids is not None
    # Those ids count among the partition's entries, and must count among all edges.
    ids = space.allocate(len(found.rows), found.rows.dtype)
    for piece in pieces(len(ids)):
        ids[piece] = take(found.rows, grouped.ids[piece])
    index = Adjacency(grouped.indptr, grouped.neighbors, ids)
    if edges.undirected:
        times = edges[edges.time] if edges.time else None
        index = without_listed_mirrors(index, times, space.allocate)
    return index.map(frozen)


def joined_index(parts: Sequence[Adjacency], space: Space) -> Adjacency:
    """The whole index, from each partition's."""
    indptr = Spool(space)
    neighbors = Spool(space)
    ids = Spool(space)
    indptr.append(np.zeros(1, INT64))
    for part in parts:
        assert part.ids is not None
        for piece in pieces(len(part.indptr) - 1):
            indptr.append(part.indptr[1:][piece] + neighbors.size)
        neighbors.append(part.neighbors)
        ids.append(part.ids)
    return Adjacency(indptr.finish(), neighbors.finish(), ids.finish())
