"""Find the nodes, old or new, that the keys in new rows name."""

from collections.abc import Mapping
from typing import Any

from graphfeed.arrays.checks import UnknownNameError, listed
from graphfeed.arrays.columns import as_column
from graphfeed.arrays.compound_keys import joined_keys
from graphfeed.arrays.conform import OBJECT, keys_from, words_in
from graphfeed.arrays.dense import INT64
from graphfeed.arrays.words import as_words_of_kind, is_gap
from graphfeed.graph.nodes import NodeSet
from graphfeed.ops.frames import Frame

DEFAULT_KEY = ("key",)  # a name that serves for any graph, as for one from no table


class NodeFinder:
    """Numbers one request's new nodes after the graph's own. `frames` has them, by node set."""

    def __init__(self, nodes: Mapping[str, NodeSet], frames: Mapping[str, Frame]) -> None:
        self._nodes = nodes
        self._frames = frames
        self.new_keys: dict[str, dict[Any, int]] = {}  # by node set: each one's row
        for name, frame in frames.items():
            self._add_keys(name, frame)

    def _add_keys(self, name: str, frame: Frame) -> None:
        nodes = self._nodes[name]
        if not _has_keys(nodes):
            return
        keys = _keys_in(frame, frame.either(key_names(nodes), DEFAULT_KEY), nodes)
        if None in keys:
            raise ValueError(f"row {keys.index(None)} of {frame.what} has no key; give each one")
        rows = dict(zip(keys, range(nodes.size, nodes.size + len(keys)), strict=True))
        if len(rows) < len(keys):
            twice = next(key for at, key in enumerate(keys) if rows[key] != nodes.size + at)
            raise ValueError(f"{frame.what} have the key {twice!r} twice; give each node one row")
        found = _find(nodes, keys)
        if max(found) >= 0:
            raise ValueError(
                f"{name!r} has the key {keys[found.index(max(found))]!r} already; give only rows "
                "that the graph lacks"
            )
        self.new_keys[name] = rows

    def rows_named(
        self, frame: Frame, columns: tuple[str, ...], name: str, null: tuple[str, ...] = ()
    ) -> list[int]:
        """The rows of a node set, old or new, that these columns name; -1 for a gap.

        A cell in `null` is a gap too. In a set that is made of what edges name, an unknown key is
        a new node.
        """
        nodes = self._nodes[name]
        keys = _keys_in(_without(null, frame, columns) if null else frame, columns, nodes)
        given = [key for key in keys if key is not None]
        if not _has_keys(nodes):
            new = self._frames.get(name)
            size = nodes.size + (0 if new is None else new.size)
            if given and not 0 <= min(given) <= max(given) < size:
                wrong = min(given) if min(given) < 0 else max(given)
                raise ValueError(
                    f"{columns[0]!r} in {frame.what} is {wrong}, and {name!r} has {size:,} rows "
                    "with the new ones; mend it or add the node"
                )
            return [-1 if key is None else key for key in keys]
        new_keys = self.new_keys.get(name, {})
        rows = [new_keys.get(key, -1) for key in given]
        if -1 in rows:  # no key is both new and old, so one of its two rows is -1
            rows = list(map(max, rows, _find(nodes, given)))
        for at in [at for at, row in enumerate(rows) if row < 0]:
            if not nodes.from_edges:
                raise UnknownNameError(
                    f"{listed(columns)} in {frame.what} is {given[at]!r}, which is not a key of "
                    f"{name!r}; mend it, or add the node with nodes={{{name!r}: rows}}"
                )
            new_keys = self.new_keys.setdefault(name, {})
            rows[at] = new_keys.setdefault(given[at], nodes.size + len(new_keys))
        if len(given) == len(keys):
            return rows
        found = iter(rows)
        return [-1 if key is None else next(found) for key in keys]


def key_names(nodes: NodeSet) -> tuple[str, ...]:
    """The columns of a node set's table that were its key."""
    return nodes.key_names or DEFAULT_KEY


def _keys_in(frame: Frame, columns: tuple[str, ...], nodes: NodeSet) -> list[Any]:
    """What these columns hold to name nodes of a set: keys, or else rows. None is a gap."""
    if len(columns) > 1:
        parts = zip(*(_cells(frame.column(column)) for column in columns), strict=True)
        tuples = [None if any(_is_gap(part) for part in key) else key for key in parts]
        texts = iter(joined_keys(filter(None, tuples), nodes.key_kinds).tolist())
        return [key and next(texts) for key in tuples]
    kind = nodes.key_index.kind if _has_keys(nodes) else INT64
    what = f"{columns[0]!r} in {frame.what}"
    values = frame.column(columns[0])
    if type(values) is list or getattr(values, "dtype", None) is OBJECT:
        return as_words_of_kind(list(values), kind, what)
    return words_in(as_column(values, what), kind, what)


def _without(null: tuple[str, ...], frame: Frame, columns: tuple[str, ...]) -> Frame:
    """These columns of a frame, with gaps for the cells that name no node."""
    kept = {
        name: [None if str(cell) in null else cell for cell in _cells(frame.column(name))]
        for name in columns
    }
    return frame._replace(columns=kept)


def _has_keys(nodes: NodeSet) -> bool:
    return nodes.key_column is not None or nodes.keys is not None


def _find(nodes: NodeSet, keys: list[Any]) -> list[int]:
    """Each key's old row, or -1."""
    index = nodes.key_index
    return index.find(keys_from(keys, index.kind)).tolist()


def _cells(values: Any) -> Any:
    return values.to_pylist() if hasattr(values, "to_pylist") else values


def _is_gap(cell: Any) -> bool:
    return is_gap(cell) or cell == ""
