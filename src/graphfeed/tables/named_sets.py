"""The node sets of a build, from the columns that name their nodes."""

from collections.abc import Hashable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.dense import some_pieces
from graphfeed.arrays.keys import KeyIndex, KeysAfter
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.ragged import Ragged, slice_values
from graphfeed.arrays.spool import Space
from graphfeed.graph.nodes import NodeSet
from graphfeed.tables.column_names import KeyName, names_in, spelled
from graphfeed.tables.joins import Nodes
from graphfeed.tables.key_columns import KeyColumn, key_kind, part_kind
from graphfeed.tables.specs import NodeTable
from graphfeed.tables.workspace import MOST_ROWS_A_CHUNK

# The columns that name one set's nodes, by label. The key of the set's own table has None.
Namers = dict[Hashable, KeyColumn]


class EarlierKeys(NamedTuple):
    """An earlier set's keys, read as a column is."""

    keys: Keys

    def usable_keys(self, kind: object) -> Iterator[Keys]:
        """All of them, a chunk at a time."""
        for piece in some_pieces(len(self.keys), MOST_ROWS_A_CHUNK):
            keys = slice_values(self.keys, piece.start, piece.stop)
            yield keys if isinstance(keys, Ragged) else keys.astype(kind)


def new_nodes(
    name: str, table: NodeTable | None, namers: Namers, space: Space, by: KeyName | None = None
) -> Nodes:
    """A set without rows yet. `by` are the columns that find its nodes, if not the key."""
    is_keyed = table is None or table.key is not None or by is not None
    columns = list(namers.values())
    width = len(names_in(columns[0].name)) if is_keyed else 1
    _check_widths(name, width, namers)
    types = [column.types() for column in columns]
    kind: Any = "text" if width > 1 else key_kind(each for own in types for each in own[0])
    index = KeyIndex(kind, space.allocate) if is_keyed else None
    nodes = Nodes(name, index, kind, grows=table is None)
    nodes.by = by
    if is_keyed:
        nodes.key_names = spelled(columns[0].name)
    if width > 1:
        defining = types if table is None else types[:1]
        parts = [[each for own in defining for each in own[at]] for at in range(width)]
        nodes.key_kinds = tuple(map(part_kind, parts))
    return nodes


def nodes_after(
    name: str,
    earlier: NodeSet,
    table: NodeTable | None,
    namers: Namers,
    space: Space,
    only_new: bool,
) -> Nodes:
    """A set whose keys follow those of an earlier one. With `only_new`, it has no row for those."""
    keys = earlier.keys if earlier.key_column is None else earlier.key_column.values
    if table is not None and (table.key is None) != (keys is None):
        has = "has no keys" if keys is None else "has keys"
        raise ValueError(f"the earlier graph's {name!r} {has}; give its table the same key=")
    if table is not None and table.sizes is not None and (only_new or keys is not None):
        raise ValueError(f"the rows of {name!r} follow an earlier graph's, so sizes has no meaning")
    _check_widths(name, len(earlier.key_kinds) or 1, namers)
    nodes = Nodes(name, None, None)
    if keys is None:
        nodes.numbered = earlier.size
    elif only_new:
        nodes.index = KeysAfter(earlier.key_index)
        nodes.kind = nodes.index.kind
    else:
        wide = "uint64" if keys.dtype == "uint64" else "int64"
        nodes.kind = keys.kind if isinstance(keys, Ragged) else np.dtype(wide)
        nodes.index = KeyIndex(nodes.kind, space.allocate)
    had_table = bool(earlier.key_names and not earlier.from_edges) or earlier.time is not None
    nodes.grows = table is None and keys is not None and not (only_new and had_table)
    nodes.earlier = earlier
    nodes.first = earlier.size if only_new else 0
    nodes.key_names = spelled(table.key) if table and table.key is not None else earlier.key_names
    nodes.key_kinds = earlier.key_kinds
    return nodes


def _check_widths(name: str, width: int, namers: Namers) -> None:
    for column in namers.values():
        if len(names_in(column.name)) != width:
            table = column.problems.source.parts[0].label
            raise ValueError(
                f"{table} names nodes of {name!r} by {column.name!r}, but their key has "
                f"{width} column{'s' * (width > 1)}; give as many, in the same order"
            )


def refuse_misspelled_sets(tables: Mapping[str, object], used: set[str]) -> None:
    """Edges that name `users` beside a table `user` would make a second set, without columns."""
    for name in sorted(used - tables.keys()):
        for other in tables:
            misspelled = name.casefold().rstrip("s") == other.casefold().rstrip("s")
            likely = name == "node" or get_close_matches(name.lower(), [other], 1, 0.8)
            if misspelled or (likely and other not in used):
                raise ValueError(
                    f"edges name the node set {name!r}, which has no table, and {other!r} has "
                    f"one; give src and dst as ({other!r}, column) and links as "
                    f"{{column: {other!r}}}, or a more distinct name"
                )
