"""The options with which commands sample from a store: a sampler, and its examples."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import typer

import graphfeed as gf
from graphfeed.arrays.checks import named, one_of, only
from graphfeed.arrays.times import NEVER
from graphfeed.cli.flag_groups import FlagGroup, flag_of
from graphfeed.cli.output import naming_flags
from graphfeed.kernels.jit import Array
from graphfeed.sampling.cutoffs import ticks_of

Withhold = Annotated[
    list[str] | None, typer.Option(help="A column to keep out of the inputs. Repeatable.")
]

# The flag for each argument of a task or a sampler that an error may ask for.
FLAGS = {
    f"{name}=": flag_of(name)
    for name in (
        *("direction", "timeless", "withhold", "mirrors"),
        *("edges", "path", "top", "layered", "hop_time", "strategy"),
    )
}


def _in_panel(panel: str, help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False, **options)


def _neighbors(help: str, *names: str) -> Any:
    return _in_panel("Neighbors, the default sampler", help, *names)


def _walks(help: str, **options: Any) -> Any:
    return _in_panel("Walks", help, **options)


def _pagerank(help: str, **options: Any) -> Any:
    return _in_panel("PageRank", help, **options)


def _any_sampler(help: str, *names: str) -> Any:
    return _in_panel("Any sampler", help, *names)


def _examples(help: str, *names: str, **options: Any) -> Any:
    return _in_panel("Nodes, links or clusters", help, *names, **options)


# Each sampler goes by the flag that chooses it, and has some more of its own.
OWN_FLAGS = {
    "fanouts": ("edges", "layered", "strategy", "hop_time"),
    "walk_length": ("walks", "p", "q", "stop", "path", "top"),
    "pagerank": ("alpha", "eps"),
}


@dataclass(frozen=True)
class SamplerFlags(FlagGroup):
    """But for those that choose a sampler, they are its arguments of the same names."""

    fanouts: Annotated[
        str | None, _neighbors("Edges a node for each hop, such as 15,10; -1 for all.")
    ] = None
    edges: Annotated[str | None, _neighbors("drawn (the default), bidirectional or induced.")] = (
        None
    )
    layered: Annotated[bool, _neighbors("Draw afresh for each layer.", "--layered")] = False
    strategy: Annotated[str | None, _neighbors("random (the default), latest or top.")] = None
    hop_time: Annotated[
        str | None, _neighbors("What bounds a hop: example (the default), or edge for trees.")
    ] = None
    walk_length: Annotated[int | None, _walks("Take walks of this many steps.")] = None
    walks: Annotated[int | None, _walks("Walks from each seed. Default: 1.")] = None
    p: Annotated[float | None, _walks("node2vec's: above 1, a walk seldom turns back.")] = None
    q: Annotated[float | None, _walks("node2vec's: above 1, a walk stays near.")] = None
    stop: Annotated[float | None, _walks("The chance to end at each step.")] = None
    path: Annotated[str | None, _walks("Edge sets to follow in turn, such as buys,sold.")] = None
    top: Annotated[int | None, _walks("Keep a seed's most visited nodes, as PinSAGE does.")] = None
    pagerank: Annotated[
        int | None, _pagerank("Take this many of each seed's top nodes.", metavar="TOP")
    ] = None
    alpha: Annotated[float | None, _pagerank("The chance to stop. Default: 0.15.")] = None
    eps: Annotated[float | None, _pagerank("Smaller is more exact. Default: 0.0001.")] = None
    direction: Annotated[str | None, _any_sampler("Follow 'in' edges or 'out' edges.")] = None
    weight: Annotated[str | None, _any_sampler("An edge column to draw in proportion to.")] = None
    where: Annotated[str | None, _any_sampler("A boolean column of the edges to use.")] = None
    disjoint: Annotated[bool, _any_sampler("A subgraph for each example.", "--disjoint")] = False

    def sampler(self, default_fanouts: str | None, default_direction: str) -> gf.Sampler:
        """The sampler that the flags describe."""
        options = {"direction": default_direction, **self.given()}
        one_of(options["direction"], ("in", "out"), "--direction")
        chosen = [name for name in OWN_FLAGS if name in options]
        if len(chosen) > 1:
            flags = " and ".join(map(flag_of, chosen))
            raise ValueError(f"{flags} each choose a sampler; give one of them")
        choice = chosen[0] if chosen else "fanouts"
        for other, names in OWN_FLAGS.items():
            if other != choice:
                self.refuse(names, f"the sampler is not that of {flag_of(other)}")
        first = options.pop(choice, default_fanouts)
        if first is None:
            raise ValueError("give --fanouts, --walk-length, --pagerank, --clusters or --spec")
        with naming_flags(FLAGS):
            if choice == "pagerank":
                return gf.PageRank(first, **options)
            if choice == "walk_length":
                if self.path is not None:
                    options["path"] = self.path.split(",")
                return gf.Walks(first, **options)
            return gf.Neighbors(as_numbers(first, "--fanouts", "15,10,5"), **options)


def as_numbers(text: str, flag: str, example: str) -> list[int]:
    """The numbers in `15,10,5`."""
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{flag} is {text!r}; give whole numbers such as {example}") from None


@dataclass(frozen=True)
class ExampleFlags(FlagGroup):
    """What the examples are: by default, the nodes of one set."""

    set: Annotated[str | None, _examples("The seeds' node set, if there are several.")] = None
    links: Annotated[
        str | None, _examples("Predict this edge set's edges, which are hidden.", metavar="SET")
    ] = None
    negatives: Annotated[int | None, _examples("Negatives for each link. Default: 1.", min=0)] = (
        None
    )
    mirrors: Annotated[
        str | None, _examples("Other edge sets that hold the links' pairs, such as a,b; or ''.")
    ] = None
    clusters: Annotated[
        str | None,
        _examples("Cut into this many parts, or by this node column.", metavar="COUNT|COLUMN"),
    ] = None
    timeless: Annotated[
        list[str] | None,
        _examples("A set whose rows hold at all times, despite a datetime column. Repeatable."),
    ] = None


class Pairs(NamedTuple):
    """Links to predict, and their times if they are edges that have any."""

    src: Array
    dst: Array
    times: Array | None


class Sampling:
    """Checked flags, from which a command makes its tasks.

    Examples are at their own times where they have any; else they see all of the graph's history.
    The options of each method are those of its task. One that is None was not given.
    """

    def __init__(
        self,
        flags: SamplerFlags,
        examples: ExampleFlags,
        default_fanouts: str | None,
        default_direction: str = "in",
    ) -> None:
        self._examples = examples
        self._goes_back = flags.hop_time == "edge"
        self.links = examples.links
        self.has_clusters = examples.clusters is not None
        if self.links is None:
            examples.refuse(("negatives", "mirrors"), "without --links there are no negatives")
        else:
            examples.refuse(("set", "clusters"), "with --links the examples are pairs")
        if self.has_clusters:
            flags.refuse(flags.given(), "--clusters takes whole parts, and needs no sampler")
        else:
            self._sampler = flags.sampler(default_fanouts, default_direction)

    def seed_set(self, graph: gf.Graph) -> str:
        """The named node set, or the only one."""
        names = {each: each for each in graph.nodes}
        name = self._examples.set
        return (
            only(names, "node set", "give --set")
            if name is None
            else named(names, name, "node set")
        )

    def link_set(self, graph: gf.Graph) -> gf.EdgeSet:
        """The edge set of `--links`."""
        return named(graph.edges, self.links, "edge set")

    def edges_as_pairs(self, graph: gf.Graph, rows: slice | list[int]) -> Pairs:
        """Some edges of that set."""
        edges = self.link_set(graph)
        times = None if edges.time is None else edges[edges.time][rows]
        return Pairs(edges.src[rows], edges.dst[rows], times)

    def node_task(self, graph: gf.Graph, rows: Any, **options: Any) -> gf.NodeTask:
        """A task of these nodes; None stands for all."""
        name = self.seed_set(graph)
        time = None if graph.nodes[name].time else self._after_all(graph)
        with naming_flags(FLAGS):
            return gf.NodeTask(
                graph, {name: rows}, self._sampler, time=time, **self._given(options)
            )

    def link_task(self, graph: gf.Graph, pairs: Pairs, **options: Any) -> gf.LinkTask:
        """A task of these pairs."""
        flags = self._examples
        count = 1 if flags.negatives is None else flags.negatives
        options["negatives"] = gf.Negatives(count) if count else None
        if flags.mirrors is not None:
            options["mirrors"] = list(filter(None, flags.mirrors.split(",")))
        options["time"] = self._after_all(graph) if pairs.times is None else pairs.times
        targets = {self.links: (pairs.src, pairs.dst)}
        with naming_flags(FLAGS):
            return gf.LinkTask(graph, targets, self._sampler, **self._given(options))

    def parts(self, graph: gf.Graph) -> Any:
        """What `--clusters` says: a number, or each node's part."""
        text = str(self._examples.clusters)
        parts = {name: nodes[text] for name, nodes in graph.nodes.items() if text in nodes}
        if text.isdecimal() and parts:
            raise ValueError(f"--clusters {text} may be a number or the column {text!r}; rename it")
        if not text.isdecimal() and not parts:
            raise ValueError(f"--clusters is {text!r}; give a number of parts, or a node column")
        return {name: np.ma.filled(own, -1) for name, own in parts.items()} or int(text)

    def cluster_task(
        self, graph: gf.Graph, parts: Any, rows: Any, **options: Any
    ) -> gf.ClusterTask:
        """A task of these parts, whose seeds are these nodes; None stands for all."""
        ids = {self.seed_set(graph): rows}
        with naming_flags(FLAGS):
            return gf.ClusterTask(
                graph, parts, ids, time=all_history(graph), **self._given(options)
            )

    def _after_all(self, graph: gf.Graph) -> Any:
        """The time of examples that see all history. Hops that go back need one to start from."""
        unit = graph.finest_time_unit()
        if not self._goes_back or unit is None:
            return all_history(graph)
        every = (ticks_of(rows, unit) for rows in graph.sets.values())
        last = max(own.max(where=own != NEVER, initial=0) for own in every if own is not None)
        return np.int64(last + 1).view(unit)

    def _given(self, options: dict[str, Any]) -> dict[str, Any]:
        options = {"timeless": self._examples.timeless, **options}
        return {option: value for option, value in options.items() if value is not None}


def all_history(graph: gf.Graph) -> Literal["all"] | None:
    """The `time=` of examples that see every row of the graph."""
    return "all" if any(rows.time for rows in graph.sets.values()) else None
