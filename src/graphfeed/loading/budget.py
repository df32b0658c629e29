"""One static shape for all of a loader's batches: as given, or found from the data."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_flag, as_int, named
from graphfeed.arrays.dense import INT64, take
from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.loading.order import Order
from graphfeed.loading.packing import Packing, packed
from graphfeed.loading.prefetch import map_ahead
from graphfeed.ops.pad import Padder
from graphfeed.ops.shapes import CONTEXT, Axis, Shape, reserved, set_axis, shape_of, tables_of
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

UNLIMITED = 2**60
TRIAL_BATCHES, TRIAL_EXAMPLES = 4000, 200_000
LEAST_SAMPLED_TRIALS, TRIAL_BYTES = 32, 1 << 30
BISECTIONS = 6
MOST_TRIMMED, TRIMMED_TRIALS = 0.05, 8  # the share of edges; and the batches that estimate it
MOST_SPARE_EXAMPLES = 1 << 20  # rows of padding for examples that the task does not have


@dataclass(frozen=True)
class Budget:
    """The rows of each padded batch, padding included. What is left out is found from the data.

    Args:
        nodes: Rows for every node set, or `{set: rows}`.
        edges: Likewise for edge sets.
        fill: `{column: value}` for padding rows, in place of 0. A function gets their number, and
            returns that many rows.
        trim: Let sampled batches lose any share of their edges to fit. Otherwise a budget that
            would cost over 5% of them is refused.
    """

    nodes: int | Mapping[str, int] | None = None
    edges: int | Mapping[str, int] | None = None
    _: KW_ONLY
    fill: Mapping[str, Any] | None = None
    trim: bool = False

    def __post_init__(self) -> None:
        as_flag(self.trim, "trim")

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
                    shape[set_axis(name)] = as_int(size, f"the budget for {what}")
                    if size >= 2**31:
                        raise ValueError(f"the budget for {what} is {size:,}; give one below 2**31")
        columns = dict.fromkeys(name for _, rows in tables_of(like) for name in rows)
        for name in self.fill or ():
            named(columns, name, "column to fill called")
        return shape


class _Trial(NamedTuple):
    """A batch that was built to find a budget."""

    examples: Array
    keys: Streams
    shape: Shape
    edges: int
    cost: int


def _count_edges(batch: Batch) -> int:
    return sum(edges.size for edges in batch.edges.values())


def _cost_of(batch: Batch) -> int:
    """About what building it takes, in bytes copied."""
    tables = batch.sets.values()
    return sum(200 * rows.size + sum(c.nbytes for c in rows.columns.values()) for rows in tables)


class StaticShape:
    """Builds a task's batches, padded. `schedule` is the order, or a packing of it."""

    def __init__(self, task: Task, order: Order, budget: Budget) -> None:
        self._task, self._order = task, order
        if order.batch_size * order.devices > len(task) + MOST_SPARE_EXAMPLES:
            raise ValueError(
                f"a padded step would have room for {order.batch_size * order.devices:,} examples, "
                f"and the task has {len(task):,}; give a smaller batch_size"
            )
        like = task.build_batch(np.zeros(min(len(task), 1), INT64), Streams.of(0, 0))
        self._reserved, self._hops = reserved(like), len(like.blocks)
        self._room = {
            axis: size - self._reserved[axis] for axis, size in budget.given(like).items()
        }
        for axis, room in self._room.items():
            if room < 0:
                raise ValueError(
                    f"the budget for {axis.table!r} must exceed the {self._reserved[axis]} rows "
                    "that padding needs"
                )
        seeds = {
            Axis("seeds", name): rows for name, rows in task.most_seeds(order.batch_size).items()
        }
        self._room |= {CONTEXT: task.most_components(order.batch_size), **seeds}
        self.schedule: Order | Packing = order
        self._sizes = task.sizes()
        if self._sizes is None:
            trials = self._trials()
            self._room = self._sampled_room(trials) | self._room
            if not budget.trim:
                self._check_trimming(trials)
        else:
            if CONTEXT in self._sizes and self._sizes[CONTEXT].max(initial=1) > 1:
                self._room[CONTEXT] *= int(
                    self._sizes[CONTEXT].max()
                )  # records of several components
            self.schedule = self._packing(self._sizes, like)
        shape = {axis: room + self._reserved[axis] for axis, room in self._room.items()}
        for axis in self._reserved.keys() - shape.keys():  # labels on every row of a set
            shape[axis] = shape[set_axis(axis.table)] + max(
                self._reserved[axis] - self._reserved[set_axis(axis.table)], 0
            )
        self.padder = Padder(shape, budget.fill or {})
        self.shape = shape
        rows = ({name: shape[set_axis(name)] for name in sets} for sets in (like.nodes, like.edges))
        self.budget = Budget(*rows, fill=budget.fill, trim=budget.trim)

    def _packing(self, sizes: dict[Axis, Array], like: Batch) -> Packing:
        order, axes = self._order, list(sizes)
        table = np.stack(list(sizes.values()), 1) if axes else np.zeros((order.size, 0), INT64)
        for axis, each in sizes.items():
            if len(each) and each.max() > self._room.get(axis, UNLIMITED):
                raise ValueError(
                    f"example {each.argmax()} has {each.max():,} {axis.title()}, and can never "
                    "fit a budget "
                    f"of {self._room[axis] + self._reserved[axis]:,}, where padding needs "
                    f"{self._reserved[axis]}; "
                    "raise the budget, or leave the example out"
                )
        spare = np.array(
            [axis.column is None and axis.table in like.edges for axis in axes], INT64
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

    def _trials(self) -> list[_Trial]:
        """Batches from all over an epoch. Nothing can be trimmed under fanout -1, so then they
        cover a whole one."""
        order = self._order
        turns = order.steps * order.world_size
        least = max(LEAST_SAMPLED_TRIALS, turns * self._task.takes_all_edges)
        stride = max(int(turns * 0.618), 1)  # visits all of an unshuffled epoch evenly
        while math.gcd(stride, max(turns, 1)) > 1:
            stride += 1

        def measured(number: int) -> list[_Trial]:
            keys = Streams.of(derive_key("budget"), number // turns)
            step, rank = divmod(number * stride % turns, order.world_size)
            lanes = order.epoch(keys.epoch)(range(step, step + 1), rank)
            found = []
            for examples in lanes[:1] if order.shuffle else lanes:
                batch = self._task.build_batch(examples, keys)
                sizes = shape_of(batch), _count_edges(batch), _cost_of(batch)
                found.append(_Trial(examples, keys, *sizes))
            return found

        numbers = range(max(min(TRIAL_BATCHES, 400 + 2 * turns), least) if turns else 0)
        trials, spent = list[_Trial](), 0
        with closing(map_ahead(measured, numbers, self._task.threads or 0)) as results:
            for number, found in enumerate(results):
                trials += found
                spent += sum(trial.cost for trial in found)
                if number >= least and spent > TRIAL_BYTES:
                    break
        return trials

    def _sampled_room(self, trials: list[_Trial]) -> Shape:
        """Far enough out in the tail of the trials that under one batch in a thousand needs more.

        It goes further where nothing can be trimmed.
        """
        if not trials:
            return dict.fromkeys(self._reserved, 0)
        shapes = [trial.shape for trial in trials]
        seeds = np.array(
            [sum(n for a, n in shape.items() if a.part == "seeds") for shape in shapes]
        )
        full = seeds * 10 >= 9 * seeds.max()  # an epoch's short last batch would skew the spread
        long_rows = self._task.longest_rows(self._order.batch_size)
        room = {}
        for axis in self._reserved:
            sizes = np.array([shape[axis] for shape in shapes])
            mean, spread = sizes[full].mean(), max(sizes[full].std(), min(1.0, sizes.max()))
            most = max(mean + 5 * spread, sizes.max() + spread)
            most += 4 * spread * self._task.takes_all_edges
            in_block = isinstance(axis.part, int)
            if rare := long_rows.get(axis._replace(part="set") if in_block else axis):
                most = max(most, np.median(sizes[full]) + rare.longest, rare.among_seeds)
            room[axis] = math.ceil(most)
            if in_block and axis.column is None:  # a block has no more than its set may
                room[axis] = min(room[axis], self._room.get(set_axis(axis.table), UNLIMITED))
        return room

    def _check_trimming(self, trials: list[_Trial]) -> None:
        """Refuse a budget under which the trial batches would lose too many of their edges."""
        over = [(trial, excess) for trial in trials if (excess := self._excess(trial.shape))]
        edges = sum(trial.edges for trial in trials)
        if not over:
            return
        tried = over[:: -(-len(over) // TRIMMED_TRIALS)]
        losses = [
            trial.edges - _count_edges(self._trimmed(trial.examples, trial.keys, excess))
            for trial, excess in tried
        ]
        lost = np.mean(losses) * len(over) / max(edges, 1)
        if lost > MOST_TRIMMED:
            raise ValueError(
                f"{over[0][1]}, and batches would lose about {lost:.0%} of their edges to fit; "
                "raise the budget (pad=True finds one), use smaller batches or fanouts, or give "
                "Budget(trim=True) to accept that"
            )

    def build(self, examples: Array, keys: Streams, unplanned: bool) -> tuple[Batch, bool]:
        """The padded batch, and whether it had to take fewer draws.

        Packed examples are known to fit.
        """
        batch = self._task.build_batch(examples, keys)
        if (self._sizes is not None and not unplanned) or (
            excess := self._excess(shape_of(batch))
        ) is None:
            return self.padder.pad(batch), False
        return self.padder.pad(self._trimmed(examples, keys, excess)), True

    def _excess(self, shape: Shape) -> str | None:
        for axis, size in shape.items():
            if size > self._room.get(axis, size):
                total, padding = self._room[axis] + self._reserved[axis], self._reserved[axis]
                return (
                    f"a batch has {size:,} {axis.title()}, over the budget of {total:,} less "
                    f"{padding} for padding"
                )
        return None

    def _trimmed(self, examples: Array, keys: Streams, excess: str) -> Batch:
        """The batch with as much of its outermost hop as fits; of inner ones only if none does."""
        if self._task.takes_all_edges:
            raise ValueError(f"{excess}, and fanout -1 allows no fewer edges; raise the budget")
        for whole in range(self._hops - 1, -1, -1):
            best = self._task.build_batch(examples, keys._replace(depth=whole))
            if self._excess(shape_of(best)) is None:
                break
        else:
            raise ValueError(f"{excess}, with nothing left to trim; raise the budget")
        low, high = float(whole), whole + 1.0
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            batch = self._task.build_batch(examples, keys._replace(depth=middle))
            if self._excess(shape_of(batch)) is None:
                best, low = batch, middle
            else:
                high = middle
        return best
