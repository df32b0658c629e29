"""The loader: its options, its epochs, and resuming. `pipeline.py` builds what it yields."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, Unpack, overload

import numpy as np

from graphfeed.arrays.buffers import plain_bytes
from graphfeed.arrays.checks import as_flag, as_int
from graphfeed.graph.batch import Batch
from graphfeed.loading.budget import Budget
from graphfeed.loading.cursor import Cursor, EpochSetter, Start
from graphfeed.loading.machine import cores_of_rank
from graphfeed.loading.order import Order, Schedule
from graphfeed.loading.passes import Pass
from graphfeed.loading.pipeline import Caller, Pipeline
from graphfeed.loading.predictions import predict
from graphfeed.loading.prefetch import Prefetcher
from graphfeed.loading.ranks import RankOptions, Ranks
from graphfeed.loading.state import hash_of, place_in
from graphfeed.loading.static_shape import StaticShape
from graphfeed.loading.weights import Weights
from graphfeed.tasks.mapped import name_of
from graphfeed.tasks.task import Request, Task

if TYPE_CHECKING:  # the default lets a bare `Loader` annotate any loader; Python 3.13 has it too
    from typing_extensions import TypeVar

    from graphfeed.device.delivery import Delivery

    Item = TypeVar("Item", covariant=True, default=Any)
else:
    from typing import TypeVar

    Item = TypeVar("Item", covariant=True)

MOST_THREADS = 4096
MOST_DEVICES = 4096


class LoaderOptions(TypedDict, total=False):
    """The options that have no bearing on the type of what a loader yields."""

    shuffle: bool | None
    weights: Any
    seed: int
    drop_last: bool
    pad: bool | Budget | None
    threads: int | None
    rank: int | Literal["auto"] | None
    world_size: int | None
    devices: int | None
    device: Any


class Loader(Generic[Item]):
    """Delivers a task's batches. Each pass over it is the next epoch.

    A batch depends only on the task, these options, the epoch and the step: never on threads.

    Args:
        task: Such as a `gf.NodeTask`.
        batch_size: Examples a batch, on each rank.
        shuffle: Take the examples in a new order each epoch.
        weights: One for each example. An epoch is then `len(task)` draws with replacement, in
            proportion to them. It implies `shuffle`.
        seed: The key to every random choice.
        drop_last: Leave out the examples that do not fill a last step.
        pad: Give every batch one shape: True finds it from the data, and a `Budget` sets it.
            `batch_size` is then the most examples in a batch.
        threads: How many build batches ahead. The default is this rank's share of the cores,
            and at least 8 on a cluster; 0 builds each batch in the caller's thread, when it is
            asked for.
        rank: Which of the `world_size` processes this is. `"auto"` takes both from
            `torch.distributed` or JAX. A run of several ranks needs one, or `world_size=1`.
        world_size: How many processes share the examples. With 1, this one gets them all.
        devices: Stack this many padded batches along a leading axis, for `pmap` or sharding.
        device: A torch device, such as `"cuda"`. Each batch, or what `transform` makes of it,
            arrives there as tensors, copied while the model computes.
        transform: Applied to each batch on its thread, such as `gf.to_pyg`.
    """

    batch_sampler = None  # Lightning reads this of any loader that has a `sampler`

    @overload
    def __init__(
        self: "Loader[Batch]",
        task: Task,
        batch_size: int,
        *,
        transform: None = None,
        **options: Unpack[LoaderOptions],
    ) -> None: ...
    @overload
    def __init__(
        self,
        task: Task,
        batch_size: int,
        *,
        transform: Callable[[Batch], Item] | None,
        **options: Unpack[LoaderOptions],
    ) -> None: ...
    def __init__(
        self,
        task: Task,
        batch_size: int,
        *,
        shuffle: bool | None = None,
        weights: Any = None,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool | Budget | None = None,
        threads: int | None = None,
        rank: int | Literal["auto"] | None = None,
        world_size: int | None = None,
        devices: int | None = None,
        device: Any = None,
        transform: Callable[[Batch], Any] | None = None,
    ) -> None:
        if not isinstance(task, Task):
            raise TypeError(f"task is a {type(task).__name__}; give one such as gf.NodeTask(...)")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform is {transform!r}; give a function, such as gf.to_pyg")
        self.task = task
        self.transform = transform
        self.seed = as_int(seed, "seed", least=None)
        self.trimmed = 0  # batches delivered that took fewer draws, to fit the budget

        self._order = Order(
            size=len(task),
            batch_size=as_int(batch_size, "batch_size", least=1),
            shuffle=_is_shuffled(shuffle, weights),
            drop_last=as_flag(drop_last, "drop_last"),
            world_size=1,  # until `_share`
            devices=1 if devices is None else as_int(devices, "devices", 1, MOST_DEVICES),
            weights=None if weights is None else Weights(weights, len(task)),
        )
        self._rank_options = RankOptions(rank, world_size)
        self._rank_options.check_given()
        self._given_threads = (
            None if threads is None else as_int(threads, "threads", most=MOST_THREADS)
        )
        self._stacked = devices is not None
        self._delivery = _delivery_to(device, self._stacked)
        self._gather = _host_gather(task) if device is None else None
        self._given_budget = _budget_of(pad, self._stacked)
        self.padded = self._given_budget is not None
        self._cursor = Cursor()
        self._share(self._rank_options.now())

    def _share(self, ranks: Ranks) -> None:
        """Set up all that depends on the ranks. After an error, the loader is as it was."""
        task = self.task
        order = replace(self._order, world_size=ranks.world_size)
        _check_order(order)
        threads = self._given_threads
        if threads is None:
            threads = task.threads or cores_of_rank(ranks.world_size)
        static = None
        # Without an example a user's code cannot be tried; nor is there a batch to pad.
        if self._given_budget is not None and (len(task) or not task.runs_users_code):
            static = StaticShape(task, order, self._given_budget, threads)
        allocate = plain_bytes if self._delivery is None else self._delivery.allocate
        run_steps = task.run_length(order.batch_size)

        self._ranks = ranks
        self._order = order
        self._threads = threads
        self._static = static
        self._schedule: Schedule = order if static is None else static.schedule
        self._prefetcher = Prefetcher(threads, run_steps, allocate, ranks.world_size)

    def _follow_ranks(self) -> None:
        """With `rank="auto"`, catch up with a run that began after the loader was made."""
        ranks = self._rank_options.now(self._ranks)
        if ranks == self._ranks:
            return
        if ranks.world_size != self._ranks.world_size and self._cursor.next_start.step:
            raise ValueError(
                f"the loaded state was saved with world_size={self._ranks.world_size}, but this "
                f"run has {ranks.world_size} ranks; start afresh with set_epoch()"
            )
        self._share(ranks)

    def __len__(self) -> int:
        """The steps of an epoch. Every epoch has as many."""
        self._follow_ranks()
        return self._schedule.steps

    def __repr__(self) -> str:
        steps = len(self)
        order = self._order
        details = [repr(self.task), f"{steps:,} steps", f"batch_size={order.batch_size}"]
        if order.weights is not None:
            details.append("weighted")
        elif order.shuffle:
            details.append("shuffled")
        if self.seed:
            details.append(f"seed={self.seed}")
        if order.drop_last:
            details.append("drop_last=True")
        if order.world_size > 1:
            details.append(f"rank {self.rank} of {order.world_size}")
        if self._stacked:
            details.append(f"devices={order.devices}")
        if self.budget is not None:
            details.append(f"pad={self.budget!r}")
        if self.transform is not None:
            details.append(f"transform={name_of(self.transform)}")
        return f"Loader({', '.join(details)})"

    @property
    def rank(self) -> int:
        """Which of the `world_size` processes this is."""
        self._follow_ranks()
        return self._ranks.rank

    @property
    def world_size(self) -> int:
        """How many processes share the examples."""
        self._follow_ranks()
        return self._ranks.world_size

    @property
    def threads(self) -> int:
        """How many threads build batches ahead."""
        self._follow_ranks()
        return self._threads

    @property
    def budget(self) -> Budget | None:
        """The rows of each set in a padded batch."""
        self._follow_ranks()
        return None if self._static is None else self._static.budget

    @property
    def sampler(self) -> EpochSetter:
        """Has only `set_epoch`, which is how Lightning tells a loader its epoch."""
        return EpochSetter(self._cursor)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Naming a loaded state's epoch keeps its place."""
        self._cursor.set_epoch(as_int(epoch, "epoch"))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as small JSON. It is the same on every rank."""
        place = self._cursor.place
        return {"epoch": place.epoch, "step": place.step, **self._settings()}

    def load_state_dict(self, state: Mapping[str, Any], *, strict: bool = True) -> None:
        """Make the next pass go on from a `state_dict()` of a loader with the same task and
        settings. With `strict=False` they may differ, and only the epoch and step are taken."""
        place = place_in(state, self._settings() if as_flag(strict, "strict") else {})
        if place.step > len(self):
            raise ValueError(
                f"the state is at step {place.step}, but an epoch has {len(self)} steps"
            )
        self._cursor.resume(place, len(self))

    def _settings(self) -> dict[str, Any]:
        self._follow_ranks()
        return {
            "seed": self.seed,
            **self._order.settings(),
            "task": self.task.fingerprint,
            "pad": None if self._static is None else hash_of(self._static.shape),
        }

    def _pipeline(self) -> Pipeline:
        self._follow_ranks()
        return Pipeline(
            task=self.task,
            seed=self.seed,
            order=self._order,
            schedule=self._schedule,
            rank=self._ranks.rank,
            prefetcher=self._prefetcher,
            has_threads=self._threads > 0,
            static=self._static,
            padded=self.padded,
            stacked=self._stacked,
            transform=self.transform,
            delivery=self._delivery,
            gather=self._gather,
        )

    def __iter__(self) -> Iterator[Item]:
        self._rank_options.check_given()
        steps = len(self)
        start = self._cursor.new_pass()
        deliver = partial(self._deliver, start, self._pipeline().caller())
        return Pass(deliver, start.place.step, steps, threaded=self._threads > 0)

    def _deliver(
        self, start: Start, caller: Caller, first_step: int
    ) -> Generator[Item, None, None]:
        results = self._pipeline().steps(self._cursor.settle(start), first_step, caller)
        with closing(results):
            for delivered, finished in enumerate(results, first_step + 1):
                ready: list[Any] = [finished.hand_over()]
                self.trimmed += finished.trimmed
                self._cursor.delivered(start, delivered)
                yield ready.pop()  # this frame must not keep the batch from being recycled

    def predict(
        self,
        model: Callable[[Item], Any],
        out: str | os.PathLike[str] | None = None,
        *,
        key: str | Sequence[str] | None = None,
    ) -> Any:
        """A pyarrow table of each seed's key, time, label and prediction, in example order.

        It holds this rank's examples, as in epoch 0. The loader's own place stays as it is.

        Args:
            model: Gets what the loader yields, under `torch.no_grad`. It returns an array or a
                tensor with a row for each seed; with seeds of several sets, `{set: outputs}`.
            out: Write the table to this `.parquet` or `.csv` file too. With several ranks it is a
                folder, with a file from each.
            key: The names of the key's columns. The default is those of the task's table, or else
                of the node set's.
        """
        self._rank_options.check_given()
        return predict(self._pipeline(), model, out, key)

    def take(self, indices: Any, epoch: int = 0) -> Item:
        """These examples as the loader would deliver them in this epoch: padded and transformed."""
        return self._pipeline().one_step(self.task, self.task.checked(indices), epoch)

    def take_new(
        self,
        rows: Any,
        *,
        nodes: Mapping[str, Any] | None = None,
        edges: Mapping[str, Any] | None = None,
        time: Any = None,
        node_set: str | None = None,
        edge_set: str | None = None,
        epoch: int = 0,
    ) -> Item:
        """What `task.take_new` gives for these arguments, padded and transformed."""
        task = self.task.of_new_rows(Request(rows, nodes, edges, time, node_set, edge_set))
        return self._pipeline().one_step(task, np.arange(len(task)), epoch)


def _is_shuffled(shuffle: bool | None, weights: Any) -> bool:
    if shuffle is None:
        return weights is not None
    if not as_flag(shuffle, "shuffle") and weights is not None:
        raise ValueError("weights= draws examples at random; leave shuffle=False out")
    return bool(shuffle)


def _check_order(order: Order) -> None:
    if order.size and not order.kept:
        raise ValueError(
            f"the task's {order.size:,} examples do not fill one step, so drop_last=True would "
            "leave no batches; leave it out, or give a smaller batch_size"
        )


def _budget_of(pad: bool | Budget | None, stacked: bool) -> Budget | None:
    """None if batches are not padded."""
    if isinstance(pad, Budget):
        return pad
    padded = stacked if pad is None else as_flag(pad, "pad")
    if stacked and not padded:
        raise ValueError("devices= stacks batches of one shape; leave pad=False out")
    return Budget() if padded else None


def _host_gather(task: Task) -> Callable[[Batch], None] | None:
    """What gathers columns of `cache_on_device` on the loader's threads, and not the caller's."""
    from graphfeed.device.pending import gather_on_host, may_be_pending

    return gather_on_host if may_be_pending(task.graph) else None


def _delivery_to(device: Any, stacked: bool) -> "Delivery | None":
    if device is None:
        return None
    if stacked:
        raise ValueError("devices= stacks NumPy arrays, for JAX; leave device= out")
    from graphfeed.device.delivery import Delivery

    return Delivery(device)
