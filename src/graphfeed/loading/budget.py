"""One static shape for all of a loader's batches: as given, or found from the data."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from graphfeed.graph.arrays import INT64, take
from graphfeed.graph.batch import Batch
from graphfeed.graph.checks import as_int, named
from graphfeed.graph.padding import CONTEXT, Axis, Padder, Shape, reserved, shape_of, tables_of
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.loading.order import Order
from graphfeed.loading.packing import Packing, packed
from graphfeed.loading.prefetch import map_ahead
from graphfeed.loading.task import Keys, Task

UNLIMITED = 2**60
TRIAL_BATCHES, TRIAL_EXAMPLES = 4000, 200_000
LEAST_SAMPLED_TRIALS, TRIAL_BYTES = 32, 1 << 30
BISECTIONS = 6


@dataclass(frozen=True)
class Budget:
    """The rows of each padded batch, padding included. What is left out is found from the data.

    Args:
        nodes: Rows for every node set, or `{set: rows}`.
        edges: Likewise for edge sets.
        fill: `{column: value}` for padding rows, in place of 0. A function gets their number, and
            returns that many rows.
    """

    nodes: int | Mapping[str, int] | None = None
    edges: int | Mapping[str, int] | None = None
    _: KW_ONLY
    fill: Mapping[str, Any] | None = None

    def given(self, like: Batch) -> Shape:
        """The axes that this budget sets, for batches such as `like`."""
        shape = {}
        for what, rows, sets in (
            ("nodes", self.nodes, like.nodes),
            ("edges", self.edges, like.edges),
        ):
            for name, size in (
                rows if isinstance(rows, Mapping) else dict.fromkeys(sets, rows)
            ).items():
                named(sets, name, f"{what[:-1]} set")
                if size is not None:
                    shape["set", name] = as_int(size, f"the budget for {what}")
                    if size >= 2**31:
                        raise ValueError(f"the budget for {what} is {size:,}; give one below 2**31")
        columns = dict.fromkeys(name for _, rows in tables_of(like) for name in rows)
        for name in self.fill or ():
            named(columns, name, "column to fill called")
        return shape


def _title(axis: Axis) -> str:
    return f"values in column {axis[2]!r}" if len(axis) > 2 else f"rows of {axis[1]!r}"


def _cost_of(batch: Batch) -> int:
    """About what building it takes, in bytes copied."""
    tables = batch.sets.values()
    return sum(200 * rows.size + sum(c.nbytes for c in rows.columns.values()) for rows in tables)


class StaticShape:
    """Builds a task's batches, padded. `schedule` is the order, or a packing of it."""

    def __init__(self, task: Task, order: Order, budget: Budget) -> None:
        self._task, self._order = task, order
        like = task.build(np.zeros(min(len(task), 1), INT64), Keys.of(0, 0))
        self._reserved, self._hops = reserved(like), len(like.blocks)
        self._room = {
            axis: size - self._reserved[axis] for axis, size in budget.given(like).items()
        }
        for axis, room in self._room.items():
            if room < 0:
                raise ValueError(
                    f"the budget for {axis[1]!r} must exceed the {self._reserved[axis]} rows that "
                    "padding needs"
                )
        seeds = {("seeds", name): rows for name, rows in task.most_seeds(order.batch_size).items()}
        self._room |= {
            CONTEXT: order.batch_size if like.disjoint or task.spans_components else 1,
            **seeds,
        }
        self.schedule: Order | Packing = order
        self._sizes = task.sizes()
        if self._sizes is None:
            self._room = self._sampled_room() | self._room
        else:
            if CONTEXT in self._sizes and self._sizes[CONTEXT].max(initial=1) > 1:
                self._room[CONTEXT] *= int(
                    self._sizes[CONTEXT].max()
                )  # records of several components
            self.schedule = self._packing(self._sizes, like)
        shape = {axis: room + self._reserved[axis] for axis, room in self._room.items()}
        for axis in self._reserved.keys() - shape.keys():  # labels on every row of a set
            shape[axis] = shape["set", axis[1]] + max(
                self._reserved[axis] - self._reserved["set", axis[1]], 0
            )
        self.padder = Padder(shape, budget.fill or {})
        self.shape = shape
        rows = ({name: shape["set", name] for name in sets} for sets in (like.nodes, like.edges))
        self.budget = Budget(*rows, fill=budget.fill)

    def _packing(self, sizes: dict[Axis, Array], like: Batch) -> Packing:
        order, axes = self._order, list(sizes)
        table = np.stack(list(sizes.values()), 1) if axes else np.zeros((order.size, 0), INT64)
        for axis, each in sizes.items():
            if len(each) and each.max() > self._room.get(axis, UNLIMITED):
                raise ValueError(
                    f"example {each.argmax()} has {each.max():,} {_title(axis)}, and can never "
                    "fit a budget "
                    f"of {self._room[axis] + self._reserved[axis]:,}, where padding needs "
                    f"{self._reserved[axis]}; "
                    "raise the budget, or leave the example out"
                )
        spare = np.array(
            [len(axis) == 2 and axis[1] in like.edges for axis in axes], INT64
        )  # kgcnn wants one
        capacity = np.array([self._room.get(axis, UNLIMITED) for axis in axes], INT64) - spare
        if unknown := [at for at, axis in enumerate(axes) if axis not in self._room]:
            totals = self._trial_totals(table, capacity)
            for at in unknown:
                usual = np.quantile(totals[:, at], 0.998 if order.shuffle else 1, method="higher")
                capacity[at] = max(usual, table[:, at].max(initial=0))
                self._room[axes[at]] = int(capacity[at] + spare[at])
        return Packing(order, table, capacity)

    def _trial_totals(self, table: Array, capacity: Array) -> Array:
        """The sizes of the batches that only the given limits would make."""
        order, totals = self._order, [np.zeros((1, table.shape[1]), INT64)]
        count = (
            min(order.size, max(TRIAL_EXAMPLES, 100 * order.batch_size))
            if order.shuffle
            else order.size
        )
        for trial in range(TRIAL_BATCHES if order.shuffle else 1):
            if count:
                examples, offsets = packed(
                    order, derive_key("budget", trial), table, capacity, count
                )
                totals.append(np.add.reduceat(take(table, examples), offsets[:-1]))
            if (trial + 1) * max(count, 100) >= min(
                TRIAL_EXAMPLES, TRIAL_BATCHES * order.batch_size
            ):
                break
        return np.concatenate(totals)

    def _sampled_room(self) -> Shape:
        """Far enough out in the tail of trial batches that under one in a thousand needs more.

        Nothing can be trimmed under fanout -1, so then the trials cover an epoch, and go further.
        """
        order, untrimmed = self._order, self._task.takes_all_edges
        turns, shapes, spent = order.steps * order.world_size, list[Shape](), 0
        least = max(LEAST_SAMPLED_TRIALS, turns * untrimmed)
        stride = max(int(turns * 0.618), 1)  # visits all of an unshuffled epoch evenly
        while math.gcd(stride, max(turns, 1)) > 1:
            stride += 1

        def measured(trial: int) -> list[tuple[Shape, int]]:
            keys = Keys.of(derive_key("budget"), trial // turns)
            step, rank = divmod(trial * stride % turns, order.world_size)
            examples = order.epoch(keys.epoch)(range(step, step + 1), rank)
            batches = [
                self._task.build(own, keys) for own in examples[: 1 if order.shuffle else None]
            ]
            return [(shape_of(batch), _cost_of(batch)) for batch in batches]

        trials = range(max(min(TRIAL_BATCHES, 400 + 2 * turns), least) if turns else 0)
        with closing(map_ahead(measured, trials, self._task.threads or 0)) as results:
            for trial, found in enumerate(results):
                shapes += [shape for shape, _ in found]
                spent += sum(cost for _, cost in found)
                if trial >= least and spent > TRIAL_BYTES:
                    break
        if not shapes:
            return dict.fromkeys(self._reserved, 0)
        fullest = max(
            sum(size for axis, size in each.items() if axis[0] == "seeds") for each in shapes
        )
        room = {}
        for axis in self._reserved:
            sizes = np.array([each[axis] for each in shapes])
            usual = sizes[
                [
                    sum(n for a, n in each.items() if a[0] == "seeds") * 10 >= 9 * fullest
                    for each in shapes
                ]
            ]
            spread = max(usual.std(), min(1.0, sizes.max()))
            room[axis] = math.ceil(
                max(usual.mean() + 5 * spread, sizes.max() + spread) + 4 * spread * untrimmed
            )
            if isinstance(axis[0], int) and len(axis) == 2:  # a block has no more than its set may
                room[axis] = min(room[axis], self._room.get(("set", axis[1]), UNLIMITED))
        return room

    def build(self, examples: Array, keys: Keys, unplanned: bool) -> tuple[Batch, bool]:
        """The padded batch, and whether it had to take fewer draws.

        Packed examples are known to fit.
        """
        batch = self._task.build(examples, keys)
        if (self._sizes is not None and not unplanned) or (excess := self._excess(batch)) is None:
            return self.padder.pad(batch), False
        return self.padder.pad(self._trimmed(examples, keys, excess)), True

    def _excess(self, batch: Batch) -> str | None:
        for axis, size in shape_of(batch).items():
            if size > self._room.get(axis, size):
                total, padding = self._room[axis] + self._reserved[axis], self._reserved[axis]
                return (
                    f"a batch has {size:,} {_title(axis)}, over the budget of {total:,} less "
                    f"{padding} for padding"
                )
        return None

    def _trimmed(self, examples: Array, keys: Keys, excess: str) -> Batch:
        """The batch with as much of its outermost hop as fits; of inner ones only if none does."""
        if self._task.takes_all_edges:
            raise ValueError(f"{excess}, and fanout -1 allows no fewer edges; raise the budget")
        for whole in range(self._hops - 1, -1, -1):
            if self._excess(best := self._task.build(examples, keys._replace(depth=whole))) is None:
                break
        else:
            raise ValueError(f"{excess}, with nothing left to trim; raise the budget")
        low, high = float(whole), whole + 1.0
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            batch = self._task.build(examples, keys._replace(depth=middle))
            best, low, high = (
                (batch, middle, high) if self._excess(batch) is None else (best, low, middle)
            )
        return best
