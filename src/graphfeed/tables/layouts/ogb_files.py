"""What is in the `raw` folder of an OGB data set, in its CSV form or its binary one."""

import shutil
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.literals import open_npy
from graphfeed.graph.names import Triple
from graphfeed.kernels.jit import Array
from graphfeed.tables.field_spec import Field
from graphfeed.tables.layouts.files import as_ends, read_integers

UNTYPED: Triple = ("node", "edge", "node")


@dataclass
class Nodes:
    """The nodes of one type."""

    sizes: Array  # per graph
    columns: dict[str, Field] = field(default_factory=dict)


@dataclass
class Edges:
    """The edges of one type."""

    source: Any  # a table of two columns
    sizes: Array  # per graph
    columns: dict[str, Field] = field(default_factory=dict)


@dataclass
class Raw:
    """A data set's graphs."""

    nodes: dict[str, Nodes]
    edges: dict[Triple, Edges]
    context: dict[str, Field]


def is_binary(raw: Path) -> bool:
    """Whether the graphs are in `.npz` files."""
    return (raw / "data.npz").exists() or (raw / "edge_index_dict.npz").exists()


def read_csv_form(raw: Path) -> Raw:
    """The graphs of a folder of CSV files."""
    context = _csv_columns(raw, "graph")
    if not (raw / "relations").is_dir():
        nodes = Nodes(read_integers(_csv(raw, "num-node-list")), _csv_columns(raw, "node"))
        for file in raw.glob("species.csv*"):  # ogbn-proteins, until OGB's own code renames it
            nodes.columns["species"] = Field(file=file)
        return Raw({"node": nodes}, {UNTYPED: _csv_edges(raw)}, context)
    found = Raw({}, {}, context)
    counts = np.loadtxt(_csv(raw, "num-node-dict"), str, delimiter=",", ndmin=2)
    for name, *sizes in counts.T.tolist():
        features = _csv_columns(raw / "node-feat" / name, "node")
        labels = _csv_columns(raw / "node-label" / name, "node")
        found.nodes[name] = Nodes(np.array(sizes, np.int64), features | labels)
    triples = np.loadtxt(_csv(raw, "triplet-type-list"), str, delimiter=",", ndmin=2)
    for src, relation, dst in triples.tolist():
        folder = raw / "relations" / f"{src}___{relation}___{dst}"
        found.edges[src, relation, dst] = _csv_edges(folder)
    return found


def _csv(folder: Path, name: str) -> Path:
    for suffix in (".csv.gz", ".csv", ".csv.bz2"):
        if (folder / f"{name}{suffix}").exists():
            return folder / f"{name}{suffix}"
    raise FileNotFoundError(f"{folder} has no {name}.csv.gz; give the folder that holds raw/")


def _csv_columns(folder: Path, owner: str) -> dict[str, Field]:
    files = sorted(folder.glob(f"{owner}[-_]*.csv*"))
    return {_column_name(file.name): Field(file=file) for file in files}


def _csv_edges(folder: Path) -> Edges:
    sizes = read_integers(_csv(folder, "num-edge-list"))
    return Edges(_csv(folder, "edge"), sizes, _csv_columns(folder, "edge"))


def _column_name(name: str) -> str:
    """`node-feat.csv.gz` is `feat`, `node_year` is `year`, and `edge_feat_dict.npz` is `feat`."""
    stem = name.split(".")[0].removesuffix("_dict")
    return stem[len("graph_") :] if stem.startswith("graph") else stem[len("node_") :]


def read_binary_form(raw: Path, scratch: Path) -> Raw:
    """The graphs of a folder of `.npz` files, whose arrays are unpacked into `scratch`."""
    archives = {path.stem: _unpack(path, scratch) for path in sorted(raw.glob("*.npz"))}
    try:
        found = _untyped(archives) if "data" in archives else _typed(archives)
        for file in archives.get("graph-label", {}).values():
            found.context["label"] = _npy_column(file)
    except KeyError as error:
        raise ValueError(f"the .npz files in {raw} lack {error}, which OGB's have") from None
    return found


def _untyped(archives: dict[str, dict[str, Path]]) -> Raw:
    files = archives["data"] | archives.get("node-label", {})
    nodes = Nodes(np.load(files.pop("num_nodes_list")))
    ends = as_ends(open_npy(files.pop("edge_index")), "edge_index")
    edges = Edges(ends, np.load(files.pop("num_edges_list")))
    for name, file in files.items():
        if not name.startswith(("node_", "edge_")):
            raise ValueError(f"data.npz has the array {name!r}; start its name with node_ or edge_")
        owner = nodes if name.startswith("node_") else edges
        owner.columns[_column_name(name)] = _npy_column(file)
    return Raw({"node": nodes}, {UNTYPED: edges}, {})


def _typed(archives: dict[str, dict[str, Path]]) -> Raw:
    """Each archive holds one column, with an array for each type that has it."""
    nodes = {name: Nodes(np.load(file)) for name, file in archives["num_nodes_dict"].items()}
    edges = {
        name: Edges(as_ends(open_npy(file), name), np.load(archives["num_edges_dict"][name]))
        for name, file in archives["edge_index_dict"].items()
    }
    for stem, files in archives.items():
        if stem.startswith(("node", "edge")) and stem != "edge_index_dict":
            for name, file in files.items():
                owner = nodes[name] if stem.startswith("node") else edges[name]
                owner.columns[_column_name(stem)] = _npy_column(file)
    found = Raw(nodes, {}, {})
    for name, each in edges.items():
        src, relation, dst = name.split("___")
        found.edges[src, relation, dst] = each
    return found


def _unpack(path: Path, scratch: Path) -> dict[str, Path]:
    """An archive's arrays as `.npy` files, which can be mapped and so may exceed memory."""
    files = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for number, member in enumerate(archive.namelist()):
                file = scratch / f"{path.stem}.{number}.npy"  # a member's name may be any path
                with archive.open(member) as packed, file.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                try:
                    open_npy(file)
                except ValueError:
                    raise ValueError(
                        f"{member} in {path} is not an array of numbers; graphfeed reads no pickle"
                    ) from None
                files[member.removesuffix(".npy")] = file
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is damaged ({error}); fetch it again") from None
    return files


def _npy_column(file: Path) -> Field:
    """One value a row is a vector, as it is from the CSV form."""
    array = open_npy(file)
    if array.shape[1:] == (1,):
        file = file.with_suffix(".flat.npy")
        np.save(file, array[:, 0])
    return Field(file=file)
