"""From a walk's draws to a batch's edge sets and blocks."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, id_dtype, joined, owners_of, take
from graphfeed.arrays.numbering import Numbering
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Block, BlockEdges
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import EdgeSet, NodeSet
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
            return self._table(EdgeSet, self._ends, self._no_ids, nodes, hop_sizes, dst=NO_ROWS)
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
        return self._table(EdgeSet, self._ends, ids, nodes, hop_sizes, src=src, dst=dst)

    def layer(self, drawn: list[Drawn], hop: int, walk: Walk, nodes: Nodes) -> BlockEdges:
        """The edges that one hop of a layered walk drew."""
        drawn = [part for part in drawn if part.hop == hop]
        ends = self._block_ends()
        src = drawn[0].reached if drawn else NO_ROWS
        indptr = drawn[0].offsets if drawn else np.zeros(rows_after(walk, ends[1], hop) + 1, INT64)
        ids = partial(self._ids, drawn)
        edges = self._table(BlockEdges, ends, ids, nodes, [len(src)], src=src, indptr=indptr)
        if self._labor:
            importance = drawn[0].importance if drawn else None
            column = Column.of(np.empty(0, np.float32) if importance is None else importance)
            edges._columns = {**edges._columns, IMPORTANCE: column}
        return edges

    def first_hops(self, edges: EdgeSet, hops: int, walk: Walk, nodes: Nodes) -> BlockEdges:
        """The first `hops` hops of an edge set, pointed at the seeds."""
        ends, hop_sizes = self._block_ends(), edges.hop_sizes[:hops]
        size, num_dst = sum(hop_sizes), rows_after(walk, ends[1], hops - 1)
        src, dst = edges.src[:size], edges.dst[:size]
        if self._directions == {"out"}:
            src, dst = dst, src
        columns = {name: column.head(size) for name, column in edges.columns.items()}
        bare = edges.replace(_columns={})
        if self._plan.expand == "new":  # each node was expanded once, in the order of its row
            indptr = np.zeros(num_dst + 1, INT64)
            for part in walk.edges.get(self._name, ()):
                if part.hop < hops:
                    start, stop = part.frontier[0], part.frontier[-1] + 1
                    indptr[start + 1 : stop + 1] = indptr[start] + part.offsets[1:]
                    indptr[stop + 1 :] = indptr[stop]
            fields: dict[str, Any] = {"src": src, "dst": dst, "_columns": columns}
            return self._table(
                BlockEdges, ends, lambda: bare.ids[:size], nodes, hop_sizes, indptr=indptr, **fields
            )
        indptr, src, order = group_by(dst, src, num_dst)
        assert order is not None
        fields = {"src": src, "_columns": {n: column.take(order) for n, column in columns.items()}}
        return self._table(
            BlockEdges, ends, lambda: take(bare.ids, order), nodes, [size], indptr=indptr, **fields
        )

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
        kind: type[Any],
        ends: tuple[str, str],
        ids: Callable[[], Array],
        nodes: Nodes,
        hop_sizes: Any,
        src: Array = NO_ROWS,
        **fields: Any,
    ) -> Any:
        home = nodes[ends[0]]
        makers: dict[str, Callable[[], Any]] = {"ids": ids}
        if home.num_components > 1:
            makers["component"] = partial(_homes, home.replace(_columns={}), src)
        if "dst" not in fields:
            makers["dst"] = partial(owners_of, fields["indptr"])
        if "_columns" not in fields:
            fields["_columns"] = self._empty
            if self._empty and len(src):
                fields["ids"] = makers.pop("ids")()
                fields["_columns"] = self._chosen.take(fields["ids"])
        return kind.assemble(
            makers,
            size=len(src),
            src=src,
            src_set=ends[0],
            dst_set=ends[1],
            hop_sizes=tuple(hop_sizes),
            num_components=home.num_components,
            interleaved=home.interleaved,
            **self._chosen.roles,
            **fields,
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
