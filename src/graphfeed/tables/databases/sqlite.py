"""SQLite files. Any cell may hold any type, so a first pass finds what each column holds."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from graphfeed.arrays.extras import require
from graphfeed.arrays.times import TimeUnit
from graphfeed.tables.databases.adbc import rows_of, stream_of
from graphfeed.tables.databases.catalog import (
    BATCH_BYTES,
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
from graphfeed.tables.field_spec import Field

SCHEMA = "main"
DATE_TYPE = re.compile(r"^(SMALL)?DATE|^TIMESTAMP")
NUMBER_TYPE = re.compile(r"\b(TINY|SMALL|MEDIUM|BIG)?INT|REAL|FLOA|DOUB|NUM|DEC|BOOL|MONEY")
ISO_DATE = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*"
BUSY_MILLISECONDS = 30_000  # to wait for a writer
COLUMNS_A_SURVEY = 200  # a result has at most 2,000 columns
MOST_ROWS_A_BATCH = 1 << 16
UNIX_EPOCH = 2440587.5  # as a Julian day
JULIAN_DAYS = 1721425.5, 5373484.5  # the years 1 to 9999
# The counts in a second of each unit. The years 1973 to 2286 have other numbers in each.
UNIX_UNITS: dict[TimeUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# Not the tables behind a full-text index, nor virtual ones, whose modules the driver may lack.
TABLES = """
    SELECT name, type = 'view' FROM pragma_table_list
    WHERE schema = 'main' AND type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' AND ncol > 0
    ORDER BY name
"""
COLUMNS = f"""
    SELECT t.name, c.name, upper(c.type), c.pk
    FROM ({TABLES}) t, pragma_table_xinfo(t.name) c ORDER BY t.name, c.cid
"""
LINKS = f"""
    SELECT t.name, k.id, k."table", k."from", coalesce(k."to", '')
    FROM ({TABLES}) t, pragma_foreign_key_list(t.name) k ORDER BY t.name, k.id DESC, k.seq
"""


class Survey(NamedTuple):
    """How many of a column's cells have each type. Empty text counts as none of these."""

    integers: int
    reals: int
    text: int
    blobs: int
    only_dates: bool | None  # whether all of its text is ISO dates
    least: float | None  # of its numbers
    most: float | None
    mean_bytes: float | None

    @property
    def numbers(self) -> bool:
        """Whether it has any."""
        return bool(self.integers or self.reals)


class Selected(NamedTuple):
    """How to read one column. `sample` is a value of the expression's type."""

    expression: str
    sample: str
    field: Field | None = None


@contextmanager
def open_sqlite(path: Path, label: str) -> Iterator["Sqlite"]:
    """The file, read-only. The driver begins a transaction, which holds one snapshot."""
    driver = require("adbc_driver_sqlite.dbapi", "sqlite")
    uri = f"{path.absolute().as_uri()}?mode=ro"
    with reading(label, (driver.Error,)), driver.connect(uri) as connection:
        rows_of(connection, f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}")
        yield Sqlite(connection, label)


class Sqlite:
    """An open SQLite file."""

    default_schema = SCHEMA

    def __init__(self, connection: Any, label: str) -> None:
        self._connection = connection
        self.label = label

    def tables(self) -> list[CatalogTable]:
        """All tables and views."""
        tables = {
            name: CatalogTable(TableName(SCHEMA, name), bool(is_view))
            for name, is_view in rows_of(self._connection, TABLES)
        }
        keys = defaultdict(list)
        for name, column, declared, place_in_key in rows_of(self._connection, COLUMNS):
            tables[name].types[column] = declared
            if DATE_TYPE.search(declared):
                tables[name].dates.append(column)
            if place_in_key:
                keys[name].append((place_in_key, column))
        for name, key in keys.items():
            tables[name].key = tuple(column for _, column in sorted(key))
        pairs = defaultdict(list)
        for name, number, parent, column, target in rows_of(self._connection, LINKS):
            pairs[name, number, parent].append((column, target))
        for (name, _, parent), own_pairs in pairs.items():
            columns, targets = zip(*own_pairs, strict=True)
            link = ForeignKey(columns, TableName(SCHEMA, parent), targets if all(targets) else ())
            tables[name].links.append(link)
        return in_declared_spelling(tables.values())

    def read(self, query: Query) -> Rows:
        """The rows, each column in one type."""
        surveys = self._surveys(query)
        selected = {name: _selected(name, surveys[name], query) for name in query.columns}
        source = f"{query.table.name.sql} AS t"
        if query.key or query.table.is_view:
            order = ", ".join(f"t.{quoted(name)} COLLATE BINARY" for name in order_of(query))
            source += f" ORDER BY {order}"
        else:
            source += " NOT INDEXED"  # and so in the order of the row ids
        # The driver takes a column's type from the first rows, which may all be null. So a row of
        # samples goes first. The LIMIT keeps SQLite from dropping the subquery's order.
        samples = ", ".join(f"{each.sample} AS {quoted(name)}" for name, each in selected.items())
        expressions = ", ".join(each.expression for each in selected.values())
        rows = f"SELECT {expressions} FROM {source} LIMIT -1"
        sql = f"SELECT {samples} UNION ALL SELECT * FROM ({rows})"
        row_bytes = sum(8 + (survey.mean_bytes or 0) for survey in surveys.values())
        rows_a_batch = int(min(1 + BATCH_BYTES // row_bytes, MOST_ROWS_A_BATCH))
        options = {"adbc.sqlite.query.batch_rows": str(rows_a_batch)}
        schema, batches = stream_of(self._connection, sql, options)
        fields = {name: each.field for name, each in selected.items() if each.field is not None}
        batches = chain([next(batches).slice(1)], batches)
        return Rows(schema, (_valid(batch, query.table.name.name) for batch in batches), fields)

    def _surveys(self, query: Query) -> dict[str, Survey]:
        surveys = {}
        width = len(Survey._fields)
        for start in range(0, len(query.columns), COLUMNS_A_SURVEY):
            names = query.columns[start : start + COLUMNS_A_SURVEY]
            measures = ", ".join(_measures(name, query) for name in names)
            (row,) = rows_of(self._connection, f"SELECT {measures} FROM {query.table.name.sql} t")
            for at, name in enumerate(names):
                surveys[name] = Survey(*row[at * width : (at + 1) * width])
        return surveys


def _measures(name: str, query: Query) -> str:
    """The fields of a `Survey`, as far as they matter for this column. Each costs time."""
    cell = f"t.{quoted(name)}"
    is_date = name in query.table.dates or name == query.time
    is_text = f"typeof({cell}) = 'text' AND +{cell} <> ''"
    only_dates = "NULL"
    if not is_date and name not in query.exact:
        parses = f"CASE WHEN {cell} GLOB '{ISO_DATE}' THEN julianday({cell}) NOTNULL ELSE 0 END"
        only_dates = f"min({parses}) FILTER (WHERE {is_text})"
    # Numbers sort before any text, and blobs after it. The + keeps '' from being converted.
    bounds = "NULL, NULL"
    if is_date or "BOOL" in query.table.types[name]:
        bounds = ", ".join(f"{end}({cell}) FILTER (WHERE +{cell} < '')" for end in ("min", "max"))
    return f"""
        count(*) FILTER (WHERE typeof({cell}) = 'integer'),
        count(*) FILTER (WHERE typeof({cell}) = 'real'),
        count(*) FILTER (WHERE {is_text}),
        count(*) FILTER (WHERE typeof({cell}) = 'blob'),
        {only_dates}, {bounds}, avg(length({cell})) FILTER (WHERE +{cell} >= '')
    """


def _valid(batch: pa.RecordBatch, table: str) -> pa.RecordBatch:
    """SQLite stores any bytes as text, and the driver passes them on."""
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        try:
            cells.validate(full=True)
        except pa.ArrowInvalid:
            raise ValueError(
                f"column {name!r} of {table!r} has text that is not UTF-8; mend it, or leave it "
                "out with exclude="
            ) from None
    return batch


def _selected(name: str, found: Survey, query: Query) -> Selected:
    cell = f"t.{quoted(name)}"
    declared = query.table.types[name]
    is_key = name in query.exact
    is_date = name in query.table.dates and not is_key
    if is_key and not (found.numbers or found.text or found.blobs) and name != query.time:
        return Selected("NULL", "0")  # empty text would make text of the other table's keys
    if found.blobs or ("BLOB" in declared and not found.numbers and not found.text):
        return Selected(f"CAST({cell} AS BLOB)", "x'00'")
    if found.numbers and name not in query.as_stored and (is_date or name == query.time):
        dates = _number_dates(cell, found, is_date=name in query.table.dates)
        if dates is not None and (not is_key or dates.expression == f"nullif({cell}, '')"):
            return dates
    is_number = bool(NUMBER_TYPE.search(declared))
    if found.text or not (found.numbers or is_number):
        # `quote` gives all of a real's digits, where a cast may round it.
        text = f"CASE typeof({cell}) WHEN 'real' THEN quote({cell}) ELSE CAST({cell} AS TEXT) END"
        field = None
        if is_date or (found.only_dates and not found.numbers):
            field = Field(kind="time")
        elif is_number and found.numbers:  # NA is then a gap, and other text a bad cell
            field = Field(kind="number")
        return Selected(text, "''", field)
    number = f"nullif({cell}, '')"  # as SQLite's own import of a CSV file leaves gaps
    if found.reals or not (found.integers or is_key or re.search("INT|BOOL", declared)):
        return Selected(f"CAST({number} AS REAL)", "0.0")
    if "BOOL" in declared and {found.least, found.most} <= {0, 1, None}:
        return Selected(number, "0", Field(kind="bool"))
    # SQLite stores a price of 2.00 as an integer, and tomorrow's may be 2.50.
    if not is_key and re.search(r", *[1-9]\d* *\)", declared):
        return Selected(f"CAST({number} AS REAL)", "0.0")
    return Selected(number, "0")


def _number_dates(cell: str, found: Survey, is_date: bool) -> Selected | None:
    """Dates that are stored as Julian days, or as Unix times in a column of a date type."""
    assert found.least is not None and found.most is not None
    if JULIAN_DAYS[0] <= found.least <= found.most < JULIAN_DAYS[1] and (is_date or found.reals):
        unit: TimeUnit = "D"
        per_second = 1 / 86_400
        count = f"(nullif({cell}, '') - {UNIX_EPOCH})"
    else:
        largest = max(abs(found.least), abs(found.most))
        units = [unit for unit, each in UNIX_UNITS.items() if 10**8 <= largest / each < 10**10]
        if not is_date or not units:
            return None
        (unit,) = units
        per_second = UNIX_UNITS[unit]
        count = f"nullif({cell}, '')"
    if found.text:  # some rows have written dates, so the others are written too
        written = f"strftime('%Y-%m-%d %H:%M:%f', 1.0 * {count} / {per_second}, 'unixepoch')"
        either = f"CASE typeof({cell}) WHEN 'text' THEN {cell} ELSE {written} END"
        return Selected(either, "''", Field(kind="time"))
    return Selected(count, "0.0" if found.reals or unit == "D" else "0", Field(unit=unit))
