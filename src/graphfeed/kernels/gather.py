"""Copy chosen rows. Values travel as bytes, so one kernel serves every dtype."""

from graphfeed.kernels.intrinsics import copy_bytes, fence, prefetch, stream_16_bytes, stream_line
from graphfeed.kernels.jit import OK, Array, I, U, helper, kernel
from graphfeed.kernels.lanes import fill_run

CACHE_LINE = 64
BYTES_AHEAD = 4096  # between prefetching a row and copying it
VALUES_AHEAD = 256  # likewise, of rows that are one number
SPANS_AHEAD = 128
PREFETCHED_BYTES = 512  # of a long row; the hardware follows on from there
STREAMED_BYTES = 1 << 24  # a larger result would only flush the cache


@helper
def _gather_narrow(source: Array, width: int, rows: Array, out: Array) -> None:
    for i in range(min(VALUES_AHEAD, len(rows))):
        prefetch(source, I(rows[i]) * width)
    for i in range(len(rows)):
        if i + VALUES_AHEAD < len(rows):
            prefetch(source, I(rows[U(i + VALUES_AHEAD)]) * width)
        copy_bytes(out, i * width, source, I(rows[i]) * width, width)


@helper
def prefetch_span(source: Array, start: int, length: int) -> None:
    """Start loading a run of bytes, or the beginning of a long one."""
    length = min(length, PREFETCHED_BYTES)
    for offset in range(0, length, CACHE_LINE):
        prefetch(source, start + offset)
    prefetch(source, start + length - 1)


@helper
def _gather_streamed(source: Array, width: int, rows: Array, out: Array, address: int) -> None:
    """Copy with stores that bypass the cache: 16 bytes at a time up to a cache line's start, then
    whole lines. For each line it prefetches one of a later row, so memory is never idle."""
    ahead = -(-BYTES_AHEAD // width)
    for i in range(len(rows)):
        at, start = i * width, I(rows[i]) * width
        later, done = I(rows[U(min(i + ahead, len(rows) - 1))]) * width, 0
        while (address + at + done) & (CACHE_LINE - 1) and done < width:
            stream_16_bytes(out, at + done, source, start + done)
            done += 16
        prefetch(source, later)
        while done + CACHE_LINE <= width:
            prefetch(source, later + done)
            stream_line(out, at + done, source, start + done)
            done += CACHE_LINE
        prefetch(source, later + done)
        prefetch(source, later + width - 1)
        while done < width:
            stream_16_bytes(out, at + done, source, start + done)
            done += 16
    fence()


@helper
def first_outside(ids: Array, limit: int) -> int:
    """The position of the first id outside `range(limit)`, or OK."""
    outside = False
    for i in range(len(ids)):  # no early exit, so that the usual case is vectorised
        outside |= U(I(ids[i])) >= U(limit)
    if outside:
        for i in range(len(ids)):
            if U(I(ids[i])) >= U(limit):
                return i
    return OK


@kernel
def find_outside(ids: Array, limit: int) -> int:
    """The position of the first id outside `range(limit)`, or OK."""
    return first_outside(ids, limit)


@kernel
def gather_rows(source: Array, size: int, width: int, rows: Array, out: Array) -> int:
    """`out[i] = source[rows[i]]` for `size` rows of `width` bytes. Returns OK or a bad `i`."""
    bad = first_outside(rows, size)
    if bad != OK:
        return bad
    # With a constant width, the copy compiles to a single move.
    if width == 4:
        _gather_narrow(source, 4, rows, out)
    elif width == 8:
        _gather_narrow(source, 8, rows, out)
    elif width == 1:
        _gather_narrow(source, 1, rows, out)
    elif width == 2:
        _gather_narrow(source, 2, rows, out)
    elif len(out) >= STREAMED_BYTES and width % 16 == 0 and out.ctypes.data % 16 == 0:
        _gather_streamed(source, width, rows, out, I(out.ctypes.data))
    elif width:
        ahead = max(BYTES_AHEAD // max(width, 2 * CACHE_LINE), 4)
        for i in range(len(rows)):
            if i + ahead < len(rows):
                prefetch_span(source, I(rows[U(i + ahead)]) * width, width)
            copy_bytes(out, i * width, source, I(rows[i]) * width, width)
    return OK


@kernel
def find_spans(offsets: Array, limit: int, rows: Array, starts: Array, counts: Array) -> int:
    """Where each row starts among `limit` values, and its length. Returns OK or a bad `i`."""
    for i in range(len(rows)):
        if i + SPANS_AHEAD < len(rows):
            prefetch(offsets, rows[U(i + SPANS_AHEAD)])
            prefetch(offsets, rows[U(i + SPANS_AHEAD)] + 1)  # it may be in the next cache line
        row = U(I(rows[i]))
        if row >= U(len(offsets) - 1):
            return i
        start, stop = offsets[row], offsets[row + U(1)]
        if not 0 <= start <= stop <= limit:
            return i
        starts[i], counts[i] = start, stop - start
    return OK


@kernel
def gather_spans(source: Array, width: int, starts: Array, offsets: Array, out: Array) -> None:
    """Copy runs of rows that `find_spans` has checked; run `i` lands at `offsets[i]`."""
    # Prefetching runs eight ahead of copying, so it starts eight turns early.
    for i in range(-8, len(starts)):
        if i + 8 < len(starts):
            ahead = offsets[U(i + 9)] - offsets[U(i + 8)]
            prefetch_span(source, starts[U(i + 8)] * width, ahead * width)
        if i >= 0:
            length = offsets[U(i + 1)] - offsets[U(i)]
            copy_bytes(out, offsets[U(i)] * width, source, starts[U(i)] * width, length * width)


@kernel
def repeat_rows(offsets: Array, first: int, out: Array) -> None:
    """Fill run `i` of `out` with `first + i`. The offsets must rise from 0 to `len(out)`."""
    for i in range(len(offsets) - 1):
        fill_run(out, offsets[i], offsets[U(i + 1)], first + i, 0)


@kernel
def repeat_values(offsets: Array, values: Array, out: Array) -> None:
    """Fill run `i` of `out` with `values[i]`. The offsets must rise from 0 to `len(out)`."""
    for i in range(len(values)):
        fill_run(out, offsets[i], offsets[U(i + 1)], values[i], 0)
