"""GraphBolt's `OnDiskDataset`."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import listed
from graphfeed.arrays.literals import open_npy
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import names_of
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import (
    PathOrUrl,
    as_location,
    beside,
)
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
            nodes, edges = _graphbolt_tables(load_yaml(path), local)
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


def _graphbolt_tables(
    about: Any, local: Callable[[str], Path]
) -> tuple[dict[str, NodeTable], dict[str, EdgeTable]]:
    def file(entry: Any, formats: tuple[str, ...] = ("numpy",)) -> Path:
        if entry["format"] not in formats:
            raise ValueError(
                f"{entry['path']} has the format {entry['format']!r}; graphfeed reads no pickle, "
                "so save it with numpy.save"
            )
        return local(entry["path"])

    graph = about["graph"]
    sizes = {entry.get("type") or "node": entry["num"] for entry in graph["nodes"]}
    columns: dict[tuple[str, str], dict[str, Field]] = {}
    for entry in [*(about.get("feature_data") or ()), *(graph.get("feature_data") or ())]:
        owner = entry["domain"], entry.get("type") or entry["domain"]
        columns.setdefault(owner, {})[entry["name"]] = Field(file=file(entry))
    tasks = about.get("tasks") or []
    for number, task in enumerate(tasks):
        prefix = f"{task.get('name', number)}_" if len(tasks) > 1 else ""
        labels: dict[str, Any] = {}  # by node set, from the parts so far
        for part in ("train", "validation", "test"):
            for entry in task.get(f"{part}_set") or ():
                name = entry.get("type") or "node"
                items = {item.get("name"): item for item in entry["data"]}
                seeds = items.get("seeds") or items.get("seed_nodes")
                if name not in sizes or seeds is None or (ids := open_npy(file(seeds))).ndim != 1:
                    continue  # pairs are for a LinkTask, and no part of the graph
                own = columns.setdefault(("node", name), {})
                own[f"{prefix}{part}_mask"] = Field(values=marked(ids, sizes[name], file(seeds)))
                if "labels" in items:
                    labels[name] = _with_labels(
                        labels.get(name), sizes[name], ids, file(items["labels"])
                    )
                    own[f"{prefix}labels"] = Field(values=labels[name])
    nodes = {
        n: NodeTable(size=size, columns=columns.pop(("node", n), {})) for n, size in sizes.items()
    }
    entries = {}
    for entry in graph["edges"]:
        edge_type = entry.get("type") or "node:edge:node"
        triple = tuple(edge_type.split(":"))
        if len(triple) != 3 or not {triple[0], triple[2]} <= sizes.keys():
            raise ValueError(
                f"the edge type {edge_type!r} is not 'source:relation:destination' with ends "
                f"among the node types: {listed(sizes)}"
            )
        if triple in entries:
            raise ValueError(f"the edge type {edge_type!r} is listed twice; join its files")
        entries[triple] = entry
    edges = {}
    for triple, name in names_of(entries, sizes).items():
        entry = entries[triple]
        source: Any = file(entry, ("csv", "numpy"))
        if entry["format"] == "numpy":
            source = as_ends(open_npy(source), str(source))
        own = columns.pop(("edge", entry.get("type") or "edge"), {})
        edges[name] = EdgeTable(source, (triple[0], 0), (triple[2], 1), columns=own)
    for domain, name in columns:
        raise ValueError(
            f"there are features for the {domain} type {name!r}, which the graph lacks"
        )
    return nodes, edges
