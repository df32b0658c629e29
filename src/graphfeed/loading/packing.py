"""Cut epochs of whole graphs into batches that fit a budget."""

import numpy as np

from graphfeed.arrays.dense import INT64, offsets_of, take
from graphfeed.kernels.components import pack
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.loading.order import Epoch, Order

TRIAL_EXAMPLES, MOST_TRIALS, MOST_ATTEMPTS = 500_000, 9, 24


def packed(
    order: Order, key: int, sizes: Array, capacity: Array, count: int
) -> tuple[Array, Array]:
    """The first `count` examples of an order, rearranged to fit, and the batches' offsets."""
    examples = order.places(key, 0, count)
    own = take(sizes, examples)
    means = own[:100_000].mean(0) if count else np.zeros(len(capacity))
    return examples, pack(examples, own, capacity, means, order.batch_size, order.shuffle)


class Packing:
    """Every epoch has the same number of steps: that of a typical one.

    A shuffled order that packs into more is drawn again, and one that packs into fewer has its
    last batches split, as ranks need too.
    """

    def __init__(self, order: Order, sizes: Array, capacity: Array) -> None:
        self._order, self._sizes, self._capacity = order, sizes, capacity
        trials = min(TRIAL_EXAMPLES // max(order.size, 1) + 1, MOST_TRIALS) if order.shuffle else 1
        keys = [derive_key("trial", trial) for trial in range(trials)]
        batches, self._good_key = sorted((len(self._pack(key)[1]) - 1, key) for key in keys)[
            trials // 2
        ]
        batches += batches // 2000 * order.shuffle  # spares long epochs a second attempt
        self.steps = -(-batches // (order.world_size * order.devices))

    def _pack(self, key: int) -> tuple[Array, Array]:
        return packed(self._order, key, self._sizes, self._capacity, self._order.kept)

    def epoch(self, epoch_key: int) -> Epoch:
        """The examples of one epoch."""
        world, devices = self._order.world_size, self._order.devices
        keys = [
            derive_key(epoch_key, "order", *[turn] * (turn > 0)) for turn in range(MOST_ATTEMPTS)
        ]
        for key in (*keys, self._good_key):
            examples, cuts = self._pack(key)
            if len(cuts) - 1 <= self.steps * world * devices:
                break
        offsets = _split(cuts, max((self.steps - 1) * devices + 1, 0) * world)

        def of(steps: range, rank: int) -> list[Array]:
            batches = range(
                steps.start * devices * world + rank, steps.stop * devices * world, world
            )
            return [
                examples[offsets[at] : offsets[at + 1]] if at + 1 < len(offsets) else examples[:0]
                for at in batches
            ]

        return of


def _split(offsets: Array, wanted: int) -> list[int]:
    """Halve the last batches until there are enough, or none has two examples."""
    counts = np.diff(offsets)
    while len(counts) < wanted and len(large := np.flatnonzero(counts > 1)):
        halved = large[len(counts) - wanted :] if wanted - len(counts) < len(large) else large
        halves = counts[halved] // 2
        counts[halved] -= halves
        counts = np.insert(counts, halved + 1, halves)
    return offsets_of(counts.astype(INT64)).tolist()
