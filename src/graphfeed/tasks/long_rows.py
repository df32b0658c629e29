"""The longest rows of ragged columns, for which a found budget must have room."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, pieces, take
from graphfeed.arrays.derived import remembered
from graphfeed.kernels.jit import Array
from graphfeed.ops.shapes import Axis


class LongRows(NamedTuple):
    """Counts of values on one axis."""

    longest: int  # of any one row
    among_seeds: int  # of the seeds of the worst batch, which no trimming removes


def long_rows(
    table: Axis, columns: Mapping[str, Column], seeds: int, ids: Array | None = None
) -> Iterator[tuple[Axis, LongRows]]:
    """For each ragged axis of a table that has up to `seeds` seeds in a batch.

    `ids` are the rows that can occur, as often as they can; the default is each row once.
    """
    for name, column in columns.items():
        offsets = column.levels()
        if not offsets:
            continue
        measure = partial(_measure, offsets, len(column), seeds, ids)
        found = remembered(
            f"the longest rows of {name!r}", ["long rows", seeds], [*offsets, ids], measure
        )
        for level, counts in enumerate(found):
            yield table.values(name, level), LongRows(*counts)


def value_counts(levels: list[Array], starts: Array, stops: Array) -> Iterator[Array]:
    """For each level of a ragged column, the values in each run of its rows."""
    for offsets in levels:
        starts = take(offsets, starts)
        stops = take(offsets, stops)
        yield stops - starts


def _measure(offsets: list[Array], size: int, seeds: int, ids: Array | None) -> list[LongRows]:
    longest = [np.empty(0, INT64) for _ in offsets]
    for piece in pieces(size if ids is None else len(ids)):
        starts = np.arange(piece.start, piece.stop) if ids is None else ids[piece].astype(INT64)
        for level, counts in enumerate(value_counts(offsets, starts, starts + 1)):
            lengths = np.concatenate([longest[level], counts])
            longest[level] = _largest(lengths, max(seeds, 1))
    return [LongRows(int(own.max(initial=0)), int(own.sum()) if seeds else 0) for own in longest]


def _largest(values: Array, count: int) -> Array:
    return values if len(values) <= count else np.partition(values, -count)[-count:]
