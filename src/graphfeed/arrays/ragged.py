"""Columns whose rows differ in length: lists, text and sparse matrices."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.checks import as_int, as_integers, as_numpy, as_offsets, as_rows, one_of
from graphfeed.arrays.dense import (
    BYTE,
    INT64,
    as_bytes,
    frozen,
    offsets_of,
    owners_of,
    row_width,
    spans,
    take,
)
from graphfeed.arrays.frozen import Deferring
from graphfeed.kernels.gather import gather_spans
from graphfeed.kernels.jit import Array


def as_dense(values: Any, what: str) -> Array:
    """Numbers, booleans or times with a row per item: read-only, contiguous, in native order."""
    array = as_numpy(values, what)
    if array.ndim == 0:
        raise ValueError(f"{what} is the single value {array.item()!r}; give one value per row")
    if array.dtype.kind not in "biufcmM" and array.dtype.name != "bfloat16":
        raise TypeError(f"{what} has dtype {array.dtype}; give numbers, booleans, times or text")
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return frozen(np.require(array, native, ["C", "A"]))


class Ragged(Deferring):
    """Rows of different lengths: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    `values` is an array or another `Ragged`. With `kind="text"` or `"bytes"` it holds uint8, and
    a row reads as `str` (from UTF-8) or `bytes`.
    """

    values: "Array | Ragged"
    offsets: Array
    kind: str

    def __init__(self, values: Any, offsets: Any, kind: str = "list") -> None:
        self.kind = one_of(kind, ("list", "text", "bytes"), "kind")
        self.values = values if isinstance(values, Ragged) else as_dense(values, "values")
        if kind != "list" and (self.values.dtype != BYTE or len(self.values.shape) != 1):
            raise TypeError(f"{kind} needs flat uint8 values; use Ragged.from_rows for strings")
        self.offsets = as_offsets(offsets, len(self.values), "offsets", "values")

    @classmethod
    def from_rows(cls, rows: Iterable[Any]) -> Self:
        """From strings, bytes, or lists (of numbers, vectors, strings or further lists)."""
        rows = list(rows)
        kind = "list"
        if rows and all(isinstance(row, str) for row in rows):
            rows, kind = [row.encode() for row in rows], "text"
        elif rows and all(isinstance(row, bytes) for row in rows):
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
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the innermost values."""
        return self.values.dtype

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The rows, None for each ragged axis, then the shape of a value."""
        return (len(self), None, *self.values.shape[1:])

    @property
    def lengths(self) -> Array:
        """The length of each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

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
        spans = pairwise(self.offsets.tolist())
        if self.kind == "text":
            if not flat.isascii():
                return [flat[start:stop].decode() for start, stop in spans]
            flat = flat.decode()  # once, since its characters are its bytes
        return [flat[start:stop] for start, stop in spans]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        rows = np.fromiter(self if self.kind == "list" else self.tolist(), object, len(self))
        return rows if dtype is None else rows.astype(dtype)

    def take(self, rows: Array) -> "Ragged":
        """The given rows, in that order."""
        offsets, (values,) = take_runs(self.offsets, [self.values], rows)
        return Ragged.assemble({}, values=values, offsets=offsets, kind=self.kind)

    def map(self, function: Callable[[Array], Any]) -> "Ragged":
        """The same rows with `function` applied to each array."""
        inner = self.values
        values = inner.map(function) if isinstance(inner, Ragged) else function(inner)
        return self.replace(values=values, offsets=function(self.offsets))

    def __repr__(self) -> str:
        if not isinstance(self.offsets, np.ndarray):
            return f"Ragged({len(self):,} rows of {self.kind})"
        return f"Ragged({repr(self[:5].tolist())[:-1]}{', ...' * (len(self) > 5)}])"


class Sparse(Deferring):
    """A CSR matrix, with SciPy's field names. SciPy's own matrices are accepted as columns too."""

    data: Array
    indices: Array
    indptr: Array
    width: int

    def __init__(self, data: Any, indices: Any, indptr: Any, width: int) -> None:
        self.width = as_int(width, "width")
        self.data = as_dense(data, "data")
        self.indices = frozen(as_rows(indices, self.width, "indices", "the transposed matrix"))
        if self.data.shape != self.indices.shape:
            raise ValueError(
                f"data has shape {self.data.shape} and indices {self.indices.shape}; "
                "give one value per index"
            )
        self.indptr = as_offsets(indptr, len(self.indices), "indptr", "indices")

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the entries."""
        return self.data.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self), self.width

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def take(self, rows: Array) -> "Sparse":
        """The given rows, in that order."""
        indptr, (data, indices) = take_runs(self.indptr, [self.data, self.indices], rows)
        return Sparse.assemble({}, data=data, indices=indices, indptr=indptr, width=self.width)

    def map(self, function: Callable[[Array], Any]) -> "Sparse":
        """The same matrix with `function` applied to each array."""
        names = ("data", "indices", "indptr")
        return self.replace(**{name: function(getattr(self, name)) for name in names})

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


def take_runs(
    offsets: Array, parallel: Sequence[Array | Ragged], rows: Array
) -> tuple[Array, list[Any]]:
    """Take runs of values from columns that share `offsets`. Returns new offsets and values."""
    starts, counts = spans(offsets, len(parallel[0]), rows, "the offsets of a column")
    new_offsets = offsets_of(counts)
    return new_offsets, [take_spans(values, starts, new_offsets) for values in parallel]


def take_spans(values: Array | Ragged, starts: Array, offsets: Array) -> Array | Ragged:
    """Runs that begin at checked `starts`, end to end, where `offsets` place them."""
    if isinstance(values, Ragged):
        return values.take(rows_in_spans(starts, offsets))
    out = buffers.empty((int(offsets[-1]), *values.shape[1:]), values.dtype)
    gather_spans(frozen(as_bytes(values)), row_width(values), starts, offsets, as_bytes(out))
    return out


def rows_in_spans(starts: Array, offsets: Array) -> Array:
    """Each row of the runs that begin at `starts` and have the lengths of `offsets`."""
    return take(starts - offsets[:-1], owners_of(offsets)) + np.arange(offsets[-1])
