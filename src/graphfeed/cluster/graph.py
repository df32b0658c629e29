"""A store opened on a cluster: its columns and keys are fetched from their partitions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column, Home
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.ragged import Ragged
from graphfeed.cluster.backend import Partitions
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.store.read import StoredGraph, reopen


class _OnWorkers(Home):
    """The home of one set's columns and keys."""

    def __init__(self, partitions: Partitions, name: str, rows: Rows) -> None:
        self._partitions = partitions
        self._name = name
        self._size = rows.size
        # A column may be renamed later, so it is known by its values. None stands for the keys.
        self._stored: dict[int, tuple[str | None, Column]] = {}

    def adopt(self, name: str | None, column: Column) -> Column:
        """One of the store's columns, with this home."""
        self._stored[id(column.values)] = name, column
        return column.replace(home=self)

    def opened(self, column: Column) -> Column:
        """A worker checks the keys that it reads, so a client need not read them all."""
        name, stored = self._stored[id(column.values)]
        if name is not None:
            stored.opened()
        return column

    def take(self, columns: Mapping[str, Column], rows: Array) -> dict[str, Column]:
        """One request to each partition, for all columns."""
        names = [self._stored[id(column.values)][0] for column in columns.values()]
        request = "take", self._name, names
        route, answers = self._partitions.ask_by_row(self._size, rows, request, rows)
        found = [route.column(parts) for parts in zip(*answers, strict=True)]
        return {
            name: own.replace(
                vocabulary=column.vocabulary, origins=column.origins, role=column.role
            )
            for (name, column), own in zip(columns.items(), found, strict=True)
        }

    def key_index(self, keys: Column) -> KeyIndex:
        """One that asks the partitions."""
        return _Keys(self._partitions, self._name, keys.as_keys())


class _Keys(KeyIndex):
    """Each partition has a table of its own rows' keys."""

    def __init__(self, partitions: Partitions, name: str, keys: Keys) -> None:
        self._partitions = partitions
        self._name = name
        self._keys = keys
        self._kind = keys.kind if isinstance(keys, Ragged) else keys.dtype
        self.count = len(keys)

    @property
    def keys(self) -> Any:
        return self._keys

    def find(self, sought: Keys) -> Array:
        rows = self._partitions.ask_all("find", self._name, sought)
        return np.max(rows, axis=0)  # each partition that lacks a key says -1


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
        home = _OnWorkers(partitions, name, rows)
        columns = {key: home.adopt(key, column) for key, column in rows.unread_columns().items()}
        sets[name] = rows.replace(columns=columns)
        if isinstance(rows, NodeSet) and rows.key_column is not None:
            sets[name] = sets[name].replace(key_column=home.adopt(None, rows.key_column))
    nodes = {name: sets.pop(name) for name in graph.nodes}
    served = graph.replace(nodes=nodes, edges=sets, backend=partitions)
    return ClusterGraph.at(graph.identity, graph.files, graph.partitions, served)
