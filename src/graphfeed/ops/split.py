"""Cut one batch of contiguous components into several.

For batches of some dozen molecules or records Python's overhead is most of the cost, and this pays
it once a run of them. Each part equals the batch that its task, and `Padder`, make alone.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import compress, pairwise, repeat
from typing import Any

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, DamagedError, as_bytes, offsets_of, row_width
from graphfeed.graph.batch import Batch, Seeds
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import Context, EdgeSet, NodeSet, Rows
from graphfeed.kernels.components import cut_ends, spread_runs
from graphfeed.kernels.jit import Array
from graphfeed.ops.concat import with_shifted_refs
from graphfeed.ops.edit import as_directed
from graphfeed.ops.pad import CONTEXT, Axis, Shape, padded_keys, tables_of
from graphfeed.ops.regroup import regroup, seed_components

_NO_PADDING = -1
_ROLES = ("time", "refs", "src_set", "dst_set", "labelled", "corrupted", "by_member")


def _is_plain(column: Column) -> bool:
    return isinstance(column.values, np.ndarray) and column.valid is None


def _pads_at_once(run: Batch) -> bool:
    tables = [rows for _, rows in tables_of(run)]
    plain = all(_is_plain(column) for rows in tables for column in rows.columns.values())
    return run.whole and plain and not any(rows.refs for rows in tables)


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
        if size != _NO_PADDING and np.diff(bounds).max() > size:  # the kernels would overrun
            raise DamagedError("examples grew after their batches were planned; a file has changed")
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

    def spread(self, bounds: Array) -> Array:
        """For each row, where its batch starts among these bounds."""
        return bounds[:-1].astype(INT32).repeat(np.diff(self.bounds))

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
            return self.cut(rows.component - self.spread(cuts), np.diff(cuts))
        if name == "sizes":
            sizes = _Table(rows, cuts, cuts, self._components, 0).cut(rows.sizes)
            if self.size != _NO_PADDING:
                sizes[np.arange(len(counts)), np.diff(cuts)] = self.size - counts
            return sizes
        if name == "ids" and name not in rows._makers and name not in vars(rows):
            return self.cut(np.arange(rows.size, dtype=INT32) - self.spread(self.bounds), -1)
        if name == "keys":
            keys = [rows.keys_of(np.arange(*span)) for span in self._spans]  # type: ignore[attr-defined]
            return keys if self.size == _NO_PADDING else [padded_keys(k, self.size) for k in keys]
        return self.cut(getattr(rows, name), 0 if name == "mask" else -1)

    def parts(
        self, kind: type[Rows], lazy: tuple[str, ...], more: dict[str, Any], columns: dict[str, Any]
    ) -> list[Any]:
        """The table of each batch. `more` and `columns` are what is cut already."""
        own = self.rows.columns
        shared = {name: vars(self.rows)[name] for name in _ROLES if name in vars(self.rows)}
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
        for name, whole in own.items():
            if not _is_plain(whole):
                for part, span in zip(parts, self._spans, strict=True):
                    part._columns[name] = whole.take(np.arange(*span))
                continue
            cut_values = columns[name] if name in columns else self.cut(np.asarray(whole.values))
            for part, values in zip(parts, cut_values, strict=True):
                column = part._columns[name] = new(Column)
                column.values, column.vocabulary = values, whole.vocabulary
        for name, cut_values in more.items():
            for part, values in zip(parts, cut_values, strict=True):
                part.__dict__[name] = values
        return parts


_OF_SETS = ("ids", "mask", "component", "sizes", "hop_sizes")


def _by_step(run: Batch, seeds: Seeds, cuts: Array) -> tuple[Seeds, Array]:
    """The seeds in order of their batches, and their bounds. A link's negatives follow apart."""
    steps = cuts.searchsorted(seed_components(run, seeds), "right") - 1
    seeds = seeds.located(run.nodes, run.num_components)
    if (steps[1:] < steps[:-1]).any():
        seeds = seeds.take(steps.argsort(kind="stable"))
    return seeds, offsets_of(np.bincount(steps, minlength=len(cuts) - 1))


def cut(run: Batch, cuts: Array, shape: Shape | None) -> list[Batch]:
    """A batch of the components `cuts[k]:cuts[k + 1]` for each `k`.

    It renumbers the ends of `run` in place. Whole graphs with plain columns are padded to any
    `shape` too; others are left to `Padder`.
    """
    shape = shape if shape is not None and _pads_at_once(run) else None
    bounds = {name: rows.offsets[cuts] for name, rows in run.sets.items()}

    def table(axis: Axis, rows: Rows, own: Array) -> _Table:
        if rows.refs:
            starts = {name: -bounds[name][:-1] for name in rows.refs.values()}
            rows = with_shifted_refs(rows, starts, np.diff(own))
        sizes = (_NO_PADDING, _NO_PADDING) if shape is None else (shape[axis], shape[CONTEXT])
        return _Table(rows, own, cuts, *sizes)

    sets = {name: table(("set", name), rows, bounds[name]) for name, rows in run.sets.items()}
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
    seeds = {}
    for name, given in run.seeds.items():
        own, columns = table(("seeds", name), *_by_step(run, given, cuts)), {}
        if "graph" in own.rows:
            columns["graph"] = own.cut(own.rows["graph"] - own.spread(cuts), np.diff(cuts))
        examples = {"example": own.cut(vars(own.rows)["example"], -1)}
        seeds[name] = own.parts(Seeds, ("mask", "keys", "component"), examples, columns)
    flags = {
        "disjoint": run.disjoint,
        "whole": run.whole,
        "padded": shape is not None,
        "blocks": (),
        "time_unit": run.time_unit,
    }
    batches = [
        Batch.assemble({}, nodes={}, edges={}, seeds={}, context=context, **flags)
        for context in contexts
    ]
    for field, tables in (("nodes", nodes), ("edges", edges), ("seeds", seeds)):
        for name, parts in tables.items():
            for batch, part in zip(batches, parts, strict=True):
                batch.__dict__[field][name] = part
    return batches


def unbatch(whole: Graph) -> list[Any]:
    """A graph or batch for each component that is not padding."""
    graph = as_directed(regroup(whole))
    if not isinstance(graph, Batch):
        graph = Batch.assemble(
            {}, nodes=graph.nodes, edges=graph.edges, context=graph.context, seeds={}
        )

    for seeds in graph.seeds.values():
        homes = [graph.nodes[name].component[seeds[end]] for end, name in seeds.refs.items()]
        if homes and (apart := homes[0] != homes[-1]).any():
            raise ValueError(
                f"the link of example {seeds.example[apart.argmax()]} joins two components, so "
                "neither can hold it; sample with disjoint=True, which gives each link its own"
            )

    def own(rows: Rows) -> Any:
        """Its ids stay those of the whole."""
        if isinstance(rows, EdgeSet):
            rows = rows.replace(src=rows.src.copy(), dst=rows.dst.copy())
        return rows.replace(ids=rows.ids)

    fields = {
        part: {n: own(s) for n, s in getattr(graph, part).items()} for part in ("nodes", "edges")
    }
    run = graph.replace(context=own(graph.context), **fields)
    parts = compress(cut(run, np.arange(graph.num_components + 1), None), graph.context.mask)
    if isinstance(whole, Batch):
        return list(parts)
    return [Graph(part.nodes, part.edges, part.context) for part in parts]
