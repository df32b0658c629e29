"""Pad a batch to a static shape."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.columns import Column, Values
from graphfeed.arrays.dense import INT32, offsets_of
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.batch import Batch, Block, BlockEdges, Seeds
from graphfeed.graph.sets import EdgeSet, Rows
from graphfeed.graph.validation import context_of
from graphfeed.kernels.components import pad_ends
from graphfeed.kernels.jit import Array

# What has a length: a table (`("set", name)`, `("seeds", name)`, `("context", "")`, or a block's
# number and an edge set), then for ragged values their column and level.
Axis = tuple[Any, ...]
Shape = dict[Axis, int]
CONTEXT = ("context", "")


def tables_of(batch: Batch) -> Iterator[tuple[Axis, Rows]]:
    """Every table of a batch."""
    yield CONTEXT, batch.context
    yield from ((("set", name), rows) for name, rows in batch.sets.items())
    yield from ((("seeds", name), rows) for name, rows in batch.seeds.items())
    for at, block in enumerate(batch.blocks):
        yield from (((at, name), rows) for name, rows in block.edges.items())


def levels(values: Values) -> Iterator[Array]:
    """The offsets of ragged or sparse values, from the outside in."""
    while isinstance(values, Ragged):
        yield values.offsets
        values = values.values
    if isinstance(values, Sparse):
        yield values.indptr


def shape_of(batch: Batch) -> Shape:
    """The length of every axis."""
    shape = {}
    for axis, rows in tables_of(batch):
        shape[axis] = rows.size
        for name, column in rows.columns.items():
            for level, offsets in enumerate(levels(column.values)):
                shape[*axis, name, level] = int(offsets[-1])
    return shape


def reserved(batch: Batch) -> Shape:
    """The padding that each axis always needs, for other padding to belong to or point at."""
    axes = shape_of(batch)
    least = dict.fromkeys(axes, 0)
    for axis in axes:
        if len(axis) > 2:  # values of padding go in one row of padding
            least[(*axis[:3], axis[3] - 1) if axis[3] else axis[:2]] = 1
    least[CONTEXT] = 1
    for name in batch.nodes:
        least["set", name] = 1
    for rows in batch.sets.values():
        looped = isinstance(rows, EdgeSet) and rows.src_set == rows.dst_set
        for target in [*rows.refs.values(), *([rows.src_set] if looped else [])]:  # type: ignore[attr-defined]
            least["set", target] = 2
    for seeds in batch.seeds.values():
        for target in seeds.refs.values():
            least["set", target] = max(least["set", target], 1)
    return least


def _padded(array: Array, size: int, value: Any = 0) -> Array:
    out, count = buffers.empty((size, *array.shape[1:]), array.dtype), len(array)
    out[:count], out[count:] = array, value
    return out


def _padded_field(rows: Rows, name: str, size: int, value: Any) -> Array:
    return _padded(getattr(rows, name)[: rows.size], size, value)


def _padded_sizes(rows: Rows, real: int, total: int, size: int) -> Array:
    sizes = _padded(rows.sizes[:real], total)
    sizes[real] = size - rows.size
    return sizes


def padded_keys(keys: Any, size: int) -> Any:
    """Keys, and then -1 or empty text."""
    if isinstance(keys, tuple):
        return tuple(padded_keys(each, size) for each in keys)
    if isinstance(keys, Ragged):
        return keys.replace(offsets=_padded(keys.offsets, size + 1, keys.offsets[-1]))
    return None if keys is None else _padded(keys, size, -(keys.dtype.kind == "i"))


class Padder:
    """Pads batches that fit `shape` with room for what is `reserved`."""

    def __init__(self, shape: Shape, fill: Mapping[str, Any]) -> None:
        self.shape, self._fill = shape, fill

    def pad(self, batch: Batch) -> Batch:
        """The batch, followed by a component that holds all padding, and then empty ones."""
        context, total = batch.context, self.shape[CONTEXT]
        if batch.is_empty and context.size:  # a sampled batch is one component even so
            context = context_of({n: column.head(0) for n, column in context.columns.items()}, 0)
        real, sets = context.size, batch.sets
        table = partial(self._table, sets, real)
        nodes = {name: table(("set", name), rows) for name, rows in batch.nodes.items()}
        edges = {name: table(("set", name), rows) for name, rows in batch.edges.items()}
        seeds = {name: table(("seeds", name), rows) for name, rows in batch.seeds.items()}
        masks = {
            name: partial(_padded_field, context, name, total, value) for name, value in _MARKS
        }
        padded = context_of(self._columns(CONTEXT, context, sets, real), total).replace(masks)
        counts = {name: rows.size for name, rows in nodes.items()}
        blocks = tuple(
            Block(
                {name: table((at, name), rows) for name, rows in block.edges.items()},
                counts,
                counts,
            )
            for at, block in enumerate(batch.blocks)
        )
        fields = {
            "nodes": nodes,
            "edges": edges,
            "seeds": seeds,
            "context": padded,
            "blocks": blocks,
            "time_unit": batch.time_unit,
        }
        return Batch.assemble({}, disjoint=batch.disjoint, whole=batch.whole, padded=True, **fields)

    def _table(self, sets: Mapping[str, Rows], real: int, axis: Axis, rows: Any) -> Any:
        size, total = self.shape[axis], self.shape[CONTEXT]
        fields = {
            "size": size,
            "time": rows.time,
            "refs": rows.refs,
            "_columns": self._columns(axis, rows, sets, real),
        }
        bare = rows.replace(_columns={}) if rows.size > 10_000 else rows  # to free large ones early
        makers: dict[str, Callable[[], Any]] = {
            "mask": partial(_padded_field, bare, "mask", size, False)
        }
        if not isinstance(rows, EdgeSet):
            makers["keys"] = lambda: padded_keys(bare.keys, size)
        if isinstance(rows, Seeds):
            fields.update(
                example=_padded(rows.example, size, -1),
                labelled=rows.labelled,
                corrupted=rows.corrupted,
            )
            makers["component"] = partial(_padded_field, bare, "component", size, real)
            return Seeds.assemble(makers, num_components=total, interleaved=True, **fields)
        makers["ids"] = partial(_padded_field, bare, "ids", size, -1)
        makers["component"] = partial(_padded_field, bare, "component", size, real)
        makers["sizes"] = partial(_padded_sizes, bare, real, total, size)
        makers["hop_sizes"] = partial(getattr, bare, "hop_sizes")
        if isinstance(rows, EdgeSet):
            src, dst, src_set, dst_set = (
                buffers.empty(size, INT32),
                buffers.empty(size, INT32),
                rows.src_set,
                rows.dst_set,
            )
            spare = (
                sets[src_set].size,
                self.shape["set", src_set],
                sets[dst_set].size,
                self.shape["set", dst_set],
            )
            pad_ends(rows.src, rows.dst, *spare, src, dst)
            fields.update(src=src, dst=dst, src_set=src_set, dst_set=dst_set)
            if isinstance(rows, BlockEdges):
                fields["indptr"] = offsets_of(np.bincount(dst, minlength=spare[3]))
        return type(rows).assemble(
            makers, num_components=total, interleaved=rows.interleaved, **fields
        )

    def _columns(
        self, axis: Axis, rows: Rows, sets: Mapping[str, Rows], real: int
    ) -> dict[str, Column]:
        size, columns = self.shape[axis], {}
        for name, column in rows.columns.items():
            fill = self._fill.get(name, 0)
            if name in rows.refs:
                target = rows.refs[name]
                fill = partial(_spare_rows, sets[target].size, self.shape["set", target])
            elif name == "graph" and axis[0] == "seeds":
                fill = real
            elif callable(fill):
                fill = partial(_called, fill, name)
            valid = None if column.valid is None else _padded(column.valid, size, False)
            columns[name] = Column.of(
                self._values((*axis, name), 0, column.values, size, fill),
                valid,
                column.vocabulary,
                column.origins,
            )
        return columns

    def _values(self, axis: Axis, level: int, values: Values, size: int, fill: Any) -> Values:
        if isinstance(values, np.ndarray):
            return _padded(
                values,
                size,
                fill((size - len(values), *values.shape[1:])) if callable(fill) else fill,
            )
        total = self.shape[*axis, level]
        if isinstance(values, Sparse):
            data, indices = _padded(values.data, total), _padded(values.indices, total)
            return values.replace(
                data=data, indices=indices, indptr=_padded(values.indptr, size + 1, total)
            )
        inner = self._values(
            axis, level + 1, values.values, total, fill if values.kind == "list" else 0
        )
        return values.replace(values=inner, offsets=_padded(values.offsets, size + 1, total))


_MARKS = ("mask", False), ("ids", -1)


def _spare_rows(first: int, stop: int, shape: tuple[int, ...]) -> Array:
    """Rows of padding to point at; neighbors in the array differ, as the ends of an edge do."""
    return first + np.arange(int(np.prod(shape))).reshape(shape) % (stop - first)


def _called(function: Callable[[int], Any], name: str, shape: tuple[int, ...]) -> Any:
    values = np.asarray(function(shape[0]))
    if values.shape != shape:
        raise ValueError(f"the fill for {name!r} gave shape {values.shape}; it must give {shape}")
    return values
