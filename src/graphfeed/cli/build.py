"""`graphfeed build`."""

import time
import warnings
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.times import UNITS
from graphfeed.cli.cluster import Scheduler, connected
from graphfeed.cli.database import DatabaseFlags, TimeFlags, build_database, database_config
from graphfeed.cli.edge_table import ColumnFlags, build_edge_table, count_shared_keys
from graphfeed.cli.output import AsJson, err, naming_flags, out, print_json
from graphfeed.cli.structures import build_structures, holds_structures
from graphfeed.remote.url import Location, as_location
from graphfeed.tables.arrow_import import import_arrow
from graphfeed.tables.config import read_config
from graphfeed.tables.yaml_file import load_yaml

LAYOUTS: dict[str, Callable[..., gf.Graph]] = {
    "tu": gf.read_tu,
    "ogb": gf.read_ogb,
    "snap": gf.read_snap,
    "konect": gf.read_snap,
    "mtx": gf.read_matrix_market,
    "graphbolt": gf.read_graphbolt,
}

# The flag for each argument that an error may ask for.
FLAGS = {
    "undirected=True": "--undirected",
    "undirected=False": "--directed",
    "check_count=False": "--no-check-count",
    "bad_rows='drop'": "--drop-bad-rows",
    "columns=": "--columns",
    "decimal=": "--decimal",
    "encoding=": "--encoding",
    "format=": "--time-format",
    "null=": "--null",
    "null=[]": "--no-null",
    "quote=": "--quote",
    "reverse=": "--reverse",
    "sep=": "--sep",
    "sheet=": "--sheet",
    "skip=": "--skip",
    "time=": "--time",
    "time_unit=": "--time-unit",
    "unit=": "--time-unit",
}


def _for_a_table(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="For one edge table", show_default=False)


def _for_either(help: str, *names: str) -> Any:
    panel = "For one edge table, or a database"
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False)


def _for_atoms(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="For atoms", show_default=False)


def build(
    source: Annotated[
        str, typer.Argument(help="A database, a YAML file, an edge table or a data set.")
    ],
    output: Annotated[str, typer.Option("--out", "-o", help="The store to write.")],
    database: DatabaseFlags,
    like: Annotated[
        str | None, typer.Option(help="An earlier store, whose rows and codes stay as they are.")
    ] = None,
    layout: Annotated[
        str | None,
        typer.Option(help=f"One of: {', '.join(LAYOUTS)}; or ase, for any file that ASE reads."),
    ] = None,
    memory: Annotated[
        str | None, typer.Option(help="The most memory to use; not for atoms. Default: 1GB.")
    ] = None,
    partitions: Annotated[int | None, typer.Option(help="Build in this many parts.")] = None,
    scheduler: Scheduler = None,
    undirected: Annotated[
        bool | None,
        typer.Option("--undirected/--directed", help="Use edges both ways, or one way."),
    ] = None,
    no_check_count: Annotated[
        bool,
        typer.Option(
            "--no-check-count", help="Read an edge list with fewer rows than it declares."
        ),
    ] = False,
    cutoff: Annotated[float | None, _for_atoms("Join those closer than this.")] = None,
    max_neighbors: Annotated[int | None, _for_atoms("Keep the nearest, and their ties.")] = None,
    src: Annotated[str | None, _for_a_table("The column of sources, or SET:COLUMN.")] = None,
    dst: Annotated[str | None, _for_a_table("The column of destinations, or SET:COLUMN.")] = None,
    columns: Annotated[
        str | None,
        _for_a_table("The other columns to take, and their types: stars,zip:text. Default: all."),
    ] = None,
    time_columns: Annotated[
        list[str] | None,
        _for_either("The column of times. In a database TABLE:COLUMN, and repeatable.", "--time"),
    ] = None,
    relation: Annotated[str | None, _for_a_table("The column that names edge sets.")] = None,
    reverse: Annotated[str | None, _for_a_table("A name for the mirrored edge set.")] = None,
    no_header: Annotated[
        bool, _for_a_table("The file has no header: columns are positions from 0.", "--no-header")
    ] = False,
    skip: Annotated[int | None, _for_a_table("Lines to pass over at the top.")] = None,
    sheet: Annotated[str | None, _for_a_table("The sheet of a spreadsheet.")] = None,
    null: Annotated[
        list[str] | None, _for_a_table("An end that means no edge, such as NULL. Repeatable.")
    ] = None,
    no_null: Annotated[bool, _for_a_table("Even NULL is a key.", "--no-null")] = False,
    comment: Annotated[str | None, _for_a_table("What comment lines start with.")] = None,
    sep: Annotated[str | None, _for_a_table("The separator, if it is not detected.")] = None,
    quote: Annotated[str | None, _for_a_table("The quote character; '' for none.")] = None,
    encoding: Annotated[str | None, _for_a_table("If it is not UTF-8.")] = None,
    decimal: Annotated[str | None, _for_a_table("'.' or ',', if cells leave it open.")] = None,
    time_format: Annotated[str | None, _for_either("A strptime pattern for --time.")] = None,
    time_unit: Annotated[
        str | None, _for_either(f"Makes datetimes of numbers in --time: {', '.join(UNITS)}.")
    ] = None,
    drop_bad_rows: Annotated[
        bool, _for_either("Drop and count bad rows, and go on.", "--drop-bad-rows")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Build a store from a database, from tables, or from a published data set."""
    from_a_database = layout is None and _is_database(source)
    if not from_a_database:
        database.refuse(database.given(), f"{as_location(source)} is not a database")
        if len(time_columns or ()) > 1:
            raise ValueError("only a database has several time columns; give --time once")
    if null and no_null:
        raise ValueError("give --null or --no-null, not both")
    flags = ColumnFlags(
        src=src,
        dst=dst,
        time=time_columns[0] if time_columns else None,
        relation=relation,
        columns=columns,
        time_format=time_format,
        no_header=no_header,
    )
    arguments: dict[str, Any] = {
        "undirected": undirected,
        "check_count": False if no_check_count else None,
        "cutoff": cutoff,
        "max_neighbors": max_neighbors,
        "reverse": reverse,
        "skip": skip,
        "sheet": sheet,
        "null": [] if no_null else null or None,
        "time_unit": time_unit,
        "comment": comment,
        "sep": sep,
        "quote": quote,
        "encoding": encoding,
        "decimal": decimal,
        "bad_rows": "drop" if drop_bad_rows else None,
        **flags.arguments(),
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    store = as_location(output)
    began = time.perf_counter()
    with connected(scheduler) as client, warnings.catch_warnings(record=True) as caught:
        options = {"out": store, "partitions": partitions, "client": client}
        warnings.simplefilter("always", gf.DroppedEdgesWarning)
        if memory is not None:
            options["memory"] = memory
        if like is not None:
            options["like"] = as_location(like)
        if from_a_database:
            unused = [name for name in given if name not in ("time", "time_unit", "bad_rows")]
            _refuse_unused("the database", [*flags.given_besides(), *unused])
            options["bad_rows"] = given.get("bad_rows", "error")
            times = TimeFlags(time_columns or [], time_format, time_unit)
            graph = build_database(source, database, times, options)
        else:
            graph = _build(as_location(source), layout, flags, given, options)
        ends_share_a_set = src is not None and list(graph.nodes) == ["node"]
        shared = count_shared_keys(graph) if ends_share_a_set else None
    seconds = time.perf_counter() - began
    drops = [each.message for each in caught if isinstance(each.message, gf.DroppedEdgesWarning)]
    for each in caught:
        if issubclass(each.category, UserWarning):
            err.print(str(each.message), soft_wrap=True)
    if as_json:
        return print_json(
            {
                "store": str(store),
                "nodes": {name: nodes.size for name, nodes in graph.nodes.items()},
                "edges": {name: edges.size for name, edges in graph.edges.items()},
                "shared_keys": shared,
                "dropped": {drop.table: drop.count for drop in drops},
                "seconds": seconds,
            }
        )
    out.print(str(graph), soft_wrap=True)
    if shared is not None:
        out.print(
            f"Columns {src} and {dst} share {shared:,} of {graph.node.size:,} keys, and an equal "
            f"key is one node. For two kinds of node, give --src SET:{src} --dst OTHER:{dst}",
            soft_wrap=True,
        )
    out.print(f"Built in {seconds:.1f} s")


def _is_database(source: str) -> bool:
    import_arrow()
    from graphfeed.tables.databases.sources import is_database

    return is_database(source)


def _build(
    source: Location,
    layout: str | None,
    flags: ColumnFlags,
    given: dict[str, Any],
    options: dict[str, Any],
) -> gf.Graph:
    if "like" in options and (layout is not None or holds_structures(source, layout)):
        raise ValueError("--like is for tables and databases; leave it out")
    if holds_structures(source, layout):
        return build_structures(source, flags, given, options)
    if given.keys() & {"cutoff", "max_neighbors"}:
        raise ValueError(
            "--cutoff and --max-neighbors are for atoms, as in .extxyz or --layout ase"
        )
    if layout is None and source.suffix.lower() not in (".yaml", ".yml"):
        if flags.src is None or flags.dst is None:
            raise ValueError(
                f"give --src and --dst for an edge table, or --layout ({listed(LAYOUTS)})"
            )
        if "check_count" in given:
            raise ValueError("--no-check-count is for --layout snap; leave it out")
        with naming_flags(FLAGS):
            return build_edge_table(source, flags, given, options)
    if layout is None:
        _refuse_unused(source, [*flags.given_besides(), *given])
        config = load_yaml(source)
        if isinstance(config, dict) and "database" in config:
            return gf.from_database(**database_config(source, config) | options)
        return gf.from_tables(**read_config(source) | options)
    read = named(LAYOUTS, layout, "layout")
    if read is gf.read_snap:  # one table, so all but its ends can be described
        _refuse_unused(source, flags.ends())
        usable = FLAGS
    else:
        own = {"ogb": "undirected", "mtx": "encoding"}.get(layout)
        unused = [name for name in given if name != own]
        _refuse_unused(source, [*flags.given_besides(), *unused])
        usable = {
            argument: flag for argument, flag in FLAGS.items() if argument.split("=")[0] == own
        }
    with naming_flags(usable):
        return read(source, **given, **options)


def _refuse_unused(source: Location | str, unused: Collection[str]) -> None:
    if unused:
        raise ValueError(
            f"{source} describes its own tables, so these do not apply: {', '.join(unused)}"
        )
