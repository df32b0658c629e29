"""The protobuf wire format, for many records at a call.

`spans[0, r]:spans[1, r]` are the bytes of record `r`'s message, and start at -1 if it has none.
Readers trust nothing in the data, and return OK or the first record that does not parse.
"""

import numpy as np

from graphfeed.kernels.intrinsics import copy_bytes, load_word, prefetch
from graphfeed.kernels.jit import OK, Array, I, U, helper, kernel

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5  # wire types


@helper
def _size(value: int) -> int:
    size, rest = 1, U(value) >> U(7)
    while rest:
        size, rest = size + 1, rest >> U(7)
    return size


@helper
def _put(out: Array, at: int, value: int) -> int:
    rest = U(value)
    while rest >= U(128):
        out[U(at)], at, rest = rest | U(128), at + 1, rest >> U(7)
    out[U(at)] = rest
    return at + 1


@kernel
def varint_sizes(values: Array, offsets: Array) -> Array:
    """The bytes that each run of values takes."""
    sizes = np.empty(len(offsets) - 1, np.int64)
    for run in range(len(sizes)):
        total = 0
        for at in range(offsets[run], offsets[run + 1]):
            total += _size(values[U(at)])
        sizes[run] = total
    return sizes


@kernel
def framed_sizes(lengths: Array, omit_empty: bool) -> Array:
    """The bytes that fields of these lengths take, with their one-byte tags."""
    sizes = np.empty(len(lengths), np.int64)
    for i in range(len(sizes)):
        sizes[i] = 0 if omit_empty and not lengths[i] else 1 + _size(lengths[i]) + lengths[i]
    return sizes


@kernel
def put_heads(out: Array, cursors: Array, tag: int, values: Array, omit_empty: bool) -> None:
    """Write a tag and a varint at each record's cursor, and advance it; as the other writers do."""
    for i in range(len(cursors)):
        if values[i] or not omit_empty:
            out[cursors[i]] = tag
            cursors[i] = _put(out, cursors[i] + 1, values[i])


@kernel
def put_varints(out: Array, cursors: Array, values: Array, offsets: Array) -> None:
    """Write each record's run of values."""
    for i in range(len(cursors)):
        cursor = cursors[i]
        for at in range(offsets[i], offsets[i + 1]):
            cursor = _put(out, cursor, values[U(at)])
        cursors[i] = cursor


@kernel
def put_bytes(out: Array, cursors: Array, source: Array, starts: Array, lengths: Array) -> None:
    """Write a stretch of `source` for each record."""
    for i in range(len(cursors)):
        if i + 2 < len(cursors):
            prefetch(source, starts[i + 2])
        copy_bytes(out, cursors[i], source, starts[i], lengths[i])
        cursors[i] += lengths[i]


@kernel
def put_strings(
    out: Array, cursors: Array, tag: int, data: Array, bounds: Array, offsets: Array
) -> None:
    """Write each record's run of strings, as a repeated field."""
    for i in range(len(cursors)):
        for at in range(offsets[i], offsets[i + 1]):
            out[cursors[i]], length = tag, bounds[at + 1] - bounds[at]
            cursor = _put(out, cursors[i] + 1, length)
            copy_bytes(out, cursor, data, bounds[at], length)
            cursors[i] = cursor + length


@helper
def _get(data: Array, at: int, stop: int) -> tuple[int, int]:
    """A varint and the place after it, which is -1 if it is cut or too long."""
    value, shift = U(0), U(0)
    while at < stop and shift < U(70):
        byte = U(data[U(at)])
        value, shift, at = value | ((byte & U(127)) << shift), shift + U(7), at + 1
        if byte < U(128):
            return I(value), at
    return 0, -1


@helper
def _field(data: Array, at: int, stop: int) -> tuple[int, int, int, int]:
    """A field's number, wire type, and the start and end of its value; the end is -1 if it is
    bad."""
    tag, start = _get(data, at, stop)
    wire, end = tag & 7, -1
    if start >= 0 and tag >= 8:
        if wire == VARINT:
            end = _get(data, start, stop)[1]
        elif wire == DELIMITED:
            length, start = _get(data, start, stop)
            end = start + length if start >= 0 and 0 <= length <= stop - start else -1
        elif wire in (FIXED32, FIXED64):
            end = start + (4 if wire == FIXED32 else 8)
    return tag >> 3, wire, start, end if end <= stop else -1


@kernel
def find_message(data: Array, spans: Array, number: int, alone: bool, found: Array) -> int:
    """The span of a field that occurs at most once. With `alone`, no other field may."""
    for i in range(spans.shape[1]):
        at, stop = spans[0, i], spans[1, i]
        found[0, i] = found[1, i] = -1
        while at < stop:
            field, wire, start, at = _field(data, at, stop)
            if at < 0 or (alone and field != number):
                return i
            if field == number:
                if wire != DELIMITED or found[0, i] >= 0:
                    return i
                found[0, i], found[1, i] = start, at
    return OK


@kernel
def find_entries(
    data: Array, spans: Array, number: int, keys: Array, bounds: Array, closed: bool, found: Array
) -> int:
    """The span of a map's value for each key; of repeats, the last.

    With `closed`, no other key may occur.
    """
    count, guess = len(bounds) - 1, 0
    for i in range(spans.shape[1]):
        at, stop = spans[0, i], spans[1, i]
        for key in range(count):
            found[key, 0, i] = found[key, 1, i] = -1
        while at < stop:
            field, wire, inner, at = _field(data, at, stop)
            if at < 0 or (field == number and wire != DELIMITED):
                return i
            if field != number:
                continue
            name = name_end = value = value_end = inner
            while inner < at:
                field, wire, start, inner = _field(data, inner, at)
                if inner < 0 or (field <= 2 and wire != DELIMITED):
                    return i
                if field == 1:
                    name, name_end = start, inner
                elif field == 2:
                    value, value_end = start, inner
            same = False
            for _ in range(count):  # records tend to list their keys in one order
                guess = guess + 1 if guess + 1 < count else 0
                same, j = bounds[guess + 1] - bounds[guess] == name_end - name, name_end - name - 1
                while same and j >= 0:
                    same, j = data[U(name + j)] == keys[U(bounds[guess] + j)], j - 1
                if same:
                    found[guess, 0, i], found[guess, 1, i] = value, value_end
                    break
            if closed and not same:
                return i
    return OK


@kernel
def scan_list(
    data: Array,
    spans: Array,
    number: int,
    kind: int,
    fill: bool,
    offsets: Array,
    ints: Array,
    raw: Array,
) -> int:
    """Read a repeated field whose items have the wire type `kind`, packed or not.

    A first call counts: `offsets[0]` gets the items, and `offsets[1]` the bytes of those that are
    not varints. With `fill`, varints go to `ints`, and other items to `raw`, with the end of each
    string in `ints`.
    """
    items = size = offsets[0, 0] = offsets[1, 0] = 0
    width = 4 if kind == FIXED32 else 8
    for i in range(spans.shape[1]):
        at, stop = spans[0, i], spans[1, i]
        while at < stop:
            field, wire, start, at = _field(data, at, stop)
            if at < 0 or (field == number and wire != kind and wire != DELIMITED):
                return i
            if field != number:
                continue
            if kind != VARINT:
                if kind != DELIMITED and (at - start) % width:
                    return i
                if fill:
                    copy_bytes(raw, size, data, start, at - start)
                    if kind == DELIMITED:
                        ints[items] = size + at - start
                items, size = (
                    items + (1 if kind == DELIMITED else (at - start) // width),
                    size + at - start,
                )
            elif fill:
                while start < at:
                    if data[U(start)] < 128:
                        ints[U(items)], start = data[U(start)], start + 1
                    else:
                        value, start = _get(data, start, at)
                        if start < 0:
                            return i
                        ints[U(items)] = value
                    items += 1
            else:
                for j in range(start, at):
                    items += data[U(j)] < 128
        offsets[0, i + 1], offsets[1, i + 1] = items, size
    return OK


@kernel
def index_frames(data: Array, at: int, largest: int, ends: Array) -> int:
    """Follow TFRecord frames from `at`, writing where each ends. Returns how many are whole."""
    count = 0
    while count < len(ends) and at + 16 <= len(data):
        length = load_word(data, at)
        if length > U(largest) or at + 16 + I(length) > len(data):
            break
        at = ends[count] = at + 16 + I(length)
        count += 1
    return count
