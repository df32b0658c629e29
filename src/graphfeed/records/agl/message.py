"""AGL's `GraphFeature` message: its field numbers, its names, and its packing in a table's cell.

An edge's n1 is our `dst`, and its n2 our `src`.
"""

from collections.abc import Callable
from typing import NamedTuple

import deflate
import numpy as np
import pybase64

from graphfeed.arrays.dense import DamagedError
from graphfeed.kernels.jit import Array
from graphfeed.records import wire
from graphfeed.records.agl.spec import Layout

GZIP_MAGIC = b"\x1f\x8b"


class GraphField:
    """The fields of `GraphFeature`."""

    NODES = 1
    EDGES = 2
    ROOT = 3


class NodesField:
    """The fields of one node type."""

    IDS = 1
    FEATURES = 2


class EdgesField:
    """The fields of one edge type."""

    IDS = 1
    CSR = 2
    COO = 3
    N1_NAME = 4
    N2_NAME = 5
    FEATURES = 6


class IdsField:
    """The fields of a type's ids."""

    STRINGS = 1
    INTEGERS = 2
    COUNT = 3


class CsrField:
    """The fields of an edge type's index by n1."""

    INDPTR = 1
    NEIGHBORS = 2


class RootField:
    """The fields of the roots, which take one of these forms."""

    ONE_NODE = 1
    ONE_EDGE = 2
    MANY = 3


class OneRootField:
    """The fields of a single root."""

    INDEX = 1
    TYPE = 2


class ManyRootsField:
    """The fields of a list of roots for each type."""

    ARE_NODES = 1
    INDICES = 2


class FeatureField:
    """The fields of a feature, besides its values."""

    DIM = 1  # of a dense feature
    ROW_ENDS = 1  # of a sparse one
    KEYS = 2


# The field of a feature that holds its values, by their kind.
VALUE_FIELDS: dict[Layout, dict[wire.ValueKind, int]] = {
    Layout.DENSE: {np.float32: 2, np.float64: 3, np.int64: 4, bytes: 5},
    Layout.SPARSE_KV: {np.float32: 3, np.float64: 4, np.int64: 5},
    Layout.SPARSE_K: {np.int64: 2, bytes: 3},
}


class Roots(NamedTuple):
    """The roots in one node set."""

    rows: Array  # of the batch
    offsets: Array  # each record's, among `rows`


def type_name(name: str, kind: str) -> str:
    """AGL calls a lone type "default", and we by its `kind`: "node" or "edge"."""
    return "default" if name == kind else name


def set_name(name: str, kind: str) -> str:
    """Undo `type_name`."""
    return kind if name == "default" else name


def packed(message: memoryview) -> bytes:
    """A message as a cell: gzip, and then base64."""
    return pybase64.b64encode(deflate.gzip_compress(message, 1))


def unpacked(cell: bytes | memoryview | str, where: Callable[[], str]) -> bytes:
    """A cell's message: base64, and gzip if it starts so."""
    try:
        cell = cell.encode() if isinstance(cell, str) else cell
        if len(cell) and min(cell[0], cell[-1]) <= ord(" "):  # stripping would copy every cell
            cell = bytes(cell).strip()
        data = pybase64.b64decode(cell, validate=True)
        if not data.startswith(GZIP_MAGIC):
            return data
        size = int.from_bytes(data[-4:], "little")  # gzip ends with the inflated size
        if size > wire.MOST_RECORD_BYTES:
            raise ValueError("it inflates to over the limit of 1 GiB")
        return deflate.gzip_decompress(data, size)
    except (ValueError, deflate.DeflateError) as error:
        raise DamagedError(f"{where()}: the cell cannot be unpacked: {error}") from None
