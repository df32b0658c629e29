"""Which examples each step of each rank gets.

A *turn* is one rank's share of one step. It fills the rank's devices one after another, and the
examples of one device are a *lane*.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, shuffled
from graphfeed.loading.weights import Weights


class Epoch(Protocol):
    """The examples of one epoch."""

    def lanes(self, steps: range, rank: int) -> list[Array]:
        """Those of each of a rank's devices, in each of some consecutive steps."""


class Schedule(Protocol):
    """A way to cut epochs into steps."""

    @property
    def steps(self) -> int:
        """Steps an epoch, the same in every epoch and on every rank."""

    def epoch(self, epoch_key: int) -> Epoch:
        """The examples of one epoch."""


def divide_up(count: int, divisor: int) -> int:
    """The quotient, rounded up."""
    return (count + divisor - 1) // divisor


@dataclass(frozen=True)
class Order:
    """An epoch's order, cut evenly."""

    size: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    world_size: int
    devices: int
    weights: Weights | None = None

    @property
    def step_size(self) -> int:
        """The examples of a full step, on all ranks and devices."""
        return self.batch_size * self.devices * self.world_size

    @property
    def kept(self) -> int:
        """How many examples an epoch delivers."""
        dropped = self.size % self.step_size if self.drop_last else 0
        return self.size - dropped

    @property
    def steps(self) -> int:
        """Steps an epoch, the same on every rank."""
        return divide_up(self.kept, self.step_size)

    def epoch(self, epoch_key: int) -> Epoch:
        """The examples of one epoch."""
        return _EvenEpoch(self, derive_key(epoch_key, "order"))

    def places(self, key: int, start: int, stop: int) -> Array:
        """The examples at these places of the order that `key` picks."""
        if self.weights is not None:
            return self.weights.draw(key, start, stop)
        if self.shuffle:
            return shuffled(key, self.size, start, stop)
        return np.arange(start, stop, dtype=np.int64)

    def settings(self) -> dict[str, Any]:
        """What a loader's state records of it."""
        return {
            "size": self.size,
            "batch_size": self.batch_size,
            "weights": None if self.weights is None else self.weights.fingerprint,
            "shuffle": self.shuffle,
            "drop_last": self.drop_last,
            "world_size": self.world_size,
            "devices": self.devices,
        }


class _EvenEpoch:
    """Full turns, and then the examples of a short last step, spread evenly over the ranks.

    If those are too few to go round, the examples of the step before it are spread too.
    """

    def __init__(self, order: Order, key: int) -> None:
        self._order = order
        self._key = key
        self._turn_size = order.batch_size * order.devices
        full_steps, rest = divmod(order.kept, order.step_size)
        if full_steps and 0 < rest < order.world_size:
            full_steps -= 1
        self._full_turns = full_steps * order.world_size
        self._short_turns = (order.steps - full_steps) * order.world_size
        self._spread = order.kept - full_steps * order.step_size

    def _start(self, turn: int) -> int:
        """The place in the order of a turn's first example."""
        if turn <= self._full_turns:
            return turn * self._turn_size
        among_spread = divide_up(self._spread * (turn - self._full_turns), self._short_turns)
        return self._full_turns * self._turn_size + among_spread

    def _turns(self, steps: range, rank: int) -> list[Array]:
        order = self._order
        if order.world_size == 1:  # they are consecutive, so one call shuffles for all of them
            cuts = list(map(self._start, range(steps.start, steps.stop + 1)))
            first = cuts[0]
            together = order.places(self._key, first, cuts[-1])
            return [together[start - first : stop - first] for start, stop in pairwise(cuts)]
        turns = [step * order.world_size + rank for step in steps]
        return [order.places(self._key, self._start(turn), self._start(turn + 1)) for turn in turns]

    def lanes(self, steps: range, rank: int) -> list[Array]:
        turns = self._turns(steps, rank)
        if self._order.devices == 1:
            return turns
        return [lane for examples in turns for lane in lanes_of(examples, self._order)]


def lanes_of(examples: Array, order: Order) -> list[Array]:
    """A turn's examples for each device. The last devices may get none."""
    size = order.batch_size
    return [examples[device * size : (device + 1) * size] for device in range(order.devices)]
