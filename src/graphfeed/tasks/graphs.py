"""Predict something of whole graphs."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.checks import listed, named, only
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64, offsets_of, take
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import GRAPH, LABEL, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.regroup import regroup
from graphfeed.ops.selection import ColumnNames, tables_in
from graphfeed.ops.shapes import CONTEXT, Axis, set_axis
from graphfeed.ops.take import ComponentTaker
from graphfeed.sampling.cutoffs import graph_unit
from graphfeed.tasks.components import ComponentsTask
from graphfeed.tasks.examples import (
    ExampleRows,
    KnownRows,
    PerExample,
    as_ids,
    as_source,
    own_copy,
)
from graphfeed.tasks.withholding import Labels, choose_inputs, without_own_labels

# Seed tables and adapters give these names a meaning of their own.
RESERVED_NAMES = (GRAPH, "node", "src", "dst", "positive", "time", "example", "mask", "index")
SAMPLED_EXAMPLES = 64  # from which the bytes of one are estimated


class GraphTask(ComponentsTask):
    """An example is a component of the graph: a molecule, say.

    Args:
        graph: The graph that holds them all.
        ids: The components, or a boolean mask over them. The default is all.
        labels: One per example, or a column's name: of the context if that has it, else of the one
            node or edge set that does. For several, `{"graph": labels, set: name}`. Named columns
            are kept out of the inputs.
        targets: Columns to predict, of any level, such as `["energy", "forces"]`. They are kept
            out of the inputs, and reach every adapter under their own names.
        columns: As for `NodeTask`, and so is `withhold`.
    """

    graph: Graph

    def __init__(
        self,
        graph: Graph,
        ids: Any = None,
        *,
        labels: Any = None,
        targets: str | Iterable[str] = (),
        columns: ColumnNames | None = None,
        withhold: ColumnNames | None = None,
    ) -> None:
        source = as_source(graph)
        self._ids = as_ids(ids, source.num_components, "the context").astype(INT64)
        targets = [targets] if isinstance(targets, str) else list(targets)
        # For each seed table, its columns of labels: by name there, what was given for them.
        given = _labels_by_table(source, labels, targets)
        secrets = [
            Labels(None, source.context, own)
            if name == GRAPH
            else Labels(name, source.sets[name], own)
            for name, table in given.items()
            for own in table.values()
        ]
        self._inputs = choose_inputs(source, columns, secrets, withhold, tables_in(source))

        self.graph = graph = regroup(source)
        labels = own_copy(labels)
        given = _labels_by_table(graph, labels, targets)
        self._has_graph_seeds = GRAPH in given
        examples = ExampleRows(graph.context, self._ids, len(self))
        self._graph_labels = {
            name: PerExample(own, examples, "labels") for name, own in given.pop(GRAPH, {}).items()
        }
        self._row_labels = {
            name: {key: graph.sets[name].column(column) for key, column in table.items()}
            for name, table in given.items()
        }
        self._options = {"labels": labels, "targets": targets, "columns": self._inputs}
        self._recipe = partial(GraphTask, graph, KnownRows(self._ids), **self._options)
        self._selection = self._inputs.selection(graph)
        self._taker = ComponentTaker(graph, self._selection)
        self._time_unit = graph_unit(graph)
        self.example_bytes = self._estimate_bytes()

    def _estimate_bytes(self) -> float:
        sample, _ = self.fetch(np.arange(0, len(self), max(len(self) // SAMPLED_EXAMPLES, 1)))
        columns = [column for rows in sample.sets.values() for column in rows.columns.values()]
        return sum(column.nbytes for column in columns) / max(sample.num_components, 1)

    def __len__(self) -> int:
        return len(self._ids)

    def _details(self) -> list[str]:
        labels, targets = self._options["labels"], self._options["targets"]
        details = [f"targets={targets!r}"] if targets else []
        if labels is not None:
            details.append(f"labels={labels!r}" if isinstance(labels, str) else "labelled")
        return details

    def fetch(self, examples: Array) -> tuple[Batch, None]:
        """These examples' graphs, end to end."""
        components = self._ids[examples]
        nodes, edges, context = self._taker.take(components)
        seeds = {}
        if self._has_graph_seeds:
            seeds[GRAPH] = self._graph_seeds(examples, components)
        for name, labels in self._row_labels.items():
            seeds[name] = _row_seeds(name, nodes.get(name) or edges[name], labels, examples)
        batch = Batch.of(
            nodes, edges, context, seeds, disjoint=True, whole=True, time_unit=self._time_unit
        )
        if self._inputs.visible_labels:
            batch = without_own_labels(batch, self._inputs.visible_labels)
        return batch, None

    def _graph_seeds(self, examples: Array, components: Array) -> Seeds:
        places = np.arange(len(examples), dtype=INT32)
        columns = {GRAPH: Column.of(places)}
        for name, labels in self._graph_labels.items():
            columns[name] = labels.take(examples)
        return Seeds.of(
            "graph",
            examples,
            columns,
            keys=components,
            component=places,
            num_components=len(examples),
            targets=_target_names(self._graph_labels),
        )

    def settings(self) -> list[Any]:
        """The graph's sizes, and the components."""
        return [{name: rows.size for name, rows in self.graph.sets.items()}, self._ids]

    def sizes(self) -> dict[Axis, Array]:
        """What each example adds to each axis but those with a row an example."""
        ids = self._ids
        sizes = dict(_value_counts(CONTEXT, self._selection.context.columns, ids, ids + 1))
        for name, labels in self._graph_labels.items():
            rows = np.arange(len(self)) if labels.ids is None else labels.ids
            sizes.update(_value_counts(Axis("seeds", GRAPH), {name: labels.column}, rows, rows + 1))
        for name, source in self._taker.sets.items():
            runs = source.offsets[ids], source.offsets[ids + 1], source.stored_rows
            sizes[set_axis(name)] = runs[1] - runs[0]
            sizes.update(_value_counts(set_axis(name), source.chosen.columns, *runs))
            sizes.update(_value_counts(Axis("seeds", name), self._row_labels.get(name, {}), *runs))
        return sizes

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """A row per graph. Labels on nodes or edges have the rows of their set."""
        return {GRAPH: batch_size} if self._has_graph_seeds else {}


def _value_counts(
    table: Axis,
    columns: Mapping[str, Column],
    starts: Array,
    stops: Array,
    stored_rows: Array | None = None,
) -> Iterator[tuple[Axis, Array]]:
    """For each level of each ragged column, the values in the rows from `starts` to `stops`.

    An undirected set lists some of its `stored_rows` twice, and the runs count in that list.
    """
    for name, column in columns.items():
        if not (levels := column.levels()):
            continue
        first, last = (starts, stops) if stored_rows is None else (stored_rows, stored_rows + 1)
        for level, offsets in enumerate(levels):
            first, last = take(offsets, first), take(offsets, last)
            counts = last - first
            if stored_rows is not None:
                totals = offsets_of(counts)
                counts = totals[stops] - totals[starts]
            yield table.values(name, level), counts


def _labels_by_table(graph: Graph, labels: Any, targets: list[str]) -> dict[str, dict[str, Any]]:
    if labels is not None and targets:
        raise ValueError("give labels or targets, not both")
    if targets:
        tables: dict[str, dict[str, Any]] = {}
        for name in targets:
            if name in RESERVED_NAMES:
                raise ValueError(
                    f"a target cannot be called {listed(RESERVED_NAMES)}; rename the column, or "
                    f"give labels={name!r}"
                )
            tables.setdefault(_table_with(graph, name), {})[str(name)] = name
        return tables
    if isinstance(labels, str):
        labels = {_table_with(graph, labels): labels}
    elif not isinstance(labels, Mapping) or not labels:
        labels = {GRAPH: None if isinstance(labels, Mapping) else labels}
    for name, given in labels.items():
        if name != GRAPH and not isinstance(given, str):
            raise TypeError(
                "labels on nodes or edges must name a column; put the values in the graph"
            )
        if name != GRAPH:
            named(graph.sets, name, "set")
    return {name: {} if given is None else {LABEL: given} for name, given in labels.items()}


def _table_with(graph: Graph, column: str) -> str:
    """The seed table for a column: that of graphs if the context has it, else of its one set."""
    if column in graph.context:
        return GRAPH
    every = dict.fromkeys(name for rows in tables_in(graph).values() for name in rows)
    named(every, column, "column")
    derived = {name for name, edges in graph.edges.items() if edges.reverse_of}
    owners = {n: n for n, rows in graph.sets.items() if column in rows and n not in derived}
    return only(owners, f"{column!r} column", "give labels as {set: name}")


def _target_names(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in labels if name != LABEL)


def _row_seeds(
    name: str, rows: NodeSet | EdgeSet, labels: Mapping[str, Column], examples: Array
) -> Seeds:
    """A seed for each node or edge."""
    keys = None
    if isinstance(rows, EdgeSet):
        columns = {"src": Column.of(rows.src), "dst": Column.of(rows.dst)}
        refs = {"src": rows.src_set, "dst": rows.dst_set}
    else:
        columns = {"node": Column.of(np.arange(rows.size, dtype=INT32))}
        refs = {"node": name}
        keys = rows.keys
    for key, column in labels.items():
        columns[key] = column.take(rows.ids)
    return Seeds.of(
        "edge" if isinstance(rows, EdgeSet) else "node",
        take(examples, rows.component),
        columns,
        refs=refs,
        keys=rows.ids if keys is None else keys,
        component=rows.component,
        num_components=rows.num_components,
        targets=_target_names(labels),
    )
