"""Recycle large arrays once nothing refers to them: fresh pages cost as much as filling them."""

import math
import threading
import weakref
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphfeed.kernels.jit import Array, hold_over_fork

SMALLEST_POOLED = 1 << 18  # bytes; malloc recycles smaller blocks well
ALIGNMENT = 64

# Buffers come in four sizes to each doubling, so that a free one is found without a search.
SIZES = [quarters << shift for shift in range(64) for quarters in (4, 5, 6, 7)]
SIZES_THAT_FIT = 4  # so an array never takes a buffer of more than twice its size

_lock = threading.Lock()
hold_over_fork(_lock)


def buffer_size(size: int) -> int:
    """The least of `SIZES` that holds so many bytes."""
    return SIZES[bisect_left(SIZES, size)]


def plain_bytes(size: int) -> Array:
    """Ordinary memory, aligned to a cache line. Its headroom costs nothing until it is touched."""
    return _aligned(buffer_size(size + size // 4))


def _aligned(least: int) -> Array:
    owner = np.empty(least + ALIGNMENT, np.uint8)
    return owner[-owner.ctypes.data % ALIGNMENT :]


class _Loan(weakref.ref[Array]):
    """A buffer, and a weak reference to the array as which it was last lent."""

    __slots__ = ("batch", "memory", "size_class", "thread")
    memory: memoryview
    size_class: int  # its place in `SIZES`
    batch: int
    thread: int


class BufferPool:
    """The memory of the last `window` batches. No call's cost grows with their number.

    A buffer is lent as an array that every view, tensor or slice of it keeps alive, and is free
    only when that array has died. Older buffers are forgotten, and go with their last user.

    `allocate(size)` gives at least `buffer_size(size)` bytes, aligned to a cache line.
    """

    def __init__(self, window: int, allocate: Callable[[int], Array] = plain_bytes) -> None:
        self._window = window
        self._allocate = allocate
        self._lent: dict[int, _Loan] = {}  # by their ids
        self._returned: deque[_Loan] = deque()  # an array may die on any thread, and at any time
        self._free: dict[int, dict[int, list[_Loan]]] = {}  # by size class, and by last thread
        self._batches = 0
        self._next_forgetting = 0

    @contextmanager
    def serving(self, batches: int) -> Iterator[None]:
        """Serve this thread's calls of `empty` while it builds that many new batches."""
        with _lock:
            self._batches += batches
            if self._batches > self._next_forgetting and batches:
                window = self._window * batches
                self._forget(before=self._batches - window)
                self._next_forgetting = self._batches + window // 4
        outer = _current.pool
        _current.pool = self
        try:
            yield
        finally:
            _current.pool = outer

    def lend(self, size: int) -> Array:
        """So many bytes, aligned to a cache line."""
        thread = threading.get_ident()
        with _lock:
            last = self._take_free(bisect_left(SIZES, size), thread)
        if last is None:
            memory = self._allocate(size).data
            size_class = bisect_right(SIZES, len(memory)) - 1
        else:
            memory = last.memory
            size_class = last.size_class
        lease = np.frombuffer(memory, np.uint8, size)
        loan = _Loan(lease, self._returned.append)
        loan.memory = memory
        loan.size_class = size_class
        loan.batch = self._batches
        loan.thread = thread
        self._lent[id(loan)] = loan
        return lease

    def _take_free(self, size_class: int, thread: int) -> _Loan | None:
        """If possible the one that this thread used last, which its core may still have cached."""
        while self._returned:
            loan = self._returned.popleft()
            if self._lent.pop(id(loan), None) is not None:
                self._file(loan)
        for fitting in range(size_class, size_class + SIZES_THAT_FIT):
            if by_thread := self._free.get(fitting):
                if thread not in by_thread:
                    thread = next(reversed(by_thread))
                loans = by_thread[thread]
                if len(loans) == 1:
                    del by_thread[thread]
                return loans.pop()
        return None

    def _file(self, loan: _Loan) -> None:
        self._free.setdefault(loan.size_class, {}).setdefault(loan.thread, []).append(loan)

    def _forget(self, before: int) -> None:
        """Let go of the buffers that were last lent before this batch."""
        for key, loan in self._lent.copy().items():  # `lend` adds to it without the lock
            if loan.batch < before:
                del self._lent[key]
        free = [loans for by_thread in self._free.values() for loans in by_thread.values()]
        self._free = {}
        for loans in free:
            for loan in loans:
                if loan.batch >= before:
                    self._file(loan)


class _Current(threading.local):
    pool: BufferPool | None = None
    lent = 0
    kept: list[Any] | None = None


_current = _Current()


def bytes_lent() -> int:
    """All that pools have lent to this thread so far."""
    return _current.lent


@contextmanager
def kept_in(kept: list[Any]) -> Iterator[None]:
    """Add each buffer that this thread is lent to a list, which keeps it from being recycled."""
    outer = _current.kept
    _current.kept = kept
    try:
        yield
    finally:
        _current.kept = outer


def empty(shape: int | tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """As `np.empty`, but from the pool that serves this thread, if there is one.

    A large array starts on a cache line, which lets JAX take it without a copy.
    """
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * dtype.itemsize
    if size < SMALLEST_POOLED:
        return np.empty(shape, dtype)
    if (pool := _current.pool) is None:
        return _aligned(size)[:size].view(dtype).reshape(shape)
    _current.lent += size
    lease = pool.lend(size)
    if _current.kept is not None:
        _current.kept.append(lease)
    return lease.view(dtype).reshape(shape)
