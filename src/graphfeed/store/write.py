"""Write a graph as a store."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays import cache_folder
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import id_dtype
from graphfeed.arrays.ragged import Ragged, Sparse, Values
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import Location, PathOrUrl, StorageOptions, as_location
from graphfeed.store import manifest
from graphfeed.store.files import read_back, remember_read_back
from graphfeed.store.manifest import Entry
from graphfeed.store.publish import publish, staging, written_whole


def save(graph: Graph, path: PathOrUrl, storage_options: StorageOptions = None) -> None:
    """Write `graph` beside `path`, then put it in place."""
    with staging(as_location(path, storage_options)) as (target, folder):
        write_and_publish(graph, folder, target)


class _ArrayToWrite(NamedTuple):
    number: int
    label: str
    array: Array


def write_and_publish(
    graph: Graph,
    staged: Path,
    target: Location,
    partitions: int | None = None,
    each: Any = map,
    *,
    needs_copy: bool = False,
) -> cache_folder.Entry | None:
    """Write `graph` inside a staging folder, then put it in place. `each` maps over its arrays.

    A file is named by its content, and the manifest names the files. So one walk through the
    graph lists its arrays, and once they are written, a second makes the manifest's entries.
    A caller that will open a store at a URL passes `needs_copy`, and holds the result until then.
    """
    folder = staged / "store"
    folder.mkdir()
    arrays: list[_ArrayToWrite] = []

    def list_array(label: str, array: Array) -> None:
        arrays.append(_ArrayToWrite(len(arrays), label, array))

    _Entries(list_array).graph(graph)
    written = dict(each(partial(_write_array, folder), arrays))
    file_names = iter(written)
    body = _Entries(lambda label, array: next(file_names)).graph(graph)
    if partitions:
        body["partitions"] = partitions
    with written_whole(folder / manifest.MANIFEST, staged) as file:
        file.write(manifest.encode({**body, "arrays": written}))
    copy = publish(folder, target, needs_copy)
    if isinstance(target, Path):
        remember_read_back(target, written)
    return copy


def _write_array(folder: Path, item: _ArrayToWrite) -> tuple[str, Entry]:
    """Write a `.npy` file, and give its name and its entry in the manifest."""
    array = np.ascontiguousarray(item.array)
    entry = {
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "xxh3": manifest.checksum(array),
    }
    slug = re.sub(r"[^a-z0-9_.]+", "-", item.label.lower())[:80]
    name = f"{item.number}-{slug}.{manifest.json_checksum(entry)}.npy"
    with written_whole(folder / name, folder.parent) as file:
        descr = manifest.stored_dtype(array.dtype).str
        header = {"descr": descr, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in manifest.chunks(array):
            file.write(chunk)
    read_back(folder / name, array.nbytes, str(entry["xxh3"]))
    return name, entry


class _Entries:
    """Makes the manifest's entries. `array` takes a label and an array, and names its file."""

    def __init__(self, array: Callable[[str, Array], Any]) -> None:
        self.array = array

    def graph(self, graph: Graph) -> Entry:
        return {
            "components": graph.num_components,
            "context": self.columns("context", graph.context),
            "nodes": {name: self.nodes(name, nodes) for name, nodes in graph.nodes.items()},
            "edges": {
                name: self.edges(name, edges, graph)
                for name, edges in graph.edges.items()
                if edges.reverse_of is None
            },
        }

    def values(self, label: str, values: Values | None) -> str | Entry | None:
        if isinstance(values, Ragged):
            return {
                "kind": values.kind,
                "values": self.values(f"{label}.values", values.values),
                "offsets": self.array(f"{label}.offsets", values.offsets),
            }
        if isinstance(values, Sparse):
            names = ("data", "indices", "indptr")
            parts = {name: self.array(f"{label}.{name}", getattr(values, name)) for name in names}
            return {"kind": "sparse", "width": values.width, **parts}
        return None if values is None else self.array(label, values)

    def column(self, label: str, column: Column) -> Entry:
        return {
            "values": self.values(label, column.values),
            "valid": self.values(f"{label}.valid", column.valid),
            "vocabulary": self.values(f"{label}.vocabulary", column.vocabulary),
            "origins": [list(origin) for origin in column.origins],
            **({"role": column.role} if column.role else {}),
        }

    def columns(self, label: str, rows: Rows) -> Entry:
        return {name: self.column(f"{label}.{name}", each) for name, each in rows.columns.items()}

    def table(self, label: str, rows: Rows) -> Entry:
        entry: Entry = {"size": rows.size, "time": rows.time, "refs": dict(rows.refs)}
        if rows.null:
            entry["null"] = list(rows.null)
        if rows.spellings:
            entry["spellings"] = {name: own._asdict() for name, own in rows.spellings.items()}
        if rows.num_components != 1:
            field = "component" if rows.interleaved else "sizes"
            entry[field] = self.array(f"{label}.{field}", getattr(rows, field))
        return {**entry, "columns": self.columns(label, rows)}

    def nodes(self, label: str, nodes: NodeSet) -> Entry:
        optional = {
            "time_from": list(nodes.time_from),
            "key_names": list(nodes.key_names),
            "key_kinds": list(nodes.key_kinds),
            "links": {name: link._asdict() for name, link in nodes.links.items()},
            "from_edges": nodes.from_edges,
            "missing_time": nodes.missing_time != "error" and nodes.missing_time,
        }
        return {
            **self.table(label, nodes),
            "keys": self.values(f"{label}.keys", nodes.keys),
            **{name: value for name, value in optional.items() if value},
        }

    def index(self, label: str, index: Adjacency) -> Entry:
        return {
            name: self.values(f"{label}.{name}", each) for name, each in index._asdict().items()
        }

    def edges(self, label: str, edges: EdgeSet, graph: Graph) -> Entry:
        shape = graph.nodes[edges.src_set].size, graph.nodes[edges.dst_set].size
        if edges.shape != shape:  # a batch's set, which no graph has bound yet
            edges = edges.replace(shape=shape)
        entry = {
            "src_set": edges.src_set,
            "dst_set": edges.dst_set,
            "reverse": edges.reverse,
            "undirected": edges.undirected,
            **self.table(label, edges),
            "in": self.index(f"{label}.in", edges.adjacency("in")),
            "out": self.index(f"{label}.out", edges.adjacency("out")) if edges.reverse else None,
        }
        if edges.end_names is not None:
            entry["end_names"] = edges.end_names
        if edges.adjacency("in").ids is not None:  # or else the index itself lists the rows
            for end, size in zip(("src", "dst"), shape, strict=True):
                ids = getattr(edges, end).astype(id_dtype(size), copy=False)
                entry[end] = self.array(f"{label}.{end}", ids)
        return entry
