"""Predict links, or something of edges."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from graphfeed.arrays.checks import as_flag
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import NO_ROWS
from graphfeed.arrays.times import TimeUnit
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import LABEL, RELATION, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import ColumnNames
from graphfeed.sampling.eligible import Pairs, Rules, SeedIds
from graphfeed.sampling.sampler import Sampler
from graphfeed.tasks import link_checks
from graphfeed.tasks.examples import Section, as_source, by_set, per_target
from graphfeed.tasks.link_negatives import LinkNegatives, Twin
from graphfeed.tasks.link_targets import DrawnLinks, Links, LinkTargets, each_pair_apart
from graphfeed.tasks.mirrors import MirrorFinder, MirrorNames, declared_mirrors
from graphfeed.tasks.nodes import seed_keys
from graphfeed.tasks.sampled import Options, SampledTask
from graphfeed.tasks.splits import LinkPart
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.timing import ALL, TimedSection


class _Positives(NamedTuple):
    """Where negatives are examples too: each example's positive pair."""

    src: Array
    dst: Array
    is_own: Array  # whether the example is that pair
    relations: Array | None


class LinkTask(SampledTask):
    """An example is a pair of nodes, its negatives, and the neighborhood sampled around them all.

    Args:
        graph: The graph to sample from.
        pairs: `(src, dst)`, or a part of `split_links`. With several edge sets, `{set: pairs}`,
            as the parts of a split of several sets are.
        sampler: Such as `gf.Neighbors([10, 10])`.
        labels: One per pair, or the name of an edge column, which is then kept out of the inputs.
        time: One per pair, one value, a column's name, or `"all"` to ignore the graph's times. The
            default is a part's own times.
        columns: As for `NodeTask`, and so are `withhold`, `unit`, `timeless` and `label_delay`.
        negatives: A `Negatives`; or fixed ones: `[pairs, k]` destinations, or `(src, dst)` of that
            shape, where None keeps the positive's end. Lists may differ in length.
        hide_targets: Keep the edges between each pair's ends from being drawn.
        mirrors: Other sets that hold the targets' pairs, and so must hide them too; with several
            target sets, `{set: names}`. A declared reverse, or a set of exactly those pairs
            swapped, needs no mention. The default for a part is that of its split.
    """

    def __init__(
        self,
        graph: Graph,
        pairs: Any,
        sampler: Sampler,
        *,
        labels: Any = None,
        time: Any = None,
        columns: ColumnNames | None = None,
        negatives: Any = None,
        hide_targets: bool = True,
        mirrors: MirrorNames | None = None,
        withhold: ColumnNames | None = None,
        unit: TimeUnit | None = None,
        timeless: str | Iterable[str] = (),
        label_delay: Any = None,
    ) -> None:
        graph = as_source(graph)
        self._targets = _as_targets(graph, pairs)
        self._hides_targets = as_flag(hide_targets, "hide_targets")
        self._mirrors = self._find_mirrors(graph, mirrors)
        self._split_with = _sets_split_with(graph, self._targets.values())
        mirror_sets = {*chain.from_iterable(self._mirrors.values()), *self._split_with}
        self._sets_with_pairs = mirror_sets
        given_labels = per_target(labels, self._targets, "labels")
        for name, own in given_labels.items():
            link_checks.check_labels_are_current(self._targets[name], own)
        options = Options(labels, time, columns, withhold, unit, timeless)
        super().__init__(graph, sampler, self._targets, options, mirror_sets, label_delay)
        given_negatives = per_target(negatives, self._targets, "negatives")
        for name, own in given_negatives.items():
            self._targets[name].set_relation(own, self._inputs.label_columns[name])
        self._negatives = {
            name: self._negatives_for(name, own) for name, own in given_negatives.items()
        }
        for targets in self._targets.values():
            link_checks.check_future_is_guarded(targets, self._timing)
        if self._hides_targets:
            for name, own in given_labels.items():
                are_edges = bool(self._inputs.label_columns[name])
                link_checks.check_edges_are_not_history(
                    self._targets[name], own, are_edges, self._timing
                )
            self._bound.prepare_hiding(mirror_sets)
        self._only_end: Literal["src", "dst"] | None = None
        self._positives: dict[str, _Positives] = {}
        self._recipe = self._remake(
            {name: targets.pairs for name, targets in self._targets.items()},
            self._options,
            {name: own.given for name, own in self._negatives.items()},
        )

    def _find_mirrors(self, graph: Graph, given: MirrorNames | None) -> dict[str, dict[str, bool]]:
        finder = MirrorFinder(graph)
        found = {}
        for name, declared in declared_mirrors(given, self._targets).items():
            part = self._targets[name].part
            if declared is None and (part is not None or not self._hides_targets):
                declared = [] if part is None else list(part.mirrors)
            found[name] = finder.mirrors_of(name, declared)
        return found

    def _hidden_sets(self) -> Collection[str]:
        return self._sets_with_pairs if self._hides_targets else ()

    def _negatives_for(self, name: str, given: Any) -> LinkNegatives:
        twins = {
            other: Twin(self._targets[other], swapped)
            for other, swapped in self._mirrors[name].items()
            if other in self._targets and other != name
        }
        negatives = LinkNegatives(self._targets[name], given, self._timing, twins)
        has_ragged_labels = name in self._labels and self._labels[name].column.levels()
        if given is not None and has_ragged_labels:
            raise TypeError("negatives get the label 0, so give labels that are numbers")
        return negatives

    def _remake(self, pairs: Any, options: Options, negatives: Any) -> "partial[LinkTask]":
        """The call that makes a task like this one, of these pairs."""
        return partial(
            LinkTask,
            self.graph,
            pairs,
            self.sampler,
            negatives=negatives,
            hide_targets=self._hides_targets,
            mirrors={name: list(own) for name, own in self._mirrors.items()},
            **options._asdict(),
        )

    def _details(self) -> list[str]:
        k = max(self.negatives_each().values())
        return [*super()._details(), f"negatives={k}"] if k else super()._details()

    def around(self, end: Literal["src", "dst"]) -> Self:
        """The task that samples round only one end of each pair, apart."""
        return self._changed(_disjoint=True, _only_end=end)

    def with_negatives_as_examples(self, streams: Streams) -> "LinkTask":
        """The task whose examples are these positives and, after them, one epoch's negatives."""
        pairs, labels, times, positives = {}, {}, {}, {}
        for section in self._sections.split(np.arange(len(self)), False):
            name = section.name
            drawn = self._draw(section, streams)
            src, dst, owners, mask = drawn.links
            seeds = self._seeds(drawn, src, dst).take(np.flatnonzero(mask))
            pairs[name] = seeds["src"], seeds["dst"]
            labels[name] = seeds.column(LABEL)
            times[name] = ALL if drawn.times is None else seeds["time"]
            positives[name] = _Positives(
                src=src[owners[mask]],
                dst=dst[owners[mask]],
                is_own=seeds["positive"],
                relations=None if self._targets[name].relations is None else seeds[RELATION],
            )
        options = self._options._replace(labels=labels, time=times, unit=None)
        task = self._remake(pairs, options, None)()
        return task._changed(_positives=positives, _split_with=self._split_with)

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """Any batch may be all of one set."""
        return {name: batch_size * (1 + own.k) for name, own in self._negatives.items()}

    def negatives_each(self) -> dict[str, int]:
        """Those of each target set."""
        return {name: own.k for name, own in self._negatives.items()}

    def _most_seed_nodes(self, batch_size: int) -> dict[str, int]:
        most: dict[str, int] = {}
        for targets in self._targets.values():
            negatives = self._negatives[targets.name]
            ends = [nodes.node_set for nodes in targets.seed_nodes()]
            for name in ends:
                both_are_new = self._bound.separates_pairs or negatives.draws_pairs
                new_ends = ends.count(name) if both_are_new else 1  # a negative's
                each = ends.count(name) + negatives.k * new_ends
                most[name] = max(most.get(name, 0), batch_size * each)
        return most

    def most_components(self, batch_size: int) -> int:
        """One for each disjoint example; else every one that the pairs' ends may lie in."""
        if self._bound.separates_pairs:
            return max(self.most_seeds(batch_size).values())
        if self._disjoint or self.graph.num_components == 1:
            return super().most_components(batch_size)
        return batch_size * max(own.most_components() for own in self._negatives.values())

    def settings(self) -> list[Any]:
        """As for any sampled task, and what is hidden, and the negatives."""
        negatives = [value for own in self._negatives.values() for value in own.settings()]
        hiding = [self._hides_targets, self._mirrors, *self._split_with]
        return [*super().settings(), *hiding, *negatives]

    def _labels_to_blank(self) -> Mapping[str | None, list[str]]:
        return {} if self._hides_targets else super()._labels_to_blank()

    def _draw(self, section: Section, streams: Streams) -> DrawnLinks:
        times = self._timing.of(section.name, section.numbers) if self._timing.time_rules else None
        links = self._negatives[section.name].links(section, times, streams)
        return DrawnLinks(section, times, links)

    def _build(self, examples: Array, streams: Streams) -> Batch:
        """Draw negatives, then sample around every end with the targets hidden."""
        parts = [self._draw(own, streams) for own in self._sections.split(examples, self._disjoint)]
        grouped = parts
        if self._bound.separates_pairs:
            grouped, examples = each_pair_apart(parts, examples)
        seed_ids: dict[str, list[SeedIds]] = {}
        for part in grouped:
            groups = part.section.groups
            groups = groups[part.links.positives] if len(groups) else NO_ROWS
            for node_set, ids in self._ends(part):
                seed_ids.setdefault(node_set, []).append(SeedIds(ids, groups))
        joined = {name: SeedIds(*_joined(own)) for name, own in seed_ids.items()}
        batch, seed_rows = self._sample(joined, examples, streams, self._rules(grouped))
        # Each node set's seed rows are in the order in which the ends were listed above.
        used = dict.fromkeys(seed_ids, 0)
        seeds = {}
        for part in parts:
            rows = []
            for node_set, ids in self._ends(part):
                rows.append(seed_rows[node_set][used[node_set] : used[node_set] + len(ids)])
                used[node_set] += len(ids)
            seeds[part.section.name] = self._seeds(part, *rows)
        return self._with_seeds(batch, seeds)

    def _ends(self, part: DrawnLinks) -> list[tuple[str, Array]]:
        """The node set and the ids to sample around, for `src` and for `dst`."""
        edges = self._targets[part.section.name].edges
        src = edges.src_set, part.links.src
        dst = edges.dst_set, part.links.dst
        if self._only_end is None:
            return [src, dst]
        return [src, src] if self._only_end == "src" else [dst, dst]

    def _hidden_pairs(self, parts: list[DrawnLinks]) -> dict[str, Pairs]:
        """By edge set: the examples' own pairs, as that set would hold them."""
        hidden: dict[str, list[Pairs]] = {}
        by_ends: dict[tuple[str, str], list[Pairs]] = {}  # for the sets that were split as one
        for part in parts:
            edges = self._targets[part.section.name].edges
            for as_given in self._own_pairs(part):
                swapped = Pairs(as_given.dst, as_given.src, as_given.groups)
                if part.section.name in self._split_with:
                    by_ends.setdefault((edges.src_set, edges.dst_set), []).append(as_given)
                    by_ends.setdefault((edges.dst_set, edges.src_set), []).append(swapped)
                for name, is_swapped in self._mirrors[part.section.name].items():
                    if name in self._split_with and part.section.name in self._split_with:
                        continue
                    if edges.src_set == edges.dst_set:
                        hidden.setdefault(name, []).extend((as_given, swapped))
                    else:
                        hidden.setdefault(name, []).append(swapped if is_swapped else as_given)
        if by_ends:
            joined = {ends: Pairs(*_joined(own)) for ends, own in by_ends.items()}
            for name, ends in self._split_with.items():
                if ends in joined:
                    hidden.setdefault(name, []).append(joined[ends])
        return {name: Pairs(*_joined(own)) for name, own in hidden.items()}

    def _own_pairs(self, part: DrawnLinks) -> list[Pairs]:
        """The pairs of one target set whose edges the batch hides."""
        section, _, links = part
        targets = self._targets[section.name]
        has_relations = targets.relation is not None or section.name in self._split_with
        if has_relations and not targets.held_out:
            # Another relation may join a negative's ends, and nothing is seen to join a positive's.
            # A model would learn to tell them apart by that, so the negatives' edges go too.
            groups = section.groups[links.positives] if len(section.groups) else section.groups
            pairs = [Pairs(links.src, links.dst, groups)]
        else:
            count = len(section.examples)
            pairs = [Pairs(links.src[:count], links.dst[:count], section.groups)]
        if self._positives and not self._bound.separates_pairs:
            # Hide the positive edge too; otherwise node degree leaks the label.
            src, dst, *_ = self._positives[section.name]
            pairs.append(Pairs(src[section.numbers], dst[section.numbers], section.groups))
        return pairs

    def _rules(self, parts: list[DrawnLinks]) -> Rules:
        timed = [
            TimedSection(section.groups, times, False)
            for section, times, _ in parts
            if times is not None
        ]
        return Rules(
            self._timing.cutoffs(timed),
            self._hidden_pairs(parts) if self._hides_targets else {},
            between_seeds=self._only_end is None and not self._positives,
        )

    def _seeds(self, part: DrawnLinks, src_rows: Array, dst_rows: Array) -> Seeds:
        (name, examples, numbers, _), times, links = part
        targets = self._targets[name]
        positive = np.zeros(len(links.src), bool)
        positive[: len(examples)] = True
        columns = {
            "src": Column.of(src_rows),
            "dst": Column.of(dst_rows),
            "positive": Column.of(
                self._positives[name].is_own[numbers] if self._positives else positive
            ),
            LABEL: self._label(part, positive),
        }
        if times is not None:
            columns["time"] = Column.of(times.take(links.positives))
        relations = self._positives[name].relations if self._positives else targets.relations
        if relations is not None:
            columns[RELATION] = Column.of(relations[numbers].take(links.positives))
        (src_set, _), (dst_set, _) = self._ends(part)
        nodes = self.graph.nodes[targets.edges.src_set], self.graph.nodes[targets.edges.dst_set]
        return Seeds.of(
            "link",
            examples.take(links.positives),
            columns,
            refs={"src": src_set, "dst": dst_set},
            keys=partial(_pair_keys, *nodes, links),
            mask=links.mask,
            labelled=name in self._labels,
            corrupted=self._negatives[name].corrupted,
        )

    def _label(self, part: DrawnLinks, positive: Array) -> Column:
        """A positive's own label or 1.0, and 0 for each negative."""
        name = part.section.name
        if name not in self._labels:
            return Column.of(positive.astype(np.float32))
        label = self._labels[name].take(part.section.numbers[part.links.positives])
        if isinstance(label.values, np.ndarray):
            label.values[~positive] = 0
        if label.valid is not None:
            label.valid[~positive] = True
        return label


def _as_targets(graph: Graph, pairs: Any) -> dict[str, LinkTargets]:
    if isinstance(pairs, LinkPart):
        pairs = {pairs.edge_set: pairs}
    sets = graph.edges
    if not isinstance(pairs, Mapping):  # a derived reverse does not make bare pairs ambiguous
        sets = {name: edges for name, edges in sets.items() if not edges.reverse_of}
    given = by_set(pairs, sets, "edge set", "pairs")
    return {name: LinkTargets(graph, name, own) for name, own in given.items()}


def _sets_split_with(graph: Graph, targets: Iterable[LinkTargets]) -> dict[str, tuple[str, str]]:
    """The graph's sets that were split as one with the targets, and the node sets of their ends."""
    # The parts of one split share one list, which is read once.
    lists = {
        id(each.part.split_with): each.part.split_with for each in targets if each.part is not None
    }
    return {
        name: (graph.edges[name].src_set, graph.edges[name].dst_set)
        for name in chain.from_iterable(lists.values())
        if name in graph.edges
    }


def _pair_keys(sources: NodeSet, destinations: NodeSet, links: Links) -> tuple[Any, Any]:
    return seed_keys(sources, links.src), seed_keys(destinations, links.dst)


def _joined(parts: Any) -> Any:
    """Tuples of arrays as one such tuple."""
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))
