"""Random walks. The walkers of a block take each step together, so that their waits for memory
overlap. Each has a random stream of its own, so its walk does not depend on the others.
"""

import numpy as np

from graphfeed.kernels.basics import first_slot, power_of_two
from graphfeed.kernels.gather import find_spans
from graphfeed.kernels.jit import OK, Array, I, U, helper, kernel
from graphfeed.kernels.node2vec import Bias, draw_biased
from graphfeed.kernels.random import combine, fraction
from graphfeed.kernels.ranked import HIGHEST, scan_lowest
from graphfeed.kernels.walk_draws import (
    Limits,
    Standing,
    Weights,
    count_of,
    draw_neighbors,
    run_of,
)

ENDED = -1  # in a path, after its last node
BLOCK = 2048  # walkers; what they write stays in the cache
# A step's draws are numbered from `step << STEP_BITS`: whether to stop, which edge set, and so on.
STEP_BITS = 32
STOP_DRAW, EDGE_SET_DRAW, EDGE_DRAW = range(3)


@kernel
def start_walks(nodes: Array, streams: Array, walks: int, paths: Array) -> Array:
    """Put `walks` walkers at each node, in `paths`. Returns a stream for each, from its node's."""
    states = np.empty(len(paths), np.uint64)
    paths[:] = ENDED
    for i in range(len(nodes)):
        for number in range(walks):
            paths[U(i * walks + number), 0] = nodes[i]
            states[U(i * walks + number)] = combine(streams[i], U(number))
    return states


@helper
def _keep_those_that_go_on(
    limits: Limits, standing: Standing, states: Array, stop: float, draw: int
) -> int:
    """Drop the walkers that are at a dead end, or that stop. Returns how many are left."""
    walkers, firsts, sizes = standing
    kept = 0
    for j in range(len(walkers)):
        goes_on = (count_of(run_of(limits, standing, j)) if len(limits.places) else sizes[j]) > 0
        if stop > 0:
            goes_on &= fraction(states[U(walkers[j])], draw) >= stop
        walkers[U(kept)] = walkers[j]
        firsts[U(kept)] = firsts[j]
        sizes[U(kept)] = sizes[j]
        kept += goes_on
    return kept


@kernel
def walk(
    indptr: Array,
    neighbors: Array,
    num_neighbors: int,
    weights: Weights | None,
    bias: Bias | None,
    limits: Limits,
    last_limits: Limits,
    stop: float,
    states: Array,
    paths: Array,
    first_step: int,
    end_step: int,
) -> int:
    """Take some steps in one index, from the nodes `paths[:, first_step]`. The rest of each row
    must be `ENDED`.

    Limits hold for one step, and `last_limits` are those of the step before. Returns `OK`, or a
    walker that found the index damaged.
    """
    room = min(len(paths), BLOCK)
    walkers = np.empty(room, np.int64)
    nodes = np.empty(room, np.int64)
    firsts = np.empty(room, np.int64)
    sizes = np.empty(room, np.int64)
    for block in range(0, len(paths), BLOCK):
        count = 0
        for walker in range(block, min(block + BLOCK, len(paths))):
            walkers[U(count)] = walker
            nodes[U(count)] = node = paths[U(walker), first_step]
            count += node != ENDED and (not len(limits.places) or limits.places[U(walker)] >= 0)
        for step in range(first_step, end_step):
            if not count:
                break
            bad = find_spans(indptr, len(neighbors), nodes[:count], firsts, sizes)
            if bad != OK:
                return walkers[bad]
            draws = step << STEP_BITS
            standing = Standing(walkers[:count], firsts[:count], sizes[:count])
            count = _keep_those_that_go_on(limits, standing, states, stop, draws + STOP_DRAW)
            standing = Standing(walkers[:count], firsts[:count], sizes[:count])
            draw = draws + EDGE_DRAW
            if bias is None or step == 0:
                draw_neighbors(neighbors, weights, limits, standing, states, draw, nodes)
            elif bias is not None:  # Numba then compiles none of this where there is no bias
                draw_biased(
                    indptr,
                    neighbors,
                    weights,
                    bias,
                    limits,
                    last_limits,
                    standing,
                    states,
                    draw,
                    paths,
                    step,
                    nodes,
                )
            for j in range(count):
                if U(nodes[j]) >= U(num_neighbors):
                    return walkers[j]
                paths[U(walkers[j]), U(step + 1)] = nodes[j]
    return OK


@kernel
def draw_edge_sets(totals: Array, states: Array, step: int) -> Array:
    """For each walker an edge set, in proportion to `totals[set, walker]`; -1 if all are 0."""
    chosen = np.full(len(states), -1)
    for walker in range(len(states)):
        point = fraction(states[walker], (step << STEP_BITS) + EDGE_SET_DRAW)
        point *= totals[:, walker].sum()
        for edge_set in range(len(totals)):
            if totals[edge_set, walker] > 0 and point >= 0:
                chosen[walker] = edge_set
                point -= totals[edge_set, walker]
    return chosen


@kernel
def most_visited(
    paths: Array, walks: int, stride: int, top: int, but_start: bool, nodes: Array, shares: Array
) -> Array:
    """For each `walks` rows: the `top` nodes that occur most in every `stride`th column.

    Writes them, most visited first, and their shares of the visits to them. Returns the offsets.
    """
    most = walks * ((paths.shape[1] - 1) // stride)
    # A slot has `base` plus a place in `seen`; less if it is free.
    table = np.zeros(power_of_two(max(4 * most, 4)), np.int64)
    seen = np.empty(most + 1, np.int64)
    visits = np.empty(most + 1, np.int64)
    heap = np.empty((min(top, most) + 1, 2), np.int64)
    offsets = np.zeros(len(paths) // walks + 1, np.int64)
    base = 1
    for start in range(len(offsets) - 1):
        own = paths[start * walks : (start + 1) * walks]
        left_out = own[0, 0] if but_start else ENDED
        count = 0
        # Later entries win ties, so this goes backwards, and nearer nodes win.
        for step in range((paths.shape[1] - 1) // stride * stride, 0, -stride):
            for number in range(walks):
                node = own[number, U(step)]
                if node in (ENDED, left_out):
                    continue
                slot = first_slot(node, len(table) - 1)
                while table[slot] >= base and seen[U(table[slot] - base)] != node:
                    slot = (slot + U(1)) & U(len(table) - 1)
                place = table[slot] - base if table[slot] >= base else count
                table[slot] = base + place
                visits[U(count)] = 0
                seen[U(place)] = node
                visits[U(place)] += 1
                count += place == count
        base += count
        kept = min(top, count)
        out = offsets[start]
        offsets[start + 1] = out + kept
        if kept:
            none = seen[:0]
            scan_lowest(HIGHEST, U(0), 0, count, none, none, visits, none, shares, heap, kept)
        total = 0
        for j in range(kept):
            total += visits[U(heap[j, 1])]
        for j in range(kept):
            nodes[U(out + j)] = seen[U(heap[j, 1])]
            shares[U(out + j)] = I(visits[U(heap[j, 1])]) / total
    return offsets
