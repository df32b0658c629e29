"""Pairs of nodes that lie close together on random walks, for node2vec and metapath2vec."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int, listed
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, NO_ROWS, take
from graphfeed.arrays.times import TimeUnit
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import LABEL, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, node_streams
from graphfeed.ops.selection import NO_COLUMNS, ColumnNames, InputNames
from graphfeed.sampling.bound import BatchRequest, BoundSampler, Sampled, Setup
from graphfeed.sampling.eligible import Rules, SeedIds
from graphfeed.sampling.induced import NO_EDGES
from graphfeed.sampling.pairs import PairSet
from graphfeed.sampling.subgraphs import Picking
from graphfeed.sampling.tables import edge_table
from graphfeed.sampling.walks import WalkBatches, Walks
from graphfeed.tasks.examples import KnownRows, Section, as_ids, as_source, by_set
from graphfeed.tasks.known_pairs import Avoided
from graphfeed.tasks.negative_options import Negatives
from graphfeed.tasks.negatives import MOST_IN_A_BATCH, NegativeSampler
from graphfeed.tasks.nodes import NodeTargets, seed_keys
from graphfeed.tasks.sampled import Options, SampledTask
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.timing import TimedSection
from graphfeed.tasks.walk_pairs import most_pairs, places_of_pairs, seed_tables


class _Pairs(NamedTuple):
    """Positives between rows of a batch."""

    src: Array
    dst: Array
    places: Array  # of each one's example in the batch
    numbers: Array  # among all pairs that the task's examples could have


class _SwappedPairs(PairSet):
    """An edge set's pairs from `dst` to `src`, as walks along `"in"` edges meet them."""

    def holds(self, src: Array, dst: Array, below: Array | None = None) -> Array:
        """Whether each pair has an edge the other way."""
        return super().holds(dst, src, below)


class _BareBatches(WalkBatches):
    """Batches of nodes alone: any edge among them would give a pair away."""

    induces = False

    def __init__(self, setup: Setup, sampler: Walks) -> None:
        super().__init__(setup, sampler)
        walked = {leg.edge_set for leg in self.walker.legs}
        self.steps = [
            step
            for step in self.steps
            if step.edge_set in walked and step.direction == sampler.direction
        ]
        self.no_edges = dict.fromkeys(setup.graph.edges, NO_EDGES)

    def sample(self, request: BatchRequest) -> Sampled:
        """The seeds alone."""
        return self.finish(self.start(request), edges=self.no_edges)


class WalkTask(SampledTask):
    """An example is a start, and the pairs of nodes that lie close together on walks from it.

    The pairs and their negatives are a link seed table. The batch has their nodes, and no edges.

    Args:
        graph: The graph to walk on.
        starts: As the `ids` of a `NodeTask`.
        walks: A `gf.Walks`, such as `gf.Walks(20, 10, p=0.5, q=2)`.
        span: Each node of a walk is the `"src"` of a pair with each of the next `span` nodes.
        negatives: How many for each pair. Each has another `"dst"`, drawn uniformly.
        time: As for `NodeTask`, and so are `columns`, `withhold`, `unit` and `timeless`.
    """

    _bound: _BareBatches

    def __init__(
        self,
        graph: Graph,
        starts: Any,
        walks: Walks,
        *,
        span: int = 5,
        negatives: int = 1,
        time: Any = None,
        columns: InputNames | None = None,
        withhold: ColumnNames | None = None,
        unit: TimeUnit | None = None,
        timeless: str | Iterable[str] = (),
    ) -> None:
        graph = as_source(graph)
        _check_walks(walks)
        self._span = as_int(span, "span", least=1)
        self._k = as_int(negatives, "negatives")
        self._places = places_of_pairs(walks, self._span, self._k)
        self._pairs_each = walks.walks * len(self._places.src)  # the most that an example has
        self._targets = {}
        for name, own in by_set(starts, graph.nodes, "node set", "starts").items():
            nodes = graph.nodes[name]
            self._targets[name] = NodeTargets(name, nodes, as_ids(own, nodes.size, name, "starts"))
        options = Options(None, time, columns, withhold, unit, timeless)
        super().__init__(graph, walks, self._targets, options, ())
        walker = self._bound.walker
        stuck = [name for name in self._targets if name not in walker.routes]
        if stuck:
            raise ValueError(f"no walk can leave the nodes of {listed(stuck)}; start from others")
        self._salt = derive_key("pairs")
        self._tables = seed_tables(graph, walker, self._places)
        self._negatives = {name: self._negatives_for(name) for name in self._tables if self._k}
        own_options = self._options._asdict()
        del own_options["labels"]
        rows = {name: KnownRows(targets.ids) for name, targets in self._targets.items()}
        self._recipe = partial(
            WalkTask, graph, rows, walks, span=span, negatives=negatives, **own_options
        )

    def _bind(self, setup: Setup) -> BoundSampler:
        assert isinstance(self.sampler, Walks)
        return _BareBatches(setup, self.sampler)

    def _negatives_for(self, name: str) -> NegativeSampler:
        """A negative is no edge of its table's set, and no step that a walk could take."""
        rules = self._timing.time_rules
        unit = None if rules is None else rules.unit
        ends = self._tables[name]
        graph = self.graph
        if name not in graph.edges:
            no_edges = EdgeSet(ends.src_set, NO_ROWS, ends.dst_set, NO_ROWS)
            graph = graph.with_edges({name: no_edges})
        walker = self._bound.walker
        indexes = {(name, False): PairSet(graph.edges[name], name, unit)}
        for leg in walker.legs:
            edges = graph.edges[leg.edge_set]
            if (leg.near_set, leg.far_set) == ends:
                is_swapped = walker.plan.direction == "in" and not edges.undirected
                kind = _SwappedPairs if is_swapped else PairSet
                indexes[leg.edge_set, is_swapped] = kind(edges, leg.edge_set, unit)
        avoided = Avoided(graph.edges[name], indexes.values())
        return NegativeSampler(graph, name, Negatives(self._k), avoided, unit, "walks")

    def _details(self) -> list[str]:
        return [*super()._details(), f"span={self._span}", f"negatives={self._k}"]

    def settings(self) -> list[Any]:
        """As for any sampled task, and how pairs are made."""
        return [*super().settings(), "pairs", self._span, self._k]

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """As if no walk ended early, and each start were of the set that gives most."""
        walker = self._bound.walker
        each = walker.plan.walks * (1 + self._k)
        return {
            name: batch_size * each * most_pairs(walker, ends, self._places)
            for name, ends in self._tables.items()
        }

    def negatives_each(self) -> dict[str, int]:
        """The same in every table."""
        return dict.fromkeys(self._tables, self._k)

    def _most_seed_nodes(self, batch_size: int) -> dict[str, int]:
        return dict.fromkeys(self._targets, batch_size)

    def _build(self, examples: Array, streams: Streams) -> Batch:
        """Walk, list the pairs, and draw their negatives."""
        if len(examples) * self._pairs_each * (1 + self._k) > MOST_IN_A_BATCH:
            raise ValueError(
                f"a batch of {len(examples):,} starts would have over {MOST_IN_A_BATCH:,} pairs; "
                "use a smaller batch_size"
            )
        sections = list(self._sections.split(examples, disjoint=True))  # with their places
        times = self._times(sections, len(examples))
        starts = {
            s.name: SeedIds(self._targets[s.name].ids[s.numbers], self._groups(s.groups))
            for s in sections
        }
        num_groups = len(examples) if self._disjoint else 0
        rules = self._timing.with_heirs(self._rules(sections), starts)
        request = BatchRequest(starts, examples, num_groups, streams.epoch, rules, streams.depth)
        picking = self._bound.start(request)
        found = [self._positives(picking, section) for section in sections]
        seeds = {
            name: self._seeds(picking, name, _in_order([own[name] for own in found]), times)
            for name in self._tables
        }
        batch, _ = self._bound.finish(picking, edges=self._bound.no_edges)
        return self._with_seeds(self._with_pairs_sets(batch), seeds, times)

    def _groups(self, places: Array) -> Array:
        return places if self._disjoint else NO_ROWS

    def _times(self, sections: list[Section], count: int) -> Array | None:
        """The time of each example of a batch."""
        if self._timing.time_rules is None:
            return None
        times = np.empty(count, np.result_type(*self._timing.times.values()))
        for section in sections:
            times[section.groups] = self._timing.of(section.name, section.numbers)
        return times

    def _rules(self, sections: list[Section]) -> Rules | None:
        if self._timing.time_rules is None:
            return None
        timed = [
            TimedSection(s.groups, self._timing.of(s.name, s.numbers), s.name in self._at_own_time)
            for s in sections
        ]
        return Rules(self._timing.cutoffs(timed), {})

    def _positives(self, picking: Picking, section: Section) -> dict[str, _Pairs]:
        """Walk from the starts of one node set, and list the pairs of each seed table."""
        request = picking.request
        walker = self._bound.walker
        starts = request.seeds[section.name]
        # Keyed by the example, so that a start which is listed twice takes other walks.
        streams = node_streams(
            request.key, self._salt, np.zeros(1, INT64), NO_ROWS, section.examples
        )
        walked = walker.walk(section.name, starts, streams, picking.visibility)
        rows = self._bound.add_visited(picking, walked, starts.groups)
        src_rows = rows.take(self._places.src, axis=1).ravel()
        dst_rows = rows.take(self._places.dst, axis=1).ravel()
        found = {}
        for name, ends in self._tables.items():
            is_pair = walker.visits(walked, ends.src_set).take(self._places.src, axis=1)
            is_pair &= walker.visits(walked, ends.dst_set).take(self._places.dst, axis=1)
            kept = np.flatnonzero(is_pair)
            owners, numbers = np.divmod(kept, self._pairs_each)
            numbers += take(section.examples, owners) * self._pairs_each
            places = take(section.groups, owners)
            found[name] = _Pairs(take(src_rows, kept), take(dst_rows, kept), places, numbers)
        return found

    def _seeds(self, picking: Picking, name: str, pairs: _Pairs, times: Array | None) -> Seeds:
        """The positives, and then each one's negatives, whose nodes it adds to the batch."""
        request = picking.request
        ends = self._tables[name]
        sources = picking.nodes.rows[ends.src_set]
        destinations = picking.nodes.rows[ends.dst_set]
        src, dst, places, _ = pairs
        mask = np.ones(len(src), bool)
        if self._k:
            limits = None
            if request.rules is not None and request.rules.cutoffs is not None:
                limits = take(request.rules.cutoffs.before, places)
            ids = take(sources.ids(), src), take(destinations.ids(), dst)
            _, others, drawn = self._negatives[name].draw(*ids, pairs.numbers, limits, request.key)
            their_places = places.repeat(self._k)
            src = np.concatenate([src, src.repeat(self._k)])
            dst = np.concatenate([dst, destinations.add(others, self._groups(their_places))])
            places = np.concatenate([places, their_places])
            mask = np.concatenate([mask, drawn])
        positive = np.zeros(len(src), bool)
        positive[: len(pairs.src)] = True
        columns = {"src": src, "dst": dst, "positive": positive, LABEL: positive.astype(np.float32)}
        if times is not None:
            columns["time"] = take(times, places)
        src_end = _End(self.graph.nodes[ends.src_set], sources.ids(), src)
        dst_end = _End(self.graph.nodes[ends.dst_set], destinations.ids(), dst)
        return Seeds.of(
            "link",
            take(request.examples, places),
            {key: Column.of(values) for key, values in columns.items()},
            refs={"src": ends.src_set, "dst": ends.dst_set},
            keys=partial(_pair_keys, src_end, dst_end),
            mask=mask,
            corrupted=("dst",) if self._k else (),
        )

    def _with_pairs_sets(self, batch: Batch) -> Batch:
        """The batch with an empty edge set for each seed table that the graph has none for."""
        nodes = {name: rows.without_columns() for name, rows in batch.nodes.items()}
        more = {
            name: edge_table(NO_COLUMNS, {}, ends, NO_ROWS, NO_ROWS, NO_ROWS, nodes, [0])
            for name, ends in self._tables.items()
            if name not in batch.edges
        }
        return batch.replace(edges={**batch.edges, **more}) if more else batch


def _check_walks(walks: Any) -> None:
    if not isinstance(walks, Walks) or type(walks).sample is not Walks.sample:
        raise TypeError(f"walks is {walks!r}; give a gf.Walks, such as gf.Walks(20, 10)")
    if walks.top is not None:
        raise ValueError(
            "top= picks the edges of a subgraph, and a WalkTask has none; leave it out"
        )
    if not walks.length:
        raise ValueError("a walk of length 0 has no pairs; give a longer one")


def _in_order(parts: list[_Pairs]) -> _Pairs:
    """The pairs of several start sets, in the order of the batch's examples."""
    if len(parts) == 1:
        return parts[0]
    pairs = _Pairs(*map(np.concatenate, zip(*parts, strict=True)))
    order = pairs.places.argsort(kind="stable")
    return _Pairs(*(take(values, order) for values in pairs))


class _End(NamedTuple):
    """One end of a seed table's pairs."""

    source: NodeSet
    ids: Array  # of the batch's nodes
    rows: Array


def _pair_keys(*ends: _End) -> tuple[Any, ...]:
    return tuple(seed_keys(end.source, take(end.ids, end.rows)) for end in ends)
