"""Partitions are equal ranges of each set's rows. A node's edges belong to its partition."""

from collections.abc import Sequence

import numpy as np

from graphfeed.arrays.dense import INT64, frozen, id_dtype, pieces, some_pieces, take
from graphfeed.arrays.spool import Space, Spool
from graphfeed.graph.adjacency import Adjacency, group_by, without_listed_mirrors
from graphfeed.graph.edges import Direction, EdgeSet
from graphfeed.kernels.jit import Array

MOST_PARTITIONS = 4096


def partition_bounds(size: int, count: int) -> Array:
    """Where each of `count` partitions of `size` rows starts, and the total."""
    return np.array([size * at // count for at in range(count + 1)], INT64)


def by_partition(homes: Array, count: int) -> list[Array]:
    """For each of `count` partitions, the rising places at which `homes` names it."""
    bounds, _, order = group_by(homes, homes, count)
    assert order is not None
    return np.split(order, bounds[1:-1])


def partition_index(
    edges: EdgeSet, direction: Direction, number: int, count: int, space: Space
) -> Adjacency:
    """One partition's part of an index, built from a scan of the edges. Its nodes count from 0."""
    owners, others, size = edges.ends(direction)
    first, stop = partition_bounds(size, count)[number : number + 2].tolist()
    spools = [Spool(space) for _ in range(3)]
    for piece in some_pieces(edges.size):
        near, far = owners[piece], others[piece]
        own = np.flatnonzero((first <= near) & (near < stop))
        parts = [near[own] - first, far[own], (own + piece.start).astype(id_dtype(edges.size))]
        if edges.undirected:  # mirrors go among the others, in the order of their rows
            swapped = np.flatnonzero((first <= far) & (far < stop) & (near != far))
            order = np.concatenate([own, swapped]).argsort(kind="stable")
            mirrors = far[swapped] - first, near[swapped], ~(swapped + piece.start)
            parts = [
                np.concatenate(pair, dtype=pair[0].dtype)[order]
                for pair in zip(parts, mirrors, strict=True)
            ]
        for spool, part in zip(spools, parts, strict=True):
            spool.append(part)
    near, far, rows = (spool.finish() for spool in spools)
    indptr, neighbors, entries = group_by(near, far, stop - first, allocate=space.allocate)
    assert entries is not None
    index = Adjacency(indptr, neighbors, ids := space.allocate(len(rows), rows.dtype))
    for piece in pieces(len(rows)):
        ids[piece] = take(rows, entries[piece])
    if edges.undirected:
        times = edges[edges.time] if edges.time else None
        index = without_listed_mirrors(index, times, space.allocate)
    return index.map(frozen)


def joined_index(parts: Sequence[Adjacency], space: Space) -> Adjacency:
    """The whole index, from each partition's."""
    indptr, neighbors, ids = (Spool(space) for _ in range(3))
    indptr.append(np.zeros(1, INT64))
    for part in parts:
        assert part.ids is not None
        for piece in pieces(len(part.indptr) - 1):
            indptr.append(part.indptr[1:][piece] + neighbors.size)
        neighbors.append(part.neighbors)
        ids.append(part.ids)
    return Adjacency(indptr.finish(), neighbors.finish(), ids.finish())
