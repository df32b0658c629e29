"""Split an edge set for link prediction, so that the graph gives no held-out pair away."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

import numpy as np

from graphfeed.arrays.checks import as_int, named, one_of, only
from graphfeed.arrays.dense import frozen
from graphfeed.arrays.numbering import writable
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array, interruptible
from graphfeed.kernels.random import derive_key, shuffled
from graphfeed.ops.edit import keeping_edges
from graphfeed.sampling.cutoffs import ticks_of
from graphfeed.sampling.pairs import PairSet
from graphfeed.tasks.examples import as_source
from graphfeed.tasks.mirrors import MirrorNames, declared_mirrors, mirrors_of

TRAIN, VAL, TEST = range(3)


@dataclass(frozen=True, eq=False)
class LinkPart:
    """Some rows of an edge set, in their order. A `LinkTask` takes one in place of `(src, dst)`."""

    edge_set: str
    src: Array
    dst: Array
    ids: Array  # rows of the edge set before the split
    time: Array | None
    held_out: bool
    source: EdgeSet = field(repr=False)
    mirrors: tuple[str, ...] = field(default=(), repr=False)  # the sets that were split with it

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False)
class LinkSplit:
    """The graph to sample from, and the three parts."""

    graph: Graph
    train: LinkPart
    val: LinkPart
    test: LinkPart


def split_links(
    graph: Graph,
    edge_set: str | None = None,
    *,
    val: float = 0.1,
    test: float = 0.1,
    by: Literal["random", "time"] | None = None,
    seed: int | None = None,
    mirrors: MirrorNames | None = None,
) -> LinkSplit:
    """Hold out shares of an edge set for validation and testing.

    Args:
        graph: The whole graph.
        edge_set: The set to split, if there are several besides derived ones.
        val: The share for validation.
        test: The share for testing.
        by: `"random"` splits the distinct pairs, in either order, each with all of its edges.
            `"time"` holds out the newest edges, and keeps those of one time together. The default
            is by time if the set has times, else at random.
        seed: The key to a random split. The default is 0.
        mirrors: Other sets that hold these pairs, and must lose the held-out ones too. A declared
            reverse, or a set of exactly these pairs swapped, needs no mention.
    """
    graph = as_source(graph)
    if edge_set is None:
        declared = {name: name for name, edges in graph.edges.items() if edges.reverse_of is None}
        edge_set = only(declared, "edge set", "name the one to split")
    edges = named(graph.edges, edge_set, "edge set")
    if not all(isinstance(share, Real) and share >= 0 for share in (val, test)) or val + test > 1:
        raise ValueError(f"val is {val!r} and test {test!r}; give shares that add up to at most 1")
    if by is None:
        by = "time" if edges.time else "random"
        if edges.time and seed is not None:
            raise ValueError(
                f"{edge_set!r} has times, so it is split by time, where seed= has no part; leave "
                "that out, or give by='random', which lets training see the future"
            )
    declared_names = declared_mirrors(mirrors, [edge_set])[edge_set]
    swaps = mirrors_of(graph, edge_set, declared_names)
    if edges.reverse_of is not None:
        base_swaps = mirrors_of(graph, edges.reverse_of, None if declared_names is None else ())
        swaps = {name: not swapped for name, swapped in base_swaps.items()} | swaps
    unit, cut = graph.finest_time_unit(), None
    if one_of(by, ("random", "time"), "by") == "random":
        key = derive_key("split", as_int(0 if seed is None else seed, "seed", least=None))
        parts = _at_random(edges, val, test, key)
    elif unit is None or (ticks := ticks_of(edges, unit)) is None:
        raise ValueError(f"{edge_set!r} has no times to split by; give it time='a_column'")
    else:
        parts = _by_time(ticks, val, test, edge_set)
        cut = ticks[parts != TRAIN].min() if parts.any() else None
    train, *held_out = (
        _part(edge_set, edges, parts, part, tuple(swaps)) for part in (TRAIN, VAL, TEST)
    )
    kept = {edges.reverse_of or edge_set: train.ids}
    for name, swapped in swaps.items():
        mirror = graph.edges[name]
        if name in kept or mirror.reverse_of is not None:
            continue
        if cut is not None and unit is not None and (times := ticks_of(mirror, unit)) is not None:
            kept[name] = np.flatnonzero(times < cut)
        else:
            src, dst = (writable(mirror.src), writable(mirror.dst))[:: -1 if swapped else 1]
            trained = _holds_pairs(edges, PairSet.listed(edges, train.src, train.dst), src, dst)
            # An edge that mirrors no pair gives none away, and stays.
            kept[name] = np.flatnonzero(
                trained | ~_holds_pairs(edges, PairSet(edges, name), src, dst)
            )
    return LinkSplit(keeping_edges(graph, kept), train, *held_out)


def _holds_pairs(edges: EdgeSet, pairs: PairSet, src: Array, dst: Array) -> Array:
    """Whether each is among the pairs; in either order, if both ends are of one node set."""
    found = pairs.holds(src, dst)
    return found | pairs.holds(dst, src) if edges.src_set == edges.dst_set else found


def _part(name: str, edges: EdgeSet, parts: Array, part: int, mirrors: tuple[str, ...]) -> LinkPart:
    ids = frozen(np.flatnonzero(parts == part))
    time = None if edges.time is None else frozen(np.asarray(edges[edges.time])[ids])
    return LinkPart(
        name,
        frozen(edges.src[ids]),
        frozen(edges.dst[ids]),
        ids,
        time,
        part != TRAIN,
        edges,
        mirrors,
    )


def _bounds(count: int, val: float, test: float) -> list[int]:
    """Where validation and testing start, among that many things in order."""
    return [count - round(count * (val + test)), count - round(count * test)]


@interruptible
def _at_random(edges: EdgeSet, val: float, test: float, key: int) -> Array:
    first, second = edges.src.astype(np.int64), edges.dst.astype(np.int64)
    if edges.src_set == edges.dst_set:
        first, second = np.minimum(first, second), np.maximum(first, second)
    assert edges.shape is not None
    if edges.shape[0] * edges.shape[1] >= 2**63:
        first, second = (np.unique(end, return_inverse=True)[1] for end in (first, second))
    distinct, pairs = np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)
    places = shuffled(key, len(distinct), 0, len(distinct))
    return np.searchsorted(_bounds(len(distinct), val, test), places, "right").astype(np.int8)[
        pairs
    ]


@interruptible
def _by_time(ticks: Array, val: float, test: float, name: str) -> Array:
    """A cut that falls among tied times moves to the nearer end of them."""
    ordered, parts = np.sort(ticks), np.zeros(len(ticks), np.int8)
    bounds = _bounds(len(ticks), val, test)
    for bound in bounds:
        if bound < len(ticks):
            first, last = (ordered.searchsorted(ordered[bound], side) for side in ("left", "right"))
            later = last - bound < bound - first or (first == 0 < bound)
            parts += (
                ticks > ordered[bound] if later and last < len(ticks) else ticks >= ordered[bound]
            )
    wanted, got = np.diff([0, *bounds, len(ticks)]), np.bincount(parts, minlength=3)
    for part, title in enumerate(("training", "validation", "testing")):
        if wanted[part] and not got[part]:
            raise ValueError(
                f"so many edges of {name!r} share a time that none is left for {title}; change "
                "val and test"
            )
    return parts
