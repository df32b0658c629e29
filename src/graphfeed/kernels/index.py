"""Sort edges by one end in linear time.

Two passes, first into buckets of nodes and then within each bucket, keep the writes local. That
suits the cache, and also arrays that are files larger than memory.
"""

import numpy as np

from graphfeed.kernels.basics import power_of_two
from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import OK, Array, I, U, helper, interruptible, kernel
from graphfeed.kernels.random import combine


@interruptible
@kernel
def count_buckets(
    owners: Array, others: Array, both_ways: bool, num_owners: int, shift: int, counts: Array
) -> int:
    """Count the entries of each bucket of `2**shift` owners. Returns OK or a bad row."""
    for row in range(len(owners)):
        if U(I(owners[row])) >= U(num_owners):
            return row
        counts[U(owners[row] >> shift)] += 1
        if both_ways and owners[row] != others[row]:
            if U(I(others[row])) >= U(num_owners):
                return row
            counts[U(others[row] >> shift)] += 1
    return OK


@interruptible
@kernel
def fill_buckets(
    owners: Array,
    others: Array,
    both_ways: bool,
    shift: int,
    cursors: Array,
    places: Array,
    neighbors: Array,
    ids: Array,
) -> None:
    """Append each edge to its bucket; `places` is the owner within it. A mirror has id `~row`."""
    low = (1 << shift) - 1
    for row in range(len(owners)):
        owner, other = owners[row], others[row]
        at = U(cursors[U(owner >> shift)])
        cursors[U(owner >> shift)] += 1
        places[at], neighbors[at], ids[at] = owner & low, other, row
        prefetch(neighbors, at + U(16))
        prefetch(ids, at + U(16))
        if both_ways and owner != other:
            at = U(cursors[U(other >> shift)])
            cursors[U(other >> shift)] += 1
            places[at], neighbors[at], ids[at] = other & low, owner, ~row


@interruptible
@kernel
def sort_buckets(
    bounds: Array,
    shift: int,
    places: Array,
    neighbors: Array,
    ids: Array,
    spare_neighbors: Array,
    spare_ids: Array,
    indptr: Array,
) -> None:
    """Counting-sort each bucket by owner, stably, and write `indptr`."""
    cursors = np.empty(1 << shift, np.int64)
    indptr[0] = 0
    for bucket in range(len(bounds) - 1):
        start, stop, first = bounds[bucket], bounds[bucket + 1], bucket << shift
        for place in range(len(cursors)):
            cursors[place] = 0
        for j in range(stop - start):
            cursors[places[U(start + j)]] += 1
            spare_neighbors[j], spare_ids[j] = neighbors[U(start + j)], ids[U(start + j)]
        total = start
        for place in range(min(len(cursors), len(indptr) - 1 - first)):
            cursors[place], total = total, total + cursors[place]
            indptr[first + place + 1] = total
        for j in range(stop - start):
            at = U(cursors[places[U(start + j)]])
            cursors[places[U(start + j)]] += 1
            neighbors[at], ids[at] = spare_neighbors[j], spare_ids[j]


@helper
def _slot(table: Array, mask: int, neighbor: int, time: int) -> int:
    """The slot of this neighbor and time in a table of such pairs, or the empty one for it."""
    slot = combine(U(neighbor), U(time)) & U(mask)
    while table[slot, 0] >= 0 and (table[slot, 0] != neighbor or table[slot, 1] != time):
        slot = (slot + U(1)) & U(mask)
    return slot


@interruptible
@kernel
def drop_listed_mirrors(
    indptr: Array, neighbors: Array, ids: Array, times: Array, table: Array
) -> int:
    """Remove, in place, each mirror entry that a real row repeats. Returns the entries left.

    `times` has one per row, or none; `table` has two columns and four times the largest degree.
    """
    kept = stop = 0
    for owner in range(len(indptr) - 1):
        start, stop = stop, indptr[owner + 1]
        room = power_of_two(2 * (stop - start))
        for slot in range(room):
            table[slot, 0] = -1
        # Enter this owner's real rows in a hash set, and then keep the mirrors that it lacks.
        for at in range(start, stop):
            if ids[at] >= 0:
                time = times[ids[at]] if len(times) else 0
                free = _slot(table, room - 1, I(neighbors[at]), time)
                table[free, 0], table[free, 1] = neighbors[at], time
        for at in range(start, stop):
            row = I(ids[at])
            if row < 0:
                row = ~row
                time = times[row] if len(times) else 0
                if table[_slot(table, room - 1, I(neighbors[at]), time), 0] >= 0:
                    continue
            neighbors[kept], ids[kept] = neighbors[at], row
            kept += 1
        indptr[owner + 1] = kept
    return kept


@kernel
def find_descent(values: Array) -> int:
    """The first `i` with `values[i + 1] < values[i]`, or OK."""
    for i in range(len(values) - 1):
        if values[U(i + 1)] < values[i]:
            return i
    return OK
