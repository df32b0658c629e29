"""A link task's negatives in one edge set: checked, and then drawn or looked up for each batch."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.dense import INT32, digest
from graphfeed.arrays.numbering import writable
from graphfeed.kernels.jit import Array
from graphfeed.kernels.negatives import lay_out_links, pairs_at
from graphfeed.sampling.backend import PairLookup, backend_of
from graphfeed.sampling.cutoffs import ticks_of
from graphfeed.sampling.pairs import PairSet
from graphfeed.tasks.candidate_lists import as_node_weights, listed_candidates
from graphfeed.tasks.examples import KnownRows, Section, as_ids
from graphfeed.tasks.fixed_negatives import FixedNegatives
from graphfeed.tasks.known_pairs import Avoided, KnownPairs, Relations
from graphfeed.tasks.link_targets import Links, LinkTargets
from graphfeed.tasks.negative_options import Negatives
from graphfeed.tasks.negatives import ENDS, NegativeSampler
from graphfeed.tasks.partners import Partners
from graphfeed.tasks.splits import LinkPart
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.timing import Timing


class Twin(NamedTuple):
    """A task's targets in a set that mirrors another of its target sets."""

    targets: LinkTargets
    swapped: bool


class LinkNegatives:
    """From a `Negatives`, a number of them, fixed lists, or None."""

    def __init__(
        self, targets: LinkTargets, given: Any, timing: Timing, twins: Mapping[str, Twin]
    ) -> None:
        self._targets = targets
        self._graph = targets.graph
        self._name = targets.name
        self._edges = targets.edges
        self.given: Negatives | FixedNegatives | None = None  # a checked copy
        self.k = 0  # for each positive
        self.corrupted: tuple[str, ...] = ()  # the ends in which one may differ from its positive
        self.draws_pairs = False  # whether each has two drawn ends
        self._sampler: NegativeSampler | None = None
        self._time_rules = timing.time_rules
        if isinstance(given, int | np.integer):
            given = Negatives(given)  # type: ignore[arg-type]
        if isinstance(given, Negatives):
            self._prepare_draws(self._checked(given), timing, twins)
        elif given is not None:
            ends = given if isinstance(given, tuple) else (None, given)
            check_ids = partial(targets.checked_ids, what="the negatives'", flat=False)
            self.given = FixedNegatives.of(ends, len(targets), check_ids)
            self.k = self.given.most_each()
            self.corrupted = self.given.given_ends()

    def _checked(self, given: Negatives) -> Negatives:
        """The options, with checked copies of their arrays."""
        exclude = given.exclude
        if exclude is not None:
            pairs = self._targets.checked_pairs(exclude, "excluded pairs")
            has_relations = isinstance(exclude, LinkPart) and self._targets.relation is not None
            exclude = exclude if has_relations else pairs
        return replace(
            given,
            among=self._as_among(given),
            src_weight=self._as_weights(given.src_weight, self._edges.src_set, "src_weight"),
            dst_weight=self._as_weights(given.dst_weight, self._edges.dst_set, "dst_weight"),
            exclude=exclude,
            resample=given.resample and not self._targets.held_out,
        )

    def _as_weights(self, given: Any, node_set: str, what: str) -> Array | None:
        return None if given is None else as_node_weights(given, self._graph.nodes[node_set], what)

    def _as_among(self, given: Negatives) -> dict[str, KnownRows] | str | None:
        """Listed candidates, by the node set of a drawn end."""
        among = given.among
        if among is None or isinstance(among, str):
            return among
        drawn_sets = dict.fromkeys(map(self._targets.node_set, given.drawn_ends))
        if not isinstance(among, Mapping):
            if len(drawn_sets) > 1:
                raise ValueError(
                    f"corrupt={given.corrupt!r} draws from {listed(drawn_sets)}; "
                    "give among= as {node set: ids}"
                )
            among = dict.fromkeys(drawn_sets, among)
        found = {}
        for name, ids in among.items():
            named(drawn_sets, name, "drawn node set")
            size = self._graph.nodes[name].size
            rows = np.unique(as_ids(ids, size, name, "among"))
            if not len(rows):
                raise ValueError(f"among lists no node of {name!r}; give some to draw from")
            found[name] = KnownRows(rows)
        return found

    def _prepare_draws(self, given: Negatives, timing: Timing, twins: Mapping[str, Twin]) -> None:
        targets = self._targets
        self.given = given
        self.k = given.k
        self.corrupted = given.drawn_ends
        self.draws_pairs = given.corrupt == "pair"
        unit = None if timing.time_rules is None else timing.time_rules.unit
        own = KnownPairs(targets.src, targets.dst, timing.ticks(self._name), targets.relations)
        of_twins = []
        for name, (twin, swapped) in twins.items():
            relations = twin.relations if twin.relation == targets.relation else None
            pairs = KnownPairs(twin.src, twin.dst, timing.ticks(name), relations)
            of_twins.append(pairs.swapped() if swapped else pairs)
        avoided = self._avoided(own, unit)
        for pairs in of_twins:
            avoided.add(pairs)
        if (excluded := self._excluded(given)) is not None:
            avoided.exclude(excluded)
        partners = None
        if given.by == "history":
            partners = self._partners(given, [own, *of_twins], avoided.relations, unit)
        stream = digest(targets.src, targets.dst)
        self._sampler = NegativeSampler(
            self._graph, self._name, given, avoided, unit, stream, partners
        )

    def _avoided(self, own: KnownPairs, unit: np.dtype[Any] | None) -> Avoided:
        """The graph's edges and the task's own pairs; for a held-out part, those of every part."""
        targets = self._targets
        name = self._name
        whole = targets.part.source if targets.part is not None and targets.held_out else None
        if targets.relations is None:
            indexes: list[PairLookup] = [backend_of(self._graph).pairs(self._graph, name, unit)]
            if whole is not None:
                indexes.append(PairSet(whole, name))
            avoided = Avoided(self._edges, indexes)
        else:
            avoided = Avoided(self._edges, relations=Relations(targets.relations))
            avoided.add(KnownPairs.of(self._edges, name, unit, targets.relation))
            if whole is not None:
                avoided.add(KnownPairs.of(whole, name, None, targets.relation))
        if whole is None and not self._are_covered_by_edges(own, unit):
            avoided.add(own)
        return avoided

    def _are_covered_by_edges(self, own: KnownPairs, unit: np.dtype[Any] | None) -> bool:
        edge_ticks = None if unit is None else ticks_of(self._edges, unit)
        same_times = (
            edge_ticks is None or own.ticks is None or np.array_equal(edge_ticks, own.ticks)
        )
        return same_times and self._targets.are_all_edges()

    def _excluded(self, given: Negatives) -> KnownPairs | None:
        """The user's `exclude`. A part's pairs are excluded in their own relations."""
        if isinstance(given.exclude, LinkPart):
            part = given.exclude
            whole = KnownPairs.of(part.source, self._name, None, self._targets.relation)
            return whole.take(part.ids)
        return None if given.exclude is None else KnownPairs(*given.exclude)

    def _partners(
        self,
        given: Negatives,
        positives: list[KnownPairs],
        relations: Relations | None,
        unit: np.dtype[Any] | None,
    ) -> dict[int, Partners]:
        """For each drawn end, the earlier partners that the graph's edges tell of."""
        targets = self._targets
        if unit is None or self._edges.time is None:
            lacking = "the examples have" if self._edges.time else f"{self._name!r} has"
            raise ValueError(
                f"by='history' draws partners from before each example, and {lacking} no times; "
                "give time=, or draw by='uniform'"
            )
        if relations is not None and any(pairs.relations is None for pairs in positives):
            raise ValueError(
                f"{self._name!r} and a mirror of it are both targets; give both the same relation="
            )
        past = KnownPairs.of(self._edges, self._name, unit, targets.relation)
        part = targets.part
        if part is not None and part.held_out and part.source.size > self._edges.size:
            whole = KnownPairs.of(part.source, self._name, unit, targets.relation)
            positives = [*positives, whole] if whole.ticks is not None else positives
        found = {}
        for end in given.drawn_ends:
            node_set = targets.node_set(end)
            allowed = listed_candidates(given, node_set, self._graph.nodes[node_set].size)
            found[ENDS[end]] = Partners(self._edges, ENDS[end], past, positives, relations, allowed)
        return found

    def settings(self) -> list[Any]:
        """What they depend on."""
        targets = self._targets
        of_relation = [] if targets.relations is None else ["relation", targets.relations]
        if not isinstance(self.given, Negatives):
            return [*(self.given.settings() if self.given else ()), *of_relation]
        drawn = self.given
        settings: list[Any] = [drawn.k, drawn.corrupt, drawn.by, drawn.resample]
        settings += [field for field in self._excluded(drawn) or () if field is not None]
        for end, weights in (("src", drawn.src_weight), ("dst", drawn.dst_weight)):
            if weights is not None:
                settings += [end, weights]
        if isinstance(drawn.among, dict):
            for name, rows in drawn.among.items():
                settings += ["among", name, rows.ids]
        elif drawn.among is not None:
            settings.append(drawn.among)
        return [*settings, *of_relation]

    def most_components(self) -> int:
        """The most components of the graph that one example's pairs lie in.

        A drawn negative adds none, since it stays in the component of the end that it replaces.
        """
        targets = self._targets
        sources = self._graph.nodes[self._edges.src_set]
        destinations = self._graph.nodes[self._edges.dst_set]
        ends = [(destinations, targets.dst[:, None])]
        if isinstance(self.given, FixedNegatives):
            numbers = np.arange(len(targets))
            src, dst, _ = self.given.of_pairs(targets.src, targets.dst, numbers, self.k)
            ends.append((sources, src.reshape(len(targets), self.k)))
            ends.append((destinations, dst.reshape(len(targets), self.k)))
        first = sources.component_of(targets.src)[:, None]
        most = 1
        for nodes, ids in ends:
            components = nodes.component_of(ids.ravel()).reshape(ids.shape)
            most += int((components != first).sum(1).max(initial=0))
        return most

    def links(self, section: Section, times: Array | None, streams: Streams) -> Links:
        """These positives, and their negatives."""
        targets = self._targets
        numbers = writable(section.numbers)
        src, dst = pairs_at(targets.src, targets.dst, numbers)
        if self.given is None:
            return Links(src, dst, np.arange(len(src), dtype=INT32), np.ones(len(src), bool))
        if isinstance(self.given, FixedNegatives):
            negatives = self.given.of_pairs(src, dst, numbers, self.k)
        else:
            assert self._sampler is not None
            through = None
            if self._time_rules is not None and times is not None:
                through = self._time_rules.cutoffs(times).through
            key = streams.epoch if self.given.resample else streams.run
            relations = None if targets.relations is None else targets.relations[numbers]
            negatives = self._sampler.draw(src, dst, section.examples, through, key, relations)
        return Links(*lay_out_links(src, dst, *negatives, int(self.k)))
