"""Sample around seeds, and make the batch."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT32, frozen, id_dtype, joined
from graphfeed.arrays.frozen import Lazy
from graphfeed.arrays.numbering import Numbering, find_rows
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import Block
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import point_into
from graphfeed.graph.rows import Context
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import Selection
from graphfeed.sampling.backend import Roots
from graphfeed.sampling.cutoffs import graph_unit
from graphfeed.sampling.edges import EdgeMaker, Nodes, block_of
from graphfeed.sampling.eligible import Rules
from graphfeed.sampling.plan import Plan
from graphfeed.sampling.walk import Walk, Walker

BARE_CONTEXT = Context.of(1, {}).map(frozen)


class Sampled(NamedTuple):
    """A batch without seed tables; and for each node set, the row of each of its roots."""

    batch: Batch
    seed_rows: dict[str, Array]


class Subgraphs:
    """Batches of one graph, plan and choice of columns."""

    def __init__(self, graph: Graph, plan: Plan, selection: Selection, timed: bool) -> None:
        self.walker = Walker(graph, plan, timed)
        self._graph, self._plan, self._selection = graph, plan, selection
        self._time_unit = graph_unit(graph)
        self._makers = {name: EdgeMaker(graph, plan, selection, name) for name in graph.edges}

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Get ready to hide pairs in these sets now, not on each thread."""
        self.walker.prepare_hiding(edge_sets)

    def sample(
        self,
        roots: Roots,
        examples: Array,
        groups: int,
        key: int,
        rules: Rules | None,
        depth: float,
    ) -> Sampled:
        """Sample around the roots, in this many groups (0 if the batch is one whole)."""
        walk = self.walker.walk(roots, examples, key, rules, depth)
        context, homes = self._context(walk, groups)
        nodes = {
            name: self._node_set(name, walk, groups, context.size, homes)
            for name in self._graph.nodes
        }
        bare = {name: rows.without_columns() for name, rows in nodes.items()}
        edges: Lazy[dict[str, EdgeSet]]
        blocks: Lazy[tuple[Block, ...]]
        if self._plan.expand == "all":  # blocks are what a layered batch is for
            edges = partial(self._edge_sets, walk, bare)
            blocks = self._layers(walk, bare)
        else:
            edges = self._edge_sets(walk, bare)
            blocks = partial(self._first_hops, edges, walk, bare)
        batch = Batch.of(
            nodes, edges, context, blocks=blocks, disjoint=groups > 0, time_unit=self._time_unit
        )
        return Sampled(_with_own_refs(batch) if self._selection.has_refs else batch, walk.seed_rows)

    def _context(self, walk: Walk, groups: int) -> tuple[Context, Array | None]:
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
        return Context.of(len(ids), chosen.take(ids), ids=ids), ids

    def _node_set(
        self, name: str, walk: Walk, groups: int, count: int, homes: Array | None
    ) -> NodeSet:
        source, chosen = self._graph.nodes[name], self._selection.sets[name]
        numbered = walk.nodes.get(name) or Numbering(id_dtype(source.size))
        ids = numbered.ids()
        ends = walk.ends.get(name) or [0] * (len(self._plan.hops) + 1)
        component: Lazy[Array] | None = None
        if groups:
            component = numbered.groups()
        elif count > 1 and homes is not None:
            component = partial(_places_among, homes, source, ids)
        return NodeSet.of(
            len(ids),
            chosen.take(ids),
            time=chosen.time,
            refs=chosen.refs,
            num_components=count,
            interleaved=count > 1,
            ids=ids,
            keys=partial(source.keys_of, ids),
            component=component,
            hop_sizes=partial(steps_between, ends),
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


def _places_among(components: Array, source: NodeSet, ids: Array) -> Array:
    return find_rows(components, source.component_of(ids))


def steps_between(ends: list[int]) -> tuple[int, ...]:
    """Rows per hop, from the rows after each."""
    return tuple(end - start for start, end in zip([0, *ends], ends, strict=False))


def _with_own_refs(batch: Batch) -> Batch:
    """The batch with its refs pointing at its own rows."""
    sets = batch.sets
    return batch.map_sets(lambda _, rows: point_into(rows, sets))
