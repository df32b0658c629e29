"""Run a whole plan in one kernel call, so that threads need not take turns with the GIL.

It gives what sampling/hops.py gives step by step. That way remains for what the kernel lacks: draws
by weight or rank, `Plan`s, trimmed batches, ids past 32 bits, clusters, and an index on disk.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphfeed.arrays import buffers, paging
from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, id_dtype
from graphfeed.arrays.frozen import cached
from graphfeed.arrays.numbering import DirectTable, Numbering, direct_table_pays, writable
from graphfeed.graph.graph import Graph
from graphfeed.kernels.expand import (
    DONE,
    EDGE_SET,
    EDGES,
    ENDS,
    EVEN_HOPS,
    FAILED,
    GROUPS,
    HOP_SIZES,
    IDS,
    NODE_SET,
    NODES,
    ODD_HOPS,
    OFFSETS,
    POSITIONS,
    REACHED,
    SIZE,
    START,
    STEP,
    STOP,
    BySet,
    PackedRules,
    expand_batch,
    find_edge_ids,
)
from graphfeed.kernels.jit import Array
from graphfeed.sampling.bound import BatchRequest
from graphfeed.sampling.eligible import NONE, Rules, SeedIds, has_way_back, limits_of, never_late
from graphfeed.sampling.expansion import BoundStep, Drawn, Expansion
from graphfeed.sampling.neighborhoods import Neighborhoods
from graphfeed.sampling.tables import PickedNodes

HEADROOM = 1.15  # of a batch's memory, over what the last ones needed
SPARE_WORDS = 512  # and for tiny batches, which vary more
FADING = 0.98  # how much of a large batch's need is still expected a batch later
MOST_SCRATCH = 1 << 24  # words that a thread keeps, for each of its two scratch arenas


def _address(array: Array | None) -> int:
    return 0 if array is None or not len(array) else array.ctypes.data


def _scratch(words: int) -> Array:
    """With some headroom, and aligned so that a hash table's buckets are cache lines."""
    memory = buffers.plain_bytes(words * INT64.itemsize)
    return memory[: len(memory) - len(memory) % INT64.itemsize].view(INT64)


@dataclass(slots=True)
class _Need:
    """The words that recent batches needed in one arena."""

    an_example: float = 0.0
    a_batch: float = 0.0

    def guess(self, examples: int) -> int:
        """Too little costs a second try. A lone hub says nothing of a thousand other seeds."""
        return int(HEADROOM * min(self.an_example * examples, self.a_batch)) + SPARE_WORDS

    def learn(self, words: int, examples: int) -> None:
        self.an_example = max(words / examples, FADING * self.an_example)
        self.a_batch = max(words, FADING * self.a_batch)


@dataclass(slots=True)
class _Workspace:
    """What one thread reuses from batch to batch."""

    node_sets: Array
    node_layout: Array
    edge_layout: Array
    used: Array = field(default_factory=lambda: np.zeros(4, INT64))
    even_scratch: Array = field(default_factory=lambda: NONE)
    odd_scratch: Array = field(default_factory=lambda: NONE)
    tables: dict[int, DirectTable] = field(default_factory=dict)
    chosen_for: int = -1  # the examples of a batch that is not disjoint; else 0


class PackedExpansion(Expansion):
    """An expansion whose arrays lie in two buffers, as kernels/expand.py lays them out.

    The layouts have a row for each set, in the graph's order.
    """

    def __init__(
        self,
        expander: "PackedExpander",
        node_words: Array,
        edge_words: Array,
        workspace: _Workspace,
        disjoint: bool,
        seed_rows: dict[str, Array],
    ) -> None:
        self._expander = expander
        self._edge_words = edge_words
        self.node_arrays = node_arrays = node_words.view(INT32)
        self.edge_arrays = edge_words.view(INT32)
        self.node_layout = workspace.node_layout.copy()
        self.edge_layout = workspace.edge_layout.copy()
        rows = {}
        ends = {}
        for name, place in zip(expander.node_numbers, self.node_layout.tolist(), strict=True):
            ids = node_arrays[place[IDS] : place[IDS] + place[SIZE]]
            groups = node_arrays[place[GROUPS] : place[GROUPS] + len(ids)] if disjoint else NO_ROWS
            rows[name] = Numbering.of(ids, groups)
            ends[name] = place[ENDS:]
        super().__init__(PickedNodes(rows, ends), seed_rows)

    @cached
    def edge_places(self) -> list[list[int]]:
        """The edge layout, as Python reads it fastest."""
        places: list[list[int]] = self.edge_layout.tolist()
        return places

    @cached
    def edges(self) -> dict[str, list[Drawn]]:
        """By edge set: the draws of its steps, in the order of the hops."""
        found: dict[str, list[Drawn]] = {}
        for name, bound in self._expander.by_edge_set.items():
            place = self.edge_places[self._expander.edge_numbers[name]]
            all_reached = self.edge_arrays[place[REACHED] :]
            all_positions = self._edge_words[place[POSITIONS] :]
            all_offsets = self._edge_words[place[OFFSETS] :]
            ends = self.nodes.ends[bound.near_set]
            start = first_offset = 0
            for hop, count in enumerate(place[HOP_SIZES:]):
                if not count:
                    continue
                first_row = ends[hop - 1] if hop and not self._expander.layered else 0
                frontier = range(first_row, ends[hop])
                offsets = all_offsets[first_offset : first_offset + len(frontier) + 1]
                reached = all_reached[start : start + count]
                positions = all_positions[start : start + count]
                drawn = Drawn(hop, bound.source, frontier, offsets, reached, positions, None)
                found.setdefault(name, []).append(drawn)
                start += count
                first_offset += len(offsets)
        return found


class PackedExpander:
    """A plan in which each edge set is drawn in one way, as tables for the kernel.

    `with_ids` names the edge sets whose edge ids every batch needs.
    """

    @staticmethod
    def suits(graph: Graph, hops: list[list[BoundStep]]) -> bool:
        """Whether the kernel can draw these steps."""
        if not hops or any(id_dtype(nodes.size) != INT32 for nodes in graph.nodes.values()):
            return False
        for bound in (bound for hop in hops for bound in hop):
            source = bound.source
            if not isinstance(source, Neighborhoods) or bound.step.strategy == "labor":
                return False
            if not (source.is_uniform or source.takes_last):
                return False
            if source.index.adjacency.neighbors.dtype != INT32:
                return False
        return True

    def __init__(
        self,
        graph: Graph,
        hops: list[list[BoundStep]],
        layered: bool,
        nodes_a_seed: float,
        with_ids: frozenset[str],
    ) -> None:
        self._arguments = graph, hops, layered, nodes_a_seed, with_ids
        self.layered = layered
        self.node_numbers = {name: number for number, name in enumerate(graph.nodes)}
        self.edge_numbers = {name: number for number, name in enumerate(graph.edges)}
        self.by_edge_set = {bound.step.edge_set: bound for hop in hops for bound in hop}
        self._sources: dict[str, Neighborhoods] = {}
        self._node_sizes = [nodes.size for nodes in graph.nodes.values()]
        self._nodes_a_seed = nodes_a_seed
        self._num_hops = len(hops)
        self._edge_sets = np.zeros(len(graph.edges), EDGE_SET)
        self.with_ids: set[str] = set()  # those whose ids the kernel gives
        for name, bound in self.by_edge_set.items():
            self._describe(name, bound, name in with_ids)
        self._steps = np.array(
            [self._step_record(hop, bound) for hop, own in enumerate(hops) for bound in own],
            STEP,
        )
        # For each node set with times: the edge sets that lead to it.
        self._timed_ways: dict[str, list[str]] = {}
        for name, source in self._sources.items():
            if source.far_times is not None:
                self._timed_ways.setdefault(source.far_set, []).append(name)
        with_seeds = hops if layered else hops[:1]
        self._expanding_seeds = {bound.step.edge_set for hop in with_seeds for bound in hop}
        self._orders: dict[str, Array] = {}
        self._watch = self._watch_arrays()
        self._can_find_pairs: dict[str, bool] = {}
        no_spans = np.zeros((max(len(graph.nodes), len(graph.edges)), 2), INT64)
        self._nothing_listed = BySet(no_spans, NO_ROWS, NO_ROWS)
        self._node_need = _Need()
        self._edge_need = _Need()
        self._idle: list[_Workspace] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedExpander, self._arguments  # addresses hold in one process only

    def _describe(self, name: str, bound: BoundStep, wants_ids: bool) -> None:
        assert isinstance(bound.source, Neighborhoods)
        self._sources[name] = bound.source
        index = bound.source.index
        indptr, neighbors, ids = index.adjacency
        if wants_ids and id_dtype(index.num_edges) == INT32 and (ids is None or ids.dtype == INT32):
            self.with_ids.add(name)
        record = self._edge_sets[self.edge_numbers[name]]
        record["near"] = self.node_numbers[bound.near_set]
        record["far"] = self.node_numbers[bound.far_set]
        record["outward"] = bound.step.direction == "out"
        record["wants_ids"] = name in self.with_ids
        record["num_entries"] = len(neighbors)
        record["in_edge_order"] = index.in_edge_order
        record["indptr"] = _address(indptr)
        record["neighbors"] = _address(neighbors)
        record["ids"] = _address(ids)
        record["visible_from"] = _address(index.visible_from)
        record["edge_times"] = _address(index.edge_times)
        record["far_times"] = _address(bound.source.far_times)

    def _watch_arrays(self) -> paging.Watch:
        arrays = [array for source in self._sources.values() for array in source.watch.arrays]
        return paging.Watch([*arrays, *self._orders.copy().values()])

    def _step_record(self, hop: int, bound: BoundStep) -> tuple[int, ...]:
        step = bound.step
        takes_last = isinstance(bound.source, Neighborhoods) and bound.source.takes_last
        edge_set = self.edge_numbers[step.edge_set]
        return hop, edge_set, step.fanout, step.replace, takes_last, bound.salt

    def expand(self, request: BatchRequest) -> PackedExpansion | None:
        """The batch's draws; or None, for the steps to make them one by one or to name an error."""
        if request.depth < math.inf or self._watch.on_disk():
            return None
        rules = None
        if request.rules is not None:
            rules = self._rules(request.rules, request.seeds)
            if rules is None:
                return None
        count = len(request.examples)
        workspace = self._workspace(0 if request.num_groups else count)
        seeds = self._by_set(request.seeds, self.node_numbers)
        examples = writable(request.examples)
        rows = np.empty(len(seeds.ids), INT32)
        node_room = self._node_need.guess(count)
        edge_room = self._edge_need.guess(count)
        while True:
            node_words = buffers.empty(node_room, INT64)
            edge_words = buffers.empty(edge_room, INT64)
            outcome = expand_batch(
                self._steps,
                self._edge_sets,
                workspace.node_sets,
                self.layered,
                seeds,
                examples,
                request.key,
                rules,
                (node_words, edge_words, workspace.even_scratch, workspace.odd_scratch),
                workspace.used,
                rows,
                workspace.node_layout,
                workspace.edge_layout,
            )
            if outcome == FAILED:  # the workspace's tables are not emptied, so it is dropped
                return None
            used = workspace.used.tolist()
            if outcome == DONE:
                break
            # Only the earlier hops are drawn again, and they are the lesser part.
            node_room = used[NODES]
            edge_room = used[EDGES]
        if self.with_ids and not find_edge_ids(self._edge_sets, workspace.edge_layout, edge_words):
            return None
        self._learn_sizes(workspace, used, count or 1)
        seed_rows = {}
        start = 0
        for name, own in request.seeds.items():
            seed_rows[name] = rows[start : start + len(own.ids)]
            start += len(own.ids)
        disjoint = request.num_groups > 0
        expansion = PackedExpansion(self, node_words, edge_words, workspace, disjoint, seed_rows)
        self._idle.append(workspace)
        return expansion

    def _workspace(self, sharing_examples: int) -> _Workspace:
        """One that no other thread has, with direct tables where they pay for such a batch."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(
                node_sets=np.zeros(len(self._node_sizes), NODE_SET),
                node_layout=np.empty((len(self._node_sizes), ENDS + 1 + self._num_hops), INT64),
                edge_layout=np.empty((len(self._edge_sets), HOP_SIZES + self._num_hops), INT64),
            )
            workspace.node_sets["size"] = self._node_sizes
            workspace.node_sets["base"] = 1
        if workspace.chosen_for != sharing_examples:
            workspace.chosen_for = sharing_examples
            expected = self._nodes_a_seed * sharing_examples
            addresses = [0] * len(self._node_sizes)
            for number, size in enumerate(self._node_sizes):
                if sharing_examples and direct_table_pays(size, expected):
                    if number not in workspace.tables:
                        workspace.tables[number] = DirectTable(size)
                    addresses[number] = workspace.tables[number].address
            workspace.node_sets["direct_table"] = addresses
        return workspace

    def _learn_sizes(self, workspace: _Workspace, used: list[int], count: int) -> None:
        """Bring enough memory next time. Scratch that is lacking comes from the heap."""
        self._node_need.learn(used[NODES], count)
        self._edge_need.learn(used[EDGES], count)
        if len(workspace.even_scratch) < used[EVEN_HOPS] <= MOST_SCRATCH:
            workspace.even_scratch = _scratch(used[EVEN_HOPS])
        if len(workspace.odd_scratch) < used[ODD_HOPS] <= MOST_SCRATCH:
            workspace.odd_scratch = _scratch(used[ODD_HOPS])

    @staticmethod
    def _by_set(nodes: Mapping[str, SeedIds], numbers: Mapping[str, int]) -> BySet:
        spans = np.zeros((len(numbers), 2), INT64)
        ids = []
        groups = []
        start = 0
        for name, own in nodes.items():
            ids.append(own.ids)
            groups.append(own.groups)
            spans[numbers[name], START] = start
            start += len(own.ids)
            spans[numbers[name], STOP] = start
        return BySet(spans, _joined(ids), _joined(groups))

    def _rules(self, rules: Rules, seeds: Mapping[str, SeedIds]) -> PackedRules | None:
        """The rules as the kernel takes them; None if it cannot find the pairs that they need."""
        finding_pairs = []
        late_seeds = {}
        if rules.cutoffs is not None and self._timed_ways:
            for node_set in (*seeds, *rules.heirs):
                ways = self._timed_ways.get(node_set, ())
                ways = [n for n in ways if has_way_back(self._sources[n].index, rules.cutoffs)]
                if ways:
                    times = self._sources[ways[0]].far_times
                    assert times is not None
                    late_seeds[node_set] = never_late(node_set, times, seeds, rules)
                    finding_pairs += ways if len(late_seeds[node_set].ids) else []
        # Unless any node may be an end of a hidden pair, only steps that expand seeds meet one.
        drawn = self._expanding_seeds if rules.between_seeds else self._sources
        hidden = {name: pairs for name, pairs in rules.hidden.items() if name in drawn}
        for name in (*finding_pairs, *hidden):
            if not (self._can_find_pairs.get(name) or self._prepare_pairs(name)):
                return None
        hidden_src = late = heirs = self._nothing_listed
        hidden_dst = NO_ROWS
        if late_seeds:
            late = self._by_set(late_seeds, self.node_numbers)
        if rules.heirs:
            heirs = self._by_set(rules.heirs, self.node_numbers)
        if hidden:
            sources = {name: SeedIds(pairs.src, pairs.groups) for name, pairs in hidden.items()}
            hidden_src = self._by_set(sources, self.edge_numbers)
            hidden_dst = _joined([pairs.dst for pairs in hidden.values()])
        limits = limits_of(rules.cutoffs)
        return PackedRules(limits, late, hidden_src, hidden_dst, rules.between_seeds, heirs)

    def _prepare_pairs(self, name: str) -> bool:
        # Two threads may both sort the index. The array whose address is taken must stay alive.
        order = self._orders.setdefault(name, self._sources[name].index.by_neighbor)
        self._edge_sets["by_neighbor"][self.edge_numbers[name]] = _address(order)
        self._watch = self._watch_arrays()
        self._can_find_pairs[name] = order.dtype == INT32
        return self._can_find_pairs[name]


def _joined(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return writable(parts[0], INT32)
    return np.concatenate(parts, dtype=INT32, casting="unsafe") if parts else NO_ROWS
