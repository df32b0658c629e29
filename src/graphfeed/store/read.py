"""Open a store."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from graphfeed.arrays import cache_folder
from graphfeed.arrays.checks import as_int, as_rows
from graphfeed.arrays.columns import Column, Home, Origin
from graphfeed.arrays.dense import BYTE, INT64, Allocate, DamagedError, id_dtype
from graphfeed.arrays.derived import derived
from graphfeed.arrays.frozen import FrozenDict, Lazy, new_object
from graphfeed.arrays.ragged import Ragged, Sparse, Values, map_values
from graphfeed.arrays.spellings import Spelling
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.edges import Direction, EdgeSet, Indexes, destinations_in
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import Link, NodeSet
from graphfeed.graph.rows import Context, RowsChanges
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import Location, PathOrUrl, StorageOptions, Url, as_location
from graphfeed.store import manifest
from graphfeed.store.edited import FromStore
from graphfeed.store.fetch import FetchedFiles, cached_copy
from graphfeed.store.files import Files
from graphfeed.store.manifest import Entry, Manifest


class StoreIdentity(NamedTuple):
    """What opens the same store in another process."""

    path: Location
    verify: bool | None
    checksum: str


class StoredGraph(FromStore):
    """A graph whose arrays are a store's files. It pickles as its path."""

    identity: StoreIdentity
    files: Files
    partitions: int | None  # as it was built

    @classmethod
    def at(
        cls, identity: StoreIdentity, files: Files, partitions: int | None, graph: Graph
    ) -> Self:
        """The graph, known to be that store."""
        stored = new_object(cls)
        stored.__dict__.update(
            graph.__dict__, identity=identity, files=files, partitions=partitions
        )
        return stored

    @property
    def path(self) -> Location:
        """The store's folder, or its URL."""
        return self.identity.path

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, tuple(self.identity)

    def _title(self) -> str:
        return f"{super()._title()} at {self.path}"


class _InStore(Home):
    """The home of one stored column, whose files are checked when it is first opened."""

    def __init__(self, files: Files, column: Column) -> None:
        self._files = files
        self._column = column

    def opened(self, column: Column) -> Column:
        self._column.map(self._files.verified)
        if self._column.vocabulary is not None:
            map_values(self._column.vocabulary, self._files.verified)
        return self._column


def open_store(
    path: PathOrUrl,
    *,
    verify: bool | None = None,
    client: Any = None,
    storage_options: StorageOptions = None,
) -> StoredGraph:
    """Open what `graph.save` wrote. The arrays are mapped, not read, so processes share them.

    Args:
        path: The store's folder. One at a URL is fetched into the cache folder, and checked, once.
        verify: Which files to compare with their checksums, each when it is first used: all
            (True), none (False), or by default those of up to 2 GiB.
        client: A `dask.distributed.Client`, whose workers then serve the graph's partitions. They
            must see the store at the same path.
        storage_options: For fsspec, if the path is a URL.
    """
    place = as_location(path, storage_options).expanduser().absolute()
    if client is not None:
        from graphfeed.cluster.graph import on_workers

        return on_workers(open_store(place, verify=verify), client)
    while True:
        entries = manifest.read(place)
        try:
            copy = None
            if isinstance(place, Url):
                copy = cached_copy(place, entries["checksum"], entries)
            return _opened(place, entries, verify, copy)
        except DamagedError:
            if manifest.read(place) == entries:  # or else another process replaced the store
                raise


def reopen(path: Location, verify: bool | None, checksum: str) -> StoredGraph:
    """The store that was open at this path, in another process."""
    if isinstance(path, Url):  # a cached copy costs no request, and outlasts a replaced store
        copy = cached_copy(path, checksum)
        return _opened(path, manifest.read(copy.path), verify, copy)
    graph = open_store(path, verify=verify)
    if graph.identity.checksum != checksum:
        raise manifest.replaced(path)
    return graph


def _opened(
    place: Location, entries: Manifest, verify: bool | None, copy: cache_folder.Entry | None
) -> StoredGraph:
    """The graph of a manifest. A store at a URL is read from its cached copy."""
    place = place.absolute()  # a graph keeps no connection open
    try:
        if isinstance(place, Url):
            assert copy is not None
            files: Files = FetchedFiles(place, copy, entries["arrays"], verify)
        else:
            files = Files(place, entries["arrays"], verify)
        graph = _Reader(files, as_int(entries["components"], "components")).graph(entries)
        count = entries.get("partitions")
        partitions = count and as_int(count, "partitions", least=1)
    except DamagedError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DamagedError(f"{place / manifest.MANIFEST} is not valid: {error!r}") from None
    identity = StoreIdentity(place, verify, entries["checksum"])
    return StoredGraph.at(identity, files, partitions, graph)


class _Reader:
    """Makes sets of a manifest's entries. It checks every dtype and length, and reads no values."""

    def __init__(self, files: Files, components: int) -> None:
        self._files = files
        self._components = components

    def graph(self, entries: Manifest) -> Graph:
        nodes = {name: self._nodes(entry) for name, entry in entries["nodes"].items()}
        edges = {}
        for name, entry in entries["edges"].items():
            edges[name] = self._edges(entry, nodes)
            if entry["reverse"] is not None:
                edges[entry["reverse"]] = edges[name].mirrored(name)
        columns = self._columns(entries["context"], self._components)
        return Graph.of(nodes, edges, Context.of(self._components, columns))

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
            data = self._array(entry["data"], len(indices))
            return Sparse.of(data, indices, self._offsets(entry["indptr"], rows), width)
        offsets = self._offsets(entry["offsets"], rows)
        if entry["kind"] == "list":
            values = self._values(entry["values"], None)
        else:  # text or bytes
            values = self._array(entry["values"], None, BYTE)
        if isinstance(values, Sparse):
            raise ValueError("a list cannot hold a sparse matrix")
        return Ragged.of(values, offsets, entry["kind"])

    def _columns(self, entries: Entry, rows: int) -> dict[str, Column]:
        return {name: self._column(entry, rows) for name, entry in entries.items()}

    def _column(self, entry: Entry, rows: int) -> Column:
        column = Column.of(
            self._values(entry["values"], rows),
            entry["valid"] and self._array(entry["valid"], rows),
            entry["vocabulary"] and Column.of(self._values(entry["vocabulary"], None)).as_keys(),
            tuple(Origin(*origin) for origin in entry.get("origins", ())),
            entry.get("role"),
        )
        return self._unchecked(column)

    def _unchecked(self, column: Column) -> Column:
        return column.replace(home=_InStore(self._files, column))

    def _rows(self, name: str, size: int, bound: int) -> Callable[[], Array]:
        """A maker of `size` row numbers, which it checks to be below `bound`."""
        array = self._array(name, size, id_dtype(bound))
        files = self._files

        def in_range(_: Allocate) -> list[Array]:
            return [as_rows(array, bound, "entry", "the set it points at")]

        def checked() -> Array:
            try:
                inputs = [files.verified(array)]
                return derived(f"the range of {name}", ["rows", bound], inputs, in_range)[0]
            except DamagedError:
                raise
            except ValueError as error:
                raise files.damaged(name, str(error)) from None

        return checked

    def _table(self, entry: Entry, size: int) -> RowsChanges:
        """The fields that node sets and edge sets share."""
        fields = RowsChanges(
            columns=self._columns(entry["columns"], size),
            time=entry["time"],
            refs=dict(entry["refs"]),
            num_components=self._components,
            interleaved="component" in entry,
        )
        if "null" in entry:
            fields["null"] = tuple(entry["null"])
        if "spellings" in entry:
            spellings = entry["spellings"].items()
            fields["spellings"] = FrozenDict({name: Spelling(**own) for name, own in spellings})
        if "component" in entry:
            fields["component"] = self._rows(entry["component"], size, self._components)
        elif self._components != 1:
            sizes = self._array(entry["sizes"], self._components, INT64)
            fields["sizes"] = partial(self._files.verified, sizes)
        return fields

    def _nodes(self, entry: Entry) -> NodeSet:
        size = as_int(entry["size"], "size")
        keys = entry["keys"] and self._unchecked(Column.of(self._values(entry["keys"], size)))
        links = {
            name: Link(tuple(link["columns"]), tuple(link["to"]))
            for name, link in entry.get("links", {}).items()
        }
        return NodeSet.of(size, {}).replace(
            key_column=keys,
            time_from=tuple(entry.get("time_from", ())),
            key_names=tuple(entry.get("key_names", ())),
            key_kinds=tuple(entry.get("key_kinds", ())),
            links=FrozenDict(links),
            from_edges=entry.get("from_edges", False),
            missing_time=entry.get("missing_time", "error"),
            **self._table(entry, size),
        )

    def _edges(self, entry: Entry, nodes: dict[str, NodeSet]) -> EdgeSet:
        size = as_int(entry["size"], "size")
        src_set = entry["src_set"]
        dst_set = entry["dst_set"]
        num_src = nodes[src_set].size
        num_dst = nodes[dst_set].size
        by_destination = self._index(entry, "in", num_dst, num_src)
        indexes: dict[Direction, Lazy[Adjacency]] = {"in": by_destination}
        if entry["out"] is not None:
            indexes["out"] = self._index(entry, "out", num_src, num_dst)
        src = self._rows(entry.get("src") or entry["in"]["neighbors"], size, num_src)
        if entry["in"]["ids"] is None:  # the rows are in the order of the index
            dst: Lazy[Array] = lambda: destinations_in(by_destination().indptr, size)  # noqa: E731
        else:
            dst = self._rows(entry["dst"], size, num_dst)
        names = entry.get("end_names")
        return EdgeSet.of(size, {}, src_set, src, dst_set, dst).replace(
            end_names=names and (tuple(names[0]), tuple(names[1])),
            reverse=entry["reverse"],
            undirected=entry["undirected"],
            shape=(num_src, num_dst),
            indexes=Indexes(indexes),
            **self._table(entry, size),
        )

    def _index(
        self, entry: Entry, direction: Direction, num_owners: int, num_others: int
    ) -> Callable[[], Adjacency]:
        """What gives one of a set's indexes, once its files are checked."""
        stored = entry[direction]
        size = entry["size"]
        # An undirected set has an entry for each usable direction, so more than it has rows.
        entries = None if entry["undirected"] and stored["ids"] else size
        neighbors = self._array(stored["neighbors"], entries, id_dtype(num_others))
        ids = stored["ids"] and self._array(stored["ids"], len(neighbors), id_dtype(size))
        index = Adjacency(self._offsets(stored["indptr"], num_owners), neighbors, ids)
        return partial(index.map, self._files.verified)
