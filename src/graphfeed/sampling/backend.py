"""The backend between tasks and a graph's index. A graph on a cluster answers the same calls."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.sampling.eligible import Frontier, Rules
from graphfeed.sampling.neighborhoods import Draws, Neighborhoods
from graphfeed.sampling.pairs import PairSet
from graphfeed.sampling.plan import Step

Roots = Mapping[str, tuple[Array, Array]]  # by node set: the seeds' ids, and their groups


class Source(Protocol):
    """The edges that one step can draw."""

    step: Step

    def edge_ids(self, positions: Array) -> Array:
        """The edge rows of some draws."""

    def prepare_hiding(self) -> None:
        """Get ready to find pairs now, not on each thread."""


class Pairing(Protocol):
    """The pairs that an edge set joins: see `PairSet`."""

    def holds(self, src: Array, dst: Array, below: Array | None = None) -> Array:
        """Whether each pair has an edge."""

    def edges_between(self, src: Array, dst: Array) -> tuple[Array, Array]:
        """Each pair's edges."""


class Ask(NamedTuple):
    """One step's part of a hop. `offsets`, if given, say how often each node draws."""

    source: Any
    frontier: Frontier
    states: Array
    offsets: Array | None = None


class Backend:
    """Answers from the graph's own arrays."""

    threads: int | None = None  # batches to keep under way, where that is not one a core

    def source(self, graph: Graph, step: Step, timed: bool) -> Source:
        """What a step draws from. `timed` says whether examples have times."""
        return Neighborhoods(graph, step, timed)

    def draw(self, asks: list[Ask], rules: Rules | None, seeds: Roots) -> list[Draws]:
        """Every step of one hop."""
        return [source.draw(*ask, rules, seeds) for source, *ask in asks]

    def pairs(self, graph: Graph, name: str, unit: np.dtype[Any] | None = None) -> Pairing:
        """An edge set's pairs; with `unit`, each from the time of its first edge."""
        return PairSet(graph.edges[name], name, unit)


def backend_of(graph: Graph) -> Backend:
    """What answers for this graph."""
    return graph.backend or Backend()
