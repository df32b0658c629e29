"""The samplers that draw hop by hop. Each lowers to a `HopPlan`: hops of steps over named sets."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from graphfeed.arrays.checks import as_flag, listed, named, one_of
from graphfeed.graph.edges import Direction
from graphfeed.graph.graph import Graph
from graphfeed.sampling.bound import BoundSampler, Setup
from graphfeed.sampling.hop_batches import HopBatches
from graphfeed.sampling.hop_subgraphs import BidirectionalBatches, InducedBatches
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.steps import (
    SEEDS,
    STRATEGIES,
    HopPlan,
    Step,
    Strategy,
    as_fanout,
    check_edge_columns,
    fitted,
)
from graphfeed.sampling.trees import TreeBatches

Fanouts = Iterable[int | Mapping[str, int]]
Edges: TypeAlias = Literal["drawn", "bidirectional", "induced"]
HopTime: TypeAlias = Literal["example", "edge"]


class HopSampler(Sampler, ABC):
    """A sampler whose batches have hops, and so blocks."""

    @abstractmethod
    def lower(self, graph: Graph) -> HopPlan:
        """The steps that this sampler stands for on `graph`."""

    def _bind(self, setup: Setup) -> BoundSampler:
        return HopBatches(setup, self._checked_plan(setup), self)

    def _checked_plan(self, setup: Setup) -> HopPlan:
        plan = self.lower(setup.graph)
        if plan.misses(setup.graph, setup.seed_sets):
            raise ValueError(
                f"the sampler draws no edge for seeds of {listed(setup.seed_sets)}, since none of "
                "its edge sets leads there; follow edges the other way with direction=, or make "
                "an edge set with reverse='a_name'"
            )
        return plan


class Plan(HopSampler):
    """A sampler made of named steps, each of which expands the nodes that earlier ones reached.

    Args:
        steps: The `Step`s, each after its inputs. A step's hop is one past its deepest input.
        disjoint: As for `Neighbors`.
        window: As for `Neighbors`.
        inclusive: As for `Neighbors`.
    """

    def __init__(
        self,
        steps: Iterable[Step],
        *,
        disjoint: bool = False,
        window: Any = None,
        inclusive: bool = False,
    ) -> None:
        super().__init__(disjoint=disjoint, window=window, inclusive=inclusive)
        self.steps = list(steps)
        self.hops: list[list[Step]] = []
        depths = {SEEDS: 0}
        for number, step in enumerate(self.steps):
            if not isinstance(step, Step) or not step.inputs:
                raise TypeError(f"steps[{number}] is {step!r}; give a Step with inputs")
            one_of(step.strategy, STRATEGIES, "strategy")
            depth = 1 + max(named(depths, name, "earlier step") for name in step.inputs)
            if step.name in depths:
                raise ValueError(f"two steps are called {step.name!r}; give each its own name")
            if step.name is not None:
                depths[step.name] = depth
            if depth > len(self.hops):
                self.hops.append([])
            self.hops[depth - 1].append(step)

    def lower(self, graph: Graph) -> HopPlan:
        """Its own steps, once they are seen to join up on `graph`."""
        reached: dict[str | None, str] = {}
        for step in self.steps:
            expanded = step.near_set(graph)
            reached[step.name] = step.far_set(graph)
            for name in step.inputs:
                if name != SEEDS and reached[name] != expanded:
                    raise ValueError(
                        f"step {name!r} reaches {reached[name]!r} nodes, but {step.edge_set!r} "
                        f"with direction={step.direction!r} starts from {expanded!r} nodes"
                    )
        return HopPlan(self.hops, "inputs")


class Neighbors(HopSampler):
    """Draw a number of edges for each node, hop by hop from the seeds.

    Args:
        fanouts: Edges a node for each hop, from the seeds outward. A hop is an int for every edge
            set, or `{edge_set: int}`; -1 takes all.
        layered: Draw afresh at each hop for all nodes so far, not only for the new ones.
        disjoint: Give each example a component of its own.
        replace: Draw exactly `fanout` times, with repeats.
        direction: Follow a node's `"in"` edges or its `"out"` edges.
        weight: An edge column; draws are in proportion to it, and weight 0 is never drawn.
        strategy: `"random"`, `"top"` (the heaviest edges) or `"latest"` (the newest).
        where: A boolean edge column; only its true edges are drawn.
        window: Leave out edges older than the example's time minus this span.
        inclusive: Also allow edges and nodes at the example's very time.
        edges: The batch has the `"drawn"` edges; or those and their reverses, `"bidirectional"`; or
            every eligible edge among its nodes, `"induced"`. The last two give no blocks.
        hop_time: What bounds each hop: the time of the `"example"`, or that of the `"edge"` just
            followed, as in TGAT and TGN. With `"edge"`, examples are disjoint, and each seed is the
            root of a tree in which a node may repeat; see `to_tree`.
    """

    hop_time: HopTime = "example"

    def __init__(
        self,
        fanouts: Fanouts,
        *,
        layered: bool = False,
        disjoint: bool = False,
        replace: bool = False,
        direction: Direction = "in",
        weight: str | None = None,
        strategy: Strategy = "random",
        where: str | None = None,
        window: Any = None,
        inclusive: bool = False,
        edges: Edges = "drawn",
        hop_time: HopTime = "example",
    ) -> None:
        super().__init__(disjoint=disjoint, window=window, inclusive=inclusive)
        self.fanouts = as_hops(fanouts)
        one_of(strategy, STRATEGIES, "strategy")
        self.layered = as_flag(layered, "layered")
        self.replace = as_flag(replace, "replace")
        self.direction = direction
        self.weight = weight
        self.strategy: Strategy | Literal["labor"] = strategy
        self.where = where
        one_of(edges, get_args(Edges), "edges")
        self.edges = edges
        self._step("", 0)  # a step checks the options
        one_of(hop_time, get_args(HopTime), "hop_time")
        self.hop_time = hop_time
        if hop_time == "edge":
            self._check_suits_trees()
            self.disjoint = True

    def _check_suits_trees(self) -> None:
        if self.layered:
            raise ValueError(
                "hop_time='edge' expands each node once, by the edge that reached it, and "
                "layered=True expands it at every hop; drop one of the two"
            )
        if self.edges != "drawn":
            raise ValueError(
                f"hop_time='edge' makes trees, and edges={self.edges!r} would add edges that lead "
                "forward in time; drop one of the two"
            )

    def _bind(self, setup: Setup) -> BoundSampler:
        if self.hop_time == "edge":
            return TreeBatches(setup, self._checked_plan(setup), self)
        if self.edges == "induced":
            return InducedBatches(setup, self._checked_plan(setup), self, self.where, self.weight)
        if self.edges == "bidirectional":
            return BidirectionalBatches(setup, self._checked_plan(setup), self)
        return super()._bind(setup)

    def lower(self, graph: Graph) -> HopPlan:
        """A step for each hop and edge set. Options apply to the sets that have their columns."""
        check_edge_columns(graph, self.weight, self.where)
        if self.strategy == "latest" and not any(rows.time for rows in graph.sets.values()):
            raise ValueError("strategy='latest' needs times; give a set time='a_column'")
        hops = []
        for hop in self.fanouts:
            fanouts = hop if isinstance(hop, dict) else dict.fromkeys(graph.edges, hop)
            for name in fanouts:
                named(graph.edges, name, "edge set")
            steps = [self._step(name, fanouts[name]) for name in graph.edges if fanouts.get(name)]
            hops.append([fitted(step, graph) for step in steps])
        return HopPlan(hops, "all" if self.layered else "new")

    def _step(self, edge_set: str, fanout: int) -> Step:
        return Step(
            edge_set,
            fanout,
            direction=self.direction,
            replace=self.replace,
            weight=self.weight,
            strategy=self.strategy,
            where=self.where,
        )


def as_hops(fanouts: Fanouts) -> list[int | dict[str, int]]:
    """A user's fanouts, checked."""
    if isinstance(fanouts, Mapping | str) or not np.iterable(fanouts):
        raise TypeError(f"fanouts is {fanouts!r}; give a list with an entry a hop: [15, 10]")
    return [_as_hop(hop, f"fanouts[{at}]") for at, hop in enumerate(fanouts)]


def _as_hop(hop: Any, what: str) -> int | dict[str, int]:
    if isinstance(hop, Mapping):
        return {str(name): as_fanout(count, f"{what}[{name!r}]") for name, count in hop.items()}
    return as_fanout(hop, what)


class Labor(Neighbors):
    """Layer-neighbor sampling: as `Neighbors(layered=True)`, but nodes tend to draw the same
    neighbors, so batches have far fewer nodes.

    Each block's edges have the column `"importance"`. The sum of messages times importance is an
    unbiased estimate of the sum over all of a node's eligible edges.

    Args:
        fanouts: As for `Neighbors`, and so are `disjoint`, `window` and `inclusive`.
        weight: An edge column; heavier edges are likelier, and weight 0 is never drawn.
    """

    def __init__(
        self,
        fanouts: Fanouts,
        *,
        weight: str | None = None,
        disjoint: bool = False,
        window: Any = None,
        inclusive: bool = False,
    ) -> None:
        super().__init__(
            fanouts,
            layered=True,
            weight=weight,
            disjoint=disjoint,
            window=window,
            inclusive=inclusive,
        )
        self.strategy = "labor"
