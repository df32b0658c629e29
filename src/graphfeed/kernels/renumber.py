"""Give ids consecutive rows in first-seen order, through a direct or a hashed table.

A direct table has a slot for every possible id. A hashed one uses open addressing: an id that finds
its slot taken tries the next. Either is mostly cache misses, so both prefetch well ahead.
"""

import numpy as np

from graphfeed.kernels.basics import power_of_two
from graphfeed.kernels.intrinsics import prefetch, trailing_zeros
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.lanes import LANES, bits_matching
from graphfeed.kernels.random import GOLDEN

AHEAD = 256  # ids between prefetching a slot and using it
HASHED_AHEAD = 64
BLOCK = 256  # ids that are hashed, and then looked up, together
FEWEST_SLOTS = 256
ROOMY_SLOTS = 2**20 - 1  # while a hashed table stays in the cache, fewer collisions pay
MOST_ROWS = 2**31 - 2


@kernel
def number_direct(ids: Array, table: Array, base: int, seen: Array, count: int, rows: Array) -> int:
    """Write each id's row, and append new ids to `seen[:count]`. Returns the new count.

    `table[id]` holds `base + row`, so raising `base` empties the table for free. The ids must
    lie inside the table, and `seen` needs one spare place.
    """
    for i in range(min(AHEAD, len(ids))):
        prefetch(table, ids[i])
    for i in range(len(ids)):
        if i + AHEAD < len(ids):
            prefetch(table, ids[U(i + AHEAD)])
        node = ids[i]
        known = I(table[U(node)]) - base
        negative = known >> 63  # all ones for a new id; masks keep the loop free of branches
        row = (count & negative) | (known & ~negative)
        table[U(node)] = base + row
        rows[i] = row
        seen[U(count)] = node
        count -= negative
    return count


@helper
def _hash(node: int, group: int) -> int:
    z = (U(node) ^ (U(group) * U(0xD6E8FEB86659FD93))) * GOLDEN
    return ((z ^ (z >> U(32))) * GOLDEN) >> U(32)


@helper
def _settle_known(
    ids: Array,
    first: int,
    block: int,
    hashes: Array,
    table: Array,
    seen: Array,
    rows: Array,
    left: Array,
) -> int:
    """Number the ids that stand in their first slot, with no branch to mispredict.

    Lists the others in `left`, and returns how many those are.
    """
    mask, waiting = U(len(table) - 1), 0
    # Guess each id's row from its first slot, and then check the guesses against `seen`.
    for j in range(block):
        slot = U(table[hashes[j] & mask])
        rows[U(first + j)] = row = max(I(slot & mask) - 1, 0) * ((slot ^ hashes[j]) <= mask)
        prefetch(seen, row)
    for j in range(block):
        left[U(waiting)] = j
        waiting += seen[U(rows[U(first + j)])] != ids[U(first + j)]
    return waiting


@helper
def _row_of(
    node: int,
    group: int | None,
    hashed: int,
    table: Array,
    seen: Array,
    seen_groups: Array,
    count: int,
) -> int:
    """The row of an id, which is `count` if it is new."""
    mask, row = U(len(table) - 1), count
    slot, tag = hashed & mask, hashed & ~mask
    while table[slot]:
        if table[slot] & ~mask == tag:
            known = (table[slot] & mask) - U(1)
            if seen[known] == node and (group is None or seen_groups[known] == group):
                row = I(known)
                break
        slot = (slot + U(1)) & mask
    table[slot], seen[U(count)] = tag | U(row + 1), node
    return row


@helper
def _number_in_groups(
    ids: Array,
    groups: Array,
    table: Array,
    seen: Array,
    seen_groups: Array,
    count: int,
    rows: Array,
) -> int:
    """Each probe starts at a bucket of `LANES` slots, which fills from its start.

    One comparison shows that an id is not in its bucket, and another where that is free.
    """
    mask = U(len(table) - 1)
    hashes = rows.view(np.uint32)
    for i in range(len(ids)):
        hashes[i] = _hash(I(ids[i]), I(groups[i])) & ~U(LANES - 1)
    for i in range(len(ids)):
        if i + HASHED_AHEAD < len(ids):
            prefetch(table, hashes[U(i + HASHED_AHEAD)] & mask)
        hashed = U(hashes[i])
        bucket = hashed & mask
        tag = hashed & ~mask
        free = bits_matching(table, bucket, mask, 0)
        seen_groups[U(count)] = groups[i]
        if free and not bits_matching(table, bucket, ~mask, tag):
            table[bucket + U(trailing_zeros(free))] = tag | U(count + 1)
            seen[U(count)] = ids[i]
            row = count
        else:
            row = _row_of(ids[i], groups[i], hashed, table, seen, seen_groups, count)
        rows[i] = row
        count += row == count
    return count


@kernel
def number_hashed(
    ids: Array,
    groups: Array,
    table: Array,
    seen: Array,
    seen_groups: Array,
    count: int,
    rows: Array,
) -> int:
    """As `number_direct`, for any ids; with `groups`, an id has a row in each of its groups.

    `table` is a power of two long and never fills. A slot holds `row + 1` in the bits of the
    table's mask, and more of the hash above them, which spares most looks at `seen`.
    """
    mask = U(len(table) - 1)
    if len(groups):  # within a group most ids are new, so a pass for the known ones would not pay
        return _number_in_groups(ids, groups, table, seen, seen_groups, count, rows)
    hashes, left = np.empty(BLOCK, np.uint64), np.arange(BLOCK)
    for first in range(0, len(ids), BLOCK):
        waiting = block = min(BLOCK, len(ids) - first)
        for j in range(block):
            hashes[j] = _hash(I(ids[U(first + j)]), 0)
            prefetch(table, hashes[j] & mask)
        if count:
            waiting = _settle_known(ids, first, block, hashes, table, seen, rows, left)
        for at in range(waiting):
            i, own = U(first + left[at]), hashes[U(left[at])]
            row = rows[i] = _row_of(ids[i], None, own, table, seen, seen_groups, count)
            count += row == count
    return count


@kernel
def slots_for(most: int) -> int:
    """The length of a hashed table for so many ids."""
    least = max(3 * most // 2, min(3 * most, ROOMY_SLOTS), FEWEST_SLOTS)
    return power_of_two(least + 1)


@kernel
def forget_rows(table: Array, base: int, count: int) -> int:
    """Empty a direct table that gave out `count` rows. Returns its new base."""
    if base + count <= 2**31:
        return base + count
    for i in range(len(table)):
        table[i] = 0
    return 1


@kernel
def first_places(known: Array, known_groups: Array, sought: Array, sought_groups: Array) -> Array:
    """Where each sought id first stands among the known ones of its group, or -1."""
    most = len(known) + len(sought) + 1
    table = np.zeros(slots_for(most), np.uint32)
    seen = np.empty(most, known.dtype)
    seen_groups = np.empty(most, np.int32)
    rows = np.empty(len(known), np.int32)
    count = number_hashed(known, known_groups, table, seen, seen_groups, I(0), rows)
    first = np.empty(count, np.int32)
    for i in range(len(known) - 1, -1, -1):
        first[U(rows[i])] = i
    places = np.empty(len(sought), np.int32)
    number_hashed(sought, sought_groups, table, seen, seen_groups, count, places)
    for i in range(len(places)):
        places[i] = first[U(places[i])] if places[i] < count else -1
    return places
