"""Predict something of whole graphs."""

from collections.abc import Iterator, Mapping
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
from graphfeed.ops.offset_columns import Place, offset_columns
from graphfeed.ops.regroup import regroup
from graphfeed.ops.selection import ColumnNames, tables_in
from graphfeed.ops.shapes import CONTEXT, Axis, set_axis
from graphfeed.ops.take import ComponentTaker
from graphfeed.tasks.components import ComponentsTask
from graphfeed.tasks.examples import (
    ExampleRows,
    KnownRows,
    PerExample,
    as_ids,
    as_source,
    own_copy,
)
from graphfeed.tasks.long_rows import value_counts
from graphfeed.tasks.withholding import Inputs, Labels, choose_inputs, without_own_labels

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
            out of the inputs, and reach every adapter under their own names. Where several sets
            have a name, give `{"graph": names, set: names}`.
        columns: As for `NodeTask`, and so is `withhold`.
    """

    graph: Graph

    def __init__(
        self,
        graph: Graph,
        ids: Any = None,
        *,
        labels: Any = None,
        targets: ColumnNames = (),
        columns: ColumnNames | Inputs | None = None,
        withhold: ColumnNames | None = None,
    ) -> None:
        source = as_source(graph)
        self._ids = as_ids(ids, source.num_components, "the context").astype(INT64)
        targets = _targets_by_table(source, targets)
        secrets = _secrets(source, _labels_by_table(source, labels, targets))
        self._inputs = choose_inputs(source, columns, secrets, withhold, tables_in(source))

        self.graph = graph = regroup(source)
        labels = own_copy(labels)
        given = _labels_by_table(graph, labels, targets)
        self._targets = targets
        self._has_graph_seeds = GRAPH in given
        examples = ExampleRows(graph.context, self._ids, len(self))
        self._graph_labels = {
            name: PerExample(own, examples, "labels") for name, own in given.pop(GRAPH, {}).items()
        }
        self._row_labels = {
            name: {key: graph.sets[name].column(column) for key, column in table.items()}
            for name, table in given.items()
        }
        self._labels = labels
        self._recipe = partial(
            GraphTask,
            graph,
            KnownRows(self._ids),
            labels=labels,
            targets=targets,
            columns=self._inputs,
        )
        self._selection = self._inputs.selection(graph)
        self._taker = ComponentTaker(graph, self._selection)
        self._time_unit = graph.finest_time_unit()
        self.example_bytes = self._estimate_bytes()

    def _estimate_bytes(self) -> float:
        sample, _ = self.fetch(np.arange(0, len(self), max(len(self) // SAMPLED_EXAMPLES, 1)))
        columns = [column for rows in sample.sets.values() for column in rows.columns.values()]
        return sum(column.nbytes for column in columns) / max(sample.num_components, 1)

    def __len__(self) -> int:
        return len(self._ids)

    def _details(self) -> list[str]:
        if self._targets:
            return [f"targets={[name for names in self._targets.values() for name in names]!r}"]
        if self._labels is None:
            return []
        return [f"labels={self._labels!r}" if isinstance(self._labels, str) else "labelled"]

    def fetch(self, examples: Array) -> tuple[Batch, None]:
        """These examples' graphs, end to end."""
        components = self._ids[examples]
        nodes, edges, context = self._taker.take(components)
        seeds = {}
        if self._has_graph_seeds:
            seeds[GRAPH] = self._graph_seeds(examples, components)
        for name, labels in self._row_labels.items():
            rows = nodes[name] if name in nodes else edges[name]
            seeds[name] = _row_seeds(name, rows, labels, self._targets.get(name, ()), examples)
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
            targets=self._targets.get(GRAPH, ()),
        )

    def settings(self) -> list[Any]:
        """The graph's sizes, and the components."""
        return [{name: rows.size for name, rows in self.graph.sets.items()}, self._ids]

    def sizes(self) -> dict[Axis, Array]:
        """What each example adds to each axis but those with a row an example."""
        ids = self._ids
        sizes = dict(_sizes_of_ragged(CONTEXT, self._selection.context.columns, ids, ids + 1))
        for name, labels in self._graph_labels.items():
            rows = np.arange(len(self)) if labels.ids is None else labels.ids
            sizes.update(
                _sizes_of_ragged(Axis("seeds", GRAPH), {name: labels.column}, rows, rows + 1)
            )
        for name, source in self._taker.sets.items():
            starts = source.offsets[ids]
            stops = source.offsets[ids + 1]
            sizes[set_axis(name)] = stops - starts
            for axis, columns in (
                (set_axis(name), source.chosen.columns),
                (Axis("seeds", name), self._row_labels.get(name, {})),
            ):
                sizes.update(_sizes_of_ragged(axis, columns, starts, stops, source.stored_rows))
        return sizes

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """A row per graph. Labels on nodes or edges have the rows of their set."""
        return {GRAPH: batch_size} if self._has_graph_seeds else {}


def _sizes_of_ragged(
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
        for level, counts in enumerate(value_counts(levels, first, last)):
            if stored_rows is not None:
                totals = offsets_of(counts)
                counts = totals[stops] - totals[starts]
            yield table.values(name, level), counts


def _targets_by_table(graph: Graph, given: ColumnNames) -> dict[str, tuple[str, ...]]:
    """The names of each seed table's targets."""
    tables: dict[str, str] = {}  # of each target
    by_table = given.items() if isinstance(given, Mapping) else [(None, given)]
    for given_table, names in by_table:
        for name in [names] if isinstance(names, str) else names:
            table = given_table or _table_with(graph, name, "targets")
            _check_target(graph, table, name)
            if tables.setdefault(str(name), table) != table:
                raise ValueError(
                    f"{name!r} is a target of both {tables[name]!r} and {table!r}, and adapters "
                    "know targets by name alone; rename one, or give labels={set: name}"
                )
    return {
        table: tuple(name for name in tables if tables[name] == table) for table in tables.values()
    }


def _check_target(graph: Graph, table: str, name: str) -> None:
    rows = graph.context if table == GRAPH else named(graph.sets, table, "set")
    named(rows.unread_columns(), name, "column")
    if name in RESERVED_NAMES:
        raise ValueError(
            f"a target cannot be called {listed(RESERVED_NAMES)}; rename the column, or give "
            f"labels={name!r}"
        )
    if name in rows.refs:
        raise ValueError(
            f"the target {name!r} holds row numbers, which differ from batch to batch; give each "
            "graph's own numbers, in a column that is not among the refs"
        )


def _secrets(graph: Graph, tables: Mapping[str, Mapping[str, Any]]) -> list[Labels]:
    """What must be kept out of the inputs."""
    with_offsets = [place for offsets in offset_columns(graph) for place in offsets.places]
    secrets = []
    for name, columns in tables.items():
        table = None if name == GRAPH else name
        for given in columns.values():
            if isinstance(given, str) and Place(table, given) in with_offsets:
                raise ValueError(
                    f"{given!r} is an index that PyG collates by its own rule, which labels and "
                    "targets would lose; leave it among the inputs and read it from gf.to_pyg's "
                    "result, or, for each graph's own numbers, copy it to a column of another name"
                )
            secrets.append(Labels(table, tables_in(graph)[table], given))
    return secrets


def _labels_by_table(
    graph: Graph, labels: Any, targets: Mapping[str, tuple[str, ...]]
) -> dict[str, dict[str, Any]]:
    """For each seed table's columns of labels, what was given: a column's name, or values."""
    if labels is not None and targets:
        raise ValueError("give labels or targets, not both")
    if targets:
        return {table: {name: name for name in names} for table, names in targets.items()}
    if isinstance(labels, str):
        labels = {_table_with(graph, labels, "labels"): labels}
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


def _table_with(graph: Graph, column: str, argument: str) -> str:
    """The seed table for a column: that of graphs if the context has it, else of its one set."""
    if column in graph.context:
        return GRAPH
    every = dict.fromkeys(name for rows in tables_in(graph).values() for name in rows)
    named(every, column, "column")
    derived = {name for name, edges in graph.edges.items() if edges.reverse_of}
    owners = [name for name, rows in graph.sets.items() if column in rows and name not in derived]
    mend = f"give {argument} as {{set: name}}"
    return only({name: name for name in owners}, f"{column!r} column", mend)


def _row_seeds(
    name: str,
    rows: NodeSet | EdgeSet,
    labels: Mapping[str, Column],
    targets: tuple[str, ...],
    examples: Array,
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
        targets=targets,
    )
