"""`graphfeed build`."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.cli.cluster import Scheduler, connected
from graphfeed.cli.output import AsJson, err, out, print_json
from graphfeed.graph.checks import listed, named
from graphfeed.tables.config import read_config

LAYOUTS: dict[str, Callable[..., gf.Graph]] = {
    "tu": gf.read_tu,
    "ogb": gf.read_ogb,
    "snap": gf.read_snap,
    "mtx": gf.read_matrix_market,
    "graphbolt": gf.read_graphbolt,
}


def _for_a_table(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="For one edge table", show_default=False)


def build(
    source: Annotated[Path, typer.Argument(help="A YAML file, an edge table or a data set.")],
    output: Annotated[Path, typer.Option("--out", "-o", help="The store to write.")],
    layout: Annotated[str | None, typer.Option(help=f"One of: {', '.join(LAYOUTS)}.")] = None,
    memory: Annotated[str, typer.Option(help="The most memory to use.")] = "1GB",
    partitions: Annotated[int | None, typer.Option(help="Build in this many parts.")] = None,
    scheduler: Scheduler = None,
    undirected: Annotated[bool, typer.Option("--undirected", help="Use edges both ways.")] = False,
    src: Annotated[str | None, _for_a_table("The column of sources.")] = None,
    dst: Annotated[str | None, _for_a_table("The column of destinations.")] = None,
    time_column: Annotated[str | None, _for_a_table("The column of times.", "--time")] = None,
    relation: Annotated[str | None, _for_a_table("The column that names edge sets.")] = None,
    no_header: Annotated[
        bool, _for_a_table("The file has no header: columns are positions from 0.", "--no-header")
    ] = False,
    sep: Annotated[str | None, _for_a_table("The separator, if it is not detected.")] = None,
    quote: Annotated[str | None, _for_a_table("The quote character; '' for none.")] = None,
    encoding: Annotated[str | None, _for_a_table("If it is not UTF-8.")] = None,
    decimal: Annotated[str | None, _for_a_table("'.' or ',', if cells leave it open.")] = None,
    time_format: Annotated[str | None, _for_a_table("A strptime pattern for --time.")] = None,
    drop_bad_rows: Annotated[
        bool, _for_a_table("Drop and count bad rows, and go on.", "--drop-bad-rows")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Build a store from tables, or from a published data set."""
    columns = {"src": src, "dst": dst, "time": time_column, "relation": relation}
    table: dict[str, Any] = {"sep": sep, "quote": quote, "encoding": encoding, "decimal": decimal}
    table["bad_rows"] = "drop" if drop_bad_rows else None
    table.update({role: _column(name, no_header) for role, name in columns.items() if name})
    if time_format is not None:
        if time_column is None:
            raise ValueError("--time-format needs --time")
        table["time"] = gf.Field(table["time"], format=time_format)
    table = {name: value for name, value in table.items() if value is not None}
    began = time.perf_counter()
    with connected(scheduler) as client, warnings.catch_warnings(record=True) as caught:
        options = {"out": output, "memory": memory, "partitions": partitions, "client": client}
        warnings.simplefilter("always", gf.DroppedEdgesWarning)
        graph = _build(source, layout, table, undirected, options)
    seconds = time.perf_counter() - began
    drops = [each.message for each in caught if isinstance(each.message, gf.DroppedEdgesWarning)]
    for drop in drops:
        err.print(str(drop), soft_wrap=True)
    if as_json:
        sizes = {
            kind: {n: s.size for n, s in getattr(graph, kind).items()}
            for kind in ("nodes", "edges")
        }
        dropped = {drop.table: drop.count for drop in drops}
        return print_json({"store": str(output), **sizes, "dropped": dropped, "seconds": seconds})
    out.print(f"{graph}\nBuilt in {seconds:.1f} s", soft_wrap=True)


def _column(name: str, no_header: bool) -> str | int:
    if no_header and not name.isdecimal():
        raise ValueError(f"with --no-header a column is a position from 0, not {name!r}")
    return int(name) if no_header else name


def _build(
    source: Path,
    layout: str | None,
    table: dict[str, Any],
    undirected: bool,
    options: dict[str, Any],
) -> gf.Graph:
    if layout is None and source.suffix.lower() not in (".yaml", ".yml"):
        if not {"src", "dst"} <= table.keys():
            raise ValueError(
                f"give --src and --dst for an edge table, or --layout ({listed(LAYOUTS)})"
            )
        edges = gf.EdgeTable(source, undirected=undirected, **table)
        return gf.from_tables(edges={"edge": edges}, **options)
    if table or (undirected and layout not in ("snap", "ogb")):
        unused = ", ".join(table) or "undirected"
        raise ValueError(f"{source} describes its own tables, so these do not apply: {unused}")
    if layout is None:
        return gf.from_tables(**read_config(source), **options)
    return named(LAYOUTS, layout, "layout")(
        source, **options, **({"undirected": True} if undirected else {})
    )
