"""Which examples each step of each rank gets."""

from dataclasses import dataclass

import numpy as np

from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, shuffled


@dataclass(frozen=True)
class Order:
    """An epoch's order, cut into batches. Batch `step * world_size + rank` goes to that rank."""

    size: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    world_size: int

    @property
    def steps(self) -> int:
        """Steps an epoch, the same on every rank."""
        full, rest = divmod(self.size, self.batch_size * self.world_size)
        return full + (rest > 0 and not self.drop_last)

    def start(self, batch: int) -> int:
        """Where a batch begins in the epoch's order.

        The examples of a short last step are spread over the ranks; if they are too few to go
        round, so are those of the step before it.
        """
        full, rest = divmod(self.size, self.batch_size * self.world_size)
        if rest and not self.drop_last:
            whole = (full - (full > 0 and rest < self.world_size)) * self.world_size
            if batch > whole:
                left, batches = self.size - whole * self.batch_size, self.steps * self.world_size
                return whole * self.batch_size - (-left * (batch - whole) // (batches - whole))
        return batch * self.batch_size

    def examples(self, epoch_key: int, start: int, stop: int) -> Array:
        """The examples at these places of the epoch's order."""
        if self.shuffle:
            return shuffled(derive_key(epoch_key, "order"), self.size, start, stop)
        return np.arange(start, stop, dtype=np.int64)
