"""Make new columns follow those of an earlier graph: the same codes, dtypes and units."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphfeed.arrays.columns import Column
from graphfeed.arrays.conform import gaps_like
from graphfeed.arrays.dense import id_dtype
from graphfeed.arrays.keys import KeyIndex, KeysAfter
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.ragged import Ragged, Values
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.arrays.times import floor_to
from graphfeed.kernels.jit import Array
from graphfeed.tables import cells as arrow
from graphfeed.tables.converter import narrowed
from graphfeed.tables.field_spec import Field, FieldKind
from graphfeed.tables.gaps import by_pieces, has_values


class MisfitError(ValueError):
    """A column cannot be held as the earlier one is."""


def field_like(field: Field, earlier: Column) -> Field:
    """The field, with the earlier column's kind unless it has one. Few rows may hide a kind."""
    if field.kind is not None or isinstance(field.source, list):
        return field
    values = _innermost(earlier.values)
    kind: FieldKind | None = None
    if earlier.vocabulary is not None:
        kind = "category"
    elif isinstance(values, Ragged):
        kind = "text"
    elif isinstance(values, np.ndarray) and values.dtype.kind in "bM":
        kind = "bool" if values.dtype.kind == "b" else "time"
    elif isinstance(values, np.ndarray) and values.dtype.kind != "m":
        kind = "vector" if values.ndim == 2 and values is earlier.values else "number"
    return replace(field, kind=kind)


def _innermost(values: Values) -> Values:
    while isinstance(values, Ragged) and values.kind == "list":
        values = values.values
    return values


def _with_innermost(values: Any, inner: Array) -> Any:
    if isinstance(values, Ragged):
        return values.rebuilt(values.offsets, [_with_innermost(values.values, inner)])
    return inner


def conformed(column: Column, earlier: Column, space: Space) -> Column:
    """The column with the earlier one's dtype, and with its vocabulary before any new words."""
    if earlier.vocabulary is not None and _needs_recoding(column.vocabulary, earlier.vocabulary):
        column = _recoded(column, earlier.vocabulary, space)
    if _form(column) == _form(earlier):
        if column.values.dtype == earlier.values.dtype:
            return column
        if column.vocabulary is not None and len(column.vocabulary) > _most_codes(earlier):
            return column  # the earlier codes are too narrow now
        return with_dtype(column, earlier.values.dtype, space)
    if has_values(column):
        raise MisfitError(f"it holds {column.describe()}")
    return gap_column(earlier, len(column), space).replace(origins=column.origins)


def with_dtype(column: Column, dtype: np.dtype[Any], space: Space) -> Column:
    """The column in another dtype, which must hold its values."""

    def piece(rows: slice) -> Column:
        return _cast(column.slice(rows.start, rows.stop), dtype)

    return by_pieces(column, len(column), piece, space)


def gap_column(like: Column, size: int, space: Space) -> Column:
    """A column of that kind without a value."""
    return by_pieces(like, size, lambda rows: gaps_like(like, rows.stop - rows.start), space)


def _needs_recoding(vocabulary: Keys | None, earlier: Keys) -> bool:
    return vocabulary is not None and vocabulary is not earlier


def _most_codes(column: Column) -> int:
    return int(np.iinfo(column.values.dtype).max) + 1


def _form(column: Column) -> tuple[Any, ...]:
    """What no cast changes."""
    inner = _innermost(column.values)
    family = inner.dtype.kind if inner.dtype.kind in "mM" else "number"
    is_category = column.vocabulary is not None
    return type(inner), getattr(inner, "kind", family), column.values.shape[1:], is_category


def _recoded(column: Column, earlier: Keys, space: Space) -> Column:
    assert column.vocabulary is not None
    index = KeysAfter(KeyIndex.of(earlier))
    words = arrow.as_arrow(column.vocabulary)
    try:
        if isinstance(earlier, Ragged):
            codes = index.add(arrow.as_ragged(words.cast(arrow.as_arrow(earlier).type)))
        else:
            codes = index.add(arrow.as_array(words.cast(pa.int64())))
    except pa.ArrowInvalid:
        raise MisfitError("its categories are not all whole numbers") from None
    vocabulary = earlier
    if len(new := index.new_keys):
        known = earlier if isinstance(earlier, Ragged) else earlier.astype(new.dtype)
        vocabulary = concat_columns([Column.of(known), Column.of(new)], Space()).as_keys()
    codes = np.append(codes, -1).astype(id_dtype(index.count))  # a gap's -1 picks the last

    def piece(rows: slice) -> Column:
        part = column.slice(rows.start, rows.stop)
        values = _with_innermost(part.values, codes[np.asarray(_innermost(part.values))])
        return part.replace(values=values, vocabulary=vocabulary)

    return by_pieces(column, len(column), piece, space)


def _cast(column: Column, dtype: np.dtype[Any]) -> Column:
    """Only a float may be rounded. A gap stays a gap: NaN among floats, and else masked."""
    values = _innermost(column.values)
    if not isinstance(values, np.ndarray):
        raise MisfitError(f"it holds {column.describe()}")
    is_dense = values is column.values
    missing = (values != values) & is_dense
    if is_dense and column.valid is not None:
        missing |= ~column.valid
    if dtype.kind == "M":
        ticks, exact = floor_to(values.ravel(), dtype)
        cast, lost = ticks.view(dtype).reshape(values.shape).copy(), ~exact.reshape(values.shape)
    else:
        cast, lost = narrowed(values, dtype)
    if (lost := lost & ~missing).any():
        raise MisfitError(f"it holds {values[lost][0]}")
    if not is_dense:
        return column.replace(values=_with_innermost(column.values, cast))
    cast[missing] = np.nan if dtype.kind in "fV" else "NaT" if dtype.kind in "mM" else 0
    is_masked = dtype.kind not in "fV" and missing.any()
    return column.replace(values=cast, valid=~missing if is_masked else None)
