"""Uniform neighbor draws.

Without replacement they use Floyd's algorithm, which takes k of n in k steps and shuffles nothing:
for each `last` from n - k to n - 1, draw a choice from 0 to `last`; if it is taken, take `last`.
"""

import numpy as np

from graphfeed.kernels.gather import first_outside
from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import Array, U, helper, kernel
from graphfeed.kernels.random import GOLDEN, below

LAG = 64  # draws between asking for a neighbor and reading it
SCANNED_FANOUT = 48  # above this, Floyd's algorithm finds repeats in a hash set


@kernel
def lay_out(counts: Array, fanout: int, replace: bool) -> Array:
    """Offsets of each node's draws, given how many edges it can draw from."""
    offsets = np.empty(len(counts) + 1, np.int64)
    offsets[0] = total = 0
    for i in range(len(counts)):
        if fanout < 0:
            total += counts[i]
        elif replace:
            total += fanout if counts[i] else 0
        else:
            total += min(counts[i], fanout)
        offsets[U(i + 1)] = total
    return offsets


@helper
def _add(members: Array, value: int) -> bool:
    """Add to a hash set that -1 marks as empty. False if the value was there."""
    mask = U(len(members) - 1)
    slot = ((U(value) * GOLDEN) >> U(32)) & mask
    while members[slot] >= 0:
        if members[slot] == value:
            return False
        slot = (slot + U(1)) & mask
    members[slot] = value
    return True


@kernel
def draw_uniform(
    starts: Array,
    counts: Array,
    states: Array,
    offsets: Array,
    fanout: int,
    replace: bool,
    neighbors: Array,
    num_neighbors: int,
    positions: Array,
    reached: Array,
) -> int:
    """Draw `positions` from each span, and read their `neighbors` into `reached`.

    Reading trails drawing, so the arithmetic of Floyd's algorithm hides the wait for memory.
    Returns OK, or the draw whose neighbor is not below `num_neighbors`.
    """
    room = 1
    if fanout > SCANNED_FANOUT and not replace:
        while room < 2 * min(fanout, len(positions)):
            room *= 2
    members = np.empty(room, np.int64)
    read = 0
    for i in range(len(starts)):
        start = starts[i]
        count = counts[i]
        state = states[i]
        at = offsets[i]
        wanted = offsets[U(i + 1)] - at
        if replace and fanout >= 0:
            for j in range(wanted):
                position = positions[U(at + j)] = start + below(state, j, count)
                prefetch(neighbors, position)
        elif wanted == count:
            prefetch(neighbors, start)
            prefetch(neighbors, start + count - 1)
            for j in range(wanted):
                positions[U(at + j)] = start + j
        elif fanout <= SCANNED_FANOUT:
            # A bit for each choice, modulo 64. Only where it is set can the choice be a repeat,
            # and only then are the earlier draws searched.
            taken = U(0)
            last = count - wanted
            for j in range(wanted):
                choice = below(state, 0, last + 1)
                if (taken >> U(choice & 63)) & U(1):
                    repeat = count <= 64
                    if not repeat:
                        for k in range(j):
                            repeat |= positions[U(at + k)] == start + choice
                    choice = last if repeat else choice
                taken |= U(1) << U(choice & 63)
                positions[U(at + j)] = start + choice
                prefetch(neighbors, start + choice)
                state = state + GOLDEN  # the stream's next draw, with no product
                last += 1
        else:  # Floyd's algorithm again, with a hash set of the choices
            for j in range(room):
                members[j] = -1
            for j in range(wanted):
                last = count - wanted + j
                choice = below(state, j, last + 1)
                if not _add(members, choice):
                    choice = last
                    _add(members, last)
                positions[U(at + j)] = start + choice
                prefetch(neighbors, start + choice)
        # Read the neighbors that were prefetched long enough ago.
        while read < at + wanted - LAG:
            reached[U(read)] = neighbors[U(positions[U(read)])]
            read += 1
    for j in range(read, len(positions)):
        reached[U(j)] = neighbors[U(positions[U(j)])]
    return first_outside(reached, num_neighbors)
