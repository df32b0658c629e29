"""Every hop of a batch, over any number of sets, in one call and so without the GIL.

It is made of the kernels that sampling/hops.py calls one by one, so the two give the same batch.

A hop has two passes. The first finds what each step may draw, and so how much room the hop needs.
The batch so far then moves to arrays with that room, and the second pass draws into them. Earlier
hops take turns with two scratch arenas, and the last writes to the batch's own memory. So the last
hop, which is most of a batch, is never copied.
"""

from typing import NamedTuple

import numpy as np

from graphfeed.kernels.choices import apply_exceptions, take_last
from graphfeed.kernels.eligible import (
    Heirs,
    Hidden,
    Index,
    Limits,
    Narrowed,
    count_eligible,
    narrow_spans,
    places_of_heirs,
)
from graphfeed.kernels.gather import find_spans, gather_rows, repeat_rows, repeat_values
from graphfeed.kernels.intrinsics import array_at, writable_array_at
from graphfeed.kernels.jit import OK, Array, I, U, helper, inner, kernel, record_of
from graphfeed.kernels.neighbors import read_neighbors
from graphfeed.kernels.packed import (
    Arena,
    Arenas,
    Packed,
    Sizes,
    cut_narrow,
    cut_wide,
    moved,
    place_in,
)
from graphfeed.kernels.random import node_streams
from graphfeed.kernels.renumber import (
    MOST_ROWS,
    forget_rows,
    number_direct,
    number_hashed,
    slots_for,
)
from graphfeed.kernels.uniform import draw_uniform, lay_out

# The plan, as tables of records. An array is given by its address, which is 0 if there is none.
STEP = record_of("hop edge_set fanout replace takes_last salt")
EDGE_SET = record_of(
    "near far outward wants_ids num_entries in_edge_order "
    "indptr neighbors ids by_neighbor visible_from edge_times far_times"
)
NODE_SET = record_of("size direct_table base")

START, STOP = range(2)  # the columns of `spans`
NODES, EDGES, EVEN_HOPS, ODD_HOPS = range(4)  # the arenas, in the order of `memory` and `used`
DONE, NEEDS_MEMORY, FAILED = range(3)

# The columns of the layouts, which have a row a set. Both begin with where the set's ids start in
# its arena, and how many there are. Each other start is counted in the items of its own array.
IDS, SIZE = range(2)
GROUPS, ENDS = range(2, 4)  # of nodes; from ENDS on, the rows after the seeds and after each hop
REACHED, EXPANDED, POSITIONS, OFFSETS, HOP_SIZES = range(2, 7)  # of edges; then a size each hop


class BySet(NamedTuple):
    """Nodes of several sets, end to end. Set `i` has `spans[i, START]:spans[i, STOP]`."""

    spans: Array
    ids: Array
    groups: Array  # empty unless the batch is disjoint


class PackedRules(NamedTuple):
    """What the batch may not see. The ends of hidden pairs are listed by edge set."""

    limits: Limits
    late_seeds: BySet
    hidden_src: BySet
    hidden_dst: Array
    between_seeds: bool
    heirs: BySet


class _Work(NamedTuple):
    """What all steps of a batch share."""

    edge_sets: Array
    node_sets: Array
    layered: bool
    disjoint: bool
    examples: Array
    key: int
    sizes: Sizes  # so far
    node_layout: Array


class _Planned(NamedTuple):
    """A step after the first pass. Its frontier is the rows from `first_row` on."""

    step: int
    first_row: int
    eligible: Narrowed
    totals: Array
    offsets: Array


@helper
def _span_of(nodes: BySet, number: int) -> slice:
    return slice(nodes.spans[number, START], nodes.spans[number, STOP])


@helper
def _rows_of(batch: Packed, node_set: int, first: int, count: int) -> slice:
    start = batch.node_starts[node_set] + first
    return slice(start, start + count)


@inner
def index_of(edges: np.void) -> Index:
    """The arrays whose addresses a record has."""
    size = edges["num_entries"]
    return Index(
        array_at(edges["neighbors"], size, np.int32),
        array_at(edges["by_neighbor"], size if edges["by_neighbor"] else 0, np.int32),
        array_at(edges["visible_from"], size if edges["visible_from"] else 0, np.int64),
        array_at(edges["edge_times"], size if edges["edge_times"] else 0, np.int64),
        edges["in_edge_order"] != 0,
    )


@inner
def _heirs_among(
    heirs: BySet, edges: np.void, node_sets: Array, nodes: Array, groups: Array
) -> Heirs:
    own = _span_of(heirs, edges["near"])
    num_far_times = node_sets[edges["far"]]["size"] if edges["far_times"] else 0
    return Heirs(
        places_of_heirs(heirs.ids[own], heirs.groups[own], nodes, groups),
        array_at(edges["far_times"], num_far_times, np.int64),
    )


@inner
def _plan_step(
    work: _Work, batch: Packed, steps: Array, at: int, rules: PackedRules | None, scratch: Arena
) -> tuple[_Planned, bool]:
    """What each node of a step's frontier may draw, and how often; and whether the index is sound.

    Numba compiles no branch on `rules` for a task that has none.
    """
    step = steps[at]
    hop = step["hop"]
    edges = work.edge_sets[step["edge_set"]]
    ends = work.node_layout[edges["near"], ENDS:]
    first_row = 0 if work.layered or hop == 0 else ends[hop - 1]
    frontier = _rows_of(batch, edges["near"], first_row, ends[hop] - first_row)
    nodes = batch.ids[frontier]
    firsts = cut_wide(scratch, len(nodes))
    totals = cut_wide(scratch, len(nodes))
    none = firsts[:0]
    eligible = Narrowed(firsts, totals, none, none, none, none)
    indptr = array_at(edges["indptr"], work.node_sets[edges["near"]]["size"] + 1, np.int64)
    if find_spans(indptr, edges["num_entries"], nodes, firsts, totals) != OK:
        return _Planned(at, first_row, eligible, totals, none), False
    if rules is not None:
        pairs = _span_of(rules.hidden_src, step["edge_set"])
        hidden = Hidden(
            rules.hidden_dst[pairs], rules.hidden_src.ids[pairs], rules.hidden_src.groups[pairs]
        )
        if edges["outward"]:
            hidden = Hidden(hidden.far, hidden.near, hidden.groups)
        seeds = nodes[: max(ends[0] - first_row, 0)] if rules.between_seeds else nodes
        hides_pairs = len(hidden.near) > 0 and len(seeds) > 0
        cuts_by_time = len(rules.limits.before) > 0 and edges["visible_from"] != 0
        if len(nodes) and (hides_pairs or cuts_by_time):
            late = _span_of(rules.late_seeds, edges["far"])
            groups = batch.groups[frontier]
            eligible = narrow_spans(
                index_of(edges),
                firsts,
                totals,
                seeds,
                groups,
                rules.limits,
                hidden,
                rules.late_seeds.ids[late],
                rules.late_seeds.groups[late],
                _heirs_among(rules.heirs, edges, work.node_sets, nodes, groups),
            )
            totals = count_eligible(eligible.counts, eligible.skip_offsets, eligible.extra_offsets)
    offsets = lay_out(totals, step["fanout"], step["replace"] != 0)
    return _Planned(at, first_row, eligible, totals, offsets), True


@inner
def _direct_table(nodes: np.void) -> Array:
    table: Array = writable_array_at(nodes["direct_table"], nodes["size"], np.uint32)
    return table


@inner
def _number(
    work: _Work, batch: Packed, node_set: int, hashed: Array, ids: Array, groups: Array, rows: Array
) -> None:
    """Write the rows of some ids, and add the new ones to their node set."""
    nodes = work.node_sets[node_set]
    own = slice(batch.node_starts[node_set], batch.node_starts[node_set + 1])
    count = work.sizes.nodes[node_set]
    if nodes["direct_table"]:
        count = number_direct(ids, _direct_table(nodes), nodes["base"], batch.ids[own], count, rows)
    else:
        count = number_hashed(ids, groups, hashed, batch.ids[own], batch.groups[own], count, rows)
    work.sizes.nodes[node_set] = count


@inner
def _hashed_tables(
    work: _Work, old: Packed, batch: Packed, incoming: Array, scratch: Arena
) -> list[Array]:
    """A new table for each set that gets nodes and has no direct one; for the others, none."""
    tables = []
    for number in range(len(incoming)):
        is_needed = incoming[number] > 0 and work.node_sets[number]["direct_table"] == 0
        room = batch.node_starts[number + 1] - batch.node_starts[number]
        table = cut_narrow(scratch, slots_for(room) if is_needed else 0).view(np.uint32)
        tables.append(table)
        if is_needed:
            for i in range(len(table)):
                table[i] = 0
            # It learns the nodes so far, which get the rows that they had.
            known = _rows_of(old, number, 0, work.sizes.nodes[number])
            rows = cut_narrow(scratch, work.sizes.nodes[number])
            work.sizes.nodes[number] = 0
            _number(work, batch, number, table, old.ids[known], old.groups[known], rows)
    return tables


@inner
def _draw_step(
    work: _Work,
    batch: Packed,
    step: np.void,
    plan: _Planned,
    rules: PackedRules | None,
    hashed: Array,
    scratch: Arena,
) -> bool:
    """Draw a step's edges into the batch, and number what they reach. False if that is damaged."""
    edge_set = step["edge_set"]
    edges = work.edge_sets[edge_set]
    offsets = plan.offsets
    eligible = plan.eligible
    frontier = _rows_of(batch, edges["near"], plan.first_row, len(plan.totals))
    groups = batch.groups[frontier]
    start = batch.edge_starts[edge_set] + work.sizes.edges[edge_set]
    drawn = slice(start, start + offsets[-1])
    positions = batch.positions[drawn]
    if step["takes_last"]:
        take_last(eligible.starts, plan.totals, offsets, positions)
    else:
        states = node_streams(work.key, step["salt"], work.examples, groups, batch.ids[frontier])
        replace = step["replace"] != 0
        fanout = step["fanout"]
        draw_uniform(eligible.starts, plan.totals, states, offsets, fanout, replace, positions)
    has_exceptions = len(eligible.skips) > 0 or len(eligible.extras) > 0
    if rules is not None and has_exceptions:
        starts, counts, skip_offsets, skips, extra_offsets, extras = eligible
        apply_exceptions(
            starts, counts, skip_offsets, skips, extra_offsets, extras, offsets, positions
        )

    rows = batch.reached[drawn]
    neighbors = array_at(edges["neighbors"], edges["num_entries"], np.int32)
    reached = cut_narrow(scratch, len(rows)) if len(hashed) else rows  # a direct table overwrites
    if not read_neighbors(neighbors, work.node_sets[edges["far"]]["size"], positions, reached):
        return False
    reached_groups = cut_narrow(scratch, len(rows) if work.disjoint else 0)
    repeat_values(offsets, groups, reached_groups)
    _number(work, batch, edges["far"], hashed, reached, reached_groups, rows)
    if not work.layered:
        repeat_rows(offsets, plan.first_row, batch.expanded[drawn])
    start = batch.offset_starts[edge_set] + work.sizes.offsets[edge_set]
    for i in range(len(offsets)):
        batch.offsets[U(start + i)] = offsets[i]
    work.sizes.edges[edge_set] += len(rows)
    work.sizes.offsets[edge_set] += len(offsets)
    return True


@helper
def _write_layouts(work: _Work, batch: Packed, arenas: Arenas, edge_layout: Array) -> None:
    for number in range(len(work.node_layout)):
        start = batch.node_starts[number]
        work.node_layout[number, IDS] = start + place_in(arenas.nodes, batch.ids)
        work.node_layout[number, SIZE] = work.sizes.nodes[number]
        work.node_layout[number, GROUPS] = start + place_in(arenas.nodes, batch.groups)
    for number in range(len(edge_layout)):
        start = batch.edge_starts[number]
        edge_layout[number, IDS] = start + place_in(arenas.edges, batch.edge_ids)
        edge_layout[number, SIZE] = work.sizes.edges[number]
        edge_layout[number, REACHED] = start + place_in(arenas.edges, batch.reached)
        edge_layout[number, EXPANDED] = start + place_in(arenas.edges, batch.expanded)
        edge_layout[number, POSITIONS] = start + place_in(arenas.edges, batch.positions)
        start = batch.offset_starts[number]
        edge_layout[number, OFFSETS] = start + place_in(arenas.edges, batch.offsets)


@inner
def _empty_direct_tables(work: _Work) -> None:
    for number in range(len(work.node_sets)):
        nodes = work.node_sets[number]
        if nodes["direct_table"]:
            nodes["base"] = forget_rows(
                _direct_table(nodes), nodes["base"], work.sizes.nodes[number]
            )


@kernel
def expand_batch(
    steps: Array,
    edge_sets: Array,
    node_sets: Array,
    layered: bool,
    seeds: BySet,
    examples: Array,
    key: int,
    rules: PackedRules | None,
    memory: tuple[Array, Array, Array, Array],
    used: Array,
    seed_rows: Array,
    node_layout: Array,
    edge_layout: Array,
) -> int:
    """Draw a batch into `memory`, and say in the layouts where its arrays are.

    `used` gets the words that each arena must have. If the batch's own have fewer, the result is
    NEEDS_MEMORY. It is FAILED if an index is damaged, or the batch is too large.
    """
    num_hops = edge_layout.shape[1] - HOP_SIZES
    wants_ids = False
    for number in range(len(edge_sets)):
        wants_ids |= edge_sets[number]["wants_ids"] != 0
        for hop in range(num_hops):
            edge_layout[number, HOP_SIZES + hop] = 0
    disjoint = len(seeds.groups) > 0
    sizes = Sizes(
        np.zeros(len(node_sets), np.int64),
        np.zeros(len(edge_sets), np.int64),
        np.zeros(len(edge_sets), np.int64),
    )
    work = _Work(edge_sets, node_sets, layered, disjoint, examples, key, sizes, node_layout)
    for arena in range(len(used)):
        used[arena] = 0
    own_arenas = Arenas(
        Arena(memory[NODES], used[NODES:]),
        Arena(memory[EDGES], used[EDGES:]),
    )
    none = seed_rows[:0]
    batch = Packed(used, none, none, used, none, none, none, used, used, used)  # nothing yet

    for hop in range(-1, num_hops):  # the seeds are numbered as a hop before the first
        turn = ODD_HOPS if hop % 2 else EVEN_HOPS
        scratch = Arena(memory[turn], np.zeros(1, np.int64))
        incoming = np.zeros(len(node_sets), np.int64)
        rooms = Sizes(sizes.nodes.copy(), sizes.edges.copy(), sizes.offsets.copy())

        plans = []
        for at in range(len(steps)):
            if steps[at]["hop"] == hop:
                plan, is_sound = _plan_step(work, batch, steps, at, rules, scratch)
                if not is_sound:
                    return FAILED
                if plan.offsets[-1]:
                    plans.append(plan)
                    edge_set = steps[at]["edge_set"]
                    edge_layout[edge_set, HOP_SIZES + hop] = plan.offsets[-1]
                    incoming[edge_sets[edge_set]["far"]] += plan.offsets[-1]
                    rooms.edges[edge_set] += plan.offsets[-1]
                    rooms.offsets[edge_set] += len(plan.offsets)

        for number in range(len(node_sets)):
            if hop < 0:
                incoming[number] = len(seeds.ids[_span_of(seeds, number)])
            most = sizes.nodes[number] + incoming[number]
            if most >= MOST_ROWS:
                return FAILED
            if not disjoint:
                most = min(most, node_sets[number]["size"])
            rooms.nodes[number] = most + 1  # numbering writes one past its last row
        is_last = hop == num_hops - 1
        arenas = own_arenas if is_last else Arenas(scratch, scratch)
        old = batch
        batch = moved(old, sizes, rooms, disjoint, layered, is_last and wants_ids, arenas)
        if used[NODES] > len(memory[NODES]) or used[EDGES] > len(memory[EDGES]):
            _empty_direct_tables(work)
            return NEEDS_MEMORY

        hashed = _hashed_tables(work, old, batch, incoming, scratch)
        if hop < 0:
            for number in range(len(node_sets)):
                own = _span_of(seeds, number)
                ids = seeds.ids[own]
                _number(work, batch, number, hashed[number], ids, seeds.groups[own], seed_rows[own])
        for plan in plans:
            step = steps[plan.step]
            table = hashed[edge_sets[step["edge_set"]]["far"]]
            if not _draw_step(work, batch, step, plan, rules, table, scratch):
                return FAILED
        for number in range(len(node_sets)):
            node_layout[number, ENDS + hop + 1] = sizes.nodes[number]
        used[turn] = max(used[turn], scratch.used[0])

    _empty_direct_tables(work)
    _write_layouts(work, batch, own_arenas, edge_layout)
    return DONE


@kernel
def find_edge_ids(edge_sets: Array, edge_layout: Array, words: Array) -> bool:
    """Write the edge rows of a batch's draws, for the sets that want them. False if damaged."""
    for number in range(len(edge_sets)):
        edges = edge_sets[number]
        if not edges["wants_ids"]:
            continue
        place = edge_layout[number]
        positions = words[place[POSITIONS] : place[POSITIONS] + place[SIZE]]
        out = words.view(np.int32)[place[IDS] : place[IDS] + place[SIZE]]
        if not edges["ids"]:
            for i in range(len(positions)):
                out[i] = positions[i]
            continue
        size = edges["num_entries"]
        source = array_at(edges["ids"], 4 * size, np.uint8)
        if gather_rows(source, size, I(4), positions, out.view(np.uint8)) != OK:
            return False
    return True
