"""Where a task's randomness comes from."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.random import bits_for
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key


class Streams(NamedTuple):
    """The keys of a pass's random streams."""

    epoch: int  # for what changes from one epoch to the next
    run: int  # for what does not
    depth: float = math.inf  # the hops to draw; a fraction keeps that share of the last one's draws

    @staticmethod
    @lru_cache(64)
    def of(seed: int, epoch: int) -> "Streams":
        """Those of one epoch."""
        return Streams(derive_key(seed, epoch), derive_key(seed))


class BuildRng(np.random.Generator):
    """The generator that a user's `build` gets.

    It also carries the pass's streams, so that a built-in task which is handed it, as by
    `super().build(examples, rng)`, draws just what it would for a loader of its own.
    """

    def __init__(self, streams: Streams, examples: Array) -> None:
        super().__init__(bits_for(streams.epoch, examples, "build"))
        self._streams = streams
        self._handed_on = 0

    def next_streams(self) -> Streams:
        """The pass's own streams at first. A second sample, such as another view, gets others."""
        streams = self._streams
        if self._handed_on:
            streams = streams._replace(epoch=derive_key(streams.epoch, "again", self._handed_on))
        self._handed_on += 1
        return streams


def streams_of(rng: np.random.Generator) -> Streams:
    """The streams for a built-in task that a user's code calls."""
    if isinstance(rng, BuildRng):
        return rng.next_streams()
    if not isinstance(rng, np.random.Generator):
        raise TypeError(f"rng is {rng!r}; give a numpy.random.Generator, or use task.take")
    key = int(rng.integers(2**63))
    return Streams(epoch=key, run=key)
