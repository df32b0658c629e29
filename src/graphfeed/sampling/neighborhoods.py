"""Draw one step's edges for some nodes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed.arrays import buffers, paging
from graphfeed.arrays.dense import INT64, damaged, frozen, take
from graphfeed.graph.graph import Graph
from graphfeed.kernels import choices, ranked, weighted
from graphfeed.kernels.gather import find_outside
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.neighbors import LEAST_RUN, gather_near
from graphfeed.kernels.segments import SUMMED
from graphfeed.kernels.uniform import draw_uniform, lay_out
from graphfeed.sampling.cutoffs import ticks_of
from graphfeed.sampling.eligible import (
    NO_SEEDS,
    Eligible,
    Frontier,
    Pairs,
    Rules,
    SeedIds,
    heirs_among,
    narrow,
    never_late,
)
from graphfeed.sampling.index import prepared_index
from graphfeed.sampling.steps import MOST_DRAWS, Step

_NO_COPIES = frozen(np.empty(0, np.uint8))
_NO_WEIGHTS = frozen(np.empty(0, np.float32))


class Draws(NamedTuple):
    """Node `i` drew the entries `offsets[i]:offsets[i + 1]`."""

    offsets: Array
    reached: Array  # the node at the far end of each drawn edge
    positions: Array  # the source turns these into edge rows
    importance: Array | None = None  # LABOR's weights


class Neighborhoods:
    """The edges that one step can draw. `timed` says whether examples have times."""

    def __init__(self, graph: Graph, step: Step, timed: bool) -> None:
        self.step = step
        self.near_set = step.near_set(graph)
        self.far_set = step.far_set(graph)
        edges = graph.edges[step.edge_set]
        far = graph.nodes[self.far_set]
        unit = graph.finest_time_unit() if timed or step.strategy == "latest" else None
        self._num_neighbors = far.size
        self.far_times = ticks_of(far, unit) if timed and unit is not None else None
        self.index = index = prepared_index(
            edges,
            step.edge_set,
            step.direction,
            weight=step.weight,
            where=step.where,
            heaviest_last=step.strategy == "top",
            unit=unit,
            far=far if timed or not edges.time else None,
        )
        if step.strategy == "latest" and index.visible_from is None:
            raise ValueError(f"strategy='latest' needs times on {step.edge_set!r} or on its nodes")
        self.is_uniform = step.fanout < 0 or (step.strategy == "random" and step.weight is None)
        self._ranks = None  # where the index's own order is not the strategy's
        if step.strategy == "top" and index.visible_from is not None:
            self._ranks = index.weight_ranks
        elif step.strategy == "latest" and not index.in_edge_order:
            self._ranks = index.edge_times
        is_ranked = not self.is_uniform and step.strategy in ("top", "latest")
        self.takes_last = is_ranked and self._ranks is None  # the index is in that order already
        self._draws_runs = self.takes_last and step.fanout >= LEAST_RUN
        # Work out what the draws need now, not on each thread.
        needed = None
        if not self.is_uniform and step.strategy == "random":
            needed = index.sums
        elif not self.is_uniform and step.strategy == "labor":
            needed = index.copies
        times = index.visible_from, index.edge_times
        self.watch = paging.Watch([*index.adjacency, index.weights, *times, self._ranks, needed])

    def edge_ids(self, positions: Array) -> Array:
        """The edge rows of some draws."""
        ids = self.index.adjacency.ids
        return self.index.edge_ids(positions) if ids is None else self._at(ids, positions)

    def _at(self, by_entry: Array, positions: Array) -> Array:
        """The values of some drawn entries."""
        is_whole = len(by_entry) == len(self.index.adjacency.neighbors)  # else `take` names damage
        if not (self._draws_runs and is_whole) or paging.on_disk(by_entry):
            return take(by_entry, positions)
        values = buffers.empty(len(positions), by_entry.dtype)
        gather_near(frozen(by_entry), positions, values)
        return values

    def prepare_hiding(self) -> None:
        """Sort the index for finding pairs now, not on each thread."""
        self.watch = paging.Watch([*self.watch.arrays, self.index.by_neighbor])

    def draw(
        self,
        frontier: Frontier,
        states: Array,
        offsets: Array | None,
        rules: Rules | None,
        seeds: Mapping[str, SeedIds],
    ) -> Draws:
        """Draw for each node, from its own random stream; with `offsets`, only that often."""
        step = self.step
        whole = eligible = Eligible(*self.index.spans(frontier.nodes))
        counts = whole.counts
        if rules is not None:
            eligible = self._narrowed(whole, frontier, rules, seeds)
            counts = eligible.totals()
        if offsets is None:
            offsets = lay_out(counts, step.fanout, step.replace)
        thresholds = None
        if self.is_uniform:
            positions = self._uniform(eligible, counts, states, offsets, step.fanout)
        else:
            positions = self._room_for(offsets)
            if self.takes_last:
                choices.take_last(eligible.starts, counts, offsets, positions)
                _move_past_exceptions(eligible, offsets, positions)
            else:
                thresholds = self._choose(whole.starts, eligible, states, offsets, positions)
        draws = self._read(offsets, positions)
        if step.strategy == "labor":
            return draws._replace(importance=self._importance(counts, draws, thresholds))
        return draws

    def eligible(
        self, frontier: Frontier, rules: Rules | None, seeds: Mapping[str, SeedIds]
    ) -> Eligible:
        """The entries that each node may draw from."""
        whole = Eligible(*self.index.spans(frontier.nodes))
        return whole if rules is None else self._narrowed(whole, frontier, rules, seeds)

    def draw_from(self, eligible: Eligible, fanout: int, states: Array) -> Draws:
        """Draw uniformly from what `eligible` gave, with a fanout other than the step's."""
        counts = eligible.totals()
        offsets = lay_out(counts, fanout, self.step.replace)
        return self._read(offsets, self._uniform(eligible, counts, states, offsets, fanout))

    def _uniform(
        self, eligible: Eligible, counts: Array, states: Array, offsets: Array, fanout: int
    ) -> Array:
        positions = self._room_for(offsets)
        draw_uniform(eligible.starts, counts, states, offsets, fanout, self.step.replace, positions)
        _move_past_exceptions(eligible, offsets, positions)
        return positions

    def _room_for(self, offsets: Array) -> Array:
        total = int(offsets[-1])
        if total > MOST_DRAWS:
            raise ValueError(
                f"one hop would draw {total:,} edges of {self.step.edge_set!r}; "
                "use smaller fanouts or batches"
            )
        return buffers.empty(total, INT64)

    def _read(self, offsets: Array, positions: Array) -> Draws:
        reached = self._at(self.index.adjacency.neighbors, positions)
        bad = find_outside(reached, self._num_neighbors)
        if bad != OK:
            raise damaged(self.index.what, f"node {reached[bad]}")
        return Draws(offsets, reached, positions)

    def _narrowed(
        self, whole: Eligible, frontier: Frontier, rules: Rules, seeds: Mapping[str, SeedIds]
    ) -> Eligible:
        hidden = rules.hidden.get(self.step.edge_set)
        if not rules.between_seeds:  # then any node may be an end of a hidden pair
            frontier = frontier._replace(num_seeds=len(frontier.nodes))
        hides_pairs = hidden is not None and frontier.num_seeds > 0
        cuts_by_time = rules.cutoffs is not None and self.index.visible_from is not None
        if not hides_pairs and not cuts_by_time:
            return whole
        if hidden is not None and self.step.direction == "out":
            hidden = Pairs(hidden.dst, hidden.src, hidden.groups)
        late_seeds = NO_SEEDS
        if rules.cutoffs is not None and self.far_times is not None:
            late_seeds = never_late(self.far_set, self.far_times, seeds, rules)
        heirs = heirs_among(frontier, self.near_set, rules, self.far_times)
        return narrow(self.index, whole, frontier, rules.cutoffs, hidden, late_seeds, heirs)

    def _choose(
        self, firsts: Array, eligible: Eligible, states: Array, offsets: Array, positions: Array
    ) -> Array | None:
        """Draw by weight or by rank. For weighted LABOR, return each node's threshold: the rank of
        its best entry that was left out."""
        index = self.index
        if self.watch.on_disk():
            self._read_for_choosing(firsts, eligible)
        weights = _NO_WEIGHTS if index.weights is None else index.weights
        if self.step.strategy == "random":
            replace = self.step.replace
            weighted.draw_weighted(
                *eligible, states, offsets, replace, firsts, index.sums, weights, positions
            )
            return None
        thresholds = np.full(0 if index.weights is None else len(states), np.inf)
        if self._ranks is not None:
            ranking = ranked.HIGHEST, self._ranks, _NO_COPIES, _NO_WEIGHTS
        else:
            mode = ranked.LABOR if index.weights is None else ranked.WEIGHTED_LABOR
            ranking = mode, index.adjacency.neighbors, index.copies, weights
        ranked.draw_ranked(*eligible, states, offsets, *ranking, positions, thresholds.view(INT64))
        return thresholds

    def _read_for_choosing(self, firsts: Array, eligible: Eligible) -> None:
        """Bring in from disk what `_choose` reads."""
        index = self.index
        if self.step.strategy == "random":
            counts = eligible.starts + eligible.counts - firsts
            wanted = [
                paging.Spans(index.sums, firsts // SUMMED, counts // SUMMED + 2, searched=True),
                paging.Spans(index.weights, firsts, counts, searched=True),
            ]
        elif self._ranks is not None:
            wanted = [paging.Spans(self._ranks, eligible.starts, eligible.counts)]
        else:
            scanned = index.adjacency.neighbors, index.copies, index.weights
            wanted = [paging.Spans(each, eligible.starts, eligible.counts) for each in scanned]
        paging.read_together(wanted)

    def _importance(self, counts: Array, draws: Draws, thresholds: Array | None) -> Array:
        """One over each draw's chance. With weights, that is its chance given the others' ranks,
        as in priority sampling."""
        if self.index.weights is None or thresholds is None:
            importance = buffers.empty(len(draws.reached), _NO_WEIGHTS.dtype)
            ranked.write_importance(counts, draws.offsets, importance)
            return importance
        drawn = np.diff(draws.offsets)
        chances = take(self.index.weights, draws.positions) * thresholds.repeat(drawn)
        return (1 / np.minimum(chances, 1)).astype(np.float32)


def _move_past_exceptions(eligible: Eligible, offsets: Array, positions: Array) -> None:
    """The draws took each node's eligible entries for one unbroken span."""
    if len(eligible.skips) or len(eligible.extras):
        choices.apply_exceptions(*eligible, offsets, positions)
