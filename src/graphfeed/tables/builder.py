"""Build a graph from tables: open them all, then read nodes, links, edges and the context."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.checks import listed
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, NO_ROWS, pieces
from graphfeed.arrays.frozen import FrozenDict
from graphfeed.arrays.keys import KeyIndex, KeysAfter
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.ragged import Ragged
from graphfeed.arrays.times import is_dated
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.validation import time_dtypes
from graphfeed.kernels.jit import Array
from graphfeed.tables.column_names import KeyName
from graphfeed.tables.edge_reader import SIDES, EdgeReader, end_of
from graphfeed.tables.joins import Nodes
from graphfeed.tables.key_checks import refuse_float_twins, refuse_null_words
from graphfeed.tables.key_columns import KeyColumn
from graphfeed.tables.link_times import TIME, Pointers, heirs_among, inherited_times
from graphfeed.tables.links import ForeignKey, foreign_keys, link_edges, read_pointers
from graphfeed.tables.named_sets import (
    EarlierKeys,
    Namers,
    new_nodes,
    nodes_after,
    refuse_misspelled_sets,
)
from graphfeed.tables.node_reader import NodeReader, NodeRows, earlier_times, key_column
from graphfeed.tables.open_tables import OpenTable, SetColumns
from graphfeed.tables.opener import Opener
from graphfeed.tables.own_dates import refuse_own_dates
from graphfeed.tables.partitioned_keys import JoinedKeys, Use
from graphfeed.tables.problems import Problems
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import DroppedEdgesWarning, EdgeTable, NodeTable, Table
from graphfeed.tables.spellings import spellings_of
from graphfeed.tables.workspace import Workspace


class Sets(NamedTuple):
    """Sets that no graph has checked against each other. No reverse set is among them."""

    nodes: dict[str, NodeSet]
    edges: dict[str, EdgeSet]


class Builder:
    """One build. Every table is opened first, so that a wrong name is refused early.

    Rows and codes follow those of an `earlier` graph. With `only_new`, the tables hold rows that
    it lacks, and the sets have only those.

    Each step that goes through `workspace.map` may run on a worker, with a copy of the builder.
    """

    def __init__(
        self,
        nodes: Mapping[str, NodeTable],
        edges: Mapping[str, EdgeTable],
        workspace: Workspace,
        earlier: Graph | None = None,
        only_new: bool = False,
    ) -> None:
        self._workspace = workspace
        self._only_new = only_new
        self._before = dict(earlier.nodes) if earlier is not None and only_new else {}
        self._opener = Opener(workspace, earlier, only_new)
        # A table is taken out of these as it is read, which frees its memory.
        self._node_tables, self._joined_tables, self._edge_tables = self._opener.open(nodes, edges)
        self._specs = {name: table.spec for name, table in self._node_tables.items()}
        self._keys = foreign_keys(self._specs)
        self._linking = {key.node_set: self._source_of(key.node_set) for key in self._keys}
        self._table_rows: dict[str, Array | None] = {}
        self._check_heirs()

        namers = self._namers()
        self._nodes: dict[str, Nodes] = {}
        for name, own in namers.items():
            table = self._specs.get(name)
            if earlier is not None and name in earlier.nodes:
                old = earlier.nodes[name]
                self._nodes[name] = nodes_after(name, old, table, own, workspace.space, only_new)
            else:
                self._nodes[name] = new_nodes(name, table, own, workspace.space)
        self._other_keys = self._indexes_by_other_columns()
        self._without_table = self._nodes.keys() - self._specs.keys()
        self._may_have_null_words = {} if only_new else self._keyed_by_text_files(namers)
        used = {key.target for key in self._keys}
        for each in self._edge_tables.values():
            used |= {each.spec.src[0], each.spec.dst[0]}
        if not only_new:
            refuse_misspelled_sets(self._specs, used)

    def _source_of(self, name: str) -> Source:
        source = self._node_tables[name].source
        assert source is not None
        return source

    def _check_heirs(self) -> None:
        """A table with dates of its own inherits a time only if the user says so."""
        specs = self._specs
        timed = {
            name
            for name, spec in specs.items()
            if any(table.time is not None for table in (spec, *spec.join))
        }
        links: dict[str, list[Pointers]] = {}
        for key in self._keys:
            if key.node_set not in timed and specs[key.node_set].inherit_time is not False:
                unread = Pointers(key.edge_set, key.target, NO_ROWS)
                links.setdefault(key.node_set, []).append(unread)
        for name in heirs_among(links, timed):
            if specs[name].inherit_time is None:
                refuse_own_dates(name, specs[name], self._linking[name])

    def _namers(self) -> dict[str, Namers]:
        """For each node set, the columns that name its nodes, in the order of their reading."""
        namers: dict[str, Namers] = {name: {} for name in self._node_tables}
        for name, table in self._node_tables.items():
            labels = [None, *(("join", at) for at in range(len(self._joined_tables[name])))]
            for label, each in zip(labels, [table, *self._joined_tables[name]], strict=True):
                if (column := key_column(each)) is not None:
                    namers[name][label] = column
        for key in self._keys:
            if key.to is None:
                column = key.column(Problems(self._linking[key.node_set]))
                namers.setdefault(key.target, {})[key.edge_set, "link"] = column
        for name, edges in self._edge_tables.items():
            assert edges.source is not None
            for side in SIDES:
                node_set, column = end_of(edges.spec, side, Problems(edges.source))
                namers.setdefault(node_set, {})[name, side] = column
        return namers

    def _indexes_by_other_columns(self) -> dict[tuple[str, KeyName | None], Nodes]:
        """One for each node set and columns that links name in place of its key."""
        namers: dict[tuple[str, KeyName | None], Namers] = {}
        for key in self._keys:
            if key.to is not None:
                own: Namers = {None: KeyColumn(key.to, Problems(self._source_of(key.target)))}
                column = key.column(Problems(self._linking[key.node_set]))
                namers.setdefault((key.target, key.to), own)[key.edge_set] = column
        return {
            (name, by): new_nodes(name, self._specs[name], own, self._workspace.space, by)
            for (name, by), own in namers.items()
        }

    def _keyed_by_text_files(self, namers: Mapping[str, Namers]) -> dict[str, str]:
        """The node sets whose keys a text file gives without `null`, each with that file."""
        files = {}
        for name, own in namers.items():
            for label, column in own.items():
                source = column.problems.source
                defines = label is None or name in self._without_table
                is_text = source.parts[0].separator is not None
                if defines and is_text and getattr(source.table, "null", None) is None:
                    files[name] = source.parts[0].label
        return files

    def partition_keys(self, count: int) -> None:
        """Join every key column beforehand, in that many partitions."""
        for name, namers in self._namers().items():
            nodes = self._nodes[name]
            if nodes.index is None:
                continue
            uses = {
                label: Use(column, defines=label is None or nodes.grows)
                for label, column in namers.items()
            }
            if nodes.earlier is not None and nodes.earlier.keys is not None:
                uses = {"earlier": Use(EarlierKeys(nodes.earlier.keys), defines=True), **uses}
            nodes.index = JoinedKeys(self._workspace, nodes.kind, uses, count)
            nodes.grows = False

    def graph(self, context: Table | None) -> Graph:
        """The graph, its arrays in the workspace."""
        sets = self.sets()
        table = None if context is None else self._opener.open_context(context)
        (graph,) = self._workspace.map(partial(_assembled, table), [sets])
        return graph

    def sets(self) -> Sets:
        """The graph's node sets and edge sets."""
        workspace = self._workspace
        self._enter_earlier_keys()
        columns = {}
        for read in workspace.map(self._read_nodes, list(self._node_tables)):
            name = read.nodes.name
            self._nodes[name] = read.nodes
            self._table_rows[name] = read.table_rows
            self._other_keys.update({(name, other.by): other for other in read.others})
            columns[name] = read.columns
        warned = len(workspace.warnings)
        pointers: dict[str, list[Pointers]] = {name: [] for name in self._linking}
        for key, own in zip(self._keys, workspace.map(self._read_link, self._keys), strict=True):
            pointers[key.node_set].append(own)
        self._linking = {}
        edges = workspace.map(self._read_edges, list(self._edge_tables))
        (sets,) = workspace.map(partial(self._finished, columns, pointers), [edges])
        _tell_of_hidden_nodes(sets.nodes, workspace.warnings[warned:])
        if not self._only_new:
            _refuse_only_bad_rows(sets.edges, workspace.warnings[warned:])
        return sets

    def _enter_earlier_keys(self) -> None:
        for nodes in self._nodes.values():
            if nodes.earlier is not None and type(nodes.index) is KeyIndex:
                assert nodes.earlier.keys is not None
                for keys in EarlierKeys(nodes.earlier.keys).usable_keys(nodes.kind):
                    nodes.index.add(keys)
            if nodes.earlier is not None and nodes.size < nodes.earlier.size:
                raise ValueError(
                    f"keys of {nodes.name!r} repeat in the earlier graph, so they cannot keep "
                    "their rows; build without like="
                )

    def _read_nodes(self, name: str) -> NodeRows:
        table = self._node_tables.pop(name)
        reader = NodeReader(table, self._joined_tables.pop(name), self._nodes[name])
        return reader.read(other for other in self._other_keys.values() if other.name == name)

    def _read_link(self, key: ForeignKey) -> Pointers:
        target = self._nodes[key.target] if key.to is None else self._other_keys[key.target, key.to]
        source = self._linking[key.node_set]
        return read_pointers(key, source, target, self._table_rows[key.node_set])

    def _read_edges(self, name: str) -> dict[str, EdgeSet]:
        return EdgeReader(self._edge_tables.pop(name), self._nodes).edge_sets()

    def _finished(
        self,
        columns: dict[str, SetColumns],
        pointers: dict[str, list[Pointers]],
        edges: list[dict[str, EdgeSet]],
    ) -> Sets:
        space = self._workspace.space
        _type_undated_times(columns, _joined(edges))
        heirs = self._inherit_times(columns, pointers)
        nodes = {
            name: self._node_set(own, columns.get(name, SetColumns({})), heirs.get(name, []))
            for name, own in self._nodes.items()
        }
        links = [
            {each.edge_set: link_edges(self._nodes[name], columns[name], each, space)}
            for name, own in pointers.items()
            for each in own
        ]
        return Sets(nodes, _joined([*links, *edges]))

    def _inherit_times(
        self, columns: dict[str, SetColumns], pointers: dict[str, list[Pointers]]
    ) -> dict[str, list[Pointers]]:
        """Add a time column to each set that inherits one. Returns the links that give it."""
        space = self._workspace.space
        times = {name: own.columns[own.time] for name, own in columns.items() if own.time}
        timed = {*times, *(name for name, nodes in self._before.items() if nodes.time)}
        untimed = {
            name: own
            for name, own in pointers.items()
            if name not in times and self._specs[name].inherit_time is not False
        }
        heirs = heirs_among(untimed, timed)
        for name in heirs:
            if TIME in columns[name].columns:
                raise ValueError(
                    f"{name!r} has a column {TIME!r}, and would take one of that name from the "
                    f"rows that it links to; give time={TIME!r} if it says when each row came to "
                    "be, or else rename it, or give inherit_time=False"
                )
            kept = earlier_times(self._nodes[name].earlier, self._table_rows[name], space)
            if kept is not None:
                times[name] = Column.of(kept)
        for name, column in inherited_times(heirs, times, space, self._before).items():
            columns[name] = SetColumns({**columns[name].columns, TIME: column}, TIME)
        return heirs

    def _node_set(self, nodes: Nodes, columns: SetColumns, time_from: list[Pointers]) -> NodeSet:
        name = nodes.name
        size = nodes.size - nodes.first
        node_set = NodeSet(size, columns.columns, time=columns.time, sizes=nodes.sizes).replace(
            time_from=tuple(each.edge_set for each in time_from),
            key_names=nodes.key_names,
            key_kinds=nodes.key_kinds,
            links=FrozenDict(
                {key.edge_set: key.link for key in self._keys if key.node_set == name}
            ),
            spellings=spellings_of(self._specs.get(name)),
            null=tuple(self._specs[name].null or ()) if name in self._specs else (),
            from_edges=name in self._without_table and nodes.index is not None,
            missing_time=self._specs[name].missing_time if name in self._specs else "error",
        )
        if nodes.index is None:
            return node_set
        if isinstance(nodes.index, KeysAfter):
            return node_set.replace(keys=nodes.index.new_keys)
        self._check_keys(name, nodes.index.keys)
        index = nodes.index if isinstance(nodes.index, KeyIndex) else None
        return node_set.replace(keys=nodes.index.keys, key_index=index)

    def _check_keys(self, name: str, keys: Keys) -> None:
        if not isinstance(keys, Ragged) or keys.kind != "text":
            return
        if name in self._may_have_null_words:
            refuse_null_words(keys, self._may_have_null_words[name])
        if name in self._without_table:
            refuse_float_twins(keys, f"the node set {name!r}")


def _assembled(context: OpenTable[Table] | None, sets: Sets) -> Graph:
    graph = Graph(sets.nodes, sets.edges)
    if context is None:
        return graph
    return Graph(graph.nodes, graph.edges, context.read_columns(graph.num_components).columns)


def _type_undated_times(columns: dict[str, SetColumns], edges: Mapping[str, EdgeSet]) -> None:
    """Empty cells read as integers. A node set without any date takes the others' datetimes."""
    times = {name: own.columns[own.time] for name, own in columns.items() if own.time}
    dtypes = [*(each.values.dtype for each in times.values()), *time_dtypes(edges).values()]
    dtype = next((each for each in dtypes if each.kind == "M"), None)
    for name, column in times.items():
        ticks = column.values
        if dtype is None or not isinstance(ticks, np.ndarray) or ticks.dtype != INT64:
            continue
        if not any(is_dated(ticks[piece]).any() for piece in pieces(len(ticks))):
            own, time = columns[name]
            columns[name] = SetColumns(
                {**own, str(time): column.replace(values=ticks.view(dtype))}, time
            )


def _tell_of_hidden_nodes(nodes: Mapping[str, NodeSet], warnings: list[Warning]) -> None:
    """Add to the report of dropped links that would have given their nodes a time."""
    heirs = {link: name for name, own in nodes.items() for link in own.time_from}
    for each in warnings:
        if isinstance(each, DroppedEdgesWarning) and each.table in heirs:
            each.reasons.append(
                f"the time of those {heirs[each.table]!r} is unknown, so no example sees them"
            )


def _refuse_only_bad_rows(edges: dict[str, EdgeSet], warnings: list[Warning]) -> None:
    """Stop if dropping left no edge at all. One bad table among good ones is only reported."""
    drops = [each for each in warnings if isinstance(each, DroppedEdgesWarning)]
    if drops and not any(edge_set.size for edge_set in edges.values()):
        reasons = "; ".join(reason for drop in drops for reason in drop.reasons)
        raise ValueError(
            f"every row of {listed([drop.table for drop in drops])} is bad, so no edge is "
            f"left: {reasons}. Check the columns and the node sets' keys"
        )


def _joined(edge_sets_by_table: list[dict[str, EdgeSet]]) -> dict[str, EdgeSet]:
    edges: dict[str, EdgeSet] = {}
    for edge_sets in edge_sets_by_table:
        for name, edge_set in edge_sets.items():
            if name in edges:
                raise ValueError(
                    f"two tables make the edge set {name!r}; read them as one, by a glob"
                )
            edges[name] = edge_set
    return edges
