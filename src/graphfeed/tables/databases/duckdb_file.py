"""DuckDB files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from graphfeed.tables.databases.catalog import (
    CatalogTable,
    ForeignKey,
    Query,
    Rows,
    TableName,
    in_declared_spelling,
    order_of,
    quoted,
    reading,
)
from graphfeed.tables.workspace import Workspace

ROWS_A_BATCH = 1 << 12
DATE_TYPE = re.compile(r"DATE|TIMESTAMP[\w ]*")
DURATION_TYPE = re.compile(r"INTERVAL|TIME(_NS| WITH TIME ZONE)?")
WIDE_NUMBER = re.compile(r"U?HUGEINT|BIGNUM|DECIMAL\((19|[23]\d),0\)")  # beyond 64 bits
# A single value, or a list of them, that the builder takes as it is.
PLAIN_TYPE = re.compile(
    r"(BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)|VARCHAR|UUID|BLOB"
    r"|DATE|TIMESTAMP[\w ]*|ENUM\(.*\))(\[\d*\])?",
    re.DOTALL,
)

ATTACHED = "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL"
OWN = "database_name = current_database()"
VIEWS = f"SELECT schema_name, view_name FROM duckdb_views() WHERE {OWN}"
COLUMNS = f"""
    SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
    WHERE {OWN} AND NOT internal ORDER BY schema_name, table_name, column_index
"""
KEYS = f"""
    SELECT schema_name, table_name, constraint_column_names, referenced_table,
        referenced_column_names
    FROM duckdb_constraints() WHERE {OWN} AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
    ORDER BY constraint_index
"""


@contextmanager
def open_duckdb(path: Path, label: str, workspace: Workspace) -> Iterator["DuckDb"]:
    """The file, read-only, which keeps writers out. Sorts keep to the workspace's memory."""
    literal = str(path.absolute()).replace("'", "''")  # ATTACH takes no parameter
    with reading(label, (duckdb.Error,)), workspace.database.cursor() as connection:
        connection.execute(f"ATTACH '{literal}' (TYPE duckdb, READ_ONLY)")
        ((catalog,),) = connection.execute(ATTACHED).fetchall()
        connection.execute(f"SET TimeZone = 'UTC'; USE {quoted(catalog)}.main")
        yield DuckDb(connection, label, catalog)
        workspace.database.execute(f"DETACH {quoted(catalog)}")  # which frees its memory


class DuckDb:
    """An open DuckDB file."""

    default_schema = "main"

    def __init__(self, connection: duckdb.DuckDBPyConnection, label: str, catalog: str) -> None:
        self._connection = connection
        self.label = label
        self._catalog = catalog

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql).fetchall()

    def tables(self) -> list[CatalogTable]:
        """All tables and views."""
        views = set(self._rows(VIEWS))
        tables: dict[TableName, CatalogTable] = {}
        for schema, name, column, kind in self._rows(COLUMNS):
            place = TableName(schema, name)
            table = tables.setdefault(place, CatalogTable(place, is_view=place in views))
            table.types[column] = kind
            if DATE_TYPE.fullmatch(kind):
                table.dates.append(column)
        for schema, name, columns, parent, targets in self._rows(KEYS):
            table = tables[TableName(schema, name)]
            if parent is None:
                table.key = tuple(columns)
            else:  # DuckDB allows no foreign key into another schema
                link = ForeignKey(tuple(columns), TableName(schema, parent), tuple(targets))
                table.links.append(link)
        return in_declared_spelling(tables.values())

    def read(self, query: Query) -> Rows:
        """The rows. Those of a table without a key come as they were inserted."""
        table = query.table
        cells = {
            name: _expression(f"t.{quoted(name)}", table.types[name], name in query.exact)
            for name in query.columns
        }
        selected = ", ".join(f"{cell} AS {quoted(name)}" for name, cell in cells.items())
        source = f"{quoted(self._catalog)}.{table.name.sql} AS t"
        order = ", ".join(cells[name] for name in order_of(query))
        if table.is_view or (query.key and not self._is_sorted(source, order)):
            source += f" ORDER BY {order}"
        result = self._connection.sql(f"SELECT {selected} FROM {source}")
        reader = result.to_arrow_reader(ROWS_A_BATCH)
        return Rows(reader.schema, reader, {})

    def _is_sorted(self, source: str, order: str) -> bool:
        """Most tables are stored in their keys' order, and to sort long rows takes much memory."""
        key = f"row({order})"
        descents = f"SELECT lag({key}) OVER () > {key} AS descends FROM {source}"
        return not self._rows(f"SELECT 1 FROM ({descents}) WHERE descends LIMIT 1")


def _expression(cell: str, kind: str, is_key: bool) -> str:
    """A column in a type that a graph can hold."""
    if DATE_TYPE.fullmatch(kind):
        return f"CASE WHEN isfinite({cell}) THEN {cell} END"
    if WIDE_NUMBER.fullmatch(kind):
        return f"CAST({cell} AS {'VARCHAR' if is_key else 'DOUBLE'})"
    if is_key and re.fullmatch(r"DECIMAL\(\d+,0\)", kind):
        return f"CAST({cell} AS BIGINT)"
    if DURATION_TYPE.fullmatch(kind) and not is_key:
        return f"epoch({cell})"
    return cell if PLAIN_TYPE.fullmatch(kind) else f"CAST({cell} AS VARCHAR)"
