"""A whole uniform walk over one edge set in one call, made of the kernels that `Walker` calls."""

import numpy as np

from graphfeed.kernels.gather import find_spans, repeat_rows
from graphfeed.kernels.jit import OK, Array, U, kernel
from graphfeed.kernels.random import node_streams
from graphfeed.kernels.renumber import number_hashed
from graphfeed.kernels.uniform import draw_uniform, lay_out

IDS, REACHED, EXPANDED, SEED_ROWS = range(4)  # the rows of `out`


@kernel
def short_walk(
    indptr: Array,
    neighbors: Array,
    seed_ids: Array,
    examples: Array,
    key: int,
    hops: Array,
    out: Array,
    positions: Array,
    ends: Array,
) -> bool:
    """Walk from the examples' seeds. `hops` has a salt, a fanout and a `replace` flag for each.

    `ends` gets the nodes and edges after the seeds and after each hop. False if the index is
    damaged.
    """
    slots = 64
    while slots < 3 * out.shape[1]:
        slots *= 2
    table, no_groups, ids = np.zeros(slots, np.uint32), np.empty(0, np.int32), out[IDS]
    seeds = np.empty(len(examples), np.int32)
    for i in range(len(examples)):
        seeds[i] = seed_ids[U(examples[i])]
    start = edges = len(no_groups)  # zero; a literal one would compile each callee twice
    count = number_hashed(seeds, no_groups, table, ids, no_groups, start, out[SEED_ROWS])
    ends[0], ends[1] = count, 0
    for hop in range(len(hops)):
        frontier, fanout, replace = ids[start:count], hops[hop, 1], hops[hop, 2] != 0
        starts, counts = np.empty(len(frontier), np.int64), np.empty(len(frontier), np.int64)
        if find_spans(indptr, len(neighbors), frontier, starts, counts) != OK:
            return False
        offsets = lay_out(counts, fanout, replace)
        states = node_streams(key, hops[hop, 0], examples, no_groups, frontier)
        stop, reached = edges + offsets[-1], np.empty(offsets[-1], np.int32)
        drawn, nodes = positions[edges:stop], len(indptr) - 1
        if (
            draw_uniform(
                starts, counts, states, offsets, fanout, replace, neighbors, nodes, drawn, reached
            )
            != OK
        ):
            return False
        repeat_rows(offsets, start, out[EXPANDED][edges:stop])
        start = count
        count = number_hashed(
            reached, no_groups, table, ids, no_groups, count, out[REACHED][edges:stop]
        )
        ends[2 * hop + 2], ends[2 * hop + 3], edges = count, stop, stop
    return True
