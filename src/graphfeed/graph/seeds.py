"""Seed tables: what a batch is to predict."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, Unpack

import numpy as np

from graphfeed.arrays.checks import as_integers, as_numpy, as_rows, named, only
from graphfeed.arrays.columns import Column, as_columns
from graphfeed.arrays.dense import INT32, INT64, take
from graphfeed.arrays.frozen import FrozenDict, Lazy, lazy, new_object, set_field
from graphfeed.arrays.ragged import take_values
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import NO_REFS, Rows, RowsChanges
from graphfeed.kernels.jit import Array

# What a row is of, and the columns that point at it:
#   "node"   a node:                                          "node"
#   "link"   a pair of nodes that may or may not be an edge:  "src", "dst", and "positive"
#   "edge"   an edge of a whole graph:                        "src", "dst"
#   "graph"  a component:                                     "graph"
SeedKind: TypeAlias = Literal["node", "link", "edge", "graph"]
LABEL = "label"
RELATION = "relation"  # the column of a link's relation, where its task names one
GRAPH = "graph"  # the name of a table of that kind, and of its column


class SeedChanges(RowsChanges, total=False):
    example: Lazy[Array]
    keys: Lazy[Any]
    by_member: tuple[str, ...]
    targets: tuple[str, ...]


class Seeds(Rows):
    """A row per prediction. Its columns point into the batch, and hold labels and times.

    A task of your own makes one with `for_nodes`, `for_links` or `for_graphs`, and gives it to
    `batch.with_seeds`.
    """

    ARRAYS: ClassVar[tuple[str, ...]] = ("example", "mask")
    MAIN_ARRAYS: ClassVar[tuple[str, ...]] = ("example",)
    ROLES: ClassVar[tuple[str, ...]] = (
        *Rows.ROLES,
        *("kind", "targets", "by_member", "labelled", "corrupted"),
    )

    kind: SeedKind
    targets: tuple[str, ...] = ()  # columns of labels that go by their own names
    by_member: tuple[str, ...] = ()  # where an example is a group: the columns that differ in it
    labelled: bool = False  # whether a link task was given labels
    corrupted: tuple[str, ...] = ()  # the ends in which a link task's negatives may differ
    _set_name: str | None = None  # as a user gave it, until the table is in a batch

    def __init__(self) -> None:
        raise TypeError("make seeds with Seeds.for_nodes, Seeds.for_links or Seeds.for_graphs")

    @classmethod
    def for_nodes(
        cls, rows: Any, example: Any, label: Any = None, *, node_set: str | None = None
    ) -> Self:
        """Seeds that are nodes.

        Args:
            rows: Each seed's row in the batch.
            example: Each seed's example, as the task numbers them.
            label: Each seed's label. A seed whose label is missing is masked.
            node_set: Their node set, if the batch has several.
        """
        return cls._unbound("node", node_set, example, {"node": rows}, {LABEL: label})

    @classmethod
    def for_links(
        cls,
        src: Any,
        dst: Any,
        example: Any,
        label: Any = None,
        *,
        positive: Any = None,
        edge_set: str | None = None,
    ) -> Self:
        """Seeds that are pairs of nodes.

        Args:
            src: The row of each pair's source in the batch.
            dst: That of its destination.
            example: Each pair's example, as the task numbers them.
            label: Each pair's label. The default is 1.0 for a positive and 0.0 for a negative.
            positive: False for negatives, which follow the positives. The default is none.
            edge_set: The edge set that the pairs would be in, if the batch has several.
        """
        src = as_integers(src, "src")
        marks = np.ones(len(src), bool) if positive is None else as_numpy(positive, "positive")
        if not marks.size:  # an empty list has no dtype
            marks = marks.astype(bool)
        if marks.dtype != bool or marks.ndim != 1 or (marks[1:] > marks[:-1]).any():
            raise ValueError("give positive as booleans, with every True before the first False")
        data = {"positive": marks, LABEL: marks.astype(np.float32) if label is None else label}
        seeds = cls._unbound("link", edge_set, example, {"src": src, "dst": dst}, data)
        corrupted = () if marks.all() else ("src", "dst")
        return seeds._copy_with({"labelled": label is not None, "corrupted": corrupted})

    @classmethod
    def for_graphs(cls, example: Any, label: Any = None) -> Self:
        """A seed for each of a batch's components, in order. The arguments are as for nodes."""
        example = as_integers(example, "example")
        pointers = {GRAPH: np.arange(len(example))}
        return cls._unbound("graph", GRAPH, example, pointers, {LABEL: label})

    @classmethod
    def _unbound(
        cls,
        kind: SeedKind,
        set_name: str | None,
        example: Any,
        pointers: Mapping[str, Any],
        data: Mapping[str, Any],
    ) -> Self:
        example = as_integers(example, "example").astype(INT64)
        given = {name: as_integers(rows, name) for name, rows in pointers.items()}
        given |= {name: values for name, values in data.items() if values is not None}
        columns = as_columns(given, len(example), "example")
        own = {name: column.opened().map(np.array) for name, column in columns.items()}
        return cls.of(kind, example, own).for_set(set_name)

    @classmethod
    def of(
        cls,
        kind: SeedKind,
        example: Array,
        columns: dict[str, Column],
        *,
        refs: Mapping[str, str] = NO_REFS,
        keys: Lazy[Any] = None,
        mask: Lazy[Array] | None = None,
        component: Lazy[Array] | None = None,
        num_components: int = 1,
        targets: tuple[str, ...] = (),
        labelled: bool = False,
        corrupted: tuple[str, ...] = (),
    ) -> Self:
        """From fields that are known to be right. A row whose labels are all missing is masked."""
        labels = [columns[name] for name in targets] if targets else []
        if LABEL in columns:
            labels.append(columns[LABEL])
        for label in labels:
            if label.may_lack_values:
                mask = partial(_has_a_label, labels, mask)
                break
        seeds = new_object(cls)
        state = {
            "kind": kind,
            "size": len(example),
            "_columns": columns,
            "refs": refs if type(refs) is FrozenDict else FrozenDict(refs),
            "num_components": num_components,
            "interleaved": True,
            "targets": targets,
            "labelled": labelled,
            "corrupted": corrupted,
            "_example": example,
            "_keys": keys,
            "_mask": mask,
            "_component": component,
        }
        set_field(seeds, "__dict__", state)
        return seeds

    def replace(self, **changes: Unpack[SeedChanges]) -> Self:
        """The table with other fields, unchecked."""
        return self._copy_with(changes)

    @lazy
    def example(self) -> Array:
        """Each row's example, as numbered by the task; -1 on padding."""
        raise NotImplementedError("every constructor gives this")

    @lazy
    def keys(self) -> Any:
        """Your own id of each seed; its row in the source graph where the set has no keys."""
        return None

    def keys_of(self, rows: Array) -> Any:
        """The keys of some rows."""
        if isinstance(self.keys, tuple):  # a pair's two ends
            return tuple(None if end is None else take_values(end, rows) for end in self.keys)
        return None if self.keys is None else take_values(self.keys, rows)

    def field_at(self, rows: Array, name: str) -> Any:
        """As for any table, and the keys too."""
        return self.keys_of(rows) if name == "keys" else super().field_at(rows, name)

    def located(self, nodes: Mapping[str, NodeSet], num_components: int) -> Self:
        """The table, knowing each row's component among those that these nodes are in."""
        if self.kind == "graph":
            component: Lazy[Array] = self[GRAPH]
        else:
            end = "node" if self.kind == "node" else "src"
            home = nodes[self.refs[end]].without_columns()
            component = partial(home.component_of, self[end])
        return self.replace(component=component, num_components=num_components)

    def label_columns(self) -> dict[str, Column]:
        """What the seeds are to predict: their label and their targets."""
        return {name: self.column(name) for name in (LABEL, *self.targets) if name in self}

    def with_labels(self, labels: Mapping[str, Column]) -> Self:
        """The table with its label, or some of its targets, replaced. Masked rows stay masked."""
        every = {**self.label_columns(), **labels}
        mask = _has_a_label(list(every.values()), self.mask)
        return self.replace(columns={**self._columns, **labels}, mask=mask)

    def for_set(self, name: str | None) -> Self:
        """The table, meant for the set of this name in the batch that it is given to."""
        return self._copy_with({"_set_name": name})

    def bound(self, batch: Graph) -> tuple[str, Self]:
        """A user's table, checked against a batch's sets; and its name there."""
        name, refs = self._name_and_refs(batch)
        columns = self.columns
        keys: Lazy[Any]
        if self.kind == "graph":
            if self.size != batch.num_components:
                raise ValueError(
                    f"there are {self.size:,} seeds for {batch.num_components:,} graphs; "
                    "give one each"
                )
            columns[GRAPH] = Column.of(np.arange(self.size, dtype=INT32))
            keys = batch.context.ids
        else:
            ends = []
            for end, node_set in refs.items():
                nodes = batch.nodes[node_set]
                rows = as_rows(self[end], nodes.size, end, f"{node_set!r} in the batch")
                columns[end] = Column.of(rows.astype(INT32))
                ends.append(_End(nodes.without_columns(), rows))
            keys = partial(_keys_in_batch, ends)
        seeds = self.replace(columns=columns, refs=refs, keys=keys)
        return name, seeds.located(batch.nodes, batch.num_components)

    def _name_and_refs(self, batch: Graph) -> tuple[str, dict[str, str]]:
        """The set that the table is for, and the node set that each of its pointers is into."""
        if self.kind == "graph":
            return GRAPH, {}
        name = self._set_name or self.refs.get("node")
        if self.kind == "node":
            if name is None:
                names = {each: each for each in batch.main_node_sets()}
                name = only(names, "node set", "give the seeds node_set=")
            named(batch.nodes, name, "node set")
            return name, {"node": name}
        if name is None:
            names = {each: each for each in batch.edges if batch.base_of(each) == each}
            name = only(names, "edge set", "give the seeds edge_set=")
        edges = named(batch.edges, name, "edge set")
        return name, {"src": edges.src_set, "dst": edges.dst_set}

    def examples_with_negatives(self) -> tuple[Array, Array]:
        """The rows of the positives that have a negative, and of their negatives, `[n, k]`.

        Where examples have unequal counts, some of the negatives are masked.
        """
        num_positives = int(self["positive"].sum())
        num_real = int((self.example >= 0).sum()) or self.size  # a filler has no examples
        negatives_each = (num_real - num_positives) // num_positives if num_positives else 0
        negative_rows = num_positives + np.arange(num_positives * negatives_each)
        negatives = negative_rows.reshape(num_positives, negatives_each)
        has_negatives = self.mask[negatives].any(1) | (negatives_each == 0)
        positives = np.flatnonzero(self.mask[:num_positives] & has_negatives)
        return positives, negatives[positives]


def _has_a_label(labels: list[Column], mask: Lazy[Array] | None) -> Array:
    present = labels[0].present()
    for label in labels[1:]:
        present |= label.present()
    if mask is None:
        return present
    return present & (mask() if callable(mask) else mask)


class _End(NamedTuple):
    """The nodes that one of a seed table's columns points at."""

    nodes: NodeSet
    rows: Array

    def keys(self) -> Any:
        keys = self.nodes.keys_of(self.rows)
        return take(self.nodes.ids, self.rows) if keys is None else keys


def _keys_in_batch(ends: list[_End]) -> Any:
    return ends[0].keys() if len(ends) == 1 else tuple(end.keys() for end in ends)
