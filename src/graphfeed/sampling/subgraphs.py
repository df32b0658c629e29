"""Sample around seeds, and make the batch."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.dense import INT32, frozen, id_dtype, joined
from graphfeed.arrays.numbering import Numbering, find_rows
from graphfeed.graph.batch import Batch, Block, Seeds
from graphfeed.graph.graph import Graph
from graphfeed.graph.refs import point_into
from graphfeed.graph.sets import EdgeSet, NodeSet, Rows
from graphfeed.graph.validation import context_of
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import Selection
from graphfeed.sampling.cutoffs import graph_unit
from graphfeed.sampling.edges import EdgeMaker, Nodes, block_of
from graphfeed.sampling.plan import Plan
from graphfeed.sampling.walk import Walk, Walker

BARE_CONTEXT = context_of({}, 1).map(frozen)


class Subgraphs:
    """Batches of one graph, plan and choice of columns."""

    def __init__(self, graph: Graph, plan: Plan, selection: Selection, timed: bool) -> None:
        self.walker = Walker(graph, plan, timed)
        self._graph, self._plan, self._selection = graph, plan, selection
        self._time_unit = graph_unit(graph)
        self._has_node_columns = any(selection.sets[name].columns for name in graph.nodes)
        self._makers = {name: EdgeMaker(graph, plan, selection, name) for name in graph.edges}

    def batch(self, walk: Walk, groups: int, seeds: Mapping[str, Seeds]) -> Batch:
        """The batch of a walk that had this many groups (0 if it was one whole)."""
        context, homes = self._context(walk, groups)
        nodes = {
            name: self._node_set(name, walk, groups, context.size, homes)
            for name in self._graph.nodes
        }
        bare = nodes  # makers hold these; with the columns, those could not be recycled early
        if self._has_node_columns:
            bare = {name: rows.replace(_columns={}) for name, rows in nodes.items()}
        if context.size != 1:
            seeds = {name: rows.located(bare, context.size) for name, rows in seeds.items()}
        fields: dict[str, Any] = {"nodes": nodes, "context": context, "seeds": seeds}
        makers: dict[str, Callable[[], Any]]
        if self._plan.expand == "all":  # blocks are what a layered batch is for
            makers = {"edges": partial(self._edge_sets, walk, bare)}
            fields["blocks"] = self._layers(walk, bare)
        else:
            edges = fields["edges"] = self._edge_sets(walk, bare)
            makers = {"blocks": partial(self._first_hops, edges, walk, bare)}
        batch = Batch.assemble(makers, disjoint=groups > 0, time_unit=self._time_unit, **fields)
        return _with_own_refs(batch) if self._selection.has_refs else batch

    def _context(self, walk: Walk, groups: int) -> tuple[Rows, Array | None]:
        """A row per group; else, per component of the source that holds a seed."""
        graph, chosen = self._graph, self._selection.context
        if graph.num_components == 1 and not groups and not chosen.columns:
            return BARE_CONTEXT, None
        ids = np.zeros(groups or 1, INT32)
        if graph.num_components > 1:
            seeds = {name: walk.nodes[name].ids(0, walk.ends[name][0]) for name in walk.seed_rows}
            homes = {name: graph.nodes[name].component_of(seeds[name]) for name in seeds}
            if groups:
                for name, seed_homes in homes.items():
                    ids[walk.nodes[name].groups(0, len(seed_homes))] = seed_homes
            elif homes:
                distinct = Numbering(INT32)
                distinct.add(joined(list(homes.values()), INT32))
                ids = distinct.ids()
        return context_of(chosen.take(ids), len(ids), ids=ids), ids

    def _node_set(
        self, name: str, walk: Walk, groups: int, count: int, homes: Array | None
    ) -> NodeSet:
        source, chosen = self._graph.nodes[name], self._selection.sets[name]
        numbered = walk.nodes.get(name) or Numbering(id_dtype(source.size))
        ids = numbered.ids()
        ends = walk.ends.get(name) or [0] * (len(self._plan.hops) + 1)
        makers: dict[str, Callable[[], Any]] = {
            "keys": partial(source.keys_of, ids),
            "hop_sizes": partial(steps_between, ends),
        }
        if groups:
            makers["component"] = numbered.groups().view
        elif count > 1 and homes is not None:
            makers["component"] = lambda: find_rows(homes, source.component_of(ids))
        return NodeSet.assemble(
            makers,
            size=len(ids),
            ids=ids,
            num_components=count,
            interleaved=count > 1,
            _columns=chosen.take(ids),
            **chosen.roles,
        )

    def _edge_sets(self, walk: Walk, nodes: Nodes) -> dict[str, EdgeSet]:
        drawn = walk.edges.get
        return {
            name: maker.edge_set(drawn(name, []), nodes) for name, maker in self._makers.items()
        }

    def _layers(self, walk: Walk, nodes: Nodes) -> tuple[Block, ...]:
        return self._blocks(
            lambda name, maker, hops: maker.layer(walk.edges.get(name, []), hops - 1, walk, nodes),
            walk,
            nodes,
        )

    def _first_hops(self, edges: dict[str, EdgeSet], walk: Walk, nodes: Nodes) -> tuple[Block, ...]:
        return self._blocks(
            lambda name, maker, hops: maker.first_hops(edges[name], hops, walk, nodes), walk, nodes
        )

    def _blocks(
        self, make: Callable[[str, EdgeMaker, int], Any], walk: Walk, nodes: Nodes
    ) -> tuple[Block, ...]:
        return tuple(
            block_of(
                {n: make(n, maker, hops) for n, maker in self._makers.items()}, hops, walk, nodes
            )
            for hops in range(len(self._plan.hops), 0, -1)
        )


def steps_between(ends: list[int]) -> tuple[int, ...]:
    """Rows per hop, from the rows after each."""
    return tuple(end - start for start, end in zip([0, *ends], ends, strict=False))


def _with_own_refs(batch: Batch) -> Batch:
    """The batch with its refs pointing at its own rows."""
    sets = batch.sets
    return batch.with_sets(lambda own: {name: point_into(rows, sets) for name, rows in own.items()})
