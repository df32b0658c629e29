"""Learn each column's encoding from some of its rows."""

import math
from collections.abc import Iterable, Mapping
from functools import cache, partial

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, pieces
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.ragged import Ragged, take_values
from graphfeed.features.learned_rows import LearnedRows
from graphfeed.kernels.jit import Array
from graphfeed.ops.encodings import (
    CODES,
    Calendar,
    Categories,
    Encoding,
    Numbers,
    Recipe,
    Tags,
    X,
    as_floats,
    as_text,
    holds_categories,
    holds_dates,
    holds_numbers,
    holds_tags,
    items,
)

MOST_SAMPLED_ROWS = 1 << 17  # for a mean and a deviation
MOST_SAMPLED_VALUES = 1 << 23  # so a wide matrix gives fewer rows
WIDEST_WITH_FLAGS = 16  # a longer vector gets one flag, unless it has gaps in single entries
OUTLYING = 20  # times the span of a column's middle 98%, beyond its ends
MOST_CATEGORIES = 100_000
MOST_TAGS = 64
MOST_COUNTED = 1 << 21  # distinct texts; any that first come after so many are not counted
TEXTS_A_PIECE = 1 << 15


def fit_set(
    name: str, columns: Mapping[str, Column], time: str | None, learned: LearnedRows
) -> list[Recipe]:
    """The recipes for a set's `"x"` and `"codes"`. Columns of other kinds are left out."""
    sample = cache(partial(learned.sample, name))
    features: list[Encoding] = []
    codes: list[Encoding] = []
    for key, column in columns.items():
        if holds_dates(column):
            features.append(Calendar(key, has_flag=key == time))
        # Every later row has a time beyond those learned from, so its size would only mislead.
        if key == time:
            continue
        if holds_numbers(column) or holds_dates(column):
            if width := math.prod(np.shape(column.values)[1:]):
                rows = sample(min(MOST_SAMPLED_ROWS, max(MOST_SAMPLED_VALUES // width, 2)))
                features.append(_numbers(key, column.opened().take(rows)))
        elif holds_categories(column):
            values = _commonest(column.opened(), learned.pieces(name), MOST_CATEGORIES)
            codes.append(Categories(key, values))
        elif holds_tags(column):
            features.append(Tags(key, _commonest(column.opened(), learned.pieces(name), MOST_TAGS)))
    return [Recipe(name, X, features), Recipe(name, CODES, codes)]


def _numbers(name: str, sample: Column) -> Numbers:
    floats = as_floats(sample)
    centers, scales = [], []
    is_flag = sample.values.dtype == bool
    for values in floats.T:
        center, scale = (0.0, 1.0) if is_flag else _center_and_scale(values)
        centers.append(center)
        scales.append(scale)
    gaps = np.isnan(floats)
    one_flag = len(centers) > WIDEST_WITH_FLAGS and bool((gaps == gaps[:, :1]).all())
    return Numbers(name, centers, scales, one_flag, of_dates=holds_dates(sample))


def _center_and_scale(values: Array) -> tuple[float, float]:
    """The mean and the standard deviation, without wild values that would flatten the others."""
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return 0.0, 0.0
    if values[0] == values[-1]:
        return float(values[0]), max(abs(float(values[0])), 1.0)
    tail = math.ceil(len(values) / 100)
    low, high = float(values[tail]), float(values[-1 - tail])
    if low < high:
        reach = OUTLYING * (high - low)
        values = values[(values >= low - reach) & (values <= high + reach)]
    peak = float(abs(values).max())  # squares of the values themselves may overflow
    values = values / peak
    return float(values.mean()) * peak, float(values.std()) * peak


def _commonest(column: Column, rows: Iterable[Array], most: int) -> list[str]:
    """Up to `most` values of these rows, sorted. Values that tie at the limit are left out."""
    count = _count_texts if column.vocabulary is None else _count_codes
    parts = (ids[piece] for ids in rows for piece in pieces(len(ids), TEXTS_A_PIECE))
    values, counts = count(column, (_present(column.take(ids)) for ids in parts))
    too_few = np.sort(counts)[-most - 1] if len(counts) > most else 0
    kept = as_text(take_values(values, np.flatnonzero(counts > too_few)))
    return [each.decode(errors="surrogateescape") for each in sorted(set(kept.tolist()))]


def _present(part: Column) -> Column:
    """The categories of some rows, without gaps, and with lists end to end."""
    if part.valid is not None:
        part = part.take(np.flatnonzero(part.valid))
    return items(part) if holds_tags(part) else part


def _count_codes(column: Column, parts: Iterable[Column]) -> tuple[Array | Ragged, Array]:
    assert column.vocabulary is not None
    counts = np.zeros(len(column.vocabulary), INT64)
    for part in parts:
        np.add.at(counts, np.asarray(part.values), 1)
    return column.vocabulary, counts


def _count_texts(column: Column, parts: Iterable[Column]) -> tuple[Array | Ragged, Array]:
    index = KeyIndex("bytes")
    counts = np.zeros(MOST_COUNTED, INT64)
    for part in parts:
        texts = part.as_keys()
        places = index.add(texts) if index.count < MOST_COUNTED else index.find(texts)
        np.add.at(counts, places[(places >= 0) & (places < MOST_COUNTED)], 1)
    return index.keys, counts[: index.count]
