"""GraphBolt's `OnDiskDataset`."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import listed
from graphfeed.arrays.literals import open_npy
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import Triple, names_of
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import PathOrUrl, as_location, beside
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.layouts.files import as_ends, marked
from graphfeed.tables.specs import EdgeTable, NodeTable
from graphfeed.tables.yaml_file import load_yaml


def read_graphbolt(folder: PathOrUrl, **options: Any) -> Graph:
    """GraphBolt's `OnDiskDataset`: its graph, its features, and its node tasks as columns.

    A node task gives `train_mask`, `validation_mask`, `test_mask` and `labels`, behind the task's
    name if there are several. The options are those of `from_tables`.
    """
    with Downloads.for_build(options) as downloads:
        place = as_location(folder, downloads.options)
        path = place if place.is_file() else place / "metadata.yaml"

        @cache
        def local(name: str) -> Path:
            return downloads.file(beside(path, name))

        try:
            nodes, edges = _Metadata(load_yaml(path), local).tables()
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not the metadata of an OnDiskDataset: {error!r}") from None
        return from_tables(nodes, edges, **options)


def _with_labels(known: Any, size: int, ids: Array, path: Path) -> Any:
    """The labels `known` from earlier parts, and those that a file gives for `ids`."""
    given = open_npy(path)
    if known is None:
        known = np.ma.MaskedArray(np.zeros((size, *given.shape[1:]), given.dtype), True)
    expected = (len(ids), *known.shape[1:])
    if given.shape != expected:
        raise ValueError(f"{path} has shape {given.shape}; its seeds need labels of {expected}")
    known = known.astype(np.result_type(known, given))  # one part may hold whole numbers only
    known[ids] = given
    return known


class _Metadata:
    """The content of `metadata.yaml`. `local` gives the path of a file that it names."""

    def __init__(self, about: Any, local: Callable[[str], Path]) -> None:
        self._about = about
        self._local = local
        self._graph = about["graph"]
        self._sizes = {entry.get("type") or "node": entry["num"] for entry in self._graph["nodes"]}
        # By domain and type. Each table takes its own out.
        self._columns: dict[tuple[str, str], dict[str, Field]] = defaultdict(dict)

    def tables(self) -> tuple[dict[str, NodeTable], dict[str, EdgeTable]]:
        """The node tables and the edge tables."""
        for owner in (self._about, self._graph):
            for entry in owner.get("feature_data") or ():
                columns = self._columns[entry["domain"], entry.get("type") or entry["domain"]]
                columns[entry["name"]] = Field(file=self._file(entry))
        tasks = self._about.get("tasks") or []
        for number, task in enumerate(tasks):
            self._add_task(task, f"{task.get('name', number)}_" if len(tasks) > 1 else "")
        nodes = {
            name: NodeTable(size=size, columns=self._columns.pop(("node", name), {}))
            for name, size in self._sizes.items()
        }
        entries = self._edge_entries()
        edges = {
            name: self._edge_table(triple, entries[triple])
            for triple, name in names_of(entries, self._sizes).items()
        }
        for domain, name in self._columns:
            raise ValueError(
                f"there are features for the {domain} type {name!r}, which the graph lacks"
            )
        return nodes, edges

    def _file(self, entry: Any, formats: tuple[str, ...] = ("numpy",)) -> Path:
        if entry["format"] not in formats:
            raise ValueError(
                f"{entry['path']} has the format {entry['format']!r}; graphfeed reads no pickle, "
                "so save it with numpy.save"
            )
        return self._local(entry["path"])

    def _add_task(self, task: Any, prefix: str) -> None:
        """Make columns of a node task's masks and labels."""
        labels: dict[str, Any] = {}  # by node set, from the parts so far
        for part in ("train", "validation", "test"):
            for entry in task.get(f"{part}_set") or ():
                name = entry.get("type") or "node"
                items = {item.get("name"): item for item in entry["data"]}
                seeds = items.get("seeds") or items.get("seed_nodes")
                if name not in self._sizes or seeds is None:
                    continue
                path = self._file(seeds)
                ids = open_npy(path)
                if ids.ndim != 1:  # pairs are for a LinkTask, and no part of the graph
                    continue
                size = self._sizes[name]
                columns = self._columns["node", name]
                columns[f"{prefix}{part}_mask"] = Field(values=marked(ids, size, path))
                if "labels" in items:
                    path = self._file(items["labels"])
                    labels[name] = _with_labels(labels.get(name), size, ids, path)
                    columns[f"{prefix}labels"] = Field(values=labels[name])

    def _edge_entries(self) -> dict[Triple, Any]:
        entries = {}
        for entry in self._graph["edges"]:
            edge_type = entry.get("type") or "node:edge:node"
            triple = tuple(edge_type.split(":"))
            if len(triple) != 3 or not {triple[0], triple[2]} <= self._sizes.keys():
                raise ValueError(
                    f"the edge type {edge_type!r} is not 'source:relation:destination' with ends "
                    f"among the node types: {listed(self._sizes)}"
                )
            if triple in entries:
                raise ValueError(f"the edge type {edge_type!r} is listed twice; join its files")
            entries[triple] = entry
        return entries

    def _edge_table(self, triple: Triple, entry: Any) -> EdgeTable:
        src_set, _, dst_set = triple
        source: Any = self._file(entry, ("csv", "numpy"))
        if entry["format"] == "numpy":
            source = as_ends(open_npy(source), str(source))
        columns = self._columns.pop(("edge", entry.get("type") or "edge"), {})
        return EdgeTable(source, (src_set, 0), (dst_set, 1), columns=columns)
