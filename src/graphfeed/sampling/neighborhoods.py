"""Draw one step's edges for these nodes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed.arrays import buffers
from graphfeed.arrays.dense import INT64, NO_ROWS, damaged, frozen, take
from graphfeed.graph.graph import Graph
from graphfeed.kernels import choices
from graphfeed.kernels.gather import find_outside
from graphfeed.kernels.jit import OK, Array
from graphfeed.kernels.uniform import draw_uniform, lay_out
from graphfeed.sampling.cutoffs import graph_unit, ticks_of
from graphfeed.sampling.eligible import Eligible, Frontier, Pairs, Rules, narrow
from graphfeed.sampling.plan import MOST_DRAWS, Step
from graphfeed.sampling.views import view_of

_NO_COPIES, _NO_WEIGHTS = (frozen(np.empty(0, kind)) for kind in ("u1", "f4"))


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
        self._far_set = step.ends(graph)[1]
        edges, far = graph.edges[step.edge_set], graph.nodes[self._far_set]
        unit = graph_unit(graph) if timed or step.strategy == "latest" else None
        self._num_neighbors = far.size
        self._far_times = ticks_of(far, unit) if timed and unit is not None else None
        self.view = view = view_of(
            edges,
            step.edge_set,
            step.direction,
            weight=step.weight,
            where=step.where,
            heaviest_last=step.strategy == "top",
            unit=unit,
            far=far if timed or not edges.time else None,
        )
        if step.strategy == "latest" and view.clock is None:
            raise ValueError(f"strategy='latest' needs times on {step.edge_set!r} or on its nodes")
        self._uniform = step.fanout < 0 or (step.strategy == "random" and step.weight is None)
        self._ranks = None  # where the view's own order is not the strategy's
        if step.strategy == "top" and view.clock is not None:
            self._ranks = view.weight_ranks
        elif step.strategy == "latest" and view.stamps is not view.clock:
            self._ranks = view.stamps
        if not self._uniform and step.strategy in ("random", "labor"):  # now, not on each thread
            _ = view.sums if step.strategy == "random" else view.copies

    def edge_ids(self, positions: Array) -> Array:
        """The edge rows of some draws."""
        return self.view.edge_ids(positions)

    def prepare_hiding(self) -> None:
        """Sort the view for finding pairs now, not on each thread."""
        _ = self.view.by_neighbor

    def draw(
        self,
        frontier: Frontier,
        states: Array,
        offsets: Array | None,
        rules: Rules | None,
        seeds: Mapping[str, tuple[Array, Array]],
    ) -> Draws:
        """Draw for each node, from its own random stream; with `offsets`, only that often."""
        step, neighbors = self.step, self.view.index.neighbors
        whole = eligible = Eligible(*self.view.spans(frontier.nodes))
        counts = whole.counts
        if rules is not None:
            eligible = self._narrowed(whole, frontier, rules, seeds)
            counts = eligible.totals()
        if offsets is None:
            offsets = lay_out(counts, step.fanout, step.replace)
        total = int(offsets[-1])
        if total > MOST_DRAWS:
            raise ValueError(
                f"one hop would draw {total:,} edges of {step.edge_set!r}; "
                "use smaller fanouts or batches"
            )
        positions, cutoffs = buffers.empty(total, INT64), None
        if self._uniform:
            reached = buffers.empty(total, neighbors.dtype)
            options = step.fanout, step.replace, neighbors, self._num_neighbors
            bad = draw_uniform(
                eligible.starts, counts, states, offsets, *options, positions, reached
            )
            unbroken = True
        else:
            unbroken = step.strategy in ("top", "latest") and self._ranks is None
            if unbroken:
                choices.take_last(eligible.starts, counts, offsets, positions)
            else:
                cutoffs = self._choose(whole.starts, eligible, states, offsets, positions)
            reached = take(neighbors, positions)
            bad = find_outside(reached, self._num_neighbors)
        if unbroken and counts is not eligible.counts:
            choices.apply_exceptions(*eligible, offsets, neighbors, positions, reached)
            bad = find_outside(reached, self._num_neighbors)
        if bad != OK:
            raise damaged(self.view.what, f"node {reached[bad]}")
        if step.strategy != "labor":
            return Draws(offsets, reached, positions)
        return Draws(
            offsets, reached, positions, self._importance(counts, offsets, positions, cutoffs)
        )

    def _narrowed(
        self,
        whole: Eligible,
        frontier: Frontier,
        rules: Rules,
        seeds: Mapping[str, tuple[Array, Array]],
    ) -> Eligible:
        hidden = rules.hidden.get(self.step.edge_set)
        if not rules.between_seeds:
            frontier = frontier._replace(seeds=len(frontier.nodes))
        if hidden is not None and self.step.direction == "out":
            hidden = Pairs(hidden.dst, hidden.src, hidden.groups)
        if (hidden is None or not frontier.seeds) and (
            rules.moments is None or self.view.clock is None
        ):
            return whole
        late = NO_ROWS, NO_ROWS
        if rules.moments is not None and self._far_times is not None and self._far_set in seeds:
            ids, groups = seeds[self._far_set]
            marks = self._far_times[ids] >= Frontier(ids, groups, 0).each(rules.moments.before)
            late = ids[marks], groups[marks] if len(groups) else groups
        return narrow(self.view, whole, frontier, rules.moments, hidden, late)

    def _choose(
        self, firsts: Array, eligible: Eligible, states: Array, offsets: Array, positions: Array
    ) -> Array | None:
        """Draw by weight or by rank. For weighted LABOR, return each node's cutoff."""
        view, step = self.view, self.step
        weights = _NO_WEIGHTS if view.weights is None else view.weights
        if step.strategy == "random":
            options = step.replace, firsts, view.sums, weights
            choices.draw_weighted(*eligible, states, offsets, *options, positions)
            return None
        cutoffs = np.full(len(states), np.inf)
        if self._ranks is not None:
            ranking = choices.HIGHEST, self._ranks, _NO_COPIES, _NO_WEIGHTS
        else:
            mode = choices.LABOR if view.weights is None else choices.WEIGHTED_LABOR
            ranking = mode, view.index.neighbors, view.copies, weights
        choices.draw_ranked(*eligible, states, offsets, *ranking, positions, cutoffs.view(INT64))
        return cutoffs

    def _importance(
        self, counts: Array, offsets: Array, positions: Array, cutoffs: Array | None
    ) -> Array:
        """One over each draw's chance; with weights, given the others' ranks (priority
        sampling)."""
        drawn = np.diff(offsets)
        if self.view.weights is None or cutoffs is None:
            return (counts / np.maximum(drawn, 1)).astype(np.float32).repeat(drawn)
        chances = take(self.view.weights, positions) * cutoffs.repeat(drawn)
        return (1 / np.minimum(chances, 1)).astype(np.float32)
