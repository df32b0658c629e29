"""Give ids consecutive rows, in the order in which they are first seen."""

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.dense import INT32, INT64, NO_ROWS
from graphfeed.kernels.jit import Array
from graphfeed.kernels.renumber import (
    MOST_ROWS,
    first_places,
    forget_rows,
    number_direct,
    number_hashed,
    slots_for,
)

UINT32 = np.dtype(np.uint32)
FIRST_ROOM = 256
SMALL_TABLE = 1 << 20  # ids; a direct table this small is always the faster kind
SLOTS_AN_ID = 64  # a larger one pays only if a batch fills this share of it
_NO_TABLE = np.empty(0, UINT32)


def direct_table_pays(id_range: int, expected_ids: float) -> bool:
    """Whether a table with a slot per possible id beats a hashed one."""
    return id_range <= max(SMALL_TABLE, SLOTS_AN_ID * expected_ids)


class DirectTable:
    """A slot per possible id, reused from batch to batch. Values below `base` are stale."""

    __slots__ = ("address", "base", "slots")

    def __init__(self, id_range: int) -> None:
        self.slots = np.zeros(id_range, UINT32)
        self.address = self.slots.ctypes.data  # NumPy is slow to tell
        self.base = 1

    def forget(self, count: int) -> None:
        """Empty the table, after `count` rows were given out."""
        self.base = forget_rows(self.slots, self.base, count)


class Numbering:
    """The distinct ids so far. With groups, an id counts once in each group."""

    __slots__ = ("_direct", "_groups", "_hashed", "_ids", "count")

    def __init__(self, dtype: np.dtype, direct: DirectTable | None = None) -> None:
        self.count = 0
        self._direct = direct
        self._hashed = _NO_TABLE
        self._ids: Array = np.empty(FIRST_ROOM, dtype)
        self._groups = NO_ROWS

    @classmethod
    def of(cls, ids: Array, groups: Array) -> "Numbering":
        """The numbering in which these distinct ids have the first rows."""
        numbering = cls.__new__(cls)
        numbering.count = len(ids)
        numbering._direct = None
        numbering._hashed = _NO_TABLE
        numbering._ids = ids
        numbering._groups = groups
        return numbering

    def ids(self, start: int = 0, stop: int | None = None) -> Array:
        """The ids of these rows."""
        return self._ids[start : self.count if stop is None else stop]

    def groups(self, start: int = 0, stop: int | None = None) -> Array:
        """The groups of these rows; empty if there are no groups."""
        return self._groups[start : self.count if stop is None else stop]

    def add(self, ids: Array, groups: Array = NO_ROWS) -> Array:
        """The row of each id. With a direct table, the ids must be known to lie inside it."""
        most = self.count + len(ids) + 1
        if most > len(self._ids):
            _check_count(most)
            self._ids = self._grown(self._ids, most)
        rows = buffers.empty(len(ids), INT32)
        if self._direct is not None:
            table = self._direct
            self.count = number_direct(ids, table.slots, table.base, self._ids, self.count, rows)
            return rows
        if len(groups) and most > len(self._groups):
            self._groups = self._grown(self._groups, most)
        if 3 * most > 2 * len(self._hashed):
            self._rehash(most)
        self.count = number_hashed(
            ids, groups, self._hashed, self._ids, self._groups, self.count, rows
        )
        return rows

    def _grown(self, array: Array, least: int) -> Array:
        grown = buffers.empty(max(least, 2 * len(array), FIRST_ROOM), array.dtype)
        if self.count:
            grown[: self.count] = array[: self.count]
        return grown

    def _rehash(self, most: int) -> None:
        self._hashed = buffers.empty(slots_for(most), UINT32)
        self._hashed.fill(0)
        if self.count:
            known = self.ids().copy(), self.groups().copy()
            number_hashed(
                *known, self._hashed, self._ids, self._groups, 0, np.empty(self.count, INT32)
            )


def _check_count(most: int) -> None:
    if most > MOST_ROWS:
        raise ValueError(f"cannot number {most:,} ids at once; use smaller batches")


def writable(ids: Array, dtype: np.dtype = INT64) -> Array:
    """The ids as the kernels are compiled for them: of this dtype, contiguous and writable."""
    if ids.dtype == dtype and ids.flags.carray:
        return ids
    return np.require(ids, dtype, ["C", "A", "W"])


def find_rows(
    known: Array, sought: Array, known_groups: Array = NO_ROWS, sought_groups: Array = NO_ROWS
) -> Array:
    """Where each sought id first stands among the known ones of its group, or -1."""
    _check_count(len(known) + len(sought) + 1)
    return first_places(
        writable(known),
        writable(known_groups, INT32),
        writable(sought),
        writable(sought_groups, INT32),
    )
