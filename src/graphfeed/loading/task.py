"""What every task offers."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple

from graphfeed.graph.arrays import INT64
from graphfeed.graph.batch import Batch
from graphfeed.graph.checks import as_int, as_integers, as_rows
from graphfeed.kernels.gather import find_outside
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.random import derive_key


class Keys(NamedTuple):
    """The keys of a pass's random streams."""

    epoch: int  # for what changes from one epoch to the next
    run: int  # for what does not

    @staticmethod
    @lru_cache(64)
    def of(seed: int, epoch: int) -> "Keys":
        """The keys of one epoch."""
        return Keys(derive_key(seed, epoch), derive_key(seed))


class Task(ABC):
    """Numbered examples, and the way to build a batch of any of them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def build(self, examples: Array, keys: Keys) -> Batch:
        """The batch of these checked int64 example numbers. Threads call this at once."""

    def take(self, indices: Any, seed: int = 0) -> Batch:
        """The batch of these examples, as a loader with this seed builds it in epoch 0."""
        examples = as_integers(indices, "indices").astype(INT64)
        if find_outside(examples, len(self)) != OK:
            as_rows(examples, len(self), "indices", "the task")
        return self.build(examples, Keys.of(as_int(seed, "seed", least=None), 0))
