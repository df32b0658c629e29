"""A batch: a graph, plus where each row came from and what to predict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from graphfeed.arrays.checks import only
from graphfeed.arrays.columns import Column, take_values
from graphfeed.arrays.dense import take
from graphfeed.arrays.frozen import deferred
from graphfeed.graph.graph import Graph
from graphfeed.graph.picture import as_svg
from graphfeed.graph.sets import EdgeSet, Rows
from graphfeed.kernels.jit import Array

Table = TypeVar("Table", bound=Rows)
MOST_PICTURED = 150  # nodes, in a notebook
Function = Callable[[Array], Any]


def _taken_keys(keys: Any, rows: Array) -> Any:
    if isinstance(keys, tuple):
        return tuple(_taken_keys(end, rows) for end in keys)
    return None if keys is None else take_values(keys, rows)


def _components(nodes: Rows, rows: Array) -> Array:
    return take(nodes.component, rows)


def label_mask(label: Column | None) -> dict[str, Callable[[], Any]]:
    """The maker, if one is needed, of a seed table's mask: False where the label is missing."""
    return {"mask": label.present} if label is not None and label.may_lack_values else {}


class Seeds(Rows):
    """A row per prediction. Its columns point into the batch, and hold labels and times."""

    ARRAYS: ClassVar[tuple[str, ...]] = ("example", "mask")

    example: Array  # each row's example, as numbered by the task; -1 on filler
    by_member: tuple[str, ...] = ()  # where an example is a group: the columns that differ in it
    labelled: bool = False  # whether a link task was given labels
    corrupted: tuple[str, ...] = ()  # the ends in which a link task's negatives may differ

    def located(self, nodes: Mapping[str, Rows], count: int) -> "Seeds":
        """The table, knowing each row's component among the `count` that these nodes are in."""
        if count == 1:
            return self
        if self.refs:
            column, name = next(iter(self.refs.items()))
            homes = nodes[name].replace(_columns={})  # or the maker would keep the columns alive
            component = partial(_components, homes, self[column])
        else:
            component = self["graph"].view
        return self.replace({"component": component}, num_components=count, interleaved=True)

    def keys_of(self, rows: Array) -> Any:
        """The keys of some rows."""
        return _taken_keys(self.keys, rows)

    def take(self, rows: Array) -> "Seeds":
        """The given rows, in that order."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        fields = {"size": len(rows), "example": self.example[rows], "mask": self.mask[rows]}
        makers: dict[str, Callable[[], Any]] = {
            "keys": partial(self.keys_of, rows),
            "component": partial(_components, self, rows),
        }
        return self.replace(makers, _columns=columns, **fields)

    def whole_examples(self) -> tuple[Array, Array]:
        """The rows of the positives that lack no negative, and of those negatives, `[n, k]`."""
        count, real = int(self["positive"].sum()), int((self.example >= 0).sum()) or self.size
        negatives = np.arange(count, real if count else 0).reshape(
            count, (real - count) // count if count else 0
        )
        positives = np.flatnonzero(self.mask[:count] & self.mask[negatives].all(1))
        return positives, negatives[positives]

    @deferred
    def keys(self) -> Any:
        """Your own id of each seed; its row in the source graph where the set has no keys."""
        return None


class BlockEdges(EdgeSet):
    """The edges of one layer, sorted by destination: node `v` has `indptr[v]:indptr[v + 1]`."""

    ARRAYS: ClassVar[tuple[str, ...]] = (*EdgeSet.ARRAYS, "indptr")

    indptr: Array


@dataclass(frozen=True)
class Block:
    """What one layer of a model reads. Destinations are a prefix of sources, and sources a prefix
    of the batch's nodes."""

    edges: Mapping[str, BlockEdges]
    num_src: Mapping[str, int]
    num_dst: Mapping[str, int]

    @property
    def edge(self) -> BlockEdges:
        """The only edge set."""
        return only(self.edges, "edge set", "pick one with .edges[name]")


class Batch(Graph):
    """A graph that a task built for some of its examples."""

    seeds: Mapping[str, Seeds]
    disjoint: bool = False  # whether each example is a component of its own
    whole: bool = False  # whether those are whole graphs, not samples
    padded: bool = False
    mapped: bool = False  # whether its arrays may be anything but NumPy's
    time_unit: np.dtype[Any] | None = None  # the finest unit of the source graph's time columns

    @property
    def is_empty(self) -> bool:
        """Whether it was built for no examples."""
        return not self.context.size or not (self.whole or any(s.size for s in self.seeds.values()))

    @property
    def seed(self) -> Seeds:
        """The only table of seeds."""
        return only(self.seeds, "seed table", "pick one with .seeds[name]")

    @deferred
    def blocks(self) -> tuple[Block, ...]:
        """A block per layer, outermost first."""
        return ()

    def map(self, function: Function) -> "Batch":
        """The batch with `function` applied to each array. Keys stay as they are."""
        mapped = self.map_on_use(function)
        tables = [*mapped.sets.values(), *mapped.seeds.values(), mapped.context]
        for rows in tables + [edges for block in mapped.blocks for edges in block.edges.values()]:
            for name in rows.ARRAYS:
                getattr(rows, name)
        return mapped

    def map_on_use(self, function: Function) -> "Batch":
        """As `map`, but an array that is not worked out yet stays so until it is read."""

        def each(tables: Mapping[str, Table]) -> dict[str, Table]:
            return {name: rows.map(function) for name, rows in tables.items()}

        context = self.context.map(function)
        return self.with_sets(each, mapped=True, context=context, seeds=each(self.seeds))

    def with_sets(self, change: Callable[[Mapping[str, Any]], Any], **fields: Any) -> "Batch":
        """The batch with `change` applied to its nodes, its edges and each block's, when read."""
        bare = self.replace(nodes={}, seeds={})  # or the makers would keep the node columns alive
        makers: dict[str, Callable[[], Any]] = {
            "edges": lambda: change(bare.edges),
            "blocks": lambda: tuple(replace(b, edges=change(b.edges)) for b in bare.blocks),
        }
        ready = {name: maker() for name, maker in makers.items() if name in self.__dict__}
        return self.replace(makers, nodes=change(self.nodes), **fields, **ready)

    def to(self, device: Any, *, non_blocking: bool = False) -> "Batch":
        """The batch as torch tensors on `device`. Datetimes become int64."""
        from graphfeed.device.tensors import as_tensor

        return self.map_on_use(lambda array: as_tensor(array).to(device, non_blocking=non_blocking))

    def as_filler(self) -> "Batch":
        """The same batch with every seed masked, for a step that has no examples."""
        seeds = {
            name: rows.replace(
                example=np.full_like(rows.example, -1), mask=np.zeros(rows.size, bool)
            )
            for name, rows in self.seeds.items()
        }
        return self.replace(seeds=seeds)

    def _repr_html_(self) -> str:
        small = (
            not self.padded
            and 0 < sum(nodes.size for nodes in self.nodes.values()) <= MOST_PICTURED
        )
        return super()._repr_html_() + (as_svg(self) if small and not self.mapped else "")

    def _tables(self) -> list[tuple[str, str, Rows]]:
        return super()._tables() + [("seeds", *item) for item in self.seeds.items()]
