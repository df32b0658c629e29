"""The loader: epochs, ranks and resuming."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.graph.checks import as_flag, as_int
from graphfeed.loading.order import Order
from graphfeed.loading.prefetch import Prefetcher, usable_cores
from graphfeed.loading.task import Keys, Task


class Loader:
    """Delivers a task's batches. Each pass over it is the next epoch.

    A batch depends only on the task, these options, the epoch and the step: never on threads.

    Args:
        task: Such as a `gf.NodeTask`.
        batch_size: Examples a batch, on each rank.
        shuffle: Take the examples in a new order each epoch.
        seed: The key to every random choice.
        drop_last: Leave out the examples that do not fill a last step.
        threads: How many build batches ahead. The default is the cores that the process may use;
            0 builds each batch in the caller's thread, when it is asked for.
        rank: Which of the `world_size` processes this is.
        world_size: How many processes share the examples.
        transform: Applied to each batch on its thread, such as `gf.to_pyg`.
    """

    def __init__(
        self,
        task: Task,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        threads: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        transform: Callable[[Batch], Any] | None = None,
    ) -> None:
        if not isinstance(task, Task):
            raise TypeError(f"task is a {type(task).__name__}; give one such as gf.NodeTask(...)")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform is {transform!r}; give a function, such as gf.to_pyg")
        self.task, self.transform = task, transform
        self.seed = as_int(seed, "seed", least=None)
        self.rank = as_int(rank, "rank")
        self.threads = usable_cores() if threads is None else as_int(threads, "threads")
        self._order = Order(
            len(task),
            as_int(batch_size, "batch_size", least=1),
            as_flag(shuffle, "shuffle"),
            as_flag(drop_last, "drop_last"),
            as_int(world_size, "world_size", least=1),
        )
        if self.rank >= world_size:
            raise ValueError(f"rank is {rank}; with world_size={world_size} it must be below that")
        self._prefetcher = Prefetcher(self.threads)
        self._next = 0, 0  # the epoch and step at which the next pass starts
        self._place = 0, 0  # what a checkpoint holds: the epoch, and its steps delivered
        self._resumed: int | None = None  # the epoch of a loaded state that no pass has used
        self._pass: object = None

    def __len__(self) -> int:
        """The steps of the running epoch, or else the next."""
        return self._order.steps

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Naming a loaded state's epoch keeps its place."""
        epoch = as_int(epoch, "epoch")
        if epoch != self._resumed:
            self._next = self._place = epoch, 0
            self._resumed = self._pass = None

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as small JSON. It is the same on every rank."""
        return {"epoch": self._place[0], "step": self._place[1], **self._settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a `state_dict()` of a loader with the same settings."""
        if not isinstance(state, Mapping) or (self.state_dict().keys() - state.keys()):
            raise ValueError(f"{state!r} is not a loader's state; give what state_dict() returned")
        for name, value in self._settings().items():
            if state[name] != value:
                raise ValueError(
                    f"the state was saved with {name}={state[name]!r}, but this loader has "
                    f"{name}={value!r}; use the same, or start afresh with set_epoch()"
                )
        epoch, step = as_int(state["epoch"], "epoch"), as_int(state["step"], "step")
        if step > len(self):
            raise ValueError(f"the state is at step {step}, but an epoch has {len(self)} steps")
        self._place, self._resumed, self._pass = (epoch, step), epoch, None
        self._next = (epoch + 1, 0) if step and step == len(self) else (epoch, step)

    def _settings(self) -> dict[str, Any]:
        return {"seed": self.seed, **asdict(self._order)}

    def __iter__(self) -> Iterator[Any]:
        epoch, first = self._place = self._next
        self._next, self._resumed, self._pass = (epoch + 1, 0), None, object()
        return self._deliver(epoch, first, self._pass)

    def _deliver(self, epoch: int, first: int, this_pass: object) -> Iterator[Any]:
        keys = Keys.of(self.seed, epoch)
        steps = range(first, self._order.steps)
        with closing(self._prefetcher.run(lambda step: self._build(keys, step), steps)) as results:
            for step in steps:
                ready = [next(results)]
                if self._pass is this_pass:
                    self._place = epoch, step + 1
                yield ready.pop()  # this frame must not keep the batch from being recycled
            next(results, None)

    def _build(self, keys: Keys, step: int) -> Any:
        order = self._order
        number = step * order.world_size + self.rank
        examples = order.examples(keys.epoch, order.start(number), order.start(number + 1))
        if len(examples):
            batch = self.task.build(examples, keys)
        else:
            batch = self.task.build(np.zeros(1, np.int64), keys).as_filler()
        return batch if self.transform is None else self.transform(batch)
