"""Predict something of whole graphs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.checks import named, only
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64, take
from graphfeed.graph.batch import Batch, Seeds, label_mask
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import EdgeSet, Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.pad import CONTEXT, Axis, levels
from graphfeed.ops.regroup import regroup
from graphfeed.ops.selection import ColumnNames, tables_in
from graphfeed.ops.take import Picker
from graphfeed.sampling.cutoffs import graph_unit
from graphfeed.tasks.components import ComponentsTask
from graphfeed.tasks.examples import PerExample, check_graph
from graphfeed.tasks.nodes import AsRows, as_ids
from graphfeed.tasks.withholding import Inputs, Labels, without_own_labels

GRAPH = "graph"


class GraphTask(ComponentsTask):
    """An example is a component of the graph: a molecule, say.

    Args:
        graph: The graph that holds them all.
        ids: The components, or a boolean mask over them. The default is all.
        labels: One per example, or a column's name: of the context if that has it, else of the one
            node or edge set that does. For several, `{"graph": labels, set: name}`. Named columns
            are kept out of the inputs.
        columns: As for `NodeTask`, and so is `withhold`.
    """

    graph: Graph

    def __init__(
        self,
        graph: Graph,
        ids: Any = None,
        *,
        labels: Any = None,
        columns: ColumnNames | None = None,
        withhold: ColumnNames | None = None,
    ) -> None:
        check_graph(graph)
        source = graph
        self.graph = graph = regroup(graph)
        self._ids = as_ids(ids, graph.num_components, "the context").astype(INT64)
        options = {"labels": labels, "columns": columns, "withhold": withhold}
        self._recipe = partial(GraphTask, graph, AsRows(self._ids), **options)
        given = _by_table(graph, labels)
        self._by_graph = GRAPH in given
        own = given.pop(GRAPH, None)
        self._label = (
            None if own is None else PerExample(own, graph.context, self._ids, len(self), "labels")
        )
        self._row_labels = {
            name: named(graph.sets, name, "set").column(column) for name, column in given.items()
        }
        secrets = [Labels(name, source.sets[name], column) for name, column in given.items()]
        if own is not None:
            secrets.append(Labels(None, source.context, own))
        inputs = Inputs(graph, columns, secrets, withhold, tables_in(graph))
        self._selection, self._visible_labels = inputs.selection, inputs.visible_labels
        self._time_unit = graph_unit(graph)
        self._picker = Picker(graph, self._selection)
        sample, _ = self.fetch(np.arange(0, len(self), max(len(self) // 64, 1)))
        gathered = [column for rows in sample.sets.values() for column in rows.columns.values()]
        self.example_bytes = sum(each.nbytes for each in gathered) / max(sample.num_components, 1)

    def __len__(self) -> int:
        return len(self._ids)

    def fetch(self, examples: Array) -> tuple[Batch, None]:
        """These examples' graphs, end to end."""
        components = self._ids[examples]
        nodes, edges, context = self._picker.pick(components)
        seeds = {}
        if self._by_graph:
            columns = {GRAPH: Column.of(np.arange(len(examples), dtype=INT32))}
            if self._label is not None:
                columns["label"] = self._label.take(examples)
            seeds[GRAPH] = Seeds.assemble(
                {"component": columns[GRAPH].values.view, **label_mask(columns.get("label"))},  # type: ignore[union-attr]
                size=len(examples),
                example=examples,
                keys=components,
                num_components=len(examples),
                _columns=columns,
            )
        for name, label in self._row_labels.items():
            seeds[name] = _row_seeds(name, nodes.get(name) or edges[name], label, examples)
        fields = {"nodes": nodes, "edges": edges, "context": context, "seeds": seeds}
        batch = Batch.assemble(
            {}, disjoint=True, whole=True, blocks=(), time_unit=self._time_unit, **fields
        )
        if self._visible_labels:
            batch = without_own_labels(batch, self._visible_labels)
        return batch, None

    def settings(self) -> list[Any]:
        """The graph's sizes, and the components."""
        return [{name: rows.size for name, rows in self.graph.sets.items()}, self._ids]

    def sizes(self) -> dict[Axis, Array]:
        """What each example adds to each axis but those with a row an example."""
        sizes: dict[Axis, Array] = {}

        def add_values(
            axis: Axis,
            columns: Mapping[str, Column],
            starts: Array,
            stops: Array,
            rows: Array | None,
        ) -> None:
            for name, column in columns.items():
                first, last = starts, stops
                for level, offsets in enumerate(levels(column.values)):
                    if rows is None:
                        first, last = take(offsets, first), take(offsets, last)
                        sizes[*axis, name, level] = last - first
                        continue
                    # An undirected set lists some rows twice.
                    first, last = (
                        take(offsets, each)
                        for each in ((rows, rows + 1) if not level else (first, last))
                    )
                    totals = np.concatenate([[0], (last - first).cumsum()])
                    sizes[*axis, name, level] = totals[stops] - totals[starts]

        add_values(CONTEXT, self._selection.context.columns, self._ids, self._ids + 1, None)
        if self._label is not None:
            rows = self._ids if self._label.name else np.arange(len(self))
            add_values(("seeds", GRAPH), {"label": self._label.column}, rows, rows + 1, None)
        for name, _, offsets, chosen, originals in self._picker.plans.values():
            starts, stops = offsets[self._ids], offsets[self._ids + 1]
            sizes["set", name] = stops - starts
            add_values(("set", name), chosen.columns, starts, stops, originals)
            if name in self._row_labels:
                add_values(
                    ("seeds", name), {"label": self._row_labels[name]}, starts, stops, originals
                )
        return sizes

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """A row per graph. Labels on nodes or edges have the rows of their set."""
        return {GRAPH: batch_size} if self._by_graph else {}


def _by_table(graph: Graph, labels: Any) -> dict[str, Any]:
    if isinstance(labels, Mapping):
        if not all(isinstance(value, str) for name, value in labels.items() if name != GRAPH):
            raise TypeError(
                "labels on nodes or edges must name a column; put the values in the graph"
            )
        return dict(labels) or {GRAPH: None}
    if not isinstance(labels, str) or labels in graph.context:
        return {GRAPH: labels}
    named(
        dict.fromkeys(n for rows in (graph.context, *graph.sets.values()) for n in rows),
        labels,
        "column",
    )
    owners = {
        name: name
        for name, rows in graph.sets.items()
        if labels in rows and not getattr(rows, "reverse_of", None)
    }
    return {only(owners, f"{labels!r} column", "give labels as {set: name}"): labels}


def _row_seeds(name: str, rows: Rows, label: Column, examples: Array) -> Seeds:
    """A seed for each node or edge."""
    columns, refs = {"node": Column.of(np.arange(rows.size, dtype=INT32))}, {"node": name}
    if isinstance(rows, EdgeSet):
        columns = {"src": Column.of(rows.src), "dst": Column.of(rows.dst)}
        refs = {"src": rows.src_set, "dst": rows.dst_set}
    columns["label"] = label.take(rows.ids)
    fields: dict[str, Any] = {
        "size": rows.size,
        "example": take(examples, rows.component),
        "refs": refs,
    }
    keys = getattr(rows, "keys", None)
    fields |= {"component": rows.component, "num_components": rows.num_components}
    return Seeds.assemble(
        label_mask(columns["label"]),
        keys=rows.ids if keys is None else keys,
        _columns=columns,
        **fields,
    )
