"""Protobuf's wire format, for one field of every record in a batch at a time.

The protobuf library makes an object for each message, which is too slow here. Instead, each step
runs a kernel over all the records: writing adds up each field's sizes and then fills one buffer,
and reading narrows each record's span of bytes, field by field, down to a list of values.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.dense import BYTE, INT64, DamagedError, as_bytes, frozen, offsets_of
from graphfeed.arrays.ragged import Ragged
from graphfeed.kernels import wire as kernels
from graphfeed.kernels.jit import OK, Array

MOST_RECORD_BYTES = 1 << 30
MOST_RECORD_ROWS = 1 << 24  # of one set; a size costs a record no bytes to claim

ValueKind: TypeAlias = type  # of a list: np.int64, np.float32, np.float64 or bytes
Writer: TypeAlias = Callable[[Array, Array], None]

_WIRE_TYPES: dict[ValueKind, int] = {
    np.int64: kernels.VARINT,
    np.float32: kernels.FIXED32,
    np.float64: kernels.FIXED64,
    bytes: kernels.DELIMITED,
}
_VALUES = 1  # the field of a list message, such as Int64List, that holds the values
_MAP_KEY = 1
_MAP_VALUE = 2
_NO_INTS = np.empty(0, INT64)
_NO_BYTES = np.empty(0, BYTE)


class Part(NamedTuple):
    """Some bytes of each record."""

    sizes: Array
    write: Writer  # given the buffer and each record's cursor, which it advances


def _tag(number: int, wire_type: int) -> int:
    return number << 3 | wire_type


def _delimited(
    number: int, lengths: Array, writers: Sequence[Writer], *, omit_empty: bool = False
) -> Part:
    """A field that starts with its length, and that the writers then fill."""

    def write(out: Array, cursors: Array) -> None:
        kernels.put_heads(out, cursors, _tag(number, kernels.DELIMITED), lengths, omit_empty)
        for write_part in writers:
            write_part(out, cursors)

    return Part(kernels.framed_sizes(lengths, omit_empty), write)


def _total_sizes(parts: Sequence[Part]) -> Array:
    return functools.reduce(operator.add, (part.sizes for part in parts))


def message(number: int, *parts: Part) -> Part:
    """A field that holds one or more other fields."""
    return _delimited(number, _total_sizes(parts), [part.write for part in parts])


def text(number: int, value: str, count: int) -> Part:
    """The same string in each of `count` records."""
    data = frozen(np.frombuffer(value.encode(), BYTE))
    starts = np.zeros(count, INT64)
    lengths = np.full(count, len(data))

    def write(out: Array, cursors: Array) -> None:
        kernels.put_bytes(out, cursors, data, starts, lengths)

    return _delimited(number, lengths, [write])


def entry(number: int, key: str, *value: Part) -> Part:
    """One entry of a map from strings to messages."""
    count = len(value[0].sizes)
    return message(number, text(_MAP_KEY, key, count), message(_MAP_VALUE, *value))


def scalar(number: int, values: Array) -> Part:
    """An integer in each record."""
    values = values.astype(INT64)
    sizes = 1 + kernels.varint_sizes(values, np.arange(len(values) + 1))  # and a byte for the tag

    def write(out: Array, cursors: Array) -> None:
        kernels.put_heads(out, cursors, _tag(number, kernels.VARINT), values, False)

    return Part(sizes, write)


def repeated(values: Array | Ragged, offsets: Array) -> Part:
    """The body of a list message, with each record's run of flat values."""
    offsets = np.array(offsets, INT64)
    if isinstance(values, Ragged):
        return _strings(values, offsets)
    if values.dtype.kind == "f":
        return _packed_floats(values, offsets)
    return _packed_integers(values, offsets)


def _strings(strings: Ragged, offsets: Array) -> Part:
    data = frozen(np.asarray(strings.values))
    bounds = frozen(strings.offsets)
    string_sizes = kernels.framed_sizes(strings.lengths, False)

    def write(out: Array, cursors: Array) -> None:
        kernels.put_strings(out, cursors, _tag(_VALUES, kernels.DELIMITED), data, bounds, offsets)

    return Part(np.diff(offsets_of(string_sizes)[offsets]), write)


def _packed_floats(values: Array, offsets: Array) -> Part:
    data = frozen(as_bytes(values))
    starts = offsets * values.itemsize
    lengths = np.diff(starts)

    def write(out: Array, cursors: Array) -> None:
        kernels.put_bytes(out, cursors, data, starts, lengths)

    return _delimited(_VALUES, lengths, [write], omit_empty=True)


def _packed_integers(values: Array, offsets: Array) -> Part:
    integers = np.require(values, INT64, ["C", "W"])

    def write(out: Array, cursors: Array) -> None:
        kernels.put_varints(out, cursors, integers, offsets)

    return _delimited(_VALUES, kernels.varint_sizes(integers, offsets), [write], omit_empty=True)


def encode(parts: Sequence[Part], before: int = 0, after: int = 0) -> tuple[Array, Array]:
    """The records end to end, each between that many spare bytes, and their offsets."""
    sizes = _total_sizes(parts)
    if sizes.max(initial=0) > MOST_RECORD_BYTES:
        raise ValueError(
            f"a record would have {sizes.max():,} bytes, over the limit of 1 GiB; use smaller "
            "fanouts"
        )
    offsets = offsets_of(sizes + before + after)
    out = buffers.empty(int(offsets[-1]), BYTE)
    cursors = offsets[:-1] + before
    for part in parts:
        part.write(out, cursors)
    return out, offsets


class MapKeys:
    """The keys to look for in a map."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.data = np.frombuffer("".join(self.names).encode(), BYTE)
        self.bounds = offsets_of(np.array([len(name.encode()) for name in self.names], INT64))


class Messages:
    """One message of each record, or none.

    Args:
        data: The records' bytes.
        spans: `[2, records]`: where each message starts and stops; a start of -1 if it is absent.
        where: Names a record, for errors.
        path: Names this field, for errors.
    """

    def __init__(
        self, data: Array, spans: Array, where: Callable[[int], str], path: str = ""
    ) -> None:
        self._data = data
        self._spans = spans
        self._where = where
        self.path = path

    @property
    def present(self) -> Array:
        """Which records have this message."""
        return self._spans[0] >= 0

    def field(self, number: int, name: str = "", alone: bool = False) -> "Messages":
        """A field that is a message. With `alone`, any other field is a list of the wrong kind."""
        spans = np.empty_like(self._spans)
        bad_record = kernels.find_message(self._data, self._spans, number, alone, spans)
        if bad_record != OK:
            other_cause = ", or is a list of another kind" if alone else ""
            raise self.damaged(bad_record, f"it does not parse{other_cause}")
        return self._inner(spans, name)

    def entries(self, number: int, keys: MapKeys, closed: bool = False) -> dict[str, "Messages"]:
        """A map's values for these keys. With `closed`, any other key is an error."""
        spans = np.empty((len(keys.names), *self._spans.shape), INT64)
        bad_record = kernels.find_entries(
            self._data, self._spans, number, keys.data, keys.bounds, closed, spans
        )
        if bad_record != OK:
            other_cause = f", or has a key besides {keys.names}" if closed else ""
            raise self.damaged(bad_record, f"it does not parse{other_cause}")
        return {name: self._inner(own, name) for name, own in zip(keys.names, spans, strict=True)}

    def _inner(self, spans: Array, name: str) -> "Messages":
        path = f"{self.path}.{name}" if self.path and name else self.path or name
        return Messages(self._data, spans, self._where, path)

    def values(self, kind: ValueKind, number: int = _VALUES) -> tuple[Any, Array]:
        """A repeated field's values, end to end, and each record's offsets among them."""
        field = self._data, self._spans, number, _WIRE_TYPES[kind]
        # The first scan counts each record's values and bytes, and the second copies them out.
        offsets = np.empty((2, self._spans.shape[1] + 1), INT64)
        bad_record = kernels.scan_list(*field, False, offsets, _NO_INTS, _NO_BYTES)
        if bad_record == OK:
            count, size = offsets[:, -1].tolist()
            # From the second entry on, this takes integers, or where each string ends.
            integers = buffers.empty(count + 1 if kind in (np.int64, bytes) else 0, INT64)
            raw = buffers.empty(size, BYTE)
            bad_record = kernels.scan_list(*field, True, offsets, integers[1:], raw)
        if bad_record != OK:
            raise self.damaged(bad_record, "it does not parse")
        if kind is np.int64:
            return integers[1:], offsets[0]
        if kind is bytes:
            integers[0] = 0
            return Ragged.of(values=raw, offsets=integers, kind="bytes"), offsets[0]
        return raw.view(kind), offsets[0]

    # What follows checks values that were read from these messages.

    def damaged(self, record: int, why: str) -> DamagedError:
        """The error for one record."""
        return DamagedError(f"{self._where(record)}, field {self.path or 'record'!r}: {why}")

    def require(self, right: Array, why: str, offsets: Array | None = None) -> None:
        """Raise for the first record that is not right; with `offsets`, `right` has one a value."""
        if right.all():
            return
        first = int(right.argmin())
        record = first if offsets is None else int(offsets.searchsorted(first, "right")) - 1
        raise self.damaged(record, why)

    def require_counts(self, offsets: Array, expected: Array) -> None:
        """Raise unless each record has as many values as its other fields call for."""
        wrong = np.flatnonzero(offsets != expected)
        if len(wrong):
            record = int(wrong[0]) - 1
            found = offsets[record + 1] - offsets[record]
            wanted = expected[record + 1] - expected[record]
            why = f"it has {found:,} values, where the sizes call for {wanted:,}"
            raise self.damaged(record, why)

    def checked_sizes(self, sizes: Array, offsets: Array | None = None) -> Array:
        """Sizes that the records claim, if they are within the limit."""
        within = (sizes >= 0) & (sizes <= MOST_RECORD_ROWS)
        self.require(within, f"a size is outside 0 to {MOST_RECORD_ROWS:,}", offsets)
        return sizes

    def batch_rows(self, indices: Array, offsets: Array, set_offsets: Array) -> Array:
        """Indices that count within each record's rows of a set, as rows of the whole batch.

        `offsets` are each record's among the indices, and `set_offsets` among the set's rows.
        """
        counts = np.diff(offsets)
        limits = np.diff(set_offsets).repeat(counts)
        # Unsigned, a negative index is too large, so one comparison checks both bounds.
        within = indices.view(np.uint64) < limits.view(np.uint64)
        self.require(within, "an index is out of range", offsets)
        return (indices + set_offsets[:-1].repeat(counts)).astype(np.int32)
