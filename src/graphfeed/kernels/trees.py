"""Grow a batch's trees, and lay them out as dense arrays with a slot for each possible draw."""

from graphfeed.kernels.gather import CACHE_LINE, prefetch_span
from graphfeed.kernels.intrinsics import copy_bytes, fence, prefetch, stream_line
from graphfeed.kernels.jit import OK, Array, I, U, helper, kernel

EMPTY = -1  # the row of a slot that no draw filled
AHEAD = 32  # slots, between prefetching a row and copying it
STREAMED_BYTES = 1 << 22  # a larger result would push the rows that it repeats out of the cache


@kernel
def count_from(first: int, out: Array) -> None:
    """As `np.arange`, without the GIL."""
    for i in range(len(out)):
        out[i] = first + i


@kernel
def find_children(parents: Array, offsets: Array) -> bool:
    """Write where each row's edges start, given each edge's parent. False unless those rise.

    Rows past the last parent are left out of `offsets`: it has an entry for that row, and one more.
    """
    row = 0
    offsets[0] = 0
    for at in range(len(parents)):
        parent = parents[at]
        if parent != row:
            if parent < row or parent + 1 >= len(offsets):
                return False
            for passed in range(row, parent):
                offsets[U(passed + 1)] = at
            row = parent
    offsets[len(offsets) - 1] = len(parents)
    return True


@kernel
def most_children(rows: Array, offsets: Array) -> int:
    """The most edges that any of these rows has."""
    most = 0
    for row in rows:
        if U(I(row)) < U(len(offsets) - 1):
            most = max(most, offsets[U(row + 1)] - offsets[U(row)])
    return most


@kernel
def fill_slots(
    rows: Array, offsets: Array, children: Array, edge_slots: Array, node_slots: Array, mask: Array
) -> None:
    """For each of some rows, write its edges and their far rows into its line of slots.

    The three outputs are `[rows, slots]`, and no row has more edges than slots.
    """
    width = edge_slots.shape[1]
    for i in range(len(rows)):
        start = count = 0
        if U(I(rows[i])) < U(len(offsets) - 1):
            start = offsets[U(rows[i])]
            count = offsets[U(rows[i] + 1)] - start
        for j in range(count):
            edge_slots[i, j] = start + j
            node_slots[i, j] = children[U(start + j)]
            mask[i, j] = True
        for j in range(count, width):
            edge_slots[i, U(j)] = EMPTY
            node_slots[i, U(j)] = EMPTY
            mask[i, U(j)] = False


@helper
def _prefetch_later(source: Array, width: int, rows: Array, i: int) -> None:
    start = I(rows[U(min(i + AHEAD, len(rows) - 1))]) * width
    prefetch_span(source, start, width)


@helper
def _copy_slots(source: Array, width: int, rows: Array, filler: Array, out: Array) -> None:
    for i in range(len(rows)):
        if width > 8:
            _prefetch_later(source, width, rows, i)
        elif width == 8 and i + 2 * AHEAD < len(rows):
            prefetch(source, I(rows[U(i + 2 * AHEAD)]) * width)
        if rows[i] == EMPTY:
            copy_bytes(out, i * width, filler, 0, width)
        else:
            copy_bytes(out, i * width, source, I(rows[i]) * width, width)


@helper
def _stream_slots(source: Array, width: int, rows: Array, filler: Array, out: Array) -> None:
    """As `_copy_slots` for whole cache lines, with stores that bypass the cache."""
    for i in range(len(rows)):
        _prefetch_later(source, width, rows, i)
        for done in range(0, width, CACHE_LINE):
            if rows[i] == EMPTY:
                stream_line(out, i * width + done, filler, done)
            else:
                stream_line(out, i * width + done, source, I(rows[i]) * width + done)
    fence()


@kernel
def gather_slots(source: Array, size: int, rows: Array, filler: Array, out: Array) -> int:
    """`out[i] = source[rows[i]]`, or `filler` for an empty slot. Returns OK or a bad `i`.

    All are bytes, and `source` has `size` rows that are as long as `filler`.
    """
    is_outside = False
    for i in range(len(rows)):  # no early exit, so that this is vectorised
        is_outside |= U(I(rows[i]) + 1) > U(size)
    if is_outside:
        for i in range(len(rows)):
            if U(I(rows[i]) + 1) > U(size):
                return i
    # With a constant width, the copy compiles to a single move.
    if len(filler) == 4:
        _copy_slots(source, 4, rows, filler, out)
    elif len(filler) == 8:
        _copy_slots(source, 8, rows, filler, out)
    elif len(out) >= STREAMED_BYTES and (len(filler) | I(out.ctypes.data)) % CACHE_LINE == 0:
        _stream_slots(source, len(filler), rows, filler, out)
    else:
        _copy_slots(source, len(filler), rows, filler, out)
    return OK
