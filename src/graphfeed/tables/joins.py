"""From the keys in a table to rows of a node set."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphfeed.arrays.compound_keys import PartKind
from graphfeed.arrays.dense import INT64, id_dtype, offsets_of, pieces, take
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.spool import Spool
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.tables import cells as arrow
from graphfeed.tables.column_names import KeyName
from graphfeed.tables.converter import Values, narrowed
from graphfeed.tables.key_checks import GAP_AMONG_NUMBERS, NULL
from graphfeed.tables.key_columns import KeyColumn
from graphfeed.tables.partitioned_keys import JoinedKeys
from graphfeed.tables.readings import whole_numbers
from graphfeed.tables.sources import Source


class End(NamedTuple):
    """A column of keys, joined to its node set."""

    nodes: Array  # for each key in the column; -1 for a bad or null one
    rows: Array | None  # each key's row, if cells hold several


class Nodes:
    """How tables name a node set's rows: by key, or by number where `index` is None."""

    def __init__(self, name: str, index: KeyIndex | None, kind: Any, grows: bool = False) -> None:
        self.name = name
        self.kind = kind
        self.grows = grows  # whether a key that is new makes a node
        self.index: KeyIndex | JoinedKeys | None = index
        self.numbered = 0  # the size of a set without keys
        self.sizes: Array | None = None
        self.key_names: tuple[str, ...] = ()
        self.key_kinds: tuple[PartKind, ...] = ()
        self.last_key: Any = None  # of its table
        self.earlier: NodeSet | None = None  # the set in an earlier graph
        self.first = 0  # the rows before this one are that set's, and the build leaves them out
        # If the index is by other columns than the set's key: those, and each entry's node.
        self.by: KeyName | None = None
        self.node_of_key: Array | None = None

    @property
    def size(self) -> int:
        """The nodes so far."""
        if self.index is None or self.node_of_key is not None:
            return self.numbered
        return self.index.count

    @property
    def keeps_earlier_rows(self) -> bool:
        """Whether its table may list the keys of the earlier set, which then keep their rows."""
        return self.earlier is not None and self.first < self.earlier.size

    def finder(self, label: Hashable, adding: bool) -> Callable[[Keys], Array]:
        """From the keys of the column with this label to their rows."""
        assert self.index is not None
        if isinstance(self.index, JoinedKeys):
            return self.index.replay(label)
        return self.index.add if adding else self.index.find

    def read_keys(self, column: KeyColumn) -> None:
        """Enter a node table's keys, which must all differ."""
        source = column.problems.source
        add = self.finder(None, True)
        if isinstance(self.index, KeyIndex):
            self.index.reserve(source.rows)
        count = self.first  # of the nodes so far
        for given in column.chunks(f"Keys of {self.name}"):
            nodes = self._own_rows(column, given, add)
            usable = nodes >= 0
            if self.first:
                mend: Any = "give only new rows, or build again with like="
                known = usable & (nodes < self.first)
                column.note(known, given, f"is a key that {self.name!r} has already", mend)
                usable &= ~known
            # A new key gets the next number, so one that gets no higher number is a duplicate.
            highest_before = np.maximum.accumulate(np.r_[count - 1, nodes])[:-1]
            nodes_are_rows = count - self.first == given.start and bool(usable.all())
            mend = partial(_mend_duplicate, source, nodes - self.first if nodes_are_rows else None)
            column.note(usable & (nodes <= highest_before), given, "is a duplicate key", mend)
            count = max(count, int(nodes.max(initial=-1)) + 1)

    def place_rows(self, column: KeyColumn, label: Hashable, adding: bool) -> Array:
        """For each node from `first` on, its one row in the column's table, or -1."""
        source = column.problems.source
        find = self.finder(label, adding)
        most = self.size - self.first + (source.rows if adding else 0)
        table_rows = source.workspace.space.allocate(most, INT64)
        for piece in pieces(most):
            table_rows[piece] = -1
        for given in column.chunks(f"Keys of {self.name}"):
            if adding or given.offsets is not None:
                nodes = self._own_rows(column, given, find)
            else:
                nodes = self._keyed_rows(column, given, find)
            old = (nodes >= 0) & (nodes < self.first)
            column.note(old, given, "is not among the new rows", "join only to those")
            at = np.flatnonzero(nodes >= self.first)
            places = nodes[at] - self.first
            free = np.flatnonzero(table_rows[places] < 0)[::-1]  # so that the first row wins
            table_rows[places[free]] = given.start + at[free]
            first_rows = given.start + np.arange(len(nodes))
            first_rows[at] = table_rows[places]
            repeats = first_rows != given.start + np.arange(len(nodes))
            mend = partial(_mend_duplicate, source, first_rows)
            column.note(repeats, given, "is a duplicate key", mend)
        return table_rows[: self.size - self.first]

    def _own_rows(self, column: KeyColumn, given: Values, add: Callable[[Keys], Array]) -> Array:
        """The node of each of a node table's keys, or -1 for a bad one."""
        if given.offsets is not None:
            raise ValueError(f"column {column.name!r} holds lists; a node has one key")
        keys, usable = column.as_keys(given, self.kind)
        if len(keys):
            (self.last_key,) = keys[len(keys) - 1 :].tolist()
        return _spread(add(keys), usable)

    def rows_named_by(
        self, column: KeyColumn, label: Hashable, first: int = 0, bounds: Array | None = None
    ) -> End:
        """The nodes that a column names. Without keys, it has row numbers from `first`.

        `bounds` are the column's component offsets, if the numbers count within each component.
        """
        source = column.problems.source
        space = source.workspace.space
        find = None if self.index is None else self.finder(label, self.grows)
        dtype = id_dtype(self.size + source.rows if self.grows else self.size)
        found = Spool(space)
        rows = None
        for given in column.chunks(f"Joining {column.name} to {self.name}"):
            if find is None:
                ids = self._numbered_rows(column, given, first, bounds)
            else:
                ids = self._keyed_rows(column, given, find)
            found.append(ids.astype(dtype))
            if rows is None and given.offsets is not None:
                rows = Spool(space)
                for piece in pieces(given.start):  # earlier files had one key a cell
                    rows.append(np.arange(piece.start, piece.stop))
            if rows is not None:
                rows.append(given.rows(np.arange(len(given.values))))
        return End(found.finish(), None if rows is None else rows.finish())

    def _keyed_rows(self, column: KeyColumn, given: Values, find: Callable[[Keys], Array]) -> Array:
        """The node of each key, or -1 for a bad one."""
        keys, usable = column.as_keys(given, self.kind)
        rows = _spread(find(keys), usable)
        what = "a key" if self.by is None else f"among the {self.by!r}"
        mend = partial(_mend_unknown, given.values)
        column.note(usable & (rows < 0), given, f"is not {what} of {self.name!r}", mend)
        if self.node_of_key is not None:
            rows[rows >= 0] = take(self.node_of_key, rows[rows >= 0])
        return rows

    def _numbered_rows(
        self, column: KeyColumn, given: Values, first: int, bounds: Array | None
    ) -> Array:
        values = given.values
        values = whole_numbers(values) if pa.types.is_large_string(values.type) else values
        rows, lost = narrowed(arrow.as_array(values), INT64)
        rows -= first
        start: Array | int = 0
        size: Array | int = self.size
        within = f"{self.name!r}, whose {self.size:,} rows count from {first}"
        if bounds is not None and self.sizes is not None:
            components = bounds.searchsorted(given.rows(np.arange(len(rows))), "right") - 1
            start = self._starts[components]
            size = self.sizes[components]
            within = "the edge's own component"
        bad = lost | arrow.nulls(values) | (rows < 0) | (rows >= size)
        column.note(
            bad, given, f"is not a row of {within}", "mend it, or give the node table a key"
        )
        return np.where(bad, -1, rows + start)

    def split_into(self, sizes: Array) -> None:
        """Set the nodes per component."""
        self.sizes = sizes
        self._starts = offsets_of(sizes)


def _spread(found: Array, usable: Array) -> Array:
    """The usable values' rows, with -1 for each of the others."""
    if len(found) == len(usable):
        return found
    rows = np.full(len(usable), -1)
    rows[usable] = found
    return rows


def _mend_duplicate(source: Source, first_rows: Array | None, at: int) -> str:
    if first_rows is None:
        return "give each node one row"
    return f"give each node one row (the first is at {source.where(first_rows[at])})"


def _mend_unknown(keys: pa.Array, at: int) -> str:
    mend = "keys compare as written, so mend it or add the node"
    key = keys[int(at)].as_py()
    if isinstance(key, str) and re.fullmatch(f"{NULL}|{GAP_AMONG_NUMBERS}", key):
        return f"{mend}, or give null={key!r} if it means no key"
    if isinstance(key, str) and re.fullmatch(r"-?\d+\.0+", key):
        return f"{mend}, or write keys as integers (in pandas, astype('Int64'))"
    return mend
