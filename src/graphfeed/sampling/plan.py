"""Samplers say what to draw. Each lowers to a plan: hops of steps over named sets."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, astuple, dataclass, replace
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_flag, as_int, named, one_of
from graphfeed.graph.edges import Direction
from graphfeed.graph.graph import Graph

SEEDS = "seeds"
MOST_DRAWS = 2**31 - 2


@dataclass(frozen=True)
class Step:
    """Draw up to `fanout` edges of one set for each node that the `inputs` reached.

    `inputs` names earlier steps, or `"seeds"`. The other options are those of `Neighbors`.
    """

    edge_set: str
    fanout: int
    _: KW_ONLY
    name: str | None = None
    inputs: tuple[str, ...] = (SEEDS,)
    direction: Direction = "in"
    replace: bool = False
    weight: str | None = None
    strategy: str = "random"
    where: str | None = None

    def __post_init__(self) -> None:
        inputs = (self.inputs,) if isinstance(self.inputs, str) else tuple(self.inputs)
        object.__setattr__(self, "inputs", inputs)
        object.__setattr__(self, "fanout", _as_fanout(self.fanout, "fanout"))
        object.__setattr__(self, "replace", as_flag(self.replace, "replace"))
        one_of(self.direction, ("in", "out"), "direction")
        one_of(self.strategy, ("random", "top", "latest", "labor"), "strategy")
        for what, column in (("weight", self.weight), ("where", self.where)):
            if column is not None and not isinstance(column, str):
                raise TypeError(f"{what} must name an edge column; put the values in the graph")
        if self.strategy == "top" and self.weight is None:
            raise ValueError("strategy='top' takes the heaviest edges; give weight='a_column'")
        if self.replace and self.strategy != "random":
            raise ValueError(f"strategy={self.strategy!r} never repeats an edge; drop replace=True")

    def ends(self, graph: Graph) -> tuple[str, str]:
        """The node set that this step expands, and the one that it reaches."""
        edges = named(graph.edges, self.edge_set, "edge set")
        ends = edges.dst_set, edges.src_set
        return ends if self.direction == "in" else ends[::-1]


def _as_fanout(value: Any, what: str) -> int:
    fanout = as_int(value, what, least=None)
    if not -1 <= fanout <= MOST_DRAWS:
        raise ValueError(f"{what} is {fanout}; give a count below 2**31, or -1 for all edges")
    return fanout


class Sampler:
    """The options that hold for a whole sample."""

    def __init__(self, disjoint: bool, window: Any, inclusive: bool) -> None:
        self.disjoint = as_flag(disjoint, "disjoint")
        self.window = window
        self.inclusive = as_flag(inclusive, "inclusive")

    def lower(self, graph: Graph) -> "Plan":
        """The plan that this sampler stands for on `graph`."""
        raise NotImplementedError


class Plan(Sampler):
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
        super().__init__(disjoint, window, inclusive)
        self.expand = "inputs"  # or, lowered from `Neighbors`: the last hop's "new" nodes, or "all"
        self.hops: list[list[Step]] = []
        depths = {SEEDS: 0}
        for number, step in enumerate(steps):
            if not isinstance(step, Step) or not step.inputs:
                raise TypeError(f"steps[{number}] is {step!r}; give a Step with inputs")
            one_of(step.strategy, ("random", "top", "latest"), "strategy")
            depth = 1 + max(named(depths, name, "earlier step") for name in step.inputs)
            if step.name in depths:
                raise ValueError(f"two steps are called {step.name!r}; give each its own name")
            if step.name is not None:
                depths[step.name] = depth
            self.hops += [[]] * (depth > len(self.hops))
            self.hops[depth - 1].append(step)

    @property
    def steps(self) -> list[Step]:
        """Every step, hop by hop."""
        return [step for hop in self.hops for step in hop]

    @property
    def takes_all_edges(self) -> bool:
        """Whether any fanout is -1."""
        return any(step.fanout < 0 for step in self.steps)

    def misses(self, graph: Graph, seed_sets: Collection[str]) -> bool:
        """Whether it has steps, but none that starts from seeds of these node sets."""
        first_steps = self.hops[0] if self.hops and self.expand == "new" else self.steps
        first_steps = [step for step in first_steps if SEEDS in step.inputs]
        starts = {step.ends(graph)[0] for step in first_steps}
        return bool(starts) and starts.isdisjoint(seed_sets)

    def settings(self) -> list[Any]:
        """All that its draws depend on, as plain values."""
        hops = [[astuple(step) for step in hop] for hop in self.hops]
        return [hops, self.expand, self.disjoint, str(self.window), self.inclusive]

    def lower(self, graph: Graph) -> "Plan":
        """The plan itself, once its steps are seen to join up on `graph`."""
        reached: dict[str | None, str] = {}
        for step in self.steps:
            expanded, reached[step.name] = step.ends(graph)
            for name in step.inputs:
                if name != SEEDS and reached[name] != expanded:
                    raise ValueError(
                        f"step {name!r} reaches {reached[name]!r} nodes, but {step.edge_set!r} "
                        f"with direction={step.direction!r} starts from {expanded!r} nodes"
                    )
        return self


class Neighbors(Sampler):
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
    """

    def __init__(
        self,
        fanouts: Iterable[int | Mapping[str, int]],
        *,
        layered: bool = False,
        disjoint: bool = False,
        replace: bool = False,
        direction: Direction = "in",
        weight: str | None = None,
        strategy: str = "random",
        where: str | None = None,
        window: Any = None,
        inclusive: bool = False,
    ) -> None:
        super().__init__(disjoint, window, inclusive)
        if isinstance(fanouts, Mapping | str) or not np.iterable(fanouts):
            raise TypeError(f"fanouts is {fanouts!r}; give a list with an entry a hop: [15, 10]")
        self.fanouts = [
            {name: _as_fanout(count, f"fanouts[{at}][{name!r}]") for name, count in hop.items()}
            if isinstance(hop, Mapping)
            else _as_fanout(hop, f"fanouts[{at}]")
            for at, hop in enumerate(fanouts)
        ]
        one_of(strategy, ("random", "top", "latest"), "strategy")
        self.layered = as_flag(layered, "layered")
        self._step = Step(
            "",
            0,
            direction=direction,
            replace=replace,
            weight=weight,
            strategy=strategy,
            where=where,
        )

    def lower(self, graph: Graph) -> Plan:
        """A step for each hop and edge set. Options apply to the sets that have their columns."""
        plan = Plan([], disjoint=self.disjoint, window=self.window, inclusive=self.inclusive)
        plan.expand = "all" if self.layered else "new"
        columns = dict.fromkeys(name for edges in graph.edges.values() for name in edges)
        for column in (self._step.weight, self._step.where):
            if column is not None:
                named(columns, column, "edge column")
        if self._step.strategy == "latest" and not any(rows.time for rows in graph.sets.values()):
            raise ValueError("strategy='latest' needs times; give a set time='a_column'")
        for hop in self.fanouts:
            fanouts = hop if isinstance(hop, dict) else dict.fromkeys(graph.edges, hop)
            for name in fanouts:
                named(graph.edges, name, "edge set")
            names = [name for name in graph.edges if fanouts.get(name)]
            plan.hops.append([self._step_for(graph, name, fanouts[name]) for name in names])
        return plan

    def _step_for(self, graph: Graph, name: str, fanout: int) -> Step:
        step, edges = self._step, graph.edges[name]
        weight, where = (
            column if column in edges else None for column in (step.weight, step.where)
        )
        step = replace(step, edge_set=name)
        timed = edges.time or graph.nodes[step.ends(graph)[1]].time
        unranked = {"top": weight is None, "latest": not timed}.get(step.strategy)
        strategy = "random" if unranked else step.strategy
        return replace(step, fanout=fanout, weight=weight, where=where, strategy=strategy)


class Labor(Neighbors):
    """Layer-neighbor sampling: as `Neighbors(layered=True)`, but nodes tend to draw the same
    neighbors, so batches have far fewer nodes.

    Each block's edges have the column `"importance"`. The sum of messages times importance is an
    unbiased estimate of the sum over all of a node's eligible edges.

    Args:
        fanouts: As for `Neighbors`.
        weight: An edge column; heavier edges are likelier, and weight 0 is never drawn.
    """

    def __init__(
        self, fanouts: Iterable[int | Mapping[str, int]], *, weight: str | None = None
    ) -> None:
        super().__init__(fanouts, layered=True, weight=weight)
        self._step = replace(self._step, strategy="labor")
