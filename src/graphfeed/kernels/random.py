"""The one random stream: SplitMix64, keyed by hashing, so a draw depends only on what it is for."""

import hashlib

import numpy as np

from graphfeed.kernels.intrinsics import multiply_high
from graphfeed.kernels.jit import Array, I, U, helper, kernel

GOLDEN = U(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: the step from one draw to the next
LOW_HALF = U(2**32 - 1)
FEISTEL_ROUNDS = 8


def derive_key(*parts: int | str) -> int:
    """A 63-bit key from seeds, epochs and names; Numba always types it as int64."""
    # NumPy's integers and strings equal Python's, but print otherwise.
    plain = tuple(str(part) if isinstance(part, str) else int(part) for part in parts)
    digest = hashlib.blake2b(repr(plain).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


@helper
def mix(z: int) -> int:
    """SplitMix64's finalizer: each bit of `z` changes about half of the result's."""
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return z ^ (z >> U(31))


@helper
def combine(key: int, part: int) -> int:
    """A new key for `part` under `key`. Both must be uint64."""
    return mix(key ^ mix(part + GOLDEN))


@helper
def below(state: int, draw: int, bound: int) -> int:
    """Draw number `draw` of the stream `state`, uniform in `range(bound)`.

    It scales 64 random bits by `bound / 2**64`, which needs no division (Lemire's method).
    """
    return I(multiply_high(mix(state + U(draw) * GOLDEN), U(bound)))


@helper
def below_narrow(state: int, draw: int, bound: int) -> int:
    """As `below`, for a bound of 32 bits. Vector instructions lack the wide product of `below`."""
    bits = mix(state + U(draw) * GOLDEN)
    narrow = U(bound) & LOW_HALF
    carry = ((bits & LOW_HALF) * narrow) >> U(32)
    return I(((bits >> U(32)) * narrow + carry) >> U(32))


@helper
def fraction(state: int, draw: int) -> float:
    """Draw number `draw` of the stream `state`, uniform from 0 up to 1."""
    return I(mix(state + U(draw) * GOLDEN) >> U(11)) * 2.0**-53


@kernel
def draw_below(states: Array, draw: int, bounds: Array) -> Array:
    """One draw of each stream, each below its own bound."""
    out = np.empty(len(states), np.int64)
    for i in range(len(states)):
        out[i] = below(states[i], draw, bounds[i])
    return out


@kernel
def node_streams(key: int, step: int, examples: Array, groups: Array, nodes: Array) -> Array:
    """A stream per node, keyed by the example that leads its group (no groups: the first)."""
    states = np.empty(len(nodes), np.uint64)
    step_key = combine(U(key), U(step))
    if len(groups):
        for i in range(len(nodes)):
            states[i] = combine(combine(step_key, U(examples[U(groups[i])])), U(nodes[i]))
    elif len(nodes):
        batch_key = combine(step_key, U(examples[0]))
        for i in range(len(nodes)):
            states[i] = combine(batch_key, U(nodes[i]))
    return states


@kernel
def shuffled(key: int, size: int, start: int, stop: int) -> Array:
    """Places `start:stop` of a permutation of `range(size)`, without building the rest.

    A Feistel network permutes the next power of four; values past `size` go through again.
    """
    half = U(3)
    while (U(1) << (half + half)) < U(size):
        half += U(1)
    low = (U(1) << half) - U(1)
    out, waiting = np.empty(stop - start, np.int64), stop - start
    values, places = np.empty(waiting, np.uint64), np.empty(waiting, np.int64)
    for i in range(waiting):
        values[i], places[i] = start + i, i
    while waiting:
        for turn in range(FEISTEL_ROUNDS):  # round by round, so that the inner loop vectorises
            round_key = combine(U(key), U(turn))
            for i in range(waiting):
                left, right = values[i] >> half, values[i] & low
                values[i] = (right << half) | ((left + mix(round_key ^ right)) & low)
        kept = 0
        for i in range(waiting):
            out[U(places[i])] = values[i]
            values[U(kept)], places[U(kept)] = values[i], places[i]
            kept += values[i] >= U(size)
        waiting = kept
    return out
