"""The batches of samplers that draw hop by hop: expand the seeds, then make tables and blocks."""

from collections.abc import Collection
from functools import partial
from typing import Any

from graphfeed.arrays.columns import Column
from graphfeed.arrays.frozen import Lazy, Once
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import Block, NestedBlocks
from graphfeed.graph.edges import EdgeSet
from graphfeed.kernels.expand import IDS, SIZE
from graphfeed.ops.selection import NO_COLUMNS
from graphfeed.ops.take_many import ManyTaker
from graphfeed.sampling.bound import BatchRequest, BoundSampler, Sampled, Setup
from graphfeed.sampling.edges import EdgeMaker, block_of
from graphfeed.sampling.expansion import Expansion
from graphfeed.sampling.hops import Expander
from graphfeed.sampling.packed_hops import PackedExpansion
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.steps import HopPlan
from graphfeed.sampling.tables import NodeMaker, Nodes, with_own_refs

FEW_SETS = 4


class HopBatches(BoundSampler):
    """Batches of one plan. `expander` runs it, if not in the usual way."""

    def __init__(
        self, setup: Setup, plan: HopPlan, sampler: Sampler, expander: Expander | None = None
    ) -> None:
        graph = setup.graph
        self.plan = plan
        self.steps = plan.steps
        self.takes_all_edges = any(step.fanout < 0 for step in self.steps)
        self._options = [sampler.disjoint, str(sampler.window), sampler.inclusive]
        chosen = setup.selection.sets
        with_columns = [name for name in graph.edges if chosen[name].columns]
        self._expander = expander or Expander(
            graph, plan, setup.timed, with_columns if plan.expand == "new" else ()
        )
        packed = self._expander.packed
        self._with_ids = set() if packed is None else packed.with_ids
        self._node_taker = ManyTaker([chosen[name] for name in graph.nodes])
        self._edge_taker = ManyTaker(
            [chosen[name] if name in self._with_ids else NO_COLUMNS for name in graph.edges]
        )
        self._node_maker = NodeMaker(graph, setup.selection, len(plan.hops))
        self._edge_makers = {
            name: EdgeMaker(graph, plan, setup.selection, name) for name in graph.edges
        }
        has_ragged_edges = any(
            column.levels() for name in graph.edges for column in chosen[name].columns.values()
        )
        self._has_plain_blocks = plan.expand == "new" and not has_ragged_edges
        self._has_many_bare_edge_sets = len(graph.edges) > FEW_SETS and not with_columns
        self._has_refs = setup.selection.has_refs
        self._time_unit = graph.finest_time_unit()

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Sort the indexes of the steps that expand seeds."""
        self._expander.prepare_hiding(edge_sets)

    def settings(self) -> list[Any]:
        """Its steps and options."""
        return [*self.plan.settings(), *self._options]

    def sample(self, request: BatchRequest) -> Sampled:
        """Of the edge sets and the blocks, those that most models read are made at once."""
        expansion = self._expander.expand(request)
        columns = self._node_columns(expansion)
        context, nodes = self._node_maker.tables(expansion.nodes, request.num_groups, columns)
        # What is lazy must not keep the node columns alive.
        bare = {name: rows.without_columns() for name, rows in nodes.items()}
        edges = Once(partial(self._edge_sets, expansion, bare))
        blocks: Lazy[tuple[Block, ...]]
        if self.plan.expand == "all":
            blocks = self._layered_blocks(expansion, bare)
        else:
            blocks = partial(self._nested_blocks, edges, expansion, bare)
            if self._has_plain_blocks:
                blocks = NestedBlocks(blocks, edges, len(self.plan.hops))
        # Many edge sets that are mere views are made by their reader. If they waited in a loader's
        # queue, they would outlive the garbage collector's quick passes and bring on its slow ones.
        are_views = type(expansion) is PackedExpansion and self._has_many_bare_edge_sets
        is_lazy = are_views or self.plan.expand == "all"
        disjoint = request.num_groups > 0
        batch = Batch.of(
            nodes,
            edges if is_lazy else edges(),
            context,
            blocks=blocks,
            disjoint=disjoint,
            time_unit=self._time_unit,
        )
        return Sampled(with_own_refs(batch) if self._has_refs else batch, expansion.seed_rows)

    def _node_columns(self, expansion: Expansion) -> list[dict[str, Column]] | None:
        """Every node set's columns, if they can be taken together."""
        if type(expansion) is not PackedExpansion or not self._node_taker.has_columns:
            return None
        ids = [rows.ids() for rows in expansion.nodes.rows.values()]
        return self._node_taker.take(ids, expansion.node_arrays, expansion.node_layout)

    def _packed_edge_sets(self, expansion: PackedExpansion, nodes: Nodes) -> dict[str, EdgeSet]:
        places = expansion.edge_places
        edges = {}
        if not self._with_ids:
            for (name, maker), place in zip(self._edge_makers.items(), places, strict=True):
                edges[name] = maker.packed_set(expansion, place, nodes)
            return edges
        ids = [expansion.edge_arrays[place[IDS] : place[IDS] + place[SIZE]] for place in places]
        columns = self._edge_taker.take(ids, expansion.edge_arrays, expansion.edge_layout)
        for number, (name, maker) in enumerate(self._edge_makers.items()):
            own_ids = ids[number] if name in self._with_ids else None
            edges[name] = maker.packed_set(
                expansion, places[number], nodes, own_ids, columns[number]
            )
        return edges

    def _edge_sets(self, expansion: Expansion, nodes: Nodes) -> dict[str, EdgeSet]:
        if type(expansion) is PackedExpansion and self.plan.expand == "new":
            return self._packed_edge_sets(expansion, nodes)
        return {name: maker.edge_set(expansion, nodes) for name, maker in self._edge_makers.items()}

    def _layered_blocks(self, expansion: Expansion, nodes: Nodes) -> tuple[Block, ...]:
        """Each hop drew afresh for all nodes so far, so a block is one hop's edges."""
        blocks = []
        for hops in range(len(self.plan.hops), 0, -1):
            edges = {
                name: maker.layer(hops - 1, expansion, nodes)
                for name, maker in self._edge_makers.items()
            }
            blocks.append(block_of(edges, hops, expansion, nodes))
        return tuple(blocks)

    def _nested_blocks(
        self, edge_sets: Once[dict[str, EdgeSet]], expansion: Expansion, nodes: Nodes
    ) -> tuple[Block, ...]:
        """The first block has every hop's edges, and each next one those of one hop fewer."""
        blocks = []
        for hops in range(len(self.plan.hops), 0, -1):
            edges = {
                name: maker.first_hops(edge_sets()[name], hops, expansion, nodes)
                for name, maker in self._edge_makers.items()
            }
            blocks.append(block_of(edges, hops, expansion, nodes))
        return tuple(blocks)
