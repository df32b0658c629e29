"""Split one batch of contiguous components into several.

For batches of some dozen molecules or records Python's overhead is most of the cost. So a task
gathers a run of them as one batch, and this splits the run: each array is cut once for all parts,
and each part gets a view. A part equals the batch that its task, and `Padder`, make alone.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, pairwise, repeat
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, DamagedError, as_bytes, frozen, offsets_of, row_width
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import with_shifted_refs
from graphfeed.graph.rows import Context, Rows
from graphfeed.graph.seeds import GRAPH, Seeds
from graphfeed.graph.validation import checked_edge_sets
from graphfeed.kernels.components import cut_ends, spread_runs
from graphfeed.kernels.jit import Array
from graphfeed.ops.pad import FILLERS, padded_keys
from graphfeed.ops.regroup import regroup
from graphfeed.ops.shapes import CONTEXT, Axis, Shape, set_axis

Table = TypeVar("Table", bound=Rows)
UNPADDED = -1  # in place of a padded size, as the kernels take it


class _Layout(NamedTuple):
    """How one axis of the run is split: part `k` has the rows `bounds[k]:bounds[k + 1]`."""

    bounds: Array
    size: int  # of every part once it is padded, or UNPADDED

    @property
    def counts(self) -> Array:
        """The real rows of each part."""
        return np.diff(self.bounds)

    def sizes(self) -> Iterable[int]:
        """The rows of each part, padding included."""
        return self.counts.tolist() if self.size == UNPADDED else repeat(self.size)

    def split(self, array: Array, filler: Any = 0) -> Any:
        """Each part of an array with an entry a row. `filler` may be one a part."""
        if self.size == UNPADDED:
            return [array[start:stop] for start, stop in pairwise(self.bounds.tolist())]
        out = buffers.empty((len(self.bounds) - 1, self.size, *array.shape[1:]), array.dtype)
        spread_runs(as_bytes(array), row_width(array), self.bounds, self.size, as_bytes(out))
        if np.any(filler):
            is_padding = np.arange(self.size) >= self.counts[:, None]
            np.copyto(out, np.reshape(filler, (-1, 1)), "unsafe", is_padding)
        return out

    def starts_in(self, other: "_Layout") -> Array:
        """For each row, where its part starts on another axis."""
        return other.bounds[:-1].astype(INT32).repeat(self.counts)


class _Splitter(Generic[Table]):
    """Splits one table. A lazy field is split for the whole run when any part first reads it."""

    def __init__(self, rows: Table, layout: _Layout, components: _Layout) -> None:
        if layout.size != UNPADDED and layout.counts.max() > layout.size:
            # The kernels would overrun their output.
            raise DamagedError("examples grew after their batches were planned; a file has changed")
        self.rows = rows
        self.layout = layout
        self._components = components
        self._fields: dict[str, Any] = {}

    def parts(self, fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> Iterator[Table]:
        """Each part's table. Some `fields`, and the `arrays` of some columns, are split already."""
        self._fields.update(fields)
        named_parts = [
            zip(repeat(name), self._split_column(column, arrays.get(name)))
            for name, column in self.rows.columns.items()
        ]
        count = len(self.layout.bounds) - 1
        columns = map(dict, zip(*named_parts, strict=True) if named_parts else repeat((), count))
        counts = self._components.sizes()
        return self.rows.parts(self.layout.sizes(), columns, counts, self._field, fields)

    def _split_column(self, column: Column, arrays: Any) -> Iterable[Column]:
        if not column.is_plain:
            return [column.slice(*span) for span in pairwise(self.layout.bounds.tolist())]
        if arrays is None:
            arrays = self.layout.split(np.asarray(column.values))
        shared = None, column.vocabulary, column.origins, column.role
        return map(Column.of, arrays, *map(repeat, shared))

    def _field(self, part: int, name: str) -> Any:
        if name not in self._fields:
            self._fields[name] = self._split_field(name)
        parts = self._fields[name]
        return None if parts is None else parts[part]

    def _split_field(self, name: str) -> Any:
        rows, layout, components = self.rows, self.layout, self._components
        is_set = not isinstance(rows, Context | Seeds)
        if name == "ids" and not rows.was_given("ids"):  # each part numbers its own rows
            return layout.split(np.arange(rows.size, dtype=INT32) - layout.starts_in(layout), -1)
        if name in FILLERS:
            return layout.split(getattr(rows, name), FILLERS[name])
        if name == "keys" and isinstance(rows, NodeSet | Seeds):
            keys = [rows.keys_of(np.arange(*span)) for span in pairwise(layout.bounds.tolist())]
            return keys if layout.size == UNPADDED else [padded_keys(k, layout.size) for k in keys]
        if name == "component" and not isinstance(rows, Context):
            return self.components_in_parts(rows.component)
        if name == "sizes" and is_set:
            sizes = components.split(rows.sizes)
            if layout.size != UNPADDED:  # the component after the real ones holds the padding
                sizes[np.arange(len(sizes)), components.counts] = layout.size - layout.counts
            return sizes
        if name == "hop_sizes" and is_set:
            return [(count,) for count in layout.counts.tolist()]
        return None

    def components_in_parts(self, component: Array) -> Any:
        """Each row's component, counted within its part."""
        own = component - self.layout.starts_in(self._components)
        return self.layout.split(own, self._components.counts)


class _Run:
    """A batch that is being split, with `cuts` among its components."""

    def __init__(self, run: Batch, cuts: Array, shape: Shape | None) -> None:
        self._run = run
        self._shape = shape
        self._components = self._layout(CONTEXT, cuts)
        self._sets = {
            name: self._layout(set_axis(name), rows.offsets[cuts])
            for name, rows in run.sets.items()
        }

    def _layout(self, axis: Axis, bounds: Array) -> _Layout:
        return _Layout(bounds, UNPADDED if self._shape is None else self._shape[axis])

    def _splitter(self, rows: Table, layout: _Layout) -> _Splitter[Table]:
        if rows.refs:
            shifts = {name: -self._sets[name].bounds[:-1] for name in rows.refs.values()}
            rows = with_shifted_refs(rows, shifts, layout.counts)
        return _Splitter(rows, layout, self._components)

    def contexts(self) -> Iterator[Context]:
        return self._splitter(self._run.context, self._components).parts({}, {})

    def nodes(self, name: str) -> Iterator[NodeSet]:
        return self._splitter(self._run.nodes[name], self._sets[name]).parts({}, {})

    def edges(self, name: str) -> Iterator[EdgeSet]:
        edges, layout = self._run.edges[name], self._sets[name]
        splitter = self._splitter(edges, layout)
        count = len(layout.bounds) - 1
        src, dst = edges.src, edges.dst
        if layout.size != UNPADDED:
            src, dst = buffers.empty((2, count * layout.size), INT32)
        nodes = *self._sets[edges.src_set], *self._sets[edges.dst_set]
        cut_ends(edges.src, edges.dst, *layout, *nodes, src, dst)
        if layout.size == UNPADDED:
            ends = {"src": layout.split(src), "dst": layout.split(dst)}
        else:
            ends = {"src": src.reshape(count, layout.size), "dst": dst.reshape(count, layout.size)}
        return splitter.parts(ends, {})

    def seeds(self, name: str) -> Iterator[Seeds]:
        seeds = self._run.seeds[name]
        parts = self._components.bounds.searchsorted(seeds.component, "right") - 1
        if (parts[1:] < parts[:-1]).any():  # a link's negatives follow all the positives
            seeds = seeds.take(parts.argsort(kind="stable"))
        bounds = offsets_of(np.bincount(parts, minlength=len(self._components.bounds) - 1))
        splitter = self._splitter(seeds, self._layout(Axis("seeds", name), bounds))
        examples = {"example": splitter.layout.split(seeds.example, -1)}
        arrays = (
            {GRAPH: splitter.components_in_parts(seeds[GRAPH])} if seeds.kind == "graph" else {}
        )
        return splitter.parts(examples, arrays)


def _can_pad_at_once(run: Batch) -> bool:
    return run.whole and all(
        not rows.refs and all(each.is_plain and not each.role for each in rows.columns.values())
        for rows in run.tables()
    )


def split(run: Batch, cuts: Array, shape: Shape | None) -> Iterator[Batch]:
    """A batch of the components `cuts[k]:cuts[k + 1]` for each `k`, made when it is asked for.

    It renumbers the ends of `run` in place. Whole graphs with plain columns are padded to any
    `shape` too; others are left to `Padder`.
    """
    padded = shape is not None and _can_pad_at_once(run)
    whole = _Run(run, cuts, shape if padded else None)
    return run.parts(
        {name: whole.nodes(name) for name in run.nodes},
        {name: whole.edges(name) for name in run.edges},
        whole.contexts(),
        {name: whole.seeds(name) for name in run.seeds},
        padded=padded,
    )


def unbatch(graph: Graph) -> list[Any]:
    """A graph or batch for each component that is not padding."""
    sorted_graph = regroup(graph).directed()
    if isinstance(sorted_graph, Batch):
        run = sorted_graph
        _check_links_are_whole(run)
    else:
        run = Batch.of(sorted_graph.nodes, sorted_graph.edges, sorted_graph.context)
    # The parts keep the ids that the whole has, and `split` must not write to its ends.
    run = run.replace(
        nodes={name: rows.replace(ids=rows.ids) for name, rows in run.nodes.items()},
        edges={
            name: rows.replace(ids=rows.ids, src=rows.src.copy(), dst=rows.dst.copy())
            for name, rows in run.edges.items()
        },
        context=run.context.replace(ids=run.context.ids),
    )
    parts = compress(split(run, np.arange(run.num_components + 1), None), run.context.mask)
    if isinstance(graph, Batch):
        return list(parts)
    return [_as_graph(part) for part in parts]


def _as_graph(part: Batch) -> Graph:
    """The whole was checked, and checking each part again would take most of the time."""
    declared = {}
    for name, edges in part.edges.items():
        # A set that has its shape is known to point at rows that exist.
        shape = part.nodes[edges.src_set].size, part.nodes[edges.dst_set].size
        declared[name] = edges.replace(src=frozen(edges.src), dst=frozen(edges.dst), shape=shape)
    edge_sets = checked_edge_sets(declared, part.nodes, num_components=1)
    return Graph.of(part.nodes, edge_sets, Context.of(1, part.context.columns))


def _check_links_are_whole(batch: Batch) -> None:
    for seeds in batch.seeds.values():
        if seeds.kind != "link":
            continue
        apart = batch.nodes[seeds.refs["dst"]].component[seeds["dst"]] != seeds.component
        if apart.any():
            raise ValueError(
                f"the link of example {seeds.example[apart.argmax()]} joins two components, so "
                "neither can hold it; sample with disjoint=True, which gives each link its own"
            )
