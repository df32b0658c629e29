"""Loops over whole small graphs: placing them in a batch, padding it, and packing an epoch."""

import numpy as np

from graphfeed.kernels.intrinsics import copy_bytes, prefetch
from graphfeed.kernels.jit import OK, Array, I, U, helper, interruptible, kernel

WINDOW = 24  # graphs ahead from which a batch's last ones are chosen


@kernel
def place_runs(offsets: Array, limit: int, picks: Array, places: Array) -> int:
    """Write where each picked run starts, in `places[0]`, and where it lands, in `places[1]`.

    Returns the total, or `~i` if run `i` does not lie within `limit` rows.
    """
    for i in range(len(picks)):
        prefetch(offsets, picks[i])
    total = 0
    for i in range(len(picks)):
        if U(I(picks[i])) >= U(len(offsets) - 1):
            return ~i
        start, stop = offsets[U(picks[i])], offsets[U(picks[i] + 1)]
        if not 0 <= start <= stop <= limit:
            return ~i
        places[0, i], places[1, i] = start, total
        total += stop - start
    places[1, len(picks)] = total
    return total


@helper
def _move_end(ends: Array, edges: Array, nodes: Array, out: Array) -> int:
    """Copy one end of each run of edges, moved as far as its graph's nodes were.

    `edges` and `nodes` are as `place_runs` writes them. Prefetching runs eight ahead.
    """
    count = edges.shape[1] - 1
    for i in range(-8, count):
        if i + 8 < count:
            for line in range(0, min(edges[1, i + 9] - edges[1, i + 8] + 15, 128), 16):
                prefetch(ends, edges[0, i + 8] + line)
        if i >= 0:
            start, at, first, base = edges[0, i], edges[1, i], nodes[0, i], nodes[1, i]
            size, outside = U(nodes[1, i + 1] - base), False
            for j in range(edges[1, i + 1] - at):
                local = ends[U(start + j)] - first
                outside |= U(local) >= size
                out[U(at + j)] = local + base
            if outside:
                return i
    return OK


@kernel
def move_ends(
    src: Array,
    dst: Array,
    edges: Array,
    src_nodes: Array,
    dst_nodes: Array,
    out_src: Array,
    out_dst: Array,
) -> int:
    """Copy placed runs of edges, pointed at the placed nodes.

    Returns OK, or a run that leaves them.
    """
    return max(_move_end(src, edges, src_nodes, out_src), _move_end(dst, edges, dst_nodes, out_dst))


@kernel
def pad_ends(
    src: Array,
    dst: Array,
    src_first: int,
    src_stop: int,
    dst_first: int,
    dst_stop: int,
    out_src: Array,
    out_dst: Array,
) -> None:
    """Copy the real edges, then spread padding edges over the padding nodes, in order of `dst`."""
    for i in range(len(src)):
        out_src[i], out_dst[i] = src[i], dst[i]
    extra, sources, targets = len(out_src) - len(src), src_stop - src_first, dst_stop - dst_first
    # Deal the edges evenly to the destinations without dividing, as Bresenham draws a line. The
    # source is one node further on, so that an edge is no loop where that can be helped.
    place = share = 0
    other = 1 % sources
    for i in range(len(src), len(out_src)):
        out_src[U(i)], out_dst[U(i)] = src_first + other, dst_first + place
        share += targets
        while share >= extra:
            share, place, other = share - extra, place + 1, other + 1 if other + 1 < sources else 0


@kernel
def spread_runs(source: Array, width: int, bounds: Array, size: int, out: Array) -> None:
    """Copy each run of rows to the start of its own `size` rows, and zero the rest."""
    for run in range(len(bounds) - 1):
        start, length = run * size * width, (bounds[run + 1] - bounds[run]) * width
        copy_bytes(out, start, source, bounds[run] * width, length)
        for at in range(start + length, start + size * width):
            out[U(at)] = 0


@kernel
def cut_ends(
    src: Array,
    dst: Array,
    bounds: Array,
    size: int,
    src_bounds: Array,
    src_size: int,
    dst_bounds: Array,
    dst_size: int,
    out_src: Array,
    out_dst: Array,
) -> None:
    """Make each run's ends count from its own first nodes, in place; with a `size`, pad them
    out."""
    for run in range(len(bounds) - 1):
        own_src, own_dst = src[bounds[run] : bounds[run + 1]], dst[bounds[run] : bounds[run + 1]]
        src_first, dst_first = src_bounds[run], dst_bounds[run]
        for i in range(len(own_src)):
            own_src[i] -= src_first
            own_dst[i] -= dst_first
        if size > 0:
            src_count, dst_count = src_bounds[run + 1] - src_first, dst_bounds[run + 1] - dst_first
            to_src, to_dst = (
                out_src[run * size : (run + 1) * size],
                out_dst[run * size : (run + 1) * size],
            )
            pad_ends(own_src, own_dst, src_count, src_size, dst_count, dst_size, to_src, to_dst)


@helper
def _waste(sizes: Array, room: Array, scale: Array, one: int, other: int) -> float:
    """The share of a batch left empty by adding one or two graphs; huge if they do not fit."""
    waste = 0.0
    for axis in range(len(room)):
        left = room[axis] - sizes[U(one), axis] - (sizes[U(other), axis] if other != one else 0)
        waste += left * scale[axis] if left >= 0 else 1e9
    return waste


@helper
def _take_next(order: Array, sizes: Array, room: Array, at: int, chosen: int) -> None:
    """Swap a graph into the next place, and count it against the room."""
    order[at], order[chosen] = order[chosen], order[at]
    for axis in range(len(room)):
        sizes[at, axis], sizes[chosen, axis] = sizes[chosen, axis], sizes[at, axis]
        room[axis] -= sizes[at, axis]


@interruptible
@kernel
def pack(
    order: Array, sizes: Array, capacity: Array, means: Array, most: int, reorder: bool
) -> Array:
    """Cut `order` into batches of at most `most` graphs within `capacity`; returns their offsets.

    `sizes` has a row for each place in `order`. With `reorder`, a batch ends with the one or two of
    the next graphs that fill it best, and both arrays are changed to match.
    """
    starts, count, at = np.empty(len(order) + 1, np.int64), 0, 0
    room, scale = capacity.copy(), np.empty(len(capacity))
    for axis in range(len(room)):
        scale[axis] = 1 / max(capacity[axis], 1)
    while at < len(order):
        starts[count], count, full = at, count + 1, min(at + most, len(order))
        for axis in range(len(room)):
            room[axis] = capacity[axis]
        _take_next(order, sizes, room, at, at)
        at += 1
        while at < full:
            fits = roomy = True
            for axis in range(len(room)):
                fits &= sizes[at, axis] <= room[axis]
                roomy &= sizes[at, axis] + 1.25 * means[axis] <= room[axis]
            first = second = at
            # While there is room for a typical graph after this one, keep the order. Near the end,
            # try each one and each two of the next graphs.
            if reorder and not (roomy or (fits and at + 1 == full)):
                best, stop = 1e8, min(at + WINDOW, len(order))
                for one in range(at, stop):
                    for other in range(one, stop if at + 1 < full else one + 1):
                        waste = _waste(sizes, room, scale, one, other)
                        if waste < best:
                            best, first, second = waste, one, other
                fits = best < 1e8
            if not fits:
                break
            _take_next(order, sizes, room, at, first)
            at += 1
            if second != first:
                _take_next(order, sizes, room, at, second)
                at += 1
    starts[count] = len(order)
    return starts[: count + 1].copy()
