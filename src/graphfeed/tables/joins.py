"""From the keys in a table to rows of a node set."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys
from graphfeed.kernels.jit import Array
from graphfeed.tables import cells as arrow
from graphfeed.tables.converter import Values, narrowed, values_of
from graphfeed.tables.partitioned_keys import JoinedKeys
from graphfeed.tables.problems import Problems
from graphfeed.tables.readings import whole_numbers
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import EdgeTable, Name, SetTable

types = pa.types


def key_kind(kinds: list[pa.DataType]) -> Any:
    """How a node set holds its keys: as integers if every column that names them does."""
    items = [arrow.plain_type(kind) for kind in kinds]
    items = [item.value_type if arrow.is_list(item) else item for item in items]
    if all(types.is_integer(item) or types.is_floating(item) for item in items):
        return np.dtype(np.uint64) if any(map(types.is_uint64, items)) else INT64
    return "bytes" if any(map(types.is_large_binary, items)) else "text"


class KeyColumn:
    """The keys in one column of a table."""

    def __init__(self, name: Name, problems: Problems, sep: str | None = None) -> None:
        self.name = name
        self.problems = problems
        self._sep = sep

    def reporting_to(self, problems: Problems) -> "KeyColumn":
        """The same column, whose bad keys go elsewhere."""
        return KeyColumn(self.name, problems, self._sep)

    def chunks(self, title: str) -> Iterator[Values]:
        """The column's keys, less the blanks that a text file puts around them."""
        source = self.problems.source
        for chunk in source.counted_chunks(title, [self.name]):
            given = values_of(chunk, 0, self._sep is not None, self._sep)
            values = arrow.trimmed(given.values) if chunk.from_text_file else given.values
            given.values = arrow.empty_as_null(values)
            if isinstance(source.table, SetTable) and (words := source.table.null):
                text = pc.fill_null(given.values.cast(pa.large_string()), "")
                no_key = pc.is_in(text, pa.array(words, text.type))
                given.values = arrow.null_where(given.values, no_key)
                if isinstance(source.table, EdgeTable) and self.name != source.table.relation:
                    given.no_key = arrow.as_array(no_key)
            yield given
        self.problems.settle()

    def note(self, bad: Array, given: Values, fault: str, mend: Any) -> None:
        """Record bad keys."""
        bad = bad if given.no_key is None else bad & ~given.no_key
        self.problems.note(self.name, bad, given.values, given.rows, fault, mend)

    def as_keys(self, given: Values, kind: Any) -> tuple[Keys, Array]:
        """The keys that are fit to be ones, in the node set's kind, and which values those are."""
        values = given.values
        usable = ~arrow.nulls(values)
        self.note(
            ~usable, given, "is not a key", "give every row one (in edges, null='' means no edge)"
        )
        if types.is_floating(values.type):  # as pandas makes of integers with a gap
            floats = arrow.as_array(values)
            whole, lost = narrowed(floats, INT64)
            lost = usable & (lost | (abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)))
            self.note(lost, given, "is not an exact whole number", "give keys as integers or text")
            values = pa.array(whole)
            usable &= ~lost
        values = values if usable.all() else values.filter(usable)
        if not isinstance(kind, str):
            return arrow.as_array(values.cast(pa.from_numpy_dtype(kind))), usable
        if not types.is_large_binary(values.type):
            with arrow.naming(f"the key column {self.name!r}"):
                values = values.cast(pa.large_string())
        return arrow.as_ragged(values), usable


class Nodes:
    """How edges name a node set's rows: by key, or by number where `index` is None."""

    def __init__(self, name: str, index: KeyIndex | None, kind: Any, grows: bool = False) -> None:
        self.name = name
        self.kind = kind
        self.grows = grows  # whether a key that is new makes a node
        self.index: KeyIndex | JoinedKeys | None = index
        self.numbered = 0  # the size of a set without keys
        self.sizes: Array | None = None

    @property
    def size(self) -> int:
        """The nodes so far."""
        return self.numbered if self.index is None else self.index.count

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
        count = 0  # of the nodes so far
        for given in column.chunks(f"Keys of {self.name}"):
            if given.offsets is not None:
                raise ValueError(f"column {column.name!r} holds lists; a node has one key")
            keys, usable = column.as_keys(given, self.kind)
            nodes = np.full(len(usable), -1)
            nodes[usable] = add(keys)
            # A new key gets the next number, so one that gets no higher number is a duplicate.
            highest_before = np.maximum.accumulate(np.r_[count - 1, nodes])[:-1]
            nodes_are_rows = count == given.start and bool(usable.all())
            mend = partial(_mend_duplicate, source, nodes if nodes_are_rows else None)
            column.note(usable & (nodes <= highest_before), given, "is a duplicate key", mend)
            count = max(count, int(nodes.max(initial=-1)) + 1)

    def keyed_rows(self, column: KeyColumn, given: Values, find: Callable[[Keys], Array]) -> Array:
        """The node of each key, or -1 for a bad one."""
        keys, usable = column.as_keys(given, self.kind)
        rows = find(keys)
        if not usable.all():
            found = rows
            rows = np.full(len(usable), -1)
            rows[usable] = found
        mend = "keys compare as written, so mend it or add the node"
        column.note(usable & (rows < 0), given, f"is not a key of {self.name!r}", mend)
        return rows

    def numbered_rows(
        self, column: KeyColumn, given: Values, first: int, bounds: Array | None
    ) -> Array:
        """Likewise for row numbers from `first`. `bounds` are the edges' component offsets."""
        values = given.values
        values = whole_numbers(values) if types.is_large_string(values.type) else values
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


def _mend_duplicate(source: Source, first_rows: Array | None, at: int) -> str:
    if first_rows is None:
        return "give each node one row"
    return f"give each node one row (the first is at {source.where(first_rows[at])})"
