"""Turn one column of a table into values of one kind, chunk by chunk."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, id_dtype
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.ragged import Ragged
from graphfeed.kernels.jit import Array
from graphfeed.tables import cells as arrow
from graphfeed.tables.column_names import Name
from graphfeed.tables.field_spec import Field
from graphfeed.tables.number_times import NumberTimes
from graphfeed.tables.problems import Problems
from graphfeed.tables.readings import (
    Reading,
    choose,
    has_codes,
    readings_for,
    without_missing,
)
from graphfeed.tables.sources import FEW_ROWS, Chunk

types = pa.types
FLOAT32 = np.dtype(np.float32)


@dataclass
class Values:
    """A chunk's cells as single values. `offsets` is None where each cell holds one."""

    start: int
    cells: pa.Array
    values: pa.Array
    offsets: Array | None
    no_key: Array | None = None  # the values that a table's `null` lists

    def rows(self, at: Array) -> Array:
        """The table's rows of some of the values."""
        cells = at if self.offsets is None else self.offsets.searchsorted(at, "right") - 1
        return self.start + cells

    def cell_rows(self, at: Array) -> Array:
        """The table's rows of some of the cells."""
        return self.start + at


def values_of(chunk: Chunk, at: int, several: bool, sep: str | None) -> Values:
    """One column of a chunk, split if its cells hold several values."""
    cells = arrow.plain(chunk.cells[at])
    if several or arrow.is_list(cells.type):
        return Values(chunk.start, cells, *arrow.split(cells, sep))
    return Values(chunk.start, cells, cells, None)


class Converter:
    """Looks over the whole column once it is made, so that every chunk is read the same way."""

    def __init__(self, name: Name, field: Field, problems: Problems, required: bool) -> None:
        self._name = name
        self._field = field
        self._problems = problems
        self._required = required  # whether an empty cell is bad
        self._source = source = problems.source
        self._what = f"{source.parts[0].label}, column {name!r}"
        self._type = _common_type(source.types(name), self._what)
        self._listed = arrow.is_list(self._type)
        self._several = self._listed or field.sep is not None or field.kind == "vector"
        if self._several and any(test(self._type) for test in _SCALAR_TYPES):
            self._type = pa.large_string()  # they are split as text, and must be read as text
        item = self._type.value_type if self._listed else self._type
        self._reading: Reading | None = None
        self._vocabulary: Array | Ragged | None = None
        self.kind = field.kind
        if self.kind is None and any(map(types.is_dictionary, source.types(name))):
            self.kind = "category"
        first = source.parts[0]
        typed = not (first.separator or field.sep or first.position(name) in first.mixed)
        if self.kind == "category":
            self._learn_vocabulary(item)
        elif self.kind == "text" or (self.kind is None and typed and _is_text(item)):
            self.kind = "text"
        elif _is_text(item):
            self._choose_reading()
        elif not any(test(item) for test in _SCALAR_TYPES):
            raise ValueError(f"{self._what} holds {self._type}; leave it out, or give it as text")
        self._width = self._vector_width(item)
        self._number_times = None
        if self.kind == "time" and self._needs_number_times(item):
            numbers = (self._exact_numbers(each.values) for each in self._all_values())
            self._number_times = NumberTimes(field.unit, numbers, source.workspace)

    def _needs_number_times(self, item: pa.DataType) -> bool:
        """Whether the cells are numbers, other than integers that stay as they are."""
        if self._reading is None:
            integers = types.is_integer(item)
            numbers = integers or types.is_floating(item) or types.is_decimal(item)
        else:
            integers = self._reading.whole
            numbers = self._reading.digits is not None
        return bool(numbers and (self._field.unit is not None or not integers))

    def _exact_numbers(self, values: pa.Array) -> pa.Array:
        present = self._present(values)
        if self._reading is None or self._reading.digits is None:
            return present
        return self._reading.digits(present)

    def _as_times(self, given: Values, reader: NumberTimes) -> Column:
        numbers = self._exact_numbers(given.values)
        times, bad = reader.convert(numbers)
        missing = arrow.nulls(numbers)
        unread = missing & ~arrow.nulls(self._present(given.values))
        self._note(unread, given, "is not a time", "mend the cell")
        fault = "is out of range for its unit" if reader.dated else "is not a whole number"
        mend = "give the column's unit, such as time_unit='s', 'ms' or 'excel'"
        self._note(bad & ~missing, given, fault, mend)
        return _masked(times, missing)

    def _all_values(self) -> Iterator[Values]:
        return map(self._values, self._source.chunks([self._name]))

    def _values(self, chunk: Chunk, at: int = 0) -> Values:
        cells = arrow.cast(arrow.plain(chunk.cells[at]), self._type)
        chunk = Chunk(chunk.start, [cells], chunk.from_text_file)
        values = values_of(chunk, 0, self._several, self._field.sep)
        if chunk.from_text_file and self._field.trim and self.kind in ("category", "text"):
            values.values = arrow.trimmed(values.values)
        return values

    def _choose_reading(self) -> None:
        source = self._source

        def column() -> Iterator[pa.Array]:
            return (without_missing(each.values) for each in self._all_values())

        passes = column
        if source.rows <= FEW_ROWS and not self._several:  # short enough to clean once and keep
            passes = list(column()).__iter__
        separator = source.parts[0].separator
        readings = readings_for(self._field, source.table.decimal, separator, source.workspace)
        self._reading = choose(readings, passes, self._what, must=self.kind is not None)
        if self.kind is None and (self._reading is None or has_codes(passes(), self._reading)):
            self._reading = None
            self.kind = "text"

    def _learn_vocabulary(self, item: pa.DataType) -> None:
        index = KeyIndex(
            INT64 if types.is_integer(item) else "text", self._source.workspace.space.allocate
        )
        ordered = all(
            types.is_dictionary(kind) and kind.ordered for kind in self._source.types(self._name)
        )
        if ordered:
            parts = (
                arrow.plain(chunk.cells[0].dictionary)
                for chunk in self._source.chunks([self._name])
            )
        else:
            parts = (each.values for each in self._all_values())
        for values in parts:
            index.add(_as_keys(arrow.empty_as_null(values).drop_null()))
        found = arrow.as_arrow(index.keys)
        self._vocabulary = _as_keys(found if ordered else found.take(pc.sort_indices(found)))
        self._codes = KeyIndex.of(self._vocabulary)

    def _vector_width(self, item: pa.DataType) -> int | None:
        """The one length of the cells, if they are vectors. Float lists of one length are."""
        fixed = any(map(types.is_fixed_size_list, self._source.types(self._name)))
        numeric = types.is_floating(item) or (fixed and not _is_text(item))
        if self.kind != "vector" and not (
            self._listed and numeric and self.kind in (None, "number")
        ):
            return None
        lengths = Counter[int]()
        for each in self._all_values():
            assert each.offsets is not None
            found, counts = np.unique(np.diff(each.offsets), return_counts=True)
            lengths.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        lengths.pop(0, None)
        if self.kind != "vector" and len(lengths) != 1:
            return None
        return max(lengths, key=lambda length: lengths[length], default=0)

    def convert(self, chunk: Chunk, at: int = 0) -> Column:
        """One of a chunk's columns."""
        given = self._values(chunk, at)
        column = self._single_values(given)
        offsets = given.offsets
        if offsets is None:
            if self._required:
                missing = arrow.nulls(self._present(given.values))
                mend = "give every row one (for nodes, missing_time= says what a gap means)"
                self._note(missing, given, "is not a time", mend)
                return column.replace(valid=None)
            return column
        if self._width is not None:
            return self._as_vectors(column, given, np.diff(offsets))
        if column.valid is not None and self.kind != "text":
            self._note(~column.valid, given, "stands among a cell's values", "remove it")
        # An empty cell of a text file is an empty list; only a typed table can say "no list".
        missing = arrow.nulls(given.cells) & self._listed
        ragged = Ragged.of(values=cast(Array | Ragged, column.values), offsets=offsets, kind="list")
        return _masked(ragged, missing, column.vocabulary)

    def _present(self, values: pa.Array) -> pa.Array:
        return without_missing(values) if self._reading else arrow.empty_as_null(values)

    def _single_values(self, given: Values) -> Column:
        values = given.values
        if self._vocabulary is not None:
            values = arrow.empty_as_null(values)
            missing = arrow.nulls(values)
            codes = np.where(missing, -1, self._codes.find(_as_keys(values)))
            return _masked(codes.astype(id_dtype(self._codes.count)), missing, self._vocabulary)
        if self.kind == "text":
            text = values if _is_text(values.type) else values.cast(pa.large_string())
            return _masked(arrow.as_ragged(text), arrow.nulls(text))
        if self._number_times is not None:
            return self._as_times(given, self._number_times)
        if self._reading is not None:
            values = self._parsed(given, self._reading)
        elif types.is_decimal(values.type):
            values = values.cast(pa.float64() if values.type.scale else pa.int64())
        array = arrow.as_array(values)
        missing = arrow.nulls(values)
        dtype = self._dtype_for(array.dtype)
        if dtype != array.dtype:
            missing = missing | (array != array)  # NaN is missing too
            array = self._narrowed(array, missing, dtype, given)
        return Column.of(array) if _is_float(array.dtype) else _masked(array, missing)

    def _parsed(self, given: Values, reading: Reading) -> pa.Array:
        text = without_missing(given.values)
        values = reading.parse(text)
        if values.null_count > text.null_count:
            fault = "is not a time" if self.kind == "time" else f"is not {reading.name}"
            others = {
                None: ", or give the column as 'text'",
                "number": ", or give the column as 'category' if it holds words",
                "time": ", or give its format",
            }
            bad = arrow.nulls(values) & ~arrow.nulls(text)
            self._note(bad, given, fault, "mend the cell" + others.get(self.kind, ""))
        return values

    def _dtype_for(self, found: np.dtype[Any]) -> np.dtype[Any]:
        """The column's dtype, given the one that its cells have."""
        if self.kind == "bool":
            return np.dtype(bool)
        if self.kind == "time" and found.kind not in "iuM":
            return INT64
        if self._field.dtype is not None:
            return self._field.dtype
        if self.kind == "vector" and self._reading is not None and found.kind == "f":
            return FLOAT32
        return found

    def _narrowed(self, array: Array, missing: Array, dtype: np.dtype[Any], given: Values) -> Array:
        cast, lost = narrowed(array, dtype)
        cast[missing] = np.nan if _is_float(dtype) else 0
        lost &= ~missing
        self._note(lost, given, f"does not fit {dtype}", "mend the cell, or give another dtype")
        return cast

    def _as_vectors(self, column: Column, given: Values, lengths: Array) -> Column:
        flat = np.asarray(column.values)
        full = lengths == self._width  # the cells that hold a whole vector
        fault = f"does not hold {self._width} values, as the others do"
        mend = "mend the cell, or give the column a sep and no kind for lists of any length"
        self._problems.note(
            self._name, ~full & (lengths > 0), given.cells, given.cell_rows, fault, mend
        )
        shape = len(lengths), self._width or 0
        if full.all():
            return column.map(lambda array: array.reshape(shape))
        kept = np.repeat(full, lengths)
        floats = _is_float(flat.dtype)
        matrix = np.full(shape, np.nan if floats else 0, flat.dtype)
        valid = np.zeros(shape, bool)
        matrix[full] = flat[kept].reshape(-1, shape[1] or 1)[:, : shape[1]]
        valid[full] = True if column.valid is None else column.valid[kept].reshape(-1, shape[1])
        return Column.of(matrix, None if floats else valid)

    def _note(self, bad: Array, given: Values, fault: str, mend: str) -> None:
        self._problems.note(self._name, bad, given.values, given.rows, fault, mend)


_SCALAR_TYPES: tuple[Callable[[pa.DataType], bool], ...] = (
    types.is_integer,
    types.is_floating,
    types.is_decimal,
    types.is_boolean,
    types.is_timestamp,
    types.is_date,
    types.is_duration,
)


def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fV"  # bfloat16 has the kind V


def _is_text(kind: pa.DataType) -> bool:
    return bool(types.is_large_string(kind) or types.is_large_binary(kind))


def _common_type(kinds: list[pa.DataType], what: str) -> pa.DataType:
    kinds = [kind for kind in kinds if not types.is_null(kind)] or kinds
    if len(kinds) == 1:
        return arrow.plain_type(kinds[0])
    schemas = [pa.schema([("column", arrow.plain_type(kind))]) for kind in kinds]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        found = " and ".join(sorted(set(map(str, kinds))))
        raise ValueError(f"{what} holds {found} in different files; give it one type") from None


def _as_keys(values: pa.Array) -> Array | Ragged:
    if types.is_integer(values.type):
        return arrow.as_array(values.cast(pa.int64()))
    return arrow.as_ragged(values.cast(pa.large_string()))


def _masked(values: Array | Ragged, missing: Array, vocabulary: Any = None) -> Column:
    return Column.of(values, ~missing if missing.any() else None, vocabulary)


def narrowed(array: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The array as `dtype`, and where that loses more than a float's last digits."""
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        lost = np.isinf(cast) & ~np.isinf(array) if _is_float(dtype) else cast != array
    return cast, lost
