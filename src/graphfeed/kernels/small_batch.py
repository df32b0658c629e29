"""Every hop of a small, uniform sample of one edge set, in one call.

It is made of the kernels that sampling/hops.py calls one by one, so the two give the same batch.
"""

import numpy as np

from graphfeed.kernels.basics import power_of_two
from graphfeed.kernels.gather import find_spans, repeat_rows
from graphfeed.kernels.jit import OK, Array, U, kernel
from graphfeed.kernels.neighbors import read_neighbors
from graphfeed.kernels.random import node_streams
from graphfeed.kernels.renumber import number_hashed
from graphfeed.kernels.uniform import draw_uniform, lay_out

IDS, REACHED, EXPANDED, SEED_ROWS = range(4)  # the rows of `out`
SALT, FANOUT, REPLACE = range(3)  # the columns of `hops`


@kernel
def sample_small_batch(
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
    """Sample around the examples' seeds. Returns False if the index is damaged.

    `ends` gets the number of nodes and then of edges, after the seeds and after each hop.
    """
    table = np.zeros(power_of_two(max(3 * out.shape[1], 64)), np.uint32)
    no_groups = np.empty(0, np.int32)
    ids = out[IDS]
    seeds = np.empty(len(examples), np.int32)
    for i in range(len(examples)):
        seeds[i] = seed_ids[U(examples[i])]
    start = edges = len(no_groups)  # zero; a literal one would compile each callee twice
    count = number_hashed(seeds, no_groups, table, ids, no_groups, start, out[SEED_ROWS])
    ends[0] = count
    ends[1] = 0
    limit = len(indptr) - 1
    for hop in range(len(hops)):
        frontier = ids[start:count]
        fanout = hops[hop, FANOUT]
        replace = hops[hop, REPLACE] != 0
        starts = np.empty(len(frontier), np.int64)
        counts = np.empty(len(frontier), np.int64)
        if find_spans(indptr, len(neighbors), frontier, starts, counts) != OK:
            return False
        offsets = lay_out(counts, fanout, replace)
        states = node_streams(key, hops[hop, SALT], examples, no_groups, frontier)
        stop = edges + offsets[-1]
        reached = np.empty(offsets[-1], np.int32)
        drawn = positions[edges:stop]
        draw_uniform(starts, counts, states, offsets, fanout, replace, drawn)
        if not read_neighbors(neighbors, limit, drawn, reached):
            return False
        repeat_rows(offsets, start, out[EXPANDED][edges:stop])
        start = count
        rows = out[REACHED][edges:stop]
        count = number_hashed(reached, no_groups, table, ids, no_groups, count, rows)
        edges = stop
        ends[2 * hop + 2] = count
        ends[2 * hop + 3] = edges
    return True
