"""The batches of a sampler that has a `sample` method, as a user's own has.

Its result is not trusted: only the nodes and edges that the example may see get into the batch.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import NO_ROWS, id_dtype, offsets_of
from graphfeed.arrays.numbering import Numbering, find_rows
from graphfeed.arrays.random import bits_for
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.sampling.bound import BatchRequest, BoundSampler, Sampled, Setup
from graphfeed.sampling.eligible import Pairs, Rules, SeedIds
from graphfeed.sampling.identity import identity_of
from graphfeed.sampling.induced import NO_EDGES, EdgesAmong
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.samples import CheckedSample, Listing, checked_sample, listing
from graphfeed.sampling.steps import Step
from graphfeed.sampling.tables import NodeMaker, Nodes, PickedNodes, edge_table, with_own_refs
from graphfeed.sampling.visible import IndexedGraph, Visibility, VisibleGraph


def bind(sampler: Sampler, setup: Setup) -> BoundSampler:
    """What makes a sampler's batches. A `sample` method counts, whichever class it overrides."""
    if type(sampler).sample is Sampler.sample:
        return sampler._bind(setup)
    return CustomBatches(setup, sampler)


class CustomBatches(BoundSampler):
    """Batches whose edges count as one hop, and which have no blocks."""

    def __init__(self, setup: Setup, sampler: Sampler) -> None:
        self._sampler = sampler
        self._graph = setup.graph
        self._selection = setup.selection
        self._indexed = IndexedGraph(setup.graph, setup.timed)
        self._node_maker = NodeMaker(setup.graph, setup.selection, num_hops=1)
        self._time_unit = setup.graph.finest_time_unit()
        self._identity = identity_of(sampler)  # now, before `sample` may change an attribute
        self.steps = [Step(name, -1, direction="in") for name in setup.graph.edges]
        self.steps += [Step(name, -1, direction="out") for name in setup.graph.edges]

    def prepare_hiding(self, edge_sets: Collection[str]) -> None:
        """Sort their indexes by neighbor."""
        for name in edge_sets:
            self._indexed.neighborhoods(name, "in").prepare_hiding()

    def settings(self) -> list[Any]:
        """The sampler's class and its plain attributes."""
        return [self._identity]

    def sample(self, request: BatchRequest) -> Sampled:
        """Call the sampler; then keep what is visible, for all examples at once."""
        picked = PickedNodes({}, {})
        seed_rows = {}
        for name, source in self._graph.nodes.items():
            rows = picked.rows[name] = Numbering(id_dtype(source.size))
            if name in request.seeds:
                seed_rows[name] = rows.add(*request.seeds[name])
            picked.ends[name] = [rows.count]
        seeds = {
            name: SeedIds(picked.rows[name].ids(), picked.rows[name].groups()) for name in seed_rows
        }
        samples = self._samples(request, seeds)
        disjoint = request.num_groups > 0
        listings = {
            name: listing(samples, name, source.size, disjoint)
            for name, source in self._graph.sets.items()
        }

        visibility = Visibility(self._indexed, seeds, request.rules)
        for name, rows in picked.rows.items():
            _add_visible(rows, name, listings[name], visibility)
            picked.ends[name].append(rows.count)
        context, nodes = self._node_maker.tables(picked, request.num_groups)
        bare = {name: table.without_columns() for name, table in nodes.items()}
        nodes = {
            name: self._with_node_columns(name, table, picked.rows[name], listings[name])
            for name, table in nodes.items()
        }
        induces = np.array([not sample.lists_edges for sample in samples], bool)
        edges = {
            name: self._edge_set(
                name, EdgesAmong(visibility, picked, name), listings[name], induces, bare
            )
            for name in self._graph.edges
        }
        batch = Batch.of(nodes, edges, context, disjoint=disjoint, time_unit=self._time_unit)
        return Sampled(with_own_refs(batch) if self._selection.has_refs else batch, seed_rows)

    def _samples(self, request: BatchRequest, seeds: Mapping[str, SeedIds]) -> list[CheckedSample]:
        """One for each example of a disjoint batch; else one, unless there are no examples."""
        if not request.num_groups:
            if not len(request.examples):
                return []
            return [self._call(Visibility(self._indexed, seeds, request.rules), request)]
        samples = []
        for group, visibility in enumerate(self._each_example(request, seeds)):
            own = request._replace(examples=request.examples[group : group + 1])
            samples.append(self._call(visibility, own))
        return samples

    def _call(self, visibility: Visibility, request: BatchRequest) -> CheckedSample:
        rng = np.random.Generator(bits_for(request.key, request.examples, "sample"))
        seeds = {name: own.ids.copy() for name, own in visibility.seeds.items()}
        sample = self._sampler.sample(VisibleGraph(visibility, rng), seeds, rng)
        return checked_sample(sample, self._graph, type(self._sampler).__name__)

    def _each_example(
        self, request: BatchRequest, seeds: Mapping[str, SeedIds]
    ) -> Iterator[Visibility]:
        """What each example of a disjoint batch sees, as if it were a batch of its own."""
        rules = request.rules
        hidden = {} if rules is None else rules.hidden
        count = request.num_groups
        seed_places = {name: _places_by_group(own.groups, count) for name, own in seeds.items()}
        pair_places = {name: _places_by_group(own.groups, count) for name, own in hidden.items()}
        for group in range(count):
            own_seeds = {
                name: SeedIds(seeds[name].ids[places[group]], NO_ROWS)
                for name, places in seed_places.items()
            }
            own_rules = None
            if rules is not None:
                own_pairs = {
                    name: Pairs(hidden[name].src[at[group]], hidden[name].dst[at[group]], NO_ROWS)
                    for name, at in pair_places.items()
                    if len(at[group])
                }
                cutoffs = None if rules.cutoffs is None else rules.cutoffs.of_group(group)
                own_rules = Rules(cutoffs, own_pairs, rules.between_seeds)
            yield Visibility(self._indexed, own_seeds, own_rules)

    def _with_node_columns(
        self, name: str, nodes: NodeSet, rows: Numbering, listed: Listing
    ) -> NodeSet:
        if not listed.columns:
            return nodes
        places = find_rows(listed.ids, rows.ids(), listed.groups, rows.groups())
        return nodes.replace(columns=_with_listed_columns(name, nodes.columns, listed, places))

    def _edge_set(
        self, name: str, among: EdgesAmong, listed: Listing, induces: Array, nodes: Nodes
    ) -> EdgeSet:
        """The listed edges, and all edges of the samples that `induces` marks."""
        edges = NO_EDGES
        places: Array = NO_ROWS
        if len(listed.ids):
            edges, places = among.listed(listed.ids, listed.groups)
        if induces.any():
            induced = among.all(None if induces.all() else induces)
            edges = edges.then(induced)
            places = np.concatenate([places, np.full(len(induced.ids), -1)])
        source = self._graph.edges[name]
        chosen = self._selection.sets[name]
        ids = edges.ids.astype(id_dtype(source.size))
        columns = _with_listed_columns(name, chosen.take(ids), listed, places)
        ends = source.src_set, source.dst_set
        src, dst = edges.src.copy(), edges.dst.copy()
        return edge_table(chosen, columns, ends, src, dst, ids, nodes, [len(ids)])


def _places_by_group(groups: Array, count: int) -> list[Array]:
    order = groups.argsort(kind="stable")
    bounds = offsets_of(np.bincount(groups, minlength=count)).tolist()
    return [order[bounds[group] : bounds[group + 1]] for group in range(count)]


def _add_visible(rows: Numbering, name: str, listed: Listing, visibility: Visibility) -> None:
    ids, groups = listed.ids, listed.groups
    visible = visibility.of_nodes(name, ids, groups)
    if visible is not None:
        ids = ids[visible]
        groups = groups[visible] if len(groups) else groups
    rows.add(ids, groups)


def _with_listed_columns(
    name: str, columns: dict[str, Column], listed: Listing, places: Array
) -> dict[str, Column]:
    """A table's columns, and the samples' entries at these places. The place -1 gives zeros."""
    columns = dict(columns)
    for key, column in listed.columns.items():
        if key in columns:
            raise ValueError(
                f"the Sample adds the column {key!r}, which {name!r} has; give it another name"
            )
        totals = [int(offsets[-1]) for offsets in column.levels()]
        with_zeros = column.padded([len(column) + 1, *totals])
        columns[key] = with_zeros.take(np.where(places < 0, len(column), places))
    return columns
