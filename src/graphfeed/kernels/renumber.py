"""Give ids consecutive rows in first-seen order, through a direct or a hashed table."""

from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.random import GOLDEN

AHEAD = 32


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
    return (z ^ (z >> U(32))) * GOLDEN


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
    for i in range(len(ids)):
        if i + AHEAD < len(ids):
            later = _hash(I(ids[U(i + AHEAD)]), I(groups[U(i + AHEAD)] if grouped else 0))
            prefetch(table, (later >> U(32)) & mask)
        node, group = ids[i], groups[i] if grouped else 0
        hashed = _hash(I(node), I(group)) >> U(32)
        slot, tag = hashed & mask, hashed & tag_bits
        while True:
            entry = U(table[slot])
            if entry == 0:
                row = count
                table[slot] = tag | U(row + 1)
                seen[U(row)] = node
                if grouped:
                    seen_groups[U(row)] = group
                count += 1
                break
            if entry & tag_bits == tag:
                row = I(entry & mask) - 1
                if seen[U(row)] == node and (not grouped or seen_groups[U(row)] == group):
                    break
            slot = (slot + U(1)) & mask
        rows[i] = row
    return count
