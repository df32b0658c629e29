"""Predict something of nodes."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from graphfeed.arrays.checks import as_numpy, as_rows
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import id_dtype
from graphfeed.arrays.times import TimeUnit
from graphfeed.graph.batch import Batch, Seeds, label_mask
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.ops.pad import Axis
from graphfeed.ops.selection import ColumnNames
from graphfeed.sampling.cutoffs import Moments
from graphfeed.sampling.eligible import Rules
from graphfeed.sampling.plan import Sampler
from graphfeed.sampling.short_walks import ShortWalks
from graphfeed.sampling.subgraphs import Subgraphs
from graphfeed.tasks.examples import (
    PerExample,
    Sections,
    by_set,
    check_graph,
    long_inputs,
    per_target,
    plan_of,
)
from graphfeed.tasks.long_rows import LongRows
from graphfeed.tasks.task import Streams, Task
from graphfeed.tasks.timing import Timing
from graphfeed.tasks.withholding import Inputs, Labels, without_own_labels


class NodeTask(Task):
    """An example is a seed node and the neighborhood sampled around it.

    Args:
        graph: The graph to sample from.
        ids: The seeds' rows, a boolean mask over the node set, or None for all of it. With several
            node sets, `{set: ids}`; examples are then numbered through the sets in that order.
        sampler: Such as `gf.Neighbors([15, 10])`.
        labels: One per example, or the name of a node column, which is then kept out of the inputs.
        time: One per example, one value, a column's name, or `"all"` to ignore the graph's times.
            The default is the seed's own time.
        columns: The names to gather, wherever they occur, or `{set: names}`. The default is all.
        withhold: Columns to treat as labels without delivering them, named as in `columns`. Give
            the labels' name here in a task for prediction.
        unit: The unit of numbers given as `time`, for a graph with datetimes: `"s"`, `"ms"`,
            `"us"`, `"ns"` or `"D"` since 1970, or `"excel"` for a spreadsheet's day numbers.
        timeless: Sets whose rows hold at all times, though they have a datetime column.
    """

    graph: Graph

    def __init__(
        self,
        graph: Graph,
        ids: Any,
        sampler: Sampler,
        *,
        labels: Any = None,
        time: Any = None,
        columns: ColumnNames | None = None,
        withhold: ColumnNames | None = None,
        unit: TimeUnit | None = None,
        timeless: str | Iterable[str] = (),
    ) -> None:
        check_graph(graph)
        given = by_set(ids, graph.nodes, "node set", "ids")
        self.graph, plan = graph, plan_of(sampler, graph, given)
        self._ids = {name: as_ids(given[name], graph.nodes[name].size, name) for name in given}
        options = {"labels": labels, "time": time, "columns": columns}
        options |= {"withhold": withhold, "unit": unit, "timeless": timeless}
        rows = {name: AsRows(ids) for name, ids in self._ids.items()}
        self._recipe = partial(NodeTask, graph, rows, sampler, **options)
        self._sections = Sections({name: len(ids) for name, ids in self._ids.items()})
        labels = per_target(labels, given, "labels")
        self._labels = {
            name: PerExample(
                value, graph.nodes[name], self._ids[name], len(self._ids[name]), "labels"
            )
            for name, value in labels.items()
            if value is not None
        }
        times = per_target(time, given, "time")
        times = {name: graph.nodes[name].time if t is None else t for name, t in times.items()}
        sources = {name: (graph.nodes[name], ids, len(ids)) for name, ids in self._ids.items()}
        self._timing = Timing(graph, plan, times, sources, unit, timeless)
        self._own = {n for n, t in times.items() if isinstance(t, str) and t == graph.nodes[n].time}
        late = (
            self._timing.precedes(name, graph.nodes[name], ids) for name, ids in self._ids.items()
        )
        self._disjoint = plan.disjoint or self._timing.varies or bool(self._own) or any(late)
        secrets = [Labels(name, graph.nodes[name], labels[name]) for name in self._labels]
        self._inputs = Inputs(graph, columns, secrets, withhold, given)
        selection = self._inputs.selection
        self._subgraphs = Subgraphs(graph, plan, selection, timed=self._timing.clock is not None)
        self.takes_all_edges = plan.takes_all_edges
        self._short: ShortWalks | None = None
        if (
            not self._disjoint
            and self._timing.clock is None
            and not self._inputs.visible_labels
            and ShortWalks.suits(graph, plan, selection)
        ):
            (self._only_ids,) = self._ids.values()
            self._only_labels = next(iter(self._labels.values()), None)
            self._short = ShortWalks(graph, plan, selection, self._only_ids)

    def apart(self) -> Self:
        """The task with each example in a component of its own."""
        return self._changed(_disjoint=True, _short=None)

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """Any batch may be all of one set."""
        return dict.fromkeys(self._ids, batch_size)

    def most_components(self, batch_size: int) -> int:
        """One for each example, unless all are of one graph and share it."""
        return batch_size if self._disjoint or self.graph.num_components > 1 else 1

    def longest_rows(self, batch_size: int) -> dict[Axis, LongRows]:
        """Those of the inputs and of the labels."""
        seeds, repeated = self.most_seeds(batch_size), self._ids if self._disjoint else {}
        found = long_inputs(self._inputs.selection, batch_size, seeds, repeated)
        for name, labels in self._labels.items():
            found |= labels.long_rows(name, seeds[name])
        return found

    def settings(self) -> list[Any]:
        """The graph's sizes, the plan, and the seeds with their times."""
        sizes = {name: rows.size for name, rows in self.graph.sets.items()}
        plan = self._subgraphs.walker.plan.settings()
        return [sizes, plan, list(self._ids), *self._ids.values(), *self._timing.times.values()]

    def __len__(self) -> int:
        return self._sections.total

    def build(self, examples: Array, keys: Streams) -> Batch:
        """Sample around these examples' seeds."""
        if (
            self._short is None
            or not 0 < len(examples) <= self._short.most_examples
            or keys.depth < math.inf
        ):
            return self._build_in_full(examples, keys)
        label = None if self._only_labels is None else self._only_labels.take(examples)
        in_full = partial(self._build_in_full, examples, keys)
        return self._short.batch(
            examples,
            keys.epoch,
            label,
            lambda: seed_keys(self.graph.node, self._only_ids[examples]),
            in_full,
        )

    def _seed_rows(self, examples: Array) -> list[tuple[str, Array, Array, Array]]:
        """For each set: its name, and each seed's example, place among the ids, and group."""
        return list(self._sections.split(examples, self._disjoint))

    def _moments(self, timed: list[tuple[Array, Array, bool]]) -> Moments | None:
        return self._timing.moments(timed)

    def _build_in_full(self, examples: Array, keys: Streams) -> Batch:
        parts = self._seed_rows(examples)
        roots = {name: (self._ids[name][local], places) for name, _, local, places in parts}
        rules, times = None, {}
        if self._timing.clock is not None:
            times = {name: self._timing.of(name, local) for name, _, local, _ in parts}
            timed = [(places, times[name], name in self._own) for name, _, _, places in parts]
            rules = Rules(self._moments(timed), {})
        walk = self._subgraphs.walker.walk(roots, examples, keys.epoch, rules, keys.depth)
        seeds = {}
        for name, own, local, _ in parts:
            columns = {"node": Column.of(walk.seed_rows[name])}
            if name in self._labels:
                columns["label"] = self._labels[name].take(local)
            if times:
                columns["time"] = Column.of(times[name])
            makers: dict[str, Any] = {
                "keys": partial(seed_keys, self.graph.nodes[name], roots[name][0])
            }
            makers |= label_mask(columns.get("label"))
            seeds[name] = Seeds.assemble(
                makers, size=len(own), example=own, refs={"node": name}, _columns=columns
            )
        batch = self._subgraphs.batch(walk, len(examples) * self._disjoint, seeds)
        visible = self._inputs.visible_labels
        return without_own_labels(batch, visible) if visible else batch


class AsRows(NamedTuple):
    """Ids that are known to be rows, and not a mask of 0 and 1."""

    ids: Any


def as_ids(ids: Any, size: int, name: str) -> Array:
    """A task's own copy of the rows that `ids` lists or marks."""
    if ids is None:
        return np.arange(size, dtype=id_dtype(size))
    surely_rows = isinstance(ids, tuple)
    array = as_numpy(ids.ids if isinstance(ids, AsRows) else ids, "ids")
    if array.dtype == bool:
        if array.shape != (size,):
            raise ValueError(f"the mask has shape {array.shape}, but {name!r} has {size:,} rows")
        array = np.flatnonzero(array)
    rows = as_rows(array, size, "ids", repr(name))
    if len(rows) == size > 2 and not surely_rows and rows.max() <= 1:
        raise ValueError(
            f"ids has a 0 or a 1 for each of the {size:,} rows of {name!r}; if it marks the "
            "seeds, give ids.astype(bool), and if it lists them, give tuple(ids)"
        )
    return rows.copy()


def seed_keys(nodes: NodeSet, ids: Array) -> Any:
    """The users' keys of these rows; the rows themselves where the set has none."""
    return ids if nodes.keys is None else nodes.keys_of(ids)
