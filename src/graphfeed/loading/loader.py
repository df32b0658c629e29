"""The loader: epochs, ranks and resuming."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.buffers import plain_bytes
from graphfeed.arrays.checks import as_flag, as_int
from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.loading.budget import Budget, StaticShape
from graphfeed.loading.modes import TorchModes
from graphfeed.loading.order import Epoch, Order
from graphfeed.loading.passes import Pass
from graphfeed.loading.prefetch import Prefetcher, usable_cores
from graphfeed.ops.shapes import Shape
from graphfeed.ops.stack import StackedBatch
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

MOST_THREADS, MOST_DEVICES, MOST_RANKS = 4096, 4096, 1 << 20


def _hash_of(shape: Shape) -> str:
    """A padded shape as a state records it. Stored states depend on this very text."""
    entries = [(tuple(axis[: 2 if axis.column is None else 4]), n) for axis, n in shape.items()]
    return f"{derive_key(repr(sorted(map(repr, entries)))):x}"


class Loader:
    """Delivers a task's batches. Each pass over it is the next epoch.

    A batch depends only on the task, these options, the epoch and the step: never on threads.

    Args:
        task: Such as a `gf.NodeTask`.
        batch_size: Examples a batch, on each rank.
        shuffle: Take the examples in a new order each epoch.
        seed: The key to every random choice.
        drop_last: Leave out the examples that do not fill a last step.
        pad: Give every batch one shape: True finds it from the data, and a `Budget` sets it.
            `batch_size` is then the most examples in a batch.
        threads: How many build batches ahead. The default is the cores that the process may use,
            and at least 8 on a cluster; 0 builds each batch in the caller's thread, when it is
            asked for.
        rank: Which of the `world_size` processes this is.
        world_size: How many processes share the examples.
        devices: Stack this many padded batches along a leading axis, for `pmap` or sharding.
        device: A torch device, such as `"cuda"`. Each batch, or what `transform` makes of it,
            arrives there as tensors, copied while the model computes.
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
        pad: bool | Budget | None = None,
        threads: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        devices: int | None = None,
        device: Any = None,
        transform: Callable[[Batch], Any] | None = None,
    ) -> None:
        if not isinstance(task, Task):
            raise TypeError(f"task is a {type(task).__name__}; give one such as gf.NodeTask(...)")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform is {transform!r}; give a function, such as gf.to_pyg")
        self.task, self.transform = task, transform
        self.seed = as_int(seed, "seed", least=None)
        self.rank = as_int(rank, "rank")
        self.threads = (
            (task.threads or usable_cores())
            if threads is None
            else as_int(threads, "threads", most=MOST_THREADS)
        )
        self._order = Order(
            len(task),
            as_int(batch_size, "batch_size", least=1),
            as_flag(shuffle, "shuffle"),
            as_flag(drop_last, "drop_last"),
            as_int(world_size, "world_size", least=1, most=MOST_RANKS),
            1 if devices is None else as_int(devices, "devices", least=1, most=MOST_DEVICES),
        )
        if self.rank >= world_size:
            raise ValueError(f"rank is {rank}; with world_size={world_size} it must be below that")
        if len(task) and not self._order.kept:
            raise ValueError(
                f"the task's {len(task):,} examples do not fill one step, so drop_last=True would "
                "leave no batches; leave it out, or give a smaller batch_size"
            )
        self._stacked = devices is not None
        self.padded = isinstance(pad, Budget) or (
            self._stacked if pad is None else as_flag(pad, "pad")
        )
        if self._stacked and not self.padded:
            raise ValueError("devices= stacks batches of one shape; leave pad=False out")
        budget = pad if isinstance(pad, Budget) else Budget()
        self._static = StaticShape(task, self._order, budget) if self.padded else None
        self._schedule = self._order if self._static is None else self._static.schedule
        self.trimmed = 0  # batches delivered that took fewer draws, to fit the budget
        self._delivery: Any = None
        if device is not None:
            from graphfeed.device.delivery import Delivery

            if self._stacked:
                raise ValueError("devices= stacks NumPy arrays, for JAX; leave device= out")
            self._delivery = Delivery(device)
        allocate = plain_bytes if device is None else self._delivery.allocate
        self._prefetcher = Prefetcher(self.threads, task.run_length(batch_size), allocate)
        self._next = 0, 0  # the epoch and step at which the next pass starts
        self._place = 0, 0  # what a checkpoint holds: the epoch, and its steps delivered
        self._resumed: int | None = None  # the epoch of a loaded state that no pass has used
        self._pass: object = None

    def __len__(self) -> int:
        """The steps of an epoch. Every epoch has as many."""
        return self._schedule.steps

    @property
    def budget(self) -> Budget | None:
        """The rows of each set in a padded batch."""
        return None if self._static is None else self._static.budget

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Naming a loaded state's epoch keeps its place."""
        epoch = as_int(epoch, "epoch")
        if epoch != self._resumed:
            self._next = self._place = epoch, 0
            self._resumed = self._pass = None

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as small JSON. It is the same on every rank."""
        return {"epoch": self._place[0], "step": self._place[1], **self._settings()}

    def load_state_dict(self, state: Mapping[str, Any], *, strict: bool = True) -> None:
        """Make the next pass go on from a `state_dict()` of a loader with the same task and
        settings. With `strict=False` they may differ, and only the epoch and step are taken."""
        settings = self._settings() if as_flag(strict, "strict") else {}
        required = {"epoch", "step", *settings} - {"task"}  # version 0.1.0 did not record that
        if not isinstance(state, Mapping) or required - state.keys():
            raise ValueError(f"{state!r} is not a loader's state; give what state_dict() returned")
        for name, value in settings.items():
            if state.get(name, value) == value:
                continue
            cause = f"with {name}={state[name]!r}, but this loader has {name}={value!r}"
            if name == "task":
                cause = "for another task: its graph, seeds, times, sampler or negatives differ"
            raise ValueError(
                f"the state was saved {cause}; use the same, start afresh with set_epoch(), or "
                "give strict=False to take the position alone"
            )
        epoch, step = as_int(state["epoch"], "epoch"), as_int(state["step"], "step")
        if step > len(self):
            raise ValueError(f"the state is at step {step}, but an epoch has {len(self)} steps")
        self._place, self._resumed, self._pass = (epoch, step), epoch, None
        self._next = (epoch + 1, 0) if step and step == len(self) else (epoch, step)

    def _settings(self) -> dict[str, Any]:
        shape = None if self._static is None else _hash_of(self._static.shape)
        options = {"seed": self.seed, **asdict(self._order)}
        return {**options, "task": self.task.fingerprint, "pad": shape}

    def __iter__(self) -> Iterator[Any]:
        epoch, first = self._place = self._next
        self._next, self._resumed, self._pass = (epoch + 1, 0), None, object()
        modes = None if self.transform is None else TorchModes.current()
        deliver = partial(self._deliver, epoch, self._pass, modes)
        return Pass(deliver, first, len(self), threaded=self.threads > 0)

    def _deliver(
        self, epoch: int, this_pass: object, modes: TorchModes | None, first: int
    ) -> Generator[Any, None, None]:
        keys, steps = Streams.of(self.seed, epoch), range(first, len(self))
        examples = self._schedule.epoch(keys.epoch)
        # A user's function may read any state of its thread, so it must not change threads.
        home = getattr(self.transform, "__module__", None) or ""
        may_inline = self.transform is None or home.startswith("graphfeed.")
        results = self._prefetcher.run(
            lambda own: self._finished(self._build_steps(examples, keys, own)),
            steps,
            modes,
            may_inline,
        )
        with closing(results):
            for step in steps:
                ready = next(results)
                self.trimmed += ready[0]
                if self._pass is this_pass:
                    self._place = epoch, step + 1
                if self._delivery is not None:
                    ready[1] = ready[1].claim()
                yield ready.pop()  # this frame must not keep the batch from being recycled
            next(results, None)

    def take(self, indices: Any) -> Any:
        """These examples as the loader would deliver them in epoch 0: padded and transformed."""
        examples, size = self.task.checked(indices), self._order.batch_size
        if self.padded and len(examples) > size * self._order.devices:
            raise ValueError(f"{len(examples):,} examples are more than a padded step holds")
        lanes = [examples[at * size : (at + 1) * size] for at in range(self._order.devices)]
        steps = (
            self._build(each, Streams.of(self.seed, 0), True)
            for each in [lanes if self.padded else [examples]]
        )
        result = next(self._finished(steps))[1]
        return result if self._delivery is None else result.claim()

    def _build_steps(self, epoch: Epoch, keys: Streams, steps: range) -> Iterator[list[Any]]:
        lanes, static, devices = epoch(steps, self.rank), self._static, self._order.devices
        shape = static.shape if static and not static.budget.fill else None
        run = self.task.build_run(lanes, keys, shape) if all(map(len, lanes)) else None
        if run is None:
            return (
                self._build(lanes[at : at + devices], keys) for at in range(0, len(lanes), devices)
            )
        if static is not None:
            run = (batch if batch.padded else static.padder.pad(batch) for batch in run)
        return ([0, batches] for batches in zip(*[run] * devices, strict=True))

    def _build(self, lanes: list[Array], keys: Streams, given: bool = False) -> list[Any]:
        """How many of a step's batches were trimmed, and those batches."""
        if self._static is not None:
            batches, trimmed = zip(
                *[self._static.build(each, keys, given) for each in lanes], strict=True
            )
            return [sum(trimmed), batches]
        if len(lanes[0]) or given:
            return [0, [self.task.build_batch(lanes[0], keys)]]
        return [0, [self.task.build_batch(np.zeros(1, np.int64), keys).as_filler()]]

    def _finished(self, steps: Iterator[list[Any]]) -> Iterator[list[Any]]:
        """In each step, what the caller gets in place of its batches."""
        delivery, transform = self._delivery, self.transform
        for step in steps:
            step[1] = StackedBatch.stacking(step[1]) if self._stacked else step[1][0]
            if delivery is not None:
                step[1] = delivery.send(step[1], transform)
            elif transform is not None:
                step[1] = transform(step[1])
            yield step
