"""A hash table over byte strings, for users' keys."""

from graphfeed.kernels.jit import OK, Array, U, helper, kernel
from graphfeed.kernels.random import mix


@helper
def _slot(table: Array, data: Array, offsets: Array, sought: Array, start: int, stop: int) -> int:
    """The slot that holds the row of `sought[start:stop]`, or the empty one for it."""
    hashed = U(0xCBF29CE484222325)
    for at in range(start, stop):
        hashed = (hashed ^ U(sought[U(at)])) * U(0x100000001B3)
    mask = U(len(table) - 1)
    slot = mix(hashed) & mask
    while table[slot] >= 0:
        first = offsets[U(table[slot])]
        same = offsets[U(table[slot] + 1)] - first == stop - start
        j = 0
        while same and j < stop - start:
            same = data[U(first + j)] == sought[U(start + j)]
            j += 1
        if same:
            break
        slot = (slot + U(1)) & mask
    return slot


@kernel
def insert_keys(table: Array, data: Array, offsets: Array) -> int:
    """Enter every key in a table of -1s. Returns OK, or the first row that repeats a key."""
    for row in range(len(offsets) - 1):
        slot = _slot(table, data, offsets, data, offsets[row], offsets[row + 1])
        if table[slot] >= 0:
            return row
        table[slot] = row
    return OK


@kernel
def find_keys(
    table: Array, data: Array, offsets: Array, sought: Array, sought_offsets: Array, rows: Array
) -> None:
    """The row of each sought key, or -1."""
    for i in range(len(rows)):
        start, stop = sought_offsets[i], sought_offsets[i + 1]
        rows[i] = table[_slot(table, data, offsets, sought, start, stop)]
