"""A column: values with a row per item, and what is needed to read them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy import ma  # now: it runs the parser, which a loader's threads must not (literals.py)

from graphfeed.arrays import buffers
from graphfeed.arrays.checks import as_moment, as_numpy, is_tensor, refuse
from graphfeed.arrays.dense import BYTE, as_bytes, frozen, row_width, take
from graphfeed.arrays.frozen import Deferring, deferred
from graphfeed.arrays.ragged import Ragged, Sparse, as_dense, rows_in_spans
from graphfeed.kernels.gather import gather_spans
from graphfeed.kernels.jit import Array

Values: TypeAlias = Array | Ragged | Sparse


class Origin(NamedTuple):
    """A column of one of the user's tables, from which a graph's column was built."""

    table: str  # the first set that was built from the table
    column: str


class Holder(Protocol):
    """What gathers a table's columns where they live: on a cluster's workers, or on a device."""

    def take(self, columns: dict[str, "Column"], rows: Array) -> dict[str, "Column"]:
        """These columns at these rows."""


class Column(Deferring):
    """Values, with an optional validity mask and vocabulary.

    `valid` is False where a value is missing. It has the shape of dense values, and one entry a
    row for others. With a `vocabulary`, the values are positions in it. `origins` are the table
    columns that it was built from, by which a task finds every copy of its labels.
    """

    values: Values
    valid: Array | None = None
    vocabulary: Array | Ragged | None = None
    origins: tuple[Origin, ...] = ()
    holder: Holder | None = None

    def __init__(self, values: Any, *, valid: Any = None, vocabulary: Any = None) -> None:
        self.__dict__.update(as_column(values, "values").replace().__dict__)
        if valid is not None:
            self.valid = _as_validity(valid, self.values)
        if vocabulary is not None:
            self.vocabulary = as_keys(vocabulary, "vocabulary")
            codes = self.values
            while isinstance(codes, Ragged):
                codes = codes.values
            if isinstance(codes, Sparse) or codes.dtype.kind not in "iu":
                raise TypeError(f"a vocabulary needs integer codes, not {codes.dtype} values")
            outside = (codes < 0) | (codes >= len(self.vocabulary))
            if self.valid is not None and codes is self.values:
                outside &= self.valid
            refuse(codes, outside, "values", f"the vocabulary has {len(self.vocabulary)} entries")

    @classmethod
    def of(
        cls,
        values: Values,
        valid: Array | None = None,
        vocabulary: Any = None,
        origins: tuple[Origin, ...] = (),
    ) -> "Column":
        """A column from parts that are known to be right."""
        column = object.__new__(cls)
        column.values, column.valid, column.vocabulary = values, valid, vocabulary
        column.origins = origins
        return column

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        """The size of its arrays, less the vocabulary."""
        sizes: list[int] = []
        self.map(lambda array: sizes.append(array.nbytes))
        return sum(sizes)

    def read(self) -> Any:
        """The values as users see them: dense ones with a validity mask are a masked array."""
        if self.valid is not None and isinstance(self.values, np.ndarray):
            return ma.MaskedArray(self.values, ~self.valid)
        return self.values

    @property
    def may_lack_values(self) -> bool:
        """Whether it has a way to say that a value is missing."""
        return self.valid is not None or (
            self.values.dtype.kind in "fVmM" and isinstance(self.values, np.ndarray)
        )

    def present(self) -> Array:
        """For each row, whether it has any value that is neither a gap, nor NaN, nor NaT."""
        values, found = self.values, self.valid
        if isinstance(values, np.ndarray) and values.dtype.kind in "fVmM":
            known = values == values
            found = known if found is None else known & found
        if found is None or not found.size:
            return np.ones(len(self), bool)
        return np.asarray(found.reshape(len(found), -1).any(1))

    def take(self, rows: Array) -> "Column":
        """The given rows, in that order."""
        valid = None if self.valid is None else take(self.valid, rows)
        return Column.of(take_values(self.values, rows), valid, self.vocabulary, self.origins)

    def runs(self, starts: Array, offsets: Array, total: int) -> "Column":
        """Runs of rows that begin at checked `starts`, end to end; `offsets` end at `total`."""
        if self.valid is not None or not isinstance(self.values, np.ndarray):
            return self.take(rows_in_spans(starts, offsets))
        source, width, shape = self._bytes
        out = buffers.empty((total, *shape), self.values.dtype)
        gather_spans(source, width, starts, offsets, out.reshape(-1).view(BYTE))
        return Column.of(out, None, self.vocabulary, self.origins)

    @deferred
    def _bytes(self) -> tuple[Array, int, tuple[int, ...]]:
        values = np.asarray(self.values)
        return frozen(as_bytes(values)), row_width(values), values.shape[1:]

    def replace(self, makers: Any = None, /, **fields: Any) -> "Column":
        """The column with other parts."""
        parts = {name: getattr(self, name) for name in ("values", "valid", "vocabulary", "origins")}
        return Column.of(**{**parts, **fields})

    def held_by(self, holder: Holder | None) -> "Column":
        """The same column, which batches get from `holder`."""
        column = self.replace()
        column.holder = holder
        return column

    def __reduce__(self) -> tuple[Any, ...]:
        return Column.of, (self.values, self.valid, self.vocabulary, self.origins)

    def layout(self) -> tuple[Any, ...]:
        """What columns must share to be joined."""
        values = self.values
        return type(values), getattr(values, "kind", None), values.dtype, values.shape[1:]

    def head(self, count: int) -> "Column":
        """The first rows; dense ones are shared."""
        if isinstance(self.values, np.ndarray):
            return self.map(lambda array: array[:count])
        return self.take(np.arange(count))

    def map(self, function: Callable[[Array], Any]) -> "Column":
        """The column with `function` applied to each array but the vocabulary."""
        values = self.values
        mapped = values.map(function) if isinstance(values, Ragged | Sparse) else function(values)
        valid = None if self.valid is None else function(self.valid)
        return Column.of(mapped, valid, self.vocabulary, self.origins)

    def describe(self) -> str:
        """The dtype and the shape of a row, such as `float32[128]`."""
        values, text = self.values, "{}"
        while isinstance(values, Ragged) and values.kind == "list":
            values, text = values.values, text.format("list of {}")
        if isinstance(values, Ragged):
            text = text.format(values.kind)
        else:
            shape = list(values.shape[1:]) or ""
            text = text.format(f"{'sparse ' * isinstance(values, Sparse)}{values.dtype}{shape}")
        if self.vocabulary is not None:
            text += f" of {len(self.vocabulary):,} categories"
        return text + " with gaps" * (self.valid is not None)

    def __repr__(self) -> str:
        return f"Column({len(self):,} rows of {self.describe()})"


def take_columns(columns: dict[str, Column], rows: Array) -> dict[str, Column]:
    """The given rows of each, with one call to each holder."""
    taken: dict[str, Column] = {}
    for holder in dict.fromkeys(column.holder for column in columns.values()):
        own = {name: column for name, column in columns.items() if column.holder is holder}
        if holder is None or not len(rows):
            taken |= {name: column.take(rows) for name, column in own.items()}
        else:
            taken |= holder.take(own, rows)
    return {name: taken[name] for name in columns}


def take_values(values: Values, rows: Array) -> Values:
    """The given rows of any kind of values."""
    return take(values, rows) if isinstance(values, np.ndarray) else values.take(rows)


def _as_validity(valid: Any, values: Values) -> Array:
    valid = as_numpy(valid, "valid")
    shape = values.shape if isinstance(values, np.ndarray) else (len(values),)
    if valid.dtype != bool or valid.shape not in (shape, shape[:1]):
        raise ValueError(f"valid is {valid.dtype}{list(valid.shape)}; give bool{list(shape)}")
    return as_dense(np.broadcast_to(valid.T, shape[::-1]).T, "valid")


def as_column(values: Any, what: str) -> Column:
    """A column from whatever users may give as one."""
    if isinstance(values, Column):
        return values
    if isinstance(values, Ragged | Sparse):
        return Column.of(values.map(frozen))
    if isinstance(values, ma.MaskedArray):
        column = as_column(values.data, what)
        return column.replace(valid=_as_validity(~ma.getmaskarray(values), column.values))
    if hasattr(values, "tocsr"):
        matrix = values.tocsr()
        return Column.of(Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1]))
    if is_tensor(values) and (values.is_sparse or values.is_sparse_csr):
        matrix = values.to_sparse_csr()
        parts = matrix.values(), matrix.col_indices(), matrix.crow_indices()
        return Column.of(Sparse(*parts, matrix.shape[1]))
    if isinstance(values, list | tuple) and values and isinstance(values[0], str | bytes):
        return _from_objects(list(values), what)
    try:
        array = as_numpy(values, what)
    except ValueError:  # rows of different lengths
        return _from_objects(list(values), what)
    # pandas, Polars and Arrow give NumPy integers with gaps as floats.
    declared = str(getattr(values, "type", None) or getattr(values, "dtype", "")).lower()
    if array.dtype.kind == "f" and declared.startswith(("int", "uint")):
        return _from_objects(
            values.to_pylist() if hasattr(values, "to_pylist") else values.to_list(), what
        )
    if array.dtype.kind in "USOT" and array.ndim:
        return _from_objects(list(values) if isinstance(values, list) else array.tolist(), what)
    return Column.of(as_dense(array, what))


def _from_objects(rows: list[Any], what: str) -> Column:
    """From Python strings, lists or numbers, where None (or NaN among strings) is missing."""
    valid = np.array([not _is_missing(row) for row in rows], bool)
    if not valid.any():
        return Column.of(Ragged.from_rows([""] * len(rows) or [""])[: len(rows)], _gaps(valid))
    example = rows[valid.argmax()]
    filler = example[:0] if isinstance(example, Sequence | np.ndarray) else example
    rows = [row if present else filler for row, present in zip(rows, valid, strict=True)]
    try:
        if hasattr(example, "__len__"):
            return Column.of(Ragged.from_rows(rows), _gaps(valid))
        values = np.array([as_moment(row) for row in rows])
        as_dense(values, "it")
    except TypeError as error:
        raise TypeError(f"{what} is not a column: {error}") from None
    values[~valid] = np.nan if values.dtype.kind == "f" else np.zeros((), values.dtype)
    return Column.of(frozen(values), _gaps(valid))


def _is_missing(value: Any) -> bool:
    if type(value) is float:
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas has its own


def _gaps(valid: Array) -> Array | None:
    return None if valid.all() else frozen(valid)


def as_keys(values: Any, what: str) -> Array | Ragged:
    """Users' own ids: a flat list of integers or of strings, none missing."""
    column = as_column(values, what)
    keys = column.values
    if column.valid is not None and not column.valid.all():
        raise ValueError(f"{what}[{column.valid.argmin()}] is missing; give a value for each row")
    if isinstance(keys, Ragged) and keys.kind != "list":
        return keys
    if isinstance(keys, np.ndarray) and keys.ndim == 1:
        if keys.dtype.kind in "iu":
            return keys
        if not len(keys):
            return frozen(keys.astype(np.int64))
    raise TypeError(f"{what} holds {column.describe()}; give a flat list of integers or strings")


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
        columns[name] = as_column(values, f"column {name!r}")
        if len(columns[name]) != size:
            raise ValueError(
                f"column {name!r} has {len(columns[name]):,} rows, but {owner} has {size:,}; "
                "give one value per row"
            )
    return columns
