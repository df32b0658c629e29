"""Declared refs: columns of row numbers, which move with the rows that they point at."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32
from graphfeed.arrays.numbering import find_rows
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array

Table = TypeVar("Table", bound=Rows)
ABSENT = -1  # a ref to no row, such as one that a sampled batch lacks


def innermost(column: Column) -> tuple[Array, list[Array]]:
    """The values of a dense or ragged column of refs, and its offsets from the outside in."""
    values = column.values
    offsets = []
    while isinstance(values, Ragged) and values.kind == "list":
        offsets.append(values.offsets)
        values = values.values
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iu":
        raise TypeError(f"a column of refs must hold integers, not {column.describe()}")
    return values, offsets


def spread(per_row: Array, column: Column) -> Array:
    """One value a row, repeated to the shape of the column's innermost values."""
    values, offsets = innermost(column)
    for level in offsets:
        per_row = np.repeat(per_row, np.diff(level))
    return np.broadcast_to(per_row, values.shape[::-1]).T


def _present(column: Column) -> Array:
    """For each innermost value, whether it points at a row."""
    refs, offsets = innermost(column)
    present = np.asarray(refs != ABSENT)
    if column.valid is None:
        return present
    # A ragged column has one validity flag a row, and a dense one has one a value.
    return present & (spread(column.valid, column) if offsets else column.valid)


def check_refs(what: str, rows: Rows, name: str, target: Rows, target_name: str) -> None:
    """Refuse a ref that points outside its target set, or outside its own component."""
    column = rows.column(name)
    refs, _ = innermost(column)
    present = _present(column)
    outside = present & ((refs < 0) | (refs >= target.size))
    refuse(refs, outside, what, f"{target_name!r} has {target.size:,} rows; -1 stands for none")
    if rows.num_components > 1 and target.size:
        target_components = target.component[np.where(present, refs, 0)]
        mend = "that row is in another component; refs count through the whole set"
        is_elsewhere = target_components != spread(rows.component, column)
        refuse(refs, present & is_elsewhere, what, mend)


def rewrite_refs(
    rows: Table,
    rewrite: Callable[[str, Array, Column], Array],
    targets: Collection[str] | None = None,
) -> Table:
    """Replace each ref column by `rewrite(target set, its int64 values, the column)`.

    With `targets`, only the columns that point at those sets. No other column is read.
    """
    if not rows.refs:
        return rows
    columns = dict(rows.unread_columns())
    for name, target in rows.refs.items():
        if targets is not None and target not in targets:
            continue
        column = columns[name].opened()
        refs, offsets = innermost(column)
        moved = np.where(_present(column), rewrite(target, refs.astype(np.int64), column), ABSENT)
        # Batch rows outgrow the narrow dtypes that number one molecule's atoms.
        values: Array | Ragged = moved.astype(INT32 if np.can_cast(refs.dtype, INT32) else np.int64)
        for level in reversed(offsets):
            values = Ragged.of(values, level)
        columns[name] = column.replace(values=values)
    return rows.replace(columns=columns)


def renumber_refs(rows: Table, new_rows: Mapping[str, Array]) -> Table:
    """Move each ref to its row's new number. `new_rows` has that of every row, by set."""

    def rewrite(target: str, refs: Array, _: Column) -> Array:
        numbers = new_rows[target]
        # A gap may hold any number, and becomes `ABSENT` whatever is found for it.
        return numbers.take(refs, mode="clip") if len(numbers) else refs

    return rewrite_refs(rows, rewrite)


def point_into(rows: Table, sets: Mapping[str, Rows]) -> Table:
    """Turn refs to a source graph's rows into refs to the rows of `sets` that have those ids."""

    def rewrite(target: str, refs: Array, column: Column) -> Array:
        # An id may occur in several components, and a ref means the one in its own.
        there = sets[target]
        own_components = spread(rows.component, column).flatten()
        found = find_rows(there.ids, refs.ravel(), there.component, own_components)
        return found.reshape(refs.shape)

    return rewrite_refs(rows, rewrite)


def with_shifted_refs(rows: Table, starts: Mapping[str, Array], counts: Array) -> Table:
    """Refs that counted within each part, of `counts` rows, as rows of their whole set."""
    return rewrite_refs(
        rows, lambda target, refs, column: refs + spread(starts[target].repeat(counts), column)
    )
