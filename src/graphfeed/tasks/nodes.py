"""Predict something of nodes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from graphfeed.arrays.checks import named, only
from graphfeed.arrays.columns import Column
from graphfeed.arrays.frozen import FrozenDict
from graphfeed.arrays.times import TimeUnit, finest, floor_to
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import LABEL, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import ColumnNames, InputNames, names_by_table
from graphfeed.sampling.cutoffs import Cutoffs
from graphfeed.sampling.eligible import Rules, SeedIds
from graphfeed.sampling.hop_batches import HopBatches
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.small_batches import SmallBatches
from graphfeed.tasks.earlier_labels import Delay
from graphfeed.tasks.examples import ExampleRows, KnownRows, Section, as_ids, as_source, by_set
from graphfeed.tasks.given_cutoffs import as_cutoff, first_tick
from graphfeed.tasks.sampled import Options, SampledTask, SeedNodes
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task
from graphfeed.tasks.timing import TimedSection, is_all


@dataclass(frozen=True)
class NodeTargets:
    """The seeds of one node set."""

    name: str
    nodes: NodeSet
    ids: Array

    @property
    def default_time(self) -> str | None:
        """A seed's own."""
        return self.nodes.time

    def __len__(self) -> int:
        return len(self.ids)

    def seed_nodes(self) -> list[SeedNodes]:
        """Each example's one node."""
        return [SeedNodes(self.name, self.ids)]

    def rows_for(self, given: Any) -> ExampleRows:
        """The seeds' own rows."""
        return ExampleRows(self.nodes, self.ids, len(self.ids))

    def keys_of(self, numbers: Array) -> Any:
        """The keys of some of the seeds."""
        return seed_keys(self.nodes, self.ids[numbers])


class TableNames(NamedTuple):
    """What the columns of a table of examples are called, and so those of their predictions."""

    key: Sequence[str] = ()
    time: str = "time"
    label: str = LABEL


class NodeTask(SampledTask):
    """An example is a seed node and the neighborhood sampled around it.

    Args:
        graph: The graph to sample from.
        ids: The seeds' rows, a boolean mask over the node set, or None for all of it. With several
            node sets, `{set: ids}`; examples are then numbered through the sets in that order.
        sampler: Such as `gf.Neighbors([15, 10])`.
        labels: One per example, or the name of a node column, which is then kept out of the inputs.
        time: One per example, one value, a column's name, or `"all"` to ignore the graph's times.
            The default is the seed's own time.
        columns: The names to gather, wherever they occur, or `{set: names}`. The default is all,
            for which `...` stands in a list. `"elapsed"` is each timed row's age at the example's
            time, in days for datetimes.
        withhold: Columns to treat as labels without delivering them, named as in `columns`. Give
            the labels' name here in a task for prediction.
        unit: The unit of numbers given as `time`, for a graph with datetimes: `"s"`, `"ms"`,
            `"us"`, `"ns"` or `"D"` since 1970, or `"excel"` for a spreadsheet's day numbers.
        timeless: Sets whose rows hold at all times, though they have a datetime column.
        label_delay: How long after its time a label is known. An example then sees those that were
            known before its own time, and never its own: in the labels' column, if `columns` names
            it; or for labels that are given per example, each node's latest as `"earlier_label"`.
    """

    table_names = TableNames()

    def __init__(
        self,
        graph: Graph,
        ids: Any,
        sampler: Sampler,
        *,
        labels: Any = None,
        time: Any = None,
        columns: InputNames | None = None,
        withhold: ColumnNames | None = None,
        unit: TimeUnit | None = None,
        timeless: str | Iterable[str] = (),
        label_delay: Any = None,
    ) -> None:
        graph = as_source(graph)
        self._targets = {
            name: NodeTargets(name, graph.nodes[name], as_ids(own, graph.nodes[name].size, name))
            for name, own in by_set(ids, graph.nodes, "node set", "ids").items()
        }
        options = Options(labels, time, columns, withhold, unit, timeless)
        super().__init__(graph, sampler, self._targets, options, self._targets, label_delay)
        rows = {name: KnownRows(targets.ids) for name, targets in self._targets.items()}
        self._recipe = partial(NodeTask, graph, rows, sampler, **self._options._asdict())
        self._refs = {name: FrozenDict(node=name) for name in self._targets}
        self._small: SmallBatches | None = None
        is_plain = not (self._disjoint or self._timing.time_rules or self._inputs.visible_labels)
        plan = self._bound.plan if isinstance(self._bound, HopBatches) else None
        if is_plain and plan is not None and SmallBatches.suits(graph, plan, self._selection):
            (targets,) = self._targets.values()
            self._small = SmallBatches(graph, plan, self._selection, targets.ids)

    @classmethod
    def from_table(
        cls,
        graph: Graph,
        table: Any,
        sampler: Sampler,
        *,
        key: str | Sequence[str] | None = None,
        node_set: str | None = None,
        time: Any = None,
        labels: Any = None,
        **options: Any,
    ) -> Self:
        """A task with an example for each row of a table. A key may come with several times.

        Args:
            graph: The graph to sample from.
            table: A file or a frame, as for `gf.Table`; or a `gf.Table`.
            sampler: Such as `gf.Neighbors([15, 10])`.
            key: The table's column of keys, or its columns. The default is the node set's own.
            node_set: The set that the keys are of, unless only one fits.
            time: The table's column of cut-off times; or else as for `NodeTask`.
            labels: The table's column of labels, a list of them, or a `gf.Field`. The graph's
                columns of that name are withheld.
            options: As for `NodeTask`.
        """
        from graphfeed.tables.examples import read_examples

        graph = as_source(graph)
        names = [key] if isinstance(key, str) else list(key or ())
        name = _set_keyed_by(graph, names) if node_set is None else node_set
        nodes = named(graph.nodes, name, "node set")
        names = names or list(nodes.key_names)
        if not names:
            raise ValueError(f"give key= the table's column that names the nodes of {name!r}")
        time_column = time if isinstance(time, str) and not is_all(time) else None
        examples = read_examples(table, name, nodes, names, time_column, labels)
        withhold = options.pop("withhold", None)
        withheld = names_by_table(graph, () if withhold is None else withhold, "withhold")
        for origin in () if examples.labels is None else examples.labels.origins:
            for set_name, rows in graph.sets.items():
                withheld[set_name] += [origin.column] if origin.column in rows else []
        task = cls(
            graph,
            {name: KnownRows(examples.ids)},
            sampler,
            labels=examples.labels,
            time=time if time_column is None else examples.times,
            withhold=withheld,  # type: ignore[arg-type]
            **options,
        )
        label = labels if isinstance(labels, str) else LABEL
        return task._changed(table_names=TableNames(names, time_column or "time", label))

    def split_at(self, time: Any) -> tuple[Task, Task]:
        """The examples before a time, to learn from, and those from then on, to score.

        With `label_delay`, those whose labels are not known yet at that time are in neither.

        Args:
            time: Such as `np.datetime64("2024-08-01")`.
        """
        rules = self._timing.time_rules
        if rules is None:
            raise ValueError("the examples have no times to split at; give the task time=")
        cutoff = as_cutoff(time, rules.unit, "time")
        delay = self._inputs.label_delay
        is_known = []
        is_later = []
        for name in self._targets:
            times = self._timing.times[name]
            # In ticks, since NumPy wraps a far date round to compare it with nanoseconds.
            unit = finest(times.dtype)
            is_earlier = floor_to(times, unit)[0] < first_tick(cutoff, unit)
            is_later.append(~is_earlier)
            if delay is None:
                is_known.append(is_earlier)
            else:
                is_known.append(Delay(self.graph, unit, delay).known(times, cutoff))
        return self[np.concatenate(is_known)], self[np.concatenate(is_later)]

    def apart(self) -> Self:
        """The task with each example in a component of its own."""
        return self._changed(_disjoint=True, _small=None)

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """Any batch may be all of one set."""
        return dict.fromkeys(self._targets, batch_size)

    def _most_seed_nodes(self, batch_size: int) -> dict[str, int]:
        return self.most_seeds(batch_size)

    def _build(self, examples: Array, streams: Streams) -> Batch:
        small = self._small
        if (
            small is None
            or not 0 < len(examples) <= small.most_examples
            or streams.depth < math.inf
        ):
            return self._build_in_full(examples, streams)
        (name,) = self._targets
        seeds = partial(self._seeds, name, examples, examples, None)
        in_full = partial(self._build_in_full, examples, streams)
        return small.batch(examples, streams.epoch, seeds, in_full)

    def _build_in_full(self, examples: Array, streams: Streams) -> Batch:
        sections = self._seed_sections(examples)
        seed_ids = {
            s.name: SeedIds(self._targets[s.name].ids[s.numbers], s.groups) for s in sections
        }
        rules = None
        times: dict[str, Array] = {}
        if self._timing.time_rules is not None:
            times = {s.name: self._timing.of(s.name, s.numbers) for s in sections}
            timed = [
                TimedSection(s.groups, times[s.name], s.name in self._at_own_time) for s in sections
            ]
            rules = Rules(self._cutoffs(timed), {})
        batch, seed_rows = self._sample(seed_ids, examples, streams, rules)
        seeds = {
            s.name: self._seeds(s.name, s.examples, s.numbers, times.get(s.name), seed_rows[s.name])
            for s in sections
        }
        return self._with_seeds(batch, seeds)

    def _seed_sections(self, examples: Array) -> list[Section]:
        """A section for each target set, with an entry for each seed."""
        return list(self._sections.split(examples, self._disjoint))

    def _cutoffs(self, sections: list[TimedSection]) -> Cutoffs | None:
        return self._timing.cutoffs(sections)

    def _seeds(
        self, name: str, examples: Array, numbers: Array, times: Array | None, rows: Array
    ) -> Seeds:
        columns = {"node": Column.of(rows)}
        if name in self._labels:
            columns[LABEL] = self._labels[name].take(numbers)
        if times is not None:
            columns["time"] = Column.of(times)
        keys = partial(self._targets[name].keys_of, numbers)
        return Seeds.of("node", examples, columns, refs=self._refs[name], keys=keys)


def _set_keyed_by(graph: Graph, key: list[str]) -> str:
    """The only node set, or else the only one whose table had a key of these names."""
    fitting = [name for name, nodes in graph.nodes.items() if key and list(nodes.key_names) == key]
    names = fitting or graph.main_node_sets()
    return only({name: name for name in names}, "node set", "give node_set=")


def seed_keys(nodes: NodeSet, ids: Array) -> Any:
    """The users' keys of these rows; the rows themselves where the set has none."""
    keys = nodes.keys_of(ids)
    return ids if keys is None else keys
