"""Run a plan from new nodes, over a graph and a few new edges: see kernels/expand_new.py."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, id_dtype
from graphfeed.arrays.numbering import Numbering, writable
from graphfeed.arrays.times import floor_to
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.new_rows import NewRows
from graphfeed.kernels.expand_new import expand_new
from graphfeed.kernels.jit import Array
from graphfeed.kernels.new_entries import (
    EDGE,
    FAR,
    GROUP,
    HEIRS,
    LATE,
    NEW_STEP,
    NODE,
    OWNER,
    PAIR_GROUP,
    PARTS_A_SET,
    SEEDS,
    TICK,
    TIMES,
    WEIGHT,
)
from graphfeed.sampling.bound import BatchRequest
from graphfeed.sampling.cutoffs import Cutoffs, ticks_of
from graphfeed.sampling.eligible import Pairs, SeedIds, late_among, limits_of
from graphfeed.sampling.expansion import Drawn, Expansion
from graphfeed.sampling.hops import salt_of
from graphfeed.sampling.neighborhoods import Neighborhoods
from graphfeed.sampling.preparing import checked_weights, ranks_of, single_values
from graphfeed.sampling.steps import HopPlan, Step
from graphfeed.sampling.tables import PickedNodes

Part = dict[int, Array]  # some fields of a part of the request's table


@dataclass
class _EdgeRows:
    """The `Source` of draws whose positions are edge rows already."""

    step: Step
    dtype: np.dtype[Any]

    def edge_ids(self, positions: Array) -> Array:
        return positions.astype(self.dtype)

    def prepare_hiding(self) -> None:
        """The expander has done so."""


class _BoundStep(NamedTuple):
    hop: int
    near_set: str
    source: _EdgeRows


def can_expand(graph: Graph, plan: HopPlan) -> bool:
    """Whether the kernel can draw these steps: uniformly, or the latest or heaviest edges."""
    if plan.expand == "inputs" or any(id_dtype(own.size) != INT32 for own in graph.nodes.values()):
        return False
    return not any(
        step.strategy == "labor" or (step.strategy == "random" and step.weight is not None)
        for step in plan.steps
    )


class NewExpander:
    """A plan, bound to a graph. `timed` says whether examples have times.

    Old nodes may be seeds in the node sets `old_seeds`, and pairs be hidden in the sets `hidden`.
    """

    def __init__(
        self,
        graph: Graph,
        plan: HopPlan,
        timed: bool,
        old_seeds: Collection[str],
        hidden: Collection[str],
    ) -> None:
        self._arguments = graph, plan, timed, old_seeds, hidden
        self._old_seeds = old_seeds
        self._hidden = hidden
        self._graph = graph
        self._timed = timed
        self._layered = plan.expand == "all"
        self._num_hops = len(plan.hops)
        self._node_numbers = {name: number for number, name in enumerate(graph.nodes)}
        self._drawn_sets = {step.edge_set: step for step in plan.steps}  # each is drawn in one way
        uses_times = timed or any(step.strategy == "latest" for step in plan.steps)
        self._unit = graph.finest_time_unit() if uses_times else None
        self._arrays: list[Array] = []  # whose addresses the records hold
        self._records = np.zeros(len(plan.steps), NEW_STEP)
        self._steps: list[_BoundStep] = []
        for hop, steps in enumerate(plan.hops):
            # As in `Expander`, the steps that expand one node set go together.
            near_sets = [step.near_set(graph) for step in steps]
            for step in sorted(steps, key=lambda step: near_sets.index(step.near_set(graph))):
                self._describe(self._records[len(self._steps)], hop, step)
                source = _EdgeRows(step, id_dtype(graph.edges[step.edge_set].size))
                self._steps.append(_BoundStep(hop, step.near_set(graph), source))
        self._heir_keys = [
            (name, key)
            for name, nodes in graph.nodes.items()
            for key in nodes.time_from
            if key in graph.edges and graph.edges[key].src_set == name
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return NewExpander, self._arguments  # addresses hold in one process only

    def _describe(self, record: np.void, hop: int, step: Step) -> None:
        graph = self._graph
        source = Neighborhoods(graph, step, self._timed)
        index = source.index
        indptr, neighbors, ids = index.adjacency
        far = graph.nodes[source.far_set]
        far_times = source.far_times
        if index.visible_from is not None and index.edge_times is None:
            assert self._unit is not None
            far_times = ticks_of(far, self._unit)  # as "latest" reads them in a task without times
        by_weight = step.strategy == "top"
        times = index.visible_from if index.edge_times is None else index.edge_times
        ranks = index.weight_ranks if by_weight else times
        arrays = {
            "indptr": indptr,
            "neighbors": neighbors.astype(INT32, copy=False),
            "ids": ids,
            "visible_from": index.visible_from,
            "edge_times": index.edge_times,
            "keys": ranks if index.visible_from is None else index.visible_from,
            "ranks": ranks,
            "far_times": far_times,
        }
        may_be_late = source.far_times is not None and source.far_set in self._old_seeds
        if step.edge_set in self._hidden or (may_be_late and not index.in_edge_order):
            if index.by_neighbor.dtype != INT32:
                raise ValueError(f"{step.edge_set!r} has too many edges to find pairs in requests")
            arrays["by_neighbor"] = index.by_neighbor if len(index.by_neighbor) else None
        for field, array in arrays.items():
            if array is not None:  # an empty one too, since the new entries then have its like
                self._arrays.append(array)
                record[field] = array.ctypes.data or 1
        record["hop"] = hop
        record["edge_set"] = list(self._drawn_sets).index(step.edge_set)
        record["near"] = self._node_numbers[source.near_set]
        record["far"] = self._node_numbers[source.far_set]
        record["near_size"] = graph.nodes[source.near_set].size
        record["far_size"] = far.size
        record["fanout"] = step.fanout
        record["replace"] = step.replace
        record["salt"] = salt_of(hop, step)
        record["is_uniform"] = source.is_uniform
        record["takes_last"] = source.takes_last
        record["ranks_by_weight"] = by_weight
        record["num_entries"] = len(neighbors)
        record["in_edge_order"] = index.in_edge_order
        record["has_wide_ids"] = ids is not None and ids.dtype == INT64

    def expand(self, new: NewRows, request: BatchRequest) -> Expansion:
        """The draws around the request's seeds."""
        rules = request.rules
        cutoffs = None if rules is None else rules.cutoffs
        parts = self._node_parts(new, request.seeds, cutoffs)
        for step in self._drawn_sets.values():
            hidden = None if rules is None else rules.hidden.get(step.edge_set)
            parts += [self._entries(new, step), _hidden_part(hidden, step)]
        items, starts = _as_table(parts)
        seed_rows = np.empty(items.shape[1], INT32)
        ends = np.empty((len(self._node_numbers), self._num_hops + 1), INT64)
        sizes = np.zeros(len(self._steps), INT64)
        is_sound, *arrays = expand_new(
            self._records,
            self._layered,
            items,
            starts,
            request.num_groups > 0,
            writable(request.examples),
            request.key,
            float(request.depth),
            limits_of(cutoffs),
            ends,
            sizes,
            seed_rows,
        )
        if not is_sound:
            raise ValueError(
                "the new rows reach over 2**30 nodes, or an index of the graph is damaged; use "
                "smaller fanouts, or build the graph again"
            )
        ids, groups, *draws = arrays
        nodes = PickedNodes({}, dict(zip(self._node_numbers, ends.tolist(), strict=True)))
        start = 0
        for name, own_ends in nodes.ends.items():
            stop = start + own_ends[-1]
            nodes.rows[name] = Numbering.of(ids[start:stop], groups[start:stop])
            start = stop
        places = {name: self._first_part(name) + SEEDS for name in request.seeds}
        rows = {name: seed_rows[starts[at] : starts[at + 1]] for name, at in places.items()}
        expansion = Expansion(nodes, rows)
        self._add_draws(expansion, sizes.tolist(), *draws)
        return expansion

    def _add_draws(
        self, expansion: Expansion, sizes: list[int], offsets: Array, rows: Array, edges: Array
    ) -> None:
        first_offset = start = 0
        for (hop, near_set, source), size in zip(self._steps, sizes, strict=True):
            if not size:
                continue
            ends = expansion.nodes.ends[near_set]
            frontier = range(ends[hop - 1] if hop and not self._layered else 0, ends[hop])
            own_offsets = offsets[first_offset : first_offset + len(frontier) + 1]
            own = slice(start, start + size)
            drawn = Drawn(hop, source, frontier, own_offsets, rows[own], edges[own], None)
            expansion.edges.setdefault(source.step.edge_set, []).append(drawn)
            first_offset += len(own_offsets)
            start += size

    def _node_parts(
        self, new: NewRows, seeds: Mapping[str, SeedIds], cutoffs: Cutoffs | None
    ) -> list[Part]:
        """For each node set: its new nodes' times, its late nodes, its heirs and its seeds."""
        parts: list[Part] = [{}] * (PARTS_A_SET * len(self._node_numbers))
        ticks = {}
        for name, nodes in new.nodes.items():
            if self._unit is not None and (own := ticks_of(nodes, self._unit)) is not None:
                ticks[name] = own
                parts[self._first_part(name) + TIMES] = {TICK: own}
        late = {}
        for name, own_seeds in seeds.items():
            parts[self._first_part(name) + SEEDS] = _nodes_part(own_seeds)
            if cutoffs is not None and self._graph.nodes[name].time:
                late[name] = self._late_among(name, own_seeds, ticks.get(name), cutoffs)
        # Only a seed that is late at its own time has rows that are too late for it.
        if self._heir_keys and cutoffs is not None and cutoffs.at_own_time is not None:
            ((seed_set, own_seeds),) = seeds.items()
            found = self._heirs(new, seed_set, own_seeds, ticks) if len(late[seed_set].ids) else {}
            for name, heirs in found.items():
                late[name] = late[name].then(heirs) if name in late else heirs
                parts[self._first_part(name) + HEIRS] = _nodes_part(heirs)
        for name, own_late in late.items():
            parts[self._first_part(name) + LATE] = _nodes_part(own_late)
        return parts

    def _first_part(self, name: str) -> int:
        return PARTS_A_SET * self._node_numbers[name]

    def _late_among(
        self, name: str, seeds: SeedIds, new_ticks: Array | None, cutoffs: Cutoffs
    ) -> SeedIds:
        """The seeds, old or new, that their own times would rule out."""
        nodes = self._graph.nodes[name]
        is_new = seeds.ids >= nodes.size
        ticks = np.empty(len(is_new), INT64)
        if new_ticks is not None:
            ticks[is_new] = new_ticks[seeds.ids[is_new] - nodes.size]
        if np.count_nonzero(is_new) < len(is_new):
            assert self._unit is not None and nodes.time is not None
            times = nodes.column(nodes.time).take(seeds.ids[~is_new]).values
            ticks[~is_new], _ = floor_to(np.asarray(times), self._unit)
        places, groups = late_among(SeedIds(np.arange(len(ticks)), seeds.groups), ticks, cutoffs)
        return SeedIds(seeds.ids[places], groups)

    def _heirs(
        self, new: NewRows, seed_set: str, seeds: SeedIds, ticks: Mapping[str, Array]
    ) -> dict[str, SeedIds]:
        """The rows that took their time from a seed. Only a new row can name a new one."""
        sizes = {name: nodes.size for name, nodes in self._graph.nodes.items()}
        children: dict[tuple[str, int], list[tuple[str, int]]] = {}
        for name, key in self._heir_keys:
            edges = new.edges.get(key)
            if edges is None or name not in ticks or edges.dst_set not in ticks:
                continue
            assert self._unit is not None
            edge_ticks = ticks_of(edges, self._unit)
            for at, (src, dst) in enumerate(
                zip(edges.src.tolist(), edges.dst.tolist(), strict=True)
            ):
                row, parent = src - sizes[name], dst - sizes[edges.dst_set]
                if min(row, parent) < 0:
                    continue
                tick = ticks[edges.dst_set][parent]
                if ticks[name][row] == tick and (edge_ticks is None or edge_ticks[at] == tick):
                    children.setdefault((edges.dst_set, dst), []).append((name, src))
        found: dict[str, dict[tuple[int, int], None]] = {}
        for seed, group in zip(seeds.ids.tolist(), seeds.groups.tolist(), strict=True):
            waiting = list(children.get((seed_set, seed), ()))
            while waiting:
                name, node = waiting.pop()
                if (node, group) not in found.setdefault(name, {}):
                    found[name][node, group] = None
                    waiting += children.get((name, node), ())
        return {name: SeedIds(*np.array(list(pairs)).T) for name, pairs in found.items()}

    def _entries(self, new: NewRows, step: Step) -> Part:
        """The new entries that a step may draw, in the order of their rows."""
        old = self._graph.edges[step.edge_set]
        edges = new.edges.get(old.reverse_of or step.edge_set)
        if edges is None:
            return {}
        from_dst = (step.direction == "in") == (old.reverse_of is None)
        part = {
            OWNER: edges.dst if from_dst else edges.src,
            FAR: edges.src if from_dst else edges.dst,
            EDGE: np.arange(old.size, old.size + edges.size),
        }
        if self._unit is not None and (ticks := ticks_of(edges, self._unit)) is not None:
            part[TICK] = ticks
        allowed = []
        if step.weight is not None:
            column = single_values(edges, step.edge_set, step.weight, "biufV", "numbers")
            what = f"the new {step.edge_set}[{step.weight!r}]"
            part[WEIGHT] = ranks_of(checked_weights(edges, what, column, np.empty), np.empty)
            allowed.append(part[WEIGHT] > 0)
        if step.where is not None:
            allowed += single_values(edges, step.edge_set, step.where, "b", "booleans").arrays()
        if not allowed and not old.undirected:
            return part
        rows = np.arange(edges.size)
        if old.undirected:
            rows, is_mirror = self._directions(step.edge_set, edges)
        part = {field: values[rows] for field, values in part.items()}
        if old.undirected:
            owners, far = part[OWNER], part[FAR]
            part[OWNER] = np.where(is_mirror, far, owners)
            part[FAR] = np.where(is_mirror, owners, far)
        kept = np.all([marks[rows] for marks in allowed], axis=0) if allowed else slice(None)
        return {field: values[kept] for field, values in part.items()}

    def _directions(self, name: str, edges: EdgeSet) -> tuple[Array, Array]:
        """As `EdgeSet.directions`, at a cost that the size of the node set has no part in."""
        if (np.maximum(edges.src, edges.dst) < self._graph.nodes[edges.src_set].size).any():
            raise ValueError(
                f"a new edge of the undirected set {name!r} joins two old nodes, and so may mirror "
                "an old edge; add it with graph.extended"
            )
        nodes, ends = np.unique([edges.src, edges.dst], return_inverse=True)
        src, dst = ends.reshape(2, -1).astype(INT32)
        compact = edges.replace(src=src, dst=dst, undirected=True, shape=(len(nodes), len(nodes)))
        return compact.directions()


def _nodes_part(nodes: SeedIds) -> Part:
    return {NODE: nodes.ids, GROUP: nodes.groups} if len(nodes.groups) else {NODE: nodes.ids}


def _hidden_part(pairs: Pairs | None, step: Step) -> Part:
    if pairs is None:
        return {}
    owners, far = (pairs.dst, pairs.src) if step.direction == "in" else (pairs.src, pairs.dst)
    part = {OWNER: owners, FAR: far}
    return part | {PAIR_GROUP: pairs.groups} if len(pairs.groups) else part


def _as_table(parts: list[Part]) -> tuple[Array, Array]:
    """The parts end to end, with a row for each field; and where each starts, and the total."""
    counts = [len(next(iter(part.values()), NO_ROWS)) for part in parts]
    starts = list(accumulate(counts, initial=0))
    items = np.zeros((WEIGHT + 1, starts[-1]), INT64)
    for start, part in zip(starts, parts, strict=False):
        for field, values in part.items():
            items[field, start : start + len(values)] = values
    return items, np.array(starts)
