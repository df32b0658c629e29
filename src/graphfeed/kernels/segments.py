"""Passes over each node's run of index entries: sorting, summing and searching."""

import numpy as np

from graphfeed.kernels.basics import first_not_below
from graphfeed.kernels.intrinsics import count_ones, prefetch
from graphfeed.kernels.jit import Array, I, U, helper, inner, interruptible, kernel
from graphfeed.kernels.lanes import LANES, bits_below

INSERTED_RUN = 12  # entries that insertion sort orders, before merging begins
SEARCHED_TOGETHER = 256  # so that what a round prefetches is still cached in the next
COUNTED = LANES  # entries; a search counts through so few
SUMMED = 16  # entries to a kept sum; the sums between are added up again when needed


@kernel
def runs_are_sorted(indptr: Array, keys: Array) -> bool:
    """Whether the keys never fall within a run."""
    for run in range(len(indptr) - 1):
        falls = False
        for at in range(indptr[run] + 1, indptr[run + 1]):
            falls |= keys[U(at)] < keys[U(at - 1)]
        if falls:
            return False
    return True


@kernel
def order_runs(indptr: Array, keys: Array, work: Array, order: Array) -> None:
    """Write the positions that sort each run by its keys, stably: a bottom-up merge sort.

    `work` holds keys and positions, in two halves that swap roles: `[2 * longest run, 2]` int64.
    """
    for run in range(len(indptr) - 1):
        start, count = indptr[run], indptr[run + 1] - indptr[run]
        for j in range(count):
            key, at, first = I(keys[U(start + j)]), j, j - j % INSERTED_RUN
            while at > first and work[U(at - 1), 0] > key:
                work[U(at), 0], work[U(at), 1] = work[U(at - 1), 0], work[U(at - 1), 1]
                at -= 1
            work[U(at), 0], work[U(at), 1] = key, start + j
        # Merge neighboring sorted pieces into the other half, doubling their width each time.
        source, target, width = 0, count, INSERTED_RUN
        while width < count:
            for first in range(0, count, 2 * width):
                left, right = source + first, source + min(first + width, count)
                middle, end = right, source + min(first + 2 * width, count)
                for out in range(target + first, target + end - source):
                    # Take from the right piece if its key is less, or the left one is used up.
                    later = work[U(min(right, end - 1)), 0] < work[U(left), 0]
                    later = (later & (right < end)) | (left == middle)
                    pick = U(right if later else left)
                    work[U(out), 0], work[U(out), 1] = work[pick, 0], work[pick, 1]
                    left, right = left + (not later), right + later
            source, target, width = target, source, 2 * width
        for j in range(count):
            order[U(start + j)] = work[U(source + j), 1]


sort_runs = interruptible(order_runs)  # for the runs of a whole graph


@kernel
def count_in_runs(indptr: Array, marks: Array, kept: Array) -> None:
    """The offsets that remain when only the marked entries do."""
    kept[0] = total = 0
    for run in range(len(indptr) - 1):
        for at in range(indptr[run], indptr[run + 1]):
            total += marks[U(at)]
        kept[run + 1] = total


@interruptible
@kernel
def sum_runs(indptr: Array, weights: Array, sums: Array) -> None:
    """For every `SUMMED`th entry, the sum of the weights before it in its run."""
    for run in range(len(indptr) - 1):
        total = 0.0
        for at in range(indptr[run], indptr[run + 1]):
            if U(at) % U(SUMMED) == 0:
                sums[U(at) // U(SUMMED)] = total
            total += weights[U(at)]


@helper
def sorted_entry(order: Array, at: int) -> int:
    """The position of the entry that sorts to `at`. An empty order leaves all in place."""
    return U(order[U(at)] if len(order) else at)


@interruptible
@kernel
def count_copies(indptr: Array, neighbors: Array, order: Array, copies: Array) -> int:
    """Number the parallel edges to each neighbor from 0. Returns the highest number.

    `order` sorts each run by neighbor, and is empty if they are sorted.
    """
    highest = 0
    for run in range(len(indptr) - 1):
        last, copy = -1, 0
        for at in range(indptr[run], indptr[run + 1]):
            neighbor = I(neighbors[sorted_entry(order, at)])
            copy = copy + 1 if neighbor == last else 0
            copies[sorted_entry(order, at)], last, highest = copy, neighbor, max(highest, copy)
    return highest


@helper
def _prefetch_next(values: Array, low: int, count: int) -> None:
    """What a search of this span reads next: its middle, or all of a short one."""
    is_long = count > COUNTED
    middle = low + (count >> 1) - 1
    prefetch(values, middle)
    prefetch(values, middle if is_long else low)
    prefetch(values, middle if is_long else low + COUNTED - 1)


@inner
def _search_in_place(values: Array, starts: Array, counts: Array, limits: Array) -> Array:
    """`search_runs` without an order. A search halves its span, and counts through what is left."""
    lows = np.empty(len(starts), np.int64)
    left = np.empty(SEARCHED_TOGETHER, np.int64)
    active = np.empty(SEARCHED_TOGETHER + 1, np.int64)
    for block in range(0, len(starts), SEARCHED_TOGETHER):
        size = min(SEARCHED_TOGETHER, len(starts) - block)
        live = 0
        for j in range(size):
            lows[U(block + j)] = low = starts[U(block + j)]
            left[j] = count = counts[U(block + j)]
            _prefetch_next(values, low, count)
            active[U(live)] = j
            live += count > COUNTED
        while live:
            kept = 0
            for at in range(live):
                j = active[at]
                half = left[U(j)] >> 1
                low = lows[U(block + j)]
                low += half * (values[U(low + half - 1)] < limits[U(block + j)])
                count = left[U(j)] - half
                lows[U(block + j)] = low
                left[U(j)] = count
                _prefetch_next(values, low, count)
                active[U(kept)] = j
                kept += count > COUNTED
            live = kept
        for j in range(size):
            low = lows[U(block + j)]
            limit = limits[U(block + j)]
            if low + COUNTED <= len(values):
                own = (U(1) << U(left[j])) - U(1)
                lows[U(block + j)] = low + I(count_ones(bits_below(values, low, limit) & own))
            else:
                lows[U(block + j)] = first_not_below(values, low, low + left[j], limit)
    return lows


@kernel
def search_runs(values: Array, order: Array, starts: Array, counts: Array, limits: Array) -> Array:
    """In each checked run, the first place whose value is not below its limit.

    The values rise through `order`, or in place if that is empty. The searches advance together,
    a step at a time, so that their cache misses overlap.
    """
    if not len(order):
        return _search_in_place(values, starts, counts, limits)
    lows, left = starts.copy(), counts.copy()
    active, live = np.empty(len(starts) + 1, np.int64), 0
    for i in range(len(starts)):
        active[U(live)] = i
        live += counts[i] > 0
    while live:
        kept = 0
        for j in range(live):
            if j + 24 < live:
                ahead = U(active[U(j + 24)])
                prefetch(order, lows[ahead] + (left[ahead] >> 1))
                ahead = U(active[U(j + 12)])
                prefetch(values, sorted_entry(order, lows[ahead] + (left[ahead] >> 1)))
            run = U(active[U(j)])
            # One step of a binary search among `left` entries from `lows`, without a branch.
            half = left[run] >> 1
            below = values[sorted_entry(order, lows[run] + half)] < limits[run]
            lows[run] += (half + 1) * below
            left[run] = left[run] - half - 1 if below else half
            active[U(kept)] = run
            kept += left[run] > 0
        live = kept
    return lows


@kernel
def find_in_runs(values: Array, order: Array, starts: Array, counts: Array, sought: Array) -> Array:
    """In each checked run, the position of the first value that is the sought one, or -1."""
    places = search_runs(values, order, starts, counts, sought)
    for i in range(len(places)):
        position = I(sorted_entry(order, places[i])) if places[i] < starts[i] + counts[i] else -1
        places[i] = position if position >= 0 and values[U(position)] == sought[i] else -1
    return places
