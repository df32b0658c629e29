"""The seeds of TF-GNN records: from their readout sets, their root set, or the whole graphs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import GRAPH, LABEL, SeedKind, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.records.tfgnn.decode import Tables
from graphfeed.records.tfgnn.features import read_note
from graphfeed.records.tfgnn.readout import READOUT, ROLES
from graphfeed.records.tfgnn.schema import Schema

_ENDS_NEEDED = f"each {READOUT} node needs one seed, or one source and one target"


class _ReadoutTable(NamedTuple):
    """Where the records hold one table of seeds."""

    name: str
    kind: SeedKind
    readout: str  # the node set
    edge_sets: dict[str, str]  # for each column that points at nodes
    refs: dict[str, str]  # the node set that each of those points into


def _find_readout_tables(schema: Schema) -> list[_ReadoutTable]:
    tables = []
    for name in schema.nodes:
        note = read_note(schema.proto.node_sets[name].description)
        # Another program's `_readout:name` has no note, and stays a node set.
        if name == READOUT or "seeds" in note:
            tables += _tables_in(schema, name, note.get("seeds") or note.get("link"))
    return tables


def _tables_in(schema: Schema, readout: str, noted_name: str | None) -> list[_ReadoutTable]:
    """The seed tables of one readout set; none if it has roles that are not ours."""
    # Its edge sets are called `readout/role` or `readout/role/table`.
    paths = {
        name: name.removeprefix(f"{readout}/").partition("/")
        for name in schema.edges
        if name.startswith(f"{readout}/")
    }
    if any(role not in ROLES.values() for role, _, _ in paths.values()):
        return []
    by_table: dict[tuple[bool, str], dict[str, str]] = {}
    for column, wanted in ROLES.items():
        for name, (role, _, suffix) in paths.items():
            if role == wanted:
                by_table.setdefault((column == "node", suffix), {})[column] = name

    tables = []
    for (is_of_nodes, suffix), edge_sets in by_table.items():
        refs = {column: schema.ends[name].source for column, name in edge_sets.items()}
        if is_of_nodes:
            tables.append(_ReadoutTable(suffix or refs["node"], "node", readout, edge_sets, refs))
            continue
        if len(refs) != 2:
            raise ValueError(_ENDS_NEEDED)
        # Only we name the edge set. Our pairs say which are positive, unless they are its edges.
        own_name = suffix or noted_name
        are_links = "positive" in schema.nodes[readout].features
        are_edges = schema.has_whole_graphs and own_name in schema.edges and not are_links
        joining = (name for name, ends in schema.ends.items() if ends == (refs["src"], refs["dst"]))
        name = own_name or next(joining, "link")
        tables.append(
            _ReadoutTable(name, "edge" if are_edges else "link", readout, edge_sets, refs)
        )
    return tables


class SeedReader:
    """Takes the seeds out of decoded records. `labels` and `readout` are those of `read_tfgnn`."""

    def __init__(
        self, schema: Schema, labels: str | None, readout: bool, where: Callable[[int], str]
    ) -> None:
        self._schema = schema
        self._labels = labels
        self._where = where
        self._in_readout = _find_readout_tables(schema) if readout else []
        self._root_set = schema.root_set if readout else None
        self._graph_targets = schema.context.targets if readout else ()
        self._has_graph_label = (
            readout and LABEL in schema.context.features and LABEL not in self._graph_targets
        )

        targets = [*self._graph_targets]
        for table in self._in_readout:
            targets += schema.nodes[table.readout].targets
        if targets and labels is not None:
            raise ValueError(f"the records have the targets {listed(targets)}; leave labels= out")
        self._labels_whole_graphs = bool(targets) or any(
            table.kind == "edge" for table in self._in_readout
        )

    def are_whole(self, seeds: dict[str, Seeds]) -> bool:
        """Whether the records that gave these seeds are known to be whole graphs."""
        return self._labels_whole_graphs or GRAPH in seeds

    def take_seeds(self, tables: Tables, examples: Array) -> dict[str, Seeds]:
        """The seed tables. `examples` has one a component. No label stays in `tables`."""
        labels = self._labels or (LABEL if self._has_graph_label else None)
        if not self._in_readout:
            if self._root_set is None:
                return {GRAPH: self._graph_seeds(tables, examples, labels)}
            return {self._root_set: self._root_seeds(self._root_set, tables, examples, labels)}

        seeds = {
            each.name: self._readout_seeds(each, tables, examples) for each in self._in_readout
        }
        for each in self._in_readout:
            tables.nodes.pop(each.readout, None)
        has_own_label = self._schema.has_whole_graphs and self._has_graph_label and labels == LABEL
        if has_own_label or self._graph_targets:  # beside those of its nodes or edges
            return {GRAPH: self._graph_seeds(tables, examples, labels), **seeds}
        if self._labels is not None:
            return _with_labels(self._labels, seeds, tables)
        return seeds

    def _graph_seeds(self, tables: Tables, examples: Array, labels: str | None) -> Seeds:
        columns = {GRAPH: Column.of(np.arange(len(examples), dtype=INT32))}
        if labels is not None:
            columns[LABEL] = _take_from_context(tables, labels)
        for name in self._graph_targets:
            columns[name] = _take_from_context(tables, name)
        return Seeds.of("graph", examples, columns, keys=examples, targets=self._graph_targets)

    def _root_seeds(self, name: str, tables: Tables, examples: Array, labels: str | None) -> Seeds:
        """Each component's first node of the root set."""
        nodes = tables.nodes[name]
        if len(examples) and not nodes.sizes.all():
            record = examples[nodes.sizes.argmin()]
            raise ValueError(f"{self._where(record)} has no root in {name!r}")
        roots = nodes.offsets[:-1].astype(INT32)
        columns = {"node": Column.of(roots)}
        if labels is not None and labels in nodes:
            columns[LABEL] = nodes.column(labels).take(roots)
            tables.nodes[name] = _without(nodes, labels)
        elif labels is not None:
            columns[LABEL] = _take_from_context(tables, labels)
        return Seeds.of("node", examples, columns, refs={"node": name}, keys=nodes.keys_of(roots))

    def _readout_seeds(self, table: _ReadoutTable, tables: Tables, examples: Array) -> Seeds:
        readout = tables.nodes[table.readout]
        ends = {column: tables.edges.pop(name) for column, name in table.edge_sets.items()}
        # The table's own readout nodes, which each of its edge sets must lead to.
        rows, *others = (np.sort(edges.dst) for edges in ends.values())
        if any(not np.array_equal(other, rows) for other in others):
            raise ValueError(_ENDS_NEEDED)
        order = np.arange(len(rows))
        if "positive" in readout:
            # Negatives follow all positives. But a pair with a component to itself, as in SEAL,
            # stays in the place of that component.
            is_shared = readout.sizes[readout.component[rows]] > 1
            order = np.argsort(~readout["positive"][rows] & is_shared, kind="stable")
        rows = rows[order]

        columns = {
            name: Column.of(edges.src[edges.dst.argsort()][order]) for name, edges in ends.items()
        }
        for name, column in readout.columns.items():
            if not name.startswith("#"):
                columns[name] = column.take(rows)
        if table.kind == "link" and "positive" not in columns:
            columns["positive"] = Column.of(np.ones(len(rows), bool))
        keys = [tables.nodes[of].keys_of(columns[end].read()) for end, of in table.refs.items()]
        return Seeds.of(
            table.kind,
            examples[readout.component[rows]],
            columns,
            refs=table.refs,
            keys=keys[0] if table.kind == "node" else tuple(keys),
            targets=self._schema.nodes[table.readout].targets,
            labelled=LABEL in columns,
        )


def _take_from_context(tables: Tables, name: str) -> Column:
    named(tables.context, name, "context feature")
    return tables.context.pop(name)


def _without(nodes: NodeSet, name: str) -> NodeSet:
    return nodes.with_only({key: column for key, column in nodes.columns.items() if key != name})


def _with_labels(name: str, seeds: dict[str, Seeds], tables: Tables) -> dict[str, Seeds]:
    """The seeds with the feature `name` as their labels.

    It comes from the readout set, the seeds' own node set or the context, which then lacks it.
    """
    labelled = {}
    source_sets = set()
    is_from_context = False
    for table, rows in seeds.items():
        end = "node" if rows.kind == "node" else "src"
        nodes = tables.nodes[rows.refs[end]]
        columns = rows.columns
        if name in columns:
            columns[LABEL] = columns.pop(name)
        elif rows.kind == "node" and name in nodes:
            columns[LABEL] = nodes.column(name).take(rows[end])
            source_sets.add(rows.refs[end])
        else:
            by_component = named(tables.context, name, "feature for labels")
            columns[LABEL] = by_component.take(nodes.component_of(rows[end]))
            is_from_context = True
        labelled[table] = Seeds.of(
            rows.kind, rows.example, columns, refs=rows.refs, keys=rows.keys, labelled=True
        )
    for node_set in source_sets:
        tables.nodes[node_set] = _without(tables.nodes[node_set], name)
    if is_from_context:
        del tables.context[name]
    return labelled
