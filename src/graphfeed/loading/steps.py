"""From the examples of a step to what the caller gets: build, pad, stack, transform and copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.loading.static_shape import StaticShape
from graphfeed.ops.stack import StackedBatch
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

Transform = Callable[[Batch], Any]


class Delivery(Protocol):
    """A way to a torch device."""

    def allocate(self, size: int) -> Array:
        """Bytes that the device can read by itself."""

    def send(self, batch: Batch, transform: Transform | None) -> Any:
        """Transform a batch and copy it. The result's `claim()` gives the copy."""


@dataclass(slots=True)
class Step:
    """A batch for each device, and how many of them took fewer draws to fit the budget."""

    batches: list[Batch]
    trimmed: int


@dataclass(slots=True)
class Finished:
    """A step that waits for the caller."""

    result: Any
    trimmed: int
    in_transfer: bool

    def hand_over(self) -> Any:
        """The result, once. A frame that still holds this must not keep it from being recycled."""
        result = self.result
        self.result = None
        return result.claim() if self.in_transfer else result


@dataclass(frozen=True)
class StepBuilder:
    """Builds the steps of one epoch. A *lane* is the examples of one device in one step."""

    task: Task
    streams: Streams
    static: StaticShape | None
    devices: int | None  # None where batches are not stacked
    transform: Transform | None
    delivery: Delivery | None
    gather: Callable[[Batch], None] | None  # reads cached columns that go to no device

    def planned(self, lanes: list[Array]) -> Iterator[Finished]:
        """The steps of consecutive lanes of the loader's schedule."""
        count = self.devices or 1
        run = self._run(lanes)
        for start in range(0, len(lanes), count):
            own = lanes[start : start + count]
            # No variable holds the step, so its buffers are free before the next one is built.
            yield self._finish(self._build(own, run, planned=True), own)

    def unplanned(self, lanes: list[Array]) -> Finished:
        """One step of any examples, which may not fit the budget."""
        return self._finish(self._build(lanes, None, planned=False), lanes)

    def _run(self, lanes: list[Array]) -> Iterator[Batch] | None:
        """The lanes' batches, if the task is quicker to build them together."""
        if not all(map(len, lanes)):
            return None
        shape = None if self.static is None else self.static.run_shape
        return self.task.build_run(lanes, self.streams, shape)

    def _build(self, lanes: list[Array], run: Iterator[Batch] | None, planned: bool) -> Step:
        step = Step(batches=[], trimmed=0)
        for examples in lanes:
            if run is not None:
                batch = next(run)
            elif len(examples) or not planned or self.static is not None:
                batch = self.task.build_batch(examples, self.streams)
            else:  # a rank without examples must still take its part in the model's step
                batch = self.task.filler(self.streams)
            if self.static is not None:
                batch, was_trimmed = self.static.fit(batch, examples, self.streams, planned)
                step.trimmed += was_trimmed
            step.batches.append(batch)
        return step

    def _finish(self, step: Step, lanes: list[Array]) -> Finished:
        key = self.streams.epoch
        purpose = "batch" if self.transform is None else "transform"
        if self.gather is not None:
            for each in step.batches:
                if isinstance(each, Batch):
                    self.gather(each)
        batch = step.batches[0]
        if self.devices is not None:
            pairs = zip(step.batches, lanes, strict=True)
            batches = [each.with_rng(key, examples, purpose) for each, examples in pairs]
            batch = StackedBatch.stacking(batches).with_rng(key, np.concatenate(lanes), purpose)
        elif isinstance(batch, Batch):  # the tasks of PyG's drop-in build PyG's own objects
            batch = batch.with_rng(key, lanes[0], purpose)

        if self.delivery is not None:
            return Finished(self.delivery.send(batch, self.transform), step.trimmed, True)
        result = batch if self.transform is None else self.transform(batch)
        return Finished(result, step.trimmed, False)
