"""Trial batches, built to learn the sizes that cannot be known beforehand.

They are the same for every seed and rank, and so is a budget that is found from them.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.loading.order import Order, Schedule
from graphfeed.loading.prefetch import map_ahead
from graphfeed.ops.shapes import Axis, Shape, shape_of
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

# Trials end at the first of these limits, unless they have to cover an epoch.
TRIAL_BATCHES = 4000
TRIAL_BYTES = 1 << 30
LEAST_TRIALS = 32
SPARE_TRIALS = 400  # beyond two epochs, which say little if they are short
USERS_TRIALS = 100  # in place of those, since a user's code may be slow
ROW_COST = 200  # the bytes that could be copied in the time of sampling a row
GOLDEN_SECTION = 0.618


class Trial(NamedTuple):
    """What is kept of a trial batch."""

    examples: Array
    streams: Streams
    shape: Shape
    unmapped_shape: Shape  # before any `map`
    edges: int  # likewise
    cost: int  # about what building it takes, in bytes copied


def count_edges(batch: Batch) -> int:
    """The rows of all its edge sets."""
    return sum(edges.size for edges in batch.edges.values())


def changed_axes(trials: list[Trial]) -> set[Axis]:
    """The axes that a task's maps added, or gave another size."""
    return {
        axis
        for trial in trials
        for axis, size in trial.shape.items()
        if size != trial.unmapped_shape.get(axis)
    }


class Trials:
    """Runs the trials of a task."""

    def __init__(self, task: Task, order: Order, schedule: Schedule, threads: int) -> None:
        self._task = task
        self._unmapped = task.unmapped()
        self._order = order
        self._schedule = schedule
        self._threads = threads
        self._turns = schedule.steps * order.world_size  # of an epoch

    def of_sampler(self) -> list[Trial]:
        """Batches from all over an epoch. Nothing can be trimmed under fanout -1, so then they
        cover a whole one."""
        least = max(LEAST_TRIALS, self._turns if self._task.takes_all_edges else 0)
        most = max(min(TRIAL_BATCHES, SPARE_TRIALS + 2 * self._turns), least)
        # One device's shuffled examples are as good as another's.
        return self._until_spent(least, most, all_devices=not self._order.shuffle)

    def of_epoch(self) -> list[Trial]:
        """Every batch of an epoch, and of further ones if it is short."""
        least = max(LEAST_TRIALS, self._turns)
        return self._until_spent(least, max(USERS_TRIALS, least), all_devices=True)

    def of_maps(self) -> list[Trial]:
        """As `of_epoch`, but a long epoch is cut short if the maps have changed no size by then."""
        most = max(USERS_TRIALS, min(TRIAL_BATCHES, self._turns))
        trials = self._until_spent(LEAST_TRIALS, most, all_devices=True)
        seen = sum(len(trial.examples) for trial in trials)
        return self.of_epoch() if seen < self._order.kept and changed_axes(trials) else trials

    def _until_spent(self, least: int, most: int, all_devices: bool) -> list[Trial]:
        trials: list[Trial] = []
        spent = 0
        turns = self._trial_turns(most if self._turns else 0, all_devices)
        with closing(map_ahead(self._measure_turn, turns, self._threads)) as results:
            for number, found in enumerate(results):
                trials += found
                spent += sum(trial.cost for trial in found)
                if number >= least and spent > TRIAL_BYTES:
                    break
        return trials

    def _trial_turns(self, count: int, all_devices: bool) -> Iterator[tuple[list[Array], Streams]]:
        """An epoch's turns at a stride that meets each once, and spreads the first few evenly."""
        stride = max(int(self._turns * GOLDEN_SECTION), 1)
        while math.gcd(stride, max(self._turns, 1)) > 1:
            stride += 1
        epoch_of = lru_cache(1)(self._schedule.epoch)  # packing one takes a pass over it
        for number in range(count):
            streams = Streams.of(derive_key("budget"), number // self._turns)
            step, rank = divmod(number * stride % self._turns, self._order.world_size)
            lanes = epoch_of(streams.epoch).lanes(range(step, step + 1), rank)
            yield (lanes if all_devices else lanes[:1]), streams

    def _measure_turn(self, turn: tuple[list[Array], Streams]) -> list[Trial]:
        lanes, streams = turn
        if self._task.runs_users_code:
            lanes = [examples for examples in lanes if len(examples)]
        return [self._measure(examples, streams) for examples in lanes]

    def _measure(self, examples: Array, streams: Streams) -> Trial:
        batch = self._task.build_batch(examples, streams)
        shape = shape_of(batch)
        if self._unmapped is self._task or self._unmapped.runs_users_code:
            return Trial(examples, streams, shape, shape, count_edges(batch), _cost_of(batch))
        before = self._unmapped.build_batch(examples, streams)
        cost = _cost_of(before) + _cost_of(batch)
        return Trial(examples, streams, shape, shape_of(before), count_edges(before), cost)


def _cost_of(batch: Batch) -> int:
    cost = 0
    for rows in batch.sets.values():
        cost += ROW_COST * rows.size + sum(column.nbytes for column in rows.columns.values())
    return cost
