"""Negative pairs: true non-edges, of the right types, that exist at the example's time."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from graphfeed.graph.arrays import INT32, INT64
from graphfeed.graph.checks import as_flag, as_int, one_of
from graphfeed.graph.graph import Graph
from graphfeed.graph.times import LATEST
from graphfeed.kernels.jit import Array, interruptible
from graphfeed.kernels.random import derive_key, draw_below, node_streams
from graphfeed.sampling.clock import ticks_of
from graphfeed.sampling.seam import Pairing

ROUNDS = 12  # of drawing and rejecting, before a slot's free nodes are listed outright
MOST_LISTED = 1 << 22  # nodes kept in such lists
SRC, DST = 0, 1


@dataclass(frozen=True)
class Negatives:
    """Draw `k` negatives for each positive, independently, by replacing one of its ends.

    Args:
        k: How many.
        corrupt: The end to replace: `"dst"`, `"src"`, or `"both"` for either at random.
        by: `"uniform"`, or `"degree"`: in proportion to one plus the node's edges so far.
        exclude: More pairs to avoid, as `(src, dst)` or a part of a split.
        resample: Draw anew each epoch.
    """

    k: int
    _: KW_ONLY
    corrupt: str = "dst"
    by: str = "uniform"
    exclude: Any = None
    resample: bool = True

    def __post_init__(self) -> None:
        as_int(self.k, "k, the negatives for each positive,")
        one_of(self.corrupt, ("dst", "src", "both"), "corrupt")
        one_of(self.by, ("uniform", "degree"), "by")
        as_flag(self.resample, "resample")


class _Urn:
    """Entries that each name a node, in order of time, so that those up to any time are a
    prefix."""

    def __init__(self, size: int, nodes: Array | None, ticks: Array | None) -> None:
        self._size, self._nodes, self._ticks = size, nodes, ticks
        if ticks is not None:
            order = interruptible(np.argsort)(ticks, kind="stable")
            self._nodes, self._ticks = order if nodes is None else nodes[order], ticks[order]

    def sizes(self, through: Array) -> Array:
        """How many entries there are by each time."""
        return (
            np.full(len(through), self._size)
            if self._ticks is None
            else self._ticks.searchsorted(through)
        )

    def nodes(self, entries: Array) -> Array:
        """The nodes that these entries name."""
        return entries if self._nodes is None else self._nodes[entries]


class NegativeSampler:
    """Negatives for one edge set. `avoided` are the pairs that they never are."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        options: Negatives,
        avoided: list[Pairing],
        unit: np.dtype[Any] | None,
    ) -> None:
        edges = graph.edges[name]
        self.k, self._corrupt, self._avoided = options.k, options.corrupt, avoided
        self._salt, self._loops = derive_key("negatives", name), edges.src_set == edges.dst_set
        self._urns: dict[int, list[_Urn]] = {}
        self._listed: dict[tuple[int, int, int], tuple[Array, Array]] = {}
        self._listed_size = 0
        self._node_ticks: dict[int, Array | None] = {}
        for end in {"src": [SRC], "dst": [DST], "both": [SRC, DST]}[options.corrupt]:
            nodes = graph.nodes[(edges.src_set, edges.dst_set)[end]]
            ticks = self._node_ticks[end] = None if unit is None else ticks_of(nodes, unit)
            self._urns[end] = [_Urn(nodes.size, None, ticks)]
            if options.by == "degree":
                ticks = None if unit is None else ticks_of(edges, unit)
                sides = ("src", "dst") if edges.undirected else [("src", "dst")[end]]
                self._urns[end] += [_Urn(edges.size, getattr(edges, side), ticks) for side in sides]

    def draw(
        self, src: Array, dst: Array, examples: Array, through: Array | None, key: int
    ) -> tuple[Array, Array, Array]:
        """`k` pairs for each positive, and a mask.

        A slot with no pair to take repeats the positive.
        """
        owners = np.arange(len(src), dtype=INT32).repeat(self.k)
        slots = np.tile(np.arange(self.k), len(src))
        states = node_streams(key, self._salt, examples, owners, slots)
        pairs = np.stack([src[owners], dst[owners]]).astype(INT64)
        limits = np.full(len(owners), LATEST) if through is None else through[owners]
        ends = np.full(len(owners), DST if self._corrupt == "dst" else SRC)
        if self._corrupt == "both":
            ends = draw_below(states, -1, np.full(len(owners), 2))
        filled = np.zeros(len(owners), bool)
        for turn in range(len(self._urns)):  # with "both", the other end gets a turn
            for end in self._urns:
                waiting = np.flatnonzero(~filled & ((ends == end) != turn))
                waiting = self._reject(end, waiting, pairs, states, limits, filled)
                for group in (
                    np.split(waiting, np.flatnonzero(np.diff(owners[waiting])) + 1)
                    if len(waiting)
                    else ()
                ):
                    self._enumerate(end, group, pairs, states, limits, filled)
        return pairs[SRC].astype(src.dtype), pairs[DST].astype(dst.dtype), filled

    def _allowed(self, end: int, nodes: Array, others: Array, limits: Array) -> Array:
        allowed = nodes != others if self._loops else np.ones(len(nodes), bool)
        if (ticks := self._node_ticks[end]) is not None:
            allowed &= ticks[nodes] < limits
        src, dst = (others, nodes) if end == DST else (nodes, others)
        for pairs in self._avoided:
            allowed &= ~pairs.holds(src, dst, limits)
        return allowed

    def _reject(
        self, end: int, waiting: Array, pairs: Array, states: Array, limits: Array, filled: Array
    ) -> Array:
        """Fill slots by drawing until a pair is allowed. Returns the slots that are left."""
        for turn in range(ROUNDS):
            if not len(waiting):
                break
            sizes = [urn.sizes(limits[waiting]) for urn in self._urns[end]]
            total = np.sum(sizes, axis=0)
            entries, nodes = (
                draw_below(states[waiting], 2 * turn + end, total),
                np.full(len(waiting), -1),
            )
            for urn, size in zip(self._urns[end], sizes, strict=True):
                here = (entries >= 0) & (entries < size)
                nodes[here] = urn.nodes(entries[here])
                entries -= size
            drawn, nodes = waiting[total > 0], nodes[total > 0]
            allowed = self._allowed(end, nodes, pairs[1 - end, drawn], limits[drawn])
            pairs[end, drawn[allowed]], filled[drawn[allowed]] = nodes[allowed], True
            waiting = drawn[~allowed]
        return waiting

    def _enumerate(
        self, end: int, slots: Array, pairs: Array, states: Array, limits: Array, filled: Array
    ) -> None:
        """Fill one positive's slots from the list of all that is allowed, if anything is."""
        anchor = end, int(pairs[1 - end, slots[0]]), int(limits[slots[0]])
        nodes, sums = self._listed.get(anchor) or self._list(*anchor)
        if len(nodes):
            picks = draw_below(states[slots], -2 - end, sums[-1:].repeat(len(slots)))
            pairs[end, slots], filled[slots] = nodes[sums.searchsorted(picks, "right")], True

    def _list(self, end: int, other: int, limit: int) -> tuple[Array, Array]:
        """The nodes allowed beside `other`, and running sums of their entries.

        It takes a pass over the node set, and a hub is in many pairs, so the result is kept.
        """
        urns = [urn.nodes(np.arange(urn.sizes(np.array([limit]))[0])) for urn in self._urns[end]]
        entries = np.bincount(np.concatenate(urns))
        nodes = np.flatnonzero(entries)
        nodes = nodes[self._allowed(end, nodes, *(np.full(len(nodes), n) for n in (other, limit)))]
        self._listed_size += len(nodes) + 64
        if self._listed_size > MOST_LISTED:
            self._listed, self._listed_size = {}, len(nodes)
        found = self._listed[end, other, limit] = nodes, entries[nodes].cumsum()
        return found
