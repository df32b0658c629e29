"""The sampling back end, between tasks and a graph's index. A cluster answers the same calls."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.sampling.eligible import Frontier, Rules, SeedIds
from graphfeed.sampling.neighborhoods import Draws, Neighborhoods
from graphfeed.sampling.pairs import PairSet
from graphfeed.sampling.steps import Step


class Source(Protocol):
    """The edges that one step can draw."""

    step: Step

    def edge_ids(self, positions: Array) -> Array:
        """The edge rows of some draws."""

    def prepare_hiding(self) -> None:
        """Get ready to find pairs now, not on each thread."""


class PairLookup(Protocol):
    """The pairs that an edge set joins: see `PairSet`."""

    def holds(self, src: Array, dst: Array, below: Array | None = None) -> Array:
        """Whether each pair has an edge."""

    def edges_between(self, src: Array, dst: Array) -> tuple[Array, Array]:
        """Each pair's edges."""


class DrawRequest(NamedTuple):
    """One step's part of a hop."""

    source: Any  # the back end's own kind of `Source`
    frontier: Frontier
    states: Array  # each node's random stream
    offsets: Array | None = None  # how often each node draws, if not as often as the step says


class Backend:
    """The local back end: it answers from the graph's own arrays."""

    threads: int | None = None  # batches to keep under way, where that is not one a core

    def source(self, graph: Graph, step: Step, timed: bool) -> Source:
        """What a step draws from. `timed` says whether examples have times."""
        return Neighborhoods(graph, step, timed)

    def draw(
        self, requests: list[DrawRequest], rules: Rules | None, seeds: Mapping[str, SeedIds]
    ) -> list[Draws]:
        """Every step of one hop."""
        return [
            source.draw(frontier, states, offsets, rules, seeds)
            for source, frontier, states, offsets in requests
        ]

    def pairs(self, graph: Graph, name: str, unit: np.dtype[Any] | None = None) -> PairLookup:
        """An edge set's pairs; with `unit`, each from the time of its first edge."""
        return PairSet(graph.edges[name], name, unit)


def backend_of(graph: Graph) -> Backend:
    """The graph's sampling back end: local, or a cluster."""
    return graph.backend or Backend()
