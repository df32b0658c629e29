"""What every task offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Self

from graphfeed.graph.arrays import INT64
from graphfeed.graph.batch import Batch
from graphfeed.graph.checks import as_int, as_integers, as_rows
from graphfeed.graph.padding import Axis, Shape
from graphfeed.kernels.gather import find_outside
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.random import derive_key


class Keys(NamedTuple):
    """The keys of a pass's random streams."""

    epoch: int  # for what changes from one epoch to the next
    run: int  # for what does not
    depth: float = math.inf  # the hops to draw; a fraction keeps that share of the last one's draws

    @staticmethod
    @lru_cache(64)
    def of(seed: int, epoch: int) -> "Keys":
        """The keys of one epoch."""
        return Keys(derive_key(seed, epoch), derive_key(seed))


class Task(ABC):
    """Numbered examples, and the way to build a batch of any of them."""

    takes_all_edges = False  # whether a fanout is -1
    spans_components = False  # whether a batch that is not disjoint may have several components

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def build(self, examples: Array, keys: Keys) -> Batch:
        """The batch of these checked int64 example numbers. Threads call this at once."""

    def build_run(
        self, steps: list[Array], keys: Keys, shape: Shape | None
    ) -> Iterator[Batch] | None:
        """The batches of several steps, zero-padded to any `shape`, where that is quicker at
        once."""
        return None

    def apart(self) -> Self:
        """The task with each example in a component of its own."""
        return self

    def sizes(self) -> dict[Axis, Array] | None:
        """What each example adds to a batch's shape, where that is known beforehand."""
        return None

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """The most rows that each seed table has in a batch."""
        return {}

    def checked(self, indices: Any) -> Array:
        """Example numbers as `build` takes them."""
        examples = as_integers(indices, "indices").astype(INT64)
        if find_outside(examples, len(self)) != OK:
            as_rows(examples, len(self), "indices", "the task")
        return examples

    def take(self, indices: Any, seed: int = 0) -> Batch:
        """The batch of these examples, as a loader with this seed builds it in epoch 0."""
        return self.build(self.checked(indices), Keys.of(as_int(seed, "seed", least=None), 0))
