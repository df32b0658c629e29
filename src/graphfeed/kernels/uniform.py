"""Uniform neighbor draws.

Without replacement they use Floyd's algorithm, which takes k of n in k steps and shuffles nothing:
for each `last` from n - k to n - 1, draw a choice from 0 to `last`; if it is taken, take `last`.

Many nodes take each step together, in loops that the compiler turns into vector instructions.
"""

import numpy as np

from graphfeed.kernels.basics import first_slot, power_of_two
from graphfeed.kernels.choices import longest_run
from graphfeed.kernels.jit import Array, I, U, helper, inner, kernel
from graphfeed.kernels.lanes import fill_run
from graphfeed.kernels.random import below, below_narrow

TOGETHER = 128  # nodes
MOST_COMPARED = 48  # draws a node; with more, a hash set finds repeats sooner than comparing does


@kernel
def lay_out(counts: Array, fanout: int, replace: bool) -> Array:
    """Offsets of each node's draws, given how many edges it can draw from."""
    offsets = np.empty(len(counts) + 1, np.int64)
    offsets[0] = total = 0
    for i in range(len(counts)):
        if fanout < 0:
            total += counts[i]
        elif replace:
            total += fanout if counts[i] else 0
        else:
            total += min(counts[i], fanout)
        offsets[U(i + 1)] = total
    return offsets


@helper
def _add(members: Array, mask: int, value: int) -> bool:
    """Add to a hash set that -1 marks as empty. False if the value was there."""
    slot = first_slot(value, mask)
    while members[slot] >= 0:
        if members[slot] == value:
            return False
        slot = (slot + U(1)) & U(mask)
    members[slot] = value
    return True


@helper
def _draws_together(count: int, wanted: int, steps: int) -> bool:
    return (wanted == steps) & (wanted < count) & (count < 2**31)


@inner
def _draw_alone(
    starts: Array, counts: Array, states: Array, offsets: Array, steps: int, positions: Array
) -> None:
    """For the nodes that choose, but not together: each has a hash set of its choices."""
    slots = np.empty(power_of_two(2 * longest_run(offsets[: len(starts) + 1])), np.int64)
    for i in range(len(starts)):
        wanted = offsets[i + 1] - offsets[i]
        if wanted == counts[i] or _draws_together(counts[i], wanted, steps):
            continue
        mask = power_of_two(2 * wanted) - 1
        for slot in range(mask + 1):
            slots[slot] = -1
        for j in range(wanted):
            last = counts[i] - wanted + j
            choice = below(states[i], j, last + 1)
            if not _add(slots, mask, choice):
                choice = last
                _add(slots, mask, last)
            positions[U(offsets[i] + j)] = starts[i] + choice


@helper
def _floyd_together(states: Array, spare: Array, count: int, choices: Array) -> None:
    """Fill a column of `choices` for each of `count` nodes, which leave `spare` entries undrawn."""
    for j in range(len(choices)):
        own = choices[j]
        for node in range(count):
            own[node] = below_narrow(states[node], j, spare[node] + j + 1)
        for before in range(j):
            earlier = choices[before]
            for node in range(count):
                # A repeat becomes `last`, which no choice is above. An `if` would compile to a
                # masked store, which doubles the time of this function on AMD's Zen 3.
                last = np.int32(spare[node] + j)
                is_repeat = np.int32(own[node] == earlier[node])
                own[node] = max(own[node], np.int32(last & -is_repeat))


@kernel
def draw_uniform(
    starts: Array,
    counts: Array,
    states: Array,
    offsets: Array,
    fanout: int,
    replace: bool,
    positions: Array,
) -> None:
    """Draw `positions` from each span, as many as `offsets` has room for."""
    if replace and fanout >= 0:
        for node in range(len(starts)):
            for j in range(offsets[U(node + 1)] - offsets[node]):
                choice = below(states[node], j, counts[node])
                positions[U(offsets[node] + j)] = starts[node] + choice
        return
    steps = fanout if 0 <= fanout <= MOST_COMPARED else 0
    lanes = min(TOGETHER, len(starts))
    choices = np.empty((steps, lanes), np.int32)
    places = np.empty(lanes, np.int64)
    whole = np.empty(lanes, np.int64)
    own_states = np.empty(lanes, np.uint64)
    spare = np.empty(lanes, np.int32)
    for first in range(0, len(starts), TOGETHER):
        # List the nodes that take all their entries, and those that choose, without a branch.
        stop = min(first + TOGETHER, len(starts))
        num_whole = 0
        num_together = 0
        for node in range(first, stop):
            wanted = offsets[U(node + 1)] - offsets[U(node)]
            whole[U(num_whole)] = places[U(num_together)] = node
            num_whole += wanted == counts[U(node)]
            num_together += _draws_together(counts[U(node)], wanted, steps)
        for node in range(num_whole):
            i = U(whole[node])
            fill_run(positions, offsets[i], offsets[i + U(1)], starts[i], 1)
        if num_whole + num_together < stop - first:
            _draw_alone(
                starts[first:stop],
                counts[first:],
                states[first:],
                offsets[first:],
                steps,
                positions,
            )
        if not num_together:
            continue
        for node in range(num_together):
            own_states[node] = states[U(places[node])]
            spare[node] = counts[U(places[node])] - steps
        _floyd_together(own_states, spare, num_together, choices)
        for node in range(num_together):
            i = U(places[node])
            at = offsets[i]
            start = starts[i]
            for j in range(steps):
                positions[U(at + j)] = start + I(choices[j, node])
