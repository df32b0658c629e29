"""What every kind of database gives: a list of its tables, and the rows of each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import pyarrow as pa

from graphfeed.tables.field_spec import Field

BATCH_BYTES = 1 << 23  # about how much a driver hands over at once


class TableName(NamedTuple):
    """Where a table stands in its database."""

    schema: str
    name: str

    @property
    def sql(self) -> str:
        """The name as a query spells it."""
        return f"{quoted(self.schema)}.{quoted(self.name)}"


class ForeignKey(NamedTuple):
    """Columns that name a row of `table`. Without `targets`, they name it by its key."""

    columns: tuple[str, ...]
    table: TableName
    targets: tuple[str, ...] = ()


@dataclass
class CatalogTable:
    """A table or a view, as the database declares it."""

    name: TableName
    is_view: bool = False
    types: dict[str, str] = field(default_factory=dict)  # by column, in the database's own words
    dates: list[str] = field(default_factory=list)  # the columns with a type of dates or times
    key: tuple[str, ...] = ()
    links: list[ForeignKey] = field(default_factory=list)
    time: str | None = None  # only RelBench declares one


class Query(NamedTuple):
    """What to read of a table."""

    table: CatalogTable
    columns: list[str]
    key: tuple[str, ...]  # which orders the rows
    exact: Collection[str]  # columns that are compared as keys, and so must not be rounded
    time: str | None
    as_stored: Collection[str]  # columns whose reading the user has given


class Rows(NamedTuple):
    """A query's result. `fields` says how to read the columns whose Arrow type does not."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    fields: Mapping[str, Field]


class Database(Protocol):
    """An open database. All that it gives comes from one snapshot."""

    label: str  # for messages; it holds no password
    default_schema: str

    def tables(self) -> list[CatalogTable]:
        """All tables and views, but for the system's own."""

    def read(self, query: Query) -> Rows:
        """The rows, in an order that depends on the database's content alone."""


def quoted(name: str) -> str:
    """An identifier that SQL reads as it is written, whatever it holds."""
    return '"' + name.replace('"', '""') + '"'


def order_of(query: Query) -> list[str]:
    """The columns to sort by where rows have no order of their own."""
    if query.key:
        return list(query.key)
    # The time comes first, so that later rows do not move the earlier ones.
    return sorted(query.columns, key=lambda column: column != query.time)


def in_declared_spelling(tables: Collection[CatalogTable]) -> list[CatalogTable]:
    """The tables of a database whose foreign keys may write names in any case."""
    by_schema: dict[str, dict[str, CatalogTable]] = defaultdict(dict)
    for table in tables:
        by_schema[table.name.schema][table.name.name] = table

    def respelled(link: ForeignKey, table: CatalogTable) -> ForeignKey:
        columns = tuple(_spelled(column, table.types) for column in link.columns)
        by_name = by_schema[link.table.schema]
        parent = by_name.get(_spelled(link.table.name, by_name))
        if parent is None:
            return link._replace(columns=columns)
        targets = tuple(_spelled(target, parent.types) for target in link.targets)
        return ForeignKey(columns, parent.name, targets)

    return [
        replace(table, links=[respelled(link, table) for link in table.links]) for table in tables
    ]


def _spelled(name: str, declared: Collection[str]) -> str:
    if name in declared:
        return name
    return next((each for each in declared if each.lower() == name.lower()), name)


@contextmanager
def reading(label: str, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """Turn a driver's errors into one that names the database. Arrow's streams raise their own."""
    try:
        yield
    except (*errors, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise  # such as a full disk
        message = str(error).strip()
        if message.startswith("Out of Memory"):  # DuckDB's advice is of settings of its own
            message = f"{message.splitlines()[0]}; give more memory=, or exclude= long columns"
        raise ValueError(f"{label} cannot be read: {message}") from None
