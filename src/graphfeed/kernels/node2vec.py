"""A step of node2vec, whose chances depend on the node that the walker has just left.

An edge's weight counts `1 / p` times if it leads back to that node, once if it leads to a neighbor
of that node, and `1 / q` times otherwise.

The step is drawn by rejection: draw an edge by its weight and a height below a ceiling, and take
the edge if its factor is above that height. The way back may stand out above the ceiling. That part
of it is an area beside the rest, so that a small `p` costs no more tries (as in KnightKing). A
walker whose tries keep failing adds its chances up instead. Every try is exact, and so is that.
"""

from typing import NamedTuple

import numpy as np

from graphfeed.kernels.basics import contains, first_not_below
from graphfeed.kernels.gather import find_spans
from graphfeed.kernels.intrinsics import prefetch
from graphfeed.kernels.jit import Array, I, U, helper, interruptible, kernel
from graphfeed.kernels.random import combine, fraction
from graphfeed.kernels.segments import find_in_runs, sorted_entry
from graphfeed.kernels.walk_draws import (
    AHEAD,
    Limits,
    Run,
    Standing,
    Weights,
    count_of,
    draw_neighbors,
    eligible_entry,
    run_of,
    weight_of,
)
from graphfeed.kernels.weighted import SUM_PRECISION

BACK, NEAR, FAR = range(3)  # where an edge leads, as seen from the last node
LEAST_TRIES = 12
ENTRIES_A_TRY = 8  # a walker tries once more for every so many entries that it would have to add up


class Bias(NamedTuple):
    """The factors, and an index's runs sorted by neighbor."""

    back: float  # 1 / p
    far: float  # 1 / q
    sorted_neighbors: Array
    order: Array  # the position of each of those; empty if the index is sorted itself
    heaviest: Array  # by node: the most weight that it has to one neighbor; empty if not known


@helper
def _weight_at(weights: Weights | None, position: int) -> float:
    if weights is None:
        return 1.0
    return float(weights.values[U(position)])


@interruptible
@kernel
def find_heaviest(
    indptr: Array, sorted_neighbors: Array, order: Array, weights: Weights | None, heaviest: Array
) -> None:
    """For each node, the most weight that its parallel edges to any one neighbor add up to."""
    for node in range(len(indptr) - 1):
        last, total, most = -1, 0.0, 0.0
        for place in range(indptr[node], indptr[node + 1]):
            neighbor = I(sorted_neighbors[U(place)])
            weight = _weight_at(weights, sorted_entry(order, place))
            total = total + weight if neighbor == last else weight
            last = neighbor
            most = max(most, total)
        heaviest[node] = most


@helper
def _is_eligible(limits: Limits, run: Run, position: int) -> bool:
    if run.start <= position < run.stop:
        return not contains(limits.skips, run.skip, run.skip_end, position)
    return contains(limits.extras, run.extra, run.extra_end, position)


@helper
def _weight_to(
    bias: Bias, weights: Weights | None, limits: Limits, run: Run, node: int, any_will_do: bool
) -> float:
    """The weight of a run's eligible entries that lead to `node`, or of the first of those."""
    total = 0.0
    for place in range(first_not_below(bias.sorted_neighbors, run.first, run.end, node), run.end):
        if bias.sorted_neighbors[U(place)] != node:
            break
        position = I(sorted_entry(bias.order, place))  # they rise, since the sort is stable
        if position >= run.stop and run.extra == run.extra_end:
            break
        if _is_eligible(limits, run, position):
            total += _weight_at(weights, position)
            if any_will_do:
                break
    return total


class _Tally(NamedTuple):
    """For `BACK`, `NEAR` and `FAR`: the weight that leads there, and a node drawn by that."""

    totals: Array
    nodes: Array


@helper
def _count_in(tally: _Tally, kind: int, node: int, weight: float, chance: float) -> None:
    """Add a weight. Its node replaces the one so far in proportion (reservoir sampling)."""
    tally.totals[kind] += weight
    if chance * tally.totals[kind] < weight:
        tally.nodes[kind] = node


@helper
def _drawn_kind(bias: Bias, totals: Array, chance: float) -> int:
    # Relative to the greatest factor that occurs, so that nothing overflows, and not all are 0.
    back = bias.back if totals[BACK] > 0 else 0.0
    near = 1.0 if totals[NEAR] > 0 else 0.0
    far = bias.far if totals[FAR] > 0 else 0.0
    greatest = max(back, near, far)
    through_back = back / greatest * totals[BACK]
    through_near = through_back + near / greatest * totals[NEAR]
    point = chance * (through_near + far / greatest * totals[FAR])
    if far > 0 and not point < through_near:
        return FAR
    return NEAR if near > 0 and not point < through_back else BACK


@kernel
def _draw_by_adding_up(
    neighbors: Array,
    weights: Weights | None,
    bias: Bias,
    limits: Limits,
    run: Run,
    last_limits: Limits,
    last_run: Run,
    last_node: int,
    state: int,
) -> int:
    """The next node of one walker, without rejection."""
    tally = _Tally(np.zeros(3), np.full(3, last_node))
    leads_far = False
    if bias.far < 1 and count_of(last_run) < count_of(run):
        # The step will hardly lead far, so the last node's few neighbors spare a scan of a hub.
        seen = {last_node}
        for number in range(count_of(last_run)):
            node = I(neighbors[U(eligible_entry(last_limits, last_run, number))])
            if node not in seen:
                seen.add(node)
                weight = _weight_to(bias, weights, limits, run, node, False)
                _count_in(tally, NEAR, node, weight, fraction(state, number))
        total = weight_of(limits, run, weights)
        tally.totals[BACK] = _weight_to(bias, weights, limits, run, last_node, False)
        tally.totals[FAR] = total - tally.totals[BACK] - tally.totals[NEAR]
        if tally.totals[FAR] > total * SUM_PRECISION * count_of(run):  # else it may be rounding
            kind = _drawn_kind(bias, tally.totals, fraction(state, -1))
            if kind != FAR:
                return tally.nodes[kind]
            leads_far = True
        tally.totals[:] = 0
    for number in range(count_of(run)):
        position = eligible_entry(limits, run, number)
        node = I(neighbors[U(position)])
        kind = BACK
        if node != last_node:
            kind = NEAR if _weight_to(bias, weights, last_limits, last_run, node, True) > 0 else FAR
        _count_in(tally, kind, node, _weight_at(weights, position), fraction(state, -3 - number))
    return tally.nodes[FAR if leads_far else _drawn_kind(bias, tally.totals, fraction(state, -2))]


@kernel
def _are_neighbors(
    bias: Bias, limits: Limits, standing: Standing, places: Array, nodes: Array
) -> Array:
    """Whether the walkers at these places have an eligible entry that leads to these nodes."""
    firsts = standing.firsts[places]
    sizes = standing.sizes[places]
    are_neighbors = find_in_runs(bias.sorted_neighbors, bias.order[:0], firsts, sizes, nodes) >= 0
    if len(limits.places):
        for j in range(len(places)):
            if are_neighbors[j]:
                run = run_of(limits, standing, places[j])
                are_neighbors[j] = _weight_to(bias, None, limits, run, nodes[j], True) > 0
    return are_neighbors


@kernel
def draw_biased(
    indptr: Array,
    neighbors: Array,
    weights: Weights | None,
    bias: Bias,
    limits: Limits,
    last_limits: Limits,
    standing: Standing,
    states: Array,
    first_draw: int,
    paths: Array,
    step: int,
    reached: Array,
) -> None:
    """As `draw_neighbors`, for walkers that stand at `paths[:, step]` and have taken a step.

    All that are still waiting try once in each round, so that their waits for memory overlap.
    """
    walkers = standing.walkers
    count = len(walkers)
    ceiling = max(1.0, bias.far)
    excess = max(bias.back / ceiling - 1, 0.0)  # of the way back, in ceilings
    last_nodes = np.empty(count, np.int64)
    last = Standing(walkers, np.empty(count, np.int64), np.empty(count, np.int64))
    for j in range(count):
        last_nodes[j] = paths[U(walkers[j]), step - 1]
    find_spans(indptr, len(neighbors), last_nodes, last.firsts, last.sizes)

    # At least the share of each walker's weight that leads back.
    back_shares = np.zeros(count)
    if excess > 0:
        for j in range(count):
            run = run_of(limits, standing, j)
            if len(bias.heaviest):
                prefetch(bias.heaviest, paths[U(walkers[U(min(j + AHEAD, count - 1))]), step])
                most = bias.heaviest[U(paths[U(walkers[j]), step])]
            else:
                most = _weight_to(bias, weights, limits, run, last_nodes[j], False)
            back_shares[j] = most / weight_of(limits, run, weights)

    waiting = np.arange(count)  # places in `standing`
    trying = Standing(walkers.copy(), standing.firsts.copy(), standing.sizes.copy())
    drawn = np.empty(count, np.int64)
    asking = np.empty(count, np.int64)  # those whose node's being a neighbor decides
    left = count
    turn = 0
    while left:
        draw = first_draw + 2 * turn
        part = Standing(trying.walkers[:left], trying.firsts[:left], trying.sizes[:left])
        draw_neighbors(neighbors, weights, limits, part, states, draw, drawn)
        again = asked = 0
        for at in range(left):
            j = waiting[at]
            node = reached[U(j)] = drawn[at]
            point = fraction(states[U(trying.walkers[at])], draw + 1)
            point *= 1 + excess * back_shares[U(j)]
            height = point * ceiling
            is_unsure = False
            if not point < 1:
                # In the area beside the rest. Only now is it worth finding its true size.
                run = run_of(limits, standing, j)
                back = _weight_to(bias, weights, limits, run, last_nodes[U(j)], False)
                back_shares[U(j)] = back / weight_of(limits, run, weights)
                reached[U(j)] = last_nodes[U(j)]
                is_rejected = not point - 1 < excess * back_shares[U(j)]
            else:
                leads_back = node == last_nodes[U(j)]
                is_rejected = leads_back & (height >= bias.back)
                is_unsure = (not leads_back) & (height >= min(1.0, bias.far))
            waiting[U(again)] = j
            again += is_rejected
            asking[U(asked)] = j
            drawn[U(asked)] = node
            asked += is_unsure
        are_near = _are_neighbors(bias, last_limits, last, asking[:asked], drawn[:asked])
        for at in range(asked):
            waiting[U(again)] = asking[at]
            again += are_near[at] != (bias.far < 1)

        turn += 1
        left = 0
        for at in range(again):
            j = waiting[at]
            if turn >= LEAST_TRIES:
                run = run_of(limits, standing, j)
                last_run = run_of(last_limits, last, j)
                entries = min(count_of(run), count_of(last_run)) if bias.far < 1 else count_of(run)
                if turn >= LEAST_TRIES + entries // ENTRIES_A_TRY:
                    state = combine(states[U(walkers[j])], U(draw + 2))
                    reached[j] = _draw_by_adding_up(
                        neighbors,
                        weights,
                        bias,
                        limits,
                        run,
                        last_limits,
                        last_run,
                        last_nodes[j],
                        state,
                    )
                    continue
            waiting[U(left)] = j
            trying.walkers[U(left)] = walkers[U(j)]
            trying.firsts[U(left)] = standing.firsts[U(j)]
            trying.sizes[U(left)] = standing.sizes[U(j)]
            left += 1
