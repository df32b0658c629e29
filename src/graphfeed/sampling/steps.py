"""Steps, and the hops of steps that `Neighbors`, `Labor` and `Plan` all come down to."""

from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, astuple, dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

from graphfeed.arrays.checks import as_flag, as_int, named, one_of
from graphfeed.arrays.frozen import cached
from graphfeed.graph.edges import Direction
from graphfeed.graph.graph import Graph
from graphfeed.sampling.reprs import call_repr

SEEDS = "seeds"
MOST_DRAWS = 2**31 - 2

Strategy: TypeAlias = Literal["random", "top", "latest"]
STRATEGIES = get_args(Strategy)
# The nodes that a step expands: those that the last hop added, all so far, or those of its inputs.
Expand: TypeAlias = Literal["new", "all", "inputs"]


@dataclass(frozen=True, repr=False)
class Step:
    """Draw up to `fanout` edges of one set for each node that the `inputs` reached.

    `inputs` names earlier steps, or `"seeds"`. The other options are those of `Neighbors`.
    """

    edge_set: str
    fanout: int
    _: KW_ONLY
    name: str | None = None
    inputs: Iterable[str] = (SEEDS,)
    direction: Direction = "in"
    replace: bool = False
    weight: str | None = None
    strategy: Strategy | Literal["labor"] = "random"
    where: str | None = None

    def __post_init__(self) -> None:
        inputs = (self.inputs,) if isinstance(self.inputs, str) else tuple(self.inputs)
        object.__setattr__(self, "inputs", inputs)
        object.__setattr__(self, "fanout", as_fanout(self.fanout, "fanout"))
        object.__setattr__(self, "replace", as_flag(self.replace, "replace"))
        one_of(self.direction, ("in", "out"), "direction")
        one_of(self.strategy, (*STRATEGIES, "labor"), "strategy")
        for what, column in (("weight", self.weight), ("where", self.where)):
            if column is not None and not isinstance(column, str):
                raise TypeError(f"{what} must name an edge column; put the values in the graph")
        if self.strategy == "top" and self.weight is None:
            raise ValueError("strategy='top' takes the heaviest edges; give weight='a_column'")
        if self.replace and self.strategy != "random":
            raise ValueError(f"strategy={self.strategy!r} never repeats an edge; drop replace=True")

    def near_set(self, graph: Graph) -> str:
        """The node set that this step expands."""
        edges = named(graph.edges, self.edge_set, "edge set")
        return edges.dst_set if self.direction == "in" else edges.src_set

    def far_set(self, graph: Graph) -> str:
        """The node set that this step reaches."""
        edges = named(graph.edges, self.edge_set, "edge set")
        return edges.src_set if self.direction == "in" else edges.dst_set

    def __repr__(self) -> str:
        return call_repr(self)


def as_fanout(value: Any, what: str) -> int:
    """A count of edges a node, or -1 for all."""
    fanout = as_int(value, what, least=None)
    if not -1 <= fanout <= MOST_DRAWS:
        raise ValueError(f"{what} is {fanout}; give a count below 2**31, or -1 for all edges")
    return fanout


def check_edge_columns(graph: Graph, *names: str | None) -> None:
    """Refuse a `weight=` or a `where=` that no edge set has."""
    columns = dict.fromkeys(name for edges in graph.edges.values() for name in edges)
    for name in names:
        if name is not None:
            named(columns, name, "edge column")


def fitted(step: Step, graph: Graph) -> Step:
    """The step without the options for which its edge set lacks a column."""
    edges = graph.edges[step.edge_set]
    weight = step.weight if step.weight in edges else None
    where = step.where if step.where in edges else None
    has_times = edges.time or graph.nodes[step.far_set(graph)].time
    strategy = step.strategy
    if (strategy == "top" and weight is None) or (strategy == "latest" and not has_times):
        strategy = "random"
    return replace(step, weight=weight, where=where, strategy=strategy)


@dataclass(frozen=True)
class HopPlan:
    """The steps of each hop, over the sets of one graph."""

    hops: list[list[Step]]
    expand: Expand

    @property
    def steps(self) -> list[Step]:
        """Every step, hop by hop."""
        return [step for hop in self.hops for step in hop]

    @cached
    def steps_by_set(self) -> dict[str, list[Step]]:
        """The steps of each edge set that is drawn."""
        found: dict[str, list[Step]] = {}
        for step in self.steps:
            found.setdefault(step.edge_set, []).append(step)
        return found

    @cached
    def is_labor(self) -> bool:
        """Whether its blocks have LABOR's weights."""
        return any(step.strategy == "labor" for step in self.steps)

    def settings(self) -> list[Any]:
        """It as plain values, for a loader's state."""
        return [[[astuple(step) for step in hop] for hop in self.hops], self.expand]

    def misses(self, graph: Graph, seed_sets: Collection[str]) -> bool:
        """Whether it has steps, but none that starts from seeds of these node sets."""
        steps = self.hops[0] if self.hops and self.expand == "new" else self.steps
        starts = {step.near_set(graph) for step in steps if SEEDS in step.inputs}
        return bool(starts) and starts.isdisjoint(seed_sets)
