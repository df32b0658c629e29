"""The TU collection of small graphs."""

from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.graph.graph import Graph
from graphfeed.remote.url import PathOrUrl, Url
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.layouts.files import read_integers
from graphfeed.tables.specs import EdgeTable, NodeTable, Table
from graphfeed.tables.url_listings import Listing, tree_listing


def _existing(files: dict[str, Path]) -> dict[str, Field]:
    return {name: Field(file=path) for name, path in files.items() if path.exists()}


def read_tu(folder: PathOrUrl, **options: Any) -> Graph:
    """A TU data set: a component per graph, with `label`, `node_label`, `edge_label` and their
    `attributes` kin where there are any.

    The options are those of `from_tables`: `out`, `memory` and `progress`.
    """
    with Downloads.for_build(options) as downloads:
        return _read_tu(downloads.fetched(folder, _listing), options)


def _listing(folder: Url) -> Listing:
    files = tree_listing(folder, enters=lambda name: name == "raw").files
    return Listing([file for file in files if file.suffix == ".txt"])


def _read_tu(folder: Path, options: dict[str, Any]) -> Graph:
    found = sorted(folder.glob("*_A.txt")) or sorted(folder.glob("raw/*_A.txt"))
    if len(found) != 1:
        raise FileNotFoundError(f"{folder} has {len(found)} files called NAME_A.txt; TU has one")

    def file(part: str) -> Path:
        return found[0].with_name(f"{found[0].name.removesuffix('A.txt')}{part}.txt")

    def columns(owner: str) -> dict[str, Field]:
        # `labels="label"` keeps that name from all inputs, so only the graph's own has it.
        prefix = "" if owner == "graph" else f"{owner}_"
        names = {f"{prefix}label": f"{owner}_labels", f"{prefix}attributes": f"{owner}_attributes"}
        return _existing({name: file(part) for name, part in names.items()})

    homes = read_integers(file("graph_indicator"))
    if homes.ndim != 1:
        raise ValueError(f"{file('graph_indicator')} must have one number a line")
    mend = "graphs must be numbered from 1, and their nodes listed together"
    refuse(homes, np.diff(homes, prepend=1) < 0, str(file("graph_indicator")), mend)
    # A few graphs may be empty, but ids in place of numbers would make billions of them.
    refuse(homes, homes > 2 * len(homes), str(file("graph_indicator")), mend)
    nodes = NodeTable(sizes=np.bincount(homes - 1), columns=columns("node"))
    edges = EdgeTable(found[0], 0, 1, first_id=1, columns=columns("edge"))
    context = Table(columns=columns("graph"))
    return from_tables({"node": nodes}, {"edge": edges}, context=context, **options)
