"""Find the edge sets that mirror one, and so give its edges away."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.dense import offsets_of, pieces
from graphfeed.arrays.derived import remembered
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import GOLDEN
from graphfeed.sampling.backend import backend_of

# As users declare mirrors: for the one target set, or for each.
MirrorNames: TypeAlias = str | Iterable[str] | Mapping[str, str | Iterable[str]]

SUSPECT_SHARE = 0.9  # of a set's pairs that are the target's swapped
SAMPLED_ROWS, SAMPLED_SHARE = 256, 0.5  # a sample with fewer swapped pairs clears the set
FEW_SETS = 4  # so few are tested one by one


def declared_mirrors(
    given: MirrorNames | None, targets: Collection[str]
) -> dict[str, list[str] | None]:
    """A user's `mirrors=` for each target set; None where they said nothing."""
    if given is None:
        return dict.fromkeys(targets)
    if isinstance(given, Mapping):
        known = dict.fromkeys(targets)
        for name in given:
            named(known, name, "target set")
        return {name: _as_names(given[name]) if name in given else None for name in targets}
    names = _as_names(given)
    if names and len(targets) > 1:
        raise ValueError("the pairs are of several sets; give mirrors= as {target set: names}")
    return dict.fromkeys(targets, names)


def _as_names(given: Any) -> list[str]:
    if not np.iterable(given):
        raise TypeError(f"mirrors is {given!r}; give a list of edge sets' names")
    return [given] if isinstance(given, str) else list(given)


class _Samples(NamedTuple):
    """Some rows of each of the sets that join the same two node sets."""

    sizes: Array  # of each set's sample
    hashes: Array  # of the sampled pairs, rising
    owners: Array  # for each hash, its set's place among them


class MirrorFinder:
    """Finds the mirrors of any number of a graph's sets, without trying each against each.

    A set in `harmless`, or its reverse, may nearly mirror another without being declared.
    """

    def __init__(self, graph: Graph, harmless: Collection[str] = ()) -> None:
        self._graph = graph
        self._harmless = harmless
        self._places = {name: place for place, name in enumerate(graph.edges)}
        self._by_ends: dict[tuple[str, str], list[str]] = {}
        for name, edges in graph.edges.items():
            if edges.size:
                self._by_ends.setdefault((edges.src_set, edges.dst_set), []).append(name)
        self._samples: dict[tuple[str, str], _Samples] = {}

    def mirrors_of(self, name: str, declared: Iterable[str] | None) -> dict[str, bool]:
        """The edge sets that give away those of `name`, itself too, and whether each is swapped.

        They are its reverse, the `declared` sets, any set that holds exactly its pairs swapped, and
        the reverses of those. Unless some are declared, a set that nearly does so is an error.
        """
        graph = self._graph
        target = graph.edges[name]
        found = {name: False}
        for other in declared or ():
            edges = named(graph.edges, other, "edge set")
            if other != name and _has_swapped_ends(graph, name, other):
                found[other] = True
            elif (edges.src_set, edges.dst_set) == (target.src_set, target.dst_set):
                found[other] = False
            else:
                raise ValueError(
                    f"{other!r} joins other node sets than {name!r}, so it is no mirror"
                )
        suspects = []
        for other in likely_mirrors(graph, name, self._worth_testing(target)):
            if _swapped_share(graph, other, name) == _swapped_share(graph, name, other) == 1:
                found[other] = True
            elif graph.base_of(other) not in self._harmless:
                suspects.append(other)
        for other, swapped in list(found.items()):
            if twin := graph.edges[other].twin:
                found.setdefault(twin, not swapped)
        suspects = [other for other in suspects if other not in found]
        if declared is None and suspects:
            raise ValueError(
                f"over {SUSPECT_SHARE:.0%} of the pairs of {listed(suspects)} are those of "
                f"{name!r} swapped, which would give the targets away; give mirrors={suspects!r} "
                "to hide them there too, or mirrors=[] if that is a relation of its own"
            )
        return {
            other: found[other] for other in (name, *sorted(found, key=self._places.__getitem__))
        }

    def _worth_testing(self, target: EdgeSet) -> list[str]:
        """The sets whose samples may be mostly the target's pairs swapped, in the graph's order.

        One pass over the target tests all samples at once. For a target that is larger than they
        are together, a search for each sample costs less, and so all sets are given.
        """
        ends = target.dst_set, target.src_set
        names = self._by_ends.get(ends, [])
        if len(names) <= FEW_SETS or target.size > len(names) * SAMPLED_ROWS:
            return names
        if ends not in self._samples:
            self._samples[ends] = _sample(self._graph, names)
        samples = self._samples[ends]
        swapped = _hashes(target.dst, target.src)
        if target.undirected:
            swapped = np.concatenate([swapped, _hashes(target.src, target.dst)])
        swapped = np.unique(swapped)
        starts = samples.hashes.searchsorted(swapped, "left")
        counts = samples.hashes.searchsorted(swapped, "right") - starts
        owners = samples.owners[rows_in_spans(starts, offsets_of(counts))]
        owners, hits = np.unique(owners, return_counts=True)
        return [names[owner] for owner in owners[hits >= SAMPLED_SHARE * samples.sizes[owners]]]


def _sample(graph: Graph, names: list[str]) -> _Samples:
    each = []
    for name in names:
        edges = graph.edges[name]
        rows = _sampled_rows(edges)
        each.append(_hashes(edges.src[rows], edges.dst[rows]))
    sizes = np.array([len(hashes) for hashes in each])
    hashes = np.concatenate(each)
    order = hashes.argsort()
    return _Samples(sizes, hashes[order], np.arange(len(names)).repeat(sizes)[order])


def _hashes(src: Array, dst: Array) -> Array:
    """A number for each pair. Two pairs that share one only cause a needless test."""
    return src.astype(np.uint64) * GOLDEN + dst.astype(np.uint64)


def _sampled_rows(edges: EdgeSet) -> Array:
    return np.arange(0, edges.size, max(edges.size // SAMPLED_ROWS, 1))


def likely_mirrors(graph: Graph, name: str, among: Sequence[str] | None = None) -> list[str]:
    """The sets, besides a declared reverse, whose pairs are nearly all those of `name` swapped."""
    target = graph.edges[name]
    found = []
    for other in graph.edges if among is None else among:
        edges = graph.edges[other]
        if other in (name, target.twin):
            continue
        if not edges.size or not _has_swapped_ends(graph, name, other):
            continue
        if _are_swapped(graph, other, name, _sampled_rows(edges)).mean() < SAMPLED_SHARE:
            continue
        if _swapped_share(graph, other, name) > SUSPECT_SHARE:
            found.append(other)
    return found


def _has_swapped_ends(graph: Graph, name: str, other: str) -> bool:
    target, edges = graph.edges[name], graph.edges[other]
    return (edges.src_set, edges.dst_set) == (target.dst_set, target.src_set)


def _swapped_share(graph: Graph, name: str, other: str) -> float:
    """The share of the pairs of `name` that `other` holds swapped."""
    edges, others = graph.edges[name], graph.edges[other]

    def share() -> float:
        found = (_are_swapped(graph, name, other, rows).sum() for rows in pieces(edges.size))
        return int(sum(found)) / edges.size

    what = f"the share of {name!r} that {other!r} mirrors"
    ends = [edges.src, edges.dst, others.src, others.dst]
    return remembered(what, ["swapped share", others.undirected], ends, share)


def _are_swapped(graph: Graph, name: str, other: str, rows: Array | slice) -> Array:
    """Whether `other` holds the pair of each of these rows of `name`, swapped."""
    edges, others = graph.edges[name], graph.edges[other]
    src, dst = edges.src[rows], edges.dst[rows]
    row_by_row = edges.size == others.size  # as most mirrors are made; that needs no index
    if row_by_row and (src == others.dst[rows]).all() and (dst == others.src[rows]).all():
        return np.ones(len(src), bool)
    return backend_of(graph).pairs(graph, other).holds(dst.copy(), src.copy())
