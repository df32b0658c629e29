"""From the draws of each hop to a batch's edge sets and blocks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from types import MethodType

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
from graphfeed.kernels.expand import EXPANDED, HOP_SIZES, REACHED, SIZE
from graphfeed.kernels.gather import repeat_rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import Selection
from graphfeed.sampling.expansion import Drawn, Expansion
from graphfeed.sampling.packed_hops import PackedExpansion
from graphfeed.sampling.steps import HopPlan
from graphfeed.sampling.tables import Nodes, edge_table, first_listed

IMPORTANCE = "importance"


class EdgeMaker:
    """Makes one edge set of each batch, and its part of each block."""

    def __init__(self, graph: Graph, plan: HopPlan, selection: Selection, name: str) -> None:
        source = graph.edges[name]
        steps = plan.steps_by_set.get(name, [])
        self._name = name
        self._plan = plan
        self._chosen = selection.sets[name]
        self._ends = source.src_set, source.dst_set
        self._id_dtype = id_dtype(source.size)
        self._directions = {step.direction for step in steps}
        # A node that is expanded twice may draw an edge twice. The edge set then lists it once.
        expands_again = plan.expand != "new" and len(steps) > 1
        self._drops_repeats = expands_again and not any(step.replace for step in steps)
        self._is_labor = plan.is_labor
        if self._is_labor and IMPORTANCE in self._chosen.columns:
            raise ValueError(f"Labor adds the column {IMPORTANCE!r}, which {name!r} has; rename it")
        self._empty_columns = self._chosen.take(NO_ROWS)

    def edge_set(self, expansion: Expansion, nodes: Nodes) -> EdgeSet:
        """Every drawn edge in hop order, as the graph stores it."""
        drawn = expansion.edges.get(self._name, [])
        hop_sizes = [0] * len(self._plan.hops)
        for part in drawn:
            hop_sizes[part.hop] += len(part.reached)
        ids: Callable[[], Array] = partial(self._ids, drawn)
        if not drawn:
            return self._table(self._ends, NO_ROWS, NO_ROWS, ids, nodes, hop_sizes)
        src, dst = self._stored_ends(drawn)
        if self._drops_repeats and len(drawn) > 1:
            all_ids = ids()
            kept = first_listed(self._distinct_rows(all_ids, dst))
            src = take(src, kept)
            dst = take(dst, kept)
            ids = partial(take, all_ids, kept)
            hop_sizes = np.diff(kept.searchsorted([0, *accumulate(hop_sizes)])).tolist()
        return self._table(self._ends, src, dst, ids, nodes, hop_sizes)

    def packed_set(
        self,
        expansion: PackedExpansion,
        place: list[int],
        nodes: Nodes,
        ids: Array | None = None,
        columns: dict[str, Column] | None = None,
    ) -> EdgeSet:
        """As `edge_set`, where each node was expanded once. `ids` and `columns` may be at hand."""
        arrays = expansion.edge_arrays
        size = place[SIZE]
        src = arrays[place[REACHED] : place[REACHED] + size]
        dst = arrays[place[EXPANDED] : place[EXPANDED] + size]
        if "out" in self._directions:
            src, dst = dst, src
        hop_sizes = place[HOP_SIZES:]
        if ids is not None and columns is not None:
            return edge_table(self._chosen, columns, self._ends, src, dst, ids, nodes, hop_sizes)
        find_ids = MethodType(self._packed_ids, expansion)  # as `partial`, at a third of its cost
        if self._empty_columns:
            return self._table(self._ends, src, dst, find_ids, nodes, hop_sizes)
        return edge_table(self._chosen, {}, self._ends, src, dst, find_ids, nodes, hop_sizes)

    def _packed_ids(self, expansion: PackedExpansion) -> Array:
        return self._ids(expansion.edges.get(self._name, []))

    def _stored_ends(self, drawn: list[Drawn]) -> tuple[Array, Array]:
        """Each draw's `src` and `dst` rows, whichever way its edge was followed."""
        reached = joined([part.reached for part in drawn], INT32)
        expanded = _expanded_rows(drawn, len(reached))
        if len(self._directions) == 1:
            return (reached, expanded) if "in" in self._directions else (expanded, reached)
        is_outward = [part.source.step.direction == "out" for part in drawn]
        swap = np.repeat(is_outward, [len(part.reached) for part in drawn])
        return np.where(swap, expanded, reached), np.where(swap, reached, expanded)

    def _distinct_rows(self, ids: Array, dst: Array) -> Array:
        """A row for each distinct edge. The row of `dst` tells its group and its direction."""
        return Numbering(self._id_dtype).add(ids, dst)

    def layer(self, hop: int, expansion: Expansion, nodes: Nodes) -> BlockEdges:
        """The edges that one hop of a layered plan drew. It has at most one step for this set."""
        all_hops = expansion.edges.get(self._name, [])
        drawn = [part for part in all_hops if part.hop == hop]
        ends = self._block_ends()
        if drawn:
            src = drawn[0].reached
            indptr = drawn[0].offsets
            importance = drawn[0].importance
        else:
            src = NO_ROWS
            indptr = np.zeros(_rows_after(expansion, ends[1], hop) + 1, INT64)
            importance = np.empty(0, np.float32)
        ids = partial(self._ids, drawn)
        edges = self._table(ends, src, partial(owners_of, indptr), ids, nodes, [len(src)])
        if self._is_labor and importance is not None:
            edges = edges.replace(columns={**edges.columns, IMPORTANCE: Column.of(importance)})
        return BlockEdges.sorted_as(edges, indptr, partial(self._edge_rows, all_hops, hop))

    def _edge_rows(self, drawn: list[Drawn], hop: int) -> Array:
        """Where one hop's draws are in `edge_set`, which lists a repeated edge once."""
        counts = np.array([len(part.reached) for part in drawn], int)
        hops = np.array([part.hop for part in drawn], int).repeat(counts)
        rows: Array = np.arange(len(hops), dtype=INT32)
        if self._drops_repeats and len(drawn) > 1:
            _, dst = self._stored_ends(drawn)
            rows = self._distinct_rows(self._ids(drawn), dst)
        return rows[hops == hop]

    def first_hops(
        self, edges: EdgeSet, hops: int, expansion: Expansion, nodes: Nodes
    ) -> BlockEdges:
        """The first `hops` hops of an edge set, pointed at the seeds."""
        ends = self._block_ends()
        hop_sizes = edges.hop_sizes[:hops]
        size = sum(hop_sizes)
        num_dst = _rows_after(expansion, ends[1], hops - 1)
        src, dst = edges.src[:size], edges.dst[:size]
        if self._directions == {"out"}:
            src, dst = dst, src
        columns = {name: column.slice(0, size) for name, column in edges.columns.items()}
        bare = edges.without_columns()
        if self._plan.expand == "new":
            # Each node was expanded once, in the order of its row, so the edges are sorted already.
            drawn = [part for part in expansion.edges.get(self._name, []) if part.hop < hops]
            table = edge_table(
                self._chosen, columns, ends, src, dst, lambda: bare.ids[:size], nodes, hop_sizes
            )
            edge_rows = partial(np.arange, size, dtype=INT32)
            return BlockEdges.sorted_as(table, _joined_offsets(drawn, num_dst), edge_rows)
        indptr, src, order = group_by(dst, src, num_dst)
        assert order is not None
        columns = {name: column.take(order) for name, column in columns.items()}
        ids = partial(bare.field_at, order, "ids")
        sorted_dst = partial(owners_of, indptr)
        table = edge_table(self._chosen, columns, ends, src, sorted_dst, ids, nodes, [size])
        return BlockEdges.sorted_as(table, indptr, order)

    def _block_ends(self) -> tuple[str, str]:
        if len(self._directions) == 2:
            raise ValueError(
                f"the plan follows {self._name!r} both ways, so a block cannot point it at the "
                "seeds; give the edge set a reverse and follow that"
            )
        return self._ends[::-1] if self._directions == {"out"} else self._ends

    def _ids(self, drawn: list[Drawn]) -> Array:
        return joined([part.source.edge_ids(part.positions) for part in drawn], self._id_dtype)

    def _table(
        self,
        ends: tuple[str, str],
        src: Array,
        dst: Lazy[Array],
        ids: Callable[[], Array],
        nodes: Nodes,
        hop_sizes: Sequence[int],
    ) -> EdgeSet:
        """The edges with their columns. Without columns, their ids may never be needed."""
        columns = self._empty_columns
        if not columns or not len(src):
            return edge_table(self._chosen, columns, ends, src, dst, ids, nodes, hop_sizes)
        known_ids = ids()
        columns = self._chosen.take(known_ids)
        return edge_table(self._chosen, columns, ends, src, dst, known_ids, nodes, hop_sizes)


def _expanded_rows(drawn: list[Drawn], count: int) -> Array:
    """For each draw, the row of the node that made it."""
    rows = buffers.empty(count, INT32)
    start = 0
    for part in drawn:
        out = rows[start : start + len(part.reached)]
        if isinstance(part.frontier, range):
            repeat_rows(part.offsets, part.frontier.start, out)
        else:
            out[:] = take(part.frontier, owners_of(part.offsets))
        start += len(out)
    return rows


def _joined_offsets(drawn: list[Drawn], num_rows: int) -> Array:
    """Offsets by row, for draws whose frontiers are rising ranges of the rows."""
    indptr = np.zeros(num_rows + 1, INT64)
    for part in drawn:
        start = part.frontier[0]
        stop = part.frontier[-1] + 1
        indptr[start + 1 : stop + 1] = indptr[start] + part.offsets[1:]
        indptr[stop + 1 :] = indptr[stop]
    return indptr


def _rows_after(expansion: Expansion, node_set: str, hops: int) -> int:
    """How many rows a node set had after that many hops."""
    ends = expansion.nodes.ends
    return ends[node_set][hops] if node_set in ends else 0


def block_of(
    edges: Mapping[str, BlockEdges], hops: int, expansion: Expansion, nodes: Nodes
) -> Block:
    """The block that brings the nodes of `hops` hops to those of one fewer."""
    num_src = {name: _rows_after(expansion, name, hops) for name in nodes}
    num_dst = {name: _rows_after(expansion, name, hops - 1) for name in nodes}
    return Block(edges, num_src, num_dst)
