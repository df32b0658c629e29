"""A hash table over byte strings, for users' keys.

A slot holds `row + 1` in its low bits, and the top of the key's hash above them; 0 is empty.
"""

import numpy as np

from graphfeed.kernels.intrinsics import copy_bytes, load_word, prefetch
from graphfeed.kernels.jit import OK, Array, I, U, helper, interruptible, kernel
from graphfeed.kernels.random import below, mix

ROW_BITS = U(2**40 - 1)
BLOCK = 128  # keys whose cache misses overlap


@helper
def _word(data: Array, at: int, stop: int) -> int:
    """Up to eight bytes from `at`, none from `stop` on."""
    if at + 8 <= len(data):
        return load_word(data, at) & (~U(0) >> U(8 * max(at + 8 - stop, 0)))
    word = U(0)
    for j in range(stop - at):
        word |= U(data[U(at + j)]) << U(8 * j)
    return word


@helper
def _hash(data: Array, start: int, stop: int) -> int:
    hashed = mix(U(stop - start))
    for at in range(start, stop, 8):
        hashed = mix(hashed ^ _word(data, at, stop))
    return hashed


@helper
def _slot(
    table: Array, data: Array, offsets: Array, hashed: int, sought: Array, start: int, stop: int
) -> int:
    """The slot of the key `sought[start:stop]`, or the empty one for it."""
    mask = U(len(table) - 1)
    slot = hashed & mask
    while table[slot]:
        if (table[slot] ^ hashed) <= ROW_BITS:
            row = table[slot] & ROW_BITS
            first, last = offsets[row - U(1)], offsets[row]
            same, j = last - first == stop - start, 0
            while same and j < stop - start:
                same = _word(data, first + j, last) == _word(sought, start + j, stop)
                j += 8
            if same:
                break
        slot = (slot + U(1)) & mask
    return slot


@helper
def _hash_block(table: Array, data: Array, offsets: Array, first: int, hashes: Array) -> int:
    """Hash the next keys and prefetch their slots. Returns how many there are."""
    count = min(BLOCK, len(offsets) - 1 - first)
    for j in range(count):
        hashes[j] = _hash(data, offsets[U(first + j)], offsets[U(first + j + 1)])
        prefetch(table, hashes[j] & U(len(table) - 1))
        prefetch(table, (hashes[j] & U(len(table) - 1)) + U(2))
    return count


@kernel
def assign_partitions(data: Array, offsets: Array, count: int, partitions: Array) -> None:
    """Spread keys over `count` partitions, by other bits than those that pick a table's slot."""
    for i in range(len(partitions)):
        partitions[i] = below(_hash(data, offsets[i], offsets[U(i + 1)]), 0, count)


@interruptible
@kernel
def insert_keys(table: Array, data: Array, offsets: Array) -> int:
    """Enter every key in an empty table. Returns OK, or the first row that repeats a key."""
    hashes = np.empty(BLOCK, np.uint64)
    for first in range(0, len(offsets) - 1, BLOCK):
        for j in range(_hash_block(table, data, offsets, first, hashes)):
            row = first + j
            slot = _slot(table, data, offsets, hashes[j], data, offsets[row], offsets[row + 1])
            if table[slot]:
                return row
            table[slot] = (hashes[j] & ~ROW_BITS) | U(row + 1)
    return OK


@helper
def _likely_row(table: Array, hashed: int) -> int:
    """The first row whose slot has the top of this hash, or -1. It reads no key."""
    mask = U(len(table) - 1)
    slot = hashed & mask
    while table[slot] and (table[slot] ^ hashed) > ROW_BITS:
        slot = (slot + U(1)) & mask
    return I(table[slot] & ROW_BITS) - 1


@kernel
def guess_rows(table: Array, sought: Array, bounds: Array, rows: Array) -> None:
    """The row that `find_keys` will first compare each sought key with, or -1."""
    hashes = np.empty(BLOCK, np.uint64)
    for first in range(0, len(rows), BLOCK):
        for j in range(_hash_block(table, sought, bounds, first, hashes)):
            rows[U(first + j)] = _likely_row(table, hashes[j])


@kernel
def find_keys(
    table: Array, data: Array, offsets: Array, sought: Array, bounds: Array, rows: Array
) -> None:
    """The row of each sought key, or -1. Each level of pointers is prefetched a block at a time."""
    hashes, likely = np.empty(BLOCK, np.uint64), np.empty(BLOCK, np.int64)
    for first in range(0, len(rows), BLOCK):
        count = _hash_block(table, sought, bounds, first, hashes)
        for j in range(count):
            likely[j] = _likely_row(table, hashes[j]) + 1  # one past the row, or 0
            prefetch(offsets, likely[j] - 1)
            prefetch(offsets, likely[j])
        for j in range(count):
            prefetch(data, offsets[U(max(likely[j] - 1, 0))])
            prefetch(data, offsets[U(likely[j])] + 6)
        for j in range(count):
            start, stop = bounds[U(first + j)], bounds[U(first + j + 1)]
            slot = _slot(table, data, offsets, hashes[j], sought, start, stop)
            rows[U(first + j)] = I(table[slot] & ROW_BITS) - 1


@kernel
def append_keys(
    table: Array, data: Array, offsets: Array, count: int, sought: Array, bounds: Array, rows: Array
) -> int:
    """Give a row to each key that `find_keys` left at -1; there must be room. Returns the count."""
    for i in range(len(rows)):
        if rows[i] < 0:
            start, stop = bounds[i], bounds[i + 1]
            hashed = _hash(sought, start, stop)
            slot = _slot(table, data, offsets, hashed, sought, start, stop)
            if not table[slot]:
                copy_bytes(data, offsets[count], sought, start, stop - start)
                offsets[count + 1] = offsets[count] + stop - start
                count += 1
                table[slot] = (hashed & ~ROW_BITS) | U(count)
            rows[i] = I(table[slot] & ROW_BITS) - 1
    return count
