"""A worker's side of a partitioned graph: the same kernels, on one range of each set's rows."""

import pickle
import tempfile
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import frozen, id_dtype, take
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.ragged import take_values
from graphfeed.arrays.spool import Space
from graphfeed.cluster.memory import stay_under_limit
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.edges import Direction, EdgeSet, Indexes
from graphfeed.graph.graph import Graph
from graphfeed.graph.partitions import partition_bounds, partition_index
from graphfeed.kernels.jit import Array
from graphfeed.sampling.eligible import Frontier, Rules, SeedIds
from graphfeed.sampling.neighborhoods import Draws, Neighborhoods
from graphfeed.sampling.pairs import PairSet
from graphfeed.sampling.steps import Step
from graphfeed.store.read import StoreIdentity, reopen

T = TypeVar("T")
Message = list[Array]
STORES_KEPT = 4
_opening = threading.Lock()


class PartitionDraw(NamedTuple):
    """One partition's part of a `DrawRequest`."""

    step: Step
    timed: bool
    frontier: Frontier
    states: Array
    offsets: Array | None


class _Share(NamedTuple):
    """A partition's entries of one index, as an edge set of their own with nodes counted from 0."""

    edges: EdgeSet
    first_node: int
    rows_of: Callable[[Array], Array]  # from its rows to those of the whole set


class Partition:
    """It prepares what a request needs on first use, and keeps that."""

    def __init__(self, graph: Graph, number: int, count: int) -> None:
        self._graph = graph
        self._number = number
        self._count = count
        self._kept: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def _once(self, make: Callable[..., T], *arguments: Any) -> T:
        """What one of this object's methods gives. It is called once for these arguments."""
        key = make.__name__, *arguments
        with self._lock:
            if key not in self._kept:
                self._kept[key] = make(*arguments)
            return self._kept[key]

    def _range(self, size: int) -> range:
        """This partition's rows of a set of that size."""
        bounds = partition_bounds(size, self._count)
        return range(bounds[self._number], bounds[self._number + 1])

    def _share(self, name: str, direction: Direction) -> _Share:
        whole = self._graph.edges[name]
        near_set = whole.dst_set if direction == "in" else whole.src_set
        nodes = self._range(self._graph.nodes[near_set].size)
        if direction in whole.indexes:
            stored = whole.adjacency(direction)
            indptr = stored.indptr[nodes.start : nodes.stop + 1]
            first = int(indptr[0])
            entries = slice(first, indptr[-1])
            ids = None if stored.ids is None else stored.ids[entries]
            neighbors = stored.neighbors[entries]
            indptr = frozen(indptr - first)
        else:
            with Space(Path(tempfile.gettempdir())) as space:
                built = partition_index(whole, direction, self._number, self._count, space)
            first = 0
            indptr, neighbors, ids = built

        def rows_of(own: Array) -> Array:
            return own.astype(id_dtype(whole.size)) + first if ids is None else take(ids, own)

        def no_ends() -> Array:
            raise NotImplementedError("a partition's edges are read through their index alone")

        size = len(neighbors)
        index = Adjacency(indptr, neighbors, None)
        edges = EdgeSet.of(size, {}, whole.src_set, no_ends, whole.dst_set, no_ends).replace(
            time=whole.time,
            ids=lambda: rows_of(np.arange(size)),
            indexes=Indexes({direction: index}),
        )
        return _Share(edges, nodes.start, rows_of)

    def _column(self, name: str, direction: Direction, column: str) -> Column:
        share = self._once(self._share, name, direction)
        return self._graph.edges[name].column(column).take(share.edges.ids).map(frozen)

    def _with_columns(self, name: str, direction: Direction, *names: str | None) -> _Share:
        """The share with its times, and with these columns too."""
        share = self._once(self._share, name, direction)
        wanted = filter(None, (*names, share.edges.time))
        columns = {key: self._once(self._column, name, direction, key) for key in wanted}
        return share._replace(edges=share.edges.replace(columns=columns))

    def _source(self, step: Step, timed: bool) -> tuple[Neighborhoods, _Share]:
        share = self._once(
            self._with_columns, step.edge_set, step.direction, step.weight, step.where
        )
        edges = {**self._graph.edges, step.edge_set: share.edges}
        return Neighborhoods(self._graph.replace(edges=edges), step, timed), share

    def _pairs(self, name: str, unit: np.dtype[Any] | None) -> tuple[PairSet, _Share]:
        share = self._once(self._with_columns, name, "in", None, None)
        return PairSet(share.edges, name, unit), share

    def _key_index(self, name: str) -> KeyIndex:
        nodes = self._graph.nodes[name]
        rows = self._range(nodes.size)
        return KeyIndex.of(nodes.keys_of(np.arange(rows.start, rows.stop)))

    def prepare(self, step: Step, timed: bool) -> None:
        """Get a step ready, or raise what is wrong with it."""
        self._once(self._source, step, timed)

    def draw(
        self,
        requests: list[PartitionDraw],
        rules: Rules | None,
        seeds: Mapping[str, SeedIds],
    ) -> list[Draws]:
        """This partition's part of a hop. In place of positions it gives the edges' rows."""
        answers = []
        for step, timed, frontier, states, offsets in requests:
            source, share = self._once(self._source, step, timed)
            own_rules = None if rules is None else _counted_from(share.first_node, rules, step)
            frontier = frontier._replace(nodes=frontier.nodes - share.first_node)
            draws = source.draw(frontier, states, offsets, own_rules, seeds)
            answers.append(
                draws._replace(positions=share.rows_of(source.edge_ids(draws.positions)))
            )
        return answers

    def holds(self, name: str, unit: Any, src: Array, dst: Array, below: Array | None) -> Array:
        """As `PairSet.holds`, for pairs whose `dst` is here."""
        pairs, share = self._once(self._pairs, name, unit)
        return pairs.holds(src, dst - share.first_node, below)

    def edges_between(self, name: str, unit: Any, src: Array, dst: Array) -> tuple[Array, Array]:
        """As `PairSet.edges_between`, likewise."""
        pairs, share = self._once(self._pairs, name, unit)
        offsets, own = pairs.edges_between(src, dst - share.first_node)
        return offsets, share.rows_of(own)

    def take(self, name: str, columns: list[str | None], rows: Array) -> list[Column]:
        """Some rows of a set's columns, less any vocabulary. None stands for its keys."""
        table: Any = self._graph.sets[name]
        return [
            Column.of(take_values(table.keys, rows))
            if column is None
            else table.column(column).take(rows).replace(vocabulary=None)
            for column in columns
        ]

    def find(self, name: str, keys: Keys) -> Array:
        """The row of each key, or -1 unless it is here."""
        rows = self._once(self._key_index, name).find(keys)
        return np.where(rows < 0, -1, rows + self._range(self._graph.nodes[name].size).start)


def _counted_from(first_node: int, rules: Rules, step: Step) -> Rules:
    """The rules for a share, which numbers the nodes that the step expands from 0."""
    rules = rules._replace(first_node=first_node)
    pairs = rules.hidden.get(step.edge_set)
    if pairs is None:
        return rules
    if step.direction == "in":
        pairs = pairs._replace(dst=pairs.dst - first_node)
    else:
        pairs = pairs._replace(src=pairs.src - first_node)
    return rules._replace(hidden={step.edge_set: pairs})


@lru_cache(STORES_KEPT)
def _partitions(identity: StoreIdentity, count: int) -> list[Partition]:
    graph = reopen(*identity)
    return [Partition(graph, number, count) for number in range(count)]


def packed(value: Any) -> Message:
    """A pickle, and its arrays' bytes apart from it, which Dask sends without a copy."""
    parts: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value, 5, buffer_callback=parts.append)
    views = memoryview(head), *(part.raw() for part in parts)
    return [np.frombuffer(each, np.uint8) for each in views]


def unpacked(message: Message) -> Any:
    """Undo `packed`. Kernels want aligned arrays, and a stream's need not be."""
    head, *parts = (each if each.ctypes.data % 8 == 0 else each.copy() for each in message)
    return pickle.loads(head.data, buffers=parts)


def answer(address: bytes, request: bytes) -> Message:
    """Call a method of a partition. Any worker can, so Dask may move a request when one is lost."""
    stay_under_limit()
    identity, number, count = pickle.loads(address)
    method, *arguments = pickle.loads(request)
    with _opening:  # or threads that ask at once would each open the store and index it
        partition = _partitions(identity, count)[number]
    return packed(getattr(partition, method)(*arguments))
