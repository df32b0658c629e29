"""PostgreSQL servers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from graphfeed.arrays.extras import require
from graphfeed.remote.secrets import HIDDEN, without_secrets
from graphfeed.tables.databases.adbc import rows_of, stream_of
from graphfeed.tables.databases.catalog import (
    BATCH_BYTES,
    CatalogTable,
    ForeignKey,
    Query,
    Rows,
    TableName,
    order_of,
    quoted,
    reading,
)
from graphfeed.tables.field_spec import Field

SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)  # SQLAlchemy adds its driver
DATES = ("date", "timestamp without time zone", "timestamp with time zone")
DURATIONS = ("interval", "time without time zone", "time with time zone")
AS_THEY_ARE = ("boolean", "smallint", "integer", "bigint", "real", "double precision", "bytea")
WHOLE_DECIMAL = re.compile(r"numeric\((\d|1[0-8]),0\)")  # which 64 bits hold

# A partition is read through its parent, and an extension's tables are not the user's.
TABLES = """
    SELECT c.oid::int8, n.nspname::text, c.relname::text, c.relkind IN ('v', 'm', 'f')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname !~ '^(pg_|information_schema$)'
        AND NOT EXISTS (
            SELECT FROM pg_depend d
            WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'
        )
    ORDER BY n.nspname COLLATE "C", c.relname COLLATE "C"
"""
# A domain has the type that it is built on, through any chain.
COLUMNS = """
    WITH RECURSIVE columns AS (
        SELECT attrelid, attnum, attname, atttypid AS type, atttypmod AS modifier
        FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attrelid, attnum, attname, t.typbasetype, t.typtypmod
        FROM columns JOIN pg_type t ON t.oid = type AND t.typtype = 'd'
    )
    SELECT attrelid::int8, attnum, attname::text, CASE WHEN t.typtype = 'e' THEN 'enum'
        ELSE format_type(type, CASE WHEN t.typname = 'numeric' THEN modifier END) END
    FROM columns JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'
    ORDER BY attrelid, attnum
"""
KEYS = """
    SELECT conrelid::int8, contype = 'p', conkey, confrelid::int8, confkey FROM pg_constraint
    WHERE contype IN ('p', 'f') AND conparentid = 0 ORDER BY conrelid, conkey, confrelid
"""


@contextmanager
def open_postgres(url: str) -> Iterator["Postgres"]:
    """The database at a URL, in one read-only transaction. No error holds the password."""
    driver = require("adbc_driver_postgresql.dbapi", "postgres")
    rest = SCHEME.sub("", url, count=1)
    login, _, place = rest.rpartition("@")
    if re.search("[@/]", login):  # the driver would take a part of the password for the host
        raise ValueError(
            "the PostgreSQL URL has an @ or a / in its user, password or options; write them as "
            "%40 and %2F, or give the password in the variable PGPASSWORD"
        )
    label = f"postgresql://{place.partition('?')[0]}"
    passwords = [login.partition(":")[2], *re.findall(r"password=([^&]*)", rest)]
    secrets = {"password": [*passwords, *map(unquote, passwords)]}
    try:
        connection = driver.connect(f"postgresql://{rest}")
    except driver.Error as error:
        message = str(error).strip()
        if re.search("URI|percent", message):  # it quotes the piece that it could not parse
            message = re.sub(r'(?s)".*"', HIDDEN, message)
        message = without_secrets(message, "", secrets)
        raise ConnectionError(f"{label} cannot be reached: {message}") from None
    with reading(label, (driver.Error,)), connection:
        with connection.cursor() as cursor:
            cursor.adbc_statement.set_sql_query(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            )
            cursor.adbc_statement.execute_update()
        yield Postgres(connection, label)


class Postgres:
    """An open PostgreSQL database."""

    def __init__(self, connection: Any, label: str) -> None:
        self._connection = connection
        self.label = label
        ((self.default_schema,),) = rows_of(connection, "SELECT current_schema()::text")

    def tables(self) -> list[CatalogTable]:
        """All tables and views."""
        tables = {
            oid: CatalogTable(TableName(schema, name), is_view)
            for oid, schema, name, is_view in rows_of(self._connection, TABLES)
        }
        names = {}
        for oid, number, column, kind in rows_of(self._connection, COLUMNS):
            if oid in tables:
                names[oid, number] = column
                tables[oid].types[column] = kind
                if kind in DATES:
                    tables[oid].dates.append(column)
        for oid, is_primary, numbers, parent, parent_numbers in rows_of(self._connection, KEYS):
            if oid not in tables:
                continue
            columns = tuple(names[oid, number] for number in numbers)
            if is_primary:
                tables[oid].key = columns
            elif parent in tables:
                targets = tuple(names[parent, number] for number in parent_numbers)
                tables[oid].links.append(ForeignKey(columns, tables[parent].name, targets))
        return list(tables.values())

    def read(self, query: Query) -> Rows:
        """The rows. A server keeps them in no lasting order, so they are always sorted."""
        types = query.table.types
        cells = {
            name: _expression(f"t.{quoted(name)}", types[name], name in query.exact)
            for name in query.columns
        }
        selected = ", ".join(f"{cell} AS {quoted(name)}" for name, cell in cells.items())
        order = ", ".join(cells[name] for name in order_of(query))
        sql = f"SELECT {selected} FROM {query.table.name.sql} AS t ORDER BY {order}"
        options = {"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)}
        schema, batches = stream_of(self._connection, sql, options)
        fields = {name: Field(kind="category") for name in cells if types[name] == "enum"}
        return Rows(schema, batches, fields)


def _expression(cell: str, kind: str, is_key: bool) -> str:
    """A column in a type that a graph can hold. Text sorts by its bytes, on any server."""
    item = kind.removesuffix("[]")
    if item in AS_THEY_ARE:
        return f"{cell}::{kind}"
    if kind in DATES:
        return f"CASE WHEN isfinite({cell}) THEN {cell}::{kind} END"
    if kind in DURATIONS and not is_key:
        return f"extract(epoch FROM {cell})::float8"
    if WHOLE_DECIMAL.fullmatch(kind):
        return f"{cell}::int8"
    if kind in ("vector", "halfvec"):  # pgvector's
        return f"{cell}::real[]"
    brackets = kind[len(item) :]
    if item.partition("(")[0] in ("numeric", "money"):
        if is_key:
            return f'trim_scale({cell}::numeric)::text COLLATE "C"'
        return f"{cell}::numeric{brackets}::float8{brackets}"
    return f'{cell}::text{brackets} COLLATE "C"'
