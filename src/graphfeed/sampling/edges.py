"""From a walk's draws to a batch's edge sets and blocks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, id_dtype, joined, owners_of, take
from graphfeed.arrays.frozen import Lazy
from graphfeed.arrays.numbering import Numbering
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.blocks import Block, BlockEdges
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.gather import repeat_rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import Selection
from graphfeed.sampling.plan import Plan
from graphfeed.sampling.walk import Drawn, Walk

IMPORTANCE = "importance"
Nodes = Mapping[str, NodeSet]


class EdgeMaker:
    """Makes one edge set of each batch, and its part of each block."""

    def __init__(self, graph: Graph, plan: Plan, selection: Selection, name: str) -> None:
        source = graph.edges[name]
        steps = [step for hop in plan.hops for step in hop if step.edge_set == name]
        self._name, self._plan, self._chosen = name, plan, selection.sets[name]
        self._ends = source.src_set, source.dst_set
        self._id_dtype = id_dtype(source.size)
        self._directions = {step.direction for step in steps}
        redrawn = plan.expand != "new" and len(steps) > 1
        self._distinct = redrawn and not any(step.replace for step in steps)
        self._labor = any(step.strategy == "labor" for hop in plan.hops for step in hop)
        if self._labor and IMPORTANCE in self._chosen.columns:
            raise ValueError(f"Labor adds the column {IMPORTANCE!r}, which {name!r} has; rename it")
        self._empty = self._chosen.take(NO_ROWS)

    def edge_set(self, drawn: list[Drawn], nodes: Nodes) -> EdgeSet:
        """Every drawn edge in hop order, as the graph stores it."""
        hop_sizes = [0] * len(self._plan.hops)
        for part in drawn:
            hop_sizes[part.hop] += len(part.reached)
        if not drawn:
            return self._table(self._ends, NO_ROWS, NO_ROWS, self._no_ids, nodes, hop_sizes)
        src = joined([part.reached for part in drawn], INT32)
        dst = _expanded_rows(drawn, len(src))
        if self._directions == {"out"}:
            src, dst = dst, src
        elif len(self._directions) == 2:
            outward = [part.source.step.direction == "out" for part in drawn]
            swap = np.repeat(outward, [len(part.reached) for part in drawn])
            src, dst = np.where(swap, dst, src), np.where(swap, src, dst)
        ids: Callable[[], Array] = partial(self._ids, drawn)
        if self._distinct and len(drawn) > 1:
            all_ids = ids()
            kept = _first_draws(all_ids, dst)
            src, dst, ids = take(src, kept), take(dst, kept), partial(take, all_ids, kept)
            hop_sizes = np.diff(kept.searchsorted([0, *accumulate(hop_sizes)])).tolist()
        return self._table(self._ends, src, dst, ids, nodes, hop_sizes)

    def layer(self, drawn: list[Drawn], hop: int, walk: Walk, nodes: Nodes) -> BlockEdges:
        """The edges that one hop of a layered walk drew."""
        edge_rows = partial(self._edge_rows, drawn, hop)
        drawn = [part for part in drawn if part.hop == hop]
        ends = self._block_ends()
        src = drawn[0].reached if drawn else NO_ROWS
        indptr = drawn[0].offsets if drawn else np.zeros(rows_after(walk, ends[1], hop) + 1, INT64)
        ids = partial(self._ids, drawn)
        edges = self._table(ends, src, partial(owners_of, indptr), ids, nodes, [len(src)])
        if self._labor:
            importance = drawn[0].importance if drawn else None
            column = Column.of(np.empty(0, np.float32) if importance is None else importance)
            edges = edges.replace(columns={**edges.columns, IMPORTANCE: column})
        return BlockEdges.sorted_as(edges, indptr, edge_rows)

    def _edge_rows(self, drawn: list[Drawn], hop: int) -> Array:
        """Where one hop's draws are in `edge_set`, which lists a repeated edge once."""
        hops = np.repeat(
            np.array([p.hop for p in drawn], int), [len(p.reached) for p in drawn] or 0
        )
        rows: Array = np.arange(len(hops), dtype=INT32)
        if self._distinct and len(drawn) > 1:
            dst = _expanded_rows(drawn, len(hops))
            if self._directions == {"out"}:
                dst = joined([part.reached for part in drawn], INT32)
            rows = Numbering(self._id_dtype).add(self._ids(drawn), dst)
        return rows[hops == hop]

    def first_hops(self, edges: EdgeSet, hops: int, walk: Walk, nodes: Nodes) -> BlockEdges:
        """The first `hops` hops of an edge set, pointed at the seeds."""
        ends, hop_sizes = self._block_ends(), edges.hop_sizes[:hops]
        size, num_dst = sum(hop_sizes), rows_after(walk, ends[1], hops - 1)
        src, dst = edges.src[:size], edges.dst[:size]
        if self._directions == {"out"}:
            src, dst = dst, src
        columns = {name: column.slice(0, size) for name, column in edges.columns.items()}
        bare = edges.without_columns()
        if self._plan.expand == "new":  # each node was expanded once, in the order of its row
            indptr = np.zeros(num_dst + 1, INT64)
            for part in walk.edges.get(self._name, ()):
                if part.hop < hops:
                    start, stop = part.frontier[0], part.frontier[-1] + 1
                    indptr[start + 1 : stop + 1] = indptr[start] + part.offsets[1:]
                    indptr[stop + 1 :] = indptr[stop]
            table = self._table(ends, src, dst, lambda: bare.ids[:size], nodes, hop_sizes, columns)
            return BlockEdges.sorted_as(table, indptr, partial(np.arange, size, dtype=INT32))
        indptr, src, order = group_by(dst, src, num_dst)
        assert order is not None
        columns = {name: column.take(order) for name, column in columns.items()}
        ids, owners = partial(bare.field_at, order, "ids"), partial(owners_of, indptr)
        table = self._table(ends, src, owners, ids, nodes, [size], columns)
        return BlockEdges.sorted_as(table, indptr, order)

    def _block_ends(self) -> tuple[str, str]:
        if len(self._directions) == 2:
            raise ValueError(
                f"the plan follows {self._name!r} both ways, so a block cannot point it at the "
                "seeds; give the edge set a reverse and follow that"
            )
        return self._ends[::-1] if self._directions == {"out"} else self._ends

    def _no_ids(self) -> Array:
        return np.empty(0, self._id_dtype)

    def _ids(self, drawn: list[Drawn]) -> Array:
        return joined([part.source.edge_ids(part.positions) for part in drawn], self._id_dtype)

    def _table(
        self,
        ends: tuple[str, str],
        src: Array,
        dst: Lazy[Array],
        ids: Lazy[Array],
        nodes: Nodes,
        hop_sizes: Sequence[int],
        columns: dict[str, Column] | None = None,
    ) -> EdgeSet:
        src_set, dst_set = ends
        sources = nodes[src_set]
        if columns is None:
            columns = self._empty
            if columns and len(src):
                ids = ids() if callable(ids) else ids
                columns = self._chosen.take(ids)
        return EdgeSet.of(
            len(src),
            columns,
            src_set,
            src,
            dst_set,
            dst,
            time=self._chosen.time,
            refs=self._chosen.refs,
            num_components=sources.num_components,
            interleaved=sources.interleaved,
            ids=ids,
            component=partial(_homes, sources, src) if sources.num_components > 1 else None,
            hop_sizes=tuple(hop_sizes),
        )


def _first_draws(ids: Array, dst: Array) -> Array:
    """The draws that are an edge's first. The row of `dst` tells its group and direction."""
    rows = Numbering(ids.dtype).add(ids, dst)
    return np.flatnonzero(np.diff(np.maximum.accumulate(rows), prepend=-1))


def _homes(nodes: NodeSet, rows: Array) -> Array:
    return take(nodes.component, rows)


def _expanded_rows(drawn: list[Drawn], count: int) -> Array:
    """For each draw, the row of the node that made it."""
    rows, start = buffers.empty(count, INT32), 0
    for part in drawn:
        out = rows[start : start + len(part.reached)]
        if isinstance(part.frontier, range):
            repeat_rows(part.offsets, part.frontier.start, out)
        else:
            out[:] = take(part.frontier, owners_of(part.offsets))
        start += len(out)
    return rows


def rows_after(walk: Walk, node_set: str, hops: int) -> int:
    """How many rows a node set had after that many hops."""
    return walk.ends[node_set][hops] if node_set in walk.ends else 0


def block_of(edges: Mapping[str, BlockEdges], hops: int, walk: Walk, nodes: Nodes) -> Block:
    """The block that brings the nodes of `hops` hops to those of one fewer."""
    num_src, num_dst = (
        {name: rows_after(walk, name, n) for name in nodes} for n in (hops, hops - 1)
    )
    return Block(edges, num_src, num_dst)
