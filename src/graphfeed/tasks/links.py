"""Predict links, or something of edges."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain, product
from typing import Any, Self

import numpy as np

from graphfeed.arrays.checks import as_flag
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, NO_ROWS
from graphfeed.arrays.times import TimeUnit
from graphfeed.graph.batch import Batch, Seeds
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.ops.pad import Axis
from graphfeed.ops.selection import ColumnNames
from graphfeed.sampling.eligible import Pairs, Rules
from graphfeed.sampling.plan import Sampler
from graphfeed.sampling.subgraphs import Subgraphs
from graphfeed.tasks.examples import (
    PerExample,
    Sections,
    by_set,
    check_graph,
    long_inputs,
    per_target,
    plan_of,
)
from graphfeed.tasks.link_targets import LinkTargets
from graphfeed.tasks.long_rows import LongRows
from graphfeed.tasks.mirrors import MirrorNames, declared_mirrors, mirrors_of
from graphfeed.tasks.nodes import seed_keys
from graphfeed.tasks.splits import LinkPart
from graphfeed.tasks.task import Streams, Task
from graphfeed.tasks.timing import Timing
from graphfeed.tasks.withholding import Inputs, Labels, without_own_labels


class LinkTask(Task):
    """An example is a pair of nodes, its negatives, and the neighborhood sampled around them all.

    Args:
        graph: The graph to sample from.
        pairs: `(src, dst)`, or a part of `split_links`. With several edge sets, `{set: pairs}`.
        sampler: Such as `gf.Neighbors([10, 10])`.
        labels: One per pair, or the name of an edge column, which is then kept out of the inputs.
        time: One per pair, one value, a column's name, or `"all"` to ignore the graph's times. The
            default is a part's own times.
        columns: As for `NodeTask`, and so are `withhold`, `unit` and `timeless`.
        negatives: A `Negatives`; or fixed ones: `[pairs, k]` destinations, or `(src, dst)` of that
            shape, where None keeps the positive's end.
        hide_targets: Keep the edges between each pair's ends from being drawn.
        mirrors: Other sets that hold the targets' pairs, and so must hide them too; with several
            target sets, `{set: names}`. A declared reverse, or a set of exactly those pairs
            swapped, needs no mention. The default for a part is that of its split.
    """

    graph: Graph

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
    ) -> None:
        check_graph(graph)
        self.graph = graph
        options = {"labels": labels, "time": time, "columns": columns, "negatives": negatives}
        options |= {"mirrors": mirrors, "withhold": withhold, "unit": unit, "timeless": timeless}
        self._recipe = partial(
            LinkTask, graph, pairs, sampler, hide_targets=hide_targets, **options
        )
        if isinstance(pairs, LinkPart):
            pairs = {pairs.edge_set: pairs}
        declared = {name: edges for name, edges in graph.edges.items() if not edges.reverse_of}
        given = by_set(
            pairs, graph.edges if isinstance(pairs, Mapping) else declared, "edge set", "pairs"
        )
        ends = [(graph.edges[name].src_set, graph.edges[name].dst_set) for name in given]
        plan = plan_of(sampler, graph, dict.fromkeys(chain.from_iterable(ends)))
        self._targets = {name: LinkTargets(graph, name, value) for name, value in given.items()}
        self._sections = Sections({name: len(each.src) for name, each in self._targets.items()})
        labels = per_target(labels, given, "labels")
        self._labels = {
            name: PerExample(value, *self._targets[name].source(value), "labels")
            for name, value in labels.items()
            if value is not None
        }
        times = per_target(time, given, "time")
        times = {name: self._targets[name].time if t is None else t for name, t in times.items()}
        sources = {name: self._targets[name].source(value) for name, value in times.items()}
        self._timing = Timing(graph, plan, times, sources, unit, timeless)
        hide_targets = as_flag(hide_targets, "hide_targets")
        all_mirrors = {}
        for name, names in declared_mirrors(mirrors, given).items():
            known = self._targets[name].mirrors if hide_targets else ()
            all_mirrors[name] = mirrors_of(graph, name, known if names is None else names)
        for name, value in per_target(negatives, given, "negatives").items():
            swaps = all_mirrors[name]
            twins = {
                other: (self._targets[other], swaps[other])
                for other in swaps
                if other in given and other != name
            }
            self._targets[name].set_negatives(value, self._timing, twins)
            labelled = self._labels.get(name)
            if (
                value is not None
                and labelled
                and not isinstance(labelled.column.values, np.ndarray)
            ):
                raise TypeError("negatives get the label 0, so give labels that are numbers")
        self._mirrors = all_mirrors if hide_targets else {}
        late = (
            self._timing.precedes(
                name, graph.nodes[getattr(graph.edges[name], f"{end}_set")], getattr(target, end)
            )
            for name, target in self._targets.items()
            for end in ("src", "dst")
        )
        self._disjoint = plan.disjoint or self._timing.varies or any(late)
        secrets = [
            Labels(name, self._targets[name].source(None)[0], labels[name]) for name in self._labels
        ]
        seed_tables = set(chain.from_iterable(all_mirrors.values()))
        inputs = Inputs(graph, columns, secrets, withhold, seed_tables)
        self._selection = selection = inputs.selection
        self._visible_labels = {} if hide_targets else inputs.visible_labels
        self._subgraphs = Subgraphs(graph, plan, selection, timed=self._timing.clock is not None)
        chosen = {"context": selection.context, **selection.sets}
        self._options: dict[str, Any] = {"sampler": sampler, "hide_targets": hide_targets}
        self._options["mirrors"] = {name: list(each) for name, each in all_mirrors.items()}
        self._options["timeless"] = timeless
        self._options["columns"] = {name: list(each.columns) for name, each in chosen.items()}
        self._only_end: str | None = None
        # Where negatives are examples: each one's positive pair, and whether it is that pair.
        self._origins: dict[str, tuple[Array, Array, Array]] = {}
        self._subgraphs.walker.prepare_hiding({n for each in self._mirrors.values() for n in each})
        self.takes_all_edges = plan.takes_all_edges

    def apart(self) -> Self:
        """The task with each example in a component of its own."""
        return self._changed(_disjoint=True)

    def around(self, end: str) -> Self:
        """The task that samples round only the `"src"` or the `"dst"` of each pair, apart."""
        return self._changed(_disjoint=True, _only_end=end)

    def with_negatives_as_examples(self, keys: Streams) -> "LinkTask":
        """The task whose examples are these positives and, after them, one epoch's negatives."""
        pairs, labels, times, origins = {}, {}, {}, {}
        for name, own, local, _ in self._sections.split(np.arange(len(self)), False):
            given = self._timing.of(name, local) if self._timing.clock else None
            src, dst, owners, mask = self._targets[name].rows(local, own, given, keys)
            seeds, kept = (
                self._seeds(name, own, local, given, src, dst, owners, mask),
                np.flatnonzero(mask),
            )
            pairs[name], labels[name] = (src[kept], dst[kept]), seeds.column("label").take(kept)
            origins[name] = src[owners[kept]], dst[owners[kept]], seeds["positive"][kept]
            times[name] = "all" if given is None else seeds["time"][kept]
        task = LinkTask(self.graph, pairs, labels=labels, time=times, **self._options)
        return task._changed(_origins=origins, _visible_labels=self._visible_labels)

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """Any batch may be all of one set."""
        return {name: batch_size * (1 + each.k) for name, each in self._targets.items()}

    def most_components(self, batch_size: int) -> int:
        """One for each disjoint example; else every one that the pairs' ends may lie in."""
        if self._disjoint or self.graph.num_components == 1:
            return batch_size if self._disjoint else 1
        return batch_size * max(each.most_components() for each in self._targets.values())

    def longest_rows(self, batch_size: int) -> dict[Axis, LongRows]:
        """Those of the inputs and of the labels."""
        seeds: dict[str, int] = {}
        ends: dict[str, list[Array]] = {}
        for name, target in self._targets.items():
            edges = self.graph.edges[name]
            for node_set, ids in ((edges.src_set, target.src), (edges.dst_set, target.dst)):
                sides = 2 if edges.src_set == edges.dst_set else 1
                seeds[node_set] = max(seeds.get(node_set, 0), batch_size * (sides + target.k))
                ends.setdefault(node_set, []).append(ids)
        repeated = {name: np.concatenate(ids) for name, ids in ends.items() if self._disjoint}
        found = long_inputs(self._selection, batch_size, seeds, repeated)
        for name, labels in self._labels.items():
            found |= labels.long_rows(name, batch_size)
        return found

    def settings(self) -> list[Any]:
        """The graph's sizes, the plan, and the pairs with their negatives and times."""
        sizes = {name: rows.size for name, rows in self.graph.sets.items()}
        found = [sizes, self._subgraphs.walker.plan.settings(), self._mirrors]
        for name, target in self._targets.items():
            found += [name, target.src, target.dst, *target.negatives]
        return [*found, *self._timing.times.values()]

    def __len__(self) -> int:
        return self._sections.total

    def build(self, examples: Array, keys: Streams) -> Batch:
        """Draw negatives, then sample around every end with the targets hidden."""
        roots: dict[str, list[tuple[Array, Array]]] = {}
        hidden: dict[str, list[Pairs]] = {}
        tables, timed = {}, []
        for name, own, local, places in self._sections.split(examples, self._disjoint):
            target, edges = self._targets[name], self.graph.edges[name]
            times = self._timing.of(name, local) if self._timing.clock else None
            src, dst, owners, mask = target.rows(local, own, times, keys)
            groups = places[owners] if len(places) else NO_ROWS
            ends = [(edges.src_set, src), (edges.dst_set, dst)]
            if self._only_end is not None:
                ends = [ends[self._only_end == "dst"]] * 2
            for node_set, ids in ends:
                roots.setdefault(node_set, []).append((ids, groups))
            concealed = [(src[: len(own)], dst[: len(own)])]
            if self._origins:  # or a degree one lower would tell a positive from its negatives
                concealed.append((self._origins[name][0][local], self._origins[name][1][local]))
            for (one, other), (mirror, swapped) in product(
                concealed, self._mirrors.get(name, {}).items()
            ):
                both_ways = Pairs(one, other, places), Pairs(other, one, places)
                ways = both_ways if edges.src_set == edges.dst_set else [both_ways[swapped]]
                hidden.setdefault(mirror, []).extend(ways)
            if times is not None:
                timed.append((places, times, False))
            tables[name] = self._seeds(name, own, local, times, src, dst, owners, mask)
            tables[name].refs = {"src": ends[0][0], "dst": ends[1][0]}
        moments = self._timing.moments(timed)
        rules = Rules(
            moments,
            {name: Pairs(*_joined(parts)) for name, parts in hidden.items()},
            self._only_end is None and not self._origins,
        )
        joined = {name: _joined(parts) for name, parts in roots.items()}
        walk = self._subgraphs.walker.walk(joined, examples, keys.epoch, rules, keys.depth)
        used = dict.fromkeys(roots, 0)
        for seeds in tables.values():
            for end, node_set in seeds.refs.items():
                start = used[node_set]
                used[node_set] += seeds.size
                seeds._columns[end] = Column.of(walk.seed_rows[node_set][start : used[node_set]])
        batch = self._subgraphs.batch(walk, len(examples) * self._disjoint, tables)
        return without_own_labels(batch, self._visible_labels) if self._visible_labels else batch

    def _seeds(
        self,
        name: str,
        examples: Array,
        local: Array,
        times: Array | None,
        src: Array,
        dst: Array,
        owners: Array,
        mask: Array,
    ) -> Seeds:
        """A target set's seed table; its ends are still those of the source graph."""
        edges, positive = self.graph.edges[name], np.arange(len(owners), dtype=INT32) < len(local)
        label = Column.of(positive.astype(np.float32))
        if name in self._labels:
            label = self._labels[name].take(local[owners])
            if isinstance(label.values, np.ndarray):
                label.values[len(local) :] = 0
            if label.valid is not None:
                label.valid[len(local) :] = True
            if label.may_lack_values:
                mask = mask & label.present()
        columns = {
            "src": Column.of(src),
            "dst": Column.of(dst),
            "positive": Column.of(self._origins[name][2][local] if self._origins else positive),
            "label": label,
        }
        if times is not None:
            columns["time"] = Column.of(times[owners])
        ends = (self.graph.nodes[edges.src_set], src), (self.graph.nodes[edges.dst_set], dst)
        return Seeds.assemble(
            {"keys": partial(_pair_keys, ends)},
            size=len(owners),
            example=examples[owners],
            mask=mask,
            labelled=name in self._labels,
            corrupted=self._targets[name].corrupted,
            refs={"src": edges.src_set, "dst": edges.dst_set},
            _columns=columns,
        )


def _pair_keys(ends: Any) -> tuple[Any, ...]:
    return tuple(seed_keys(*end) for end in ends)


def _joined(parts: Any) -> Any:
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))
