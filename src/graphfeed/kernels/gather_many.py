"""Copy rows of many arrays in one call."""

import numpy as np

from graphfeed.kernels.gather import CACHE_LINE, gather_rows
from graphfeed.kernels.intrinsics import array_at
from graphfeed.kernels.jit import OK, Array, kernel, record_of

# An array of `size` rows of `width` bytes, which takes the rows of `table`.
SOURCE = record_of("table address size width")
LEFT_OUT = -1


@kernel
def lay_out_many(sources: Array, tables: Array, most_bytes: int, starts: Array) -> int:
    """Write where each source's rows go in one array of bytes. Returns the length of that.

    A row of `tables` begins with where that table's rows start, and how many there are. A source is
    `LEFT_OUT` if it would give `most_bytes` or more.
    """
    total = 0
    for i in range(len(sources)):
        size = tables[sources[i]["table"], 1] * sources[i]["width"]
        starts[i] = total if size < most_bytes else LEFT_OUT
        if size < most_bytes:
            total += (size + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
    return total


@kernel
def gather_many(sources: Array, tables: Array, rows: Array, starts: Array, out: Array) -> None:
    """Copy each source's rows to its place. One that lacks a row is `LEFT_OUT` too."""
    for i in range(len(sources)):
        source = sources[i]
        if starts[i] == LEFT_OUT:
            continue
        first = tables[source["table"], 0]
        own_rows = rows[first : first + tables[source["table"], 1]]
        values = array_at(source["address"], source["size"] * source["width"], np.uint8)
        target = out[starts[i] : starts[i] + len(own_rows) * source["width"]]
        if gather_rows(values, source["size"], source["width"], own_rows, target) != OK:
            starts[i] = LEFT_OUT
