"""Tables whose cells say which set a row belongs to, as `~label` or `head_type` do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.dense import INT32, INT64, pieces
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.spool import Spool
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.tables.column_names import KeyName, Name, spelled
from graphfeed.tables.joins import Nodes
from graphfeed.tables.key_columns import KeyColumn, key_kind
from graphfeed.tables.open_tables import OpenTable
from graphfeed.tables.problems import Problems
from graphfeed.tables.specs import EdgeTable, NodeTable

MOST_SETS = 10_000


class Labels(NamedTuple):
    """Names of sets, and each row's place among them, or -1. None stands for the first."""

    names: list[str]
    of_row: Array | None = None


def read_labels(name: Name, problems: Problems, what: str) -> Labels:
    """The labels in a column. `what` says what they are, in the plural."""
    index = KeyIndex("text")
    column = KeyColumn(name, problems)
    of_row = Spool(problems.source.workspace.space)
    for given in column.chunks(f"Sets in {name}"):
        if given.offsets is not None:
            raise ValueError(f"column {name!r} holds lists; a row belongs to one set")
        keys, usable = column.as_keys(given, "text")
        codes = np.full(len(usable), -1, INT32)
        codes[usable] = index.add(keys)
        of_row.append(codes)
        if index.count > MOST_SETS:
            raise ValueError(
                f"column {name!r} holds over {MOST_SETS:,} {what}, each of which would "
                "be a set; keep it as a 'category' column instead"
            )
    return Labels(index.keys.tolist(), of_row.finish())


class MixedNodes:
    """A node table with `set_column`. Edges may name it, and then a key tells its node's set.

    Keys that it lacks are sought in those `earlier` sets that had the same key columns.
    """

    def __init__(self, table: OpenTable[NodeTable], earlier: Mapping[str, NodeSet]) -> None:
        assert table.source is not None
        assert table.spec.set_column is not None
        self._table = table
        self._problems = Problems(table.source)
        self._labels = read_labels(table.spec.set_column, self._problems, "labels")
        key = () if table.spec.key is None else spelled(table.spec.key)
        self._earlier = {
            name: nodes
            for name, nodes in earlier.items()
            if key and nodes.key_names == key and not nodes.from_edges
        }

    def tables(self) -> list[OpenTable[NodeTable]]:
        """One for each node set, in the order of their names."""
        assert self._labels.of_row is not None
        spec = replace(self._table.spec, size=None)
        specs = dict.fromkeys(self._labels.names, spec)
        return self._table.split(self._labels.of_row, specs)

    def sets_named_by(self, column: KeyColumn) -> Labels:
        """The set of each key in the column."""
        name = self._table.name
        if self._table.spec.key is None:
            raise ValueError(f"edges name {name!r}, whose rows go to several sets; give it a key")
        own = KeyColumn(self._table.spec.key, self._problems)
        is_compound = isinstance(own.name, tuple)
        index = self._index(
            own, "text" if is_compound else key_kind(own.types()[0] + column.types()[0])
        )
        names = list(dict.fromkeys([*self._labels.names, *self._earlier]))
        assert self._labels.of_row is not None
        of_row = Spool(self._table.workspace.space)
        for given in column.chunks(f"Sets of {column.name}"):
            if given.offsets is not None:
                raise ValueError(
                    f"column {column.name!r} names nodes of several sets; give a cell one key"
                )
            keys, usable = column.as_keys(given, index.kind)
            rows = index.find(keys)
            found = np.full(len(rows), -1, INT32)
            found[rows >= 0] = self._labels.of_row[rows[rows >= 0]]
            for other, nodes in self._earlier.items():
                if isinstance(nodes.key_index.kind, str) == isinstance(index.kind, str):
                    found[(rows < 0) & (nodes.key_index.find(keys) >= 0)] = names.index(other)
            codes = np.full(len(usable), -1, INT32)
            codes[usable] = found
            mend = "keys compare as written, so mend it or add the node"
            column.note(usable & (codes < 0), given, f"is not a key of {name!r}", mend)
            of_row.append(codes)
        return Labels(names, of_row.finish())

    def _index(self, own: KeyColumn, kind: Any) -> KeyIndex:
        """The table's rows by key. A key in two sets would leave edges in doubt."""
        index = KeyIndex(kind, self._table.workspace.space.allocate)
        Nodes(self._table.name, index, kind).read_keys(own)
        return index


def split_edges(
    table: OpenTable[EdgeTable], mixed: Mapping[str, MixedNodes]
) -> list[OpenTable[EdgeTable]]:
    """A table for each source set, relation and destination set; or else the table itself."""
    spec = table.spec
    has_set_column = spec.src_set_column is not None or spec.dst_set_column is not None
    if not has_set_column and mixed.keys().isdisjoint([spec.src[0], spec.dst[0]]):
        return [table]
    if spec.sizes is not None or (spec.reverse is not None and "{}" not in spec.reverse):
        raise ValueError(
            f"{table.name!r} makes an edge set for each pair of node sets; give it no sizes, and "
            "reverse as a pattern such as 'rev_{}'"
        )
    assert table.source is not None
    problems = Problems.of_edges(table.source, spec.bad_rows == "drop")

    def sets_at(end: tuple[str, KeyName], set_column: Name | None, sep: str | None) -> Labels:
        node_set, key = end
        if set_column is not None:
            return read_labels(set_column, problems, "labels")
        if node_set in mixed:
            return mixed[node_set].sets_named_by(KeyColumn(key, problems, sep))
        return Labels([node_set])

    src = sets_at(spec.src, spec.src_set_column, None)
    dst = sets_at(spec.dst, spec.dst_set_column, spec.dst_sep)
    relations = Labels([table.name])
    if spec.relation is not None:
        relations = read_labels(spec.relation, problems, "relations")
    problems.warn_of_dropped(table.name)
    groups, triples = _combined([src, relations, dst], table)
    specs = {}
    for src_set, relation, dst_set in triples:
        specs[f"{src_set}_{relation}_{dst_set}"] = replace(
            spec,
            src=(src_set, spec.src[1]),
            dst=(dst_set, spec.dst[1]),
            relation=None,
            src_set_column=None,
            dst_set_column=None,
            size=None,
        )
    if len(specs) < len(triples):
        raise ValueError(f"two edge sets of {table.name!r} would have one name; rename a label")
    return table.split(groups, specs)


def _combined(labels: list[Labels], table: OpenTable[EdgeTable]) -> tuple[Array, list[list[str]]]:
    """Each row's combination of labels, or -1 if it lacks one; and the combinations that occur."""
    assert table.source is not None
    shape = [max(len(each.names), 1) for each in labels]
    index = KeyIndex(INT64)
    groups = table.workspace.space.allocate(table.source.rows, INT32)
    for piece in pieces(len(groups)):
        codes = np.zeros((len(labels), piece.stop - piece.start), INT64)
        for own, each in zip(codes, labels, strict=True):
            own[:] = 0 if each.of_row is None else each.of_row[piece]
        whole = (codes >= 0).all(0)
        groups[piece] = -1
        groups[piece][whole] = index.add(
            np.asarray(np.ravel_multi_index(tuple(codes[:, whole]), shape))
        )
        if index.count > MOST_SETS:
            raise ValueError(
                f"{table.name!r} would make over {MOST_SETS:,} edge sets; keep its relation as a "
                "'category' column instead"
            )
    places = np.transpose(np.unravel_index(np.asarray(index.keys), shape)).tolist()
    return groups, [
        [each.names[at] for each, at in zip(labels, own, strict=True)] for own in places
    ]
