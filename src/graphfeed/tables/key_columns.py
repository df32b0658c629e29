"""The keys in one column of a table, or in several together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.arrays.compound_keys import ESCAPES, SEPARATOR, PartKind
from graphfeed.arrays.dense import INT64
from graphfeed.arrays.parsing import Keys
from graphfeed.kernels.jit import Array
from graphfeed.tables import cells as arrow
from graphfeed.tables.column_names import KeyName, names_in
from graphfeed.tables.converter import Values, narrowed, values_of
from graphfeed.tables.problems import Problems, Unnoted
from graphfeed.tables.readings import whole_numbers
from graphfeed.tables.sources import Chunk
from graphfeed.tables.specs import EdgeTable, SetTable

types = pa.types
TEXT = pa.large_string()


def key_kind(kinds: Iterable[pa.DataType]) -> Any:
    """How a node set holds its keys: as integers if every column that names them does."""
    kinds = list(kinds)
    kinds = [kind for kind in kinds if not types.is_null(kind)] or kinds
    items = [arrow.plain_type(kind) for kind in kinds]
    items = [item.value_type if arrow.is_list(item) else item for item in items]
    if all(types.is_integer(item) or types.is_floating(item) for item in items):
        return np.dtype(np.uint64) if any(map(types.is_uint64, items)) else INT64
    return "bytes" if any(map(types.is_large_binary, items)) else "text"


def part_kind(kinds: list[pa.DataType]) -> PartKind:
    """Likewise for one column of a key that has several."""
    if all(map(types.is_timestamp, kinds)):
        return "time"
    if all(map(types.is_date, kinds)):
        return "date"
    return cast(PartKind, str(key_kind(kinds)))


@dataclass(frozen=True)
class KeyColumn:
    """`sep` separates several keys in a cell. If it is `optional`, an empty cell is no fault."""

    name: KeyName
    problems: Problems
    sep: str | None = None
    optional: bool = False

    def types(self) -> list[list[pa.DataType]]:
        """For each of its columns, the types that the table's files give it."""
        return [self.problems.source.types(name) for name in names_in(self.name)]

    def chunks(self, title: str) -> Iterator[Values]:
        """The column's keys, less the blanks that a text file puts around them."""
        names = names_in(self.name)
        for chunk in self.problems.source.counted_chunks(title, names):
            parts = [self._cleaned(chunk, at) for at in range(len(names))]
            given = parts[0] if len(parts) == 1 else self._joined(parts)
            if self.optional:
                given.no_key = arrow.nulls(given.values)
            yield given
        self.problems.settle()

    def usable_keys(self, kind: Any) -> Iterator[Keys]:
        """The keys that are fit to be ones. The others are not reported."""
        quiet = replace(self, problems=Unnoted(self.problems.source))
        for given in quiet.chunks(f"Partitioning {self.name}"):
            yield quiet.as_keys(given, kind)[0]

    def _cleaned(self, chunk: Chunk, at: int) -> Values:
        table = self.problems.source.table
        given = values_of(chunk, at, self.sep is not None, self.sep)
        values = arrow.trimmed(given.values) if chunk.from_text_file else given.values
        given.values = arrow.empty_as_null(values)
        if isinstance(table, SetTable) and (words := table.null):
            text = pc.fill_null(given.values.cast(TEXT), "")
            no_key = pc.is_in(text, pa.array(words, text.type))
            given.values = arrow.null_where(given.values, no_key)
            if isinstance(table, EdgeTable) and self.name not in table.splits:
                given.no_key = arrow.as_array(no_key)
        return given

    def _joined(self, parts: list[Values]) -> Values:
        """The text of each row's key, as `compound_keys` spells it; null if a part is."""
        if any(part.offsets is not None for part in parts):
            raise ValueError(f"one of the columns {self.name!r} holds lists; give single values")
        with arrow.naming(f"the key columns {self.name!r}"):
            texts = [self._as_part(part) for part in parts]
        keys = pc.binary_join_element_wise(*texts, pa.scalar(SEPARATOR, TEXT))
        marks = [part.no_key for part in parts if part.no_key is not None]
        return Values(parts[0].start, keys, keys, None, np.any(marks, 0) if marks else None)

    def _as_part(self, given: Values) -> pa.Array:
        values = given.values
        if types.is_floating(values.type):
            values = self._whole(given)
        elif types.is_timestamp(values.type):
            values = values.cast(pa.timestamp("us"))
        elif types.is_date(values.type):
            values = values.cast(pa.date32())
        elif types.is_large_binary(values.type):
            return pa.array([cell and cell.hex() for cell in values.to_pylist()], TEXT)
        elif types.is_large_string(values.type):
            for plain, escaped in ESCAPES:
                values = pc.replace_substring(values, plain, escaped)
        return values.cast(TEXT)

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
        is_text = types.is_large_string(values.type)
        if types.is_floating(values.type) or (is_text and not isinstance(kind, str)):
            values = self._whole(given)
            usable = ~arrow.nulls(values)
        values = values if usable.all() else values.filter(usable)
        with arrow.naming(f"the key column {self.name!r}"):
            if not isinstance(kind, str):
                return arrow.as_array(values.cast(pa.from_numpy_dtype(kind))), usable
            if not types.is_large_binary(values.type):
                values = values.cast(TEXT)
        return arrow.as_ragged(values), usable

    def _whole(self, given: Values) -> pa.Array:
        """Floats or text as integers, with a null for each that is not exactly one."""
        missing = arrow.nulls(given.values)
        if types.is_floating(given.values.type):  # as pandas makes of integers with a gap
            floats = arrow.as_array(given.values)
            whole, lost = narrowed(floats, INT64)
            lost |= abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)
            mend = "give keys as integers or text"
        else:
            numbers = whole_numbers(given.values)
            whole = arrow.as_array(numbers)
            as_written = pc.equal(numbers.cast(TEXT), given.values)  # 007 is not 7
            lost = ~arrow.as_array(as_written)
            mend = "the earlier graph's keys are integers, so mend it or build without that graph"
        self.note(lost & ~missing, given, "is not an exact whole number", mend)
        return pa.array(whole, mask=lost | missing)
