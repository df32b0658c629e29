"""Columns as the features of a `tf.Example`, and back."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import offsets_of
from graphfeed.arrays.parsing import as_keys
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.kernels.jit import Array
from graphfeed.records import wire
from graphfeed.records.protos import DTYPES

LISTS = {bytes: 1, np.float32: 2, np.int64: 3}  # the field of a Feature for each kind of value
NOTE = "graphfeed: "  # a feature's description says what the format has no place for


class Feature(NamedTuple):
    """A dtype's name, the shape of a row (-1 is ragged), and any note of ours."""

    dtype: str
    shape: tuple[int, ...] = ()
    note: Mapping[str, Any] = {}

    @classmethod
    def of(cls, proto: Any, name: str) -> "Feature":
        """From a schema's entry."""
        dtype = next((each for each, number in DTYPES.items() if number == proto.dtype), None)
        shape = tuple(dim.size for dim in proto.shape.dim)
        if (
            dtype is None
            or min(shape, default=0) < -1
            or math.prod(map(abs, shape)) > wire.MOST_RECORD_ROWS
        ):
            raise ValueError(
                f"the schema's feature {name!r} needs a dtype, and sizes from -1 to 2**24"
            )
        if dtype == "bfloat16":
            import ml_dtypes  # noqa: F401 (teaches NumPy the name)
        noted = proto.description.startswith(NOTE)
        return cls(dtype, shape, json.loads(proto.description[len(NOTE) :]) if noted else {})

    def describe(self, proto: Any) -> None:
        """Fill in a schema's entry."""
        proto.dtype = DTYPES[self.dtype]
        for size in self.shape:
            proto.shape.dim.add(size=size)
        if self.note:
            proto.description = NOTE + json.dumps(self.note)

    @property
    def kind(self) -> Any:
        """The kind of list that holds it."""
        return (
            bytes if self.dtype == "string" else np.float32 if "float" in self.dtype else np.int64
        )

    def keys(self, key: str) -> list[str]:
        """Its key in a record, and those of its row lengths."""
        return [key, *(f"{key}.d{axis}" for axis, size in enumerate(self.shape, 1) if size < 0)]


def as_features(columns: Mapping[str, Column]) -> Iterator[tuple[str, Feature, Array | Ragged]]:
    """Each column as plain or ragged features.

    Gaps add `name.valid`; a sparse one, `name.indices`.
    """
    for name, column in columns.items():
        values, note = column.values, dict[str, Any]()
        if isinstance(values, Sparse):
            note["width"] = values.width
            indices, values = (
                Ragged.of(values=v, offsets=values.indptr, kind="list")
                for v in (values.indices, values.data)
            )
            yield f"{name}.indices", Feature(indices.dtype.name, (-1,)), indices
        if column.valid is not None:
            note["valid"] = True
            yield f"{name}.valid", Feature("bool", column.valid.shape[1:]), column.valid
        if column.vocabulary is not None:
            note["vocabulary"] = column.vocabulary.tolist()
        inner, depth = values, 0
        while isinstance(inner, Ragged) and inner.kind == "list":
            inner, depth = inner.values, depth + 1
        if isinstance(inner, Ragged):
            dtype, shape = "string", tuple[int, ...]()
            note.update({"text": True} if inner.kind == "text" else {})
        else:
            dtype, shape = inner.dtype.name, inner.shape[1:]
            if inner.dtype.kind in "mM":
                note["dtype"], dtype = dtype, "int64"
        if dtype not in DTYPES:
            raise TypeError(
                f"column {name!r} holds {dtype}, which TF-GNN has no type for; leave it out"
            )
        yield name, Feature(dtype, (-1,) * depth + shape, note), values


def as_columns(features: Mapping[str, Feature], values: dict[str, Any]) -> dict[str, Column]:
    """Undo `as_features`."""
    columns = {}
    for name in [name for name, feature in features.items() if feature.note]:
        own, note = values.pop(name), features[name].note
        if "width" in note:
            indices = values.pop(f"{name}.indices")
            own = Sparse(own.values, indices.values, own.offsets, note["width"])
        valid = values.pop(f"{name}.valid") if note.get("valid") else None
        columns[name] = Column.of(
            own, valid, as_keys(note["vocabulary"], name) if "vocabulary" in note else None
        )
    return dict(
        sorted({**columns, **{name: Column.of(own) for name, own in values.items()}}.items())
    )


def encoded(key: str, values: Array | Ragged, offsets: Array) -> Iterator[wire.Part]:
    """The map entries of one feature. Record `r` has its rows `offsets[r]:offsets[r + 1]`."""
    axis = 0
    while isinstance(values, Ragged) and values.kind == "list":
        axis += 1
        yield from encoded(f"{key}.d{axis}", values.lengths, offsets)
        offsets, values = values.offsets[offsets], values.values
    kind: Any = bytes
    if isinstance(values, np.ndarray):
        given, offsets = values, offsets * math.prod(values.shape[1:])
        kind = np.float32 if given.dtype.kind in "fV" else np.int64
        with np.errstate(over="ignore"):
            values = given.reshape(-1).astype(kind, copy=False)
        if given.dtype == np.float64:
            lost = (values != given.reshape(-1)) & ~np.isnan(values)
            refuse(
                given.reshape(-1),
                lost,
                key,
                "TF-GNN's records hold only float32; cast the column first",
            )
    yield wire.entry(1, key, wire.message(LISTS[kind], wire.repeated(values, offsets)))


def listed(feature: wire.Messages, kind: Any) -> tuple[Any, Array]:
    """A feature's flat values, and each record's offsets."""
    return feature.field(LISTS[kind], alone=True).values(kind)


def decoded(found: Mapping[str, wire.Messages], key: str, feature: Feature, offsets: Array) -> Any:
    """A feature's values, with its lengths checked against each record's `offsets` of rows."""
    shape, nested = feature.shape, []
    lists = (
        len(shape)
        if feature.kind is bytes
        else max((at for at, n in enumerate(shape, 1) if n < 0), default=0)
    )
    for axis, size in enumerate(shape[:lists], 1):
        if size < 0:
            own = found[f"{key}.d{axis}"]
            lengths, bounds = listed(own, np.int64)
            own.require_counts(bounds, offsets)
            nested.append(offsets_of(own.sizes(lengths, bounds)))
            offsets = nested[-1][offsets]
        else:
            found[key].sizes(np.diff(offsets) * size)
            nested.append(np.arange(offsets[-1] + 1) * size)
            offsets = offsets * size
    values, bounds = listed(found[key], feature.kind)
    found[key].require_counts(bounds, offsets * math.prod(shape[lists:]))
    if feature.kind is bytes:
        values = values.as_kind("text" if feature.note.get("text") else "bytes")
    else:
        cast = values.astype(feature.dtype, copy=False)
        if cast.dtype.kind in "iu" and cast.itemsize < 8:
            found[key].require(cast == values, f"a value does not fit {feature.dtype}", bounds)
        values = cast.view(feature.note.get("dtype", cast.dtype)).reshape(
            offsets[-1], *shape[lists:]
        )
    for level in reversed(nested):
        values = Ragged.of(values=values, offsets=level, kind="list")
    return values
