"""Give ids consecutive rows in first-seen order, through a direct or a hashed table."""

import numpy as np

from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.random import GOLDEN

AHEAD, BLOCK = 32, 256


@kernel
def number_direct(ids: Array, table: Array, base: int, seen: Array, count: int, rows: Array) -> int:
    """Write each id's row, and append new ids to `seen[:count]`. Returns the new count.

    `table[id]` holds `base + row`, so raising `base` empties the table for free. The ids must
    lie inside the table, and `seen` needs one spare place.
    """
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
    grouped = len(groups) > 0
    mask = U(len(table) - 1)
    tag_bits = U(0xFFFFFFFF) & ~mask
    hashes = np.empty(BLOCK, np.uint64)
    for first in range(0, len(ids), BLOCK):
        block = min(BLOCK, len(ids) - first)
        for j in range(block):
            hashes[j] = _hash(I(ids[U(first + j)]), I(groups[U(first + j)] if grouped else 0))
        for j in range(block):
            prefetch(table, hashes[j] & mask)
        for j in range(block):
            i, row = U(first + j), count
            slot, tag = hashes[j] & mask, hashes[j] & tag_bits
            while table[slot]:
                if table[slot] & tag_bits == tag:
                    known = (table[slot] & mask) - U(1)
                    if seen[known] == ids[i] and (not grouped or seen_groups[known] == groups[i]):
                        row = I(known)
                        break
                slot = (slot + U(1)) & mask
            table[slot], rows[i], seen[U(count)] = tag | U(row + 1), row, ids[i]
            if grouped:
                seen_groups[U(count)] = groups[i]
            count += row == count
    return count
