"""Values whose rows differ in length: lists, text and sparse matrices."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from graphfeed.arrays import buffers, paging
from graphfeed.arrays.checks import as_int, as_integers, as_numpy, as_offsets, as_rows, one_of
from graphfeed.arrays.dense import (
    BYTE,
    INT64,
    Fill,
    as_bytes,
    frozen,
    offsets_of,
    owners_of,
    padded,
    row_width,
    spans,
    take,
)
from graphfeed.arrays.frozen import Frozen, new_object, set_field
from graphfeed.kernels.gather import gather_spans
from graphfeed.kernels.jit import Array

RaggedKind: TypeAlias = Literal["list", "text", "bytes"]


def as_dense(values: Any, what: str) -> Array:
    """Numbers, booleans or times with a row per item: read-only, contiguous, in native order."""
    array = as_numpy(values, what)
    if array.ndim == 0:
        raise ValueError(f"{what} is the single value {array.item()!r}; give one value per row")
    if array.dtype.kind not in "biufcmM" and array.dtype.name != "bfloat16":
        raise TypeError(f"{what} has dtype {array.dtype}; give numbers, booleans, times or text")
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return frozen(np.require(array, native, ["C", "A"]))


class Nested(Frozen, ABC):
    """Rows that are runs of inner values: row `i` has those from `offsets[i]` to `offsets[i + 1]`.

    A subclass says what its inner values are, and gets every operation on rows from that.
    """

    offsets: Array

    @property
    @abstractmethod
    def inner(self) -> tuple["Array | Ragged", ...]:
        """The values that the offsets point into, all of one length."""

    @abstractmethod
    def rebuilt(self, offsets: Array, inner: Sequence[Any]) -> Self:
        """Values of this kind, from other parts."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the innermost values."""
        return self.inner[0].dtype

    @property
    def lengths(self) -> Array:
        """The number of values in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def levels(self) -> list[Array]:
        """The offsets, and those of the inner values, from the outside in."""
        first = self.inner[0]
        return [self.offsets, *first.levels()] if isinstance(first, Nested) else [self.offsets]

    def take(self, rows: Array) -> Self:
        """The given rows, in that order."""
        return self.rebuilt(*take_runs(self.offsets, self.inner, rows))

    def slice(self, start: int, stop: int) -> Self:
        """The rows from `start` to `stop`, which share the inner values."""
        first, last = int(self.offsets[start]), int(self.offsets[stop])
        inner = [slice_values(values, first, last) for values in self.inner]
        return self.rebuilt(self.offsets[start : stop + 1] - first, inner)

    def padded(self, sizes: Sequence[int], fill: Fill = 0) -> Self:
        """With `sizes[0]` rows, `sizes[1]` inner values, and so on inwards.

        The first row of padding holds all the spare values.
        """
        inner = [pad_values(values, sizes[1:], self._inner_fill(fill)) for values in self.inner]
        return self.rebuilt(padded(self.offsets, sizes[0] + 1, sizes[1]), inner)

    def _inner_fill(self, fill: Fill) -> Fill:
        return 0

    def map(self, function: Callable[[Array], Any]) -> Self:
        """The same rows with `function` applied to each array."""
        inner = [map_values(values, function) for values in self.inner]
        return self.rebuilt(function(self.offsets), inner)


class Ragged(Nested):
    """Rows of different lengths: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    `values` is an array or another `Ragged`. With `kind="text"` or `"bytes"` it holds uint8, and
    a row reads as `str` (from UTF-8) or `bytes`.
    """

    values: "Array | Ragged"
    kind: RaggedKind

    def __init__(self, values: Any, offsets: Any, kind: RaggedKind = "list") -> None:
        one_of(kind, ("list", "text", "bytes"), "kind")
        values = values if isinstance(values, Ragged) else as_dense(values, "values")
        if kind != "list" and (values.dtype != BYTE or len(values.shape) != 1):
            raise TypeError(f"{kind} needs flat uint8 values; use Ragged.from_rows for strings")
        offsets = as_offsets(offsets, len(values), "offsets", "values")
        self.__dict__.update(values=values, offsets=offsets, kind=kind)

    @classmethod
    def of(cls, values: "Array | Ragged", offsets: Array, kind: RaggedKind = "list") -> Self:
        """From parts that are known to be right."""
        ragged = new_object(cls)
        set_field(ragged, "__dict__", {"values": values, "offsets": offsets, "kind": kind})
        return ragged

    @classmethod
    def from_rows(cls, rows: Iterable[Any]) -> Self:
        """From strings, bytes, or lists (of numbers, vectors, strings or further lists)."""
        rows = list(rows)
        kind: RaggedKind = "list"
        types = set(map(type, rows))
        if rows and all(issubclass(each, str) for each in types):
            rows = list(map(str.encode, rows))
            kind = "text"
        elif rows and all(issubclass(each, bytes) for each in types):
            kind = "bytes"
        elif odd := [row for row in rows if isinstance(row, str | bytes) or np.isscalar(row)]:
            raise TypeError(f"the rows are of mixed kinds, such as {odd[0]!r}; give one kind")
        offsets = offsets_of(np.fromiter(map(len, rows), INT64, len(rows)))
        if kind != "list":
            return cls(np.frombuffer(b"".join(rows), BYTE), offsets, kind)
        filled = [row for row in rows if len(row)] or rows[:1] or [[]]  # [] has no dtype to offer
        if len(filled[0]) and isinstance(next(iter(filled[0])), str | bytes):
            return cls(cls.from_rows(item for row in filled for item in row), offsets)
        try:
            values = np.concatenate(filled)
        except ValueError:  # the items differ in length too
            return cls(cls.from_rows(item for row in filled for item in row), offsets)
        return cls(values, offsets)

    @property
    def inner(self) -> tuple["Array | Ragged"]:
        """The values."""
        return (self.values,)

    def rebuilt(self, offsets: Array, inner: Sequence[Any]) -> Self:
        """Rows of this kind, from other parts."""
        return self.of(inner[0], offsets, self.kind)

    def as_kind(self, kind: RaggedKind) -> Self:
        """The same bytes, read as text or as bytes."""
        return self.of(self.values, self.offsets, kind)

    def _inner_fill(self, fill: Fill) -> Fill:
        return fill if self.kind == "list" else 0

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The rows, None for each ragged axis, then the shape of a value."""
        return (len(self), None, *self.values.shape[1:])

    def __getitem__(self, index: Any) -> Any:
        """One row, or a `Ragged` of the rows that a slice, a list or a mask picks."""
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        if np.ndim(index) == 0:
            row = range(len(self))[operator.index(index)]
            return self._decode(self.values[self.offsets[row] : self.offsets[row + 1]])
        index = as_numpy(index, "index")
        if index.dtype == bool and len(index) == len(self):
            index = np.flatnonzero(index)
        rows = as_integers(index, "index")
        rows = np.where(rows < 0, rows + len(self), rows)
        return self.take(as_rows(rows, len(self), "index", "the column"))

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def _decode(self, row: Any) -> Any:
        if self.kind == "list":
            return row
        return bytes(row).decode() if self.kind == "text" else bytes(row)

    def tolist(self) -> list[Any]:
        """The rows as Python strings, bytes or lists."""
        flat: Any = (
            self.values.tolist() if self.kind == "list" else np.asarray(self.values).tobytes()
        )
        bounds = pairwise(self.offsets.tolist())
        if self.kind == "text":
            if not flat.isascii():
                return [flat[start:stop].decode() for start, stop in bounds]
            flat = flat.decode()  # once, since its characters are its bytes
        return [flat[start:stop] for start, stop in bounds]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        rows = np.fromiter(self if self.kind == "list" else self.tolist(), object, len(self))
        return rows if dtype is None else rows.astype(dtype)

    def __repr__(self) -> str:
        if not isinstance(self.offsets, np.ndarray):
            return f"Ragged({len(self):,} rows of {self.kind})"
        shown = ", ".join(map(repr, self[:5].tolist()))
        return f"Ragged([{shown}{', ...' if len(self) > 5 else ''}])"


class Sparse(Nested):
    """A CSR matrix, with SciPy's field names. SciPy's own matrices are accepted as columns too."""

    data: Array
    indices: Array
    width: int

    def __init__(self, data: Any, indices: Any, indptr: Any, width: int) -> None:
        width = as_int(width, "width")
        data = as_dense(data, "data")
        indices = frozen(as_rows(indices, width, "indices", "the transposed matrix"))
        if data.shape != indices.shape:
            raise ValueError(
                f"data has shape {data.shape} and indices {indices.shape}; give one value per index"
            )
        offsets = as_offsets(indptr, len(indices), "indptr", "indices")
        self.__dict__.update(data=data, indices=indices, offsets=offsets, width=width)

    @classmethod
    def of(cls, data: Array, indices: Array, indptr: Array, width: int) -> Self:
        """From parts that are known to be right."""
        matrix = new_object(cls)
        state = {"data": data, "indices": indices, "offsets": indptr, "width": width}
        set_field(matrix, "__dict__", state)
        return matrix

    @property
    def indptr(self) -> Array:
        """Where each row's entries start, and their total."""
        return self.offsets

    @property
    def inner(self) -> tuple[Array, Array]:
        """The entries' values and columns."""
        return self.data, self.indices

    def rebuilt(self, offsets: Array, inner: Sequence[Any]) -> Self:
        """A matrix of this width, from other parts."""
        data, indices = inner
        return self.of(data, indices, offsets, self.width)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self), self.width

    def toarray(self) -> Array:
        """A dense matrix; repeated entries add up."""
        rows = owners_of(as_offsets(self.indptr, len(self.data), "indptr", "data"))
        dense = np.zeros(self.shape, self.dtype)
        np.add.at(dense, (rows, self.indices), self.data)
        return dense

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array`."""
        from scipy.sparse import csr_array

        checked = Sparse(self.data, self.indices, self.indptr, self.width)  # SciPy trusts them
        return csr_array((checked.data, checked.indices, checked.indptr), self.shape, copy=True)

    def __repr__(self) -> str:
        return f"Sparse({len(self):,} x {self.width:,}, {len(self.data):,} {self.dtype} entries)"


Values: TypeAlias = Array | Ragged | Sparse


def take_values(values: Any, rows: Array) -> Any:
    """The given rows of any kind of values."""
    return take(values, rows) if isinstance(values, np.ndarray) else values.take(rows)


def slice_values(values: Any, start: int, stop: int) -> Any:
    """A run of rows of any kind of values."""
    return values.slice(start, stop) if isinstance(values, Nested) else values[start:stop]


def pad_values(values: Any, sizes: Sequence[int], fill: Fill = 0) -> Any:
    """Any kind of values, padded as by `Nested.padded`."""
    if isinstance(values, np.ndarray):
        return padded(values, sizes[0], fill)
    return values.padded(sizes, fill)


def map_values(values: Any, function: Callable[[Array], Any]) -> Any:
    """Any kind of values, with `function` applied to each array."""
    return values.map(function) if isinstance(values, Nested) else function(values)


def take_runs(
    offsets: Array, parallel: Sequence[Array | Ragged], rows: Array
) -> tuple[Array, list[Any]]:
    """Take runs of values from columns that share `offsets`. Returns new offsets and values."""
    starts, counts = spans(offsets, len(parallel[0]), rows, "the offsets of a column")
    new_offsets = offsets_of(counts)
    return new_offsets, [take_spans(values, starts, new_offsets) for values in parallel]


def take_spans(values: Array | Ragged, starts: Array, offsets: Array) -> Array | Ragged:
    """Runs that begin at checked `starts`, end to end, where `offsets` place them."""
    if not isinstance(values, np.ndarray):
        return values.take(rows_in_spans(starts, offsets))
    if paging.on_disk(values):
        paging.read_spans(values, starts, np.diff(offsets))
    out = buffers.empty((int(offsets[-1]), *values.shape[1:]), values.dtype)
    gather_spans(frozen(as_bytes(values)), row_width(values), starts, offsets, as_bytes(out))
    return out


def rows_in_spans(starts: Array, offsets: Array) -> Array:
    """Each row of the runs that begin at `starts` and have the lengths of `offsets`."""
    return take(starts - offsets[:-1], owners_of(offsets)) + np.arange(offsets[-1])
