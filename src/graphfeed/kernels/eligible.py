"""Apply a batch's time cut-offs and hidden pairs to each node's span of an index.

With times, a node's entries are in order of time, so a binary search narrows its span. The few
exceptions are listed beside it: *skips* inside the span, and *extras* beyond it.

A group is an example of a disjoint batch. Empty `groups` put everything in group 0. An *heir* is a
node that took its time from its group's seed, as an order's line does.
"""

from typing import NamedTuple

import numpy as np

from graphfeed.kernels.basics import contains
from graphfeed.kernels.jit import Array, I, U, helper, inner, kernel
from graphfeed.kernels.renumber import first_places
from graphfeed.kernels.segments import order_runs, search_runs, sorted_entry

ENTRIES_A_LOOKUP = 8  # what finding one pair costs, in entries scanned
IN_PLACE = np.empty(0, np.int32)  # the order of values that are sorted as they stand


class Index(NamedTuple):
    """The arrays of a prepared index. Those that it lacks are empty."""

    neighbors: Array
    by_neighbor: Array
    visible_from: Array
    edge_times: Array
    in_edge_order: bool


class Limits(NamedTuple):
    """The fields of `Cutoffs`, with an entry a group. Those that it lacks are empty."""

    earlier: Array
    through: Array
    before: Array
    since: Array
    at_own_time: Array
    window_on_nodes: bool
    undated: Array  # the one tick of rows that hold at all times, if a window may meet any


class Hidden(NamedTuple):
    """Pairs whose edges are hidden. The near end is the one that is expanded."""

    near: Array
    far: Array
    groups: Array


class Heirs(NamedTuple):
    """The expanded nodes that took their time from a seed; and the times of the far node set."""

    places: Array
    far_times: Array


class Narrowed(NamedTuple):
    """The fields of `Eligible`."""

    starts: Array
    counts: Array
    skip_offsets: Array
    skips: Array
    extra_offsets: Array
    extras: Array


class Runs(NamedTuple):
    """Distinct values by owner, rising. If there are none, both arrays are empty."""

    offsets: Array
    values: Array


class Spans(NamedTuple):
    """For each node: all of its entries are `firsts:ends`, and those in time `starts:stops`."""

    firsts: Array
    starts: Array
    stops: Array
    ends: Array


@helper
def _group_of(groups: Array, place: int) -> int:
    return U(groups[U(place)] if len(groups) else 0)


@helper
def _holds(runs: Runs, owner: int, value: int) -> bool:
    """Whether an owner's run has this value."""
    if not len(runs.values):
        return False
    return contains(runs.values, runs.offsets[U(owner)], runs.offsets[U(owner + 1)], value)


@inner
def _no_pairs() -> list[tuple[int, int]]:
    return [(I(0), I(0)) for _ in range(0)]  # so written that Numba knows the type


@inner
def _as_runs(pairs: list[tuple[int, int]], num_owners: int) -> Runs:
    """Pairs of an owner and a value, sorted and without repeats."""
    values = np.empty(len(pairs), np.int64)
    if not len(pairs):
        return Runs(values, values)
    # A counting sort by owner. Filling moves each owner's start on to the next one's.
    bounds = np.zeros(num_owners + 2, np.int64)
    for owner, _ in pairs:
        bounds[owner + 2] += 1
    longest = 0
    for at in range(2, len(bounds)):
        longest = max(longest, bounds[at])
        bounds[at] += bounds[at - 1]
    unsorted = np.empty(len(pairs), np.int64)
    for owner, value in pairs:
        unsorted[bounds[owner + 1]] = value
        bounds[owner + 1] += 1
    order = np.empty(len(pairs), np.int64)
    order_runs(bounds[:-1], unsorted, np.empty((2 * longest, 2), np.int64), order)
    offsets = np.zeros(num_owners + 1, np.int64)
    kept = 0
    for owner in range(num_owners):
        for at in range(bounds[owner], bounds[owner + 1]):
            value = unsorted[order[at]]
            if kept == offsets[owner] or values[kept - 1] != value:
                values[kept] = value
                kept += 1
        offsets[owner + 1] = kept
    return Runs(offsets, values[:kept])


@inner
def _first_from(index: Index, starts: Array, stops: Array, ticks: Array, groups: Array) -> Array:
    """The first entry of each span that is not visible before its group's tick, or its end."""
    counts = np.empty(len(starts), np.int64)
    own_ticks = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        counts[i] = stops[i] - starts[i]
        own_ticks[i] = ticks[_group_of(groups, i)]
    return search_runs(index.visible_from, IN_PLACE, starts, counts, own_ticks)


@helper
def _first_of_pair_from(index: Index, low: int, high: int, other: int, tick: int) -> int:
    """In a span sorted by neighbor that starts with a pair's entries: the first from that tick on.

    The sort is stable, so a pair's entries are still in order of time.
    """
    while low < high:
        middle = (low + high) >> 1
        position = sorted_entry(index.by_neighbor, middle)
        if index.neighbors[position] == other and index.visible_from[position] < tick:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def _entries_between(
    index: Index, spans: Spans, pairs: list[tuple[int, int]], groups: Array, ticks: Array
) -> list[tuple[int, int]]:
    """For pairs of a node's place and a far node: that place with each entry that joins them.

    With a tick for each group, only those that are visible from that very tick on.
    """
    starts = np.empty(len(pairs), np.int64)
    counts = np.empty(len(pairs), np.int64)
    others = np.empty(len(pairs), np.int64)
    for i, (place, other) in enumerate(pairs):
        starts[i] = spans.firsts[place]
        counts[i] = spans.ends[place] - spans.firsts[place]
        others[i] = other
    matches = search_runs(index.neighbors, index.by_neighbor, starts, counts, others)
    found = _no_pairs()
    for i, (place, other) in enumerate(pairs):
        first = matches[i]
        tick = ticks[_group_of(groups, place)] if len(ticks) else 0
        if len(ticks):
            first = _first_of_pair_from(index, first, spans.ends[place], other, tick)
        for at in range(first, spans.ends[place]):
            position = sorted_entry(index.by_neighbor, at)
            if index.neighbors[position] != other:
                break
            if len(ticks) and index.visible_from[position] != tick:
                break
            found.append((place, I(position)))
    return found


@helper
def _sees_own_tick(limits: Limits, group: int) -> bool:
    """Whether a group's span reaches the example's very time, as with `inclusive`."""
    return limits.before[group] > limits.earlier[group]


@inner
def _hidden_entries(
    index: Index, spans: Spans, seeds: Array, groups: Array, limits: Limits, hidden: Hidden
) -> list[tuple[int, int]]:
    """The edges between target pairs, but for those that are known to be history.

    Where edges have times, it leaves out those that are too late anyway. So a pair that met
    thousands of times costs no more than one that met once.
    """
    places = first_places(seeds, groups[: len(seeds)], hidden.near, hidden.groups)
    knows_history = len(limits.earlier) > 0 and len(index.edge_times) > 0
    pairs = _no_pairs()
    for i in range(len(places)):
        if places[i] < 0:
            continue
        group = _group_of(groups, places[i])
        if not knows_history or _sees_own_tick(limits, group):
            pairs.append((I(places[i]), I(hidden.far[i])))
    if not knows_history:
        return _entries_between(index, spans, pairs, groups, limits.earlier[:0])
    found = _no_pairs()
    for place, position in _entries_between(index, spans, pairs, groups, limits.earlier):
        if index.edge_times[position] >= limits.earlier[_group_of(groups, place)]:
            found.append((place, position))
    return found


@inner
def _without_hidden(
    index: Index,
    entries: list[tuple[int, int]],
    count: int,
    seeds: Array,
    groups: Array,
    limits: Limits,
    hidden: Hidden,
) -> list[tuple[int, int]]:
    """Those of some entries of `count` nodes that are history, or join no target pair."""
    places = first_places(seeds, groups[: len(seeds)], hidden.near, hidden.groups)
    pairs = [(I(places[i]), I(hidden.far[i])) for i in range(len(places)) if places[i] >= 0]
    partners = _as_runs(pairs, count)
    kept = _no_pairs()
    for place, position in entries:
        earlier = limits.earlier[_group_of(groups, place)]
        is_history = len(index.edge_times) > 0 and index.edge_times[position] < earlier
        if is_history or not _holds(partners, place, I(index.neighbors[position])):
            kept.append((place, position))
    return kept


@inner
def _own_time_entries(
    index: Index, spans: Spans, places: Array, groups: Array, limits: Limits
) -> list[tuple[int, int]]:
    """The edges of some nodes at the seed's own very time, to nodes that exist by then."""
    found = _no_pairs()
    for place in places:
        group = _group_of(groups, place)
        if limits.at_own_time[group]:
            for position in range(spans.stops[place], spans.ends[place]):
                if index.visible_from[position] >= limits.through[group]:
                    break
                if index.edge_times[position] == limits.through[group] - 1:
                    found.append((I(place), position))
    return found


@inner
def _by_group(nodes: Array, groups: Array, num_groups: int) -> Runs:
    members = [(I(_group_of(groups, i)), I(nodes[i])) for i in range(len(nodes))]
    return _as_runs(members, num_groups)


@inner
def _entries_of_heirs(
    index: Index, spans: Spans, groups: Array, limits: Limits, heirs: Heirs, own_nodes: Runs
) -> list[tuple[int, int]]:
    """Heirs have their edges of the seed's own time, as the seed has.

    But in a set that holds their group's `own_nodes`, the other nodes of that very time belong to
    other examples, and stay unseen.
    """
    found = _no_pairs()
    for place, position in _own_time_entries(index, spans, heirs.places, groups, limits):
        group = _group_of(groups, place)
        far = U(I(index.neighbors[position]))
        has_own = (
            len(own_nodes.values) and own_nodes.offsets[group + U(1)] > own_nodes.offsets[group]
        )
        is_tied = far < U(len(heirs.far_times)) and heirs.far_times[far] >= limits.before[group]
        if not (has_own and is_tied):
            found.append((place, position))
    return found


@helper
def _in_window(limits: Limits, group: int, time: int) -> bool:
    return time >= limits.since[group] or (len(limits.undated) > 0 and time == limits.undated[0])


@inner
def _apply_window(
    index: Index, spans: Spans, groups: Array, limits: Limits, skips: list[tuple[int, int]]
) -> None:
    """Skip the old entries that do not sort before the window's start.

    A span that starts after undated entries is first widened to hold them.
    """
    has_edge_times = len(index.edge_times) > 0
    times = index.edge_times if has_edge_times else index.visible_from
    # An old edge to a newer node sorts among the new.
    is_sorted = index.in_edge_order or not has_edge_times
    if is_sorted and not len(limits.undated):
        return
    for place in range(len(spans.starts)):
        start = spans.starts[place]
        for position in range(spans.firsts[place], start if len(limits.undated) else 0):
            if times[position] == limits.undated[0]:
                spans.starts[place] = position
                break
            if is_sorted:
                break
        group = _group_of(groups, place)
        for position in range(spans.starts[place], start if is_sorted else spans.stops[place]):
            if not _in_window(limits, group, times[position]):
                skips.append((place, position))


@helper
def _in_time(index: Index, limits: Limits, group: int, position: int) -> bool:
    """Whether its own time allows an edge to a seed."""
    if not len(index.edge_times):
        return True
    time = index.edge_times[position]
    if len(limits.since) and not _in_window(limits, group, time):
        return False
    if len(limits.at_own_time) and limits.at_own_time[group]:
        return time < limits.through[group]
    return time < limits.before[group]


@inner
def _entries_to_seeds(
    index: Index, spans: Spans, groups: Array, limits: Limits, by_group: Runs
) -> list[tuple[int, int]]:
    """The entries beyond each span that lead back to seeds, which are never too late.

    A node looks up its group's seeds, or scans those entries, whichever is less work.
    """
    found = _no_pairs()
    lookups = _no_pairs()
    for place in range(len(spans.stops)):
        group = I(_group_of(groups, place))
        first = by_group.offsets[group]
        last = by_group.offsets[group + 1]
        if ENTRIES_A_LOOKUP * (last - first) <= spans.ends[place] - spans.stops[place]:
            for at in range(first, last):
                lookups.append((place, by_group.values[at]))
        else:
            for position in range(spans.stops[place], spans.ends[place]):
                is_seed = _holds(by_group, group, I(index.neighbors[position]))
                if is_seed and _in_time(index, limits, group, position):
                    found.append((place, position))
    for place, position in _entries_between(index, spans, lookups, groups, limits.before[:0]):
        group = I(_group_of(groups, place))
        if position >= spans.stops[place] and _in_time(index, limits, group, position):
            found.append((place, position))
    return found


@kernel
def narrow_spans(
    index: Index,
    firsts: Array,
    degrees: Array,
    seeds: Array,
    groups: Array,
    limits: Limits,
    hidden: Hidden,
    late_seeds: Array,
    late_groups: Array,
    heirs: Heirs,
) -> Narrowed:
    """What some nodes may draw, whose checked spans are `degrees` entries from `firsts`.

    `seeds` are the ids of the first nodes. `late_seeds` are the seeds and heirs that the step could
    reach, and that their own times would rule out.
    """
    count = len(firsts)
    ends = np.empty(count, np.int64)
    for i in range(count):
        ends[i] = firsts[i] + degrees[i]
    cuts_by_time = len(limits.before) > 0 and len(index.visible_from) > 0
    has_edge_times = cuts_by_time and len(index.edge_times) > 0
    has_window = cuts_by_time and len(limits.since) > 0
    has_window &= has_edge_times or limits.window_on_nodes
    has_own_time = cuts_by_time and len(limits.at_own_time) > 0
    stops = _first_from(index, firsts, ends, limits.before, groups) if cuts_by_time else ends
    starts = _first_from(index, firsts, stops, limits.since, groups) if has_window else firsts
    spans = Spans(firsts, starts, stops, ends)

    skips = _no_pairs()
    if has_window:
        _apply_window(index, spans, groups, limits, skips)
    hides_pairs = len(hidden.near) > 0 and len(seeds) > 0
    if hides_pairs:
        for place, position in _hidden_entries(index, spans, seeds, groups, limits, hidden):
            if starts[place] <= position < stops[place]:
                skips.append((place, position))

    extras = _no_pairs()
    if cuts_by_time and (has_own_time or not index.in_edge_order):
        late = _by_group(late_seeds, late_groups, len(limits.before))
        if has_own_time and has_edge_times:
            seed_places = np.empty(len(seeds), np.int32)
            for i in range(len(seeds)):
                seed_places[i] = i
            extras = _own_time_entries(index, spans, seed_places, groups, limits)
            for entry in _entries_of_heirs(index, spans, groups, limits, heirs, late):
                extras.append(entry)
        if len(late_seeds):
            for entry in _entries_to_seeds(index, spans, groups, limits, late):
                extras.append(entry)
        if hides_pairs and len(extras):
            extras = _without_hidden(index, extras, count, seeds, groups, limits, hidden)

    counts = np.empty(count, np.int64)
    for i in range(count):
        counts[i] = stops[i] - starts[i]
    skipped = _as_runs(skips, count)
    added = _as_runs(extras, count)
    return Narrowed(starts, counts, skipped.offsets, skipped.values, added.offsets, added.values)


@kernel
def places_of_heirs(heirs: Array, heir_groups: Array, nodes: Array, groups: Array) -> Array:
    """The places of those nodes that are heirs in their own groups."""
    if not len(heirs):
        return np.empty(0, np.int32)
    places = first_places(heirs, heir_groups, nodes, groups)
    count = 0
    for i in range(len(places)):
        is_heir = places[i] >= 0
        places[count] = i
        count += is_heir
    return places[:count]


@kernel
def count_eligible(counts: Array, skip_offsets: Array, extra_offsets: Array) -> Array:
    """How many entries each node may draw from: its span, less its skips, plus its extras."""
    totals = counts.copy()
    for i in range(len(skip_offsets) - 1):
        totals[i] -= skip_offsets[i + 1] - skip_offsets[i]
    for i in range(len(extra_offsets) - 1):
        totals[i] += extra_offsets[i + 1] - extra_offsets[i]
    return totals
