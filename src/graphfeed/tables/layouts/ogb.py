"""The raw folders of the Open Graph Benchmark."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.graph.graph import Graph
from graphfeed.graph.names import names_of
from graphfeed.tables.build import from_tables
from graphfeed.tables.layouts.files import PathLike, marked, read_integers
from graphfeed.tables.specs import EdgeTable, Field, NodeTable, Table

OGB_UNDIRECTED = re.compile(r"ogbg.(mol.*|ppa)|ogbn.(products|proteins)|ogbl.(ppa|collab|ddi)")


def _columns(folders: list[Path], owner: str) -> dict[str, Field]:
    """`node-feat.csv.gz` as `feat`, `node_year.csv.gz` as `year`, and so on."""
    files = sorted(file for folder in folders for file in folder.glob(f"{owner}[-_]*.csv*"))
    return {file.name[len(owner) + 1 :].split(".")[0]: Field(file=file) for file in files}


def _splits(root: Path, subfolder: str, size: int) -> dict[str, Field]:
    """`train_mask` and its kin; behind the scheme's name, if there are several."""
    schemes = sorted(path for path in root.glob("split/*") if path.is_dir())
    return {
        f"{scheme.name}_" * (len(schemes) > 1) + f"{part}_mask": Field(
            values=marked(read_integers(file), size, file)
        )
        for scheme in schemes
        for part in ("train", "valid", "test")
        for file in (scheme / subfolder).glob(f"{part}.csv*")
    }


def _file(folder: Path, name: str) -> Path:
    for suffix in (".csv.gz", ".csv"):
        if (folder / f"{name}{suffix}").exists():
            return folder / f"{name}{suffix}"
    binary = "; the binary form, data.npz, is not read" * (folder / "data.npz").exists()
    raise FileNotFoundError(f"{folder} has no {name}.csv.gz{binary}")


def read_ogb(folder: PathLike, *, undirected: bool | None = None, **options: Any) -> Graph:
    """An OGB data set's folder, with its `raw` CSV files and its node or graph splits as masks.

    OGB's files do not say whether edges go both ways. By default they do for the data sets that OGB
    treats so, known by the folder's name. The options are those of `from_tables`.
    """
    root = Path(folder).resolve()
    root = root.parent if root.name == "raw" else root
    raw = root / "raw"
    if undirected is None:
        undirected = bool(OGB_UNDIRECTED.fullmatch(root.name))
    if (raw / "relations").is_dir():
        listing = np.loadtxt(_file(raw, "num-node-dict"), str, delimiter=",", ndmin=2)
        sizes = {str(name): np.array(counts, np.int64) for name, *counts in listing.T}
        places = {
            name: ([raw / "node-feat" / name, raw / "node-label" / name], name) for name in sizes
        }
        triples = np.loadtxt(_file(raw, "triplet-type-list"), str, delimiter=",", ndmin=2)
        names = names_of(map(tuple, triples.tolist()), sizes)
        relations = {
            name: (t[0], t[2], raw / "relations" / "___".join(t)) for t, name in names.items()
        }
    else:
        sizes, places = {"node": read_integers(_file(raw, "num-node-list"))}, {"node": ([raw], "")}
        relations = {"edge": ("node", "node", raw)}
    graphs = len(next(iter(sizes.values())))
    nodes = {}
    for name, (folders, subfolder) in places.items():
        splits = _splits(root, subfolder, int(sizes[name].sum())) if graphs == 1 else {}
        nodes[name] = NodeTable(sizes=sizes[name], columns=_columns(folders, "node") | splits)
    edges = {
        name: EdgeTable(
            _file(place, "edge"),
            (src, 0),
            (dst, 1),
            columns=_columns([place], "edge"),
            sizes=read_integers(_file(place, "num-edge-list")),
            undirected=undirected and src == dst,
        )
        for name, (src, dst, place) in relations.items()
    }
    columns = _columns([raw], "graph") | (_splits(root, "", graphs) if graphs > 1 else {})
    return from_tables(nodes, edges, context=Table(columns=columns), **options)
