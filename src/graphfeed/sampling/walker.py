"""Take random walks over the edges that a batch's examples may see.

Where every edge of one index is eligible, one kernel call takes whole walks. Otherwise it takes a
step at a time, and between steps the usual rules narrow the entries of the nodes that were reached.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from graphfeed.arrays import buffers, paging
from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.dense import INT64, damaged, frozen, id_dtype
from graphfeed.arrays.numbering import Numbering
from graphfeed.graph.edges import Direction
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.node2vec import Bias
from graphfeed.kernels.walk_draws import Limits, Standing, Weights, eligible_weights
from graphfeed.kernels.walks import ENDED, draw_edge_sets, start_walks, walk
from graphfeed.sampling.eligible import NO_SEEDS, Frontier, SeedIds
from graphfeed.sampling.neighborhoods import Neighborhoods
from graphfeed.sampling.steps import check_edge_columns
from graphfeed.sampling.visible import IndexedGraph, Visibility
from graphfeed.sampling.walk_routes import Route, find_routes

MOST_VISITS = 2**31 - 2  # of one batch's walks
_NONE = np.empty(0, INT64)
_NO_LIMITS = Limits(*[_NONE] * len(Limits._fields))
_NOT_KNOWN = frozen(np.empty(0))


class WalkPlan(NamedTuple):
    """The checked options of `Walks` that say how to walk."""

    length: int
    walks: int
    stop: float
    p: float
    q: float
    path: Sequence[str] | None
    weight: str | None
    where: str | None
    direction: Direction


class Walked(NamedTuple):
    """A row for each walk, those of one start together."""

    paths: Array  # `[walks, length + 1]` nodes, and `ENDED` after the last
    node_sets: Array  # each node's set, by its number in the graph; one row if all rows are alike


class _Crossing:
    """One edge set, ready for the kernel."""

    def __init__(self, source: Neighborhoods, num_neighbors: int, plan: WalkPlan) -> None:
        self.source = source
        self._num_neighbors = num_neighbors
        self._stop = plan.stop
        index = source.index
        self._weights = None if index.weights is None else Weights(index.weights, index.sums)
        self._by_entry = [index.adjacency.neighbors, index.weights]
        self._bias = self._limited_bias = None
        if plan.p != 1 or plan.q != 1:
            bias = Bias(
                1 / plan.p, 1 / plan.q, index.sorted_neighbors, index.by_neighbor, _NOT_KNOWN
            )
            # Edges that a walk may not see must have no hand in it, not even in its random numbers.
            self._bias = self._limited_bias = bias
            if bias.back > max(bias.far, 1):
                self._bias = bias._replace(heaviest=index.heaviest_pairs)
            self._by_entry.append(index.sorted_neighbors)
        self.watch = paging.Watch([index.adjacency.indptr, *self._by_entry])

    def limits(self, nodes: Array, moves: Array, groups: Array, visibility: Visibility) -> Limits:
        """The eligible entries of the walkers at these nodes, for those that `moves` marks."""
        distinct = Numbering(nodes.dtype)  # the rules want each node once, with the seeds first
        distinct.add(*visibility.seeds.get(self.source.near_set, NO_SEEDS))
        num_seeds = distinct.count
        places = np.full(len(nodes), -1)
        places[moves] = distinct.add(nodes[moves], groups[moves] if len(groups) else groups)
        frontier = Frontier(distinct.ids(), distinct.groups(), num_seeds)
        return Limits(places, *visibility.of_edges(self.source, frontier))

    def totals(self, nodes: Array, limits: Limits) -> Array:
        """The weight of each walker's eligible entries."""
        walkers = np.flatnonzero(limits.places >= 0)
        standing = Standing(walkers, *self.source.index.spans(nodes[walkers]))
        totals = np.zeros(len(nodes))
        totals[walkers] = eligible_weights(limits, standing, self._weights)
        return totals

    def read_from_disk(self, nodes: Array) -> None:
        """Ask for the pages of these nodes' entries, all at once."""
        starts, counts = self.source.index.spans(nodes)
        paging.read_together(
            paging.Spans(array, starts, counts, searched=True) for array in self._by_entry
        )

    def cross(
        self,
        paths: Array,
        states: Array,
        steps: range,
        limits: Limits = _NO_LIMITS,
        last_limits: Limits = _NO_LIMITS,
    ) -> None:
        """Take these steps of the walks."""
        index = self.source.index
        bad = walk(
            index.adjacency.indptr,
            index.adjacency.neighbors,
            self._num_neighbors,
            self._weights,
            self._bias if limits is _NO_LIMITS else self._limited_bias,
            limits,
            last_limits,
            self._stop,
            states,
            paths,
            steps.start,
            steps.stop,
        )
        if bad != OK:
            raise damaged(index.what, f"node {paths[bad][paths[bad] != ENDED][-1]}")


class Walker:
    """A plan, bound to a graph. Any number of threads may walk at once."""

    def __init__(self, indexed: IndexedGraph, plan: WalkPlan, start_sets: Collection[str]) -> None:
        graph = indexed.graph
        self.plan = plan
        self.routes = find_routes(graph, start_sets, plan.path, plan.direction, plan.length)
        self.numbers = {name: number for number, name in enumerate(graph.nodes)}
        self.dtype = id_dtype(max(nodes.size for nodes in graph.nodes.values()))
        legs = {leg.edge_set: leg for route in self.routes.values() for leg in route.legs}
        self.legs = list(legs.values())  # of all routes
        walked_columns = dict.fromkeys(column for name in legs for column in graph.edges[name])
        if plan.weight is not None:
            named(walked_columns, plan.weight, "column in the walked edge sets called")
        check_edge_columns(graph, plan.where)
        if plan.p != 1 or plan.q != 1:
            for route in self.routes.values():
                _check_suits_node2vec(route)
        self._crossings = {
            name: _Crossing(
                indexed.neighborhoods(name, plan.direction), graph.nodes[leg.far_set].size, plan
            )
            for name, leg in legs.items()
        }
        self._set_numbers = {name: self._sets_in_turn(name) for name in self.routes}

    def _sets_in_turn(self, start_set: str) -> Array:
        reached = np.array([self.numbers[leg.far_set] for leg in self.routes[start_set].legs])
        return np.append(
            self.numbers[start_set], reached[np.arange(self.plan.length) % len(reached)]
        )

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Sort the indexes of those that it walks, for finding pairs."""
        for name, crossing in self._crossings.items():
            if name in edge_sets:
                crossing.source.prepare_hiding()

    def walk(
        self,
        start_set: str,
        starts: SeedIds,
        streams: Array,
        visibility: Visibility,
        paths: Array | None = None,
    ) -> Walked:
        """Walk from each start, by its random stream. `paths` is room for the result."""
        plan = self.plan
        if paths is None:
            paths = self._room_for(len(starts.ids) * plan.walks)
        states = start_walks(starts.ids, streams, plan.walks, paths)
        groups = starts.groups.repeat(plan.walks)
        route = self.routes[start_set]
        if not route.in_turn:
            return Walked(paths, self._walk_any_way(start_set, paths, states, groups, visibility))
        self._walk_in_turn(route, paths, states, groups, visibility)
        return Walked(paths, self._set_numbers[start_set])

    def _room_for(self, walks: int) -> Array:
        if walks * (self.plan.length + 1) > MOST_VISITS:
            raise ValueError(
                f"one batch would take {walks:,} walks of {self.plan.length:,} steps; "
                "use fewer or shorter walks, or smaller batches"
            )
        return buffers.empty((walks, self.plan.length + 1), self.dtype)

    def _walk_in_turn(
        self, route: Route, paths: Array, states: Array, groups: Array, visibility: Visibility
    ) -> None:
        crossings = [self._crossings[leg.edge_set] for leg in route.legs]
        steps = range(route.most_steps(self.plan.length))
        rules = visibility.rules
        is_limited = rules is not None and (rules.cutoffs is not None or bool(rules.hidden))
        is_on_disk = any(crossing.watch.on_disk() for crossing in crossings)
        if len(route.edge_sets) == 1 and not is_limited and not is_on_disk:
            crossings[0].cross(paths, states, steps)
            return
        limits = _NO_LIMITS
        for step in steps:
            crossing = crossings[step % len(crossings)]
            last_limits = limits
            if is_limited or is_on_disk:
                nodes = paths[:, step]
                moves = nodes != ENDED
                if not moves.any():
                    break
                if is_on_disk:
                    crossing.read_from_disk(nodes[moves])
                if is_limited:
                    limits = crossing.limits(nodes, moves, groups, visibility)
            crossing.cross(paths, states, range(step, step + 1), limits, last_limits)

    def _walk_any_way(
        self, start_set: str, paths: Array, states: Array, groups: Array, visibility: Visibility
    ) -> Array:
        """Draw an edge set by the weight of its eligible edges, and then one of those edges.

        Returns the set of each node.
        """
        node_sets = np.full(paths.shape, self.numbers[start_set], np.int32)
        for step in range(self.plan.length):
            nodes = paths[:, step]
            standing_in = np.where(nodes == ENDED, -1, node_sets[:, step])
            choices = []
            for leg in self.routes[start_set].legs:
                moves = standing_in == self.numbers[leg.near_set]
                if moves.any():
                    crossing = self._crossings[leg.edge_set]
                    choices.append((crossing, crossing.limits(nodes, moves, groups, visibility)))
            if not choices:
                break
            totals = np.array([crossing.totals(nodes, limits) for crossing, limits in choices])
            chosen = draw_edge_sets(totals, states, step)
            for number, (crossing, limits) in enumerate(choices):
                moves = chosen == number
                if crossing.watch.on_disk():
                    crossing.read_from_disk(nodes[moves])
                own_limits = limits._replace(places=np.where(moves, limits.places, -1))
                crossing.cross(paths, states, range(step, step + 1), own_limits)
                node_sets[moves, step + 1] = self.numbers[crossing.source.far_set]
        return node_sets

    def may_visit(self, start_set: str, node_set: str) -> Array:
        """For each place in a walk from one node set: whether it may hold a node of another."""
        route = self.routes[start_set]
        marks = self._set_numbers[start_set] == self.numbers[node_set]
        if not route.in_turn:
            marks[1:] = any(leg.far_set == node_set for leg in route.legs)
        marks[route.most_steps(self.plan.length) + 1 :] = False
        return marks

    def visits(self, walked: Walked, node_set: str) -> Array:
        """A mask over the paths: their nodes of one set."""
        marks = walked.paths != ENDED
        if len(self.numbers) > 1:
            marks &= walked.node_sets == self.numbers[node_set]
        return marks


def _check_suits_node2vec(route: Route) -> None:
    if len(route.edge_sets) > 1 or not route.is_cycle:
        raise ValueError(
            "p and q are node2vec's, which walks one edge set within one node set, and these walks "
            f"follow {listed(route.edge_sets)}; give path=['such_a_set'], or leave p and q at 1"
        )
