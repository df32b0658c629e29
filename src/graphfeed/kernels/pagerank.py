"""Personalized PageRank by forward push (Andersen, Chung and Lang, 2006), for many seeds.

A seed starts with all of the mass. To push a node is to pass the share `1 - alpha` of the mass that
waits there on along its edges. A node is pushed while it holds `eps` for each of its edges, so a
seed costs at most `1 / (alpha * eps)` edges beyond its own, on a graph of any size.

Nodes of all sets have one numbering here: a set's ids follow those of the set before it.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from graphfeed.kernels.basics import first_slot, power_of_two
from graphfeed.kernels.intrinsics import array_at, prefetch
from graphfeed.kernels.jit import OK, Array, I, U, helper, kernel, record_of

# An edge set's index. Its arrays go by their addresses, so that one compiled kernel serves any
# number of sets, of any dtypes. `weight_bytes` is 0 without weights.
INDEX = record_of("indptr neighbors weights num_nodes num_entries id_bytes weight_bytes far_set")
SPAN = record_of("index start stop")  # of entries
_REACHED = np.dtype(
    [
        ("node", np.int64),
        ("waiting", np.float64),  # the mass that it has not passed on
        ("received", np.float64),  # all that ever came
        ("threshold", np.float64),  # the mass at which it joins the queue
        ("node_set", np.int32),
        ("slot", np.uint32),
    ],
    align=True,
)
FIRST_ROOM = 1 << 12  # nodes that a seed may reach before the tables grow; a power of two
AHEAD = 8  # nodes of the queue
EMPTY = -1
FULL = -2  # in place of the number of a damaged index


class Indexes(NamedTuple):
    """The graph. Node set `s` has the nodes from `first_nodes[s]`, and likewise its indexes."""

    table: Array  # of `INDEX`
    first_nodes: Array
    first_indexes: Array


class Known(NamedTuple):
    """Nodes whose eligible entries are listed. A key is `node * num_groups + group`."""

    keys: Array
    offsets: Array  # of each one's spans
    spans: Array  # of `SPAN`. The first rows, one for each index, are the kernel's to write
    num_groups: int
    others_are_whole: bool  # whether all entries of any other node are eligible


class _Work(NamedTuple):
    """One seed's state. It is reused for the next seed, and so stays in the cache."""

    reached: Array  # of `_REACHED`
    slots: Array  # a hash table of those rows
    queue: Array  # a ring of the rows to push
    unknown: Array  # the rows that could not be pushed, since they are not `Known`


class Pushed(NamedTuple):
    """Each seed's own score, and then those of the others among its top nodes, highest first.

    A seed that met nodes which are not known has none; push it again when they are.
    """

    status: int  # `OK`, or the number of a damaged index
    counts: Array  # of each seed's nodes
    nodes: Array
    scores: Array
    wanted: Array  # the keys of the nodes that are not known, once for each seed that met them
    wanted_mass: Array  # what waits at each


@helper
def _slot_of(key: int, slots: Array, keys: Array) -> int:
    """The slot that holds the key's row, or the empty one where it would go."""
    slot = first_slot(key, len(slots) - 1)
    while slots[slot] != EMPTY and keys[U(slots[slot])] != key:
        slot = (slot + U(1)) & U(len(slots) - 1)
    return slot


@helper
def _neighbor(index: Any, at: int) -> int:
    if index.id_bytes == 4:
        return I(array_at(index.neighbors, index.num_entries, np.int32)[U(at)])
    return array_at(index.neighbors, index.num_entries, np.int64)[U(at)]


@helper
def _weight(index: Any, at: int) -> float:
    if index.weight_bytes == 0:
        return 1.0
    if index.weight_bytes == 4:
        return float(array_at(index.weights, index.num_entries, np.float32)[U(at)])
    return array_at(index.weights, index.num_entries, np.float64)[U(at)]


@helper
def _prefetch_offsets(graph: Indexes, node: Any) -> None:
    for number in range(graph.first_indexes[node.node_set], graph.first_indexes[node.node_set + 1]):
        own_id = node.node - graph.first_nodes[node.node_set]
        index = graph.table[number]
        prefetch(array_at(index.indptr, index.num_nodes + 1, np.int64), own_id)


@helper
def _write_whole_spans(graph: Indexes, node: Any, spans: Array) -> int:
    """Put all of a node's entries into the row of each of its indexes. Returns a damaged one."""
    own_id = node.node - graph.first_nodes[node.node_set]
    for number in range(graph.first_indexes[node.node_set], graph.first_indexes[node.node_set + 1]):
        index = graph.table[number]
        indptr = array_at(index.indptr, index.num_nodes + 1, np.int64)
        span = spans[number]
        span.index = number
        span.start = indptr[U(own_id)]
        span.stop = indptr[U(own_id + 1)]
        if not 0 <= span.start <= span.stop <= index.num_entries:
            return number
    return OK


@helper
def _total_weight(graph: Indexes, spans: Array) -> float:
    total = 0.0
    for span in spans:
        index = graph.table[span.index]
        if index.weight_bytes == 0:
            total += span.stop - span.start
        else:
            for at in range(span.start, span.stop):
                total += _weight(index, at)
    return total


@helper
def _start(work: _Work, row: int, slot: int, node: int, node_set: int, eps: float) -> None:
    """Enter a node that no mass has reached before. Its degree is not looked up until it holds
    enough for one edge, which most never do."""
    work.slots[slot] = row
    new = work.reached[U(row)]
    new.node = node
    new.node_set = node_set
    new.slot = slot
    new.waiting = 0.0
    new.received = 0.0
    new.threshold = eps


@helper
def _push_from(
    graph: Indexes,
    known: Known,
    known_slots: Array,
    work: _Work,
    seed: int,
    group: int,
    alpha: float,
    eps: float,
) -> tuple[int, int, int]:
    """Returns `OK`, `FULL` or a damaged index; and how many nodes are reached, and unknown."""
    reached, slots, queue, unknown = work
    nodes = reached["node"]
    ring = len(queue) - 1
    seed_set = 0
    while graph.first_nodes[seed_set + 1] <= seed:
        seed_set += 1
    _start(work, 0, first_slot(seed, len(slots) - 1), seed, seed_set, eps)
    reached[0].waiting = 1.0
    reached[0].received = 1.0
    queue[0] = 0
    head, tail, count, num_unknown = 0, 1, 1, 0
    while head < tail:
        if head + AHEAD < tail:
            _prefetch_offsets(graph, reached[U(queue[(head + AHEAD) & ring])])
        node_row = queue[head & ring]
        node = reached[U(node_row)]
        head += 1

        key = node.node * known.num_groups + group
        known_row = known_slots[_slot_of(key, known_slots, known.keys)]
        if known_row != EMPTY:
            first, last = known.offsets[known_row], known.offsets[known_row + 1]
        elif known.others_are_whole:
            first, last = graph.first_indexes[node.node_set], graph.first_indexes[node.node_set + 1]
            bad = _write_whole_spans(graph, node, known.spans)
            if bad != OK:
                return bad, count, num_unknown
        else:
            unknown[num_unknown] = node_row
            num_unknown += 1
            first, last = 0, 0
        degree = 0
        for row in range(first, last):
            degree += known.spans[row].stop - known.spans[row].start
        node.threshold = eps * degree if degree else np.inf
        # The seed is pushed once at any degree; else a hub would have no neighborhood.
        if not degree or (node.waiting < node.threshold and head > 1):
            continue

        spans = known.spans[first:last]
        passed_on = (1.0 - alpha) * node.waiting
        total = _total_weight(graph, spans)
        node.waiting = 0.0
        for span in spans:
            index = graph.table[span.index]
            first_node = graph.first_nodes[index.far_set]
            num_far = graph.first_nodes[index.far_set + 1] - first_node
            for at in range(span.start, span.stop):
                neighbor = _neighbor(index, at)
                if U(neighbor) >= U(num_far):
                    return span.index, count, num_unknown
                slot = _slot_of(first_node + neighbor, slots, nodes)
                if slots[slot] == EMPTY:
                    if count == len(reached):
                        return FULL, count, num_unknown
                    _start(work, count, slot, first_node + neighbor, index.far_set, eps)
                    count += 1
                other = reached[U(slots[slot])]
                mass = passed_on * (_weight(index, at) / total)
                # It joins as it crosses its threshold, and so is never in the queue twice.
                if other.waiting < other.threshold <= other.waiting + mass:
                    queue[tail & ring] = slots[slot]
                    tail += 1
                other.waiting += mass
                other.received += mass
    return OK, count, num_unknown


@kernel
def _empty_slots(num_keys: int) -> Array:
    return np.full(power_of_two(max(4 * num_keys, 4)), EMPTY, np.int32)


@kernel
def _new_work(room: int) -> _Work:
    queue = np.empty(room, np.int32)
    return _Work(np.empty(room, _REACHED), _empty_slots(room), queue, np.empty(room, np.int64))


@kernel
def _highest(reached: Array, top: int) -> list[tuple[float, int]]:
    """The `top` nodes that received most, in order, as the mass and minus the node."""
    heap = [(reached[0].received, -reached[0].node)]
    for node in reached[1:]:
        item = node.received, -node.node
        if len(heap) < top:
            if node.received > 0:
                heapq.heappush(heap, item)
        elif item > heap[0]:
            heapq.heapreplace(heap, item)
    rising = []
    while heap:
        rising.append(heapq.heappop(heap))
    return rising[::-1]


@kernel
def push_seeds(
    graph: Indexes, known: Known, seeds: Array, groups: Array, top: int, alpha: float, eps: float
) -> Pushed:
    """Push from each seed in turn."""
    known_slots = _empty_slots(len(known.keys))
    for row, key in enumerate(known.keys):
        known_slots[_slot_of(key, known_slots, known.keys)] = row
    counts = np.zeros(len(seeds), np.int64)
    # No list comprehension here: with one, Numba drops stores to `work` as if they were unused.
    nodes: list[int] = []
    scores = []
    wanted = []
    wanted_mass = []
    work = _new_work(FIRST_ROOM)
    status = OK
    place = 0
    while place < len(seeds):
        seed = seeds[place]
        status, count, num_unknown = _push_from(
            graph, known, known_slots, work, seed, groups[place], alpha, eps
        )
        if status == FULL:
            work = _new_work(4 * len(work.reached))
            continue
        if status != OK:
            break
        for row in work.unknown[:num_unknown]:
            wanted.append(work.reached[row].node * known.num_groups + groups[place])
            wanted_mass.append(work.reached[row].waiting)
        if not num_unknown:
            # A walk stops with the chance `alpha` each time that it comes to a node.
            before = len(nodes)
            nodes.append(seed)
            scores.append(alpha * work.reached[0].received)
            for received, minus_node in _highest(work.reached[:count], top):
                if -minus_node != seed:
                    nodes.append(-minus_node)
                    scores.append(alpha * received)
            counts[place] = len(nodes) - before
        for row in range(count):
            work.slots[work.reached[row].slot] = EMPTY
        place += 1
    return Pushed(
        status, counts, np.array(nodes), np.array(scores), np.array(wanted), np.array(wanted_mass)
    )
