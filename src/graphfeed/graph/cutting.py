"""Cut one gather of whole graphs into several batches.

For batches of some dozen molecules Python's overhead is most of the cost, and this pays it once a
run of them. It handles dense columns; each batch equals what `Picker` and `Padder` make alone.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from graphfeed.graph import buffers
from graphfeed.graph.arrays import INT32, as_bytes, row_width
from graphfeed.graph.batch import Batch, Seeds
from graphfeed.graph.columns import Column
from graphfeed.graph.padding import CONTEXT, Axis, Shape, padded_keys, tables_of
from graphfeed.graph.sets import Context, EdgeSet, NodeSet, Rows
from graphfeed.kernels.components import cut_ends, spread_runs
from graphfeed.kernels.jit import Array

_NO_PADDING = -1


def can_cut(batch: Batch) -> bool:
    """Whether runs of batches like this one can be cut."""
    tables = [rows for _, rows in tables_of(batch)]
    columns = [column for rows in tables for column in rows.columns.values()]
    dense = all(isinstance(each.values, np.ndarray) and each.valid is None for each in columns)
    return batch.whole and dense and not any(rows.refs for rows in tables)


class _Fields(Mapping[str, Callable[[], Any]]):
    """The makers of one batch's table. It makes one only when asked, since few are."""

    __slots__ = ("at", "names", "table")
    at: int
    names: tuple[str, ...]
    table: "_Table"

    def __getitem__(self, name: str) -> Callable[[], Any]:
        if (maker := self.get(name)) is None:
            raise KeyError(name)
        return maker

    def get(self, name: str, default: Any = None) -> Any:
        return partial(self.table.field, name, self.at) if name in self.names else default

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class _Table:
    """One table of the run, whose batch `k` has the rows `bounds[k]:bounds[k + 1]`."""

    def __init__(self, rows: Rows, bounds: Array, cuts: Array, size: int, components: int) -> None:
        self.rows, self.bounds, self.size = rows, bounds, size
        self._cuts, self._components = cuts, components
        self._spans = list(pairwise(bounds.tolist()))
        self._fields: dict[str, Any] = {}

    def cut(self, array: Array, filler: Any = 0) -> Any:
        """Each batch's part of an array with a row for each of the table's.

        `filler` may be one a batch.
        """
        if self.size == _NO_PADDING:
            return [array[start:stop] for start, stop in self._spans]
        out = buffers.empty((len(self._spans), self.size, *array.shape[1:]), array.dtype)
        spread_runs(as_bytes(array), row_width(array), self.bounds, self.size, as_bytes(out))
        if np.any(filler):
            np.copyto(out, np.reshape(filler, (-1, 1)), "unsafe", ~self.field("mask", slice(None)))
        return out

    def field(self, name: str, at: Any) -> Any:
        """One batch's part of a field, which is worked out for the whole run when first read."""
        if name not in self._fields:
            self._fields[name] = self._cut_field(name)
        return self._fields[name][at]

    def _cut_field(self, name: str) -> Any:
        rows, cuts, counts = self.rows, self._cuts, np.diff(self.bounds)
        if name == "hop_sizes":
            return [(count,) for count in counts.tolist()]
        if name == "component":
            return self.cut(rows.component - cuts[:-1].astype(INT32).repeat(counts), np.diff(cuts))
        if name == "sizes":
            sizes = _Table(rows, cuts, cuts, self._components, 0).cut(rows.sizes)
            if self.size != _NO_PADDING:
                sizes[np.arange(len(counts)), np.diff(cuts)] = self.size - counts
            return sizes
        if name == "keys":
            keys = [None if rows.keys is None else rows.keys[a:b] for a, b in self._spans]  # type: ignore[attr-defined]
            return keys if self.size == _NO_PADDING else [padded_keys(k, self.size) for k in keys]
        return self.cut(getattr(rows, name), 0 if name == "mask" else -1)

    def parts(
        self, kind: type[Rows], lazy: tuple[str, ...], more: dict[str, Any], columns: dict[str, Any]
    ) -> list[Any]:
        """The table of each batch. `more` and `columns` are what is cut already."""
        sources = [
            (
                name,
                columns[name] if name in columns else self.cut(np.asarray(each.values)),
                each.vocabulary,
            )
            for name, each in self.rows.columns.items()
        ]
        shared: dict[str, Any] = {
            name: vars(self.rows)[name]
            for name in ("time", "src_set", "dst_set")
            if name in vars(self.rows)
        }
        padded, new = self.size != _NO_PADDING, object.__new__
        sizes = repeat(self.size) if padded else np.diff(self.bounds).tolist()
        counts = repeat(self._components) if padded else np.diff(self._cuts).tolist()
        parts = [new(kind) for _ in self._spans]
        for at, (part, size, count) in enumerate(zip(parts, sizes, counts, strict=False)):
            makers = new(_Fields)
            makers.table, makers.names, makers.at = self, lazy, at
            part.__dict__ = {
                "size": size,
                "num_components": count,
                "_columns": {},
                "_makers": makers,
                **shared,
            }
        for name, cut_values, vocabulary in sources:
            for part, values in zip(parts, cut_values, strict=True):
                column = part._columns[name] = new(Column)
                column.values, column.vocabulary = values, vocabulary
        for name, cut_values in more.items():
            for part, values in zip(parts, cut_values, strict=True):
                part.__dict__[name] = values
        return parts


_OF_SETS = ("ids", "mask", "component", "sizes", "hop_sizes")


def cut(run: Batch, cuts: Array, shape: Shape | None) -> list[Batch]:
    """A batch of the components `cuts[k]:cuts[k + 1]` for each `k`, padded if there is a shape."""

    def table(axis: Axis, rows: Rows, bounds: Array) -> _Table:
        sizes = (_NO_PADDING, _NO_PADDING) if shape is None else (shape[axis], shape[CONTEXT])
        return _Table(rows, bounds, cuts, *sizes)

    sets = {name: table(("set", name), rows, rows.offsets[cuts]) for name, rows in run.sets.items()}
    nodes = {name: sets[name].parts(NodeSet, (*_OF_SETS, "keys"), {}, {}) for name in run.nodes}
    edges = {}
    for name, rows in run.edges.items():
        own, sources, targets = sets[name], sets[rows.src_set], sets[rows.dst_set]
        ends = rows.src, rows.dst
        out = ends if shape is None else buffers.empty((2, (len(cuts) - 1) * own.size), INT32)
        cut_ends(
            *ends,
            own.bounds,
            own.size,
            sources.bounds,
            sources.size,
            targets.bounds,
            targets.size,
            out[0],
            out[1],
        )
        src, dst = (
            own.cut(end) if shape is None else end.reshape(len(cuts) - 1, own.size) for end in out
        )
        edges[name] = own.parts(EdgeSet, _OF_SETS, {"src": src, "dst": dst}, {})
    contexts = table(CONTEXT, run.context, cuts).parts(Context, ("ids", "mask"), {}, {})
    seeds, counts = table(("seeds", "graph"), run.seed, cuts), np.diff(cuts)
    graphs = seeds.cut(run.seed["graph"] - cuts[:-1].astype(INT32).repeat(counts), counts)
    examples = {"example": seeds.cut(run.seed.example, -1)}
    flags = {"disjoint": True, "whole": True, "padded": shape is not None, "blocks": ()}
    batches = [
        Batch.assemble({}, nodes={}, edges={}, context=context, seeds={"graph": seed}, **flags)
        for context, seed in zip(
            contexts, seeds.parts(Seeds, ("mask", "keys"), examples, {"graph": graphs}), strict=True
        )
    ]
    for field, tables in (("nodes", nodes), ("edges", edges)):
        for name, parts in tables.items():
            for batch, part in zip(batches, parts, strict=True):
                batch.__dict__[field][name] = part
    return batches
