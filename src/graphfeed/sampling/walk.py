"""Run a plan from a batch's seeds."""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, id_dtype, joined, owners_of, take
from graphfeed.arrays.numbering import DirectTable, Numbering, direct_table_pays
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, node_streams
from graphfeed.sampling.backend import Ask, Roots, Source, backend_of
from graphfeed.sampling.eligible import Frontier, Rules
from graphfeed.sampling.plan import SEEDS, Plan, Step


class Drawn(NamedTuple):
    """The edges that one step drew, in batch rows."""

    hop: int  # from 0
    source: Source
    frontier: range | Array  # the expanded rows, rising
    offsets: Array
    reached: Array
    positions: Array
    importance: Array | None


class Walk(NamedTuple):
    """What a plan reached. Sets that it never touched are left out."""

    nodes: dict[str, Numbering]
    ends: dict[str, list[int]]  # by node set: its rows after the seeds, and after each hop
    edges: dict[str, list[Drawn]]
    seed_rows: dict[str, Array]


class _BoundStep(NamedTuple):
    step: Step
    source: Source
    reaches: str
    salt: int


class Walker:
    """A plan, bound to a graph. Any number of threads may walk at once."""

    def __init__(self, graph: Graph, plan: Plan, timed: bool) -> None:
        self.plan, self._backend = plan, backend_of(graph)
        self._sizes = {name: nodes.size for name, nodes in graph.nodes.items()}
        self._hops: list[dict[str, list[_BoundStep]]] = []  # by the node set that a step expands
        self._nodes_a_seed = frontier = 1.0
        for hop, steps in enumerate(plan.hops):
            self._hops.append({})
            growth = 0.0
            for step in steps:
                expands, reaches = step.ends(graph)
                salt = salt_of(hop, step)
                if step.strategy == "labor":  # a neighbor has one random number in a layer
                    salt = derive_key(hop, reaches)
                bound = _BoundStep(step, self._backend.source(graph, step, timed), reaches, salt)
                self._hops[-1].setdefault(expands, []).append(bound)
                degree = graph.edges[step.edge_set].size / max(self._sizes[expands], 1)
                growth += degree if step.fanout < 0 else min(degree, step.fanout)
            frontier *= growth / len(self._sizes) if steps else 0.0
            self._nodes_a_seed += frontier
        self._idle_tables: list[dict[str, DirectTable]] = []

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Sort these sets' views for finding pairs now, not on each thread."""
        for hop in self._hops if self.plan.expand != "new" else self._hops[:1]:
            for step, source, _, _ in chain.from_iterable(hop.values()):
                if step.edge_set in edge_sets:
                    source.prepare_hiding()

    def walk(
        self,
        seeds: Roots,
        examples: Array,
        key: int,
        rules: Rules | None,
        depth: float,
    ) -> Walk:
        """Sample from each set's seed ids and their groups.

        A group is a position in `examples`; with no groups, the batch is one whole. Only
        `depth` hops are drawn, the last in part.
        """
        try:
            tables = self._idle_tables.pop()
        except IndexError:
            tables = {}
        expected = self._nodes_a_seed * len(examples)
        grouped = any(len(groups) for _, groups in seeds.values())
        walk = Walk({}, {}, {}, {})
        nodes, ends = walk.nodes, walk.ends

        def numbering(name: str, hop: int) -> Numbering:
            size, table = self._sizes[name], None
            if not grouped and direct_table_pays(size, expected):
                table = tables.get(name) or tables.setdefault(name, DirectTable(size))
            nodes[name], ends[name] = Numbering(id_dtype(size), table), [0] * hop
            return nodes[name]

        for name, (ids, groups) in seeds.items():
            walk.seed_rows[name] = numbering(name, 0).add(ids, groups)
            ends[name].append(nodes[name].count)
        outputs: dict[str | None, Array] = {}
        for hop, steps in enumerate(self._hops):
            asks, frontiers = list[Ask](), list[tuple[range | Array, str]]()
            for name in [name for name in steps if name in nodes and depth > hop]:
                start = ends[name][hop - 1] if hop and self.plan.expand == "new" else 0
                frontier: range | Array = range(start, ends[name][hop])
                ids, groups = nodes[name].ids(start, ends[name][hop]), NO_ROWS
                if grouped:
                    groups = nodes[name].groups(start, ends[name][hop])
                num_seeds = max(ends[name][0] - start, 0)
                for step, source, reaches, salt in steps[name]:
                    if self.plan.expand == "inputs":
                        frontier = _rows_of(step.inputs, outputs, ends[name][0])
                        ids = take(nodes[name].ids(), frontier)
                        groups = take(nodes[name].groups(), frontier) if grouped else NO_ROWS
                        num_seeds = int(frontier.searchsorted(ends[name][0]))
                    if not len(ids):
                        continue
                    drawers = np.zeros_like(ids) if step.strategy == "labor" else ids
                    states = node_streams(key, salt, examples, groups, drawers)
                    asks.append(Ask(source, Frontier(ids, groups, num_seeds), states))
                    frontiers.append((frontier, reaches))
            answers = self._backend.draw(asks, rules, seeds)
            if depth < hop + 1:  # rounding the running total spreads the remainders over the nodes
                fewer = ((draws.offsets * (depth - hop)).astype(INT64) for draws in answers)
                asks = [ask._replace(offsets=own) for ask, own in zip(asks, fewer, strict=True)]
                answers = self._backend.draw(asks, rules, seeds)
            for ask, (frontier, reaches), draws in zip(asks, frontiers, answers, strict=True):
                if len(draws.reached):
                    step, groups = ask.source.step, ask.frontier.groups
                    homes = take(groups, owners_of(draws.offsets)) if grouped else NO_ROWS
                    target = nodes.get(reaches) or numbering(reaches, hop + 1)
                    rows = outputs[step.name] = target.add(draws.reached, homes)
                    drawn = Drawn(hop, ask.source, frontier, draws.offsets, rows, *draws[2:])
                    walk.edges.setdefault(step.edge_set, []).append(drawn)
            for name, numbered in nodes.items():
                ends[name].append(numbered.count)
        for name, table in tables.items():
            table.forget(nodes[name].count if name in nodes else 0)
        self._idle_tables.append(tables)  # not after an error, which leaves them unforgotten
        return walk


def salt_of(hop: int, step: Step) -> int:
    """What makes a step's random streams its own."""
    return derive_key(hop, step.edge_set, step.direction, step.name or "")


def _rows_of(inputs: tuple[str, ...], outputs: Mapping[str | None, Array], seeds: int) -> Array:
    """The distinct rows that the named steps reached."""
    parts = [np.arange(seeds) if name == SEEDS else outputs.get(name, NO_ROWS) for name in inputs]
    return np.flatnonzero(np.bincount(joined(parts, INT32))).astype(INT32)
