"""Draws that are not uniform, or that have exceptions.

Node `i` may draw `starts[i]:starts[i] + counts[i]`, less its `skips`, plus its `extras`, which lie
beyond that span. Each of the two is rising positions with offsets by node, or two empty arrays.

There are two ways to draw. `draw_ranked` gives every entry a rank and keeps the lowest: for `top`
and `latest` a given value, and for LABOR a random number that belongs to the neighbor, so that
nodes agree on their neighbors. `draw_weighted` lays a node's weights end to end, and searches for
the entry on which a random point falls, so it need not look at every entry of a hub.
"""

import math

import numpy as np

from graphfeed.kernels.intrinsics import float_bits, prefetch
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.random import combine, fraction
from graphfeed.kernels.segments import SUMMED

HIGHEST, LABOR, WEIGHTED_LABOR, SUCCESSIVE = range(4)  # how `_scan` ranks entries
SUM_PRECISION = 1e-12  # a share of the running sum, per entry, that it resolves well
AHEAD = 6  # nodes
SIFTED = 128  # entries at a time
SHORT = 256  # entries; up to so many are summed anew, which is faster than searching
LANES = 16  # sums that are compared at once


@helper
def _bounds(offsets: Array, i: int) -> tuple[int, int]:
    """Where node `i`'s skips or extras start and end."""
    return (offsets[U(i)], offsets[U(i + 1)]) if len(offsets) else (0, 0)


@kernel
def apply_exceptions(
    starts: Array,
    counts: Array,
    skip_offsets: Array,
    skips: Array,
    extra_offsets: Array,
    extras: Array,
    offsets: Array,
    neighbors: Array,
    positions: Array,
    reached: Array,
) -> None:
    """Move draws that took the eligible entries for one unbroken span to where those really are."""
    for i in range(len(starts)):
        (skip, skip_end), (extra, extra_end) = _bounds(skip_offsets, i), _bounds(extra_offsets, i)
        if skip == skip_end and extra == extra_end:
            continue
        unskipped = starts[i] + counts[i] - (skip_end - skip)
        for at in range(offsets[i], offsets[i + 1]):
            position = positions[at]
            if position >= unskipped:
                position = extras[extra + position - unskipped]
            else:
                # Count the skips that come before it, by binary search, and move past them.
                low, high = skip, skip_end
                while low < high:
                    middle = (low + high) >> 1
                    if skips[middle] - (middle - skip) <= position:
                        low = middle + 1
                    else:
                        high = middle
                position += low - skip
            positions[at], reached[at] = position, neighbors[position]


@kernel
def take_last(starts: Array, counts: Array, offsets: Array, positions: Array) -> None:
    """The end of each span, backwards."""
    for i in range(len(starts)):
        for j in range(offsets[U(i + 1)] - offsets[i]):
            positions[U(offsets[i] + j)] = starts[i] + counts[i] - 1 - j


@helper
def _labor_bits(state: int, neighbor: int, copy: int) -> int:
    """32 random bits that depend on the neighbor, not on the node that draws it."""
    z = ((U(neighbor) + (U(copy) << U(40))) ^ state) * U(0x9E3779B97F4A7C15)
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
def _scan(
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
    """As `_scan` for LABOR, in loops that vectorise: only ranks under a generous bar are sorted.

    False if too few or too many were under it.
    """
    # The bar lets about 2.5 standard deviations more through than are wanted. `work` has three
    # parts: the entries under the bar, those in order, and one block's ranks.
    bar = I(min((len(out) + 2.5 * math.sqrt(len(out)) + 1) / count, 1.0) * 2.0**32)
    found = 0
    for first in range(start, start + count, SIFTED):
        block = min(SIFTED, start + count - first)
        for j in range(block):
            work[U(2 * SIFTED + j)] = _labor_bits(
                state, neighbors[U(first + j)], copies[U(first + j)]
            )
        for j in range(block):
            bits = work[U(2 * SIFTED + j)]
            # The rank above the place, so that one comparison orders both.
            work[U(found)] = bits << 31 | (start + count - 1 - first - j)
            found += bits < bar
        if found > SIFTED:
            return False
    # So few are sorted fastest by counting, for each, the smaller ones.
    for j in range(found):
        place = 0
        for k in range(found):
            place += work[k] < work[j]
        work[U(SIFTED + place)] = work[j]
    for j in range(len(out)):
        out[j] = start + count - 1 - (work[U(SIFTED + j)] & (2**31 - 1))
    return found >= len(out)


@helper
def _most(offsets: Array) -> int:
    """The length of the longest run."""
    most = 0
    for i in range(len(offsets) - 1):
        most = max(most, offsets[U(i + 1)] - offsets[i])
    return most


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
    heap = np.empty((_most(offsets) + 1, 2), np.int64)  # a rank and a position
    work = np.zeros(3 * SIFTED, np.int64)
    for i in range(len(starts)):
        if i + AHEAD < len(starts):
            for line in range(0, min(counts[U(i + AHEAD)] + 15, 128), 16):
                prefetch(values, starts[U(i + AHEAD)] + line)
                prefetch(copies, starts[U(i + AHEAD)] + line)
        (skip, skip_end), (extra, extra_end) = _bounds(skip_offsets, i), _bounds(extra_offsets, i)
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
            _scan(mode, states[i], start, stop, *own, values, copies, weights, heap, kept)
            for j in range(wanted):
                positions[U(offsets[i] + j)] = heap[j, 1]
            if kept > wanted:
                thresholds[i] = heap[wanted, 0]


@helper
def _first_above(sums: Array, start: int, stop: int, base: float, top: float, mass: float) -> int:
    """The first sum that exceeds `mass`, or `stop`. They rise from `base` to `top`, and the search
    starts where an even rise would put it."""
    count = stop - start
    guess = min(start + I((mass - base) / (top - base) * count), stop - 1)
    guess += I((mass - sums[U(guess)]) / (top - base) * count + 1.0)
    guess = max(min(guess, stop - 1), start)
    # Gallop away from the guess until the answer is enclosed, and then halve.
    low, high, step = guess, guess, 1  # the answer will be in low..high
    while low > start and sums[U(low - 1)] > mass:
        high, low, step = low - 1, max(low - step, start), 2 * step
    while high < stop and sums[U(high)] <= mass:
        low, high, step = high + 1, min(high + step, stop), 2 * step
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if sums[U(middle)] > mass else (middle + 1, high)
    return low


@helper
def _sum_before(sums: Array, weights: Array, first: int, at: int) -> float:
    """The sum of `weights[first:at]`, where `first` starts the run."""
    kept = (at - 1) // SUMMED
    total = sums[U(kept)] if kept * SUMMED > first else 0.0
    for j in range(max(kept * SUMMED, first), at):
        total += weights[U(j)]
    return total


@helper
def _entry_at(
    sums: Array, weights: Array, start: int, stop: int, base: float, top: float, point: float
) -> tuple[int, float, float]:
    """The entry whose stretch of the running sum holds `point`, and where that starts and ends.

    The sum is `base` at `start`, and `top`, which is above `point`, at `stop`.
    """
    at, left, low, high = start, base, start // SUMMED + 1, (stop - 1) // SUMMED + 1
    if low < high:
        kept = _first_above(sums, low, high, base, top, point) - 1
        if kept >= low:
            at, left = kept * SUMMED, sums[U(kept)]
    while at < stop - 1 and left + weights[U(at)] <= point:
        at, left = at + 1, left + weights[U(at)]
    return at, left, left + weights[U(at)]


@helper
def _short_entry_at(
    running: Array, start: int, count: int, point: float
) -> tuple[int, float, float]:
    """As `_entry_at`, given the sum before each entry, after the last, and then infinities."""
    passed = 0
    for j in range((count + LANES - 1) // LANES * LANES):
        passed += running[U(j + 1)] <= point
    return start + passed, running[U(passed)], running[U(passed + 1)]


@helper
def _take_out(taken: Array, gaps: Array, size: int, at: int, left: float, width: float) -> None:
    """Insert an entry, and its stretch of the running sum, in order."""
    place = size
    while place and taken[U(place - 1)] > at:
        taken[U(place)] = taken[U(place - 1)]
        gaps[U(place), 0], gaps[U(place), 1] = gaps[U(place - 1), 0], gaps[U(place - 1), 1]
        place -= 1
    taken[U(place)], gaps[U(place), 0], gaps[U(place), 1] = at, left, width


@kernel
def draw_weighted(
    starts: Array,
    counts: Array,
    skip_offsets: Array,
    skips: Array,
    extra_offsets: Array,
    extras: Array,
    states: Array,
    offsets: Array,
    replace: bool,
    firsts: Array,
    sums: Array,
    weights: Array,
    positions: Array,
) -> None:
    """Draw successively in proportion to weight, by searching each node's running `sums`.

    A draw falls on the mass that is left, and steps over the stretches taken out, so a dominant
    weight costs nothing. Where the sums cannot resolve what is left, a scan finishes the node.
    """
    room = _most(offsets) + _most(skip_offsets) + 1
    taken = np.empty(room, np.int64)
    gaps = np.empty((room, 2), np.float64)  # where each one's stretch starts, and its width
    heap = np.empty((room, 2), np.int64)  # a rank and a position
    no_copies = np.empty(0, np.uint8)
    running = np.empty(SHORT + 1 + LANES)
    for i in range(len(starts)):
        # Prefetch a later node's weights: all of them, or those near where its draws will fall.
        ahead = i + AHEAD
        if ahead < len(starts) and counts[ahead] <= SHORT:
            for line in range(0, counts[ahead] + 15, 16):
                prefetch(weights, starts[ahead] + line)
        elif ahead < len(starts):
            for j in range(-1, min(offsets[ahead + 1] - offsets[ahead], 16)):
                share = fraction(states[ahead], ~j) if j >= 0 else 1.0
                near = starts[ahead] + I(share * (counts[ahead] - 1))
                prefetch(sums, near // SUMMED)
                prefetch(weights, near)
                prefetch(weights, near // SUMMED * SUMMED)
        (skip, skip_end), (extra, extra_end) = _bounds(skip_offsets, i), _bounds(extra_offsets, i)
        start = starts[i]
        stop = start + counts[i]
        out = offsets[i]
        wanted = offsets[U(i + 1)] - out
        size = skip_end - skip  # of `taken` and `gaps`: the entries that are out, skipped or drawn
        done = 0
        if wanted == counts[i] and not (replace or size or extra_end > extra):
            for j in range(wanted):
                positions[U(out + j)] = start + j
            continue
        if not wanted:
            continue
        # The running sum is `base` at the span's start, and `top` at its end.
        base = _sum_before(sums, weights, firsts[i], start)
        if counts[i] <= SHORT:
            running[0] = top = base
            for j in range(counts[i]):
                running[U(j + 1)] = top = top + weights[U(start + j)]
            for j in range(LANES):
                running[U(counts[i] + 1 + j)] = math.inf
        else:
            top = _sum_before(sums, weights, firsts[i], stop)
        end = top
        for j in range(extra, extra_end):  # as if they followed the span
            end += weights[extras[j]]
        mass = end - base
        for j in range(size):
            taken[j] = at = skips[skip + j]
            gaps[j, 0] = _sum_before(sums, weights, firsts[i], at)
            gaps[j, 1] = (gaps[j, 0] + weights[U(at)]) - gaps[j, 0]
            mass -= gaps[j, 1]
        # Each search steps over all earlier draws, so for very many draws a scan is quicker.
        least = end * SUM_PRECISION * (counts[i] + 1)
        searching = replace or wanted * (wanted + size) <= 256 + 16 * counts[i]
        while searching and done < wanted and least < mass < math.inf:
            # A point in the mass that is left, moved past the stretches that are out.
            point = base + fraction(states[i], ~done) * mass
            for j in range(size):
                point += gaps[j, 1] if point >= gaps[j, 0] else 0.0
            if point < top:
                if counts[i] <= SHORT:
                    at, left, right = _short_entry_at(running, start, counts[i], point)
                else:
                    at, left, right = _entry_at(sums, weights, start, stop, base, top, point)
                width = right - left
            else:
                at, left, width = -1, top, 0.0
                for j in range(extra, extra_end):
                    if left + width <= point:
                        at, left, width = extras[j], left + width, weights[extras[j]]
            missed = at < 0
            for j in range(size):
                missed |= taken[j] == at
            if missed:  # by rounding
                break
            if not replace:
                _take_out(taken, gaps, size, at, left, width)
                size, mass = size + 1, mass - width
            positions[U(out + done)] = at
            done += 1
        while done < wanted:
            more, state = 1 if replace else wanted - done, combine(states[i], U(done))
            own = taken[:size], extras[extra:extra_end]
            _scan(SUCCESSIVE, state, start, stop, *own, taken, no_copies, weights, heap, more)
            for j in range(more):
                positions[U(out + done + j)] = heap[j, 1]
            done += more
