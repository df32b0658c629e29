"""Node sets."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

import numpy as np

from graphfeed.arrays.checks import as_int
from graphfeed.arrays.columns import Column, Home, take_columns
from graphfeed.arrays.frozen import FrozenDict, Lazy, lazy, new_object, set_field
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys, as_keys
from graphfeed.arrays.ragged import take_values
from graphfeed.graph.rows import NO_REFS, Rows, RowsChanges, checked_fields
from graphfeed.kernels.jit import Array

MOST_NODES = 2**40  # in one set; their index alone would take 8 TB


class NodeChanges(RowsChanges, total=False):
    keys: Lazy[Keys | None]
    key_column: Column | None
    key_index: Lazy[KeyIndex] | None


class NodeSet(Rows):
    """Nodes of one type.

    Args:
        size: The number of nodes.
        data: Columns by name, each with a row per node.
        time: The integer or datetime64 column that says when each node came to be.
        keys: Your own ids, integers or strings, one per node.
        sizes: Nodes per component, for a graph that is many small graphs.
        refs: `{column: set}` for each column that holds row numbers of a set.
    """

    key_column: Column | None = None  # the keys, where they have a home such as a store

    def __init__(
        self,
        size: int,
        data: Mapping[str, Any] | None = None,
        *,
        time: str | None = None,
        keys: Any = None,
        sizes: Any = None,
        refs: Mapping[str, str] | None = None,
    ) -> None:
        size = as_int(size, "the node set's size", most=MOST_NODES)
        fields = checked_fields("node set", size, data, time, sizes, refs)
        nodes = NodeSet.of(size, {}).replace(**fields)
        if keys is not None:
            keys = as_keys(keys, "keys")
            if len(keys) != size:
                raise ValueError(f"there are {len(keys):,} keys for {size:,} nodes; give one each")
            nodes = nodes.replace(keys=keys, key_index=KeyIndex.of(keys))
        self.__dict__.update(nodes.__dict__)

    @classmethod
    def of(
        cls,
        size: int,
        columns: dict[str, Column],
        *,
        time: str | None = None,
        refs: Mapping[str, str] = NO_REFS,
        num_components: int = 1,
        interleaved: bool = False,
        ids: Lazy[Array] | None = None,
        keys: Lazy[Keys | None] = None,
        component: Lazy[Array] | None = None,
        sizes: Lazy[Array] | None = None,
        offsets: Array | None = None,
        hop_sizes: Lazy[tuple[int, ...]] | None = None,
    ) -> Self:
        """From fields that are known to be right."""
        nodes = new_object(cls)
        state = {
            "size": size,
            "_columns": columns,
            "time": time,
            "refs": FrozenDict(refs) if refs else NO_REFS,
            "num_components": num_components,
            "interleaved": interleaved,
            "_ids": ids,
            "_keys": keys,
            "_component": component,
            "_sizes": sizes,
            "_offsets": offsets,
            "_hop_sizes": hop_sizes,
        }
        if type(ids) is np.ndarray:  # ready, so reading it need not go through `lazy`
            state["ids"] = ids
        set_field(nodes, "__dict__", state)
        return nodes

    def replace(self, **changes: Unpack[NodeChanges]) -> Self:
        """The set with other fields, unchecked."""
        if "keys" in changes:
            changes.setdefault("key_column", None)
            changes.setdefault("key_index", None)
        return self._copy_with(changes)

    @lazy
    def keys(self) -> Keys | None:
        """Your own id of each node, or None."""
        return None if self.key_column is None else self.key_column.opened().as_keys()

    @lazy
    def key_index(self) -> KeyIndex:
        """What `lookup` searches."""
        if self.keys is None:
            raise ValueError("this node set has no keys; give keys= when you make it")
        column = Column.of(self.keys) if self.key_column is None else self.key_column.opened()
        return (column.home or Home()).key_index(column)

    def keys_of(self, rows: Array) -> Any:
        """The keys of some rows, or None."""
        if self.key_column is not None:
            return take_columns({"keys": self.key_column.opened()}, rows)["keys"].values
        return None if self.keys is None else take_values(self.keys, rows)

    def lookup(self, keys: Any) -> Any:
        """The row of a key, or an array with the row of each. An unknown key is an error."""
        return self.key_index.lookup(keys)

    def field_at(self, rows: Array, name: str) -> Any:
        """As for any table, and the keys too."""
        return self.keys_of(rows) if name == "keys" else super().field_at(rows, name)
