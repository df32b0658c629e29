"""Draw with `hop_time="edge"`: each hop is bounded by the time of the edge just followed.

A node that two edges reach then has two pasts, so each draw gets a row of its own, and each seed is
the root of a tree. The first hop follows the example's own rules. After it, each expanded row is a
group of its own with its own cut-off, so the usual draws serve, on a cluster too.
"""

import copy
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.deferred import Deferring
from graphfeed.arrays.dense import INT32, INT64, id_dtype, joined, owners_of, take
from graphfeed.arrays.numbering import Numbering
from graphfeed.arrays.times import ALWAYS
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.trees import TreeEdges
from graphfeed.kernels.gather import repeat_values
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import node_streams
from graphfeed.kernels.renumber import MOST_ROWS
from graphfeed.kernels.trees import count_from
from graphfeed.ops.selection import Selection
from graphfeed.sampling.backend import DrawRequest
from graphfeed.sampling.bound import BatchRequest, Setup
from graphfeed.sampling.cutoffs import ticks_of
from graphfeed.sampling.eligible import Frontier, Pairs, Rules, same_group
from graphfeed.sampling.expansion import BoundStep, Drawn, Expansion
from graphfeed.sampling.hop_batches import HopBatches
from graphfeed.sampling.hops import Expander
from graphfeed.sampling.neighborhoods import Draws
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.steps import HopPlan
from graphfeed.sampling.tables import Nodes, PickedNodes


class _Branches(NamedTuple):
    """Rows that the next hop expands."""

    ids: Array
    groups: Array
    before: Array  # the cut-off of each
    paths: Array  # a hash of the draws that led to each, so that a node's copies draw apart


class _Level(NamedTuple):
    """The rows that one hop added to a node set."""

    first_row: int
    branches: _Branches


class _Forest:
    """A batch's trees while they grow."""

    def __init__(self, graph: Graph) -> None:
        self._dtypes = {name: id_dtype(nodes.size) for name, nodes in graph.nodes.items()}
        self._ids: dict[str, list[Array]] = {name: [] for name in graph.nodes}
        self._groups: dict[str, list[Array]] = {name: [] for name in graph.nodes}
        self._ends: dict[str, list[int]] = {name: [] for name in graph.nodes}
        self._counts = dict.fromkeys(graph.nodes, 0)
        self.growing: dict[str, list[_Branches]] = {}

    def add(self, name: str, ids: Array, groups: Array) -> Array:
        """A new row for each of these nodes."""
        if self._counts[name] + len(ids) >= MOST_ROWS:
            raise ValueError(
                f"the trees would have over {MOST_ROWS:,} nodes of {name!r}; "
                "use smaller fanouts or batches"
            )
        rows = buffers.empty(len(ids), INT32)
        count_from(self._counts[name], rows)
        self._ids[name].append(ids)
        self._groups[name].append(groups)
        self._counts[name] += len(ids)
        return rows

    def end_hop(self) -> dict[str, _Level]:
        """By node set: what is to be expanded next."""
        levels = {}
        for name, parts in self.growing.items():
            fields = (joined(list(field), field[0].dtype) for field in zip(*parts, strict=True))
            branches = _Branches(*fields)
            levels[name] = _Level(self._counts[name] - len(branches.ids), branches)
        self.growing = {}
        for name, count in self._counts.items():
            self._ends[name].append(count)
        return levels

    def nodes(self) -> PickedNodes:
        """Every row."""
        rows = {
            name: Numbering.of(joined(self._ids[name], dtype), joined(self._groups[name], INT32))
            for name, dtype in self._dtypes.items()
        }
        return PickedNodes(rows, self._ends)


class TreeExpander(Expander):
    """Expands each seed of a disjoint, timed batch into a tree."""

    packs = False

    def __init__(self, graph: Graph, plan: HopPlan, inclusive: bool) -> None:
        super().__init__(graph, plan, timed=True)
        unit = graph.finest_time_unit()
        assert unit is not None
        self._graph = graph
        self._inclusive = inclusive
        self._ticks = {
            step.edge_set: ticks_of(graph.edges[step.edge_set], unit)
            for steps in plan.hops[:-1]
            for step in steps
        }

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Any hop may come back to an end of a hidden pair."""
        for hop in self._hops:
            for bound in (bound for own in hop.values() for bound in own):
                if bound.step.edge_set in edge_sets:
                    bound.source.prepare_hiding()

    def expand(self, request: BatchRequest) -> Expansion:
        """Give each distinct seed of an example a root, and then draw hop by hop."""
        assert request.rules is not None and request.rules.cutoffs is not None
        forest = _Forest(self._graph)
        seed_rows = {}
        for name, seeds in request.seeds.items():
            roots = Numbering(id_dtype(self._sizes[name]))
            seed_rows[name] = roots.add(seeds.ids, seeds.groups)
            ids, groups = roots.ids(), roots.groups()
            forest.add(name, ids, groups)
            before = request.rules.cutoffs.before[groups]
            forest.growing[name] = [_Branches(ids, groups, before, ids.astype(INT64))]
        levels = forest.end_hop()
        edges: dict[str, list[Drawn]] = {}
        for hop, steps in enumerate(self._hops):
            for name, own_steps in steps.items():
                if hop < request.depth and name in levels and len(levels[name].branches.ids):
                    for drawn in self._grow(forest, hop, own_steps, levels[name], request):
                        edges.setdefault(drawn.source.step.edge_set, []).append(drawn)
            levels = forest.end_hop()
        expansion = Expansion(forest.nodes(), seed_rows)
        expansion.edges.update(edges)
        return expansion

    def _grow(
        self,
        forest: _Forest,
        hop: int,
        steps: list[BoundStep],
        level: _Level,
        request: BatchRequest,
    ) -> list[Drawn]:
        """Draw the steps that expand one node set."""
        first_row, parents = level
        count = len(parents.ids)
        frontier = Frontier(parents.ids, parents.groups, count)
        if hop:
            frontier = Frontier(parents.ids, np.arange(count, dtype=INT32), 0)
            request = request._replace(seeds={}, rules=self._rules_by_row(request, steps, parents))
        asked = []
        for bound in steps:
            states = node_streams(
                request.key, bound.salt, request.examples, parents.groups, parents.paths
            )
            asked.append(DrawRequest(bound.source, frontier, states))
        found = []
        for bound, each, draws in zip(steps, asked, self._draw(hop, asked, request), strict=True):
            if not len(draws.reached):
                continue
            groups = buffers.empty(len(draws.reached), INT32)
            repeat_values(draws.offsets, parents.groups, groups)
            rows = forest.add(bound.far_set, draws.reached, groups)
            expanded = range(first_row, first_row + count)
            found.append(
                Drawn(hop, bound.source, expanded, draws.offsets, rows, draws.positions, None)
            )
            if hop + 1 < len(self._hops):
                children = self._children(bound, parents, each.states, draws, groups)
                forest.growing.setdefault(bound.far_set, []).append(children)
        return found

    def _children(
        self, bound: BoundStep, parents: _Branches, states: Array, draws: Draws, groups: Array
    ) -> _Branches:
        """An edge without a time hands on its parent's cut-off."""
        owners = owners_of(draws.offsets)
        before = take(parents.before, owners)
        if (ticks := self._ticks[bound.step.edge_set]) is not None:
            own = take(ticks, bound.source.edge_ids(draws.positions))
            np.minimum(before, own + self._inclusive, out=before, where=own != ALWAYS)
        slots = np.arange(len(owners)) - take(draws.offsets, owners)
        paths = node_streams(0, 0, states.view(INT64), owners, slots).view(INT64)
        return _Branches(draws.reached, groups, before, paths)

    def _rules_by_row(
        self, request: BatchRequest, steps: list[BoundStep], parents: _Branches
    ) -> Rules:
        """The rules under which each of these rows is a group."""
        rules = request.rules
        assert rules is not None and rules.cutoffs is not None
        cutoffs = rules.cutoffs._replace(at_own_time=None).of_groups(parents.groups)
        hidden = {}
        for bound in steps:
            name = bound.step.edge_set
            # A target with a time is not earlier than its example, so most cut-offs hide it anyway.
            if name in rules.hidden and (self._inclusive or not self._graph.edges[name].time):
                pairs = rules.hidden[name]
                rows, places = same_group(parents.groups, pairs.groups)
                near = pairs.dst if bound.step.direction == "in" else pairs.src
                meets = parents.ids[rows] == near[places]
                hidden[name] = Pairs(
                    pairs.src[places[meets]], pairs.dst[places[meets]], rows[meets]
                )
        return Rules(cutoffs._replace(before=parents.before), hidden, between_seeds=False)


def _deferring(selection: Selection) -> Selection:
    """The same columns, of which the plain ones are gathered when a batch's are first read."""
    home = Deferring()
    deferring = copy.copy(selection)
    deferring.sets = {}
    for name, chosen in selection.sets.items():
        plain = {
            key: column.replace(home=home)
            for key, column in chosen.columns.items()
            if column.home is None and column.is_plain
        }
        deferring.sets[name] = chosen._replace(
            columns=chosen.columns | plain, have_homes=chosen.have_homes or bool(plain)
        )
    return deferring


class TreeBatches(HopBatches):
    """Batches of a plan whose hops go back in time."""

    repeats_nodes = True

    def __init__(self, setup: Setup, plan: HopPlan, sampler: Sampler) -> None:
        if not any(setup.graph.edges[step.edge_set].time for step in plan.steps):
            raise ValueError(
                "hop_time='edge' bounds each hop by the time of the edge just followed, and no "
                "edge set drawn has times; give one time='a_column', or leave hop_time out"
            )
        if not setup.timed:
            raise ValueError(
                "hop_time='edge' goes back from each example's time, so time='all' has no meaning; "
                "to start from all history, give a time after the last edge's"
            )
        setup = setup._replace(selection=_deferring(setup.selection))
        super().__init__(setup, plan, sampler, TreeExpander(setup.graph, plan, sampler.inclusive))
        self._direction = plan.steps[0].direction
        hops = [{step.edge_set: step.fanout for step in hop} for hop in plan.hops]
        self._fanouts = {
            name: tuple(hop.get(name, 0) for hop in hops) for name in setup.graph.edges
        }

    def settings(self) -> list[Any]:
        """Those of any hops, and that they make trees."""
        return ["trees", *super().settings()]

    def _edge_sets(self, expansion: Expansion, nodes: Nodes) -> dict[str, EdgeSet]:
        return {
            name: TreeEdges.drawn_as(edges, self._fanouts[name], self._direction)
            for name, edges in super()._edge_sets(expansion, nodes).items()
        }
