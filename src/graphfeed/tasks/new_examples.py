"""Examples whose seeds are rows that a node task's graph lacks: what `task.take_new` builds."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, NO_ROWS
from graphfeed.arrays.times import is_dated
from graphfeed.graph.batch import Batch
from graphfeed.graph.encoded import is_encoded, sources_of
from graphfeed.graph.new_rows import NewRows
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.frames import as_frame
from graphfeed.ops.read_rows import RowReader
from graphfeed.sampling.bound import BatchRequest, Setup
from graphfeed.sampling.cutoffs import TimeRules, ticks_of
from graphfeed.sampling.eligible import Rules, SeedIds
from graphfeed.sampling.hop_batches import HopBatches
from graphfeed.sampling.new_batches import NewBatches
from graphfeed.sampling.new_hops import can_expand
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.new_pairs import NewPairs, RequestedPairs
from graphfeed.tasks.nodes import NodeTask
from graphfeed.tasks.request_times import checked_times, request_times
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask, Request, Task
from graphfeed.tasks.timing import TimedSection, must_be_apart
from graphfeed.tasks.withholding import blanked

INSTEAD = "or add the rows with graph.extended, and make the task on that"


class RequestReader:
    """What all requests to one task share."""

    def __init__(self, task: Task) -> None:
        if not _can_serve(task):
            raise TypeError(
                f"take_new needs an example to be one node or one pair, which it is not in a "
                f"{type(task).__name__}; use a gf.NodeTask or a gf.LinkTask, {INSTEAD}"
            )
        assert isinstance(task, NodeTask | LinkTask)
        graph = task.graph
        # A new node has no label yet, but the edges that a request brings are its history.
        optional = task._inputs.visible_labels if isinstance(task, NodeTask) else {}
        self._rows = RowReader(graph, _needed_columns(task), optional, rounds_times=True)
        bound = task._bound
        if type(bound) is not HopBatches or not can_expand(graph, bound.plan):
            raise ValueError(
                f"take_new cannot draw as {task.sampler!r} does; use gf.Neighbors with uniform, "
                f"'latest' or 'top' draws and the default edges= and hop_time=, {INSTEAD}"
            )
        timed = task._timing.time_rules is not None
        seed_sets = {nodes.node_set: None for own in task._seed_nodes.values() for nodes in own}
        old_seeds = seed_sets if isinstance(task, LinkTask) else ()
        setup = Setup(graph, task._selection, seed_sets, timed)
        self.batches = NewBatches(setup, bound, old_seeds, task._hidden_sets())

    def examples(self, task: Any, request: Request) -> Task:
        """The examples of one request to this task, or to a copy such as `task.apart()`."""
        is_of_links = isinstance(task, LinkTask)
        name = _target_set(task, request, "edge_set" if is_of_links else "node_set")
        nodes = _by_set(request.nodes, "nodes")
        edges = _by_set(request.edges, "edges")
        rows = as_frame(request.rows, f"the {'pairs' if is_of_links else 'new rows'} of {name!r}")
        if not rows.size:
            raise ValueError("take_new was given no rows; give at least one")
        if is_of_links:
            new, src, dst = self._rows.read_with_pairs(nodes, edges, name, rows)
            pairs = RequestedPairs(name, rows, src, dst)
            return NewPairs(task, self.batches, new, pairs, request.time)
        if name in nodes:
            raise ValueError(f"the seeds are the new rows of {name!r}; leave it out of nodes=")
        new = self._rows.read({name: rows, **nodes}, edges)
        return NewExamples(task, self.batches, new, name, rows.size, request.time)


def _can_serve(task: Task) -> bool:
    if task.runs_users_build:
        return False
    if isinstance(task, NodeTask):
        return type(task)._seed_sections is NodeTask._seed_sections
    return isinstance(task, LinkTask)


def _needed_columns(task: NodeTask | LinkTask) -> dict[str, set[str]]:
    """By base set: the inputs, what they were encoded from, and what the draws and times read."""
    graph = task.graph
    needed: dict[str, set[str]] = {name: set() for name in graph.sets}
    for name, chosen in task._selection.sets.items():
        needed[graph.base_of(name)].update(chosen.columns)
        if any(map(is_encoded, chosen.columns.values())):
            for column in graph.sets[name].unread_columns().values():
                needed[graph.base_of(name)].update(sources_of(column))
    for step in task._bound.steps:
        needed[graph.base_of(step.edge_set)].update(filter(None, (step.weight, step.where)))
    for name, time in task._given_times.items():
        if isinstance(time, str) and name in graph.nodes and time in graph.nodes[name]:
            needed[name].add(time)
    return needed


def _by_set(given: Any, what: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{what} is a {type(given).__name__}; give {{set: rows}}")
    return given or {}


def _target_set(task: NodeTask | LinkTask, request: Request, option: str) -> str:
    """The set of the request's rows, which that option may name."""
    other = "node_set" if option == "edge_set" else "edge_set"
    if getattr(request, other) is not None:
        raise ValueError(f"{other}= is not for a {type(task).__name__}; give {option}=")
    name: str | None = getattr(request, option)
    if name is not None:
        named(task._seed_nodes, name, "set of seeds")
        return name
    if len(task._targets) > 1:
        raise ValueError(f"the seeds are of {listed(task._targets)}; say which with {option}=")
    return next(iter(task._targets))


class NewExamples(BuiltInTask):
    """An example for each of the first `size` new rows of a node set. They have no labels."""

    def __init__(
        self, task: NodeTask, batches: NewBatches, new: NewRows, name: str, size: int, time: Any
    ) -> None:
        self.graph = task.graph
        self.takes_all_edges = task.takes_all_edges
        self._task = task
        self._batches = batches
        self._new = new
        self._name = name
        self._size = size
        self._at_own_time = time is None and name in task._at_own_time
        self._times = self._example_times(time)
        rules = task._timing.time_rules
        if rules is not None and not task._disjoint:
            assert self._times is not None
            if must_be_apart(rules, [self._times], self._seed_ticks(rules)):
                self._task = task.apart()

    def __len__(self) -> int:
        return self._size

    def _example_times(self, given: Any) -> Array | None:
        task = self._task
        time = task._given_times[self._name]
        if given is not None or task._timing.time_rules is None or not isinstance(time, str):
            return request_times(task, self._name, given, self._size)
        column = self._new.nodes[self._name].column(time).slice(0, self._size)
        # The reader has checked a row's own time.
        times = np.asarray(column.values) if self._at_own_time else checked_times(task, column)
        if np.count_nonzero(is_dated(times)) < len(times):
            raise ValueError(f"a new row has no time in {time!r}; give it one, or give time=")
        return times

    def _seed_ticks(self, rules: TimeRules) -> Iterator[Array]:
        """The seeds' own times, if their set has any."""
        ticks = ticks_of(self._new.nodes[self._name], rules.unit)
        if ticks is not None:
            yield ticks[: self._size]

    def _build(self, examples: Array, streams: Streams) -> Batch:
        task = self._task
        name = self._name
        count = len(examples)
        groups = np.arange(count, dtype=INT32) if task._disjoint else NO_ROWS
        ids = (examples + self.graph.nodes[name].size).astype(INT32)
        columns = {}
        rules = None
        if self._times is not None:
            times = self._times[examples]
            columns["time"] = Column.of(times)
            rules = Rules(task._cutoffs([TimedSection(groups, times, self._at_own_time)]), {})
        seed_ids = {name: SeedIds(ids, groups)}
        request = BatchRequest(seed_ids, examples, len(groups), streams.epoch, rules, streams.depth)
        batch, rows = self._batches.sample(self._new, request)
        columns = {"node": Column.of(rows[name]), **columns}
        keys = partial(_keys_of, self._new, name, examples, ids)
        seeds = {name: Seeds.of("node", examples, columns, refs=task._refs[name], keys=keys)}
        if len(task._targets) > 1:  # so that every batch has the same seed tables
            seeds = {other: self._no_seeds(other) for other in task._targets} | seeds
        return self._without_new_labels(task._with_seeds(batch, seeds))

    def _no_seeds(self, name: str) -> Seeds:
        columns = {"node": Column.of(NO_ROWS)}
        if self._times is not None:
            columns["time"] = Column.of(self._times[:0])
        none = NO_ROWS.astype(np.int64)
        keys = partial(self._task._targets[name].keys_of, none)
        return Seeds.of("node", none, columns, refs=self._task._refs[name], keys=keys)

    def _without_new_labels(self, batch: Batch) -> Batch:
        """Where other rows' labels are inputs, no new row has one yet."""
        visible = self._task._inputs.visible_labels
        for name in self._new.nodes.keys() & visible.keys():
            nodes = batch.nodes[name]
            is_new = nodes.ids >= self.graph.nodes[name].size
            blanks = {key: blanked(nodes.column(key), is_new) for key in visible[name]}
            nodes = nodes.replace(columns={**nodes.columns, **blanks})
            batch = batch.replace(nodes={**batch.nodes, name: nodes})
        return batch


def _keys_of(new: NewRows, name: str, examples: Array, ids: Array) -> Any:
    keys = new.nodes[name].keys_of(examples)
    return ids if keys is None else keys
