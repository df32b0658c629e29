"""Draws of eligible entries (see choices.py) in proportion to their weights.

A node's weights are laid end to end, and a search finds the entry on which a random point falls,
so a draw need not look at every entry of a hub.
"""

import math

import numpy as np

from graphfeed.kernels.choices import longest_run, run_bounds
from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.random import combine, fraction
from graphfeed.kernels.ranked import SUCCESSIVE, scan_lowest
from graphfeed.kernels.segments import SUMMED

AHEAD = 6  # nodes
SUM_PRECISION = 1e-12  # a share of the running sum, per entry, that it resolves well
SHORT = 256  # entries; up to so many are summed anew, which is faster than searching
LANES = 16  # sums that are compared at once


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
def sum_before(sums: Array, weights: Array, first: int, at: int) -> float:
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
    room = longest_run(offsets) + longest_run(skip_offsets) + 1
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
        skip, skip_end = run_bounds(skip_offsets, i)
        extra, extra_end = run_bounds(extra_offsets, i)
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
        base = sum_before(sums, weights, firsts[i], start)
        if counts[i] <= SHORT:
            running[0] = top = base
            for j in range(counts[i]):
                running[U(j + 1)] = top = top + weights[U(start + j)]
            for j in range(LANES):
                running[U(counts[i] + 1 + j)] = math.inf
        else:
            top = sum_before(sums, weights, firsts[i], stop)
        end = top
        for j in range(extra, extra_end):  # as if they followed the span
            end += weights[extras[j]]
        mass = end - base
        for j in range(size):
            taken[j] = at = skips[skip + j]
            gaps[j, 0] = sum_before(sums, weights, firsts[i], at)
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
            scan_lowest(SUCCESSIVE, state, start, stop, *own, taken, no_copies, weights, heap, more)
            for j in range(more):
                positions[U(out + done + j)] = heap[j, 1]
            done += more
