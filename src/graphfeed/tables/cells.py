"""Between Arrow arrays and the graph's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed.arrays.dense import BYTE, INT64, offsets_of
from graphfeed.arrays.ragged import Ragged
from graphfeed.kernels.jit import Array

types = pa.types


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One type for each family: no dictionaries, views or extensions."""
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if types.is_string(kind) or types.is_string_view(kind) or types.is_null(kind):
        return pa.large_string()
    if types.is_binary(kind) or types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return pa.large_binary()
    if is_list(kind):
        return pa.large_list(plain_type(kind.value_type))
    return kind


def is_list(kind: pa.DataType) -> bool:
    """Whether a cell holds several values."""
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def plain(cells: pa.Array) -> pa.Array:
    """The cells in their plain type."""
    if isinstance(cells, pa.ExtensionArray):
        return plain(cells.storage)
    if types.is_dictionary(cells.type):
        return plain(cells.dictionary).take(cells.indices)
    return cast(cells, plain_type(cells.type))


def cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """The cells in that type. Arrow takes some microseconds even if they have it already."""
    return cells if cells.type == kind else cells.cast(kind)


def null_where(cells: pa.Array, condition: pa.Array) -> pa.Array:
    """The cells, with nulls where the condition holds."""
    if not pc.any(condition).as_py():
        return cells
    return pc.if_else(condition, pa.scalar(None, cells.type), cells)


def trimmed(cells: pa.Array) -> pa.Array:
    """Text less the blanks around it."""
    return pc.utf8_trim_whitespace(cells)


def empty_as_null(cells: pa.Array) -> pa.Array:
    """Empty text and NaN as nulls."""
    if types.is_large_string(cells.type) or types.is_large_binary(cells.type):
        return null_where(cells, pc.equal(pc.binary_length(cells), 0))
    return null_where(cells, pc.is_nan(cells)) if types.is_floating(cells.type) else cells


def nulls(cells: pa.Array) -> Array:
    """True where a cell is null."""
    if not cells.null_count:
        return np.zeros(len(cells), bool)
    return cells.is_null().to_numpy(zero_copy_only=False)


def split(cells: pa.Array, sep: str | None) -> tuple[pa.Array, Array]:
    """The values of cells that hold several, and each cell's offsets among them.

    In text, a pair of brackets and the quotes around values are dropped. With no `sep`, blanks and
    commas separate.
    """
    if not is_list(cells.type):
        text = trimmed(cells.cast(pa.large_string()))
        text = empty_as_null(trimmed(pc.replace_substring_regex(text, r"(?s)^\[(.*)\]$", r"\1")))
        if sep is None:  # among values with blanks between them, a comma within digits is decimal
            spaced = pc.match_substring_regex(text, r"\d\s+[-+\d]")
            commas = (pc.replace_substring_regex(text, each, " ") for each in (r"\s*,\s+", ","))
            text = pc.if_else(spaced, *commas)
        if sep is None or not sep.strip():
            cells = pc.utf8_split_whitespace(text)
        else:
            cells = pc.split_pattern(text, sep)
        quoted = r"""(?s)^"(.*)"$|^'(.*)'$"""
        values = pc.replace_substring_regex(trimmed(cells.flatten()), quoted, r"\1\2")
    else:
        values = cells.flatten()
    return values, offsets_of(pc.fill_null(pc.list_value_length(cells), 0).to_numpy())


def as_ragged(cells: pa.Array) -> Ragged:
    """Plain text or binary cells, sharing their bytes. A null is empty."""
    text = types.is_large_string(cells.type)
    cells = pc.fill_null(cells, "" if text else b"") if cells.null_count else cells
    _, offset_buffer, data = cells.buffers()
    offsets = np.zeros(1, INT64)
    if len(cells):
        offsets = np.frombuffer(offset_buffer, INT64, len(cells) + 1, 8 * cells.offset)
    values = np.frombuffer(data or b"", BYTE)[offsets[0] : offsets[-1]]
    return Ragged.of(values, offsets - offsets[0], "text" if text else "bytes")


def as_arrow(keys: Array | Ragged) -> pa.Array:
    """Keys as Arrow, sharing their memory."""
    if not isinstance(keys, Ragged):
        return pa.array(keys)
    kind = pa.large_string() if keys.kind == "text" else pa.large_binary()
    parts = [None, pa.py_buffer(keys.offsets), pa.py_buffer(keys.values)]
    return pa.Array.from_buffers(kind, len(keys), parts)


def as_array(cells: pa.Array) -> Array:
    """Numbers, booleans or times. A null becomes NaN or NaT where there is one, else zero."""
    if cells.null_count and (types.is_integer(cells.type) or types.is_boolean(cells.type)):
        cells = pc.fill_null(cells, pa.scalar(0).cast(cells.type))
    return cells.to_numpy(zero_copy_only=False)


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Say which column Arrow could not convert."""
    try:
        yield
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ValueError(
            f"{what} cannot be converted ({error}); leave it out, or retype it"
        ) from None


def shown(cells: pa.Array, at: int) -> str:
    """One cell, for a message."""
    value: Any = cells[at].as_py()
    return "an empty cell" if value in (None, "") else repr(value)[:200]
