"""Find the entries of an index that join two sets of nodes, group by group.

Near nodes own the entries, and far nodes are at their other ends. A near node with few entries
scans them, testing a bit for each: the bits of a group stay in the cache, where a row for each node
would not. Only the hits look their row up. A hub instead searches its entries for each far node of
its group, so the work is bounded by the group's size and not by the hub's.

In a small group, several ids share a bit, and a hash table has the rows. In a large one each id has
its own bit, so a hit finds its row by counting the bits that are set before its own.

Group `g` has the rows `rows[bounds[g]:bounds[g + 1]]` of either side.
"""

from typing import NamedTuple

from graphfeed.kernels.basics import first_slot, power_of_two, sink
from graphfeed.kernels.intrinsics import count_ones, prefetch, trailing_zeros
from graphfeed.kernels.jit import Array, I, U, helper, kernel
from graphfeed.kernels.segments import sorted_entry

WORDS_A_NODE = 8  # of 32 bits; an id then shares its bit with a far node once in 256 times
SLOTS_A_NODE = 3
SEARCH_OVERHEAD = 8  # what a search costs before it starts, counted in far nodes
AHEAD = 10  # near nodes between prefetching their entries and scanning them
ENTRIES_A_LINE = 16
MOST_PREFETCHED = 256  # entries of a node; the hardware follows on from there
TESTED_TOGETHER = 64  # entries, whose results fill a word
LOOKED_UP_TOGETHER = 512  # candidates, whose slots are prefetched together
EMPTY = -1  # the row in a free slot


class _Group(NamedTuple):
    """The far nodes of one group, in scratch arrays."""

    bits: Array
    bit_mask: int
    has_own_bits: bool  # whether no two ids share a bit; if so, the ranks replace the table
    ranks: Array  # how many bits are set before each word
    rows_by_rank: Array
    table: Array  # a node and its row in each slot
    slot_mask: int


@helper
def _sizes_for(group_size: int, num_ids: int) -> tuple[int, int]:
    """The words of bits, and the slots, that a group of this many far nodes uses."""
    num_words = min(WORDS_A_NODE * group_size, (num_ids + 31) >> 5)
    return power_of_two(num_words), power_of_two(SLOTS_A_NODE * group_size + 1)


@helper
def _is_hub(num_entries: int, group_size: int, search_cost: int) -> bool:
    return num_entries > search_cost * (group_size + SEARCH_OVERHEAD)


@kernel
def survey(
    counts: Array,
    near_rows: Array,
    near_bounds: Array,
    far_bounds: Array,
    num_ids: int,
    search_cost: int,
) -> tuple[int, int, int, int]:
    """The entries that `induce` would scan, the largest group with a hub, and the largest's
    words and slots."""
    scanned = largest_with_hub = largest = 0
    for group in range(len(near_bounds) - 1):
        size = far_bounds[group + 1] - far_bounds[group]
        largest = max(largest, size)
        for at in range(near_bounds[group], near_bounds[group + 1]):
            count = counts[U(near_rows[U(at)])]
            if _is_hub(count, size, search_cost):
                largest_with_hub = max(largest_with_hub, size)
            else:
                scanned += count
    num_words, num_slots = _sizes_for(largest, num_ids)
    return scanned, largest_with_hub, num_words, num_slots


@helper
def _slot_of(node: int, table: Array, mask: int) -> int:
    """The slot that holds a node and its row, or the free one for it."""
    slot = first_slot(node, mask)
    while table[slot, 0] != node and table[slot, 1] != EMPTY:
        slot = (slot + U(1)) & mask
    return slot


@helper
def _rank_of(node: int, members: _Group) -> int:
    """How many bits are set before a node's."""
    word = (U(node) >> U(5)) & members.bit_mask
    lower = (U(1) << (U(node) & U(31))) - U(1)
    return U(members.ranks[word]) + count_ones(U(members.bits[word]) & lower)


@helper
def _has_bit(node: int, bits: Array, mask: int) -> int:
    """1 or 0."""
    return (U(bits[(U(node) >> U(5)) & mask]) >> (U(node) & U(31))) & U(1)


@helper
def _enter(ids: Array, rows: Array, members: _Group) -> None:
    """Let the scratch hold the nodes of these rows, and no others."""
    bits, table = members.bits, members.table
    for word in range(I(members.bit_mask) + 1):
        bits[U(word)] = 0
    for at in range(len(rows)):
        node = I(ids[U(rows[at])])
        bits[(U(node) >> U(5)) & members.bit_mask] |= 1 << (node & 31)
    if members.has_own_bits:
        count = U(0)
        for word in range(I(members.bit_mask) + 1):
            members.ranks[U(word)] = count
            count += count_ones(U(bits[U(word)]))
        for at in range(len(rows)):
            members.rows_by_rank[_rank_of(I(ids[U(rows[at])]), members)] = rows[at]
        return
    for slot in range(I(members.slot_mask) + 1):
        table[U(slot), 0] = table[U(slot), 1] = EMPTY
    for at in range(len(rows)):
        node = I(ids[U(rows[at])])
        slot = _slot_of(node, table, members.slot_mask)
        table[slot, 0] = node
        table[slot, 1] = rows[at]


@helper
def _scan(
    neighbors: Array, start: int, stop: int, bits: Array, mask: int, positions: Array, end: int
) -> int:
    """Append the positions whose bits are set.

    The inner loop stores nothing, so it is vectorised, and no load in it waits for a store.
    """
    for first in range(start, stop, TESTED_TOGETHER):
        hits = U(0)
        for j in range(min(TESTED_TOGETHER, stop - first)):
            hits |= _has_bit(I(neighbors[U(first + j)]), bits, mask) << U(j)
        while hits:
            positions[U(end)] = first + trailing_zeros(hits)
            end += 1
            hits &= hits - U(1)
    return end


@helper
def _look_up(neighbors: Array, members: _Group, positions: Array, found: Array) -> int:
    """Find the row that each position leads to, or `EMPTY`. Returns how many have none."""
    strangers = 0
    if members.has_own_bits:
        for at in range(len(positions)):
            node = I(neighbors[U(positions[at])])
            is_member = _has_bit(node, members.bits, members.bit_mask)
            found[at] = members.rows_by_rank[_rank_of(node, members)] if is_member else EMPTY
            strangers += not is_member
        return strangers
    table, mask = members.table, members.slot_mask
    for at in range(len(positions)):
        prefetch(table, U(2) * first_slot(I(neighbors[U(positions[at])]), mask))
    for at in range(len(positions)):
        found[at] = row = table[_slot_of(I(neighbors[U(positions[at])]), table, mask), 1]
        strangers += row == EMPTY
    return strangers


@helper
def _keep_members(
    neighbors: Array, members: _Group, ends: Array, positions: Array, found: Array
) -> int:
    """Look up the rows of some near nodes' candidates, and drop those that lead to no member.

    `ends` has the start of the first node's candidates, and the end of each node's. Returns the
    new end of the last.
    """
    first = ends[0]
    last = ends[-1]
    if not _look_up(neighbors, members, positions[first:last], found[first:last]):
        return last
    end = first
    for node in range(1, len(ends)):
        for at in range(first, ends[node]):
            positions[U(end)] = positions[U(at)]
            found[U(end)] = row = found[U(at)]
            end += row != EMPTY
        first = ends[node]
        ends[node] = end
    return end


@helper
def _search(
    neighbors: Array, order: Array, first: int, last: int, ids: Array, rows: Array, lows: Array
) -> None:
    """For each row's node, the first place in a run that is not below it, or else its last.

    The binary searches take each step together, so that their waits for memory overlap.
    """
    for j in range(len(rows)):
        lows[j] = first
    left = last - first
    while left > 1:
        half = left >> 1
        for j in range(len(rows)):
            is_below = neighbors[sorted_entry(order, lows[j] + half - 1)] < ids[U(rows[j])]
            lows[j] += half * is_below
        left -= half


@helper
def _heapsort(values: Array) -> None:
    for root in range(len(values) // 2 - 1, -1, -1):
        sink(values, root, len(values), values[root])
    for size in range(len(values) - 1, 0, -1):
        last = values[size]
        values[size] = values[0]
        sink(values, 0, size, last)


@helper
def _without(skips: Array, positions: Array, begin: int, last: int) -> int:
    """Drop the `skips` from the rising `positions[begin:last]`. Returns their new end."""
    if not len(skips):
        return last
    end = begin
    skip = 0
    for at in range(begin, last):
        position = positions[U(at)]
        while skip < len(skips) and skips[U(skip)] < position:
            skip += 1
        positions[U(end)] = position
        end += skip == len(skips) or skips[U(skip)] != position
    return end


@kernel
def induce(
    starts: Array,
    counts: Array,
    skip_offsets: Array,
    skips: Array,
    extra_offsets: Array,
    extras: Array,
    indptr: Array,
    neighbors: Array,
    order: Array,
    search_cost: int,
    near_ids: Array,
    near_rows: Array,
    near_bounds: Array,
    far_ids: Array,
    far_rows: Array,
    far_bounds: Array,
    num_ids: int,
    bits: Array,
    ranks: Array,
    table: Array,
    lows: Array,
    done: int,
    ends: Array,
    positions: Array,
    found: Array,
) -> tuple[int, int]:
    """Write the position and the far row of each entry that stays within its group.

    The first six arrays are each near row's checked span, less `skips` and plus `extras`. `order`
    sorts each run by neighbor, and `search_cost` says what a hub is. `bits`, `ranks`, `table`
    and `lows` are scratch of the sizes that `survey` gives. The entries of `near_rows[i]` end at
    `ends[i + 1]`, and their positions rise.

    It goes on after `done` near nodes, and stops where the outputs lack room. Returns how many are
    done then, and the least room that the next one needs.
    """
    room = len(positions)
    end = ends[done]
    for group in range(len(near_bounds) - 1):
        if near_bounds[group + 1] <= done:
            continue
        far = far_rows[far_bounds[group] : far_bounds[group + 1]]
        num_words, num_slots = _sizes_for(len(far), num_ids)
        bit_mask = U(num_words - 1)
        has_own_bits = 32 * num_words >= num_ids
        members = _Group(
            bits, bit_mask, has_own_bits, ranks, table.ravel(), table, U(num_slots - 1)
        )
        _enter(far_ids, far, members)
        for at in range(done, near_bounds[group + 1]):
            if at + AHEAD < len(near_rows):
                ahead = U(near_rows[U(at + AHEAD)])
                for offset in range(0, min(counts[ahead], MOST_PREFETCHED), ENTRIES_A_LINE):
                    prefetch(neighbors, starts[ahead] + offset)
                prefetch(neighbors, starts[ahead] + counts[ahead] - 1)
            row = U(near_rows[U(at)])
            start, stop = starts[row], starts[row] + counts[row]
            first_extra = extra_offsets[row] if len(extras) else 0
            num_extras = extra_offsets[row + U(1)] - first_extra if len(extras) else 0

            # List the candidates, in rising order.
            begin = last = end
            needed = 0
            if _is_hub(counts[row], len(far), search_cost):
                node = U(near_ids[row])
                run_stop = indptr[node + U(1)]
                _search(neighbors, order, indptr[node], run_stop, far_ids, far, lows)
                for j in range(len(far)):
                    for place in range(lows[j], run_stop):  # parallel edges follow each other
                        position = I(sorted_entry(order, place))
                        if neighbors[U(position)] != far_ids[U(far[j])]:
                            break
                        if start <= position < stop:
                            if last < room:
                                positions[U(last)] = position
                            last += 1
                needed = last + num_extras
                if needed <= room:
                    _heapsort(positions[begin:last])
            elif len(far):
                needed = begin + counts[row] + num_extras
                if needed <= room:
                    last = _scan(neighbors, start, stop, bits, bit_mask, positions, begin)
            if needed > room:
                _keep_members(neighbors, members, ends[done : at + 1], positions, found)
                return at, needed
            if len(far):
                for j in range(num_extras):
                    positions[U(last)] = extras[U(first_extra + j)]
                    last += 1

            end = last
            if len(skips):
                end = _without(
                    skips[skip_offsets[row] : skip_offsets[row + U(1)]], positions, begin, last
                )
            ends[at + 1] = end
            if end - ends[done] >= LOOKED_UP_TOGETHER or at + 1 == near_bounds[group + 1]:
                end = _keep_members(neighbors, members, ends[done : at + 2], positions, found)
                done = at + 1
    return done, end
