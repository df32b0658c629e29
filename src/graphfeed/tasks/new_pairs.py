"""Examples that are pairs of old or new nodes: what a link task's `take_new` builds."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.conform import Conformer
from graphfeed.arrays.dense import INT32, NO_ROWS
from graphfeed.arrays.times import floor_to
from graphfeed.graph.batch import Batch
from graphfeed.graph.new_rows import NewRows, take_straddling
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import LABEL, RELATION, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.frames import Frame
from graphfeed.ops.read_columns import read_column
from graphfeed.sampling.bound import BatchRequest
from graphfeed.sampling.cutoffs import TimeRules
from graphfeed.sampling.eligible import SeedIds
from graphfeed.sampling.new_batches import NewBatches
from graphfeed.tasks.examples import Section
from graphfeed.tasks.link_targets import DrawnLinks, Links
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.request_times import checked_times, has_one_time, request_times
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask
from graphfeed.tasks.timing import must_be_apart


class RequestedPairs(NamedTuple):
    """Pairs of one target set. New nodes are numbered after the graph's."""

    name: str
    frame: Frame
    src: Array
    dst: Array


class NewPairs(BuiltInTask):
    """An example for each pair, as in a link task without labels and negatives."""

    def __init__(
        self, task: LinkTask, batches: NewBatches, new: NewRows, pairs: RequestedPairs, time: Any
    ) -> None:
        self.graph = task.graph
        self.takes_all_edges = task.takes_all_edges
        self._task = task
        self._batches = batches
        self._new = new
        self._pairs = pairs
        self._times = self._example_times(time)
        self._relations = self._read_relations()
        rules = task._timing.time_rules
        if rules is not None and not task._disjoint:
            assert self._times is not None
            if must_be_apart(rules, [self._times], self._seed_ticks(rules)):
                self._task = task.apart()

    def __len__(self) -> int:
        return self._pairs.frame.size

    def _example_times(self, given: Any) -> Array | None:
        """If the task's examples each have their own, the pairs may bring them, as edges would."""
        task = self._task
        name, frame, *_ = self._pairs
        if given is None and task._timing.time_rules is not None and not has_one_time(task, name):
            edges = self.graph.edges[name]
            time = task._given_times[name]
            key = time if isinstance(time, str) else edges.time
            column = None if key is None else read_column(edges, key, frame)
            if column is not None:
                return checked_times(task, column)
        return request_times(task, name, given, frame.size)

    def _read_relations(self) -> Array | None:
        name, frame, *_ = self._pairs
        key = self._task._targets[name].relation
        if key is None:
            return None
        edges = self.graph.edges[name]
        column = read_column(edges, key, frame)
        if column is None or column.valid is not None:
            raise ValueError(f"some of {frame.what} have no relation; give each one its {key!r}")
        known = edges.column(key).vocabulary
        relations = np.asarray(column.values)
        if known is not None and relations.max() >= len(known):
            raise ValueError(f"{frame.what} have a {key!r} that the graph lacks; leave those out")
        return relations

    def _seed_ticks(self, rules: TimeRules) -> Iterator[Array]:
        """The own times of the pairs' ends, in the node sets that have any."""
        edges = self.graph.edges[self._pairs.name]
        for name, ids in ((edges.src_set, self._pairs.src), (edges.dst_set, self._pairs.dst)):
            nodes = self.graph.nodes[name]
            if nodes.time is not None:
                new = self._new.nodes[name].column(nodes.time) if name in self._new.nodes else None
                times = take_straddling(nodes.column(nodes.time), new, ids).values
                yield floor_to(np.asarray(times), rules.unit)[0]

    def _part(self, name: str, examples: Array) -> DrawnLinks:
        """A target set's pairs. The other sets have none, so that all batches have one form."""
        own = examples if name == self._pairs.name else examples[:0]
        places = np.arange(len(own), dtype=INT32)
        links = Links(self._pairs.src[own], self._pairs.dst[own], places, np.ones(len(own), bool))
        section = Section(name, own, own, places if self._task._disjoint else NO_ROWS)
        return DrawnLinks(section, None if self._times is None else self._times[own], links)

    def _build(self, examples: Array, streams: Streams) -> Batch:
        task = self._task
        part = self._part(self._pairs.name, examples)
        groups = part.section.groups
        ends = task._ends(part)
        seed_ids: dict[str, SeedIds] = {}
        for name, ids in ends:
            own = SeedIds(ids, groups)
            seed_ids[name] = seed_ids[name].then(own) if name in seed_ids else own
        rules = task._rules([part])
        request = BatchRequest(seed_ids, examples, len(groups), streams.epoch, rules, streams.depth)
        batch, rows = self._batches.sample(self._new, request)
        (src_set, _), (dst_set, _) = ends
        src_rows = rows[src_set][: len(examples)]
        dst_rows = rows[dst_set][-len(examples) :]
        seeds = {
            name: self._seeds(batch, self._part(name, examples), src_rows, dst_rows)
            for name in task._targets
        }
        return task._with_seeds(batch, seeds)

    def _seeds(self, batch: Batch, part: DrawnLinks, src_rows: Array, dst_rows: Array) -> Seeds:
        section, times, _ = part
        size = len(section.examples)
        targets = self._task._targets[section.name]
        columns = {
            "src": Column.of(src_rows[:size]),
            "dst": Column.of(dst_rows[:size]),
            "positive": Column.of(np.ones(size, bool)),
            LABEL: Column.of(np.ones(size, np.float32)),
        }
        if section.name in self._task._labels:  # a compiled model expects their dtype and shape
            columns[LABEL] = Conformer(self._task._labels[section.name].column, LABEL).zeros(size)
        if times is not None:
            columns["time"] = Column.of(times)
        if targets.relations is not None:
            relations = targets.relations if self._relations is None else self._relations
            columns[RELATION] = Column.of(relations[section.numbers])
        refs = {"src": targets.edges.src_set, "dst": targets.edges.dst_set}
        sources, destinations = (batch.nodes[name].without_columns() for name in refs.values())
        keys = partial(_pair_keys, sources, src_rows[:size], destinations, dst_rows[:size])
        return Seeds.of("link", section.examples, columns, refs=refs, keys=keys, labelled=False)


def _pair_keys(sources: NodeSet, src: Array, destinations: NodeSet, dst: Array) -> tuple[Any, Any]:
    return _keys_at(sources, src), _keys_at(destinations, dst)


def _keys_at(nodes: NodeSet, rows: Array) -> Any:
    """The keys of some of a batch's nodes; their ids where the set has none."""
    keys = nodes.keys_of(rows)
    return nodes.ids[rows] if keys is None else keys
