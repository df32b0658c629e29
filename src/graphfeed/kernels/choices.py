"""Draws from spans that have exceptions.

Node `i` may draw `starts[i]:starts[i] + counts[i]`, less its `skips`, plus its `extras`, which lie
beyond that span. Each of the two is rising positions with offsets by node, or two empty arrays.
The draws of ranked.py and weighted.py take the same arguments.
"""

from graphfeed.kernels.jit import Array, U, helper, kernel


@helper
def run_bounds(offsets: Array, i: int) -> tuple[int, int]:
    """Where node `i`'s skips or extras start and end."""
    return (offsets[U(i)], offsets[U(i + 1)]) if len(offsets) else (0, 0)


@helper
def longest_run(offsets: Array) -> int:
    """The length of the longest run."""
    most = 0
    for i in range(len(offsets) - 1):
        most = max(most, offsets[U(i + 1)] - offsets[i])
    return most


@helper
def past_exceptions(position: int, stop: int, skips: Array, extras: Array) -> int:
    """Where a draw really is that took one node's eligible entries for an unbroken span."""
    unskipped = stop - len(skips)
    if position >= unskipped:
        return extras[position - unskipped]
    # Count the skips that come before it, by binary search, and move past them.
    low, high = 0, len(skips)
    while low < high:
        middle = (low + high) >> 1
        if skips[middle] - middle <= position:
            low = middle + 1
        else:
            high = middle
    return position + low


@kernel
def apply_exceptions(
    starts: Array,
    counts: Array,
    skip_offsets: Array,
    skips: Array,
    extra_offsets: Array,
    extras: Array,
    offsets: Array,
    positions: Array,
) -> None:
    """Move draws that took the eligible entries for one unbroken span to where those really are."""
    for i in range(len(starts)):
        skip, skip_end = run_bounds(skip_offsets, i)
        extra, extra_end = run_bounds(extra_offsets, i)
        if skip == skip_end and extra == extra_end:
            continue
        stop = starts[i] + counts[i]
        own_skips = skips[skip:skip_end]
        own_extras = extras[extra:extra_end]
        for at in range(offsets[i], offsets[i + 1]):
            positions[at] = past_exceptions(positions[at], stop, own_skips, own_extras)


@kernel
def take_last(starts: Array, counts: Array, offsets: Array, positions: Array) -> None:
    """The end of each span, backwards."""
    for i in range(len(starts)):
        for j in range(offsets[U(i + 1)] - offsets[i]):
            positions[U(offsets[i] + j)] = starts[i] + counts[i] - 1 - j
