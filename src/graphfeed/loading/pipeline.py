"""The way from examples to what a loader yields: for the steps of an epoch, or for one alone."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from graphfeed.arrays.checks import as_int
from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.loading.modes import TorchModes
from graphfeed.loading.order import Order, Schedule, lanes_of
from graphfeed.loading.prefetch import Prefetcher
from graphfeed.loading.static_shape import StaticShape
from graphfeed.loading.steps import Finished, Route, StepBuilder, Transform
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

if TYPE_CHECKING:
    from graphfeed.device.delivery import Delivery

BATCHES_ON_DEVICE = 3  # the one that the caller waits for, and two ahead


class Caller(NamedTuple):
    """What a pass keeps of the thread that began it."""

    modes: TorchModes | None
    route: Route | None  # it knows that thread's stream


class Pipeline(NamedTuple):
    """A loader's parts, for its present ranks. It keeps no place among the epochs."""

    task: Task
    seed: int
    order: Order
    schedule: Schedule
    rank: int
    prefetcher: Prefetcher
    has_threads: bool
    static: StaticShape | None
    padded: bool  # a user's task without examples is, and yet has no `static`
    stacked: bool
    transform: Transform | None
    delivery: "Delivery | None"
    gather: Callable[[Batch], None] | None  # reads cached columns that go to no device
    step_builder: type[StepBuilder] = StepBuilder

    def caller(self) -> Caller:
        """This thread, as it is now."""
        runs_users_code = self.transform is not None or self.task.runs_users_code
        modes = TorchModes.current() if runs_users_code else None
        return Caller(modes, self._route(ahead=self.has_threads))

    def steps(self, epoch: int, first_step: int, caller: Caller) -> Generator[Any, None, None]:
        """This rank's steps from `first_step` on, built ahead. Each has `hand_over()`."""
        builder = self._builder(epoch, caller.route)
        examples = self.schedule.epoch(builder.streams.epoch)
        results: Generator[Any, None, None] = self.prefetcher.run(
            lambda some: builder.planned(examples.lanes(some, self.rank)),
            range(first_step, self.schedule.steps),
            caller.modes,
            # A user's function may read any state of its thread, so it stays off the caller's.
            may_inline=not self.task.runs_users_code and not self._has_users_transform(),
        )
        if caller.route is None or not caller.route.sends_later:
            return results
        return self.prefetcher.followed_by(results, Finished.sent, BATCHES_ON_DEVICE, caller.modes)

    def one_step(self, task: Task, examples: Array, epoch: int) -> Any:
        """Any examples as one step, built in this thread. The task may be one of new rows."""
        lanes = [examples]
        if self.padded:
            if len(examples) > self.order.batch_size * self.order.devices:
                raise ValueError(f"{len(examples):,} examples are more than a padded step holds")
            lanes = lanes_of(examples, self.order)
        builder = self._builder(as_int(epoch, "epoch"), self._route(ahead=False))
        if task is not self.task:
            static = None if self.static is None else self.static.for_task(task)
            builder = replace(builder, task=task, static=static)
        return builder.unplanned(lanes).hand_over()

    def _has_users_transform(self) -> bool:
        module = getattr(self.transform, "__module__", None) or ""
        return self.transform is not None and not module.startswith("graphfeed.")

    def _route(self, ahead: bool) -> Route | None:
        if self.delivery is None:
            return None
        return self.delivery.route(
            self.task.graph, self.transform, is_users=self._has_users_transform(), ahead=ahead
        )

    def _builder(self, epoch: int, route: Route | None) -> StepBuilder:
        return self.step_builder(
            task=self.task,
            streams=Streams.of(self.seed, epoch),
            static=self.static,
            devices=self.order.devices if self.stacked else None,
            transform=self.transform,
            route=route,
            gather=self.gather,
        )
