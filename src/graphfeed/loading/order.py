"""Which examples each step of each rank gets."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, shuffled

Epoch = Callable[
    [range, int], list[Array]
]  # from steps and a rank to the examples of each device in each


@dataclass(frozen=True)
class Order:
    """An epoch's order, cut evenly.

    A rank's share of a step fills its devices one after another.
    """

    size: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    world_size: int
    devices: int

    @property
    def kept(self) -> int:
        """How many examples an epoch delivers."""
        step = self.batch_size * self.devices * self.world_size
        return self.size - self.size % step * self.drop_last

    @property
    def steps(self) -> int:
        """Steps an epoch, the same on every rank."""
        return -(-self.kept // (self.batch_size * self.devices * self.world_size))

    def epoch(self, epoch_key: int) -> Epoch:
        """The examples of one epoch.

        Those of a short last step are spread over the ranks; if they are too few to go round, so
        are those of the step before it.
        """
        key, size, share = (
            derive_key(epoch_key, "order"),
            self.batch_size,
            self.batch_size * self.devices,
        )
        full, rest = divmod(self.kept, share * self.world_size)
        whole = (full - (full > 0 and 0 < rest < self.world_size)) * self.world_size
        left, spread_over = self.kept - whole * share, self.steps * self.world_size - whole

        def start(turn: int) -> int:
            return (
                turn * share
                if turn <= whole
                else whole * share - (-left * (turn - whole) // spread_over)
            )

        def examples(steps: range, rank: int) -> list[Array]:
            world, lanes = self.world_size, []
            own = range(steps.start * world + rank, steps.stop * world, world)
            if world == 1:  # consecutive, so one call shuffles for all the steps
                cuts = list(map(start, range(steps.start, steps.stop + 1)))
                together = self.places(key, cuts[0], cuts[-1])
                turns = [together[a - cuts[0] : b - cuts[0]] for a, b in pairwise(cuts)]
            else:
                turns = [self.places(key, start(turn), start(turn + 1)) for turn in own]
            if self.devices == 1:
                return turns
            for mine in turns:
                lanes += [mine[at : at + size] for at in range(0, share, size)]
            return lanes

        return examples

    def places(self, key: int, start: int, stop: int) -> Array:
        """The examples at these places of the order that `key` picks."""
        if self.shuffle:
            return shuffled(key, self.size, start, stop)
        return np.arange(start, stop, dtype=np.int64)
