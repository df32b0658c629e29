"""`graphfeed build` for a file of atomic structures, which ASE reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import graphfeed as gf
from graphfeed.arrays.extras import require
from graphfeed.arrays.progress import progress_bar
from graphfeed.arrays.spool import Space
from graphfeed.cli.edge_table import ColumnFlags
from graphfeed.cli.output import naming_flags
from graphfeed.interop.adapters.ase import read_atoms
from graphfeed.remote.url import Location
from graphfeed.store.publish import staging
from graphfeed.store.write import write_and_publish
from graphfeed.tables.downloads import Downloads

LAYOUT = "ase"
SUFFIXES = (".extxyz", ".xyz", ".traj", ".cif")
COMPRESSED = (".gz", ".bz2", ".xz")
OWN_FLAGS = ("cutoff", "max_neighbors", "columns")


def holds_structures(source: Location, layout: str | None) -> bool:
    """Whether the file is for ASE to read."""
    if layout is not None:
        return layout == LAYOUT
    name = source.name.lower()
    return name.endswith(tuple(own + end for own in SUFFIXES for end in ("", *COMPRESSED)))


def build_structures(
    source: Location, flags: ColumnFlags, given: dict[str, Any], options: dict[str, Any]
) -> gf.Graph:
    """A store with a component for each structure; and edges, if the flags ask for them."""
    if "memory" in options:
        raise ValueError(
            f"{source} holds atoms, and --memory can bound only a build from tables; leave it out"
        )
    unused = [name for name in given if name not in OWN_FLAGS]
    unused += flags.given_besides()
    unused += [name for name in ("partitions", "client") if options[name] is not None]
    if unused:
        raise ValueError(f"{source} holds atoms, so these do not apply: {', '.join(unused)}")
    columns: Any = "all" if flags.columns is None else list(filter(None, flags.columns.split(",")))
    cutoff = given.get("cutoff")
    most = given.get("max_neighbors")
    with (
        Downloads.for_build(options) as downloads,
        staging(options["out"]) as (target, folder),
        Space(folder) as space,
    ):
        graph = read_atoms(_structures(downloads.file(source), source), columns, space)
        if cutoff is not None or most is not None:
            with naming_flags({"max_neighbors=": "--max-neighbors"}):
                graph = gf.radius_edges(
                    graph, "pos", cutoff, cell="cell", pbc="pbc", max_neighbors=most
                )
        copy = write_and_publish(graph, folder, target, needs_copy=True)
    stored = gf.open(target)
    del copy  # held until now, so that the cache could not evict it
    return stored


def _structures(path: Path, source: Location) -> Iterator[Any]:
    formats = require("ase.io.formats", "ase")
    if not path.exists():
        raise FileNotFoundError(f"there is no file at {source}")
    count = 0
    with progress_bar() as bar:
        task = bar.add_task(f"Reading {source.name}", total=None)
        try:
            for atoms in _read(formats, str(path)):
                yield atoms
                count += 1
                bar.advance(task)
        except Exception as error:  # its readers raise all kinds
            raise ValueError(
                f"ASE cannot read {source}, after {count:,} structures: {error!r}"
            ) from error


def _read(formats: Any, path: str) -> Iterator[Any]:
    kind = formats.filetype(path)
    if kind != "extxyz":
        yield from formats.iread(path, ":", kind, do_not_split_by_at_sign=True)
        return
    with formats.open_with_compression(path) as file:
        file.reconfigure(encoding="utf-8-sig")
        yield from formats.iread(file, ":", kind)
        if any(line.strip() for line in file):  # ASE stops at an empty line, and says nothing
            raise ValueError("an empty line stands before the next structure; remove it")
