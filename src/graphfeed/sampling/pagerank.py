"""The sampler that takes each seed's nodes of highest personalized PageRank."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_int, as_number, listed
from graphfeed.arrays.columns import Column
from graphfeed.graph.edges import Direction
from graphfeed.sampling.bound import BatchRequest, BoundSampler, Sampled, Setup
from graphfeed.sampling.push import Pusher
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.steps import HopPlan, Step, check_edge_columns
from graphfeed.sampling.subgraphs import SubgraphBatches

SCORE = "score"
# Below these, mass would go round a cycle all but for ever.
LEAST_ALPHA = 1e-4
LEAST_EPS = 1e-30


class PageRank(Sampler):
    """Take each seed's `top` nodes by personalized PageRank, and the edges among them.

    The node column `"score"` is the chance that a walk from the seed stops at the node, summed
    over a component's seeds. Walks follow every edge set.

    Args:
        top: Nodes for each seed, itself included, of those that score above 0.
        alpha: The chance to stop at each node. A smaller one reaches further.
        eps: A node passes its mass on while it holds this much for each of its edges. A smaller
            one is more exact, and a seed costs at most `1 / (alpha * eps)` edges beyond its own.
        direction: Follow a node's `"in"` edges or its `"out"` edges.
        weight: An edge column; walks go in proportion to it, and weight 0 counts as no edge.
        where: A boolean edge column; only its true edges count.
        disjoint: As for `Neighbors`, and so are `window` and `inclusive`.
    """

    def __init__(
        self,
        top: int,
        *,
        alpha: float = 0.15,
        eps: float = 1e-4,
        direction: Direction = "in",
        weight: str | None = None,
        where: str | None = None,
        disjoint: bool = False,
        window: Any = None,
        inclusive: bool = False,
    ) -> None:
        super().__init__(disjoint=disjoint, window=window, inclusive=inclusive)
        self.top = as_int(top, "top", least=1)
        self.alpha = as_number(alpha, "alpha", LEAST_ALPHA, below=1)
        self.eps = as_number(eps, "eps", LEAST_EPS, below=math.inf)
        self.direction = direction
        self.weight = weight
        self.where = where
        Step("", -1, direction=direction, weight=weight, where=where)  # a step checks the options

    def _bind(self, setup: Setup) -> BoundSampler:
        return PageRankBatches(setup, self)


class PageRankBatches(SubgraphBatches):
    """Batches of the nodes that a `Pusher` finds."""

    def __init__(self, setup: Setup, sampler: PageRank) -> None:
        _check_fit(setup, sampler)
        super().__init__(setup, where=sampler.where, weight=sampler.weight)
        self._sources = [
            self.indexed.neighborhoods(name, sampler.direction) for name in self.graph.edges
        ]
        self._pusher = Pusher(self.graph, self._sources, sampler.top, sampler.alpha, sampler.eps)
        self._settings = [
            "PageRank",
            *(sampler.top, sampler.alpha, sampler.eps),
            *(sampler.direction, sampler.weight, sampler.where),
            *(sampler.disjoint, str(sampler.window), sampler.inclusive),
        ]

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Sort the indexes that are pushed on too."""
        super().prepare_hiding(edge_sets)
        for source in self._sources:
            if source.step.edge_set in edge_sets:
                source.prepare_hiding()

    def settings(self) -> list[Any]:
        """The sampler's options."""
        return self._settings

    def sample(self, request: BatchRequest) -> Sampled:
        """Push from every seed, and then induce."""
        picking = self.start(request)
        found = self._pusher.top_nodes(picking.visibility, request.num_groups)
        columns = {}
        for name, rows in picking.nodes.rows.items():
            own = found[name]
            places = rows.add(own.ids, own.groups)
            scores = np.bincount(places, own.scores, rows.count)
            columns[name] = {SCORE: Column.of(scores.astype(np.float32))}
        return self.finish(picking, columns)


def _check_fit(setup: Setup, sampler: PageRank) -> None:
    graph = setup.graph
    check_edge_columns(graph, sampler.weight, sampler.where)
    steps = [Step(name, -1, direction=sampler.direction) for name in graph.edges]
    if HopPlan([steps], "new").misses(graph, setup.seed_sets):
        raise ValueError(
            f"no walk can leave seeds of {listed(setup.seed_sets)}, since no edge set leads "
            "there; follow edges the other way with direction=, or make an edge set with "
            "reverse='a_name'"
        )
    for name in graph.nodes:
        if SCORE in setup.selection.sets[name].columns:
            raise ValueError(
                f"PageRank adds the column {SCORE!r}, which {name!r} has; leave that one out "
                f"with withhold=[{SCORE!r}], or give it another name with graph.with_columns"
            )
