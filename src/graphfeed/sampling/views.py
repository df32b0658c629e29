"""An edge set's index, prepared once for one way of drawing, so that no draw scans a hub."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_offsets, refuse
from graphfeed.arrays.dense import INT64, frozen, id_dtype, offsets_of, spans, take
from graphfeed.arrays.frozen import cached
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.edges import Direction, EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array, interruptible
from graphfeed.kernels.segments import (
    SUMMED,
    count_copies,
    count_in_runs,
    runs_are_sorted,
    search_runs,
    sort_runs,
    sum_runs,
)
from graphfeed.sampling.cutoffs import ticks_of

_take_all = interruptible(take)
IN_PLACE = frozen(np.empty(0, np.int32))  # the order of runs that are sorted already


@dataclass(eq=False)
class View:
    """The entries that may be drawn at all, each node's in the order that the draws want."""

    index: Adjacency
    num_edges: int
    what: str
    weights: Array | None = None
    clock: Array | None = None  # when both the edge and its far node exist; rising in each run
    stamps: Array | None = None  # the edge's own time; the same array as `clock` where they agree

    def spans(self, nodes: Array) -> tuple[Array, Array]:
        """Where each node's entries start, and how many there are."""
        return spans(self.index.indptr, len(self.index.neighbors), nodes, self.what)

    def edge_ids(self, positions: Array) -> Array:
        """The edge rows of these entries."""
        return self.index.edge_ids(positions, self.num_edges)

    @cached
    def indptr(self) -> Array:
        """The offsets, checked for a pass over all of them."""
        return as_offsets(self.index.indptr, len(self.index.neighbors), self.what, "its entries")

    @cached
    def by_neighbor(self) -> Array:
        """The positions that sort each node's entries by neighbor."""
        return self.sorted_by(self.index.neighbors)

    @cached
    def sums(self) -> Array:
        """Each node's running sum of weights, at every `SUMMED`th entry."""
        assert self.weights is not None
        sums = np.empty(-(-len(self.weights) // SUMMED))
        sum_runs(self.indptr, self.weights, sums)
        return frozen(sums)

    @cached
    def copies(self) -> Array:
        """Each entry's number among its parallel edges, which LABOR must draw independently."""
        for dtype in (np.uint8, np.int64):
            copies = np.empty(len(self.index.neighbors), dtype)
            if count_copies(self.indptr, self.index.neighbors, self.by_neighbor, copies) < 256:
                break
        return frozen(copies)

    @cached
    def weight_ranks(self) -> Array:
        """Integers that order as the weights do."""
        assert self.weights is not None
        return frozen(self.weights.astype(np.float64, copy=False).view(INT64))

    def sorted_by(self, keys: Array) -> Array:
        """The positions that sort each node's entries by integer keys, stably; empty if they
        are."""
        if runs_are_sorted(self.indptr, keys):
            return IN_PLACE
        order = np.empty(len(keys), id_dtype(len(keys)))
        sort_runs(self.indptr, keys, self.index.largest_degree(), order)
        return frozen(order)

    def first_between(self, nodes: Array, others: Array) -> Array:
        """The first entry from each node to its other, or -1."""
        starts, counts = self.spans(nodes)
        firsts = self._search(starts, counts, others)
        found = np.flatnonzero(firsts < starts + counts)
        entries, candidates = np.full(len(nodes), -1), self._entries(firsts[found])
        entries[found] = np.where(
            take(self.index.neighbors, candidates) == others[found], candidates, -1
        )
        return entries

    def all_between(self, nodes: Array, others: Array) -> tuple[Array, Array]:
        """Every entry from each node to its other: which pair it is of, and its position."""
        starts, counts = self.spans(nodes)
        firsts = self._search(starts, counts, others)
        counts = self._search(firsts, starts + counts - firsts, others.astype(INT64) + 1) - firsts
        return np.arange(len(nodes)).repeat(counts), self._entries(
            rows_in_spans(firsts, offsets_of(counts))
        )

    def _search(self, starts: Array, counts: Array, others: Array) -> Array:
        return search_runs(
            self.index.neighbors, self.by_neighbor, starts, counts, others.astype(INT64)
        )

    def _entries(self, places: Array) -> Array:
        return take(self.by_neighbor, places).astype(INT64) if len(self.by_neighbor) else places

    def keeping(self, positions: Array, indptr: Array) -> "View":
        """The view of just these entries, in this order."""

        def picked(values: Array) -> Array:
            return frozen(_take_all(values, positions))

        index = Adjacency(
            frozen(indptr),
            picked(self.index.neighbors),
            frozen(interruptible(self.edge_ids)(positions)),
        )
        names = ("weights", "clock", "stamps")
        distinct = {id(a): a for name in names if (a := getattr(self, name)) is not None}
        moved = {key: picked(values) for key, values in distinct.items()}
        fields = {name: moved.get(id(getattr(self, name))) for name in names}
        return View(index, self.num_edges, self.what, **fields)


def view_of(
    edges: EdgeSet,
    name: str,
    direction: Direction = "in",
    *,
    weight: str | None = None,
    where: str | None = None,
    heaviest_last: bool = False,
    unit: np.dtype[Any] | None = None,
    far: NodeSet | None = None,
) -> View:
    """A view, made once an edge set.

    With `unit` it is in order of time, that of `far` nodes too.
    """
    far_times = far.column(far.time) if far is not None and far.time and unit is not None else None
    unit = unit if edges.time or far_times is not None else None
    key = direction, weight, where, heaviest_last and unit is None, str(unit), far_times
    if key not in edges.prepared:
        index, what = edges.adjacency(direction), f"the index of {name!r}"
        view = View(index, edges.size, what)
        view = _filtered(view, edges, name, weight, where)
        if unit is not None:
            view = _in_order_of_time(
                view, ticks_of(edges, unit), None if far is None else ticks_of(far, unit)
            )
        elif heaviest_last and len(order := view.sorted_by(view.weight_ranks)):
            view = view.keeping(order, view.indptr)
        edges.prepared[key] = view
    return edges.prepared[key]


def _by_entry(view: View, values: Array) -> Array:
    return frozen(values if view.index.ids is None else _take_all(values, view.index.ids))


def _filtered(view: View, edges: EdgeSet, name: str, weight: str | None, where: str | None) -> View:
    allowed = None
    if where is not None:
        allowed = np.ma.filled(_single_values(edges, name, where, "b", "booleans"), False)
    if weight is not None:
        weights, what = (
            _single_values(edges, name, weight, "biufV", "numbers"),
            f"{name}[{weight!r}]",
        )
        narrow = weights.dtype.itemsize <= 2 or weights.dtype == np.float32
        weights = np.ma.filled(
            weights.astype(np.float32 if narrow else np.float64, copy=False), np.nan
        )
        least = weights.min(initial=1)
        if not (least >= 0 and weights.max(initial=1) < np.inf):
            wrong = ~np.isfinite(weights) | (weights < 0)
            shift = edges.ids[wrong.argmax()] - wrong.argmax()  # a partition has only some rows
            refuse(weights, wrong, what, "a weight is 0 or more, and finite", shift)
        if least == 0:
            allowed = weights > 0 if allowed is None else allowed & (weights > 0)
        view.weights = _by_entry(view, weights)
    if allowed is None or allowed.all():
        return view
    marks, indptr = _by_entry(view, allowed), np.empty(len(view.indptr), INT64)
    count_in_runs(view.indptr, marks, indptr)
    return view.keeping(np.flatnonzero(marks), indptr)


def _single_values(edges: EdgeSet, name: str, column: str, kinds: str, noun: str) -> Array:
    values = edges[column]
    if (
        not isinstance(values, np.ndarray)
        or values.dtype.kind not in kinds
        or values.size != edges.size
    ):
        raise TypeError(
            f"{name}[{column!r}] holds {edges.describe()[column]}; give {noun}, one an edge"
        )
    return values.reshape(-1)


def _in_order_of_time(view: View, edge_times: Array | None, far_times: Array | None) -> View:
    view.clock = view.stamps = None if edge_times is None else _by_entry(view, edge_times)
    if far_times is not None:
        clock = _take_all(far_times, view.index.neighbors)
        if view.stamps is None:
            view.clock = frozen(clock)
        elif (clock > view.stamps).any():
            view.clock = frozen(np.maximum(clock, view.stamps, out=clock))
    assert view.clock is not None
    order = view.sorted_by(view.clock)
    return view.keeping(order, view.indptr) if len(order) else view
