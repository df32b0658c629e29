"""Read the neighbors of drawn entries. Nearly each is a cache miss, so they are prefetched."""

from graphfeed.kernels.gather import VALUES_AHEAD, first_outside
from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import OK, Array, U, inner, kernel

LEAST_RUN = 8  # positions; one prefetch serves so many
RUNS_AHEAD = 384  # positions, so that a score of runs are on their way at once


@inner
def read_neighbors(neighbors: Array, limit: int, positions: Array, reached: Array) -> bool:
    """Read at positions that lie in checked spans. False if a neighbor is not below `limit`."""
    for i in range(min(VALUES_AHEAD, len(positions))):
        prefetch(neighbors, positions[i])
    for i in range(len(positions)):
        if i + VALUES_AHEAD < len(positions):
            prefetch(neighbors, positions[U(i + VALUES_AHEAD)])
        reached[i] = neighbors[U(positions[i])]
    return first_outside(reached, limit) == OK


@kernel
def gather_near(values: Array, positions: Array, out: Array) -> None:
    """`out[i] = values[positions[i]]`, for checked positions in runs, as a node's latest are."""
    for first in range(0, len(positions), LEAST_RUN):
        if first + RUNS_AHEAD < len(positions):
            prefetch(values, positions[U(first + RUNS_AHEAD)])
        for i in range(first, min(first + LEAST_RUN, len(positions))):
            out[U(i)] = values[U(positions[U(i)])]
