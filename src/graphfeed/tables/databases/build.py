"""`from_database`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from graphfeed.arrays.spool import Space
from graphfeed.graph.graph import Graph
from graphfeed.remote.url import PathOrUrl, StorageOptions, as_location
from graphfeed.store.publish import staging
from graphfeed.tables.arrow_import import import_arrow
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.specs import BadRows, MissingTime


def from_database(
    source: PathOrUrl,
    *,
    time: Mapping[str, str | Field | None] | None = None,
    tables: Sequence[str] | Mapping[str, str] | None = None,
    bad_rows: BadRows = "error",
    out: PathOrUrl | None = None,
    like: Graph | PathOrUrl | None = None,
    schema: str | Sequence[str] | None = None,
    keys: Mapping[str, str | Sequence[str] | None] | None = None,
    links: Mapping[str, Mapping[Any, Any]] | None = None,
    columns: Mapping[str, Any] | None = None,
    exclude: Mapping[str, str | Sequence[str]] | None = None,
    types: Mapping[str, Mapping[str, Any]] | None = None,
    missing_time: MissingTime | Mapping[str, MissingTime] = "error",
    memory: str | int = "1GB",
    partitions: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    storage_options: StorageOptions = None,
) -> Graph:
    """A graph from a database: a node set for each table, and an edge set for each foreign key.

    The foreign key `orders.customer_id` is the edge set `"orders_customer_id"`, from an order to
    its customer, with the reverse `"rev_orders_customer_id"`. Key columns are not features.

    Args:
        source: A SQLite or DuckDB file, a `postgresql://` URL, or a RelBench folder. It is only
            read, and all tables come from one snapshot.
        time: `{table: column}`, the column that says when each row came to be; a `Field` gives its
            unit or format too. Any other table takes the latest time of the rows that it points
            at. `None` in place of a column opts out, and `"inherit"` confirms it for a table that
            has dates of its own.
        tables: The tables and views to take, or `{node set: table}` to rename them too, here and in
            the other arguments. The default is every table of the schema.
        bad_rows: `"error"`, or `"drop"` to make no edge of a foreign key that names no row.
        out: Stream into a store at this path or URL, and return it opened.
        like: An earlier graph or store, whose keys keep their rows and categories their codes.
        schema: A schema, or several, in place of the database's default one.
        keys: `{table: column or columns}`, where no primary key is declared, or in its place.
        links: `{table: links}` for foreign keys that are not declared, as in `NodeTable`. With
            `None` for its target, a declared one is an ordinary column.
        columns: `{table: columns}` takes only these, given as in `NodeTable`.
        exclude: `{table: columns}` to leave out.
        types: `{table: {column: field}}` says how to read some columns, and keeps the others.
        missing_time: What a null in a time column means, as in `NodeTable`; or `{table: that}`.
        memory: As for `from_tables`, and so are `partitions`, `client`, `progress` and
            `storage_options`.
    """
    import_arrow()
    from graphfeed.arrays.progress import progress_bar
    from graphfeed.tables.databases.choices import Choices, choose_tables
    from graphfeed.tables.databases.copies import copy_table, node_table
    from graphfeed.tables.databases.sources import open_database
    from graphfeed.tables.databases.times import check_times
    from graphfeed.tables.workspace import Workspace, as_memory

    choices = Choices(
        time=time,
        keys=keys,
        links=links,
        columns=columns,
        types=types,
        exclude=exclude,
        missing_time=missing_time,
    )
    if progress is None and out is None:
        progress = False
    with ExitStack() as stack:
        folder = None
        if out is not None:
            _, folder = stack.enter_context(staging(as_location(out, storage_options)))
        space = stack.enter_context(Space(folder))
        # The rows are copied first, so that the database is held no longer than that takes.
        with Downloads(storage_options, progress) as downloads, progress_bar(progress) as bar:
            workspace = Workspace(space, as_memory(memory), bar)
            with open_database(source, workspace, downloads) as database:
                catalog = database.tables()
                chosen = choose_tables(database, catalog, tables, schema, choices)
                cells = {name: copy_table(database, t, workspace) for name, t in chosen.items()}
        check_times(chosen, cells, catalog)
        nodes = {name: node_table(t, cells[name], chosen, bad_rows) for name, t in chosen.items()}
        return from_tables(
            nodes,
            out=out,
            partitions=partitions,
            client=client,
            like=like,
            memory=memory,
            progress=progress,
            storage_options=storage_options,
        )
