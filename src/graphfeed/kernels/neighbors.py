"""Read the neighbors of drawn entries. Nearly each is a cache miss, so they are prefetched."""

from graphfeed.kernels.gather import first_outside
from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import OK, Array, I, U, inner, kernel
from graphfeed.kernels.renumber import direct_row

AHEAD = 64  # draws between prefetching a neighbor and reading it
NUMBERED_AFTER = 32  # draws between that and numbering it
DAMAGED = -1
LEAST_RUN = 8  # positions; one prefetch serves so many
RUNS_AHEAD = 384  # positions, so that a score of runs are on their way at once


@inner
def read_neighbors(neighbors: Array, limit: int, positions: Array, reached: Array) -> bool:
    """Read at positions that lie in checked spans. False if a neighbor is not below `limit`."""
    for i in range(len(positions)):
        if i + AHEAD < len(positions):
            prefetch(neighbors, positions[U(i + AHEAD)])
        reached[i] = neighbors[U(positions[i])]
    return first_outside(reached, limit) == OK


@inner
def number_neighbors(
    neighbors: Array,
    positions: Array,
    table: Array,
    base: int,
    seen: Array,
    count: int,
    rows: Array,
) -> int:
    """`read_neighbors` and then `number_direct`, in one loop so that their waits overlap.

    Returns the new count, or `DAMAGED`.
    """
    for i in range(min(NUMBERED_AFTER, len(positions))):
        rows[i] = neighbors[U(positions[i])]
    for i in range(len(positions)):
        read = i + NUMBERED_AFTER
        if read < len(positions):
            if read + AHEAD < len(positions):
                prefetch(neighbors, positions[U(read + AHEAD)])
            rows[U(read)] = neighbor = neighbors[U(positions[U(read)])]
            prefetch(table, neighbor)
        node = rows[i]
        if U(I(node)) >= U(len(table)):
            return DAMAGED
        rows[i], count = direct_row(node, table, base, seen, count)
    return count


@kernel
def gather_near(values: Array, positions: Array, out: Array) -> None:
    """`out[i] = values[positions[i]]`, for checked positions in runs, as a node's latest are."""
    for first in range(0, len(positions), LEAST_RUN):
        if first + RUNS_AHEAD < len(positions):
            prefetch(values, positions[U(first + RUNS_AHEAD)])
        for i in range(first, min(first + LEAST_RUN, len(positions))):
            out[U(i)] = values[U(positions[U(i)])]
