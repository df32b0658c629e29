"""From users' own ids back to rows."""

from typing import Any

import numpy as np

from graphfeed.graph.arrays import INT64, as_bytes, frozen, id_dtype
from graphfeed.graph.checks import UnknownNameError, as_offsets
from graphfeed.graph.columns import as_keys
from graphfeed.graph.ragged import Ragged
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.keys import find_keys, insert_keys


def _as_strings(keys: Array | Ragged) -> tuple[Array, Array]:
    """Bytes and checked offsets; an integer counts as its eight bytes."""
    if isinstance(keys, Ragged):
        data = frozen(np.asarray(keys.values))
        return data, as_offsets(keys.offsets, len(data), "the keys' offsets", "their bytes")
    offsets = np.arange(0, 8 * len(keys) + 1, 8, dtype=INT64)
    return frozen(as_bytes(keys.astype(INT64, copy=False))), frozen(offsets)


def _shown(keys: Array | Ragged, at: int) -> str:
    return repr(keys[at : at + 1].tolist()[0])


class KeyIndex:
    """A hash table over distinct keys."""

    def __init__(self, keys: Array | Ragged) -> None:
        self._keys = keys
        self._strings = _as_strings(keys)
        self._table = np.full(2 << len(keys).bit_length(), -1, id_dtype(len(keys)))
        if (repeat := insert_keys(self._table, *self._strings)) != OK:
            first = self.find(keys[repeat : repeat + 1])[0]
            raise ValueError(
                f"the key {_shown(keys, repeat)} names both row {first} and row {repeat}; "
                "give each row a key of its own"
            )

    def find(self, sought: Array | Ragged) -> Array:
        """The row of each key, or -1."""
        rows = np.empty(len(sought), self._table.dtype)
        find_keys(self._table, *self._strings, *_as_strings(sought), rows)
        return rows

    def lookup(self, keys: Any) -> Any:
        """The row of one key, or an array with the row of each."""
        if isinstance(keys, str | bytes | int | np.integer):
            return int(self.lookup([keys])[0])
        sought = as_keys(keys, "keys")
        if len(sought) and isinstance(sought, Ragged) != isinstance(self._keys, Ragged):
            like = f", such as {_shown(self._keys, 0)}" if len(self._keys) else ""
            kind = "strings" if isinstance(self._keys, Ragged) else "integers"
            raise UnknownNameError(f"unknown key {_shown(sought, 0)}; the keys are {kind}{like}")
        rows = self.find(sought)
        unknown = rows < 0
        if not isinstance(sought, Ragged) and (sought.dtype == "u8") != (self._keys.dtype == "u8"):
            unknown |= sought.astype(INT64) < 0  # -1 and 2**64 - 1 share their bytes
        if unknown.any():
            raise UnknownNameError(
                f"unknown key {_shown(sought, int(unknown.argmax()))} "
                f"({unknown.sum():,} of {len(rows):,} are unknown); keys compare as written"
            )
        return rows
