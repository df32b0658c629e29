"""Uniform neighbor draws.

Without replacement they use Floyd's algorithm, which takes k of n in k steps and shuffles nothing:
for each `last` from n - k to n - 1, draw a choice from 0 to `last`; if it is taken, take `last`.

Many nodes take each step together, in loops that the compiler turns into vector instructions.
"""

import numpy as np

from graphfeed.kernels.basics import first_slot, power_of_two
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.random import below, below_narrow

TOGETHER = 128  # nodes
MOST_COMPARED = 48  # draws a node; with more, a hash set finds repeats sooner than comparing does
WHOLE_VECTOR = 16  # positions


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
def _add(members: Array, value: int) -> bool:
    """Add to a hash set that -1 marks as empty. False if the value was there."""
    mask = U(len(members) - 1)
    slot = first_slot(value, mask)
    while members[slot] >= 0:
        if members[slot] == value:
            return False
        slot = (slot + U(1)) & mask
    members[slot] = value
    return True


@helper
def _floyd_alone(start: int, count: int, state: int, members: Array, out: Array) -> None:
    """One node's draws, with a hash set of its choices."""
    for j in range(len(members)):
        members[j] = -1
    for j in range(len(out)):
        last = count - len(out) + j
        choice = below(state, j, last + 1)
        if not _add(members, choice):
            choice = last
            _add(members, last)
        out[j] = start + choice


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
                last = np.int32(spare[node] + j)
                own[node] = last if own[node] == earlier[node] else own[node]


@helper
def _take_all(start: int, count: int, positions: Array, at: int) -> None:
    if count <= WHOLE_VECTOR and at + WHOLE_VECTOR <= len(positions):
        for j in range(WHOLE_VECTOR):  # later nodes overwrite the excess
            positions[U(at + j)] = start + j
    else:
        for j in range(count):
            positions[U(at + j)] = start + j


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
        for i in range(len(starts)):
            for j in range(offsets[U(i + 1)] - offsets[i]):
                positions[U(offsets[i] + j)] = starts[i] + below(states[i], j, counts[i])
        return
    steps = fanout if 0 <= fanout <= MOST_COMPARED else 0
    lanes = min(TOGETHER, len(starts))
    choices = np.empty((steps, lanes), np.int32)
    places = np.empty(lanes, np.int64)
    own_states = np.empty(lanes, np.uint64)
    spare = np.empty(lanes, np.int32)
    members = places[:0]
    i = 0
    while i < len(starts):
        # List the next nodes that draw together, without a branch, and serve the others on the way.
        listed = 0
        while listed < lanes and i < len(starts):
            at = offsets[U(i)]
            wanted = offsets[U(i + 1)] - at
            count = counts[U(i)]
            places[U(listed)] = i
            own_states[U(listed)] = states[U(i)]
            spare[U(listed)] = count - wanted
            is_choosing = wanted < count
            is_together = is_choosing & (wanted == steps) & (count < 2**31)
            listed += is_together
            if is_choosing == is_together:
                _take_all(starts[U(i)], wanted, positions, at)
            else:
                slots = power_of_two(2 * wanted)
                if slots > len(members):
                    members = np.empty(slots, np.int64)
                out = positions[at : at + wanted]
                _floyd_alone(starts[U(i)], count, states[U(i)], members[:slots], out)
            i += 1
        if listed:
            _floyd_together(own_states, spare, listed, choices)
        for node in range(listed):
            at = offsets[U(places[node])]
            start = starts[U(places[node])]
            for j in range(steps):
                positions[U(at + j)] = start + I(choices[j, node])
