"""The ways in which a column becomes a model's input, once their parameters are known."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import BYTE, INT32, Allocate, digest, frozen, owners_of, pieces, take
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.ragged import Ragged, take_values
from graphfeed.arrays.times import is_dated
from graphfeed.graph.encoded import recipe_of
from graphfeed.graph.rows import Rows
from graphfeed.kernels.encode import MINUTES_A_DAY, write_calendar, write_scaled
from graphfeed.kernels.jit import Array

X = "x"
CODES = "codes"
DTYPES: dict[str, np.dtype[Any]] = {X: np.dtype(np.float32), CODES: INT32}
SECONDS = np.dtype("M8[s]")
VALUES_A_PIECE = 1 << 18  # of the output, so that it stays in cache while each encoding writes
NO_TEXT = Ragged.of(np.empty(0, BYTE), np.zeros(1, np.int64), "bytes")


def _circles(*periods: int) -> Array:
    angles = 2 * np.pi * np.arange(max(periods)) / np.array(periods)[:, None]
    return frozen(np.stack([np.sin(angles), np.cos(angles)], -1).astype(np.float32))


CIRCLES = _circles(MINUTES_A_DAY, 7, 31, 12)


def holds_numbers(column: Column) -> bool:
    """Whether it is an array of numbers, booleans or spans of time."""
    values = column.values
    is_dense = isinstance(values, np.ndarray) and column.vocabulary is None
    return is_dense and values.dtype.kind in "biufVm"


def holds_dates(column: Column) -> bool:
    """Whether it has one datetime a row."""
    values = column.values
    return isinstance(values, np.ndarray) and values.dtype.kind == "M" and values.ndim == 1


def holds_categories(column: Column) -> bool:
    """Whether it has one category or one text a row."""
    values = column.values
    if isinstance(values, np.ndarray):
        return column.vocabulary is not None and values.ndim == 1
    return isinstance(values, Ragged) and values.kind == "text"


def holds_tags(column: Column) -> bool:
    """Whether it has a list of categories or of texts a row."""
    values = column.values
    return isinstance(values, Ragged) and values.kind == "list" and holds_categories(items(column))


def items(lists: Column) -> Column:
    """The values of all lists, end to end."""
    assert isinstance(lists.values, Ragged)
    return Column.of(lists.values.values, None, lists.vocabulary)


def as_floats(column: Column) -> Array:
    """A float64 matrix with NaN for each gap. Times count in seconds, whatever their unit."""
    values = np.asarray(column.values)
    if values.dtype.kind == "M":
        floats = values.astype(SECONDS).view(np.int64).astype(np.float64)
        floats[np.isnat(values) | ~is_dated(values)] = np.nan
    elif values.dtype.kind == "m":
        floats = values / np.timedelta64(1, "s")
    else:
        floats = values.astype(np.float64)
    if column.valid is not None:
        floats[~column.valid] = np.nan
    return floats.reshape(len(values), math.prod(values.shape[1:]))


def as_text(keys: Keys) -> Ragged:
    """Categories compare as they are written, so the integer 7 is the text "7"."""
    if isinstance(keys, Ragged):
        return keys.as_kind("bytes")
    return _joined([b"%d" % key for key in keys.tolist()])


def _joined(rows: list[bytes]) -> Ragged:
    return Ragged.from_rows(rows) if rows else NO_TEXT


@dataclass(frozen=True)
class Encoding(ABC):
    """How one column fills some columns of `"x"` or `"codes"`. Its fields are plain JSON."""

    column: str

    @property
    @abstractmethod
    def width(self) -> int:
        """How many columns it fills."""

    @abstractmethod
    def fits(self, column: Column) -> bool:
        """Whether a column is of the kind that it was learned from."""

    @abstractmethod
    def write(self, column: Column, out: Array, start: int) -> None:
        """Fill `out[:, start:start + width]`."""

    def write_gaps(self, out: Array, start: int) -> None:
        """As `write`, for rows that have no values."""
        out[:, start : start + self.width] = 0


@dataclass(frozen=True)
class Numbers(Encoding):
    """Each entry less its center, over its scale; then the flags of gaps. A scale of 0 gives 0."""

    centers: list[float]
    scales: list[float]
    one_flag: bool  # for a whole vector
    of_dates: bool

    def __post_init__(self) -> None:
        centers, scales = self._arrays
        is_flat = centers.ndim == 1 and centers.size > 0 and centers.shape == scales.shape
        if not is_flat or not np.isfinite([centers, scales]).all():
            raise ValueError(f"{self.column!r} needs a finite center and scale for each entry")

    @cached_property
    def _arrays(self) -> tuple[Array, Array]:
        return np.array(self.centers, np.float64), np.array(self.scales, np.float64)

    @property
    def width(self) -> int:
        return len(self.centers) + (1 if self.one_flag else len(self.centers))

    def fits(self, column: Column) -> bool:
        if not (holds_dates(column) if self.of_dates else holds_numbers(column)):
            return False
        return math.prod(np.asarray(column.values).shape[1:]) == len(self.centers)

    def write(self, column: Column, out: Array, start: int) -> None:
        write_scaled(as_floats(column), *self._arrays, bool(self.one_flag), out, start)

    def write_gaps(self, out: Array, start: int) -> None:
        super().write_gaps(out, start)
        out[:, start + len(self.centers) : start + self.width] = 1


@dataclass(frozen=True)
class Calendar(Encoding):
    """A sine and a cosine each for the time of day, the weekday, the day of the month and the
    month; then the flag of a gap, unless the column's `Numbers` have it."""

    has_flag: bool

    @property
    def width(self) -> int:
        return 9 if self.has_flag else 8

    def fits(self, column: Column) -> bool:
        return holds_dates(column)

    def write(self, column: Column, out: Array, start: int) -> None:
        seconds = as_floats(column).reshape(-1)
        write_calendar(seconds, CIRCLES, out, start)
        if self.has_flag:
            out[:, start + 8] = np.isnan(seconds)

    def write_gaps(self, out: Array, start: int) -> None:
        super().write_gaps(out, start)
        out[:, start + 8 : start + self.width] = 1


@dataclass(frozen=True)
class Categories(Encoding):
    """One more than a value's place among `values`; 0 for a gap or another value."""

    values: list[str]

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex.of(_joined([each.encode(errors="surrogateescape") for each in self.values]))

    @property
    def width(self) -> int:
        return 1

    def fits(self, column: Column) -> bool:
        values = column.values
        # Today's codes may all look like numbers, though the earlier ones did not.
        is_whole = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu"
        return is_whole or holds_categories(column)

    def write(self, column: Column, out: Array, start: int) -> None:
        out[:, start] = self._places(column) + 1

    def _places(self, column: Column) -> Array:
        """Each row's place among `values`, or -1. It goes by value, never by the column's codes."""
        vocabulary = column.vocabulary
        if vocabulary is None:
            places = self._index.find(as_text(column.as_keys()))
        elif not len(vocabulary):
            places = np.full(len(column), -1)
        else:
            codes = np.asarray(column.values).astype(np.int64)
            if column.valid is not None:
                codes[~column.valid] = 0
            if len(vocabulary) <= len(codes):
                places = take(self._index.find(as_text(vocabulary)), codes)
            else:
                places = self._index.find(as_text(take_values(vocabulary, codes)))
        return places if column.valid is None else np.where(column.valid, places, -1)


@dataclass(frozen=True)
class Tags(Categories):
    """For each of `values`, 1 if a row's list has it; then the flag of a gap."""

    @property
    def width(self) -> int:
        return len(self.values) + 1

    def fits(self, column: Column) -> bool:
        return holds_tags(column)

    def write(self, column: Column, out: Array, start: int) -> None:
        places = self._places(items(column))
        rows = owners_of(column.levels()[0])
        present = column.present()
        kept = (places >= 0) & present[rows]
        out[:, start : start + self.width] = 0
        out[rows[kept], start + places[kept]] = 1
        out[:, start + len(self.values)] = ~present

    def write_gaps(self, out: Array, start: int) -> None:
        super().write_gaps(out, start)
        out[:, start + len(self.values)] = 1


KINDS: dict[str, type[Encoding]] = {
    kind.__name__.lower(): kind for kind in (Numbers, Calendar, Categories, Tags)
}


class Recipe:
    """The encodings that make one set's `"x"`, or its `"codes"`, side by side."""

    def __init__(self, set_name: str, name: str, encodings: Sequence[Encoding]) -> None:
        self.set_name = set_name
        self.name = name
        self.encodings = tuple(encodings)
        self.dtype = DTYPES[name]
        self.width = sum(encoding.width for encoding in encodings)
        self.sources = list(dict.fromkeys(encoding.column for encoding in encodings))

    @staticmethod
    def from_entry(entry: Mapping[str, Any]) -> "Recipe":
        """The reverse of `entry`."""
        encodings = []
        for each in entry["encodings"]:
            arguments = dict(each)
            encodings.append(KINDS[arguments.pop("kind")](**arguments))
        return Recipe(entry["set"], entry["name"], encodings)

    def entry(self) -> dict[str, Any]:
        """The recipe as plain JSON values."""
        encodings = []
        for encoding in self.encodings:
            arguments = {field.name: getattr(encoding, field.name) for field in fields(encoding)}
            encodings.append({"kind": type(encoding).__name__.lower(), **arguments})
        return {"set": self.set_name, "name": self.name, "encodings": encodings}

    @cached_property
    def text(self) -> str:
        """The recipe as JSON."""
        return json.dumps(self.entry(), separators=(",", ":"))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of that. With many categories it takes as long as encoding a batch."""
        return digest(self.text)

    def chosen(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """Its sources among a set's columns."""
        for name in self.sources:
            if name not in columns:
                raise ValueError(
                    f"the encoder reads the column {name!r} of {self.set_name!r}, which is not "
                    f"there. If it is a label, fit the encoder with exclude=[{name!r}]; if a "
                    "task's columns= left it out, name it there"
                )
        return {name: columns[name].opened() for name in self.sources}

    def encode(
        self, sources: Mapping[str, Column], size: int, allocate: Allocate = np.empty
    ) -> Array:
        """The matrix for `size` rows, which is worked out a piece at a time."""
        out = allocate(size * self.width, self.dtype).reshape(size, self.width)
        rows_a_piece = max(VALUES_A_PIECE // max(self.width, 1), 1)
        for piece in pieces(size if self.width else 0, rows_a_piece):
            part = out[piece]
            start = 0
            for encoding in self.encodings:
                column = sources[encoding.column]
                if size > rows_a_piece:
                    column = column.slice(piece.start, piece.stop)
                self._write(encoding, column, part, start)
                start += encoding.width
        return out

    def _write(self, encoding: Encoding, column: Column, out: Array, start: int) -> None:
        if encoding.fits(column):
            encoding.write(column, out, start)
        elif not column.present().any():  # a column without values may have any type
            encoding.write_gaps(out, start)
        else:
            raise TypeError(
                f"the column {encoding.column!r} of {self.set_name!r} holds {column.describe()}, "
                "unlike the one that the encoder was fitted on; build it as that one was built"
            )


@lru_cache(maxsize=256)
def _parsed(text: str) -> Recipe:
    return Recipe.from_entry(json.loads(text))


def encode_like(rows: Rows, columns: Mapping[str, Column], size: int) -> dict[str, Column]:
    """A set's encoded columns for `size` further rows, from their other columns."""
    encoded = {}
    for name, column in rows.unread_columns().items():
        if (text := recipe_of(column)) is not None:
            recipe = _parsed(text)
            values = recipe.encode(recipe.chosen(columns), size)
            encoded[name] = Column.of(values, origins=column.origins)
    return encoded
