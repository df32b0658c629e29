"""A batch of trees as dense arrays, `[trees, k1, k2, ...]`, as TGAT and TGN read them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.checks import named, one_of
from graphfeed.arrays.columns import Column
from graphfeed.arrays.deferred import DeferredColumn
from graphfeed.arrays.dense import INT32, INT64, as_bytes, damaged, frozen, padded
from graphfeed.arrays.numbering import Numbering, writable
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import Direction, EdgeSet
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import Seeds
from graphfeed.graph.trees import TreeEdges
from graphfeed.interop.adapters.flat import (
    add_field,
    column_arrays,
    context_table,
    flat_columns,
    seed_prefix,
    with_dotted_keys,
)
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.trees import EMPTY, fill_slots, find_children, gather_slots, most_children
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit
from graphfeed.sampling.plan import Fanouts, as_hops
from graphfeed.sampling.tables import taken_or_zeros

MOST_SLOTS = 2**31 - 1  # of one hop
BOOL = np.dtype(bool)


class _Drawing(NamedTuple):
    """How a batch's edge sets were drawn."""

    fanouts: Mapping[str, tuple[int, ...]]  # by edge set, and then by hop
    direction: Direction


class _Slots(NamedTuple):
    """One hop of some trees: each slot's row in an edge set and in a node set, or `EMPTY`."""

    edges: Array
    nodes: Array
    mask: Array


class _Branching:
    """An edge set's edges by the row that drew them."""

    def __init__(self, name: str, edges: EdgeSet, direction: Direction) -> None:
        self._name = name
        real = sum(edges.hop_sizes)
        if direction == "in":
            self.near_set, parents = edges.dst_set, edges.dst[:real]
            self.far_set, children = edges.src_set, edges.src[:real]
        else:
            self.near_set, parents = edges.src_set, edges.src[:real]
            self.far_set, children = edges.dst_set, edges.dst[:real]
        self._order: Array | None = None
        self._offsets = _offsets_by_parent(parents)
        if not len(self._offsets):  # records and joined tasks list them in another order
            self._order = parents.argsort(kind="stable").astype(INT32)
            self._offsets = _offsets_by_parent(parents[self._order])
            children = children[self._order]
        self.children = writable(children, INT32)

    def slots(self, rows: Array, fanout: int) -> _Slots:
        """The draws of some rows, along a new last axis."""
        flat = rows.reshape(-1)
        most = most_children(flat, self._offsets)
        if most > fanout >= 0:
            raise ValueError(
                f"a node has {most:,} edges of {self._name!r}, which do not fit the fanout "
                f"{fanout:,}; give to_tree the fanouts= that the batch was sampled with"
            )
        width = most if fanout < 0 else fanout
        if len(flat) * width > MOST_SLOTS:
            raise ValueError(
                f"one hop of {self._name!r} would have {len(flat) * width:,} slots; "
                "use smaller fanouts or batches"
            )
        shape = len(flat), width
        edges, nodes, mask = (buffers.empty(shape, dtype) for dtype in (INT32, INT32, BOOL))
        fill_slots(flat, self._offsets, self.children, edges, nodes, mask)
        if self._order is not None:
            edges = _dense(self._order, edges, EMPTY)
        return _Slots(*(each.reshape(*rows.shape, width) for each in (edges, nodes, mask)))


def _offsets_by_parent(parents: Array) -> Array:
    """Where each row's edges start; nothing if the edges are not in the order of their parents."""
    offsets = np.empty(int(parents[-1]) + 2 if len(parents) else 1, INT64)
    return offsets if find_children(writable(parents, INT32), offsets) else offsets[:0]


@per_device(stack)
def to_tree(
    batch: Batch, fanouts: Fanouts | None = None, *, direction: Direction = "in"
) -> dict[str, Array]:
    """A batch of `Neighbors(hop_time="edge")` as dense arrays, with a slot for each possible draw.

    A key is a path from the seeds through edge sets and node sets, and then a column, `ids` or
    `mask`. `"node.x"` is `[trees, ...]`, `"node/edge.t"` and `"node/edge/node.x"` are
    `[trees, k1, ...]`, and `"node/edge/node/edge.t"` is `[trees, k1, k2]`. An empty slot has zeros,
    the id -1 and a False mask. `"node.cutoff"` is the time of each tree's example. Seed tables are
    as in `to_dict`, but their `node`, `src` and `dst` number the trees.

    Args:
        batch: The batch.
        fanouts: The sampler's fanouts, for a batch that does not know them, as from records.
        direction: With `fanouts`: the sampler's direction.
    """
    if not isinstance(batch, Batch) or not batch.seeds or batch.whole:
        raise ValueError("to_tree needs seeds; give it a batch of a NodeTask or a LinkTask")
    drawing = _known_drawing(batch) if fanouts is None else _drawing(batch, fanouts, direction)
    batch = in_one_unit(batch)
    branchings = {
        name: _Branching(name, batch.edges[name], drawing.direction)
        for name, own in drawing.fanouts.items()
        if any(own)
    }
    if fanouts is not None:
        _check_are_trees(batch, branchings.values())
    roots = _Roots(batch)
    tables = dict(roots.tables)
    level = {name: (name, rows) for name, rows in roots.rows.items()}  # by path
    for hop in range(max(map(len, drawing.fanouts.values()), default=0)):
        parents, level = level, {}
        for path, (node_set, rows) in parents.items():
            for name, branching in branchings.items():
                fanout = drawing.fanouts[name][hop]
                if fanout and branching.near_set == node_set:
                    slots = branching.slots(rows, fanout)
                    far_set = branching.far_set
                    far_path = f"{path}/{name}/{far_set}"
                    tables[f"{path}/{name}"] = _table(batch.edges[name], slots.edges, slots.mask)
                    tables[far_path] = _table(batch.nodes[far_set], slots.nodes, slots.mask)
                    level[far_path] = far_set, slots.nodes
    return with_dotted_keys(tables)


def _known_drawing(batch: Batch) -> _Drawing:
    trees = {name: edges for name, edges in batch.edges.items() if isinstance(edges, TreeEdges)}
    if not trees:
        raise ValueError(
            "the batch is not known to hold trees; sample with gf.Neighbors(..., hop_time='edge'), "
            "and for a batch that was read from records, give to_tree those fanouts too"
        )
    fanouts = {name: edges.fanouts for name, edges in trees.items()}
    return _Drawing(fanouts, next(iter(trees.values())).direction)


def _drawing(batch: Batch, fanouts: Fanouts, direction: Direction) -> _Drawing:
    one_of(direction, ("in", "out"), "direction")
    hops = [
        hop if isinstance(hop, dict) else dict.fromkeys(batch.edges, hop)
        for hop in as_hops(fanouts)
    ]
    for name in {name for hop in hops for name in hop}:
        named(batch.edges, name, "edge set")
    return _Drawing({n: tuple(hop.get(n, 0) for hop in hops) for n in batch.edges}, direction)


def _check_are_trees(batch: Batch, branchings: Iterable[_Branching]) -> None:
    """In a tree no edge leads to a seed, and no two lead to one row."""
    reached = {name: np.zeros(nodes.size, INT64) for name, nodes in batch.nodes.items()}
    for seeds in batch.seeds.values():
        for end in _ends_of(seeds):
            reached[seeds.refs[end]][seeds[end]] = 1
    for branching in branchings:
        np.add.at(reached[branching.far_set], branching.children, 1)
    if any(counts.max(initial=0) > 1 for counts in reached.values()):
        raise ValueError(
            "the batch's edges form no trees; sample with gf.Neighbors(..., hop_time='edge'), "
            "and give to_tree that sampler's direction"
        )


def _ends_of(seeds: Seeds) -> tuple[str, ...]:
    return ("node",) if seeds.kind == "node" else ("src", "dst")


class _Roots:
    """The trees of each node set, and the tables of their roots, the seeds and the context."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._rows: dict[str, list[Array]] = {}
        self._times: dict[str, list[Array]] = {}
        self.tables = {}
        for name, seeds in batch.seeds.items():
            trees = {end: Column.of(self._add(seeds, end)) for end in _ends_of(seeds)}
            seeds = seeds.replace(columns={**seeds.columns, **trees})
            self.tables[seed_prefix(batch, name)] = flat_columns(seeds, *seeds.ARRAYS)
        if batch.context.columns:
            self.tables |= context_table(batch)
        self.rows = {name: np.concatenate(parts, dtype=INT32) for name, parts in self._rows.items()}
        for name, rows in self.rows.items():
            nodes = batch.nodes[name]
            table = self.tables[name] = _table(nodes, rows, rows != EMPTY)
            add_field(table, "component", _dense(nodes.component, rows, batch.num_components - 1))
            if name in self._times:
                add_field(table, "cutoff", np.concatenate(self._times[name]))

    def _add(self, seeds: Seeds, end: str) -> Array:
        """Add the trees of one end of a seed table, and return each seed's number among them."""
        node_set = seeds.refs[end]
        real = sum(self._batch.nodes[node_set].hop_sizes)
        pointers = writable(seeds[end], INT32)
        rows = np.where(pointers < real, pointers, EMPTY).astype(INT32)
        trees = np.arange(seeds.size, dtype=INT32)
        if seeds.corrupted and end not in seeds.corrupted:
            # Negatives share this end with their positive, and so its tree.
            distinct = Numbering(INT32)
            trees = distinct.add(rows)
            rows = distinct.ids()
            if self._batch.padded:  # an example is a component, so this count is static
                rows = padded(rows, max(self._batch.num_components, len(rows)), EMPTY)
        if "time" in seeds:
            times = column_arrays("time", seeds.column("time"))["time"]
            cutoffs = np.zeros(len(rows), times.dtype)
            cutoffs[trees] = times
            self._times.setdefault(node_set, []).append(cutoffs)
        earlier = self._rows.setdefault(node_set, [])
        first = sum(map(len, earlier))
        earlier.append(rows)
        return trees + np.int32(first)


def _table(rows: Rows, slots: Array, mask: Array) -> dict[str, Array]:
    """A set's columns and ids in these slots. A column of refs has no rows to point at here."""
    arrays: dict[str, Array] = {}
    ids = _dense(rows.ids, slots, EMPTY)
    for name, column in rows.columns.items():
        if name in rows.refs:
            continue
        if isinstance(column, DeferredColumn) and not column.is_gathered:
            in_source = ids if column.rows is rows.ids else _dense(column.rows, slots, EMPTY)
            arrays |= column_arrays(name, Column.of(_dense(column.source, in_source)))
        else:
            arrays |= column_arrays(name, _in_slots(column, slots))
    add_field(arrays, "ids", ids)
    add_field(arrays, "mask", mask)
    return arrays


def _in_slots(column: Column, slots: Array) -> Column:
    """Dense values take the slots' shape. Others have a row a slot, in row-major order."""
    if not isinstance(column.values, np.ndarray):
        return taken_or_zeros(column, slots.reshape(-1))
    valid = None if column.valid is None else _dense(column.valid, slots)
    return Column.of(_dense(column.values, slots), valid)


def _dense(values: Array, slots: Array, fill: int = 0) -> Array:
    """`values[slots]`, with `fill` in the empty ones."""
    filler = np.zeros((1, *values.shape[1:]), values.dtype)
    if fill:
        filler[:] = fill
    out = buffers.empty((*slots.shape, *values.shape[1:]), values.dtype)
    flat = slots.reshape(-1)
    source = frozen(as_bytes(np.ascontiguousarray(values)))
    bad = gather_slots(source, len(values), flat, as_bytes(filler), as_bytes(out))
    if bad != OK:
        raise damaged("an edge's end", flat[bad])
    return out
