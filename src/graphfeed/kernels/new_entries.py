"""Index the new edges of a request, and find the old and the new entries that a node may draw."""

from typing import NamedTuple

import numpy as np

from graphfeed.kernels.basics import first_not_below
from graphfeed.kernels.eligible import (
    Heirs,
    Hidden,
    Index,
    Limits,
    Narrowed,
    narrow_spans,
    places_of_heirs,
)
from graphfeed.kernels.expand import index_of
from graphfeed.kernels.intrinsics import array_at
from graphfeed.kernels.jit import Array, I, helper, inner, record_of
from graphfeed.kernels.segments import order_runs

# A step, with the addresses of its old index (0 for an array that it lacks). `keys` are what each
# node's entries are sorted by, and `ranks` what the highest are taken by, unless draws are uniform.
NEW_STEP = record_of(
    "hop edge_set near far near_size far_size fanout replace salt is_uniform takes_last "
    "num_entries in_edge_order indptr neighbors by_neighbor visible_from edge_times "
    "ids has_wide_ids keys ranks ranks_by_weight far_times"
)

# The request is a table of items, in parts. Each node set has one for its new nodes' times, one
# for its late seeds and heirs, one for its heirs, and one for its seeds. Then each edge set has one
# for its new entries, and one for its hidden pairs.
OWNER, FAR, EDGE, TICK, WEIGHT = range(5)  # an entry's fields; a weight is given by its rank
NODE, GROUP = range(2)  # those of a seed or an heir; a new node has a TICK alone
PAIR_GROUP = 2  # a hidden pair has it, an OWNER and a FAR
TIMES, LATE, HEIRS, SEEDS, PARTS_A_SET = range(5)
ENTRIES, HIDDEN, PARTS_AN_EDGE_SET = range(3)


class Request(NamedTuple):
    """Part `i` is `items[field, starts[i]:starts[i + 1]]`. The node sets' parts come first."""

    items: Array
    starts: Array
    num_node_sets: int


class NewIndex(NamedTuple):
    """One step's new entries, sorted by owner and key.

    Heirs read their far nodes' times. For them, those nodes have small numbers in `arrays`: the new
    ones, counted from `first_far`, and then one for each entry.
    """

    arrays: Index
    first_far: int
    far_times: Array  # by those numbers
    owners: Array
    far: Array
    edges: Array
    keys: Array
    ranks: Array


@helper
def part_of(request: Request, number: int) -> slice:
    """The items of one part."""
    return slice(request.starts[number], request.starts[number + 1])


@helper
def _edge_part(request: Request, step: np.void, number: int) -> slice:
    first = PARTS_A_SET * request.num_node_sets + PARTS_AN_EDGE_SET * step["edge_set"]
    return part_of(request, first + number)


@inner
def as_int32(values: Array, less: int) -> Array:
    """`values - less`, as int32."""
    out = np.empty(len(values), np.int32)
    for i in range(len(values)):
        out[i] = values[i] - less
    return out


@inner
def _picked(values: Array, order: Array) -> Array:
    out = np.empty(len(order), values.dtype)
    for i in range(len(order)):
        out[i] = values[order[i]]
    return out


@inner
def end_to_end(first: Array, second: Array) -> Array:
    """As `np.concatenate`, which is slow to compile."""
    out = np.empty(len(first) + len(second), first.dtype)
    for i in range(len(first)):
        out[i] = first[i]
    for i in range(len(second)):
        out[len(first) + i] = second[i]
    return out


@inner
def _order_within(runs: Array, keys: Array) -> Array:
    order = np.empty(len(keys), np.int64)
    order_runs(runs, keys, np.empty((2 * len(keys), 2), np.int64), order)
    return order


@inner
def new_index(step: np.void, request: Request) -> NewIndex:
    """The new entries of the step's edge set."""
    own = _edge_part(request, step, ENTRIES)
    owners = request.items[OWNER][own]
    far = request.items[FAR][own]
    ticks = request.items[TICK][own]
    weights = request.items[WEIGHT][own]
    count = len(owners)

    size = step["far_size"]
    new_times = request.items[TICK][part_of(request, PARTS_A_SET * step["far"] + TIMES)]
    old_times = array_at(step["far_times"], size, np.int64)
    far_times = end_to_end(new_times, ticks)
    numbers = np.empty(count, np.int64)
    keys = np.zeros(count, np.int64)
    for i in range(count):
        numbers[i] = far[i] - size if far[i] >= size else len(new_times) + i
        if step["far_times"]:
            if far[i] < size:
                far_times[numbers[i]] = old_times[far[i]]
            keys[i] = far_times[numbers[i]]
            if step["edge_times"]:
                keys[i] = max(keys[i], ticks[i])
        elif step["keys"]:
            keys[i] = ticks[i] if step["edge_times"] else weights[i]

    runs = np.zeros(count + 2, np.int64)
    runs[1] = count
    by_key = _order_within(runs[:2], keys)
    order = _picked(by_key, _order_within(runs[:2], _picked(owners, by_key)))
    owners = _picked(owners, order)
    keys = _picked(keys, order)
    ticks = _picked(ticks, order)
    heirs = part_of(request, PARTS_A_SET * step["near"] + HEIRS)
    has_heirs = heirs.stop > heirs.start
    numbers = _picked(numbers if has_heirs else far, order)
    num_runs = 0
    for i in range(count):
        if i + 1 == count or owners[i + 1] != owners[i]:
            num_runs += 1
            runs[num_runs] = i + 1
    index = Index(
        as_int32(numbers, I(0)),
        as_int32(_order_within(runs[: num_runs + 1], numbers), I(0)),
        keys[: count if step["visible_from"] else 0],
        ticks[: count if step["edge_times"] else 0],
        step["hop"] < 0,  # never in edge order; a literal False would compile the rules again
    )
    ranks = ticks if step["edge_times"] else keys
    if step["ranks_by_weight"]:
        ranks = _picked(weights, order)
    edges = _picked(request.items[EDGE][own], order)
    far_times = far_times[: len(far_times) if step["far_times"] else 0]
    first_far = size if has_heirs else I(0)
    return NewIndex(index, first_far, far_times, owners, _picked(far, order), edges, keys, ranks)


@inner
def read_only(array: Array, dtype: type) -> Array:
    """A view of the type that a graph's arrays have. The caller keeps `array` alive."""
    return array_at(I(array.ctypes.data), len(array), dtype)


@inner
def _hidden_pairs(step: np.void, request: Request, groups: Array) -> Hidden:
    own = _edge_part(request, step, HIDDEN)
    pair_groups = as_int32(request.items[PAIR_GROUP][own], I(0))
    return Hidden(
        as_int32(request.items[OWNER][own], I(0)),
        as_int32(request.items[FAR][own], I(0)),
        pair_groups if len(groups) else pair_groups[:0],
    )


@inner
def _late_nodes(
    step: np.void, request: Request, groups: Array, first: int, stop: int
) -> tuple[Array, Array]:
    """The far set's late seeds and heirs below `stop`, counted from `first`; and their groups."""
    own = part_of(request, PARTS_A_SET * step["far"] + LATE)
    ids = as_int32(request.items[NODE][own], first)
    own_groups = as_int32(request.items[GROUP][own], I(0))
    count = 0
    for i in range(len(ids)):
        if ids[i] + first < stop:
            ids[count] = ids[i]
            own_groups[count] = own_groups[i]
            count += 1
    return ids[:count], own_groups[: count if len(groups) else 0]


@inner
def old_eligible(
    step: np.void, request: Request, nodes: Array, groups: Array, num_seeds: int, limits: Limits
) -> tuple[Narrowed, bool]:
    """What the nodes may draw from the graph's index, and whether that is sound.

    No old entry touches an heir, since those are new.
    """
    firsts = np.zeros(len(nodes), np.int64)
    degrees = np.zeros(len(nodes), np.int64)
    indptr = array_at(step["indptr"], step["near_size"] + 1, np.int64)
    is_sound = True
    for i in range(len(nodes)):
        if nodes[i] < step["near_size"]:
            first, last = indptr[nodes[i]], indptr[nodes[i] + 1]
            if 0 <= first <= last <= step["num_entries"]:
                firsts[i] = first
                degrees[i] = last - first
            else:
                is_sound = False
    none = nodes[:0]
    index = index_of(step)
    heirs = Heirs(none, index.visible_from[:0])
    hidden = _hidden_pairs(step, request, groups)
    late, late_groups = _late_nodes(step, request, groups, I(0), step["far_size"])
    eligible = narrow_spans(
        index, firsts, degrees, nodes[:num_seeds], groups, limits, hidden, late, late_groups, heirs
    )
    return eligible, is_sound


@inner
def new_eligible(
    step: np.void,
    new: NewIndex,
    request: Request,
    nodes: Array,
    groups: Array,
    num_seeds: int,
    limits: Limits,
) -> Narrowed:
    """What the nodes may draw among the new entries."""
    firsts = np.empty(len(nodes), np.int64)
    degrees = np.empty(len(nodes), np.int64)
    for i in range(len(nodes)):
        firsts[i] = first_not_below(new.owners, 0, len(new.owners), I(nodes[i]))
        degrees[i] = first_not_below(new.owners, 0, len(new.owners), I(nodes[i]) + 1) - firsts[i]
    late, late_groups = _late_nodes(step, request, groups, new.first_far, I(1) << 31)
    heirs = part_of(request, PARTS_A_SET * step["near"] + HEIRS)
    none = nodes[:0]
    places = none
    if heirs.stop > heirs.start:
        heir_ids = as_int32(request.items[NODE][heirs], I(0))
        places = places_of_heirs(
            heir_ids, as_int32(request.items[GROUP][heirs], I(0)), nodes, groups
        )
    index = Index(
        read_only(new.arrays.neighbors, np.int32),
        read_only(new.arrays.by_neighbor, np.int32),
        read_only(new.arrays.visible_from, np.int64),
        read_only(new.arrays.edge_times, np.int64),
        new.arrays.in_edge_order,
    )
    return narrow_spans(
        index,
        firsts,
        degrees,
        nodes[:num_seeds],
        groups,
        limits,
        _hidden_pairs(step, request, groups),
        late,
        late_groups,
        Heirs(places, read_only(new.far_times, np.int64)),
    )
