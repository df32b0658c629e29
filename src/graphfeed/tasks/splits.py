"""Split edge sets for link prediction, so that the graph gives no held-out pair away."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Generic, Literal, NamedTuple, TypeVar, overload

import numpy as np

from graphfeed.arrays.checks import as_int, listed, named, one_of, only
from graphfeed.arrays.dense import frozen, offsets_of
from graphfeed.arrays.frozen import cached
from graphfeed.arrays.numbering import writable
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.ops.filter_edges import keeping_edges
from graphfeed.sampling.cutoffs import ticks_of
from graphfeed.sampling.pairs import PairSet
from graphfeed.tasks import split_rules
from graphfeed.tasks.examples import as_source
from graphfeed.tasks.known_pairs import relations_of
from graphfeed.tasks.mirrors import MirrorFinder, MirrorNames, declared_mirrors
from graphfeed.tasks.split_rules import TEST, TRAIN, VAL, Shares


@dataclass(frozen=True, eq=False)
class LinkPart:
    """Some rows of an edge set. A `LinkTask` takes one in place of `(src, dst)`."""

    edge_set: str
    src: Array
    dst: Array
    ids: Array  # rows of the edge set before the split
    time: Array | None
    held_out: bool
    source: EdgeSet
    mirrors: tuple[str, ...] = ()  # the sets that hold its pairs too
    relation: str | None = None  # the column of each edge's relation
    split_with: tuple[str, ...] = ()  # if several sets were split as one: all, and their mirrors
    by_time: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        held_out = ", held out" if self.held_out else ""
        return f"LinkPart({len(self):,} edges of {self.edge_set!r}{held_out})"


Part = TypeVar("Part", LinkPart, dict[str, LinkPart])


class _History(NamedTuple):
    """The graph before a split by time, and the rows that stay in its mirrors without times."""

    graph: Graph
    kept: dict[str, Array]


@dataclass(frozen=True, eq=False)
class LinkSplit(Generic[Part]):
    """The graph to sample from, and the three parts. Of several sets, each is `{set: part}`."""

    graph: Graph
    train: Part
    val: Part
    test: Part
    _history: _History | None = field(default=None, repr=False)

    @cached
    def history(self) -> Graph:
        """After a split by time: the graph with the held-out edges too, for evaluation.

        Each example sees those that are earlier than itself.
        """
        if self._history is None:
            raise ValueError(
                "only a split by time has a history, in which times keep an example from the "
                "edges that it must not see; sample from split.graph"
            )
        graph, kept = self._history
        return keeping_edges(graph, kept) if kept else graph


@overload
def split_links(
    graph: Graph, edge_set: str | None = None, **options: Any
) -> LinkSplit[LinkPart]: ...


@overload
def split_links(
    graph: Graph, edge_set: Iterable[str], **options: Any
) -> LinkSplit[dict[str, LinkPart]]: ...


def split_links(  # type: ignore[misc]
    graph: Graph,
    edge_set: str | Iterable[str] | None = None,
    *,
    val: float | None = None,
    test: float | None = None,
    by: Literal["random", "time"] | None = None,
    seed: int | None = None,
    at: tuple[Any, Any] | None = None,
    parts: Any = None,
    relation: str | None = None,
    mirrors: MirrorNames | None = None,
) -> LinkSplit[Any]:
    """Hold out some edges for validation and testing.

    Args:
        graph: The whole graph.
        edge_set: The set to split, if there are several besides derived ones. A list of sets, such
            as `list(graph.edges)`, is split as one, and each part is then `{set: part}`.
        val: The share for validation. The default is 0.1.
        test: The share for testing, likewise.
        by: `"random"` splits the distinct pairs, in either order, each with all of its edges.
            `"time"` holds out the newest edges, and keeps those of one time together. The default
            is by time if the set has times, else at random.
        seed: The key to a random split. The default is 0.
        at: `(val_start, test_start)`, two times to split at in place of shares. Each part is then
            in order of time.
        parts: A split that is given: 0, 1 or 2 for each edge, for training, validation or testing;
            or the name of such a column. If the parts follow each other in time, it is a split by
            time.
        relation: The column that holds each edge's relation, as in a knowledge graph. Tasks of
            the parts then have it in their seed tables, and draw negatives by it.
        mirrors: Other sets that hold these pairs, and must lose the held-out ones too. A declared
            reverse, or a set of exactly these pairs swapped, needs no mention.
    """
    graph = as_source(graph)
    is_one_set = edge_set is None or isinstance(edge_set, str)
    sets = _sets_to_split(graph, edge_set)
    if relation is not None:
        for name, edges in sets.items():
            relations_of(edges, name, relation)  # checks the column
    swaps = _mirrors(graph, sets, mirrors)
    dealt = _deal(graph, sets, _Rule(val, test, by, seed, at, parts))
    split_with = tuple(dict.fromkeys(chain.from_iterable(swaps.values()))) if len(sets) > 1 else ()

    def part_of(name: str, part: int) -> LinkPart:
        edges = sets[name]
        ids = np.flatnonzero(dealt.parts[name] == part)
        times = None if edges.time is None else np.asarray(edges[edges.time])
        if at is not None and times is not None:
            ids = ids[times[ids].argsort(kind="stable")]
        return LinkPart(
            edge_set=name,
            src=frozen(edges.src[ids]),
            dst=frozen(edges.dst[ids]),
            ids=frozen(ids),
            time=None if times is None else frozen(times[ids]),
            held_out=part != TRAIN,
            source=edges,
            mirrors=tuple(swaps[name]),
            relation=relation,
            split_with=split_with,
            by_time=dealt.by_time,
        )

    found = [{name: part_of(name, part) for name in sets} for part in (TRAIN, VAL, TEST)]
    in_mirrors = _kept_in_mirrors(graph, found[TRAIN], swaps, dealt.cut)
    kept = {graph.base_of(name): part.ids for name, part in found[TRAIN].items()} | in_mirrors
    history = None
    if dealt.by_time:
        untimed = {name: rows for name, rows in in_mirrors.items() if not graph.edges[name].time}
        history = _History(graph, untimed)
    train_part, val_part, test_part = (next(iter(p.values())) if is_one_set else p for p in found)
    return LinkSplit(keeping_edges(graph, kept), train_part, val_part, test_part, history)


def _sets_to_split(graph: Graph, given: str | Iterable[str] | None) -> dict[str, EdgeSet]:
    if given is None:
        declared = {name: name for name, edges in graph.edges.items() if edges.reverse_of is None}
        mend = "name the one to split, or give list(graph.edges) to split all as one"
        given = only(declared, "edge set", mend)
    names = given if np.iterable(given) and not isinstance(given, str) else [given]
    sets: dict[Any, EdgeSet] = {name: named(graph.edges, name, "edge set") for name in names}
    if not sets:
        raise ValueError(f"edge_set names no set; choose from: {listed(graph.edges)}")
    # A derived reverse is split along with its original.
    return {name: edges for name, edges in sets.items() if edges.reverse_of not in sets}


def _mirrors(
    graph: Graph, sets: Mapping[str, EdgeSet], given: MirrorNames | None
) -> dict[str, dict[str, bool]]:
    """For each set, those that hold its pairs, and whether each holds them swapped."""
    finder = MirrorFinder(graph, harmless={graph.base_of(name) for name in sets})
    found = {}
    for name, declared in declared_mirrors(given, sets).items():
        found[name] = finder.mirrors_of(name, declared)
        if (base := sets[name].reverse_of) is not None:
            of_base = finder.mirrors_of(base, None if declared is None else ())
            found[name] = {other: not swapped for other, swapped in of_base.items()} | found[name]
    return found


class _Rule(NamedTuple):
    """The arguments that say which edges are held out."""

    val: float | None
    test: float | None
    by: str | None
    seed: int | None
    at: Any
    parts: Any

    def check_alone(self, option: str) -> None:
        """Refuse any other argument beside one that settles the split."""
        for name, value in self._asdict().items():
            is_implied = (option, name) == ("at", "by") and value == "time"
            if name != option and value is not None and not is_implied:
                raise ValueError(f"{option}= settles the split, so {name}= has no part; give one")


class _Dealt(NamedTuple):
    """Each edge's part, by set."""

    parts: dict[str, Array]
    by_time: bool
    cut: int | None  # the first tick that is held out, if any is


def _deal(graph: Graph, sets: Mapping[str, EdgeSet], rule: _Rule) -> _Dealt:
    def by_set(parts: Array) -> dict[str, Array]:
        offsets = offsets_of(np.array([edges.size for edges in sets.values()]))
        return dict(zip(sets, np.split(parts, offsets[1:-1]), strict=True))

    whose = listed(sets) if len(sets) > 1 else repr(next(iter(sets)))
    if rule.parts is not None:
        rule.check_alone("parts")
        parts = split_rules.as_given(sets, rule.parts)
        if all(edges.time for edges in sets.values()):
            ticks, _ = _ticks(graph, sets)
            if split_rules.follow_in_time(parts, ticks):
                return _Dealt(by_set(parts), by_time=True, cut=_first_held_out(parts, ticks))
        return _Dealt(by_set(parts), by_time=False, cut=None)
    if rule.at is not None:
        rule.check_alone("at")
        ticks, unit = _ticks(graph, sets)
        starts = split_rules.first_ticks(rule.at, unit)
        parts = split_rules.at_times(ticks, starts, unit, whose)
        return _Dealt(by_set(parts), by_time=True, cut=starts[0])
    shares = Shares.of(rule.val, rule.test)
    by = rule.by
    if by is None:
        by = "time" if any(edges.time for edges in sets.values()) else "random"
        if by == "time" and rule.seed is not None:
            raise ValueError(
                f"{whose} has times, so it is split by time, where seed= has no part; leave "
                "that out, or give by='random', which lets training see the future"
            )
    if one_of(by, ("random", "time"), "by") == "random":
        key = derive_key("split", as_int(0 if rule.seed is None else rule.seed, "seed", least=None))
        parts = split_rules.at_random(graph, sets, shares, key)
        return _Dealt(by_set(parts), by_time=False, cut=None)
    ticks, _ = _ticks(graph, sets)
    parts = split_rules.by_time(ticks, shares, whose)
    return _Dealt(by_set(parts), by_time=True, cut=_first_held_out(parts, ticks))


def _first_held_out(parts: Array, ticks: Array) -> int | None:
    return int(ticks[parts != TRAIN].min()) if parts.any() else None


def _ticks(graph: Graph, sets: Mapping[str, EdgeSet]) -> tuple[Array, np.dtype[Any]]:
    """The times of the sets' edges, end to end; and their unit."""
    unit = graph.finest_time_unit()
    found = []
    for name, edges in sets.items():
        if unit is None or (ticks := ticks_of(edges, unit)) is None:
            raise ValueError(f"{name!r} has no times to split by; give it time='a_column'")
        found.append(ticks)
    assert unit is not None
    return np.concatenate(found), unit


def _kept_in_mirrors(
    graph: Graph,
    train: Mapping[str, LinkPart],
    swaps: Mapping[str, Mapping[str, bool]],
    cut: int | None,
) -> dict[str, Array]:
    """The rows that stay in each mirror that has rows of its own and is not split itself."""
    unit = graph.finest_time_unit()
    are_split = {graph.base_of(name) for name in train}
    masks: dict[str, Array] = {}
    for name, part in train.items():
        for other, swapped in swaps[name].items():
            mirror = graph.edges[other]
            if other in are_split or mirror.reverse_of is not None:
                continue
            times = None if cut is None or unit is None else ticks_of(mirror, unit)
            stays = _gives_nothing_away(mirror, swapped, part) if times is None else times < cut
            masks[other] = masks.get(other, True) & stays
    return {name: np.flatnonzero(mask) for name, mask in masks.items()}


def _gives_nothing_away(mirror: EdgeSet, swapped: bool, train: LinkPart) -> Array:
    """Which of a mirror's edges hold a pair that is trained on, or no pair of the set at all."""
    edges = train.source
    src = writable(mirror.dst if swapped else mirror.src)
    dst = writable(mirror.src if swapped else mirror.dst)
    trained = _holds_pairs(edges, PairSet.listed(edges, train.src, train.dst), src, dst)
    return trained | ~_holds_pairs(edges, PairSet(edges, train.edge_set), src, dst)


def _holds_pairs(edges: EdgeSet, pairs: PairSet, src: Array, dst: Array) -> Array:
    """Whether each is among the pairs; in either order, if both ends are of one node set."""
    found = pairs.holds(src, dst)
    return found | pairs.holds(dst, src) if edges.src_set == edges.dst_set else found
