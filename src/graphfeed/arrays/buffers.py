"""Recycle large arrays once nothing refers to them: fresh pages cost as much as filling them."""

import math
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphfeed.kernels.jit import Array, hold_over_fork

SMALLEST_POOLED = 1 << 18  # bytes; malloc recycles smaller blocks well
ALIGNMENT = 64


_lock = threading.Lock()
hold_over_fork(_lock)


def plain_bytes(size: int) -> Array:
    """Ordinary memory."""
    return np.empty(size, np.uint8)


@dataclass(slots=True)
class _Buffer:
    memory: memoryview
    lease: "weakref.ref[Array]"
    leased_in: int
    thread: int


class BufferPool:
    """The memory of the last `window` batches.

    A buffer is lent as an array that every view, tensor or slice of it keeps alive, and is free
    only when that array has died. Older buffers are forgotten, and go with their last user.
    """

    def __init__(self, window: int, allocate: Callable[[int], Array] = plain_bytes) -> None:
        self._window, self._allocate = window, allocate
        self._buffers: list[_Buffer] = []
        self._batches = 0

    @contextmanager
    def serving(self, batches: int) -> Iterator[None]:
        """Serve this thread's calls of `empty` while it builds that many batches."""
        with _lock:
            self._batches += batches
            oldest = self._batches - self._window * batches
            self._buffers = [buffer for buffer in self._buffers if buffer.leased_in >= oldest]
        outer, _current.pool = _current.pool, self
        try:
            yield
        finally:
            _current.pool = outer

    def lend(self, size: int) -> Array:
        """At least `size` bytes, aligned to a cache line."""
        thread = threading.get_ident()
        with _lock:
            memory = self._take_free(size, thread)
        if memory is None:
            owner = self._allocate(size + size // 4)  # headroom costs nothing until touched
            memory = owner.data[-owner.ctypes.data % ALIGNMENT :]
        lease = np.frombuffer(memory, np.uint8)
        with _lock:
            self._buffers.append(_Buffer(memory, weakref.ref(lease), self._batches, thread))
        return lease

    def _take_free(self, size: int, thread: int) -> memoryview | None:
        """If possible the one that this thread used last, which its core may still have cached."""
        found = None
        for at in reversed(range(len(self._buffers))):
            buffer = self._buffers[at]
            if size <= len(buffer.memory) <= 2 * size and buffer.lease() is None:
                found = at
                if buffer.thread == thread:
                    break
        return None if found is None else self._buffers.pop(found).memory


class _Current(threading.local):
    pool: BufferPool | None = None
    lent = 0


_current = _Current()


def bytes_lent() -> int:
    """All that pools have lent to this thread so far."""
    return _current.lent


def empty(shape: int | tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """As `np.empty`, but from the pool that serves this thread, if there is one."""
    if (pool := _current.pool) is not None:
        size = (math.prod(shape) if isinstance(shape, tuple) else shape) * dtype.itemsize
        if size >= SMALLEST_POOLED:
            _current.lent += size
            return pool.lend(size)[:size].view(dtype).reshape(shape)
    return np.empty(shape, dtype)
