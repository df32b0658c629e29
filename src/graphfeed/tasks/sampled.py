"""The base of the tasks that sample around seeds: it keeps the promises that all of them make."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from graphfeed.arrays.checks import as_flag, listed
from graphfeed.arrays.times import TimeUnit
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.seeds import LABEL, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import ColumnNames, InputNames
from graphfeed.ops.shapes import CONTEXT, Axis, set_axis
from graphfeed.sampling.bound import BatchRequest, BoundSampler, Sampled, Setup
from graphfeed.sampling.custom import bind
from graphfeed.sampling.cutoffs import TimeRules, ticks_of
from graphfeed.sampling.eligible import Rules, SeedIds
from graphfeed.sampling.sampler import Sampler
from graphfeed.tasks.ages import Ages
from graphfeed.tasks.earlier_labels import EARLIER_LABEL
from graphfeed.tasks.examples import ExampleRows, PerExample, Sections, own_copy, per_target
from graphfeed.tasks.long_rows import LongRows, long_rows
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask
from graphfeed.tasks.time_checks import check_drawn_sets
from graphfeed.tasks.timing import Timing, is_own_time, is_timed, must_be_apart
from graphfeed.tasks.withholding import Inputs, Labels, choose_inputs, without_own_labels


class SeedNodes(NamedTuple):
    """A node for each example of a target set."""

    node_set: str
    ids: Array


class Targets(Protocol):
    """The examples of one target set."""

    @property
    def default_time(self) -> Any:
        """Their `time=`, if none is given."""

    def __len__(self) -> int: ...

    def seed_nodes(self) -> list[SeedNodes]:
        """What each example samples around: its node, or its two ends."""

    def rows_for(self, given: Any) -> ExampleRows:
        """Where their values are, if `given` names a column."""


class Options(NamedTuple):
    """The arguments that every sampled task takes."""

    labels: Any
    time: Any
    columns: InputNames | Inputs | None
    withhold: ColumnNames | None
    unit: TimeUnit | None
    timeless: str | Iterable[str]


class SampledTask(BuiltInTask):
    """Examples of some target sets, with their labels and times, and a sampler.

    `seed_tables` are the sets in which a row may hold a seed's own label.
    """

    graph: Graph

    def __init__(
        self,
        graph: Graph,
        sampler: Sampler,
        targets: Mapping[str, Targets],
        options: Options,
        seed_tables: Collection[str],
        label_delay: Any = None,
    ) -> None:
        if not isinstance(sampler, Sampler):
            raise TypeError(f"sampler is {sampler!r}; give one such as gf.Neighbors([15, 10])")
        self.graph = graph
        self.sampler = sampler
        self._seed_nodes = {name: each.seed_nodes() for name, each in targets.items()}
        self._sections = Sections({name: len(each) for name, each in targets.items()})

        given = per_target(options.labels, targets, "labels")
        given = {name: labels for name, labels in given.items() if labels is not None}
        # Copies of the labels are known by their memory, so this looks at the user's own arrays.
        secrets = [Labels(n, targets[n].rows_for(None).table, own) for n, own in given.items()]
        self._inputs = choose_inputs(
            graph,
            options.columns,
            secrets,
            options.withhold,
            seed_tables,
            offers_elapsed=True,
            label_delay=label_delay,
        )
        self._options = options = Options(
            labels=own_copy(options.labels),
            time=own_copy(options.time),
            columns=self._inputs,
            withhold=None,
            unit=options.unit,
            timeless=own_copy(options.timeless),
        )
        self._labels = {
            name: PerExample(labels, targets[name].rows_for(labels), "labels")
            for name, labels in per_target(options.labels, targets, "labels").items()
            if labels is not None
        }

        self._given_times = {
            name: targets[name].default_time if time is None else time
            for name, time in per_target(options.time, targets, "time").items()
        }
        sources = {name: targets[name].rows_for(time) for name, time in self._given_times.items()}
        timed = is_timed(graph, sampler, self._given_times)
        self._selection = self._inputs.selection(graph)
        seed_sets = [nodes.node_set for own in self._seed_nodes.values() for nodes in own]
        self._bound = self._bind(Setup(graph, self._selection, dict.fromkeys(seed_sets), timed))
        self.takes_all_edges = self._bound.takes_all_edges
        check_drawn_sets(graph, sampler, self._bound.steps, timed, options.timeless)
        self._check_labels_steer_nothing()
        self._timing = Timing(graph, sampler, self._given_times, sources, options.unit)
        self._ages: Ages | None = None
        self._own_labels = dict(self._inputs.visible_labels)  # the columns to blank on seeds
        if self._inputs.times or self._inputs.label_delay is not None:
            labelled = {
                name: (self._seed_nodes[name][0].ids, labels.column)
                for name, labels in self._labels.items()
                if name in graph.nodes and not isinstance(given[name], str)
            }
            self._ages = Ages(graph, self._inputs, self._timing, labelled)
            self._own_labels |= {name: [EARLIER_LABEL] for name in self._ages.earlier}
        # A seed at its own time sees its own edges of that time, and no other seed may.
        self._at_own_time = {
            name
            for name, time in self._given_times.items()
            if name in graph.nodes and is_own_time(time, graph.nodes[name])
        }
        self._disjoint = as_flag(sampler.disjoint, "disjoint") or bool(self._at_own_time)
        rules = self._timing.time_rules
        if rules is not None and not self._disjoint:
            times = self._timing.times.values()
            self._disjoint = must_be_apart(rules, times, self._seed_ticks(rules))

    def _bind(self, setup: Setup) -> BoundSampler:
        return bind(self.sampler, setup)

    def _check_labels_steer_nothing(self) -> None:
        """Labels that decide what is drawn would show in a batch's shape, though in no column."""
        label_columns = self._inputs.label_columns
        for step in self._bound.steps:
            for option, column in (("where", step.where), ("weight", step.weight)):
                is_label = column in label_columns[step.edge_set]
                if is_label and step.edge_set not in self._hidden_sets():
                    raise ValueError(
                        f"{option}={column!r} is a copy of the labels, so a seed's edges would "
                        "give its label away; draw by another column"
                    )
        for name, time in self._given_times.items():
            if isinstance(time, str) and time in label_columns[name]:
                raise ValueError(
                    f"the labels are the examples' own times, {time!r}, which would give them "
                    "away; give time= one cut-off for all examples, or 'all'"
                )

    def _hidden_sets(self) -> Collection[str]:
        """The edge sets in which an example's own edges are never drawn."""
        return ()

    def _seed_ticks(self, rules: TimeRules) -> Iterator[Array]:
        """The seeds' own times, in the node sets that have any."""
        for own in self._seed_nodes.values():
            for node_set, ids in own:
                ticks = ticks_of(self.graph.nodes[node_set], rules.unit)
                if ticks is not None:
                    yield ticks[ids]

    def __len__(self) -> int:
        return self._sections.total

    def _details(self) -> list[str]:
        details = [f"of {listed(self._seed_nodes)}", repr(self.sampler)]
        labels = self._options.labels
        if labels is not None:
            details.append(f"labels={labels!r}" if isinstance(labels, str) else "labelled")
        if self._timing.time_rules is not None:
            details.append("timed")
        if self._disjoint:
            details.append("disjoint")
        return details

    def _sample(
        self, seeds: Mapping[str, SeedIds], examples: Array, streams: Streams, rules: Rules | None
    ) -> Sampled:
        rules = self._timing.with_heirs(rules, seeds)
        num_groups = len(examples) if self._disjoint else 0
        request = BatchRequest(seeds, examples, num_groups, streams.epoch, rules, streams.depth)
        return self._bound.sample(request)

    def _with_seeds(
        self, batch: Batch, seeds: dict[str, Seeds], times: Array | None = None
    ) -> Batch:
        """The finished batch. `times` are the examples', if one may have no row in `seeds`."""
        count = batch.context.size
        if count != 1:
            seeds = {name: table.located(batch.nodes, count) for name, table in seeds.items()}
        # A sampler cannot tell that a batch of no examples is disjoint too.
        batch = batch.replace(seeds=seeds, disjoint=self._disjoint)
        if self._ages is not None:
            batch = self._ages.finish(batch, times)
        visible = self._labels_to_blank()
        return without_own_labels(batch, visible) if visible else batch

    def _labels_to_blank(self) -> Mapping[str | None, list[str]]:
        return self._own_labels

    def apart(self) -> Self:
        """The task with each example in a component of its own."""
        return self._changed(_disjoint=True)

    def most_components(self, batch_size: int) -> int:
        """One for each example, unless all are of one graph and share it."""
        return batch_size if self._disjoint or self.graph.num_components > 1 else 1

    @abstractmethod
    def _most_seed_nodes(self, batch_size: int) -> dict[str, int]:
        """The most seeds that a batch has in each node set."""

    def longest_rows(self, batch_size: int) -> dict[Axis, LongRows]:
        """Those of the inputs and of the labels."""
        seeds = self._most_seed_nodes(batch_size)
        found = dict(long_rows(CONTEXT, self._selection.context.columns, batch_size))
        for name, chosen in self._selection.sets.items():
            found.update(long_rows(set_axis(name), chosen.columns, seeds.get(name, 0)))
            if self._disjoint and name in seeds:  # a node then counts once for each of its examples
                every = [n for own in self._seed_nodes.values() for n in own if n.node_set == name]
                ids = np.concatenate([nodes.ids for nodes in every])
                for axis, own in long_rows(set_axis(name), chosen.columns, seeds[name], ids):
                    most = max(found[axis].among_seeds, own.among_seeds)
                    found[axis] = found[axis]._replace(among_seeds=most)
        for name, labels in self._labels.items():
            rows = self.most_seeds(batch_size)[name]
            found.update(long_rows(Axis("seeds", name), {LABEL: labels.column}, rows, labels.ids))
        return found

    def settings(self) -> list[Any]:
        """The graph's sizes, the sampler, and the seeds with their times."""
        sizes = {name: rows.size for name, rows in self.graph.sets.items()}
        ids = [nodes.ids for own in self._seed_nodes.values() for nodes in own]
        times = self._timing.times.values()
        return [sizes, self._bound.settings(), list(self._seed_nodes), *ids, *times]
