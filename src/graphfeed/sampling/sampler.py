"""The base of every sampler, and what a user's own sampler returns."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_flag
from graphfeed.kernels.jit import Array
from graphfeed.sampling.bound import BoundSampler, Setup
from graphfeed.sampling.reprs import call_repr
from graphfeed.sampling.visible import VisibleGraph


@dataclass(frozen=True, eq=False)
class Sample:
    """The nodes and edges that a sampler of your own picks, by their ids in the source graph.

    The task drops those that the example may not see, and edges whose ends are not in the batch.

    Args:
        nodes: `{node set: ids}`. It need not list the seeds, and may repeat nodes. In the batch the
            seeds come first, and then the rest as first listed.
        edges: `{edge set: ids}`, or None for all edges among the nodes. The id of an undirected
            edge gives both directions.
        columns: More columns, as `{set: {name: values}}`, with an entry for each listed id. A
            repeated id has its first entry, and a seed that is not listed has zeros.
    """

    nodes: Any
    edges: Any = None
    columns: Mapping[str, Mapping[str, Any]] | None = None


class Sampler:
    """Picks the subgraph around a batch's seeds. For your own, subclass it and write `sample`.

    A subclass need not call this constructor; it then has the defaults.

    Args:
        disjoint: Give each example a component of its own.
        window: Leave out edges older than the example's time minus this span.
        inclusive: Also allow edges and nodes at the example's very time.
    """

    disjoint: bool = False
    window: Any = None
    inclusive: bool = False

    def __init__(
        self, *, disjoint: bool = False, window: Any = None, inclusive: bool = False
    ) -> None:
        self.disjoint = as_flag(disjoint, "disjoint")
        self.window = window
        self.inclusive = as_flag(inclusive, "inclusive")

    def sample(
        self, graph: VisibleGraph, seeds: dict[str, Array], rng: np.random.Generator
    ) -> Sample:
        """Pick the nodes for a batch; for one example, if they are disjoint.

        Many threads call this at once.

        Args:
            graph: What the example may see: `neighbors`, `degrees` and the sets' sizes.
            seeds: `{node set: ids}`, each id once.
            rng: Draw from this alone, and batches are the same at any thread count.
        """
        raise NotImplementedError(f"{type(self).__name__} has no sample method to call")

    def _bind(self, setup: Setup) -> BoundSampler:
        """How a sampler without a `sample` makes batches. Ours override this."""
        raise TypeError(
            f"{type(self).__name__} picks no nodes; subclass gf.Sampler, "
            "and write sample(self, graph, seeds, rng)"
        )

    def __repr__(self) -> str:
        return call_repr(self, inspect.signature(Sampler).parameters.values())
