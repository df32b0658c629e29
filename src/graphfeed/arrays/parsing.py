"""Read what users give as a column: arrays, tensors, lists, series and sparse matrices."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ma

from graphfeed.arrays.checks import as_moment, as_numpy, is_tensor
from graphfeed.arrays.dense import frozen
from graphfeed.arrays.ragged import Nested, Ragged, Sparse, Values, as_dense
from graphfeed.kernels.jit import Array

Keys: TypeAlias = Array | Ragged  # integers or strings


class Parsed(NamedTuple):
    """Read-only values, and False where one is missing, if any may be."""

    values: Values
    valid: Array | None = None


def as_values(values: Any, what: str) -> Parsed:
    """The values of anything that has a row per item."""
    if isinstance(values, Ragged | Sparse):
        return Parsed(values.map(frozen))
    if isinstance(values, ma.MaskedArray):
        data = as_values(values.data, what).values
        return Parsed(data, as_validity(~ma.getmaskarray(values), data))
    if hasattr(values, "tocsr"):
        matrix = values.tocsr()
        return Parsed(Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1]))
    if is_tensor(values) and (values.is_sparse or values.is_sparse_csr):
        matrix = values.to_sparse_csr()
        parts = matrix.values(), matrix.col_indices(), matrix.crow_indices()
        return Parsed(Sparse(*parts, matrix.shape[1]))
    if isinstance(values, list | tuple) and values and isinstance(values[0], str | bytes):
        return _from_objects(list(values), what)
    try:
        array = as_numpy(values, what)
    except ValueError:  # rows of different lengths
        return _from_objects(list(values), what)
    # pandas, Polars and Arrow give NumPy integers with gaps as floats.
    declared = str(getattr(values, "type", None) or getattr(values, "dtype", "")).lower()
    if array.dtype.kind == "f" and declared.startswith(("int", "uint")):
        rows = values.to_pylist() if hasattr(values, "to_pylist") else values.to_list()
        return _from_objects(rows, what)
    if array.dtype.kind in "USOT" and array.ndim:
        return _from_objects(list(values) if isinstance(values, list) else array.tolist(), what)
    return Parsed(as_dense(array, what))


def _from_objects(rows: list[Any], what: str) -> Parsed:
    """From Python strings, lists or numbers, where None (or NaN among strings) is missing."""
    if set(map(type, rows)) == {str}:  # as keys are; none is missing
        return Parsed(Ragged.from_rows(rows))
    valid = np.array([not _is_missing(row) for row in rows], bool)
    gaps = None if valid.all() else frozen(valid)
    if not valid.any():
        return Parsed(Ragged.from_rows([""] * len(rows) or [""])[: len(rows)], gaps)
    example = rows[valid.argmax()]
    filler = example[:0] if isinstance(example, Sequence | np.ndarray) else example
    rows = [row if present else filler for row, present in zip(rows, valid, strict=True)]
    try:
        if hasattr(example, "__len__"):
            return Parsed(Ragged.from_rows(rows), gaps)
        values = np.array([as_moment(row) for row in rows])
        as_dense(values, "it")
    except TypeError as error:
        raise TypeError(f"{what} is not a column: {error}") from None
    values[~valid] = np.nan if values.dtype.kind == "f" else np.zeros((), values.dtype)
    return Parsed(frozen(values), gaps)


def _is_missing(value: Any) -> bool:
    if type(value) is float:
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas has its own


def as_validity(valid: Any, values: Values) -> Array:
    """A validity mask for these values, from one of their shape or with an entry a row."""
    valid = as_numpy(valid, "valid")
    shape = (len(values),) if isinstance(values, Nested) else values.shape
    if valid.dtype != bool or valid.shape not in (shape, shape[:1]):
        raise ValueError(f"valid is {valid.dtype}{list(valid.shape)}; give bool{list(shape)}")
    return as_dense(np.broadcast_to(valid.T, shape[::-1]).T, "valid")


def as_keys(values: Any, what: str) -> Keys:
    """Users' own ids: a flat list of integers or of strings, none missing."""
    if hasattr(values, "opened"):  # a column
        values = values.opened().read()
    keys, valid = as_values(values, what)
    if valid is not None and not valid.all():
        raise ValueError(f"{what}[{valid.argmin()}] is missing; give a value for each row")
    if isinstance(keys, Ragged) and keys.kind != "list":
        return keys
    if isinstance(keys, np.ndarray) and keys.ndim == 1:
        if keys.dtype.kind in "iu":
            return keys
        if not len(keys):
            return frozen(keys.astype(np.int64))
    found = f"{keys.dtype}{list(keys.shape[1:]) or ''}"
    raise TypeError(f"{what} holds {found}; give a flat list of integers or strings")
