"""Encode and decode one protobuf field of every record in a batch at a time."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.dense import BYTE, INT64, DamagedError, as_bytes, frozen, offsets_of
from graphfeed.arrays.ragged import Ragged
from graphfeed.kernels import wire
from graphfeed.kernels.jit import OK, Array

MOST_RECORD_BYTES = 1 << 30
MOST_RECORD_ROWS = 1 << 24  # of one set; a size costs a record no bytes to claim
_NO_INTS, _NO_BYTES = np.empty(0, INT64), np.empty(0, BYTE)


class Part(NamedTuple):
    """Some bytes of each record.

    `write(out, cursors)` puts them there, and advances the cursors.
    """

    sizes: Any
    write: Callable[[Array, Array], None]


def _delimited(
    number: int, lengths: Array, parts: Sequence[Callable[..., None]], omit_empty: bool
) -> Part:
    def write(out: Array, cursors: Array) -> None:
        wire.put_heads(out, cursors, number << 3 | wire.DELIMITED, lengths, omit_empty)
        for each in parts:
            each(out, cursors)

    return Part(wire.framed_sizes(lengths, omit_empty), write)


def message(number: int, *parts: Part) -> Part:
    """A field that holds these fields. At least one must differ by record."""
    sizes = functools.reduce(operator.add, (part.sizes for part in parts))
    return _delimited(number, sizes, [part.write for part in parts], False)


def text(number: int, value: str, count: int) -> Part:
    """The same string in each of `count` records."""
    data, lengths = frozen(np.frombuffer(value.encode(), BYTE)), np.full(count, len(value.encode()))
    return _delimited(
        number,
        lengths,
        [lambda out, at: wire.put_bytes(out, at, data, 0 * lengths, lengths)],
        False,
    )


def entry(number: int, key: str, *value: Part) -> Part:
    """One entry of a map from strings to messages."""
    return message(number, text(1, key, len(value[0].sizes)), message(2, *value))


def scalar(number: int, values: Array) -> Part:
    """An integer in each record."""
    values = values.astype(INT64)
    sizes = 1 + wire.varint_sizes(values, np.arange(len(values) + 1))
    return Part(
        sizes, lambda out, cursors: wire.put_heads(out, cursors, number << 3, values, False)
    )


def repeated(values: Array | Ragged, offsets: Array) -> Part:
    """Field 1 with each record's run of flat values: int64, floats or strings."""
    offsets = np.array(offsets, INT64)
    if isinstance(values, Ragged):
        data, bounds = frozen(np.asarray(values.values)), frozen(values.offsets)
        sizes = np.diff(offsets_of(wire.framed_sizes(values.lengths, False))[offsets])
        return Part(
            sizes,
            lambda out, at: wire.put_strings(
                out, at, 1 << 3 | wire.DELIMITED, data, bounds, offsets
            ),
        )
    if values.dtype.kind == "f":
        data, starts = frozen(as_bytes(values)), offsets * values.itemsize
        lengths = np.diff(starts)
        return _delimited(
            1, lengths, [lambda out, at: wire.put_bytes(out, at, data, starts, lengths)], True
        )
    ints = np.require(values, INT64, ["C", "W"])
    return _delimited(
        1,
        wire.varint_sizes(ints, offsets),
        [lambda out, at: wire.put_varints(out, at, ints, offsets)],
        True,
    )


def encode(parts: Sequence[Part], before: int = 0, after: int = 0) -> tuple[Array, Array]:
    """The records end to end, each between that many spare bytes, and their offsets."""
    sizes: Any = sum(part.sizes for part in parts)
    if sizes.max(initial=0) > MOST_RECORD_BYTES:
        raise ValueError(
            f"a record would have {sizes.max():,} bytes, over the limit of 1 GiB; use smaller "
            "fanouts"
        )
    offsets = offsets_of(sizes + before + after)
    out, cursors = buffers.empty(int(offsets[-1]), BYTE), offsets[:-1] + before
    for part in parts:
        part.write(out, cursors)
    return out, offsets


class Messages:
    """One message of each record, or none. `where` names a record, and `path` this field."""

    def __init__(
        self, data: Array, spans: Array, where: Callable[[int], str], path: str = ""
    ) -> None:
        self._data, self._spans, self._where, self.path = data, spans, where, path

    @property
    def present(self) -> Array:
        """Which records have this message."""
        return self._spans[0] >= 0

    def damaged(self, record: int, why: str) -> DamagedError:
        """The error for one record."""
        return DamagedError(f"{self._where(record)}, field {self.path or 'record'!r}: {why}")

    def require(self, right: Array, why: str, offsets: Array | None = None) -> None:
        """Raise for the first record that is not right; with `offsets`, `right` has one a value."""
        if not right.all():
            at = int(right.argmin())
            raise self.damaged(
                at if offsets is None else int(offsets.searchsorted(at, "right")) - 1, why
            )

    def require_counts(self, offsets: Array, expected: Array) -> None:
        """Raise unless each record has as many values as its other fields call for."""
        if len(wrong := np.flatnonzero(offsets != expected)):
            at = int(wrong[0]) - 1
            found, wanted = (each[at + 1] - each[at] for each in (offsets, expected))
            raise self.damaged(at, f"it has {found:,} values, where the sizes call for {wanted:,}")

    def _inner(self, spans: Array, name: str) -> "Messages":
        return Messages(self._data, spans, self._where, ".".join(filter(None, (self.path, name))))

    def field(self, number: int, name: str = "", alone: bool = False) -> "Messages":
        """A field that is a message. With `alone`, any other field is a list of the wrong kind."""
        spans = np.empty_like(self._spans)
        if (bad := wire.find_message(self._data, self._spans, number, alone, spans)) != OK:
            raise self.damaged(bad, "it does not parse" + ", or is a list of another kind" * alone)
        return self._inner(spans, name)

    def entries(self, number: int, keys: "MapKeys", closed: bool = False) -> dict[str, "Messages"]:
        """A map's values for these keys. With `closed`, any other key is an error."""
        spans = np.empty((len(keys.names), *self._spans.shape), INT64)
        if (
            bad := wire.find_entries(
                self._data, self._spans, number, keys.data, keys.bounds, closed, spans
            )
        ) != OK:
            raise self.damaged(
                bad, "it does not parse" + f", or has a key besides {keys.names}" * closed
            )
        return {name: self._inner(each, name) for name, each in zip(keys.names, spans, strict=True)}

    def values(self, kind: Any, number: int = 1) -> tuple[Any, Array]:
        """A repeated field of int64, float32, float64 or `bytes`, and each record's offsets."""
        wire_type = {
            np.int64: wire.VARINT,
            np.float32: wire.FIXED32,
            np.float64: wire.FIXED64,
            bytes: wire.DELIMITED,
        }[kind]
        offsets, given = (
            np.empty((2, self._spans.shape[1] + 1), INT64),
            (self._data, self._spans, number, wire_type),
        )
        if (bad := wire.scan_list(*given, False, offsets, _NO_INTS, _NO_BYTES)) == OK:
            items, size = offsets[:, -1].tolist()
            ints, raw = (
                buffers.empty((items + 1) * (kind in (np.int64, bytes)), INT64),
                buffers.empty(size, BYTE),
            )
            bad = wire.scan_list(*given, True, offsets, ints[1:], raw)
        if bad != OK:
            raise self.damaged(bad, "it does not parse")
        if kind is bytes:
            ints[0] = 0
            return Ragged.of(values=raw, offsets=ints, kind="bytes"), offsets[0]
        return ints[1:] if kind is np.int64 else raw.view(kind), offsets[0]

    def sizes(self, counts: Array, offsets: Array | None = None) -> Array:
        """Sizes that a record claims, within the limit."""
        self.require(
            (counts >= 0) & (counts <= MOST_RECORD_ROWS),
            f"a size is outside 0 to {MOST_RECORD_ROWS:,}",
            offsets,
        )
        return counts

    def rows(self, local: Array, offsets: Array, targets: Array) -> Array:
        """Indices that count within each record, as rows among all. `targets` are those offsets."""
        counts = np.diff(offsets)
        limits = np.diff(targets).repeat(counts)
        self.require(
            local.view(np.uint64) < limits.view(np.uint64), "an index is out of range", offsets
        )
        return (local + targets[:-1].repeat(counts)).astype(np.int32)


class MapKeys:
    """The keys to look for in a map."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.data = np.frombuffer("".join(self.names).encode(), BYTE)
        self.bounds = offsets_of(np.array([len(name.encode()) for name in self.names], INT64))
