"""Open a store."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_int, as_rows
from graphfeed.arrays.columns import Column, Origin, Values
from graphfeed.arrays.dense import BYTE, INT64, DamagedError, id_dtype
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import EdgeSet, NodeSet
from graphfeed.graph.validation import context_of
from graphfeed.kernels.jit import Array
from graphfeed.store import manifest
from graphfeed.store.files import Files

Entry = dict[str, Any]
Makers = dict[str, Callable[[], Any]]


class _Extended(Graph):
    """A store with other columns. It pickles as the store and those."""

    _store: "StoredGraph"

    def with_columns(self, columns: Mapping[str, Mapping[str, Any]]) -> Graph:
        return _extended(self._store, super().with_columns(columns))

    def __reduce__(self) -> tuple[Any, ...]:
        added: dict[str, dict[str, Column]] = {}
        for name, rows in self.sets.items():
            stored = self._store.sets[name]._columns
            own = {
                key: column
                for key, column in rows._columns.items()
                if key not in stored or not _same(column, stored[key])
            }
            added |= {name: own} if own else {}
        return self._store.with_columns, (added,)

    def _title(self) -> str:
        return super()._title().replace(type(self).__name__, "Graph")


def _same(one: Column, other: Column) -> bool:
    return all(
        getattr(one, part) is getattr(other, part) for part in ("values", "valid", "vocabulary")
    )


def _extended(store: "StoredGraph", graph: Graph) -> Graph:
    return _Extended.assemble({}, **vars(graph), _store=store)


class StoredGraph(Graph):
    """A graph whose arrays are a store's files. It pickles as its path."""

    path: Path
    files: Files
    partitions: int | None  # as it was built
    _checksum: str
    _verify: bool | None

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, self.identity

    def with_columns(self, columns: Mapping[str, Mapping[str, Any]]) -> Graph:
        """As for any graph."""
        return _extended(self, super().with_columns(columns))

    @property
    def identity(self) -> tuple[Path, bool | None, str]:
        """What `reopen` takes."""
        return self.path, self._verify, self._checksum

    def _title(self) -> str:
        return super()._title().replace(type(self).__name__, "Graph") + f" at {self.path}"


def open_store(
    path: str | os.PathLike[str], *, verify: bool | None = None, client: Any = None
) -> StoredGraph:
    """Open what `graph.save` wrote. The arrays are mapped, not read, so processes share them.

    Args:
        path: The store's folder.
        verify: Which files to compare with their checksums, each when it is first used: all
            (True), none (False), or by default those of up to 2 GiB.
        client: A `dask.distributed.Client`, whose workers then serve the graph's partitions. They
            must see the store at the same path.
    """
    if client is not None:
        from graphfeed.cluster.graph import on_workers

        return on_workers(open_store(path, verify=verify), client)
    folder = Path(path).expanduser().absolute()
    while True:
        entries = manifest.read(folder)
        try:
            files = Files(folder, entries["arrays"], verify)
            fields = _Reader(files, as_int(entries["components"], "components")).graph(entries)
            count = entries.get("partitions")
            fields["partitions"] = count and as_int(count, "partitions", least=1)
        except DamagedError:
            if manifest.read(folder) == entries:
                raise
            continue  # another process replaced the store meanwhile
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedError(f"{folder / manifest.MANIFEST} is not valid: {error!r}") from None
        return StoredGraph.assemble(
            {}, path=folder, files=files, _checksum=entries["checksum"], _verify=verify, **fields
        )


def reopen(path: Path, verify: bool | None, checksum: str) -> StoredGraph:
    """The store that was open at this path, in another process."""
    graph = open_store(path, verify=verify)
    if graph._checksum != checksum:
        raise ValueError(f"the store at {path} was replaced after this graph was opened")
    return graph


class _Reader:
    """Makes sets of a manifest's entries. It checks every dtype and length, and reads no values."""

    def __init__(self, files: Files, components: int) -> None:
        self._files, self._components = files, components

    def graph(self, entries: Entry) -> Entry:
        nodes = {name: self._nodes(entry) for name, entry in entries["nodes"].items()}
        edges = {}
        for name, entry in entries["edges"].items():
            edges[name] = self._edges(entry, nodes)
            if entry["reverse"] is not None:
                edges[entry["reverse"]] = edges[name].mirrored(name)
        columns = self._columns(entries["context"], self._components)
        context = context_of(columns, self._components, _verify=self._files.verified)
        return {"nodes": nodes, "edges": edges, "context": context}

    def _array(self, name: str, rows: int | None, dtype: np.dtype[Any] | None = None) -> Array:
        array = self._files.arrays[name]
        flat = dtype is None or (array.dtype == dtype and array.ndim == 1)
        if not flat or rows not in (None, len(array)):
            raise ValueError(f"{name} is {array.dtype}{list(array.shape)}, not {dtype}[{rows}]")
        return array

    def _offsets(self, name: str, rows: int | None) -> Array:
        offsets = self._array(name, None if rows is None else rows + 1, INT64)
        if not len(offsets):
            raise ValueError(f"{name} has no offsets")
        return offsets

    def _values(self, entry: Any, rows: int | None) -> Values:
        if isinstance(entry, str):
            return self._array(entry, rows)
        if entry["kind"] == "sparse":
            width = as_int(entry["width"], "width")
            indices = self._array(entry["indices"], None, id_dtype(width))
            data, indptr = self._array(entry["data"], len(indices)), entry["indptr"]
            parts = {"data": data, "indices": indices, "indptr": self._offsets(indptr, rows)}
            return Sparse.assemble({}, width=width, **parts)
        inner, offsets = entry["values"], self._offsets(entry["offsets"], rows)
        text = entry["kind"] != "list"
        values = self._array(inner, None, BYTE) if text else self._values(inner, None)
        return Ragged.assemble({}, values=values, offsets=offsets, kind=entry["kind"])

    def _columns(self, entries: Entry, rows: int) -> dict[str, Column]:
        return {
            name: Column.of(
                self._values(entry["values"], rows),
                entry["valid"] and self._array(entry["valid"], rows),
                entry["vocabulary"] and self._values(entry["vocabulary"], None),
                tuple(Origin(*origin) for origin in entry.get("origins", ())),
            )
            for name, entry in entries.items()
        }

    def _rows(self, name: str, size: int, bound: int) -> Callable[[], Array]:
        """A maker of `size` row numbers, which it checks to be below `bound`."""
        array, files = self._array(name, size, id_dtype(bound)), self._files

        def checked() -> Array:
            try:
                return as_rows(files.verified(array), bound, "entry", "the set it points at")
            except DamagedError:
                raise
            except ValueError as error:
                raise files.damaged(name, str(error)) from None

        return checked

    def _table(self, entry: Entry) -> tuple[Makers, Entry]:
        size, makers = as_int(entry["size"], "size"), dict[str, Callable[[], Any]]()
        if "component" in entry:
            makers["component"] = self._rows(entry["component"], size, self._components)
        elif self._components != 1:
            sizes = self._array(entry["sizes"], self._components, INT64)
            makers["sizes"] = partial(self._files.verified, sizes)
        return makers, {
            "size": size,
            "time": entry["time"],
            "refs": dict(entry["refs"]),
            "num_components": self._components,
            "interleaved": "component" in entry,
            "_columns": self._columns(entry["columns"], size),
            "_verify": self._files.verified,
        }

    def _nodes(self, entry: Entry) -> NodeSet:
        makers, fields = self._table(entry)
        if entry["keys"] is not None:
            keys, verified = (
                Column.of(self._values(entry["keys"], entry["size"])),
                fields["_verify"],
            )
            makers["keys"] = lambda: keys.map(verified).values
        return NodeSet.assemble(makers, **fields)

    def _edges(self, entry: Entry, nodes: dict[str, NodeSet]) -> EdgeSet:
        makers, fields = self._table(entry)
        size = fields["size"]
        shape = nodes[entry["src_set"]].size, nodes[entry["dst_set"]].size
        for direction, (others, owners) in {"in": shape, "out": shape[::-1]}.items():
            if (stored := entry[direction]) is not None:
                entries = None if entry["undirected"] and stored["ids"] else size
                neighbors = self._array(stored["neighbors"], entries, id_dtype(others))
                ids = stored["ids"] and self._array(stored["ids"], len(neighbors), id_dtype(size))
                index = Adjacency(self._offsets(stored["indptr"], owners), neighbors, ids)
                makers[f"_{direction}"] = partial(index.map, self._files.verified)
        makers["src"] = self._rows(entry.get("src") or entry["in"]["neighbors"], size, shape[0])
        if entry["in"]["ids"] is not None:
            makers["dst"] = self._rows(entry["dst"], size, shape[1])
        roles = {name: entry[name] for name in ("src_set", "dst_set", "reverse", "undirected")}
        return EdgeSet.assemble(makers, shape=shape, **roles, **fields)
