"""The client's side of a partitioned graph: split each call by partition, and join the answers."""

import os
import pickle
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, cycle
from typing import Any

import numpy as np
from distributed import Client, Future, get_client

from graphfeed.arrays import buffers
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, offsets_of, take
from graphfeed.arrays.ragged import take_runs
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.cluster.calls import results, submit, workers_of
from graphfeed.cluster.partition import PartitionDraw, answer, unpacked
from graphfeed.graph.graph import Graph
from graphfeed.graph.partitions import by_partition, partition_bounds
from graphfeed.kernels.jit import Array, hold_over_fork
from graphfeed.loading.machine import cores_of_rank
from graphfeed.sampling.backend import Backend, DrawRequest
from graphfeed.sampling.eligible import Frontier, Rules, SeedIds
from graphfeed.sampling.neighborhoods import Draws
from graphfeed.sampling.steps import Step
from graphfeed.store.read import StoreIdentity

PLACED_SECONDS = 2  # between looks at which workers there are
LEAST_BATCHES_UNDER_WAY = 8  # each waits for several round trips in turn
_connecting = threading.Lock()
hold_over_fork(_connecting)


class Route:
    """Which partition holds each of some rows of a set."""

    def __init__(self, rows: Array, size: int, count: int) -> None:
        owners = partition_bounds(size, count).searchsorted(rows, "right") - 1
        parts = by_partition(owners, count)
        # By partition: the places, among `rows`, of those that it holds.
        self.places = {number: own for number, own in enumerate(parts) if len(own)}
        if not self.places:  # one is asked all the same, for an empty answer of the right dtypes
            self.places = {0: parts[0]}
        self.back = np.empty(len(rows), INT64)  # from the answers end to end, to the rows' order
        self.back[np.concatenate(parts)] = np.arange(len(rows))

    def column(self, parts: Sequence[Column]) -> Column:
        """Join answers that have a row for each of the rows."""
        like = parts[0]
        if like.valid is not None or not isinstance(like.values, np.ndarray):
            return concat_columns(parts, Space()).take(self.back)
        out = buffers.empty((len(self.back), *like.values.shape[1:]), like.values.dtype)
        for own, part in zip(self.places.values(), parts, strict=True):
            out[own] = part.values
        return Column.of(out)

    def runs(self, answers: list[Any]) -> list[Any]:
        """Join answers that are offsets by row, and then arrays (or None) of the rows' runs."""
        offsets, *fields = zip(*answers, strict=True)
        counts = np.concatenate([np.diff(each) for each in offsets])
        flat = [np.concatenate(field) for field in fields if field[0] is not None]
        joined, values = take_runs(offsets_of(counts), flat, self.back)
        return [joined, *values]


class Partitions(Backend):
    """A store's partitions on a cluster.

    `traffic` counts the requests, and their bytes each way.
    """

    def __init__(self, identity: StoreIdentity, count: int | None, client: Client) -> None:
        names = [each.name for each in workers_of(client)]
        self.identity = identity
        self.count = count or len(names)
        self._client = client
        self.threads = max(cores_of_rank(), LEAST_BATCHES_UNDER_WAY)
        self.traffic: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._scheduler = client.scheduler.address
        self._owners = [names[number % len(names)] for number in range(self.count)]
        self._process = os.getpid()
        self._addresses: list[Future] = []
        self._place()

    def _place(self) -> None:
        """A lost worker's partitions go to the others, and back to it once it has restarted."""
        self._placed_at = time.monotonic()
        alive = {each.name: each.address for each in workers_of(self._client)}
        others = cycle(alive.values())
        self._workers = [alive.get(name) or next(others) for name in self._owners]
        # Dask lets an idle worker steal any request that depends on nothing, so each has one of
        # these. A restart of the cluster cancels them.
        if not self._addresses or self._addresses[0].cancelled():
            self._addresses = [
                submit(
                    self._client, bytes, pickle.dumps((self.identity, at, self.count)), near=worker
                )
                for at, worker in enumerate(self._workers)
            ]

    def _follow_fork(self) -> None:
        """The client's thread does not exist in a forked child, which connects anew."""
        with _connecting:
            if self._process != os.getpid():
                self._inherited = self._client, self._addresses  # freed, they would use its socket
                self._client = Client(self._scheduler, set_as_default=False)
                self._addresses = []
                self._lock = threading.Lock()
                self._place()
                self._process = os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reconnected, (self.identity, self.count, self._scheduler)

    def ask(self, requests: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Call a method of each of these partitions, all at once."""
        self._follow_fork()
        if time.monotonic() - self._placed_at > PLACED_SECONDS or self._addresses[0].cancelled():
            self._place()
        # Under protocol 4 arrays arrive writable, as the kernels are compiled for.
        sent = {number: pickle.dumps(request, 4) for number, request in requests.items()}
        futures = [
            submit(self._client, answer, self._addresses[number], data, near=self._workers[number])
            for number, data in sent.items()
        ]
        received = results(self._client, futures) if futures else []
        sizes = {"sent": sum(map(len, sent.values())), "received": sum(map(len, chain(*received)))}
        with self._lock:
            self.traffic.update(sizes, requests=len(sent))
        return dict(zip(sent, map(unpacked, received), strict=True))

    def ask_all(self, *request: Any) -> list[Any]:
        """The same call on every partition."""
        return list(self.ask(dict.fromkeys(range(self.count), request)).values())

    def ask_by_row(
        self, size: int, rows: Array, head: tuple[Any, ...], *arrays: Array | None
    ) -> tuple[Route, list[Any]]:
        """Call each partition that holds some of `rows`, with its share of each array.

        `head` is the method's name, and the arguments that come before the arrays.
        """
        route = Route(rows, size, self.count)
        requests = {
            number: (*head, *(None if each is None else each[own] for each in arrays))
            for number, own in route.places.items()
        }
        return route, list(self.ask(requests).values())

    def source(self, graph: Graph, step: Step, timed: bool) -> "_Source":
        """Each partition prepares its own part."""
        self.ask_all("prepare", step, timed)
        return _Source(step, timed, graph.nodes[step.near_set(graph)].size)

    def draw(
        self, requests: list[DrawRequest], rules: Rules | None, seeds: Mapping[str, SeedIds]
    ) -> list[Draws]:
        """One request to each partition that holds any node of the hop."""
        routes = [
            Route(each.frontier.nodes, each.source.num_nodes, self.count) for each in requests
        ]
        shares: dict[int, list[PartitionDraw]] = {}
        for request, route in zip(requests, routes, strict=True):
            for number, own in route.places.items():
                shares.setdefault(number, []).append(_share_of(request, own))
        if rules is None or rules.cutoffs is None:  # only the rules of time look at the seeds
            seeds = {}
        answers = self.ask({number: ("draw", own, rules, seeds) for number, own in shares.items()})
        # A partition answers its shares in the order of the requests.
        coming: dict[int, Iterator[Draws]] = {number: iter(own) for number, own in answers.items()}
        draws = []
        for route in routes:
            parts = [next(coming[number]) for number in route.places]
            draws.append(Draws(*route.runs(parts)))
        return draws

    def pairs(self, graph: Graph, name: str, unit: np.dtype[Any] | None = None) -> "_Pairs":
        """A pair belongs to the partition of its `dst`."""
        return _Pairs(self, name, unit, graph.nodes[graph.edges[name].dst_set].size)


def _reconnected(identity: StoreIdentity, count: int, scheduler: str) -> Partitions:
    with _connecting:  # a worker's second thread would get its client before that has connected
        client = get_client(scheduler)
    return Partitions(identity, count, client)


def _share_of(request: DrawRequest, own: Array) -> PartitionDraw:
    """The part of a request for the frontier's nodes at these rising places."""
    nodes, groups, num_seeds = request.frontier
    own_groups = groups[own] if len(groups) else groups
    frontier = Frontier(nodes[own], own_groups, int(own.searchsorted(num_seeds)))
    offsets = None if request.offsets is None else offsets_of(np.diff(request.offsets)[own])
    source = request.source
    return PartitionDraw(source.step, source.timed, frontier, request.states[own], offsets)


class _Source:
    """Stands for a step's `Neighborhoods`, which the partitions hold."""

    def __init__(self, step: Step, timed: bool, num_nodes: int) -> None:
        self.step = step
        self.timed = timed
        self.num_nodes = num_nodes

    def edge_ids(self, positions: Array) -> Array:
        return positions  # the partitions answer with rows

    def prepare_hiding(self) -> None:
        """Each partition does so at its first request."""


class _Pairs:
    """Stands for an edge set's `PairSet`, likewise."""

    def __init__(self, partitions: Partitions, name: str, unit: Any, num_dst: int) -> None:
        self._ask = partitions.ask_by_row
        self._name = name
        self._unit = unit
        self._num_dst = num_dst

    def holds(self, src: Array, dst: Array, below: Array | None = None) -> Array:
        request = "holds", self._name, self._unit
        route, found = self._ask(self._num_dst, dst, request, src, dst, below)
        return take(np.concatenate(found), route.back)

    def edges_between(self, src: Array, dst: Array) -> tuple[Array, Array]:
        request = "edges_between", self._name, self._unit
        route, found = self._ask(self._num_dst, dst, request, src, dst)
        offsets, ids = route.runs(found)
        return offsets, ids
