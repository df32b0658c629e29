"""A store opened on a cluster: its columns and keys are fetched from their partitions."""

from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.keys import KeyIndex, Keys
from graphfeed.arrays.ragged import Ragged
from graphfeed.cluster.backend import Partitions
from graphfeed.graph.sets import NodeSet, Rows
from graphfeed.kernels.jit import Array
from graphfeed.store.read import StoredGraph, reopen


class _Table:
    """The holder of one set's columns."""

    def __init__(self, partitions: Partitions, name: str, rows: Rows) -> None:
        self._partitions, self._name, self._size = partitions, name, rows.size
        self.columns = {key: column.held_by(self) for key, column in rows._columns.items()}
        self._names = {id(column.values): key for key, column in self.columns.items()}

    def _fetch(self, names: list[str | None], rows: Array) -> list[Column]:
        head = "take", self._name, names
        route, answers = self._partitions.ask_by_row(self._size, rows, head, rows)
        return [route.column(own) for own in zip(*answers, strict=True)]

    def take(self, columns: dict[str, Column], rows: Array) -> dict[str, Column]:
        """One request to each partition, for all columns. They may have been renamed since."""
        found = self._fetch([self._names[id(column.values)] for column in columns.values()], rows)
        return {
            name: own.replace(vocabulary=column.vocabulary)
            for (name, column), own in zip(columns.items(), found, strict=True)
        }

    def keys_of(self, rows: Array) -> Any:
        """The keys of some rows."""
        return self._fetch([None], rows)[0].values


class _Keys(KeyIndex):
    """Each partition has a table of its own rows' keys."""

    def __init__(self, partitions: Partitions, name: str, nodes: NodeSet) -> None:
        self._partitions, self._name, self._keys = partitions, name, nodes.keys
        assert self._keys is not None
        self._kind = self._keys.kind if isinstance(self._keys, Ragged) else self._keys.dtype
        self.count = nodes.size

    @property
    def keys(self) -> Any:
        return self._keys

    def find(self, sought: Keys) -> Array:
        return np.max(self._partitions.ask_all("find", self._name, sought), axis=0)


class ClusterGraph(StoredGraph):
    """It pickles as its path and its scheduler's address."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.backend,)

    def _title(self) -> str:
        return f"{super()._title()}, in {self.backend.count} partitions on a cluster"


def on_workers(graph: StoredGraph, client: Any) -> ClusterGraph:
    """The graph, served by a cluster. A store built whole gets a partition for each worker."""
    return _served(graph, Partitions(graph.identity, graph.partitions, client))


def _reopened(partitions: Partitions) -> ClusterGraph:
    return _served(reopen(*partitions.identity), partitions)


def _served(graph: StoredGraph, partitions: Partitions) -> ClusterGraph:
    sets: dict[str, Any] = {}
    for name, rows in graph.sets.items():
        table = _Table(partitions, name, rows)
        sets[name] = rows.replace(_columns=table.columns)
        if isinstance(rows, NodeSet) and "keys" in rows._makers:
            index = {"_key_index": partial(_Keys, partitions, name, rows)}
            sets[name] = sets[name].replace(index, keys_of=table.keys_of)
    nodes = {name: sets.pop(name) for name in graph.nodes}
    fields = {**vars(graph), "nodes": nodes, "edges": sets, "backend": partitions}
    return ClusterGraph.assemble({}, **fields)
