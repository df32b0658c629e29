"""Cut epochs of whole graphs into batches that fit a budget."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT64, offsets_of, take
from graphfeed.kernels.components import pack
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.loading.order import Epoch, Order, divide_up

TRIAL_EXAMPLES = 500_000  # packed in all, to learn how many batches an epoch has
MOST_TRIALS = 9
LEAST_WEIGHTED_TRIALS = 4
MOST_WEIGHTED_TRIALS = 200
WEIGHTED_DEVIATIONS = 4  # standard deviations above the mean number of batches
MOST_ATTEMPTS = 24  # at an order that fits an epoch's steps
SPARE_BATCH_EVERY = 2000  # it spares long epochs a second attempt
AVERAGED_EXAMPLES = 100_000


class Packed(NamedTuple):
    """Examples in the order of their batches, and where each batch starts."""

    examples: Array
    offsets: Array

    @property
    def num_batches(self) -> int:
        return len(self.offsets) - 1


def packed(order: Order, key: int, sizes: Array, capacity: Array, count: int) -> Packed:
    """The first `count` examples of an order, rearranged to fit.

    `sizes` has a row for each of the task's examples, and a column for each entry of `capacity`.
    """
    examples = order.places(key, 0, count)
    own_sizes = take(sizes, examples)
    means = own_sizes[:AVERAGED_EXAMPLES].mean(0) if count else np.zeros(len(capacity))
    offsets = pack(examples, own_sizes, capacity, means, order.batch_size, order.shuffle)
    return Packed(examples, offsets)


class Packing:
    """Every epoch has the same number of steps, which trial orders show.

    A shuffled order that packs into more is drawn again, and one that packs into fewer has its
    last batches split, as ranks need too.
    """

    def __init__(self, order: Order, sizes: Array, capacity: Array) -> None:
        self._order = order
        self._sizes = sizes
        self._capacity = capacity
        keys = [derive_key("trial", trial) for trial in range(_trial_count(order))]
        counts = {key: self._pack(key).num_batches for key in keys}
        keys.sort(key=lambda key: (counts[key], key))
        self._typical_key = keys[len(keys) // 2]
        batches = counts[self._typical_key]
        if order.weights is not None:
            # To draw again would favor small graphs over large ones, so nearly all draws must fit.
            seen = np.array(list(counts.values()))
            batches = math.ceil(max(seen.max(), seen.mean() + WEIGHTED_DEVIATIONS * seen.std()))
        if order.shuffle:
            batches = min(batches + batches // SPARE_BATCH_EVERY, order.kept)
        self.steps = divide_up(batches, order.world_size * order.devices)

    def _pack(self, key: int) -> Packed:
        return packed(self._order, key, self._sizes, self._capacity, self._order.kept)

    def _fitting(self, epoch_key: int) -> Packed:
        """The epoch's first order that packs into its steps."""
        most_batches = self.steps * self._order.world_size * self._order.devices
        for attempt in range(MOST_ATTEMPTS):
            name = ("order", attempt) if attempt else ("order",)
            result = self._pack(derive_key(epoch_key, *name))
            if result.num_batches <= most_batches:
                return result
        return self._pack(self._typical_key)

    def epoch(self, epoch_key: int) -> Epoch:
        """The examples of one epoch."""
        order = self._order
        examples, offsets = self._fitting(epoch_key)
        # In the last step, one device of each rank should still get examples.
        least_on_a_rank = max((self.steps - 1) * order.devices + 1, 0)
        return _PackedEpoch(order, examples, _split(offsets, least_on_a_rank * order.world_size))


@dataclass(frozen=True)
class _PackedEpoch:
    """The batches are dealt to the ranks in turn."""

    order: Order
    examples: Array
    offsets: list[int]

    def lanes(self, steps: range, rank: int) -> list[Array]:
        a_step = self.order.devices * self.order.world_size
        lanes = []
        for batch in range(steps.start * a_step + rank, steps.stop * a_step, self.order.world_size):
            if batch + 1 < len(self.offsets):
                lanes.append(self.examples[self.offsets[batch] : self.offsets[batch + 1]])
            else:
                lanes.append(self.examples[:0])
        return lanes


def _trial_count(order: Order) -> int:
    if not order.shuffle:
        return 1
    affordable = TRIAL_EXAMPLES // max(order.size, 1) + 1
    if order.weights is None:
        return min(affordable, MOST_TRIALS)
    return min(max(affordable, LEAST_WEIGHTED_TRIALS), MOST_WEIGHTED_TRIALS)


def _split(offsets: Array, wanted: int) -> list[int]:
    """Halve the last batches until there are enough, or none has two examples."""
    counts = np.diff(offsets)
    while len(counts) < wanted and (counts > 1).any():
        missing = wanted - len(counts)
        halved = np.flatnonzero(counts > 1)[-missing:]
        halves = counts[halved] // 2
        counts[halved] -= halves
        counts = np.insert(counts, halved + 1, halves)
    return offsets_of(counts.astype(INT64)).tolist()
