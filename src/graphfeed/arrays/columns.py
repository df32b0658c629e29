"""A column: values with a row per item, and what is needed to read them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy import ma  # now: it runs the parser, which a loader's threads must not (literals.py)

from graphfeed.arrays import buffers
from graphfeed.arrays.checks import as_numpy, is_host_tensor, refuse
from graphfeed.arrays.dense import BYTE, Fill, as_bytes, frozen, padded, row_width, take
from graphfeed.arrays.frozen import Frozen, cached, new_object, set_field
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys, as_keys, as_validity, as_values
from graphfeed.arrays.ragged import (
    Nested,
    Ragged,
    Sparse,
    Values,
    map_values,
    pad_values,
    rows_in_spans,
    slice_values,
)
from graphfeed.kernels.gather import gather_spans
from graphfeed.kernels.jit import Array

KINDS_WITH_NAN = "fVmM"  # floats, bfloat16, and times with their NaT

Role: TypeAlias = Literal["positions", "cell", "shift", "triplet"]


class Origin(NamedTuple):
    """A column of one of the user's tables, from which a graph's column was built."""

    table: str  # the first set that was built from the table
    column: str


class Home:
    """Where a column's rows live, if not simply in memory: in a store, a cluster or a device."""

    def opened(self, column: "Column") -> "Column":
        """The column, ready to be read. A store checks its files here."""
        return column

    def take(self, columns: Mapping[str, "Column"], rows: Array) -> dict[str, "Column"]:
        """These opened columns at these rows."""
        return {name: column.take(rows) for name, column in columns.items()}

    def key_index(self, keys: "Column") -> KeyIndex:
        """What finds the rows of an opened column of keys."""
        return KeyIndex.of(keys.as_keys())


class ColumnChanges(TypedDict, total=False):
    values: Values
    valid: Array | None
    vocabulary: Keys | None
    origins: tuple[Origin, ...]
    role: Role | None
    home: Home | None


class Column(Frozen):
    """Values, with an optional validity mask and vocabulary.

    `valid` is False where a value is missing. It has the shape of dense values, and one entry a
    row for others. With a `vocabulary`, the values are positions in it. `origins` are the table
    columns that it was built from, by which a task finds every copy of its labels. `role`
    marks the positions, cells and shifts of `radius_edges`, and the refs of `triplets`.
    """

    values: Values
    valid: Array | None = None
    vocabulary: Keys | None = None
    origins: tuple[Origin, ...] = ()
    role: Role | None = None
    home: Home | None = None

    def __init__(self, values: Any, *, valid: Any = None, vocabulary: Any = None) -> None:
        column = as_column(values, "values").opened().replace()
        if valid is not None:
            column = column.replace(valid=as_validity(valid, column.values))
        if vocabulary is not None:
            column = column.replace(vocabulary=as_keys(vocabulary, "vocabulary"))
            _check_codes(column)
        self.__dict__.update(column.__dict__)

    @staticmethod
    def of(
        values: Values,
        valid: Array | None = None,
        vocabulary: Keys | None = None,
        origins: tuple[Origin, ...] = (),
        role: Role | None = None,
    ) -> "Column":
        """A column from parts that are known to be right."""
        column = new_object(Column)
        set_field(column, "values", values)
        if valid is not None:
            set_field(column, "valid", valid)
        if vocabulary is not None:
            set_field(column, "vocabulary", vocabulary)
        if origins:
            set_field(column, "origins", origins)
        if role:
            set_field(column, "role", role)
        return column

    def replace(self, **changes: Unpack[ColumnChanges]) -> "Column":
        """The column with other parts, unchecked. It has no home unless it is given one."""
        column = Column.of(self.values, self.valid, self.vocabulary, self.origins, self.role)
        column.__dict__.update(changes)
        return column

    def opened(self) -> "Column":
        """The column, once its home has made it ready to be read."""
        return self if self.home is None else self.home.opened(self)

    def __reduce__(self) -> tuple[Any, ...]:
        column = self.opened()
        parts = column.values, column.valid, column.vocabulary, column.origins, column.role
        return Column.of, parts

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        """The size of its arrays, less the vocabulary."""
        return sum(array.nbytes for array in self.arrays())

    @property
    def is_plain(self) -> bool:
        """Whether it is one NumPy array, without gaps."""
        return self.valid is None and isinstance(self.values, np.ndarray)

    @property
    def may_lack_values(self) -> bool:
        """Whether it has a way to say that a value is missing."""
        values = self.values
        has_nan = isinstance(values, np.ndarray) and values.dtype.kind in KINDS_WITH_NAN
        return has_nan or self.valid is not None

    def arrays(self) -> list[Array]:
        """Each of its arrays but the vocabulary's."""
        found: list[Array] = []
        self.map(found.append)
        return found

    def levels(self) -> list[Array]:
        """The offsets of ragged or sparse values, from the outside in."""
        return [] if isinstance(self.values, np.ndarray) else self.values.levels()

    def layout(self) -> tuple[Any, ...]:
        """What columns must share to be joined."""
        values = self.values
        return type(values), getattr(values, "kind", None), values.dtype, values.shape[1:]

    def read(self) -> Any:
        """The values as users see them: dense ones with a validity mask are a masked array."""
        if self.valid is not None and isinstance(self.values, np.ndarray):
            return ma.MaskedArray(self.values, ~self.valid)
        return self.values

    def as_keys(self) -> Keys:
        """The values of a column that is known to hold keys."""
        assert not isinstance(self.values, Sparse)
        return self.values

    def present(self) -> Array:
        """For each row, whether it has any value that is neither a gap, nor NaN, nor NaT."""
        values, found = self.values, self.valid
        if isinstance(values, np.ndarray) and values.dtype.kind in KINDS_WITH_NAN:
            known = values == values
            found = known if found is None else known & found
        if found is None or not found.size:
            return np.ones(len(self), bool)
        return np.asarray(found.reshape(len(found), -1).any(1))

    def take(self, rows: Array) -> "Column":
        """The given rows, in that order."""
        values = self.values
        taken = take(values, rows) if isinstance(values, np.ndarray) else values.take(rows)
        valid = None if self.valid is None else take(self.valid, rows)
        return Column.of(taken, valid, self.vocabulary, self.origins, self.role)

    def take_runs(self, starts: Array, offsets: Array, total: int) -> "Column":
        """Runs of rows that begin at checked `starts`, end to end; `offsets` end at `total`."""
        if self.valid is not None or not isinstance(self.values, np.ndarray):
            return self.take(rows_in_spans(starts, offsets))
        source, width, row_shape = self._as_bytes
        out = buffers.empty((total, *row_shape), self.values.dtype)
        gather_spans(source, width, starts, offsets, out.reshape(-1).view(BYTE))
        return Column.of(out, None, self.vocabulary, self.origins, self.role)

    @cached
    def _as_bytes(self) -> tuple[Array, int, tuple[int, ...]]:
        values = np.asarray(self.values)
        return frozen(as_bytes(values)), row_width(values), values.shape[1:]

    def slice(self, start: int, stop: int) -> "Column":
        """The rows from `start` to `stop`, which share its memory."""
        valid = None if self.valid is None else self.valid[start:stop]
        values = slice_values(self.values, start, stop)
        return Column.of(values, valid, self.vocabulary, self.origins, self.role)

    def padded(self, sizes: Sequence[int], fill: Fill = 0) -> "Column":
        """With `sizes[0]` rows, and the further sizes for each of its `levels`."""
        valid = None if self.valid is None else padded(self.valid, sizes[0], False)
        values = pad_values(self.values, sizes, fill)
        return Column.of(values, valid, self.vocabulary, self.origins, self.role)

    def map(self, function: Callable[[Array], Any]) -> "Column":
        """The column with `function` applied to each array but the vocabulary."""
        values = map_values(self.values, function)
        valid = None if self.valid is None else function(self.valid)
        return Column.of(values, valid, self.vocabulary, self.origins, self.role)

    def describe(self) -> str:
        """The dtype and the shape of a row, such as `float32[128]`."""
        values, text = self.values, ""
        while isinstance(values, Ragged) and values.kind == "list":
            values = values.values
            text += "list of "
        if isinstance(values, Ragged):
            text += values.kind
        else:
            text += "sparse " if isinstance(values, Sparse) else ""
            text += f"{values.dtype}{list(values.shape[1:]) or ''}"
        if self.vocabulary is not None:
            text += f" of {len(self.vocabulary):,} categories"
        return text if self.valid is None else f"{text} with gaps"

    def __repr__(self) -> str:
        return f"Column({len(self):,} rows of {self.describe()})"


def take_columns(columns: Mapping[str, Column], rows: Array) -> dict[str, Column]:
    """The given rows of some opened columns, with one call to each of their homes."""
    taken: dict[str, Column] = {}
    for home in dict.fromkeys(column.home for column in columns.values()):
        own = {name: column for name, column in columns.items() if column.home is home}
        if home is None or not len(rows):
            taken |= {name: column.take(rows) for name, column in own.items()}
        else:
            taken |= home.take(own, rows)
    return {name: taken[name] for name in columns}


def _check_codes(column: Column) -> None:
    assert column.vocabulary is not None
    codes, count = column.values, len(column.vocabulary)
    while isinstance(codes, Ragged):
        codes = codes.values
    if isinstance(codes, Nested) or codes.dtype.kind not in "iu":
        raise TypeError(f"a vocabulary needs integer codes, not {codes.dtype} values")
    outside = (codes < 0) | (codes >= count)
    if column.valid is not None and codes is column.values:
        outside &= column.valid
    refuse(codes, outside, "values", f"the vocabulary has {count} entries")


def as_column(values: Any, what: str) -> Column:
    """A column from whatever users may give as one."""
    return values if isinstance(values, Column) else Column.of(*as_values(values, what))


def as_columns(data: Any, size: int, owner: str) -> dict[str, Column]:
    """Named columns of `size` rows."""
    if data is None:
        return {}
    if not isinstance(data, Mapping):
        raise TypeError(f"the data of {owner} is a {type(data).__name__}; give {{name: column}}")
    columns = {}
    for name, values in data.items():
        if not isinstance(name, str):
            raise TypeError(f"the column name {name!r} of {owner} is not a string")
        column = columns[str(name)] = as_column(values, f"column {name!r}")
        if len(column) != size:
            raise ValueError(
                f"column {name!r} has {len(column):,} rows, but {owner} has {size:,}; "
                "give one value per row"
            )
    _trace_slices(data, columns)
    return columns


def _trace_slices(given: Mapping[str, Any], columns: dict[str, Column]) -> None:
    """Give a column such as `x[:, 0]` an origin that `x` has too: it is a copy from there."""
    arrays = {
        name: as_numpy(values, name)
        for name, values in given.items()
        if type(values) is np.ndarray or is_host_tensor(values)
    }
    slices = {name: array for name, array in arrays.items() if not array.flags.c_contiguous}
    if not slices:
        return
    widest_first = sorted(arrays, key=lambda name: -row_width(arrays[name]))
    for name, part in slices.items():
        for other in widest_first:
            if row_width(arrays[other]) <= row_width(part):
                break  # so a wide frame's columns are not compared with each other
            if np.shares_memory(arrays[other], part):
                origin = Origin("", name)
                columns[name] = columns[name].replace(origins=(origin,))
                origins = columns[other].origins or (Origin("", other),)
                columns[other] = columns[other].replace(origins=(*origins, origin))
