"""The textbook pieces that several kernels share: binary search, a heap, and hash tables' slots."""

from graphfeed.kernels.jit import Array, U, helper
from graphfeed.kernels.random import GOLDEN


@helper
def first_not_below(values: Array, low: int, high: int, limit: int) -> int:
    """In the rising `values[low:high]`, the place of the first that reaches `limit`, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        if values[U(middle)] < limit:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def contains(values: Array, low: int, high: int, sought: int) -> bool:
    """Whether the rising `values[low:high]` have this one."""
    at = first_not_below(values, low, high, sought)
    return at < high and values[U(at)] == sought


@helper
def sink(heap: Array, place: int, size: int, value: float) -> None:
    """Put a value at a place of a heap whose greatest is first, and move it down as it needs."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and heap[U(child + 1)] > heap[U(child)]
        if heap[U(child)] <= value:
            break
        heap[U(place)] = heap[U(child)]
        place = child
    heap[U(place)] = value


@helper
def power_of_two(least: int) -> int:
    """The first that is not below `least`."""
    power = 1
    while power < least:
        power *= 2
    return power


@helper
def first_slot(key: int, mask: int) -> int:
    """Where a hash table of `mask + 1` slots begins to look for a key (Fibonacci hashing)."""
    return ((U(key) * GOLDEN) >> U(32)) & U(mask)
