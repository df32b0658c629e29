"""The edges that a walker may take next, and a draw of one of them."""

from typing import NamedTuple

import numpy as np

from graphfeed.kernels.choices import past_exceptions, run_bounds
from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import Array, U, helper, kernel
from graphfeed.kernels.random import below, combine
from graphfeed.kernels.weighted import SUM_PRECISION, draw_weighted, sum_before

AHEAD = 160  # walkers between prefetching an entry and reading it


class Weights(NamedTuple):
    """An index's weights, and its running sums of them."""

    values: Array
    sums: Array


class Limits(NamedTuple):
    """The eligible entries (see choices.py) of the nodes at which walkers stand.

    If `places` is empty, every entry is eligible.
    """

    places: Array  # each walker's node among those that follow; -1 if the walker does not move
    starts: Array
    counts: Array
    skip_offsets: Array
    skips: Array
    extra_offsets: Array
    extras: Array


class Standing(NamedTuple):
    """Some walkers, and the run of entries of the node at which each stands."""

    walkers: Array
    firsts: Array
    sizes: Array


class Run(NamedTuple):
    """One node's entries, `first:end`. Those in `start:stop` are eligible, with some exceptions.

    It holds the bounds of those in `Limits`, not slices: a helper must not return an array, since
    it counts no references.
    """

    first: int
    end: int
    start: int
    stop: int
    skip: int
    skip_end: int
    extra: int
    extra_end: int


@helper
def run_of(limits: Limits, standing: Standing, at: int) -> Run:
    """The entries of the walker at this place in `standing`."""
    first = standing.firsts[U(at)]
    end = first + standing.sizes[U(at)]
    if not len(limits.places):
        return Run(first, end, first, end, 0, 0, 0, 0)
    place = limits.places[U(standing.walkers[U(at)])]
    skip, skip_end = run_bounds(limits.skip_offsets, place)
    extra, extra_end = run_bounds(limits.extra_offsets, place)
    start = limits.starts[U(place)]
    stop = start + limits.counts[U(place)]
    return Run(first, end, start, stop, skip, skip_end, extra, extra_end)


@helper
def count_of(run: Run) -> int:
    """How many entries are eligible."""
    return run.stop - run.start - (run.skip_end - run.skip) + (run.extra_end - run.extra)


@helper
def eligible_entry(limits: Limits, run: Run, number: int) -> int:
    """The position of an eligible entry, by its number among them."""
    skips = limits.skips[run.skip : run.skip_end]
    extras = limits.extras[run.extra : run.extra_end]
    return past_exceptions(run.start + number, run.stop, skips, extras)


@helper
def weight_of(limits: Limits, run: Run, weights: Weights | None) -> float:
    """The weight of all eligible entries. Without weights, each has 1."""
    if weights is None:
        return float(count_of(run))
    top = sum_before(weights.sums, weights.values, run.first, run.stop)
    total = top - sum_before(weights.sums, weights.values, run.first, run.start)
    for at in limits.skips[run.skip : run.skip_end]:
        total -= weights.values[U(at)]
    for at in limits.extras[run.extra : run.extra_end]:
        total += weights.values[U(at)]
    if total > top * SUM_PRECISION * (run.stop - run.start + 1):
        return total
    total = 0.0  # the running sums cannot resolve so little
    for number in range(count_of(run)):
        total += weights.values[U(eligible_entry(limits, run, number))]
    return total


@kernel
def eligible_weights(limits: Limits, standing: Standing, weights: Weights | None) -> Array:
    """`weight_of` for each walker."""
    totals = np.empty(len(standing.walkers))
    for j in range(len(totals)):
        totals[j] = weight_of(limits, run_of(limits, standing, j), weights)
    return totals


@kernel
def _weighted_positions(
    weights: Weights, limits: Limits, standing: Standing, states: Array, draw: int, out: Array
) -> None:
    count = len(standing.walkers)
    starts = np.empty(count, np.int64)
    counts = np.empty(count, np.int64)
    streams = np.empty(count, np.uint64)
    for j in range(count):
        run = run_of(limits, standing, j)
        starts[j] = run.start
        counts[j] = run.stop - run.start
        streams[j] = combine(states[U(standing.walkers[j])], U(draw))
    # Walkers at one node share its exceptions. Rather than copy those, each draws by itself.
    together = 1 if len(limits.skips) or len(limits.extras) else max(count, 1)
    one_each = np.arange(together + 1)
    skip_offsets = np.zeros(together + 1, np.int64)
    extra_offsets = np.zeros(together + 1, np.int64)
    for j in range(0, count, together):
        run = run_of(limits, standing, j)
        skip_offsets[1] = run.skip_end - run.skip
        extra_offsets[1] = run.extra_end - run.extra
        draw_weighted(
            starts[j : j + together],
            counts[j : j + together],
            skip_offsets,
            limits.skips[run.skip : run.skip_end],
            extra_offsets,
            limits.extras[run.extra : run.extra_end],
            streams[j : j + together],
            one_each,
            True,
            standing.firsts[j : j + together],
            weights.sums,
            weights.values,
            out[j : j + together],
        )


@kernel
def draw_neighbors(
    neighbors: Array,
    weights: Weights | None,
    limits: Limits,
    standing: Standing,
    states: Array,
    draw: int,
    reached: Array,
) -> None:
    """Write the far node of an eligible entry for each walker. Each must have such an entry.

    It uses draw number `draw` of the walkers' streams. The nodes are not checked.
    """
    walkers, firsts, sizes = standing
    count = len(walkers)
    done = 0  # `reached` holds nodes up to here, and positions from here on
    if weights is not None:
        _weighted_positions(weights, limits, standing, states, draw, reached)
    elif len(limits.places):
        for j in range(count):
            run = run_of(limits, standing, j)
            reached[j] = eligible_entry(
                limits, run, below(states[U(walkers[j])], draw, count_of(run))
            )
    else:
        # Drawing and reading share a loop, in which the arithmetic hides the wait for memory.
        for j in range(count):
            reached[j] = firsts[j] + below(states[U(walkers[j])], draw, sizes[j])
            prefetch(neighbors, reached[j])
            if j >= AHEAD:
                reached[U(j - AHEAD)] = neighbors[U(reached[U(j - AHEAD)])]
        done = max(count - AHEAD, 0)
    for j in range(done, count):
        if j + AHEAD < count:
            prefetch(neighbors, reached[U(j + AHEAD)])
        reached[U(j)] = neighbors[U(reached[U(j)])]
