"""A task's examples: numbered through its target sets, with their labels."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from graphfeed.arrays.checks import listed, named, only
from graphfeed.arrays.columns import Column, as_column
from graphfeed.arrays.dense import NO_ROWS
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.pad import CONTEXT, Axis
from graphfeed.ops.selection import Selection
from graphfeed.sampling.plan import Plan, Sampler
from graphfeed.tasks.long_rows import LongRows, long_rows

T = TypeVar("T")


def check_graph(graph: Any) -> None:
    """Refuse anything but a graph."""
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph is a {type(graph).__name__}; make a gf.Graph, "
            "with Graph.from_edges, gf.open or a gf.from_... function"
        )


def plan_of(sampler: Any, graph: Graph, seed_sets: Collection[str]) -> Plan:
    """The plan of a sampler, for seeds of these node sets."""
    if not isinstance(sampler, Sampler):
        raise TypeError(f"sampler is {sampler!r}; give one such as gf.Neighbors([15, 10])")
    plan = sampler.lower(graph)
    if plan.misses(graph, seed_sets):
        raise ValueError(
            f"the sampler draws no edge for seeds of {listed(seed_sets)}, since none of its edge "
            "sets leads there; follow edges the other way with direction=, or make an edge set "
            "with reverse='a_name'"
        )
    return plan


def by_set(given: Any, sets: Mapping[str, T], kind: str, what: str) -> dict[str, Any]:
    """Targets as `{set: value}`. A bare value is for the only set."""
    if not isinstance(given, Mapping):
        only(sets, kind, f"give {what} as {{set: {what}}}")
        return {next(iter(sets)): given}
    if not given:
        raise ValueError(f"{what} names no set; choose from: {listed(sets)}")
    for name in given:
        named(sets, name, kind)
    return dict(given)


def per_target(given: Any, targets: Mapping[str, Any], what: str) -> dict[str, Any]:
    """Labels or times as `{set: value}`. A column's name, one value or None holds for every set."""
    if isinstance(given, Mapping):
        if given.keys() != targets.keys():
            raise ValueError(f"{what} is for {listed(given)}; give it for {listed(targets)}")
        return dict(given)
    if len(targets) > 1 and not isinstance(given, str) and np.iterable(given):
        raise ValueError(f"the examples are of several sets; give {what} as {{set: {what}}}")
    return dict.fromkeys(targets, given)


def long_inputs(
    selection: Selection, batch_size: int, seeds: Mapping[str, int], ids: Mapping[str, Array]
) -> dict[Axis, LongRows]:
    """The long rows of a sampled task's inputs. A batch has up to `seeds` seeds of each node set.

    Where examples are disjoint a node counts once for each, and `ids` are the examples' seeds.
    """
    found = dict(long_rows(CONTEXT, selection.context.columns, batch_size))
    for name, chosen in selection.sets.items():
        found.update(long_rows(("set", name), chosen.columns, seeds.get(name, 0)))
        if name in ids:
            for axis, own in long_rows(("set", name), chosen.columns, seeds[name], ids[name]):
                found[axis] = max(found[axis], LongRows(found[axis].longest, own.among_seeds))
    return found


class PerExample:
    """A value for each example of one set: an array, or a column of the set's own rows."""

    def __init__(self, given: Any, rows: Rows, ids: Array | None, count: int, what: str) -> None:
        self.name = given if isinstance(given, str) else None
        if self.name is not None:
            self.column = rows.column(self.name)
            self._ids = ids
            return
        self.column, self._ids = as_column(given, what), None
        if len(self.column) != count:
            raise ValueError(
                f"{what} has {len(self.column):,} entries for {count:,} examples; "
                "give one per example, or the name of a column"
            )

    def long_rows(self, table: str, seeds: int) -> dict[Axis, LongRows]:
        """Those of ragged labels, in a seed table of up to `seeds` rows."""
        return dict(long_rows(("seeds", table), {"label": self.column}, seeds, self._ids))

    def take(self, local: Array) -> Column:
        """The values of these examples, numbered within their set."""
        return self.column.take(local if self._ids is None else self._ids[local])


class Sections:
    """Examples are numbered through the target sets, one set after another."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.bounds: dict[str, tuple[int, int]] = {}
        self.total = 0
        for name, count in counts.items():
            self.bounds[name] = self.total, self.total + count
            self.total += count

    def split(self, examples: Array, grouped: bool) -> Iterator[tuple[str, Array, Array, Array]]:
        """For each set: its name, its examples, their numbers within it, and, if `grouped`, their
        places in the batch."""
        for name, (start, stop) in self.bounds.items():
            if len(self.bounds) == 1:
                places = np.arange(len(examples), dtype=np.int32) if grouped else NO_ROWS
                yield name, examples, examples, places
            else:
                places = np.flatnonzero((start <= examples) & (examples < stop)).astype(np.int32)
                own = examples[places]
                yield name, own, own - start, places if grouped else NO_ROWS
