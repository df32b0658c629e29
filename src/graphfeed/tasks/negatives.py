"""Negative pairs: true non-edges, of the right types, that exist at the example's time.

They are drawn by rejection: draw a node, and draw again if the pair is ruled out. For the few that
fail again and again, as beside a hub, the allowed nodes are listed and one of those is drawn.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from graphfeed.arrays.dense import INT32, INT64, NO_ROWS, offsets_of, owners_of
from graphfeed.arrays.numbering import writable
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.arrays.times import LATEST
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.kernels.negatives import (
    DST,
    EITHER,
    SRC,
    Slots,
    accept,
    draw_entries,
    propose,
    propose_pairs,
    slots_waiting,
    start_slots,
)
from graphfeed.kernels.random import GOLDEN, derive_key, draw_below
from graphfeed.tasks.candidate_lists import candidates_for
from graphfeed.tasks.known_pairs import Avoided
from graphfeed.tasks.negative_options import Negatives
from graphfeed.tasks.partners import Partners

ROUNDS = 12  # of drawing and rejecting, before a slot's free nodes are listed outright
PAIR_ROUNDS = 64  # likewise for both ends, whose lists are far dearer
PARTNER_ROUNDS = 4  # likewise for earlier partners, whose lists are cheap
ROUNDS_AT_ONCE, MOST_ROUNDS = 32, 1024  # of the further rounds of timed draws by degree
FEW_NODES = 256  # so few are listed without those
MOST_LISTED = 1 << 22  # nodes kept in such lists
MOST_IN_A_BATCH = 1 << 27
ENDS = {"src": SRC, "dst": DST, "both": EITHER, "pair": DST}
# A slot's stream has numbered draws. Rounds count up from 0, and those of partners down from this.
FIRST_PARTNER_DRAW = -4
_NO_LIMIT = np.array([LATEST])

# The starts and the counts of candidates: a row for each list, and a column for each positive or
# one for all.
Runs: TypeAlias = tuple[Array, Array]


class NegativeSampler:
    """Negatives for one edge set. `avoided` are the pairs that they never are.

    `stream` stands for the task's own pairs, so that two tasks, such as those for validation and
    testing, draw independently under one seed. The options' weights and `among` must be checked.
    `partners` are by the end that is drawn, for `by="history"`.
    """

    def __init__(
        self,
        graph: Graph,
        name: str,
        options: Negatives,
        avoided: Avoided,
        unit: np.dtype[Any] | None,
        stream: str,
        partners: Mapping[int, Partners] | None = None,
    ) -> None:
        edges = graph.edges[name]
        self.k = options.k
        self._end = ENDS[options.corrupt]
        self._draws_pairs = options.corrupt == "pair"
        self._avoided = avoided
        self._salt = derive_key("negatives", name, stream)
        self._within_one_set = edges.src_set == edges.dst_set
        self._node_sets = graph.nodes[edges.src_set], graph.nodes[edges.dst_set]
        self._partners = partners or {}
        self._listed: dict[tuple[int, ...], tuple[Array, Array]] = {}
        self._listed_size = 0
        self._candidates = {}
        self._node_ticks = {}
        for end in options.drawn_ends:
            lists, ticks = candidates_for(graph, edges, end, options, unit)
            self._candidates[ENDS[end]] = lists
            self._node_ticks[ENDS[end]] = ticks
        # By degree, most draws are hubs, which a busy node has met. And with times, no two examples
        # share a list of free nodes, so it pays to go on drawing.
        self._draws_further = options.by == "degree" and unit is not None
        # In a graph of one component and without times, every slot has the same candidates.
        self._same_runs = {
            end: self._runs(end, np.zeros(1, INT32), _NO_LIMIT)
            for end in self._candidates
            if unit is None and graph.num_components == 1
        }

    def draw(
        self,
        src: Array,
        dst: Array,
        examples: Array,
        through: Array | None,
        key: int,
        relations: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        """`k` pairs for each positive, and a mask. `relations` are the positives' own.

        A slot with no pair to take repeats the positive.
        """
        if len(src) * self.k > MOST_IN_A_BATCH:
            raise ValueError(
                f"a batch would have {len(src) * self.k:,} negatives; use a smaller k or batch_size"
            )
        limits = _NO_LIMIT if through is None else through
        examples = writable(examples)
        numbers = NO_ROWS
        if relations is not None and self._avoided.relations is not None:
            numbers = self._avoided.relations.numbers(relations).astype(INT32).repeat(self.k)
        fields = start_slots(src, dst, examples, limits, self.k, self._end, key, self._salt)
        slots = Slots(*fields, numbers)
        if self._draws_pairs and len(slots.filled):
            runs = [self._runs_of_positives(end, slots) for end in (SRC, DST)]
            self._enumerate_pairs(self._reject_pairs(slots, runs), slots, runs[SRC])
        else:
            self._replace_one_end(slots)
        return slots.pairs[SRC].astype(src.dtype), slots.pairs[DST].astype(dst.dtype), slots.filled

    def _replace_one_end(self, slots: Slots) -> None:
        for turn in range(len(self._candidates)):  # with "both", the other end gets a turn
            for end in self._candidates:
                waiting = slots_waiting(slots, end, turn == 0)
                if self._partners:
                    waiting = self._draw_partners(end, waiting, slots)
                if not len(waiting):
                    continue
                runs = self._runs_of_positives(end, slots)
                waiting = self._reject(end, waiting, slots, runs)
                if self._draws_further:
                    waiting = self._reject_further(end, waiting, slots, runs)
                if len(waiting):
                    self._enumerate(end, waiting, slots)

    def _components(self, end: int, nodes: Array) -> Array:
        """A negative stays in the component of the end that it replaces."""
        node_set = self._node_sets[end]
        if node_set.num_components == 1:
            return np.zeros(len(nodes), INT32)
        return node_set.component_of(nodes)

    def _ruled_out(
        self, end: int, nodes: Array, others: Array, limits: Array, relations: Array | None
    ) -> Array:
        ruled_out = self._are_unfit(end, nodes, others, limits)
        src, dst = (others, nodes) if end == DST else (nodes, others)
        self._avoided.mark(ruled_out, src, dst, limits, relations)
        return ruled_out

    def _are_unfit(self, end: int, nodes: Array, others: Array, limits: Array) -> Array:
        """Which pairs are loops, or have a drawn end that is no candidate yet."""
        unfit = nodes == others if self._within_one_set else np.zeros(len(nodes), bool)
        if (ticks := self._node_ticks[end]) is not None:
            unfit |= ticks[nodes] >= limits
        if self._draws_pairs and (ticks := self._node_ticks[1 - end]) is not None:
            unfit |= ticks[others] >= limits
        return unfit

    def _runs(self, end: int, components: Array, limits: Array) -> Runs:
        runs = [candidates.runs(components, limits) for candidates in self._candidates[end]]
        return np.array([starts for starts, _ in runs]), np.array([counts for _, counts in runs])

    def _runs_of_positives(self, end: int, slots: Slots) -> Runs:
        if end in self._same_runs:
            return self._same_runs[end]
        components = self._components(end, slots.pairs[end, :: self.k].copy())
        return self._runs(end, components, writable(slots.limits[:: self.k]))

    def _runs_at(self, runs: Runs, places: Array) -> Runs:
        """Those of some slots."""
        starts, counts = runs
        if starts.shape[1] == 1:
            return runs
        positives = places // self.k
        return starts.take(positives, axis=1), counts.take(positives, axis=1)

    def _draw_nodes(self, end: int, waiting: Array, turn: int, slots: Slots, runs: Runs) -> Array:
        """A candidate for this end of each waiting slot, or -1 where there is none."""
        starts, counts = self._runs_at(runs, waiting)
        lists, entries = draw_entries(slots.states, waiting, 2 * turn + end, starts, counts)
        return self._nodes_of(end, lists, entries)

    def _nodes_of(self, end: int, lists: Array, entries: Array) -> Array:
        """Replace entries of these lists by the nodes that they name."""
        for number, candidates in enumerate(self._candidates[end]):
            if candidates.has_own_order:
                here = lists == number
                entries[here] = candidates.nodes(entries[here])
        return entries

    def _reject(self, end: int, waiting: Array, slots: Slots, runs: Runs) -> Array:
        """Fill slots by drawing until a pair is allowed. Returns the slots that are left."""
        for turn in range(ROUNDS):
            if not len(waiting):
                break
            nodes = self._draw_nodes(end, waiting, turn, slots, runs)
            drawn, nodes, others, limits = propose(slots, waiting, nodes, end)
            ruled_out = self._ruled_out(end, nodes, others, limits, _relations(slots, drawn))
            waiting = accept(slots, drawn, nodes, ruled_out, end)
        return waiting

    def _reject_further(self, end: int, waiting: Array, slots: Slots, runs: Runs) -> Array:
        """Go on as `_reject` does, many rounds at once, while that is cheaper than a list."""
        num_nodes = self._node_sets[end].size
        if not len(waiting) or num_nodes <= FEW_NODES:
            return waiting
        most_rounds = min(2 * num_nodes // self.k, MOST_ROUNDS)
        # Adding this to a stream's state skips so many rounds, which have two draws each.
        skips = np.arange(0, 2 * ROUNDS_AT_ONCE, 2, dtype=np.uint64) * GOLDEN
        for turn in range(ROUNDS, most_rounds, ROUNDS_AT_ONCE):
            if not len(waiting):
                break
            tries = waiting.repeat(ROUNDS_AT_ONCE)
            starts, counts = self._runs_at(runs, tries)
            states = (slots.states[waiting, None] + skips).ravel()
            entries = draw_entries(states, np.arange(len(states)), 2 * turn + end, starts, counts)
            _, nodes, others, limits = propose(slots, tries, self._nodes_of(end, *entries), end)
            ruled_out = self._ruled_out(end, nodes, others, limits, _relations(slots, tries))
            # Each slot's first allowed try, or its first if none is.
            firsts = ruled_out.reshape(-1, ROUNDS_AT_ONCE).argmin(1)
            firsts += np.arange(0, len(tries), ROUNDS_AT_ONCE)
            waiting = accept(slots, waiting, nodes[firsts], ruled_out[firsts], end)
        return waiting

    def _draw_partners(self, end: int, waiting: Array, slots: Slots) -> Array:
        """Fill slots with earlier partners of the end that they keep. Returns those without any."""
        partners = self._partners[end]
        left = waiting
        for turn in range(PARTNER_ROUNDS):
            if not len(left):
                break
            starts, counts = partners.runs(*self._partner_query(end, left, slots))
            has_any = counts > 0
            left = left[has_any]
            draw = FIRST_PARTNER_DRAW - 2 * turn - end
            nodes = partners.nodes[
                starts[has_any] + draw_below(slots.states[left], draw, counts[has_any])
            ]
            left = accept(slots, left, nodes, self._are_bad_partners(end, nodes, left, slots), end)
        if len(left):
            self._enumerate_partners(end, left, slots)
        return waiting[~slots.filled[waiting]]

    def _enumerate_partners(self, end: int, waiting: Array, slots: Slots) -> None:
        """Fill slots from the lists of their allowed partners, of which each positive has one."""
        partners = self._partners[end]
        _, firsts, lists = np.unique(waiting // self.k, return_index=True, return_inverse=True)
        starts, counts = partners.runs(*self._partner_query(end, waiting[firsts], slots))
        offsets = offsets_of(counts)
        nodes = partners.nodes[rows_in_spans(starts, offsets)]
        owners = owners_of(offsets)
        is_allowed = ~self._are_bad_partners(end, nodes, waiting[firsts][owners], slots)
        counts = np.bincount(owners[is_allowed], minlength=len(firsts))
        has_any = counts[lists] > 0
        filled = waiting[has_any]
        lists = lists[has_any]
        draw = FIRST_PARTNER_DRAW - 2 * PARTNER_ROUNDS - end
        picks = offsets_of(counts)[lists] + draw_below(slots.states[filled], draw, counts[lists])
        slots.pairs[end, filled] = nodes[is_allowed][picks]
        slots.filled[filled] = True

    def _partner_query(self, end: int, places: Array, slots: Slots) -> tuple[Array, Array]:
        """For some slots: whose partners they draw, and the tick of their example."""
        owners = self._partners[end].owners(slots.pairs[1 - end, places], _relations(slots, places))
        return owners, slots.limits[places] - 1

    def _are_bad_partners(self, end: int, nodes: Array, places: Array, slots: Slots) -> Array:
        """Whether each node, an earlier partner for the slot at its place, is ruled out."""
        others = slots.pairs[1 - end, places]
        limits = slots.limits[places]
        owners, ticks = self._partner_query(end, places, slots)
        are_bad = self._are_unfit(end, nodes, others, limits)
        are_bad |= self._partners[end].are_positive(owners, nodes, ticks)
        if self._avoided.excluded is not None:
            src, dst = (others, nodes) if end == DST else (nodes, others)
            self._avoided.excluded.mark(are_bad, src, dst, limits, _relations(slots, places))
        return are_bad

    def _reject_pairs(self, slots: Slots, runs: list[Runs]) -> Array:
        """Likewise for both ends. Each round draws both anew, so no allowed pair is favoured."""
        waiting = np.arange(len(slots.filled))
        for turn in range(PAIR_ROUNDS):
            if not len(waiting):
                break
            src = self._draw_nodes(SRC, waiting, turn, slots, runs[SRC])
            dst = self._draw_nodes(DST, waiting, turn, slots, runs[DST])
            drawn, src, dst, limits = propose_pairs(slots, waiting, src, dst)
            ruled_out = self._ruled_out(DST, dst, src, limits, _relations(slots, drawn))
            accept(slots, drawn, src, ruled_out, SRC)
            waiting = accept(slots, drawn, dst, ruled_out, DST)
        return waiting

    def _enumerate(self, end: int, waiting: Array, slots: Slots) -> None:
        """Fill slots from the lists of all that is allowed. Those beside one hub share a list."""
        others = slots.pairs[1 - end, waiting]
        keys = [others, self._components(end, slots.pairs[end, waiting]), slots.limits[waiting]]
        if len(slots.relations):
            keys.append(slots.relations[waiting])
        order = np.lexsort(keys)
        has_new_list = np.diff(np.stack(keys)[:, order]).any(axis=0)
        for group in np.split(order, np.flatnonzero(has_new_list) + 1):
            self._fill_beside(int(others[group[0]]), end, waiting[group], slots)

    def _enumerate_pairs(self, waiting: Array, slots: Slots, source_runs: Runs) -> None:
        """Fill each slot from a drawn source, or from the next one that has a free destination."""
        if not len(waiting):
            return
        firsts = self._draw_nodes(SRC, waiting, PAIR_ROUNDS, slots, source_runs)
        components = [self._components(end, slots.pairs[end, waiting]) for end in (SRC, DST)]
        full = set()  # the components, limits and relations that have no free pair
        for at, slot in enumerate(waiting):
            relation = _relation(slots, slot)
            place = components[SRC][at], components[DST][at], slots.limits[slot], relation
            if place in full:
                continue
            sources, _ = self._tally(SRC, components[SRC][at], slots.limits[slot])
            for source in np.roll(sources, -sources.searchsorted(firsts[at])):
                if self._fill_beside(int(source), DST, waiting[at : at + 1], slots):
                    break
            else:
                full.add(place)

    def _fill_beside(self, other: int, end: int, group: Array, slots: Slots) -> bool:
        """Pair `other` with nodes from the list of those allowed. Returns whether it has any."""
        (component,) = self._components(end, slots.pairs[end, group[:1]]).tolist()
        anchor = end, component, other, int(slots.limits[group[0]]), _relation(slots, group[0])
        nodes, sums = self._listed.get(anchor) or self._list(*anchor)
        if len(nodes):
            picks = draw_below(slots.states[group], -2 - end, sums[-1:].repeat(len(group)))
            slots.pairs[end, group] = nodes[sums.searchsorted(picks, "right")]
            slots.pairs[1 - end, group] = other
            slots.filled[group] = True
        return len(nodes) > 0

    def _tally(self, end: int, component: int, limit: int) -> tuple[Array, Array]:
        """The component's candidates up to a time, rising, and how many entries each has."""
        tallies = [candidates.tally(component, limit) for candidates in self._candidates[end]]
        named_nodes, counts = map(np.concatenate, zip(*tallies, strict=True))
        if not len(named_nodes):
            return named_nodes, counts
        lowest = named_nodes.min()
        entries = np.zeros(named_nodes.max() - lowest + 1, INT64)
        np.add.at(entries, named_nodes - lowest, counts)
        places = np.flatnonzero(entries)
        return places + lowest, entries[places]

    def _list(
        self, end: int, component: int, other: int, limit: int, relation: int
    ) -> tuple[Array, Array]:
        """The component's nodes that are allowed beside `other`, and running sums of their entries.

        It takes a pass over the component, and a hub is in many pairs, so the result is kept.
        """
        nodes, entries = self._tally(end, component, limit)
        others = np.full(len(nodes), other)
        limits = np.full(len(nodes), limit)
        relations = np.full(len(nodes), relation)
        is_allowed = ~self._ruled_out(end, nodes, others, limits, relations)
        nodes = nodes[is_allowed]
        self._listed_size += len(nodes) + 64
        if self._listed_size > MOST_LISTED:
            self._listed = {}
            self._listed_size = len(nodes)
        found = nodes, entries[is_allowed].cumsum()
        self._listed[end, component, other, limit, relation] = found
        return found


def _relations(slots: Slots, places: Array) -> Array | None:
    return slots.relations[places] if len(slots.relations) else None


def _relation(slots: Slots, place: int) -> int:
    return int(slots.relations[place]) if len(slots.relations) else 0
