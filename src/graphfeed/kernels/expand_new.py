"""Every hop of a batch around new nodes, from a graph's indexes and a few new edges beside them.

The extended graph's index would hold each node's old and new entries merged by a key, such as the
time, and the old ones first among equals. Here the two stay apart: the rules narrow each, a draw
picks a rank among both, and a binary search tells whose it is. So the draws are those of the
extended graph, and no hub is copied.
"""

import numpy as np

from graphfeed.kernels.basics import first_not_below
from graphfeed.kernels.choices import past_exceptions, run_bounds
from graphfeed.kernels.eligible import (
    Limits,
    Narrowed,
    count_eligible,
)
from graphfeed.kernels.gather import repeat_values
from graphfeed.kernels.intrinsics import array_at
from graphfeed.kernels.jit import Array, I, U, helper, inner, kernel
from graphfeed.kernels.new_entries import (
    GROUP,
    NODE,
    PARTS_A_SET,
    SEEDS,
    NewIndex,
    Request,
    as_int32,
    end_to_end,
    new_eligible,
    new_index,
    old_eligible,
    part_of,
    read_only,
)
from graphfeed.kernels.random import node_streams
from graphfeed.kernels.ranked import HIGHEST, scan_lowest
from graphfeed.kernels.renumber import MOST_ROWS, number_hashed, slots_for
from graphfeed.kernels.uniform import draw_uniform, lay_out


@helper
def _position(eligible: Narrowed, i: int, rank: int) -> int:
    """Where node `i` has its eligible entry of this rank."""
    skip, skip_end = run_bounds(eligible.skip_offsets, i)
    extra, extra_end = run_bounds(eligible.extra_offsets, i)
    start = eligible.starts[i]
    skips = eligible.skips[skip:skip_end]
    extras = eligible.extras[extra:extra_end]
    return past_exceptions(start + rank, start + eligible.counts[i], skips, extras)


@inner
def _place_ranks(
    step: np.void, old: Narrowed, new: Narrowed, keys: Array, offsets: Array, drawn: Array
) -> None:
    """Turn drawn ranks into positions; one in the new index is given as `~position`."""
    old_keys = array_at(step["keys"], step["num_entries"], np.int64)
    old_totals = count_eligible(old.counts, old.skip_offsets, old.extra_offsets)
    new_totals = count_eligible(new.counts, new.skip_offsets, new.extra_offsets)
    new_ranks = np.empty(len(keys), np.int64)  # of one node's new entries, among all of its own
    for i in range(len(old_totals)):
        for j in range(new_totals[i]):
            key = keys[_position(new, i, j)]
            high = old_totals[i]
            low = 0 if step["keys"] else high
            # Most new entries are the latest, which spares the search.
            if low < high and old_keys[_position(old, i, high - 1)] <= key:
                low = high
            while low < high:
                middle = (low + high) >> 1
                if old_keys[_position(old, i, middle)] <= key:
                    low = middle + 1
                else:
                    high = middle
            new_ranks[j] = low + j
        for at in range(offsets[i], offsets[i + 1]):
            before = first_not_below(new_ranks, 0, new_totals[i], drawn[at])
            if before < new_totals[i] and new_ranks[before] == drawn[at]:
                drawn[at] = ~_position(new, i, before)
            else:
                drawn[at] = _position(old, i, drawn[at] - before)


@inner
def _highest(eligible: Narrowed, i: int, ranks: Array, wanted: int) -> Array:
    """The positions of so many of a node's eligible entries, from the highest rank down."""
    heap = np.empty((wanted, 2), np.int64)
    skip, skip_end = run_bounds(eligible.skip_offsets, i)
    extra, extra_end = run_bounds(eligible.extra_offsets, i)
    start = eligible.starts[i]
    stop = start + eligible.counts[i]
    skips = eligible.skips[skip:skip_end]
    extras = eligible.extras[extra:extra_end]
    if wanted:
        scan_lowest(HIGHEST, U(0), start, stop, skips, extras, ranks, ranks, ranks, heap, wanted)
    positions = np.empty(wanted, np.int64)
    for j in range(wanted):
        positions[j] = heap[j, 1]
    return positions


@inner
def _take_highest(
    step: np.void, old: Narrowed, new: Narrowed, index: NewIndex, offsets: Array, drawn: Array
) -> None:
    """Merge each node's highest old and new entries. Of equal ranks, the later entry wins."""
    old_keys = array_at(step["keys"], step["num_entries"], np.int64)
    old_ranks = array_at(step["ranks"], step["num_entries"], np.int64)
    new_ranks = read_only(index.ranks, np.int64)
    old_totals = count_eligible(old.counts, old.skip_offsets, old.extra_offsets)
    new_totals = count_eligible(new.counts, new.skip_offsets, new.extra_offsets)
    for i in range(len(old_totals)):
        wanted = offsets[i + 1] - offsets[i]
        if step["takes_last"]:
            olds = np.empty(min(wanted, old_totals[i]), np.int64)
            for j in range(len(olds)):
                olds[j] = _position(old, i, old_totals[i] - 1 - j)
        else:
            olds = _highest(old, i, old_ranks, min(wanted, old_totals[i]))
        news = _highest(new, i, new_ranks, min(wanted, new_totals[i]))
        next_old = next_new = 0
        for at in range(offsets[i], offsets[i + 1]):
            takes_new = next_old == len(olds)
            if not takes_new and next_new < len(news):
                one, other = news[next_new], olds[next_old]
                is_later = index.keys[one] >= old_keys[other]
                is_tied = new_ranks[one] == old_ranks[other]
                takes_new = is_later if is_tied else new_ranks[one] > old_ranks[other]
            drawn[at] = ~news[next_new] if takes_new else olds[next_old]
            next_new += takes_new
            next_old += not takes_new


@inner
def _read_draws(step: np.void, new: NewIndex, drawn: Array, reached: Array) -> bool:
    """Write the far nodes, and put edge rows in place of positions. False if that is damaged."""
    size = step["num_entries"]
    neighbors = array_at(step["neighbors"], size, np.int32)
    narrow_ids = array_at(step["ids"], size, np.int32)
    wide_ids = array_at(step["ids"], size, np.int64)
    for at in range(len(drawn)):
        position = drawn[at]
        if position < 0:
            reached[at] = new.far[~position]
            drawn[at] = new.edges[~position]
            continue
        reached[at] = neighbors[position]
        if U(I(reached[at])) >= U(step["far_size"]):
            return False
        if step["ids"]:
            drawn[at] = wide_ids[position] if step["has_wide_ids"] else narrow_ids[position]
    return True


@inner
def _numbered(ids: Array, groups: Array) -> tuple[Array, Array, Array]:
    """The distinct ids and their groups, and the row of each given one."""
    seen = np.empty(len(ids) + 1, np.int32)
    seen_groups = np.empty(len(ids) + 1 if len(groups) else 0, np.int32)
    rows = np.empty(len(ids), np.int32)
    table = np.zeros(slots_for(len(seen)), np.uint32)
    count = number_hashed(ids, groups, table, seen, seen_groups, I(0), rows)
    return seen[:count], seen_groups[:count], rows


@kernel
def expand_new(
    steps: Array,
    layered: bool,
    items: Array,
    part_starts: Array,
    disjoint: bool,
    examples: Array,
    key: int,
    depth: float,
    limits: Limits,
    ends: Array,
    sizes: Array,
    seed_rows: Array,
) -> tuple[bool, Array, Array, Array, Array, Array]:
    """Draw around the seeds.

    `ends[node set]` gets the rows after the seeds and after each hop, and `sizes[step]` the draws.
    `seed_rows[item]` gets the row of each item that is a seed.
    Returns False if an index is damaged or the batch too large; the node sets' ids and groups, end
    to end; and those steps' offsets, reached rows and edge rows that drew anything.
    """
    request = Request(items, part_starts, len(ends))
    none = seed_rows[:0]
    ids = [none for _ in range(request.num_node_sets)]
    groups = [none for _ in range(request.num_node_sets)]
    for number in range(len(ids)):
        own = part_of(request, PARTS_A_SET * number + SEEDS)
        if own.stop > own.start:
            seed_groups = as_int32(items[GROUP][own], I(0)) if disjoint else none
            ids[number], groups[number], rows = _numbered(
                as_int32(items[NODE][own], I(0)), seed_groups
            )
            for i in range(len(rows)):
                seed_rows[own.start + i] = rows[i]
    all_offsets = sizes[:0]
    all_rows = none
    all_edges = sizes[:0]
    for hop in range(ends.shape[1]):
        for number in range(len(ids)):
            ends[number, hop] = len(ids[number])
        for at in range(len(steps)):
            step = steps[at]
            if step["hop"] != hop or hop >= depth:
                continue
            near, far = step["near"], step["far"]
            first_row = 0 if layered or hop == 0 else ends[near, hop - 1]
            nodes = ids[near][first_row : ends[near, hop]]
            own_groups = groups[near][first_row : ends[near, hop]]
            if not len(nodes):
                continue
            index = new_index(step, request)
            num_seeds = max(ends[near, 0] - first_row, 0)
            old, is_sound = old_eligible(step, request, nodes, own_groups, num_seeds, limits)
            new = new_eligible(step, index, request, nodes, own_groups, num_seeds, limits)
            totals = count_eligible(old.counts, old.skip_offsets, old.extra_offsets)
            for i, more in enumerate(
                count_eligible(new.counts, new.skip_offsets, new.extra_offsets)
            ):
                totals[i] += more
            replace = step["replace"] != 0
            offsets = lay_out(totals, step["fanout"], replace)
            if depth < hop + 1:  # a batch that is trimmed to its budget
                for i in range(len(offsets)):
                    offsets[i] = I(offsets[i] * (depth - hop))
            count = offsets[-1]
            if not is_sound or len(ids[far]) + count >= MOST_ROWS:
                return False, none, none, all_offsets, none, all_edges
            if not count:
                continue

            drawn = np.empty(count, np.int64)
            reached = np.empty(count, np.int32)
            if step["is_uniform"]:
                states = node_streams(key, step["salt"], examples, own_groups, nodes)
                starts = np.zeros(len(nodes), np.int64)
                draw_uniform(starts, totals, states, offsets, step["fanout"], replace, drawn)
                _place_ranks(step, old, new, index.keys, offsets, drawn)
            else:
                _take_highest(step, old, new, index, offsets, drawn)
            if not _read_draws(step, index, drawn, reached):
                return False, none, none, all_offsets, none, all_edges

            reached_groups = np.empty(count if disjoint else 0, np.int32)
            repeat_values(offsets, own_groups, reached_groups)
            known = len(ids[far])
            ids[far], groups[far], rows = _numbered(
                end_to_end(ids[far], reached), end_to_end(groups[far], reached_groups)
            )
            sizes[at] = count
            all_offsets = end_to_end(all_offsets, offsets)
            all_rows = end_to_end(all_rows, rows[known:])
            all_edges = end_to_end(all_edges, drawn)
    all_ids = all_groups = none
    for number in range(len(ids)):
        all_ids = end_to_end(all_ids, ids[number])
        all_groups = end_to_end(all_groups, groups[number])
    return True, all_ids, all_groups, all_offsets, all_rows, all_edges
