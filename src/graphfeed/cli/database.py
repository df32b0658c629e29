"""`graphfeed build` for a database, which flags or a YAML file describe."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.cli.flag_groups import FlagGroup
from graphfeed.cli.output import naming_flags
from graphfeed.remote.url import Location, beside
from graphfeed.tables.mappings import check_keys

YAML_KEYS = [
    "database",
    *("time", "tables", "schema", "keys", "links", "columns", "exclude", "types"),
    *("missing_time", "bad_rows", "like"),
]
# The flag for each argument that an error may ask for.
FLAGS = {
    "time=": "--time TABLE:COLUMN, or --timeless TABLE for None",
    "tables=": "--table",
    "schema=": "--schema",
    "keys=": "--key",
    "links=": "--link",
    "missing_time=": "--missing-time",
    "bad_rows='drop'": "--drop-bad-rows",
    "time_unit=": "--time-unit",
}


def _option(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="For a database", show_default=False)


@dataclass(frozen=True)
class DatabaseFlags(FlagGroup):
    """The flags that only a database takes."""

    table: Annotated[list[str] | None, _option("Take only this table. Repeatable.")] = None
    schema: Annotated[list[str] | None, _option("Take this schema's tables. Repeatable.")] = None
    timeless: Annotated[
        list[str] | None, _option("A table whose rows hold at all times. Repeatable.")
    ] = None
    key: Annotated[
        list[str] | None, _option("A key that is not declared: TABLE:COLUMNS. Repeatable.")
    ] = None
    link: Annotated[
        list[str] | None, _option("Likewise a foreign key: TABLE:COLUMNS=OTHER. Repeatable.")
    ] = None
    exclude: Annotated[
        list[str] | None, _option("Columns to leave out: TABLE:COLUMNS. Repeatable.")
    ] = None
    missing_time: Annotated[
        str | None, _option("When a row with a null time is seen: always or never.")
    ] = None


@dataclass(frozen=True)
class TimeFlags:
    """The flags for times, which an edge table takes too."""

    columns: list[str]
    format: str | None
    unit: Any


def build_database(
    source: str, flags: DatabaseFlags, times: TimeFlags, options: dict[str, Any]
) -> gf.Graph:
    """The graph of a database that flags describe."""
    if not times.columns and (times.format or times.unit):
        raise ValueError("--time-format and --time-unit need --time")
    time: dict[str, Any] = dict.fromkeys(flags.timeless or ())
    for entry in times.columns:
        table, column = _table_and_rest(entry, "--time", "COLUMN")
        if table in time:
            raise ValueError(f"the time of {table!r} is given twice; keep one")
        is_plain = column == "inherit" or not (times.format or times.unit)
        time[table] = column if is_plain else gf.Field(column, format=times.format, unit=times.unit)
    with naming_flags(FLAGS):
        return gf.from_database(
            source,
            time=time,
            tables=flags.table or None,
            schema=flags.schema or None,
            keys=_columns_by_table(flags.key, "--key"),
            links=_links(flags.link),
            exclude=_columns_by_table(flags.exclude, "--exclude"),
            missing_time=flags.missing_time or "error",  # type: ignore[arg-type]
            **options,
        )


def _table_and_rest(entry: str, flag: str, form: str) -> tuple[str, str]:
    table, _, rest = entry.partition(":")
    if not table or not rest:
        raise ValueError(f"{flag} is {entry!r}; for a database, give TABLE:{form}")
    return table, rest


def _columns_by_table(entries: list[str] | None, flag: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in entries or ():
        table, columns = _table_and_rest(entry, flag, "COLUMNS")
        found.setdefault(table, []).extend(columns.split(","))
    return found


def _links(entries: list[str] | None) -> dict[str, dict[Any, Any]]:
    links: dict[str, dict[Any, Any]] = {}
    for entry in entries or ():
        table, rest = _table_and_rest(entry, "--link", "COLUMNS=OTHER")
        columns, _, target = rest.partition("=")
        if not target:
            raise ValueError(f"--link is {entry!r}; give TABLE:COLUMNS=OTHER")
        parent, _, targets = target.partition(":")
        own = links.setdefault(table, {})
        own[tuple(columns.split(","))] = (parent, targets.split(",")) if targets else parent
    return links


def database_config(path: Location, config: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments for `from_database` in a YAML file. Paths count from the file's folder."""
    check_keys(config, YAML_KEYS, str(path))
    arguments = dict(config)
    source = str(arguments.pop("database"))
    is_path = ":" not in source and "=" not in source  # anything else may hold a password
    arguments["source"] = beside(path, source) if is_path else source
    if arguments.get("like") is not None:
        arguments["like"] = beside(path, str(arguments["like"]))
    return arguments
