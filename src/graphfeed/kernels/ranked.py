"""Draws that give every eligible entry (see choices.py) a rank, and keep the lowest.

For `top` and `latest` the rank is a given value. For LABOR it is a random number that belongs to
the neighbor, so that nodes agree on their neighbors.
"""

import math

import numpy as np

from graphfeed.kernels.choices import longest_run, run_bounds
from graphfeed.kernels.intrinsics import count_ones, float_bits, prefetch, trailing_zeros
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.lanes import LANES, bits_below
from graphfeed.kernels.random import GOLDEN, fraction

HIGHEST, LABOR, WEIGHTED_LABOR, SUCCESSIVE = range(4)  # how `scan_lowest` ranks entries
SCANS_AHEAD = 8  # nodes
ENTRIES_A_LINE = 16
MOST_PREFETCHED = 512  # entries of a node; the hardware follows on from there
SIFTED = 128  # entries of a node, at most
TESTED_TOGETHER = 64  # entries, whose results fill a word


@helper
def _labor_bits(state: int, neighbor: int, copy: int) -> int:
    """32 random bits that depend on the neighbor, not on the node that draws it."""
    z = ((U(neighbor) + (U(copy) << U(40))) ^ state) * GOLDEN
    return I(((z ^ (z >> U(32))) * U(0xD6E8FEB86659FD93)) >> U(32))


@helper
def _rank(
    mode: int, state: int, start: int, at: int, values: Array, copies: Array, weights: Array
) -> int:
    """Entries of lower rank are drawn first. For LABOR, `values` are the neighbors."""
    if mode == HIGHEST:
        return ~I(values[U(at)])
    if mode != SUCCESSIVE:
        bits = _labor_bits(state, values[U(at)], copies[U(at)])
        return bits if mode == LABOR else float_bits((bits + 0.5) / 2.0**32 / weights[U(at)])
    # An exponential clock that runs faster for a heavier entry: the order in which they ring is
    # that of successive draws by weight. The bits of positive floats order as the floats do.
    return float_bits(abs(math.log1p(-fraction(state, at - start))) / weights[U(at)])


@helper
def _after(heap: Array, at: int, rank: int, position: int) -> bool:
    """Whether an entry of the heap is drawn after this one. Of equal ranks, later entries win."""
    return heap[U(at), 0] > rank or (heap[U(at), 0] == rank and heap[U(at), 1] < position)


@helper
def _sink(heap: Array, size: int, rank: int, position: int) -> None:
    """Put an entry in place of the top of a heap whose top is drawn last."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += _after(heap, child + 1, heap[U(child), 0], heap[U(child), 1])
        if not _after(heap, child, rank, position):
            break
        heap[U(at), 0], heap[U(at), 1] = heap[U(child), 0], heap[U(child), 1]
        at = child
    heap[U(at), 0], heap[U(at), 1] = rank, position


@helper
def scan_lowest(
    mode: int,
    state: int,
    start: int,
    stop: int,
    skips: Array,
    extras: Array,
    values: Array,
    copies: Array,
    weights: Array,
    heap: Array,
    wanted: int,
) -> None:
    """Leave the `wanted` eligible entries of lowest rank in `heap`, in order. There are enough."""
    for j in range(wanted):
        heap[j, 0], heap[j, 1] = 2**63 - 1, -1
    skip = len(skips) - 1
    for j in range(stop - start + len(extras) - 1, -1, -1):  # so that later entries win ties
        at = start + j if start + j < stop else extras[U(start + j - stop)]
        if skip >= 0 and skips[U(skip)] == at:
            skip -= 1
            continue
        rank = min(_rank(mode, state, start, at, values, copies, weights), 2**63 - 2)
        if rank < heap[0, 0]:
            _sink(heap, wanted, rank, at)
    # Heap sort: move the top to the end, again and again.
    for size in range(wanted - 1, 0, -1):
        rank, at = heap[size, 0], heap[size, 1]
        heap[size, 0], heap[size, 1] = heap[0, 0], heap[0, 1]
        _sink(heap, size, rank, at)


@helper
def _sift_labor(
    state: int, start: int, count: int, neighbors: Array, copies: Array, work: Array, out: Array
) -> bool:
    """As `scan_lowest` for LABOR, in loops that vectorise: it sorts only the ranks under a bar.

    False if too few or too many were under it.
    """
    # The bar lets about 2.5 standard deviations more through than are wanted. `work` has two
    # parts: the entries under the bar, and those in order.
    bar = I(min((len(out) + 2.5 * math.sqrt(len(out)) + 1) / count, 1.0) * 2.0**32)
    stop = start + count
    found = 0
    for first in range(start, stop, TESTED_TOGETHER):
        hits = U(0)
        # It tests past the node's own entries, since a loop of one length is never mispredicted.
        for j in range(min(TESTED_TOGETHER, len(neighbors) - first)):
            bits = _labor_bits(state, neighbors[U(first + j)], copies[U(first + j)])
            hits |= U(bits < bar) << U(j)
        hits &= ~U(0) >> U(max(first + TESTED_TOGETHER - stop, 0))
        while hits:
            at = first + trailing_zeros(hits)
            # The rank above the place, so that one comparison orders both.
            work[U(found)] = _labor_bits(state, neighbors[U(at)], copies[U(at)]) << 31 | (
                stop - 1 - at
            )
            found += 1
            hits &= hits - U(1)
        if found > SIFTED:
            return False
    for lane in range(LANES):
        work[U(found + lane)] = 2**63 - 1
    # So few are sorted fastest by counting, for each, the smaller ones.
    for j in range(found):
        place = U(2 * SIFTED)
        for first in range(0, found, LANES):
            place += count_ones(bits_below(work, first, work[j]))
        work[place] = work[j]
    for j in range(len(out)):
        out[j] = stop - 1 - (work[U(2 * SIFTED + j)] & (2**31 - 1))
    return found >= len(out)


@kernel
def draw_ranked(
    starts: Array,
    counts: Array,
    skip_offsets: Array,
    skips: Array,
    extra_offsets: Array,
    extras: Array,
    states: Array,
    offsets: Array,
    mode: int,
    values: Array,
    copies: Array,
    weights: Array,
    positions: Array,
    thresholds: Array,
) -> None:
    """Look at every eligible entry, and take those of lowest rank.

    `thresholds` gets the rank of each node's best entry that was left out, where there is one.
    """
    heap = np.empty((longest_run(offsets) + 1, 2), np.int64)  # a rank and a position
    work = np.zeros(3 * SIFTED, np.int64)
    ranking = mode, values, copies, weights
    runs = starts, counts, skip_offsets, skips, extra_offsets, extras
    _draw_each(runs, states, offsets, ranking, heap, work, positions, thresholds)


@helper
def _draw_each(
    runs: tuple[Array, ...],
    states: Array,
    offsets: Array,
    ranking: tuple[int, Array, Array, Array],
    heap: Array,
    work: Array,
    positions: Array,
    thresholds: Array,
) -> None:
    """The loop of `draw_ranked`, as a helper so that its slices count no references."""
    starts, counts, skip_offsets, skips, extra_offsets, extras = runs
    mode, values, copies, weights = ranking
    for i in range(len(starts)):
        if i + SCANS_AHEAD < len(starts):
            first = starts[U(i + SCANS_AHEAD)]
            stop = first + min(counts[U(i + SCANS_AHEAD)], MOST_PREFETCHED) + TESTED_TOGETHER
            for block in range(first, stop, TESTED_TOGETHER):
                prefetch(copies, block)
                for line in range(0, TESTED_TOGETHER, ENTRIES_A_LINE):
                    prefetch(values, block + line)
        skip, skip_end = run_bounds(skip_offsets, i)
        extra, extra_end = run_bounds(extra_offsets, i)
        start = starts[i]
        stop = start + counts[i]
        wanted = offsets[U(i + 1)] - offsets[i]
        eligible = counts[i] - (skip_end - skip) + (extra_end - extra)
        # Weighted LABOR keeps one more, whose rank is the threshold.
        kept = wanted + (mode == WEIGHTED_LABOR and eligible > wanted)
        plain = mode == LABOR and skip == skip_end and extra == extra_end and counts[i] < 2**31
        if plain and 0 < wanted <= SIFTED // 2:
            out = positions[offsets[i] : offsets[i] + wanted]
            if _sift_labor(states[i], start, counts[i], values, copies, work, out):
                continue
        if wanted:
            own = skips[skip:skip_end], extras[extra:extra_end]
            scan_lowest(mode, states[i], start, stop, *own, values, copies, weights, heap, kept)
            for j in range(wanted):
                positions[U(offsets[i] + j)] = heap[j, 1]
            if kept > wanted:
                thresholds[i] = heap[wanted, 0]


@kernel
def write_importance(counts: Array, offsets: Array, out: Array) -> None:
    """For each of LABOR's unweighted draws: its node's eligible entries over those it drew."""
    for i in range(len(counts)):
        importance = counts[i] / max(offsets[U(i + 1)] - offsets[i], 1)
        for at in range(offsets[i], offsets[U(i + 1)]):
            out[U(at)] = importance
