"""What every task offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

from graphfeed.arrays.checks import as_int, as_integers, as_rows
from graphfeed.arrays.dense import INT64, digest
from graphfeed.arrays.frozen import Deferring, deferred
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.kernels.gather import find_outside
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.random import derive_key
from graphfeed.ops.pad import Axis, Shape
from graphfeed.sampling.backend import backend_of
from graphfeed.tasks.long_rows import LongRows


class Streams(NamedTuple):
    """The keys of a pass's random streams."""

    epoch: int  # for what changes from one epoch to the next
    run: int  # for what does not
    depth: float = math.inf  # the hops to draw; a fraction keeps that share of the last one's draws

    @staticmethod
    @lru_cache(64)
    def of(seed: int, epoch: int) -> "Streams":
        """The keys of one epoch."""
        return Streams(derive_key(seed, epoch), derive_key(seed))


class Task(Deferring, ABC):
    """Numbered examples, and the way to build a batch of any of them."""

    takes_all_edges = False  # whether a fanout is -1

    graph: Graph | None = None  # that it reads, unless it reads records
    _recipe: "partial[Any] | None" = None  # the call that made it
    _changes: Mapping[str, Any] = {}

    @property
    def threads(self) -> int | None:
        """Batches to keep under way, where that is not one a core."""
        return backend_of(self.graph).threads if isinstance(self.graph, Graph) else None

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As the call that made it, so that a store travels as its path and no index is copied."""
        subclassed = not type(self).__module__.startswith("graphfeed.")
        if self._recipe is None or subclassed:
            return super().__reduce_ex__(protocol)
        return self._recipe, (), dict(self._changes, _changes=self._changes)

    def _changed(self, **changes: Any) -> Self:
        return self.replace(_changes={**self._changes, **changes}, **changes)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def build(self, examples: Array, keys: Streams) -> Batch:
        """The batch of these checked int64 example numbers. Threads call this at once."""

    def run_length(self, batch_size: int) -> int:
        """How many batches of this size are best built at once."""
        return 1

    def build_run(self, steps: list[Array], shape: Shape | None) -> Iterator[Batch] | None:
        """The batches of several steps, where that is quicker. They may be padded to `shape`."""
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

    def most_components(self, batch_size: int) -> int:
        """The most components that a batch has."""
        return batch_size

    def longest_rows(self, batch_size: int) -> dict[Axis, LongRows]:
        """For the ragged columns of sampled batches, what trial batches may never meet."""
        return {}

    @deferred
    def fingerprint(self) -> str:
        """A hash of what its examples and their draws depend on, for a loader's state."""
        return digest(len(self), *self.settings())

    def settings(self) -> list[Any]:
        """The arrays and plain values that tell it from other tasks of its length."""
        return []

    def checked(self, indices: Any) -> Array:
        """Example numbers as `build` takes them."""
        examples = as_integers(indices, "indices").astype(INT64)
        if find_outside(examples, len(self)) != OK:
            as_rows(examples, len(self), "indices", "the task")
        return examples

    def take(self, indices: Any, seed: int = 0) -> Batch:
        """The batch of these examples, as a loader with this seed builds it in epoch 0."""
        return self.build(self.checked(indices), Streams.of(as_int(seed, "seed", least=None), 0))
