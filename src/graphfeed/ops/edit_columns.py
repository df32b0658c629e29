"""Add, replace and drop columns. Every other column stays where it is, unread."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.columns import Column, as_columns
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import BlockEdges
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import AnyGraph, Graph
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import GRAPH, LABEL, Seeds
from graphfeed.graph.triplet_set import holds_triplets
from graphfeed.graph.validation import Tables, with_marked_aliases
from graphfeed.ops.arguments import check_on_host, check_triplets_may_go
from graphfeed.ops.concat import same_vocabulary

Table = TypeVar("Table", bound=Rows)
Changes: TypeAlias = dict[str, Column | None]  # to one table; None drops a column

CONTEXT = "context"  # unless a set has that name
SEEDS = "seeds"  # likewise


def with_columns(graph: AnyGraph, columns: Mapping[str, Mapping[str, Any]]) -> AnyGraph:
    """See `Graph.with_columns`."""
    check_on_host(graph, "with_columns")
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns is a {type(columns).__name__}; give {{set: {{name: column}}}}")
    if isinstance(graph, Batch) and graph.seeds:
        columns, labels = _split_off_labels(graph, columns)
        if labels:
            graph = graph.replace(seeds=_with_labels(graph, labels))
    nodes = dict(graph.nodes)
    context = graph.context
    edge_changes: dict[str, Changes] = {}
    for name, data in columns.items():
        if name in nodes:
            nodes[name] = _changed(nodes[name], _checked(graph, name, nodes[name], data))
            if holds_triplets(name, graph.nodes[name]) and not holds_triplets(name, nodes[name]):
                check_triplets_may_go(graph)
                del nodes[name]  # without its two edges, a row is no triplet
        elif name == CONTEXT and name not in graph.edges:
            context = _changed(context, _checked(graph, name, context, data))
        else:
            if name not in graph.edges:  # for the error, which lists every name
                named({**graph.sets, CONTEXT: context}, name, "set")
            changes = _checked(graph, name, graph.edges[name], data)
            for sharing in _sets_sharing_rows(graph, name):
                _merge(edge_changes.setdefault(sharing, {}), changes, name)

    if isinstance(graph, Batch) and not edge_changes:  # its edges may not be worked out yet
        return graph.replace(nodes=nodes, context=context)
    edges = dict(graph.edges)
    for name, changes in edge_changes.items():
        edges[name] = _changed(edges[name], changes)
    if isinstance(graph, Batch):
        blocks = graph.changed_blocks(partial(_changed_block, edge_changes, graph.padded))
        return graph.replace(nodes=nodes, edges=edges, context=context, blocks=blocks)
    nodes, edges, context = with_marked_aliases(Tables(nodes, edges, context))
    backend = None if edge_changes else graph.backend  # it knows the edges as they are stored
    return graph.replace(nodes=nodes, edges=edges, context=context, backend=backend)


def _split_off_labels(
    batch: Batch, columns: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The new inputs by set, and the new labels by name.

    A withheld target that is given under the name of its own set is no new input: that would leak.
    """
    inputs = {}
    labels: dict[str, Any] = {}
    sets = batch.sets
    for name, data in columns.items():
        seeds = batch.seeds.get(GRAPH if name == CONTEXT else name)
        if not isinstance(data, Mapping):
            inputs[name] = data
        elif name == SEEDS and name not in sets:
            labels.update(data)
        elif seeds is not None and seeds.targets:
            table = sets.get(name, batch.context)
            withheld = [key for key in data if key in seeds.targets and key not in table]
            labels.update({key: data[key] for key in withheld})
            inputs[name] = {key: values for key, values in data.items() if key not in withheld}
        else:
            inputs[name] = data
    return inputs, labels


def _with_labels(batch: Batch, labels: Mapping[str, Any]) -> dict[str, Seeds]:
    """The seed tables, with each label or target replaced in the table that has it."""
    seeds = dict(batch.seeds)
    for key, values in labels.items():
        homes = [name for name, table in seeds.items() if key in table.targets]
        if key == LABEL:
            homes = [name for name, table in seeds.items() if not table.targets]
        if len(homes) != 1:
            raise ValueError(
                f"{key!r} is the label or a target of {len(homes)} seed tables; give a name that "
                "just one has, or make new tables for with_seeds"
            )
        if values is None:
            raise ValueError(f"{key!r} cannot be dropped from the seeds; leave it out of the task")
        table = seeds[homes[0]]
        column = as_columns({key: values}, table.size, f"the seeds of {homes[0]!r}")[key]
        seeds[homes[0]] = table.with_labels({key: _writable(column, values)})
    return seeds


def _checked(graph: Graph, name: str, table: Rows, data: Any) -> Changes:
    if not isinstance(data, Mapping):
        raise TypeError(
            f"the columns of {name!r} are a {type(data).__name__}; give {{set: {{name: column}}}}"
        )
    changes: Changes = {}
    for key, values in data.items():
        if values is None:
            named(table.unread_columns(), key, f"column in {name!r} called")
            if key == table.time and not isinstance(graph, Batch):
                raise ValueError(
                    f"{key!r} holds the times of {name!r}, without which a task would see the "
                    "future; leave it out of batches with the task's columns=, or make a new set"
                )
            changes[key] = None
            continue
        if key == table.time or key in table.refs:
            raise ValueError(f"{key!r} holds the times or refs of {name!r}; make a new set")
        column = as_columns({key: values}, table.size, repr(name))[key]
        old = table.unread_columns().get(key)
        if old is not None and len(old.origins) == 1 and not column.origins and not column.home:
            # Labels that are cast or filled in are still the labels.
            column = column.replace(origins=old.origins)
        if old is not None and old.role and not column.role and _has_rank_of(column, old):
            # Points that are moved are still points.
            column = column.opened().replace(role=old.role)
        changes[str(key)] = _writable(column, values) if isinstance(graph, Batch) else column
    return changes


def _has_rank_of(column: Column, old: Column) -> bool:
    values = column.values
    return isinstance(values, np.ndarray) and values.ndim == len(old.values.shape)


def _writable(column: Column, given: Any) -> Column:
    """The column as a batch holds it: the caller's own array where that will do, else a copy."""
    is_writable = type(given) is np.ndarray and given.flags.carray
    if is_writable and column.is_plain and column.values.dtype == given.dtype:
        return column.replace(values=given)
    return column.opened().map(np.array)


def _sets_sharing_rows(graph: Graph, name: str) -> list[str]:
    twin = graph.edges[name].twin
    if twin is None or graph.edges[twin].size != graph.edges[name].size:  # padded differently
        return [name]
    return [name, twin]


def _merge(known: Changes, changes: Changes, set_name: str) -> None:
    for key, column in changes.items():
        if key in known and not _equal(known[key], column):
            raise ValueError(
                f"{set_name!r} shares its columns with its reverse, but the two were given "
                f"different values for {key!r}; use two names"
            )
        known[key] = column


def _equal(one: Column | None, other: Column | None) -> bool:
    if one is None or other is None:
        return one is other
    if not same_vocabulary(one.opened(), other.opened()):
        return False
    if one.values is other.values and one.valid is other.valid:
        return True
    ours = [array.tobytes() for array in one.opened().arrays()]
    theirs = [array.tobytes() for array in other.opened().arrays()]
    return one.layout() == other.layout() and ours == theirs


def _changed(table: Table, changes: Changes) -> Table:
    merged = {**table.unread_columns(), **changes}
    return table.with_only({name: each for name, each in merged.items() if each is not None})


def _changed_block(
    edge_changes: Mapping[str, Changes], padded: bool, name: str, edges: BlockEdges
) -> BlockEdges:
    if name not in edge_changes:
        return edges
    rows = edges.edge_rows[edges.mask] if padded else edges.edge_rows
    changes: Changes = {}
    for key, column in edge_changes[name].items():
        if column is None:
            changes[key] = None
        elif padded:
            changes[key] = _padded_like(column.take(rows), column, edges)
        else:
            changes[key] = column.take(rows)
    return _changed(edges, changes)


def _padded_like(real: Column, whole: Column, block: EdgeSet) -> Column:
    """A block's real rows and then zeros. Lists get as much room as in the whole edge set."""
    room = [
        max(int(ours[-1]), int(theirs[-1]))
        for ours, theirs in zip(real.levels(), whole.levels(), strict=True)
    ]
    return real.padded([block.size, *room])
