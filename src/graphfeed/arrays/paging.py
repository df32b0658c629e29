"""Read the pages that a batch needs together: a disk gives its best only with many reads under way.

Every function here is a hint. It does nothing for an array in memory or a cached file, it ignores
rows that are out of range, and no result depends on it.
"""

import sys
import threading
from collections.abc import Iterable
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays import residency
from graphfeed.arrays.mapped_files import Map, map_under
from graphfeed.arrays.residency import PAGE
from graphfeed.kernels.jit import Array, hold_over_fork
from graphfeed.kernels.paging import ask_for_pages, merge_pages, wait_for_pages

MOST_ASKED = 1 << 29  # bytes of one array at once; more might leave the cache before it is used
LONGEST_SEARCHED = 1 << 16  # bytes; a longer span is not worth reading whole for a search in it


def on_disk(array: Array) -> bool:
    """Whether an array is now read from disk."""
    base: Any = array.base  # as in `map_under`, but every take pays for a call here
    while isinstance(base, np.ndarray):
        base = base.base
    if type(base) is not Map:
        return False
    if monotonic() >= base.next_look:
        residency.look_at(base)
    return base.on_disk


class Watch:
    """A fixed list of arrays, to ask about all at once. None stands for an array that is absent."""

    def __init__(self, arrays: Iterable[Array | None]) -> None:
        self.arrays = [array for array in arrays if map_under(array)]
        self._maps = list({own for own in map(map_under, self.arrays) if own})
        self._cached_until = 0.0 if self._maps else float("inf")

    def __reduce__(self) -> tuple[Any, ...]:
        return Watch, (self.arrays,)  # a map's address means nothing in another process

    def on_disk(self) -> bool:
        """Whether any of them is now read from disk."""
        now = monotonic()
        if now < self._cached_until:
            return False
        for own in self._maps:
            if now >= own.next_look:
                residency.look_at(own)
            if own.on_disk:  # or one that is watched, and never read, would stay there
                residency.note_no_miss(own)
        if any(own.on_disk for own in self._maps):
            return True
        self._cached_until = min(own.next_look for own in self._maps)
        return False


class Spans(NamedTuple):
    """Runs of a contiguous array's rows."""

    array: Array | None
    starts: Array
    counts: Array | int = 1
    searched: bool = False  # whether only a few rows of each are read; long ones are then left out


def read_rows(array: Array | None, rows: Array) -> None:
    """Bring these rows into memory."""
    if array is not None and on_disk(array):
        read_together([Spans(array, rows)])


def read_spans(
    array: Array | None, starts: Array, counts: Array | int, *, searched: bool = False
) -> None:
    """Bring runs of rows into memory. The arguments are as in `Spans`."""
    if array is not None and on_disk(array):
        read_together([Spans(array, starts, counts, searched)])


def read_together(wanted: Iterable[Spans]) -> None:
    """Bring runs of several arrays into memory: ask for all, and then wait, without the GIL."""
    held = list(wanted)  # the arrays keep their maps alive
    runs = [found for found in map(_pages_of, held) if found is not None]
    if not runs:
        return
    with _waiting:
        for starts, stops in runs:
            ask_for_pages(starts, stops)
        for starts, stops in runs:
            wait_for_pages(starts, stops, PAGE)


def read_for_search(
    values: Array, order: Array, starts: Array, counts: Array, limits: Array
) -> None:
    """Bring in what `search_runs` reads with these arguments.

    The searches of long runs take each step together, until a page or two of each is left.
    """
    if not on_disk(values) and not on_disk(order):
        return
    has_order = len(order) > 0
    shortest = 2 * PAGE // values.itemsize
    is_long = counts > shortest
    whole = starts[~is_long], counts[~is_long]
    read_together([Spans(values, *whole), Spans(order, *whole)])
    lows, left, limits = starts[is_long], counts[is_long], limits[is_long]
    while len(lows):
        half = left >> 1
        middles = lows + half
        if has_order:
            read_rows(order, middles)
            middles = order[middles]
        read_rows(values, middles)
        below = values.take(middles, mode="clip") < limits
        lows = lows + (half + 1) * below
        left = np.where(below, left - half - 1, half)
        # With an order, the values that are left lie anywhere in the run.
        goes_on = left > (0 if has_order else shortest)
        read_spans(values, lows[~goes_on], left[~goes_on])
        lows, left, limits = lows[goes_on], left[goes_on], limits[goes_on]


def rows_at_once(width: int) -> int:
    """How many rows of `width` bytes one call surely brings in."""
    return max(MOST_ASKED // (width + 2 * PAGE), 1)


def _pages_of(spans: Spans) -> tuple[Array, Array] | None:
    """Where the runs of pages start and stop, or None if there is nothing to ask for."""
    array = spans.array
    own = map_under(array)
    if array is None or own is None or not on_disk(array):
        return None
    if not array.size or not array.flags.c_contiguous:
        return None
    width = array.nbytes // len(array)
    rows = spans.starts.astype(np.int64)
    counts = np.minimum(spans.counts, len(array) - rows)
    kept = (rows >= 0) & (rows < len(array)) & (counts > 0)
    if spans.searched:
        kept &= counts * width <= LONGEST_SEARCHED
    starts = array.ctypes.data + rows[kept] * width
    if not len(starts):
        return None
    stops = starts + counts[kept] * width
    starts.sort()
    stops.sort()
    count = merge_pages(starts, stops, PAGE, MOST_ASKED)
    starts = starts[:count]
    stops = stops[:count]
    residency.note_reading(own, starts, stops)
    return (starts, stops) if own.on_disk else None


class _Stopwatch:
    """Adds up the time during which any thread is within it."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._inside = 0  # threads
        self._last_change = 0.0
        self._lock = threading.Lock()
        hold_over_fork(self._lock)

    def __enter__(self) -> None:
        self._change(1)

    def __exit__(self, *error: object) -> None:
        self._change(-1)

    def _change(self, threads: int) -> None:
        with self._lock:
            now = monotonic()
            if self._inside:
                self.seconds += now - self._last_change
            self._inside += threads
            self._last_change = now


_waiting = _Stopwatch()


class DiskUse(NamedTuple):
    """What a process has had from disks. Take one before some loading, and one after."""

    bytes_read: int  # 0 where the system does not count them
    major_faults: int  # the times that a thread stopped for a page
    seconds_waited: float  # during which some thread was waiting for pages that it had asked for

    def since(self, earlier: "DiskUse") -> "DiskUse":
        """What was added after an earlier reading."""
        return DiskUse(
            self.bytes_read - earlier.bytes_read,
            self.major_faults - earlier.major_faults,
            self.seconds_waited - earlier.seconds_waited,
        )


def disk_use() -> DiskUse:
    """This process's totals so far."""
    if sys.platform == "win32":
        return DiskUse(0, 0, 0.0)
    import resource

    usage = resource.getrusage(resource.RUSAGE_SELF)
    block = 512 if sys.platform == "linux" else 0  # others count requests, of any size
    return DiskUse(usage.ru_inblock * block, usage.ru_majflt, _waiting.seconds)
