"""Build a graph from tables, a column at a time."""

from collections.abc import Mapping
from contextlib import ExitStack
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int, as_integers, as_sizes, listed
from graphfeed.arrays.columns import Column, as_columns
from graphfeed.arrays.dense import INT32, id_dtype, offsets_of, pieces, some_pieces
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.ragged import Ragged
from graphfeed.arrays.spool import Spool, concat_columns
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.tables.cells import naming
from graphfeed.tables.fields import make_column, make_unnamed_column, read_beside
from graphfeed.tables.joins import KeyColumn, Nodes, key_kind
from graphfeed.tables.key_checks import refuse_float_twins, refuse_null_words
from graphfeed.tables.origins import NamedTable, TableNames
from graphfeed.tables.partitioned_keys import JoinedKeys, Use
from graphfeed.tables.paths import files_of
from graphfeed.tables.problems import Problems
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import (
    DroppedEdgesWarning,
    EdgeTable,
    Field,
    MultigraphTable,
    Name,
    NodeTable,
    SetTable,
    Table,
)
from graphfeed.tables.totals import refuse_totals_row
from graphfeed.tables.workspace import Workspace

MOST_RELATIONS = 10_000


def _named_fields(table: Table) -> dict[str, Field]:
    """The columns that the user asks for, with the time column."""
    fields = dict(table.columns or {})
    if isinstance(table, SetTable) and (time := table.time_field()):
        fields[time[0]] = time[1]
    return fields


def _wanted(table: Table) -> list[Name]:
    fields = _named_fields(table).values()
    return [*table.roles(), *(name for field in fields for name in field.sources)]


class Inputs(NamedTuple):
    """The user's tables that one set reads."""

    own: NamedTable | None
    beside: dict[str, NamedTable]  # by column, for those with a file or values of their own


class Builder:
    """One build. Every table is opened first, so that a wrong name is refused early."""

    def __init__(
        self, nodes: Mapping[str, NodeTable], edges: Mapping[str, EdgeTable], workspace: Workspace
    ) -> None:
        self._workspace, self._space = workspace, workspace.space
        self._node_sources = {name: self._open(name, table) for name, table in nodes.items()}
        self._edge_sources = {
            name: Source(table, _wanted(table), repr(name), workspace)
            for name, table in edges.items()
        }
        self._table_names = TableNames()
        self._node_inputs, self._edge_inputs = self._name_tables(nodes, edges)
        self._node_tables: dict[str, Any] = {
            name: nodes[name] if each is None else each.table
            for name, each in self._node_sources.items()
        }
        self._edge_tables: dict[str, Any] = {
            n: each.table for n, each in self._edge_sources.items()
        }
        kinds: dict[str, list[Any]] = {name: [] for name in nodes}
        for name, source in self._node_sources.items():
            if source is not None and (key := nodes[name].key) is not None:
                kinds[name] += source.types(key)
        for name, table in edges.items():
            for node_set, column in (table.src, table.dst):
                kinds.setdefault(node_set, []).extend(self._edge_sources[name].types(column))
        self._doubtful = self._keyed_by_text_files(nodes, edges)
        self._nodes = {}
        for name, found in kinds.items():
            keyed, kind = name not in nodes or nodes[name].key is not None, key_kind(found)
            index = KeyIndex(kind, self._space.allocate) if keyed else None
            self._nodes[name] = Nodes(name, index, kind, grows=name not in nodes)
        used = {end[0] for each in edges.values() for end in (each.src, each.dst)}
        for name in self._nodes.keys() - nodes.keys():
            for other in nodes:
                misspelled = name.casefold().rstrip("s") == other.casefold().rstrip("s")
                likely = name == "node" or get_close_matches(name.lower(), [other], 1, 0.8)
                if misspelled or (likely and other not in used):
                    raise ValueError(
                        f"edges name the node set {name!r}, which has no table, and {other!r} has "
                        f"one; give src and dst as ({other!r}, column), or a more distinct name"
                    )

    def _open(self, name: str, table: Table) -> Source | None:
        if table.source is None:
            return None
        return Source(table, _wanted(table), repr(name), self._workspace)

    def _name_tables(
        self, nodes: Mapping[str, NodeTable], edges: Mapping[str, EdgeTable]
    ) -> tuple[dict[str, Inputs], dict[str, Inputs]]:
        """The sets' own tables are named first, since a column's file may be one of them."""
        of_nodes = {n: self._name_own(n, nodes[n], self._node_sources[n]) for n in nodes}
        of_edges = {n: self._name_own(n, edges[n], self._edge_sources[n]) for n in edges}
        return (
            {n: Inputs(of_nodes[n], self._name_beside(n, nodes[n])) for n in nodes},
            {n: Inputs(of_edges[n], self._name_beside(n, edges[n])) for n in edges},
        )

    def _name_own(self, name: str, table: Table, source: Source | None) -> NamedTable | None:
        if source is None:
            return None
        if not source.paths:
            return self._table_names.of_object(table.source, name)
        named = self._table_names.of_files(source.paths, name, table.sheet)
        named.header = named.header or source.parts[0].names
        return named

    def _name_beside(self, name: str, table: Table) -> dict[str, NamedTable]:
        beside = {}
        for column, field in _named_fields(table).items():
            if field.values is not None:
                beside[column] = self._table_names.of_object(field.values, f"{name}.{column}")
            elif field.file is not None:
                paths = files_of(field.file, self._workspace.home)
                beside[column] = self._table_names.of_files(paths, f"{name}.{column}")
        return beside

    def _keyed_by_text_files(
        self, nodes: Mapping[str, NodeTable], edges: Mapping[str, EdgeTable]
    ) -> dict[str, str]:
        """The node sets whose keys a text file gives without `null`, each with that file."""
        givers = list(self._node_sources.items())
        for name, table in edges.items():
            ends = (table.src[0], table.dst[0])
            givers += [(end, self._edge_sources[name]) for end in ends if end not in nodes]
        return {
            name: source.parts[0].label
            for name, source in givers
            if source and source.parts[0].separator and getattr(source.table, "null", None) is None
        }

    def _check_keys(self, name: str, keys: Any) -> None:
        if not isinstance(keys, Ragged) or keys.kind != "text":
            return
        if name in self._doubtful:
            refuse_null_words(keys, self._doubtful[name])
        if name not in self._node_tables:
            refuse_float_twins(keys, f"the node set {name!r}")

    def partition_keys(self, count: int) -> None:
        """Join every key column beforehand, in that many partitions."""
        uses: dict[str, dict[Any, Use]] = {n: {} for n, each in self._nodes.items() if each.index}
        for name, source in self._node_sources.items():
            if source is not None and name in uses:
                uses[name][None] = Use(
                    KeyColumn(self._node_tables[name].key, Problems(source)), True
                )
        for name, table in self._edge_tables.items():
            for end, (node_set, column) in enumerate((table.src, table.dst)):
                if node_set in uses:
                    keys = KeyColumn(
                        column, Problems(self._edge_sources[name]), table.dst_sep if end else None
                    )
                    uses[node_set][name, end] = Use(keys, self._nodes[node_set].grows)
        for name, own in uses.items():
            nodes = self._nodes[name]
            nodes.index, nodes.grows = JoinedKeys(self._workspace, nodes.kind, own, count), False

    def graph(self, context: Table | None) -> Graph:
        """The graph, its arrays in the workspace."""
        each, parts = self._workspace.map, {}
        for named, columns, time in each(self._read_nodes, self._node_tables):
            self._nodes[named.name], parts[named.name] = named, (columns, time)
        edge_parts = [pair for pairs in each(self._read_edges, self._edge_tables) for pair in pairs]
        self._refuse_only_bad_rows(edge_parts)
        source = None if context is None else self._open("context", context)
        inputs = Inputs(None, {})
        if context is not None:
            own = self._name_own("context", context, source)
            inputs = Inputs(own, self._name_beside("context", context))
        context = context if source is None else source.table
        return each(partial(self._assembled, parts, context, source, inputs), [edge_parts])[0]

    def _refuse_only_bad_rows(self, edge_parts: list[tuple[str, EdgeSet]]) -> None:
        """Stop if dropping left no edge at all. One bad table among good ones is only reported."""
        drops = [each for each in self._workspace.warnings if isinstance(each, DroppedEdgesWarning)]
        if drops and not any(edges.size for _, edges in edge_parts):
            reasons = "; ".join(reason for drop in drops for reason in drop.reasons)
            raise ValueError(
                f"every row of {listed([drop.table for drop in drops])} is bad, so no edge is "
                f"left: {reasons}. Check the columns and the node sets' keys"
            )

    def _assembled(
        self,
        parts: dict[str, tuple[dict[str, Column], str | None]],
        context: Table | None,
        source: Source | None,
        inputs: Inputs,
        edge_parts: list[tuple[str, EdgeSet]],
    ) -> Graph:
        nodes = {}
        for name, named in self._nodes.items():
            columns, time = parts.get(name, ({}, None))
            nodes[name] = NodeSet(named.size, columns, time=time, sizes=named.sizes)
            if named.index is not None:
                self._check_keys(name, named.index.keys)
                index = named.index if isinstance(named.index, KeyIndex) else None
                nodes[name] = nodes[name].replace(keys=named.index.keys, key_index=index)
        edges: dict[str, EdgeSet] = {}
        for name, edge_set in edge_parts:
            if edges.setdefault(name, edge_set) is not edge_set:
                raise ValueError(
                    f"two tables make the edge set {name!r}; read them as one, by a glob"
                )
        graph = Graph(nodes, edges)
        if context is None:
            return graph
        columns, _ = self._columns(
            context, None if source is None else Problems(source), graph.num_components, inputs
        )
        return Graph(graph.nodes, graph.edges, columns)

    def _read_nodes(self, name: str) -> tuple[Nodes, dict[str, Column], str | None]:
        source, table, nodes = (
            self._node_sources.pop(name),
            self._node_tables[name],
            self._nodes[name],
        )
        problems = None if source is None else Problems(source)
        if source is not None:
            nodes.numbered = source.rows
        elif table.size is not None:
            nodes.numbered = as_int(table.size, f"the size of {name!r}")
        else:
            nodes.numbered = int(as_integers(table.sizes, f"the sizes of {name!r}").sum())
        if problems is not None and table.key is not None:
            nodes.read_keys(KeyColumn(table.key, problems))
            if nodes.index is not None and nodes.size and table.size is None:
                (last_key,) = nodes.index.keys[nodes.size - 1 :].tolist()
                refuse_totals_row(problems.source, table.key, last_key)
        if table.sizes is not None:
            nodes.split_into(as_sizes(table.sizes, nodes.size, f"the sizes of {name!r}"))
        return nodes, *self._columns(table, problems, nodes.size, self._node_inputs[name])

    def _columns(
        self, table: Table, problems: Problems | None, rows: int, inputs: Inputs
    ) -> tuple[dict[str, Column], str | None]:
        """A table's columns, and the name of the one that holds its times."""
        time = table.time_field() if isinstance(table, SetTable) else None
        fields: dict[str, Field] = dict(table.columns or {})
        if table.columns is None and problems is not None:
            others = problems.source.other_columns(_wanted(table))
            fields = {name: Field(source) for name, source in others.items()}
        fields.update([time] if time else [])
        time_name = time[0] if time else None
        # The time comes first: the rows that it drops do not count in the other columns.
        order = sorted(fields, key=lambda name: name != time_name)
        columns = {}
        with ExitStack() as stack:
            if problems is not None:
                sources = [source for name in order for source in fields[name].sources]
                stack.enter_context(problems.source.reading_in_groups(sources))
            for name in order:
                field = fields[name]
                if field.values is not None:
                    column = as_columns({name: field.values}, rows, "its table")[name]
                    origins = column.origins or inputs.beside[name].whole()
                elif field.file is not None:
                    column = read_beside(name, field, rows, self._workspace, inputs.beside[name])
                    origins = column.origins
                elif problems is None or inputs.own is None:
                    raise ValueError(f"column {name!r} needs a file, since its table has no source")
                else:
                    if table.columns is None and problems.dropped is not None and name != time_name:
                        column = make_unnamed_column(name, field, problems)
                    else:
                        with naming(f"column {name!r} of {problems.source.parts[0].label}"):
                            column = make_column(name, field, problems, name == time_name)
                    origins = inputs.own.origins(problems.source, field.sources)
                columns[name] = column.replace(origins=origins)
        return {name: columns[name] for name in fields}, time_name

    def _read_edges(self, name: str) -> list[tuple[str, EdgeSet]]:
        source, table, made = self._edge_sources.pop(name), self._edge_tables[name], []
        dropping = table.bad_rows == "drop"
        problems = Problems(
            source, self._space.allocate(source.rows, np.dtype(bool)) if dropping else None
        )
        sizes = (
            None
            if table.sizes is None
            else as_sizes(table.sizes, source.rows, f"the sizes of {name!r}")
        )
        src, several = self._read_end(name, 0, problems, sizes)
        dst, origins = self._read_end(name, 1, problems, sizes)
        if several is not None:
            raise ValueError(f"the src column of {name!r} holds lists; only dst may")
        if table.null:
            problems.no_edge = self._space.allocate(source.rows, np.dtype(bool))
            for piece in pieces(source.rows):
                problems.no_edge[piece] = src[piece] < 0
                if origins is None:
                    problems.no_edge[piece] |= dst[piece] < 0
        columns, time = self._columns(table, problems, source.rows, self._edge_inputs[name])
        names, relations = [name], None
        if table.relation is not None:
            names, relations = self._read_relations(table.relation, problems)
        if problems.dropped is not None and (count := int(np.count_nonzero(problems.dropped))):
            self._workspace.warnings.append(DroppedEdgesWarning(name, count, problems.reports))
        for each, picks in self._split(names, relations, problems, origins, dst):
            rows = picks if origins is None or picks is None else self._picked(origins, picks)
            rows = origins if rows is None else rows
            ends = self._picked(src, rows), self._picked(dst, picks)
            if isinstance(table, MultigraphTable) and table.undirected:
                ends = self._lower_end_first(*ends)
            edges = EdgeSet(
                table.src[0],
                ends[0],
                table.dst[0],
                ends[1],
                {key: self._picked_rows(column, rows) for key, column in columns.items()},
                time=time,
                reverse=table.reverse and table.reverse.replace("{}", each),
                undirected=table.undirected,
                sizes=sizes if origins is None else None,
            )
            made.append((each, edges))
        return made

    def _lower_end_first(self, src: Array, dst: Array) -> tuple[Array, Array]:
        dtype = np.result_type(src, dst)
        lower = np.minimum(src, dst, out=self._space.allocate(len(src), dtype))
        higher = np.maximum(src, dst, out=self._space.allocate(len(src), dtype))
        return lower, higher

    def _read_end(
        self, name: str, side: int, problems: Problems, sizes: Array | None
    ) -> tuple[Array, Array | None]:
        """The node of each key in a column; and each key's row, if cells hold several."""
        table = self._edge_tables[name]
        end, sep = (table.dst, table.dst_sep) if side else (table.src, None)
        nodes, column = self._nodes[end[0]], KeyColumn(end[1], problems, sep)
        find = None if nodes.index is None else nodes.finder((name, side), nodes.grows)
        if sizes is not None and nodes.sizes is not None and len(sizes) != len(nodes.sizes):
            raise ValueError(
                f"the edges have {len(sizes):,} sizes, and {end[0]!r} {len(nodes.sizes):,}"
            )
        bounds = None if sizes is None else offsets_of(sizes)
        dtype = id_dtype(nodes.size + problems.source.rows * nodes.grows)
        ids, origins = Spool(self._space), None
        for given in column.chunks(f"Joining {end[1]} to {end[0]}"):
            if find is None:
                ids.append(nodes.numbered_rows(column, given, table.first_id, bounds).astype(dtype))
            else:
                ids.append(nodes.keyed_rows(column, given, find).astype(dtype))
            if given.offsets is not None:
                origins = origins or Spool(self._space)
                origins.append(given.rows(np.arange(len(given.values))))
        return ids.finish(), None if origins is None else origins.finish()

    def _read_relations(self, name: Name, problems: Problems) -> tuple[list[str], Array]:
        index, column, codes = KeyIndex("text"), KeyColumn(name, problems), Spool(self._space)
        for given in column.chunks(f"Relations in {name}"):
            keys, usable = column.as_keys(given, "text")
            part = np.zeros(len(usable), INT32)
            part[usable] = index.add(keys)
            codes.append(part)
            if index.count > MOST_RELATIONS:
                raise ValueError(
                    f"column {name!r} holds over {MOST_RELATIONS:,} relations, each of which would "
                    "be an edge set; keep it as a 'category' column instead"
                )
        return index.keys.tolist(), codes.finish()

    def _split(
        self,
        names: list[str],
        relations: Array | None,
        problems: Problems,
        origins: Array | None,
        dst: Array,
    ) -> list[tuple[str, Array | None]]:
        """Each edge set's name and its edges; None stands for all."""
        dropped = problems.dropped if problems.reports else None
        if relations is None and dropped is None and problems.no_edge is None:
            return [(names[0], None)]
        count = len(dst)
        groups = self._space.allocate(count, INT32)
        for piece in pieces(count):
            rows = piece if origins is None else origins[piece]
            if relations is not None:
                groups[piece] = relations[rows]
            if dropped is not None:
                groups[piece][dropped[rows]] = len(names)
            if problems.no_edge is not None:
                groups[piece][problems.no_edge[rows] | (dst[piece] < 0)] = len(names)
        indptr, _, edges = group_by(groups, groups, len(names) + 1, allocate=self._space.allocate)
        assert edges is not None
        found = [(name, edges[indptr[at] : indptr[at + 1]]) for at, name in enumerate(names)]
        return sorted(found, key=lambda pair: pair[0])

    def _picked(self, array: Array, rows: Array | None) -> Array:
        return np.asarray(self._picked_rows(Column.of(array), rows).values)

    def _picked_rows(self, column: Column, rows: Array | None) -> Column:
        if rows is None:
            return column
        size = self._workspace.rows_a_chunk(column.nbytes / max(len(column), 1))
        steps = some_pieces(len(rows), size)
        return concat_columns((column.take(rows[step]) for step in steps), self._space)
