"""Which of a node's edges an example may see: none that is hidden, and none from its future."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, offsets_of, owners_of, take
from graphfeed.arrays.numbering import find_rows
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.graph.adjacency import group_by
from graphfeed.kernels.jit import Array
from graphfeed.kernels.segments import search_runs
from graphfeed.sampling.cutoffs import Moments
from graphfeed.sampling.views import IN_PLACE, View

NONE = np.empty(0, INT64)
ENTRIES_A_LOOKUP = 8  # what finding one pair costs, in entries scanned
Entries = tuple[Array, Array]  # places in the frontier, and positions in the view


class Pairs(NamedTuple):
    """Node pairs, and the group of each; no groups if the batch is one whole."""

    src: Array
    dst: Array
    groups: Array


class Rules(NamedTuple):
    """What one batch may not see."""

    moments: Moments | None
    hidden: Mapping[str, Pairs]  # by edge set
    between_seeds: bool = True  # whether both ends of each hidden pair are seeds


class Frontier(NamedTuple):
    """The nodes that a step expands. The first `seeds` of them are seeds."""

    nodes: Array
    groups: Array
    seeds: int

    def each(self, per_group: Array, places: Array | None = None) -> Array:
        """A group's value for each node, or for those at some places."""
        if not len(self.groups):
            return per_group[:1].repeat(len(self.nodes if places is None else places))
        return take(per_group, self.groups if places is None else self.groups[places])


class Eligible(NamedTuple):
    """A span of entries for each node, less `skips`, plus `extras`: the kernels' first
    arguments."""

    starts: Array
    counts: Array
    skip_offsets: Array = NONE
    skips: Array = NONE
    extra_offsets: Array = NONE
    extras: Array = NONE

    def totals(self) -> Array:
        """How many entries each node may draw from."""
        totals = self.counts - np.diff(self.skip_offsets) if len(self.skips) else self.counts
        return totals + np.diff(self.extra_offsets) if len(self.extras) else totals


def narrow(
    view: View,
    whole: Eligible,
    frontier: Frontier,
    moments: Moments | None,
    hidden: Pairs | None,
    late_seeds: tuple[Array, Array],
) -> Eligible:
    """Apply a batch's rules. `hidden` has the far ends as `src`; `late_seeds` are the ids and
    groups of the seeds that the step could reach, and that their own times would rule out."""
    starts, stops = whole.starts, whole.starts + whole.counts
    skips, extras, concealed = list[Entries](), list[Entries](), (NONE, NONE)
    if hidden is not None and frontier.seeds:
        concealed = _hidden_entries(view, frontier, moments, hidden)
        skips.append(concealed)
    if moments is not None and view.clock is not None:
        ends, stops = stops, _until(view, starts, stops, frontier.each(moments.before))
        if moments.since is not None and view.stamps is not None:
            since = frontier.each(moments.since)
            starts = _until(view, starts, stops, since)
            if view.stamps is not view.clock:  # an old edge to a newer node sorts among new ones
                places, positions = _all_entries(starts, stops)
                old = view.stamps[positions] < since[places]
                skips.append((places[old], positions[old]))
        if moments.own is not None and view.stamps is not None and frontier.seeds:
            extras.append(_own_entries(view, frontier, moments, stops, ends))
        if len(late_seeds[0]) and (moments.own is not None or view.stamps is not view.clock):
            extras.append(_entries_to_seeds(view, frontier, moments, stops, ends, late_seeds))
    places, positions = _joined(skips)
    inside = (starts[places] <= positions) & (positions < stops[places])
    skipped = _by_node(places[inside], positions[inside], len(starts))
    places, positions = _joined(extras)
    if len(places) and len(concealed[0]):
        shown = (
            find_rows(concealed[1], positions, concealed[0].astype(INT32), places.astype(INT32)) < 0
        )
        places, positions = places[shown], positions[shown]
    return Eligible(starts, stops - starts, *skipped, *_by_node(places, positions, len(starts)))


def _until(view: View, starts: Array, stops: Array, limits: Array) -> Array:
    assert view.clock is not None
    return search_runs(view.clock, IN_PLACE, starts, stops - starts, limits)


def _all_entries(starts: Array, stops: Array) -> Entries:
    offsets = offsets_of(stops - starts)
    return owners_of(offsets), rows_in_spans(starts, offsets)


def _joined(parts: list[Entries]) -> Entries:
    places, positions = (np.concatenate(side) for side in zip((NONE, NONE), *parts, strict=True))
    return places, positions


def _by_node(places: Array, positions: Array, count: int) -> tuple[Array, Array]:
    """Offsets by node, and each node's distinct positions, rising."""
    if not len(places):
        return NONE, NONE
    order = np.lexsort((positions, places))
    places, positions = places[order], positions[order]
    first = np.concatenate(
        [[True], (places[1:] != places[:-1]) | (positions[1:] != positions[:-1])]
    )
    return offsets_of(np.bincount(places[first], minlength=count)), positions[first]


def _hidden_entries(
    view: View, frontier: Frontier, moments: Moments | None, hidden: Pairs
) -> Entries:
    """The edges between target pairs, but for those that are known to be history."""
    seeds = frontier.nodes[: frontier.seeds], hidden.dst, frontier.groups[: frontier.seeds]
    places = find_rows(*seeds, hidden.groups)
    here = places >= 0
    pairs, positions = view.all_between(hidden.dst[here], hidden.src[here])
    places = places[here][pairs]
    if moments is None or view.stamps is None:
        return places, positions
    current = view.stamps[positions] >= frontier.each(moments.earlier, places)
    return places[current], positions[current]


def _own_entries(
    view: View, frontier: Frontier, moments: Moments, stops: Array, ends: Array
) -> Entries:
    """A seed's edges at its own very time, to nodes that exist by then."""
    assert moments.own is not None and view.stamps is not None
    seeds = np.arange(frontier.seeds)
    through, stops = frontier.each(moments.through, seeds), stops[: frontier.seeds]
    places, positions = _all_entries(stops, _until(view, stops, ends[: frontier.seeds], through))
    own = (view.stamps[positions] == through[places] - 1) & frontier.each(moments.own, places)
    return places[own], positions[own]


def _entries_to_seeds(
    view: View,
    frontier: Frontier,
    moments: Moments,
    stops: Array,
    ends: Array,
    seeds: tuple[Array, Array],
) -> Entries:
    """Edges back to the seeds, which are eligible whatever their own times."""
    ids, groups = seeds
    homes = frontier.groups if len(groups) else np.zeros(len(frontier.nodes), INT32)
    grouped = group_by(
        groups if len(groups) else np.zeros(len(ids), INT32), ids, len(moments.before)
    )
    open_ended = np.flatnonzero(stops < ends)
    firsts, lasts = grouped.indptr[homes[open_ended]], grouped.indptr[homes[open_ended] + 1]
    if ENTRIES_A_LOOKUP * (lasts - firsts).sum() <= (ends - stops).sum():
        askers, others = _all_entries(firsts, lasts)
        askers = open_ended[askers]
        pairs, positions = view.all_between(frontier.nodes[askers], grouped.neighbors[others])
        places = askers[pairs]
        wanted = positions >= stops[places]
    else:
        places, positions = _all_entries(stops, ends)
        far, far_groups = (
            take(view.index.neighbors, positions),
            homes[places] if len(groups) else NO_ROWS,
        )
        wanted = find_rows(ids, far, groups, far_groups) >= 0
    if view.stamps is not None:
        stamps, limits = view.stamps[positions], frontier.each(moments.before, places)
        if moments.own is not None:
            own = frontier.each(moments.own, places)
            limits = np.where(own, frontier.each(moments.through, places), limits)
        wanted &= stamps < limits
        if moments.since is not None:
            wanted &= stamps >= frontier.each(moments.since, places)
    return places[wanted], positions[wanted]
