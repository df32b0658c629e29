"""The sampler that takes random walks from the seeds: GraphSAINT's, and PinSAGE's."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int, as_number, listed
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, id_dtype, owners_of
from graphfeed.graph.edges import Direction
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, node_streams
from graphfeed.kernels.walks import most_visited
from graphfeed.ops.selection import NO_COLUMNS
from graphfeed.sampling.bound import BatchRequest, BoundSampler, Sampled, Setup
from graphfeed.sampling.induced import NO_EDGES
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.steps import Step
from graphfeed.sampling.subgraphs import Picking, SubgraphBatches
from graphfeed.sampling.tables import edge_table
from graphfeed.sampling.walk_routes import Route
from graphfeed.sampling.walker import MOST_VISITS, Walked, Walker, WalkPlan

SHARE = "share"
LONGEST = 1 << 24  # steps
LEAST_P = 1e-300  # so that its inverse is finite


class Walks(Sampler):
    """Take random walks from each seed. A batch has the visited nodes and the edges among them.

    Args:
        length: The steps of a walk. It ends sooner at a node that has no eligible edge.
        walks: The walks from each seed.
        stop: The chance to end before each step.
        p: As in node2vec, an edge back to the last node counts `1 / p` times.
        q: And one to a node that is no neighbor of the last node counts `1 / q` times.
        path: The edge sets to follow in turn, again and again. By default a step takes any edge.
        weight: An edge column; steps are in proportion to it, and weight 0 counts as no edge.
        top: Keep only each seed's `top` most visited other nodes, as PinSAGE does. The walked edge
            set then holds an edge from each of them to the seed, with the column `"share"`.
        direction: Follow a node's `"in"` edges or its `"out"` edges.
        where: A boolean edge column; only its true edges count.
        disjoint: As for `Neighbors`, and so are `window` and `inclusive`.
    """

    def __init__(
        self,
        length: int,
        walks: int = 1,
        *,
        stop: float = 0.0,
        p: float = 1.0,
        q: float = 1.0,
        path: Iterable[str] | None = None,
        weight: str | None = None,
        top: int | None = None,
        direction: Direction = "in",
        where: str | None = None,
        disjoint: bool = False,
        window: Any = None,
        inclusive: bool = False,
    ) -> None:
        super().__init__(disjoint=disjoint, window=window, inclusive=inclusive)
        self.length = as_int(length, "length", most=LONGEST)
        self.walks = as_int(walks, "walks", least=1, most=MOST_VISITS // (self.length + 1))
        self.stop = as_number(stop, "stop", least=0, below=1)
        self.p = as_number(p, "p", least=LEAST_P, below=math.inf)
        self.q = as_number(q, "q", least=LEAST_P, below=math.inf)
        self.path = None if path is None else _as_path(path)
        self.weight = weight
        self.top = None if top is None else as_int(top, "top", least=1)
        self.direction = direction
        self.where = where
        Step("", -1, direction=direction, weight=weight, where=where)  # a step checks the options

    def plan(self) -> WalkPlan:
        """The options that say how to walk."""
        return WalkPlan(*(getattr(self, name) for name in WalkPlan._fields))

    def _bind(self, setup: Setup) -> BoundSampler:
        if self.top is None:
            return VisitedBatches(setup, self)
        return MostVisitedBatches(setup, self, self.top)


def _as_path(path: Any) -> list[str]:
    names = [path] if isinstance(path, str) or not np.iterable(path) else list(path)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"path is {path!r}; give a list of the names of edge sets")
    return [str(name) for name in names]


class WalkBatches(SubgraphBatches):
    """The base of the batches that begin with walks."""

    def __init__(self, setup: Setup, sampler: Walks) -> None:
        super().__init__(setup, where=sampler.where, weight=sampler.weight)
        self.walker = Walker(self.indexed, sampler.plan(), setup.seed_sets)
        self._salts = {name: derive_key("walks", name) for name in self.walker.routes}
        options = sampler.top, sampler.disjoint, str(sampler.window), sampler.inclusive
        self._settings = ["Walks", *self.walker.plan, *options]

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Sort the indexes that are walked too."""
        super().prepare_hiding(edge_sets)
        self.walker.prepare_hiding(edge_sets)

    def settings(self) -> list[Any]:
        """The sampler's options."""
        return self._settings

    def walks_from_seeds(self, picking: Picking) -> dict[str, Walked]:
        """By node set: the walks from each of its distinct seeds."""
        request = picking.request
        found = {}
        for name, seeds in picking.visibility.seeds.items():
            if name in self.walker.routes and len(seeds.ids):
                streams = node_streams(
                    request.key, self._salts[name], request.examples, seeds.groups, seeds.ids
                )
                found[name] = self.walker.walk(name, seeds, streams, picking.visibility)
        return found

    def add_visited(self, picking: Picking, walked: Walked, groups: Array) -> Array:
        """Give the paths' nodes rows in the batch, and return those in the shape of the paths.

        `groups` are those of the starts.
        """
        paths = walked.paths
        groups = groups.repeat(self.walker.plan.walks * paths.shape[1])
        rows = np.full(paths.shape, -1, INT32)
        for name, numbering in picking.nodes.rows.items():
            marks = self.walker.visits(walked, name)
            rows[marks] = numbering.add(
                paths[marks], groups[marks.ravel()] if len(groups) else groups
            )
        return rows


class VisitedBatches(WalkBatches):
    """Batches of all that the walks visit."""

    def sample(self, request: BatchRequest) -> Sampled:
        """Walk, and then induce."""
        picking = self.start(request)
        for name, walked in self.walks_from_seeds(picking).items():
            self.add_visited(picking, walked, picking.visibility.seeds[name].groups)
        return self.finish(picking)


class _SharesSet(NamedTuple):
    """The edge set that joins one node set's seeds to their most visited nodes."""

    name: str
    ends: tuple[str, str]
    far_set: str  # that of the visited nodes
    stride: int  # the steps from one counted visit to the next


class _Shares(NamedTuple):
    """The edges of such a set, between rows of a batch."""

    visited: Array
    seeds: Array
    shares: Array


class MostVisitedBatches(WalkBatches):
    """Batches of each seed's most visited nodes."""

    def __init__(self, setup: Setup, sampler: Walks, top: int) -> None:
        super().__init__(setup, sampler)
        self._top = top
        self._shares_sets = {
            name: self._shares_set(name, route) for name, route in self.walker.routes.items()
        }
        names = [own.name for own in self._shares_sets.values()]
        self._not_induced = dict.fromkeys(names, NO_EDGES)

    def _shares_set(self, seed_set: str, route: Route) -> _SharesSet:
        if not route.in_turn:
            raise ValueError(
                f"top= counts the visits to one node set, and these walks may follow any of "
                f"{listed(route.edge_sets)}; give the edge sets to follow as path="
            )
        far_set = route.legs[-1].far_set
        if len(route.edge_sets) == 1:
            (name,) = route.edge_sets
            edges = self.graph.edges[name]
            ends = edges.src_set, edges.dst_set
        else:  # no set of the graph joins the two ends of this path
            name = "_".join(leg.edge_set for leg in route.legs)
            ends = far_set, seed_set
            if name in self.graph.sets:
                raise ValueError(f"top= adds the edge set {name!r}, which the graph has; rename it")
        if self.walker.plan.length < len(route.legs):
            raise ValueError(
                f"top= counts the visits at the path's end, which takes {len(route.legs)} steps; "
                "give at least that length"
            )
        return _SharesSet(name, ends, far_set, stride=len(route.legs))

    def sample(self, request: BatchRequest) -> Sampled:
        """Walk and count. The other edge sets are induced."""
        picking = self.start(request)
        walks = self.walks_from_seeds(picking)
        found = {name: self._most_visited(picking, name, walked) for name, walked in walks.items()}
        batch, seed_rows = self.finish(picking, edges=self._not_induced)
        nodes = {name: rows.without_columns() for name, rows in batch.nodes.items()}
        edges = dict(batch.edges)
        for seed_set, (name, ends, far_set, _) in self._shares_sets.items():
            own = found.get(seed_set) or _no_shares()
            # A set between two node sets keeps its ends, whichever way it was walked.
            src, dst = (own.visited, own.seeds) if ends[0] == far_set else (own.seeds, own.visited)
            size = self.graph.edges[name].size if name in self.graph.edges else 0
            ids = np.full(len(src), -1, id_dtype(size))
            columns = {SHARE: Column.of(own.shares)}
            edges[name] = edge_table(NO_COLUMNS, columns, ends, src, dst, ids, nodes, [len(src)])
        return Sampled(batch.replace(edges=edges), seed_rows)

    def _most_visited(self, picking: Picking, seed_set: str, walked: Walked) -> _Shares:
        _, _, far_set, stride = self._shares_sets[seed_set]
        ids, groups = picking.visibility.seeds[seed_set]
        plan = self.walker.plan
        top = min(self._top, plan.walks * plan.length)
        nodes = np.empty(len(ids) * top, walked.paths.dtype)
        shares = np.empty(len(nodes), np.float32)
        but_seed = far_set == seed_set
        offsets = most_visited(walked.paths, plan.walks, stride, top, but_seed, nodes, shares)
        seeds = owners_of(offsets)  # the seeds have the first rows
        count = len(seeds)
        rows = picking.nodes.rows[far_set].add(
            nodes[:count], groups[seeds] if len(groups) else groups
        )
        return _Shares(rows, seeds, shares[:count])


def _no_shares() -> _Shares:
    return _Shares(np.empty(0, INT32), np.empty(0, INT32), np.empty(0, np.float32))
